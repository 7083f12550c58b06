"""Which of the statements' trades are the reported fills."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date

from attrs import define, frozen

from kestrel_runtime.base.units import Micro, Ns
from kestrel_runtime.deck import events as d
from kestrel_runtime.deck.merge_statements import Lot, ShownRow, agree, lot_of, total
from kestrel_runtime.market import calendar


@define(eq=False)
class Claim:
    """Someone says that this was traded, at some time from its approval to its report."""

    id: str
    proposal: int
    execution: d.Execution
    approved: Ns
    reported: Ns
    first_day: date
    last_day: date
    finding: str = "claimed"
    rows: tuple[d.StatementRow, ...] = ()
    """As they were last recorded."""

    @classmethod
    def of(cls, event: d.Claimed, approved: Ns, reported: Ns) -> "Claim":
        days = calendar.local(approved).date(), calendar.local(reported).date()
        return cls(event.execution_id, event.proposal, event.execution, approved, reported, *days)

    @property
    def lot(self) -> Lot:
        return self.execution.symbol, self.execution.side


@frozen
class Match:
    claims: tuple[Claim, ...]
    lines: tuple[ShownRow, ...]

    @property
    def is_verified(self) -> bool:
        return agree([each.execution for each in self.claims], [each.row for each in self.lines])

    @property
    def short(self) -> Micro:
        """What is reported beyond what statements show."""
        return max(0, total(each.execution for each in self.claims) - total(each.row for each in self.lines))


def match(claims: Iterable[Claim], lines: Iterable[ShownRow]) -> list[Match]:
    """Every claim is in one match. A trade that nobody reported is a match with no claims."""
    free = defaultdict[Lot, dict[ShownRow, None]](dict)
    for line in (each for each in lines if each.row.kind in ("buy", "sell")):
        free[lot_of(line.row)][line] = None
    matches = []

    def candidates(own: list[Claim]) -> list[ShownRow]:
        first, last = own[0], own[-1]
        return [each for each in free[first.lot] if first.first_day <= each.row.day <= last.last_day]

    def pair(own: list[Claim], found: list[ShownRow]) -> None:
        matches.append(Match(tuple(own), tuple(found)))
        for line in found:
            del free[own[0].lot][line]

    # A broker may join an order's fills or split them, so what does not pair off is compared in total.
    rest = defaultdict[tuple[int, Lot], list[Claim]](list)
    for claim in claims:
        alike = (each for each in candidates([claim]) if each.row.qty == claim.execution.qty)
        if twin := next((each for each in alike if agree([claim.execution], [each.row])), None):
            pair([claim], [twin])
        else:
            rest[claim.proposal, claim.lot].append(claim)
    for own in rest.values():
        pair(own, _nearest([x for x in candidates(own) if x.seen >= own[0].approved], [each.execution for each in own]))
    return matches + [Match((), (line,)) for found in free.values() for line in found]


def _nearest(lines: list[ShownRow], reported: list[d.Execution]) -> list[ShownRow]:
    """The rows nearest in price that come to the reported quantity."""
    left, taken = total(reported), []
    price = sum(each.qty * each.price for each in reported) // left
    for line in sorted(lines, key=lambda each: abs(each.row.price - price)):
        if left > 0:
            taken.append(line)
            left -= line.row.qty
    return taken
