"""An owner's signature, and the ways in which a proposal stops waiting for one."""

from collections.abc import Mapping
from typing import Literal

from kestrel_runtime import events as e
from kestrel_runtime.events import Stage
from kestrel_runtime.spec import RUNTIME, Author, Signature, Tier
from kestrel_runtime.state.proposals import FOLLOWS
from kestrel_runtime.supervision import events as d
from kestrel_runtime.supervision.apply import AGAIN
from kestrel_runtime.supervision.claims import WAS_APPROVED, settle
from kestrel_runtime.supervision.clerk import Clerk
from kestrel_runtime.supervision.state import Proposal
from kestrel_runtime.units import ONE, decimal, premium

Act = Literal["approve", "reject"]


def expire(clerk: Clerk, prices: Mapping[str, d.Price]) -> None:
    settle(clerk)
    for proposal in clerk.deck.at(Stage.PENDING):
        if reason := _why_stale(clerk, proposal, prices):
            clerk.emit(e.Decided(proposal.number, Stage.EXPIRED, reason), RUNTIME)


def decide(clerk: Clerk, number: int, act: Act, signature: Signature, prices: Mapping[str, d.Price]) -> None:
    """`prices` are those of now. Rejecting needs none, and takes back an approval that has not been traded."""
    proposal, outcome = clerk.proposal(number), Stage.APPROVED if act == "approve" else Stage.REJECTED
    expire(clerk, prices)
    if _has_signed(clerk, proposal, act, signature.owner):
        reason = f"{signature.owner} has signed proposal {number} already, and it is {proposal.stage}"
        more = f" It needs {clerk.deck.approvers} different owners." * (proposal.stage == Stage.PENDING)
        clerk.refuse("already_signed", reason, f"That signature stands.{more}", act)
    if outcome not in FOLLOWS.get(proposal.stage, ()):
        reason = f"proposal {number} is {proposal.stage}{f': {proposal.reason}' * bool(proposal.reason)}"
        clerk.refuse("not_pending", reason, "Nothing was signed.", act)
    if act == "approve":
        _check_prices(clerk, proposal, prices)
    owner = Author(Tier.OWNER, signature.owner)
    clerk.emit(d.Signed(number, act, signature), owner)
    if act == "reject" or len(proposal.approvals) >= clerk.deck.approvers:
        clerk.emit(e.Decided(number, outcome), owner)
        expire(clerk, {})


def _has_signed(clerk: Clerk, proposal: Proposal, act: Act, owner: str) -> bool:
    if act == "reject":
        return proposal.rejected_by == owner
    awaits_others = proposal.stage == Stage.PENDING and len(proposal.approvals) < clerk.deck.approvers
    return owner in proposal.approvals and (awaits_others or proposal.stage in WAS_APPROVED)


def _check_prices(clerk: Clerk, proposal: Proposal, prices: Mapping[str, d.Price]) -> None:
    was_live = {each.symbol for each in proposal.terms.prices if each.live}
    for symbol in (trade.symbol for trade in proposal.terms.trades):
        if not (now := prices.get(symbol)) or not now.value or (symbol in was_live and not now.live):
            reason = f"there is no {'live ' * (symbol in was_live)}price for {symbol}, to show that it has not drifted"
            clerk.refuse("no_price", reason, "Try again when there is.", "approve")


def _why_stale(clerk: Clerk, proposal: Proposal, prices: Mapping[str, d.Price]) -> str | None:
    terms = proposal.terms
    if clerk.now >= terms.expires:
        return "it was not signed in time"
    if other := clerk.deck.outstanding(clerk.now):
        return f"proposal {other.number} was approved first, and changes the same portfolio"
    if clerk.deck.accounts.unknown:
        return f"the holdings are no longer known{AGAIN}"
    expected = clerk.deck.accounts.expected
    if expected.shares != terms.holdings.shares or expected.cash < terms.holdings.cash - ONE:
        return f"the holdings have changed{AGAIN}"
    was_live = {each.symbol for each in terms.prices if each.live}
    for trade in terms.trades:
        now = prices.get(trade.symbol)
        comparable = now and now.value and (now.live or trade.symbol not in was_live)
        if now and now.value and comparable and abs(now.value - trade.price) * 100 * ONE > terms.drift * trade.price:
            moved = f"from {premium(trade.price)} to {premium(now.value)}"
            return f"{trade.symbol} has drifted over {decimal(terms.drift)}%, {moved}{AGAIN}"
    return None
