"""Reported fills are claims, until a broker's statement bears them out."""

from collections import Counter, defaultdict
from datetime import date

from kestrel_runtime.base.units import decimal, premium
from kestrel_runtime.bus import events as e
from kestrel_runtime.bus.events import Stage
from kestrel_runtime.deck import events as d
from kestrel_runtime.deck.holdings import Accounts
from kestrel_runtime.deck.match_fills import Match
from kestrel_runtime.deck.merge_statements import Lot, ShownRow, lot_of
from kestrel_runtime.deck.state import DeckProposal
from kestrel_runtime.deck.transaction import DeckTransaction
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import RUNTIME

MAX_CLAIMS = 1000
"""For one proposal."""
WAS_APPROVED = (Stage.APPROVED, Stage.EXECUTED, Stage.SETTLED, Stage.LAPSED)


def report(transaction: DeckTransaction, number: int, name: str, execution: d.Execution) -> bool:
    """Returns whether it is news. A report may come after the approval has lapsed, since the trade has happened."""
    proposal, subject = transaction.proposal(number), f"execution {name}"
    if known := transaction.deck.claims.get(name):
        if (known.proposal, known.execution) != (number, execution):
            reason = f"{subject} was reported with other details"
            transaction.refuse("conflict", reason, "Give each fill its own id.", subject)
        return False
    if proposal.stage not in WAS_APPROVED:
        reason = f"proposal {number} is {proposal.stage}, and not approved"
        transaction.refuse("not_approved", reason, "Trade only what an owner has signed.", subject)
    if execution.qty > (left := proposal.unreported.get((execution.symbol, execution.side), 0)):
        asked = f"{execution.side} {decimal(execution.qty)} {execution.symbol}"
        reason = f"this is to {asked}, and proposal {number} has {decimal(left)} of that left"
        transaction.refuse("not_approved", reason, "Tell an owner. A statement will show it as unclaimed.", subject)
    (signed,) = (each.price for each in proposal.terms.trades if each.symbol == execution.symbol)
    if not signed // 2 <= execution.price <= 2 * signed:
        reason = f"{premium(execution.price)} is far from the {premium(signed)} that was approved"
        transaction.refuse("bad_value", reason, "Give the price of one share, in dollars.", subject)
    if len(proposal.claims) >= MAX_CLAIMS:
        reason = f"proposal {number} has {MAX_CLAIMS:,} fills"
        transaction.refuse("too_many", reason, "Report the rest as one.", subject)
    if proposal.stage != Stage.EXECUTED:
        transaction.emit(e.Decided(number, Stage.EXECUTED))
    transaction.emit(d.Claimed(number, name, execution))
    settle(transaction)
    return True


def findings(accounts: Accounts, first: date, last: date) -> list[d.Reconciled]:
    """All that bears on those days, and each fill that still awaits a statement. It is the same each time."""

    def bears(found: Match) -> bool:
        if found.lines:
            return any(first <= each.row.last_day <= last for each in found.lines)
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


def settle(transaction: DeckTransaction) -> None:
    """Record what has changed for each fill and each approval. No finding is final: a statement may be corrected."""
    accounts, by_proposal = transaction.deck.accounts, defaultdict[int, list[Match]](list)
    for found in (each for each in accounts.matches if each.claims):
        by_proposal[found.claims[0].proposal].append(found)
        event = reconciled(found)
        has_changed = any((each.finding, each.rows) != (event.finding, event.rows) for each in found.claims)
        if has_changed and (found.lines or found.claims[0].rows or accounts.proof(found) != "awaited"):
            transaction.emit(event, RUNTIME)
    unclaimed = [line for each in accounts.matches if not each.claims for line in each.lines]
    for proposal in (each for each in transaction.deck.proposals.values() if each.stage in WAS_APPROVED):
        stage, reason = _stage_of(transaction, proposal, by_proposal[proposal.number], unclaimed)
        if proposal.stage == Stage.APPROVED and stage == Stage.SETTLED:
            transaction.emit(e.Decided(proposal.number, Stage.EXECUTED), RUNTIME)
        if (stage, reason) != (proposal.stage, proposal.reason):
            transaction.emit(e.Decided(proposal.number, stage, reason), RUNTIME)


def _stage_of(
    transaction: DeckTransaction, proposal: DeckProposal, matches: list[Match], unclaimed: list[ShownRow]
) -> tuple[Stage, str]:
    """A trade of its kind that nobody reported counts too, so that it is not handed out to be traded again."""
    unshown = Counter[Lot]({(each.symbol, each.side): each.qty for each in proposal.terms.trades})
    approved, believed = proposal.approved or 0, Counter[Lot]()
    first, last = (calendar.local(each).date() for each in (approved, proposal.terms.execute_by))
    silent = [x.row for x in unclaimed if first <= x.row.day <= last and x.seen > approved and lot_of(x.row) in unshown]
    for row in (*silent, *(line.row for each in matches for line in each.lines)):
        unshown[lot_of(row)] -= row.qty
    for found in (each for each in matches if each.short and transaction.deck.accounts.proof(each) != "disproved"):
        believed[found.claims[0].lot] += found.short
    remark = "a statement has trades like its own that nobody reported" if silent and proposal.unreported else ""
    if not +unshown:
        return Stage.SETTLED, remark if all(each.is_verified for each in matches) else "the statement differs"
    if (untraded := unshown - believed) and transaction.now >= proposal.terms.execute_by:
        left = ", ".join(f"{side} {decimal(qty)} {symbol}" for (symbol, side), qty in untraded.items())
        reason = f"its time ran out with this left: {left}" if matches or silent else "no fill was reported in time"
        return Stage.LAPSED, reason
    return Stage.EXECUTED if matches or silent or proposal.stage != Stage.APPROVED else Stage.APPROVED, remark
