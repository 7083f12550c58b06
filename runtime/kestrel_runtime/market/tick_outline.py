"""Few enough of a day's ticks to read quickly, from which an underlying's highs, lows and VWAP come out the same."""

from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np

from kestrel_runtime.base.units import SECOND
from kestrel_runtime.market.batch import ABSENT, Ints, Quotes, Trades
from kestrel_runtime.market.contracts import option
from kestrel_runtime.market.symbol_day import LOOSE, is_wider
from kestrel_runtime.market.tick_log import Ticks


def outline(ticks: Ticks, held: Collection[str]) -> Iterator[tuple[str, Ints, Ints]]:
    """Each underlying's quotes and trades, and each held option's last quote, as the rows of a `Ticks` of its own."""
    for number, symbol in enumerate(ticks.symbols):
        if symbol in held or not option(symbol):
            quotes, trades = (rows[rows[:, 0] == number] for rows in (ticks.quotes, ticks.trades))
            quotes[:, 0] = trades[:, 0] = 0
            own = Ticks((symbol,), quotes, trades).thinned()
            if not option(symbol):
                yield symbol, _quotes(own.quotes), _trades(own.trades)
            elif len(quotes):
                yield symbol, own.quotes[-1:], trades[:0]


def _quotes(rows: Ints) -> Ints:
    x = Quotes(*rows.T[1:])
    is_a_price = (x.bid > ABSENT) & (x.bid <= x.ask) & ~is_wider(x.bid, x.ask, LOOSE)
    return rows[_corners(x.ts, np.where(is_a_price, x.bid + x.ask, 0), np.where(is_a_price, x.bid + x.ask, 2**62))]


def _trades(rows: Ints) -> Ints:
    """A row that is kept takes the volume of those since the one before."""
    x = Trades(*rows.T[1:])
    kept = rows[places := _corners(x.ts, x.high, x.low)]
    if len(kept) < len(rows):
        pooled, starts = Trades(*kept.T[1:]), np.append(0, places[:-1] + 1)
        pooled.volume[:] = np.add.reduceat(x.volume, starts)
        turnover = np.add.reduceat(x.volume * x.average.astype(np.float64), starts)
        pooled.average[:] = np.where(pooled.volume, np.rint(turnover / np.maximum(pooled.volume, 1)), pooled.average)
    return kept


def _corners(ts: Ints, highs: Ints, lows: Ints) -> Ints:
    """The places of each second's first, highest, lowest and last rows."""
    edges = [*np.flatnonzero(np.diff(ts // SECOND, prepend=-1)).tolist(), len(ts)]
    found = ((a, a + highs[a:b].argmax(), a + lows[a:b].argmin(), b - 1) for a, b in pairwise(edges))
    return np.unique(np.array(list(found), np.int64))
