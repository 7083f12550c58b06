"""The tape as the core takes it: numpy columns by symbol, a stretch of one day at a time."""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any, NamedTuple, TypeVar

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from kestrel_runtime.base.units import Ns
from kestrel_runtime.market.tracks import Tracks, by_root

Ints = NDArray[np.int64]

ABSENT = 0
INVALID = -1
"""Stands for a price that was negative, infinite or not a number."""


class Quotes(NamedTuple):
    ts: Ints
    bid: Ints
    ask: Ints
    bid_size: Ints
    ask_size: Ints


class Trades(NamedTuple):
    """Bars, stamped at their end. A single trade is a bar with no length."""

    ts: Ints
    start: Ints
    open: Ints
    high: Ints
    low: Ints
    last: Ints
    volume: Ints
    average: Ints
    """What the volume traded at."""


Columns = TypeVar("Columns", Quotes, Trades)


@frozen(eq=False)
class Batch:
    """Every row stamped after the batch before, up to and including `through`. A symbol's stamps strictly rise."""

    day: date
    through: Ns
    quotes: Mapping[str, Quotes]
    trades: Mapping[str, Trades]

    def between(self, after: Ns, through: Ns) -> "Batch":
        return Batch(self.day, through, _between(self.quotes, after, through), _between(self.trades, after, through))

    @property
    def columns(self) -> list[Tracks[Any]]:
        """Its quotes and its trades, as a tape has read them. A live batch has none in this form."""
        return [each for each in (self.quotes, self.trades) if isinstance(each, Tracks)]

    def by_root(self) -> Iterator[tuple[str, Quotes | Trades]]:
        yield from by_root(self.quotes)
        yield from by_root(self.trades)

    @property
    def tracks(self) -> list[tuple[str, Quotes | Trades]]:
        return [*self.quotes.items(), *self.trades.items()]

    @property
    def rows(self) -> int:
        return _rows(self.quotes) + _rows(self.trades)

    def split(self, rows: int) -> Iterator["Batch"]:
        """Batches of about that many rows. An instant is never divided."""
        after = -1
        if self.rows > rows:
            stamps = np.concatenate([track.ts for _, track in self.by_root()])
            for through in np.unique(np.sort(stamps)[rows - 1 : -1 : rows]).tolist():
                if through < self.through:
                    yield self.between(after, through)
                    after = through
        yield self if after < 0 else self.between(after, self.through)


def _rows(tracks: Mapping[str, Columns]) -> int:
    return len(tracks.columns.ts) if isinstance(tracks, Tracks) else sum(len(each.ts) for each in tracks.values())


def _between(tracks: Mapping[str, Columns], after: Ns, through: Ns) -> dict[str, Columns]:
    kept: dict[str, Columns] = {}
    for symbol, track in tracks.items():
        start, end = track.ts.searchsorted((after, through), "right")
        if start < end:
            kept[symbol] = type(track)(*(column[start:end] for column in track))
    return kept
