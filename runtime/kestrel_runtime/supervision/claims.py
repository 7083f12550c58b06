"""Reported fills are claims, until a broker's statement bears them out."""

from collections import Counter, defaultdict
from datetime import date

from kestrel_runtime import events as e
from kestrel_runtime.events import Stage
from kestrel_runtime.spec import RUNTIME
from kestrel_runtime.supervision import events as d
from kestrel_runtime.supervision.accounts import Accounts
from kestrel_runtime.supervision.clerk import Clerk
from kestrel_runtime.supervision.matching import Match
from kestrel_runtime.supervision.state import Proposal
from kestrel_runtime.supervision.statements import Lot, total
from kestrel_runtime.units import decimal, premium

MAX_CLAIMS = 1000
"""For one proposal."""
WAS_APPROVED = (Stage.APPROVED, Stage.EXECUTED, Stage.SETTLED, Stage.LAPSED)


def report(clerk: Clerk, number: int, name: str, execution: d.Execution) -> bool:
    """Returns whether it is news. A report may come after the approval has lapsed, since the trade has happened."""
    proposal, subject = clerk.proposal(number), f"execution {name}"
    if known := clerk.deck.claims.get(name):
        if (known.proposal, known.execution) != (number, execution):
            clerk.refuse(
                "conflict", f"{subject} was reported with other details", "Give each fill its own id.", subject
            )
        return False
    if proposal.stage not in WAS_APPROVED:
        reason = f"proposal {number} is {proposal.stage}, and not approved"
        clerk.refuse("not_approved", reason, "Trade only what an owner has signed.", subject)
    if execution.qty > (left := proposal.unreported.get((execution.symbol, execution.side), 0)):
        asked = f"{execution.side} {decimal(execution.qty)} {execution.symbol}"
        reason = f"this is to {asked}, and proposal {number} has {decimal(left)} of that left"
        clerk.refuse("not_approved", reason, "Tell an owner. A statement will show it as unclaimed.", subject)
    (signed,) = (each.price for each in proposal.terms.trades if each.symbol == execution.symbol)
    if not signed // 2 <= execution.price <= 2 * signed:
        reason = f"{premium(execution.price)} is far from the {premium(signed)} that was approved"
        clerk.refuse("bad_value", reason, "Give the price of one share, in dollars.", subject)
    if len(proposal.claims) >= MAX_CLAIMS:
        clerk.refuse("too_many", f"proposal {number} has {MAX_CLAIMS:,} fills", "Report the rest as one.", subject)
    if proposal.stage != Stage.EXECUTED:
        clerk.emit(e.Decided(number, Stage.EXECUTED))
    clerk.emit(d.Claimed(number, name, execution))
    settle(clerk)
    return True


def findings(accounts: Accounts, first: date, last: date) -> list[d.Reconciled]:
    """All that bears on those days, and each fill that still awaits a statement. It is the same each time."""

    def bears(found: Match) -> bool:
        if found.lines:
            return any(first <= each.row.day <= last for each in found.lines)
        if found.claims[0].first_day <= last and first <= found.claims[-1].last_day:
            return True
        return accounts.proof(found) != "disproved" and found.claims[-1].reported > accounts.export.as_of

    return [reconciled(each) for each in accounts.matches if bears(each)]


def reconciled(found: Match) -> d.Reconciled:
    rows = (each.row for each in found.lines)
    shown = tuple(d.StatementRow(x.day, d.Execution(x.symbol, x.kind, x.qty, x.price)) for x in rows)
    names = tuple(each.id for each in found.claims)
    if not names or not shown:
        return d.Reconciled(names, "missing" if names else "unclaimed", shown)
    return d.Reconciled(names, "verified" if found.is_verified else "different", shown)


def settle(clerk: Clerk) -> None:
    """Record what has changed for each fill and each approval. No finding is final: a statement may be corrected."""
    accounts, by_proposal = clerk.deck.accounts, defaultdict[int, list[Match]](list)
    for found in (each for each in accounts.matches if each.claims):
        by_proposal[found.claims[0].proposal].append(found)
        event = reconciled(found)
        if any((each.finding, each.rows) != (event.finding, event.rows) for each in found.claims) and (
            found.lines or found.claims[0].rows or accounts.proof(found) != "awaited"
        ):
            clerk.emit(event, RUNTIME)
    for proposal in (each for each in clerk.deck.proposals.values() if each.stage in WAS_APPROVED):
        stage, reason = _standing(clerk, proposal, by_proposal[proposal.number])
        if (stage, reason) != (proposal.stage, proposal.reason):
            clerk.emit(e.Decided(proposal.number, stage, reason), RUNTIME)


def _standing(clerk: Clerk, proposal: Proposal, matches: list[Match]) -> tuple[Stage, str]:
    wanted = Counter[Lot]({(each.symbol, each.side): each.qty for each in proposal.terms.trades})
    unshown, untraded = wanted.copy(), wanted.copy()
    for found in matches:
        shown = total(each.row for each in found.lines)
        unshown[found.claims[0].lot] -= shown
        may_yet_show = found.short and clerk.deck.accounts.proof(found) != "disproved"
        untraded[found.claims[0].lot] -= shown + found.short * bool(may_yet_show)
    if not +unshown:
        return Stage.SETTLED, "" if all(each.is_verified for each in matches) else "the statement differs"
    if +untraded and clerk.now >= proposal.terms.execute_by:
        left = ", ".join(f"{side} {decimal(qty)} {symbol}" for (symbol, side), qty in (+untraded).items())
        return Stage.LAPSED, f"its time ran out with this left: {left}" if matches else "no fill was reported in time"
    return Stage.EXECUTED if matches else Stage.APPROVED, ""
