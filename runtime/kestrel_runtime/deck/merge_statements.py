"""One account of what happened, from statements that overlap, repeat, cover part of a day or correct each other.

Rows have no ids. So where a later statement could either correct an earlier one or add to it, and nothing says which,
that is a doubt and not a guess.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from itertools import chain

from attrs import define, field

from kestrel_runtime.base.units import CENT, Micro, Ns
from kestrel_runtime.deck import events as d

Lot = tuple[str, str]
"""A symbol and a side."""
DayLot = tuple[date, Lot]
Reported = Callable[[date, Lot], Sequence[d.Execution]]
"""The reported fills that could have been traded on a day."""


@define(eq=False)
class ShownRow:
    row: d.Activity
    seen: Ns
    """When the first statement that has it was made. It happened no later."""
    statements: set[str]


@define
class Shown:
    days: dict[date, list[ShownRow]] = field(factory=lambda: defaultdict(list))
    doubts: dict[DayLot, Ns] = field(factory=dict)
    """Where statements differ, and when the later one was made."""

    @property
    def lines(self) -> list[ShownRow]:
        return [line for day in sorted(self.days) for line in self.days[day]]


def lot_of(row: d.Activity) -> Lot:
    return row.symbol, "buy" if row.kind == "reinvest" else row.kind


def total(trades: Iterable[d.Activity | d.Execution]) -> Micro:
    return sum(each.qty for each in trades)


def agree(ours: Sequence[d.Activity | d.Execution], theirs: Sequence[d.Activity | d.Execution]) -> bool:
    """The same quantity, and an average price within the half cent to which statements round."""
    gap = sum(each.qty * each.price for each in ours) - sum(each.qty * each.price for each in theirs)
    return total(ours) == total(theirs) and abs(gap) <= total(ours) * CENT // 2


def merge(statements: Iterable[d.StatementTaken], reported: Reported) -> Shown:
    """In the order in which they were made, whichever was read first."""
    shown = Shown()
    for statement in sorted(statements, key=lambda each: each.told or each.made):
        _Reading(shown, statement, reported).add()
    return shown


class _Reading:
    def __init__(self, shown: Shown, statement: d.StatementTaken, reported: Reported) -> None:
        self._shown, self._statement, self._reported = shown, statement, reported
        self._fresh, self._repeated = defaultdict[DayLot, list[ShownRow]](list), list[ShownRow]()
        known = defaultdict[object, list[ShownRow]](list)
        first = min([statement.first, *(row.day for row in (*statement.rows, *statement.cancelled))])
        days = (lines for day, lines in shown.days.items() if first <= day <= statement.last)
        for line in chain.from_iterable(days):
            known[_likeness(line.row)].append(line)
        for row in statement.rows:
            if twin := _take_twin(known[_likeness(row)], row):
                self._repeated.append(twin)
            else:
                self._fresh[row.day, lot_of(row)].append(ShownRow(row, statement.made, {statement.digest}))
        for row in statement.cancelled:
            if twin := _take_twin(known[_likeness(row)], row):
                shown.days[row.day].remove(twin)
        self._accounts = {row.account for row in (*statement.rows, *_rows(self._repeated))} - {""}
        self._lacking = defaultdict[DayLot, list[ShownRow]](list)
        for line in chain.from_iterable(known.values()):
            is_its_account = not (self._accounts and line.row.account) or line.row.account in self._accounts
            if is_its_account and statement.first <= line.row.last_day <= statement.last:
                self._lacking[line.row.day, lot_of(line.row)].append(line)
        self._overlapped = {digest for line in self._repeated for digest in line.statements}
        self._repeated_days = {line.row.day for line in self._repeated}
        self._has_only_trades = all(row.kind in ("buy", "sell") for row in statement.rows)

    def add(self) -> None:
        shown, statement = self._shown, self._statement
        for line in self._repeated:
            line.statements.add(statement.digest)
            line.seen = min(line.seen, statement.made)
        for day, lot in [each for each in shown.doubts if statement.is_whole(each[0]) or statement.told]:
            if statement.first <= day <= statement.last and (statement.told or self._speaks_of(day, lot)):
                del shown.doubts[day, lot]
        for (day, lot), old in self._lacking.items():
            if statement.told:
                replaces, is_sure = statement.corrects, True
            elif new := self._fresh.get((day, lot)):
                replaces, is_sure = self._compare(day, lot, old, new)
            else:
                replaces, is_sure = self._miss(day, lot, old)
            if replaces:
                gone = set(old)
                shown.days[day] = [each for each in shown.days[day] if each not in gone]
            if not is_sure:
                shown.doubts[day, lot] = statement.made
        for (day, _), new in self._fresh.items():
            shown.days[day] += new

    def _speaks_of(self, day: date, lot: Lot) -> bool:
        return (day, lot) in self._fresh or any((x.row.day, lot_of(x.row)) == (day, lot) for x in self._repeated)

    def _is_reissue(self, old: list[ShownRow]) -> bool:
        """It shares a row with a statement that had these, or names their account."""
        return all(each.statements & self._overlapped or each.row.account in self._accounts for each in old)

    def _miss(self, day: date, lot: Lot, old: list[ShownRow]) -> tuple[bool, bool]:
        """Whether rows go that this statement has nothing like, and whether that is sure."""
        if not self._is_reissue(old) or (self._has_only_trades and old[0].row.kind not in ("buy", "sell")):
            return False, True
        if self._statement.is_whole(day):
            return True, False
        # It may be of an earlier hour. What was also reported needs no more proof.
        is_reported = 0 < total(_rows(old)) <= total(self._reported(day, lot))
        return False, is_reported or day not in self._repeated_days

    def _compare(self, day: date, lot: Lot, old: list[ShownRow], new: list[ShownRow]) -> tuple[bool, bool]:
        """Whether new rows take the place of old ones of their kind, and whether that is sure."""
        before, after = _rows(old), _rows(new)
        if self._is_reissue(old) and (self._statement.is_whole(day) or day in self._repeated_days):
            return True, True
        if all(times := [row.ts for row in before]) and all(row.ts and row.ts not in times for row in after):
            return False, True
        reported = self._reported(day, lot)
        if 0 < total(before) + total(after) <= total(reported):
            return False, True
        is_same = agree(before, after) if total(after) else _cash(before) == _cash(after)
        return True, is_same or (total(before) == total(after) > 0 and agree(after, reported))


def _rows(lines: Iterable[ShownRow]) -> list[d.Activity]:
    return [each.row for each in lines]


def _cash(rows: Iterable[d.Activity]) -> int:
    return sum(each.cash for each in rows)


def _likeness(row: d.Activity) -> object:
    return row.day, row.kind, row.symbol, row.qty, row.price, row.cash, row.ts, row.words


def _take_twin(alike: list[ShownRow], row: d.Activity) -> ShownRow | None:
    """Take out the first that may be of the same account."""
    for each in alike:
        if each.row.account == row.account or not (each.row.account and row.account):
            alike.remove(each)
            return each
    return None
