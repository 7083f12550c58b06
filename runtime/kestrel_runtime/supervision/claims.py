"""Reported fills are claims, until a broker's statement bears them out."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from kestrel_runtime import events as e
from kestrel_runtime.events import Stage
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import RUNTIME
from kestrel_runtime.supervision import events as d
from kestrel_runtime.supervision.clerk import Clerk
from kestrel_runtime.supervision.state import Claim
from kestrel_runtime.units import CENT, Ns, decimal

MAX_CLAIMS = 1000
"""For one proposal."""


def report(clerk: Clerk, number: int, name: str, execution: d.Execution) -> bool:
    """Returns whether it is news."""
    proposal, subject = clerk.proposal(number), f"execution {name}"
    if known := clerk.deck.claims.get(name):
        if (known.proposal, known.execution) != (number, execution):
            clerk.refuse(
                "conflict", f"{subject} was reported with other details", "Give each fill its own id.", subject
            )
        return False
    if proposal.stage not in (Stage.APPROVED, Stage.EXECUTED, Stage.SETTLED):
        reason = f"proposal {number} is {proposal.stage}, and not approved"
        clerk.refuse("not_approved", reason, "Trade only what an owner has signed.", subject)
    if execution.qty > (left := proposal.unreported.get((execution.symbol, execution.side), 0)):
        asked = f"{execution.side} {decimal(execution.qty)} {execution.symbol}"
        reason = f"this is to {asked}, and proposal {number} has {decimal(left)} of that left"
        clerk.refuse("not_approved", reason, "Tell an owner. A statement will show it as unclaimed.", subject)
    if len(proposal.claims) >= MAX_CLAIMS:
        clerk.refuse("too_many", f"proposal {number} has {MAX_CLAIMS:,} fills", "Report the rest as one.", subject)
    if proposal.stage != Stage.EXECUTED:
        clerk.emit(e.Decided(number, Stage.EXECUTED))
    clerk.emit(d.Claimed(number, name, execution))
    return True


def reconcile(clerk: Clerk, statement: Sequence[d.StatementRow]) -> list[d.Reconciled]:
    """A statement may be given again, or overlap another. A missing claim stays open to later ones."""
    deck = clerk.deck
    free: dict[tuple[str, str], list[d.StatementRow]] = defaultdict(list)
    for row in (each for each in statement if not deck.seen_rows.get(each.key)):
        free[row.execution.symbol, row.execution.side].append(row)
    findings: list[d.Reconciled] = []

    def rows_for(claims: list[Claim]) -> list[d.StatementRow]:
        first, last = _day(deck.proposals[claims[0].proposal].approved or 0), _day(claims[-1].reported)
        return [row for row in free[claims[0].execution.symbol, claims[0].execution.side] if first <= row.day <= last]

    def find(claims: list[Claim], rows: list[d.StatementRow]) -> None:
        finding = "missing" if not rows else "verified" if _agree(claims, rows) else "different"
        booked = bool(rows) and claims[0].execution.symbol not in deck.proposals[claims[0].proposal].imported
        findings.append(d.Reconciled(tuple(each.id for each in claims), finding, tuple(rows), booked))  # type: ignore[arg-type]
        for row in rows:
            free[row.execution.symbol, row.execution.side].remove(row)

    # A broker may join an order's fills or split them, so what does not pair off is compared in total.
    rest: dict[tuple[int, str], list[Claim]] = defaultdict(list)
    for claim in (each for each in deck.claims.values() if each.finding in ("claimed", "missing")):
        if twin := next((row for row in rows_for([claim]) if _agree([claim], [row])), None):
            find([claim], [twin])
        else:
            rest[claim.proposal, claim.execution.symbol].append(claim)
    for claims in rest.values():
        find(claims, _enough(rows_for(claims), sum(each.execution.qty for each in claims)))
    since = _day(deck.records[0].ts)
    for row in (row for rows in free.values() for row in rows if row.day >= since and row.key not in deck.seen_rows):
        findings.append(d.Reconciled((), "unclaimed", (row,), booked=row.day > _day(deck.imported_at)))
    for each in findings:
        if not each.claims or any(deck.claims[name].finding != each.finding for name in each.claims):
            clerk.emit(each)
    for proposal in deck.at(Stage.EXECUTED):
        if all(each.rows for each in proposal.claims):
            differs = any(each.finding == "different" for each in proposal.claims)
            clerk.emit(e.Decided(proposal.number, Stage.SETTLED, "the statement differs" * differs), RUNTIME)
    return findings


def _day(ts: Ns) -> date:
    return calendar.local(ts).date()


def _enough(rows: list[d.StatementRow], qty: int) -> list[d.StatementRow]:
    """The first rows that come to that quantity."""
    taken = []
    for row in rows:
        if qty > 0:
            taken.append(row)
            qty -= row.execution.qty
    return taken


def _agree(claims: Sequence[Claim], rows: Sequence[d.StatementRow]) -> bool:
    """The same quantity, and an average price within the half cent to which statements round."""
    ours, theirs = ([each.execution for each in side] for side in (claims, rows))
    qty, gap = sum(each.qty for each in ours), sum(each.qty * each.price for each in ours)
    gap -= sum(each.qty * each.price for each in theirs)
    return qty == sum(each.qty for each in theirs) and abs(gap) <= qty * CENT // 2
