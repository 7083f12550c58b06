"""Whole days' markets for all the cores that play one tape, so that each price and fair value is worked out once."""

from collections.abc import Callable
from datetime import date

from kestrel_runtime.market.batch import Batch
from kestrel_runtime.market.market import Market
from kestrel_runtime.spec import FillSpec, Manifest

MOST_DAYS, MOST_ROWS = 128, 1_000_000


class SharedMarkets:
    def __init__(self) -> None:
        self._days: dict[tuple[date, FillSpec], tuple[Market, int]] = {}
        self._rows = 0

    def __reduce__(self) -> tuple[object, ...]:
        """Curves are closures, so another process begins with none."""
        return SharedMarkets, ()

    def of(self, batch: Batch, fills: FillSpec, tape: Manifest, empty: Callable[[], Market]) -> Market:
        """One core's own view of that day. `empty` gives its market before any row."""
        if (key := (batch.day, fills)) not in self._days:
            (market := empty()).add(batch)
            self._days[key] = market, batch.rows
            self._rows += self._days[key][1]
            while len(self._days) > 1 and (len(self._days) > MOST_DAYS or self._rows > MOST_ROWS):
                oldest, rows = self._days.pop(next(iter(self._days)))
                oldest.release()
                self._rows -= rows
        return self._days[key][0].afresh(tape)
