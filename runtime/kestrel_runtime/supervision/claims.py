"""Reported fills are claims, until a broker's statement bears them out."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from kestrel_runtime import events as e
from kestrel_runtime.events import Stage
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import RUNTIME
from kestrel_runtime.supervision import events as d
from kestrel_runtime.supervision.accounts import Lot, lot_of, total
from kestrel_runtime.supervision.clerk import Clerk
from kestrel_runtime.supervision.state import Claim, Deck
from kestrel_runtime.units import CENT, Ns, decimal, premium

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
    (signed,) = (each.price for each in proposal.terms.trades if each.symbol == execution.symbol)
    if not signed // 2 <= execution.price <= 2 * signed:
        reason = f"{premium(execution.price)} is far from the {premium(signed)} that was approved"
        clerk.refuse("bad_value", reason, "Give the price of one share, in dollars.", subject)
    if len(proposal.claims) >= MAX_CLAIMS:
        clerk.refuse("too_many", f"proposal {number} has {MAX_CLAIMS:,} fills", "Report the rest as one.", subject)
    if proposal.stage != Stage.EXECUTED:
        clerk.emit(e.Decided(number, Stage.EXECUTED))
    clerk.emit(d.Claimed(number, name, execution))
    _record(clerk, [each for each in _match(clerk.deck) if name in each.claims and each.finding == "verified"])
    return True


def reconcile(clerk: Clerk, statement: Sequence[d.StatementRow]) -> list[d.Reconciled]:
    """Returns what is new, and what is still missing. No finding is final: a fuller statement may change it."""
    deck, lots = clerk.deck, defaultdict[Lot, list[d.StatementRow]](list)
    for row in (each for each in statement if each.day >= _day(deck.records[0].ts)):
        lots[lot_of(row)].append(row)
    fuller = {lot for lot, rows in lots.items() if total(rows) > total(deck.accounts.lots.get(lot, ()))}
    for lot in sorted(fuller):
        clerk.emit(d.StatementRead(tuple(lots[lot])))
    found = [each for each in _match(deck) if each.claims or lot_of(each.rows[0]) in fuller]
    news = _record(clerk, found)
    return [each for each in found if each in news or each.finding == "missing"]


def _record(clerk: Clerk, found: list[d.Reconciled]) -> list[d.Reconciled]:
    claims = clerk.deck.claims
    news = [
        x
        for x in found
        if not x.claims or any((claims[n].finding, claims[n].rows) != (x.finding, x.rows) for n in x.claims)
    ]
    for each in news:
        clerk.emit(each)
    for proposal in clerk.deck.at(Stage.EXECUTED):
        if all(each.rows for each in proposal.claims):
            differs = any(each.finding == "different" for each in proposal.claims)
            clerk.emit(e.Decided(proposal.number, Stage.SETTLED, "the statement differs" * differs), RUNTIME)
    return news


def _match(deck: Deck) -> list[d.Reconciled]:
    free: dict[tuple[str, str], list[d.StatementRow]] = defaultdict(list)
    for lot, rows in deck.accounts.lots.items():
        free[lot[1:]] += rows
    findings: list[d.Reconciled] = []

    def rows_for(claims: list[Claim]) -> list[d.StatementRow]:
        first, claimed = _day(deck.proposals[claims[0].proposal].approved or 0), claims[0].execution
        rows = (row for row in free[claimed.symbol, claimed.side] if first <= row.day <= claims[-1].day)
        return sorted(rows, key=lambda row: abs(row.execution.price - claimed.price))

    def find(claims: list[Claim], rows: list[d.StatementRow]) -> None:
        finding = "missing" if not rows else "verified" if _agree(claims, rows) else "different"
        findings.append(d.Reconciled(tuple(each.id for each in claims), finding, tuple(rows)))  # type: ignore[arg-type]
        for row in rows:
            free[lot_of(row)[1:]].remove(row)

    # A broker may join an order's fills or split them, so what does not pair off is compared in total.
    rest: dict[tuple[int, str], list[Claim]] = defaultdict(list)
    for claim in deck.claims.values():
        if twin := next((row for row in rows_for([claim]) if _agree([claim], [row])), None):
            find([claim], [twin])
        else:
            rest[claim.proposal, claim.execution.symbol].append(claim)
    for claims in rest.values():
        find(claims, _enough(rows_for(claims), sum(each.execution.qty for each in claims)))
    return findings + [d.Reconciled((), "unclaimed", (row,)) for rows in free.values() for row in rows]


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
