"""An owner's signature, and the ways in which a proposal stops waiting for one."""

from typing import Literal

from kestrel_runtime.base.units import ONE, Usd, decimal, premium
from kestrel_runtime.bus import events as e
from kestrel_runtime.bus.events import Stage
from kestrel_runtime.deck import events as d
from kestrel_runtime.deck.apply import AGAIN
from kestrel_runtime.deck.reported_fills import WAS_APPROVED, settle
from kestrel_runtime.deck.state import DeckProposal
from kestrel_runtime.deck.terms import ProposalTerms
from kestrel_runtime.deck.transaction import DeckTransaction
from kestrel_runtime.spec import RUNTIME, Author, Signature, Tier
from kestrel_runtime.state.proposal_stage import FOLLOWS

Act = Literal["approve", "reject"]


def expire(transaction: DeckTransaction, prices: d.Prices) -> None:
    settle(transaction)
    for proposal in transaction.deck.at(Stage.PENDING):
        if reason := _why_stale(transaction, proposal.terms, prices):
            transaction.emit(e.Decided(proposal.number, Stage.EXPIRED, reason), RUNTIME)


def decide(transaction: DeckTransaction, number: int, act: Act, signature: Signature, prices: d.Prices) -> None:
    """`prices` are those of now. Rejecting needs none, and takes back an approval that has not been traded."""
    proposal, outcome = transaction.proposal(number), Stage.APPROVED if act == "approve" else Stage.REJECTED
    expire(transaction, prices)
    if _has_signed(transaction, proposal, act, signature.owner):
        reason = f"{signature.owner} has signed proposal {number} already, and it is {proposal.stage}"
        more = f" It needs {transaction.deck.approvers} different owners." if proposal.stage == Stage.PENDING else ""
        transaction.refuse("already_signed", reason, f"That signature stands.{more}", act)
    if outcome not in FOLLOWS.get(proposal.stage, ()):
        reason = f"proposal {number} is {proposal.stage}{f': {proposal.reason}' if proposal.reason else ''}"
        transaction.refuse("not_pending", reason, "Nothing was signed.", act)
    if act == "approve":
        _check_prices(transaction, proposal.terms, prices)
    owner = Author(Tier.OWNER, signature.owner)
    transaction.emit(d.Signed(number, act, signature), owner)
    if act == "reject" or len(proposal.approvals) >= transaction.deck.approvers:
        transaction.emit(e.Decided(number, outcome), owner)
        expire(transaction, {})


def _has_signed(transaction: DeckTransaction, proposal: DeckProposal, act: Act, owner: str) -> bool:
    if act == "reject":
        return proposal.rejected_by == owner
    awaits_others = proposal.stage == Stage.PENDING and len(proposal.approvals) < transaction.deck.approvers
    return owner in proposal.approvals and (awaits_others or proposal.stage in WAS_APPROVED)


def _check_prices(transaction: DeckTransaction, terms: ProposalTerms, prices: d.Prices) -> None:
    for trade in terms.trades:
        if not _price_now(terms, trade.symbol, prices):
            wanted = "live price" if terms.was_live(trade.symbol) else "price"
            reason = f"there is no {wanted} for {trade.symbol}, to show that it has not drifted"
            transaction.refuse("no_price", reason, "Try again when there is.", "approve")


def _price_now(terms: ProposalTerms, symbol: str, prices: d.Prices) -> Usd | None:
    """A price that was live is only compared with one that is."""
    now = prices.get(symbol)
    return now.value if now and (now.live or not terms.was_live(symbol)) else None


def _why_stale(transaction: DeckTransaction, terms: ProposalTerms, prices: d.Prices) -> str | None:
    if transaction.now >= terms.expires:
        return "it was not signed in time"
    if other := transaction.deck.outstanding(transaction.now):
        return f"proposal {other.number} was approved first, and changes the same portfolio"
    if transaction.deck.accounts.unknown:
        return f"the holdings are no longer known{AGAIN}"
    expected = transaction.deck.accounts.expected
    if expected.shares != terms.holdings.shares or expected.cash < terms.holdings.cash - ONE:
        return f"the holdings have changed{AGAIN}"
    for trade in terms.trades:
        now = _price_now(terms, trade.symbol, prices)
        if now and abs(now - trade.price) * 100 * ONE > terms.drift * trade.price:
            moved = f"from {premium(trade.price)} to {premium(now)}"
            return f"{trade.symbol} has drifted over {decimal(terms.drift)}%, {moved}{AGAIN}"
    return None
