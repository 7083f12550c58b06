"""The holdings: the last export, and what statements have shown since.

Statements overlap, and may split or join the same fills, so they count by each day's total for a symbol and a side.
An export and a statement may also both have a trade, and it must count once.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date

from attrs import define, evolve, field

from kestrel_runtime.supervision import events as d
from kestrel_runtime.supervision.rebalance import after, worth
from kestrel_runtime.units import ONE, Micro

Lot = tuple[date, str, str]


def lot_of(row: d.StatementRow) -> Lot:
    return row.day, row.execution.symbol, row.execution.side


def total(rows: Iterable[d.StatementRow]) -> Micro:
    return sum(row.execution.qty for row in rows)


@define
class Accounts:
    holdings: d.Holdings = field(factory=lambda: d.Holdings(0, {}))
    export: d.HoldingsImported | None = None
    exported: date = date.min
    ahead: Counter[tuple[str, str]] = field(factory=Counter)
    """By symbol and side: shares that exports have and no statement has shown yet."""
    lots: dict[Lot, tuple[d.StatementRow, ...]] = field(factory=dict)

    def undone_by(self, new: d.Holdings) -> list[str]:
        """Symbols that statements have changed, and that this export still has as the last one did."""
        old = self.export.holdings.shares if self.export else {}
        symbols = sorted({*old, *self.holdings.shares})
        return [each for each in symbols if new.shares.get(each) == old.get(each) != self.holdings.shares.get(each)]

    def take_export(self, export: d.HoldingsImported, day: date) -> None:
        old, new = self.holdings.shares, export.holdings.shares
        self.ahead = self.ahead if day == self.exported else Counter()
        for symbol in {*old, *new} if self.export else ():
            gain = new.get(symbol, 0) - old.get(symbol, 0)
            if abs(gain) >= ONE:  # less is a dividend that was reinvested
                self.ahead[symbol, "buy" if gain > 0 else "sell"] += abs(gain)
        self.holdings, self.export, self.exported = export.holdings, export, day

    def take_statement(self, rows: Sequence[d.StatementRow]) -> None:
        day, symbol, side = lot = lot_of(rows[0])
        known, self.lots[lot] = self.lots.get(lot, ()), tuple(rows)
        qty = total(rows) - total(known)
        cash, fees = (sum(map(part, rows)) - sum(map(part, known)) for part in (_notional, lambda row: row.fees))
        new = self._beyond_the_export(self.ahead, day, d.Execution(symbol, side, qty, 0)).qty
        booked = after(self.holdings, [d.Execution(symbol, side, new, 0)])
        paid = ((cash if side == "buy" else -cash) + fees) * new // qty
        self.holdings = evolve(booked, cash=booked.cash - paid)

    def with_claims(self, claims: Iterable[tuple[date, d.Execution]]) -> d.Holdings:
        ahead = self.ahead.copy()
        return after(self.holdings, [self._beyond_the_export(ahead, *each) for each in claims])

    def _beyond_the_export(self, ahead: Counter[tuple[str, str]], day: date, trade: d.Execution) -> d.Execution:
        shown = min(trade.qty, ahead[trade.symbol, trade.side]) if day <= self.exported else 0
        ahead[trade.symbol, trade.side] -= shown
        return evolve(trade, qty=0 if day < self.exported else trade.qty - shown)


def _notional(row: d.StatementRow) -> int:
    return worth(row.execution.qty, row.execution.price)
