"""Whether an export's rows add up to its own totals."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from attrs import frozen

from kestrel.decks.files.assets import Asset, name_of, symbol_of
from kestrel.decks.files.sheet import SheetRow
from kestrel_runtime.base.units import CENT, ONE, Micro, Usd, dollars


@frozen
class ExportRow:
    row: SheetRow
    asset: Asset
    value: Usd | None
    qty: Micro | None = None
    price: Usd | None = None


def check_totals(entries: Sequence[ExportRow]) -> None:
    """A total may be of an account, a class or the file, so it must be the sum of the rows from it to some break."""
    groups = [(each.row.table, each.row.account, each.asset, each.row.is_total) for each in entries]
    breaks = [0, *(n for n in range(1, len(groups)) if groups[n] != groups[n - 1]), len(groups)]
    ways = [[0, *accumulate(way)] for way in zip(*map(_readings, entries), strict=True)]
    at_breaks = [sorted(sums[n] for n in breaks) for sums in ways]
    in_dollars = all((each.value or 0) % ONE == 0 for each in entries)
    slack = len(entries) * (ONE // 2 if in_dollars else CENT)
    is_mixed = any(each.asset is Asset.FOREIGN for each in entries)
    start = 0
    for n, each in enumerate(entries):
        if not each.row.is_total:
            continue
        # What follows another total, or names no currency, has foreign money in it at a rate that is not given.
        is_converted = is_mixed and (each.asset is Asset.FOREIGN or n == start or not each.row.text("currency"))
        is_of_one = symbol_of(name_of(each.row)) and "total" not in name_of(each.row).lower()
        if each.value is not None and not is_converted and not is_of_one:
            pairs = zip(ways, at_breaks, strict=True)
            if not any(_has(known, sums[n] + sign * each.value, slack) for sums, known in pairs for sign in (-1, 1)):
                found = ways[0][n] - ways[0][start] if n > start else ways[0][-1]
                reason = f"its total is {dollars(each.value)}, but the rows add up to {dollars(found)}"
                raise each.row.error(reason, "Export it again. If you changed a row, correct the total or delete it.")
        start = n + 1


def _readings(entry: ExportRow) -> tuple[Usd, ...]:
    """What it may add to a total: brokers differ over accrued interest, and over what is pending."""
    if entry.row.is_total or entry.asset is Asset.FOREIGN:
        return 0, 0, 0, 0
    value, accrued = entry.value or 0, entry.row.number("accrued") or 0
    settled = 0 if "pending activity" in entry.row.whole.lower() else value
    return value, value + accrued, settled, settled + accrued


def _has(known: Sequence[Usd], wanted: Usd, slack: Usd) -> bool:
    place = bisect_left(known, wanted - slack)
    return place < len(known) and known[place] <= wanted + slack
