"""Batches straight from rows in memory, for the tests that run thousands of tapes."""

from collections import defaultdict

import numpy as np

from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch, Quotes, Trades
from kestrel_runtime.spec import Manifest, TapeDay

CENT, SECOND = 10**4, 10**9


class DayRows:
    """Times are seconds after the open, and prices are cents."""

    def __init__(self, day):
        self.day, self.open = day, calendar.session(day).open
        self._quotes, self._trades = defaultdict(list), defaultdict(list)

    def ts(self, seconds):
        return self.open + round(seconds * SECOND)

    def quote(self, seconds, symbol, bid, ask, bid_size=100, ask_size=100):
        self._quotes[symbol].append((self.ts(seconds), bid * CENT, ask * CENT, bid_size, ask_size))

    def trade(self, seconds, symbol, price, volume=0):
        self._trades[symbol].append((self.ts(seconds), self.ts(seconds), *[price * CENT] * 4, volume, price * CENT))

    def bar(self, start, end, symbol, prices):
        sides = (prices[0], max(prices), min(prices), prices[-1])
        self._trades[symbol].append(
            (self.ts(end), self.ts(start), *(each * CENT for each in sides), 100, prices[-1] * CENT)
        )

    def batch(self):
        def tracks(kind, rows):
            return {symbol: kind(*np.array(found, np.int64).T.copy()) for symbol, found in rows.items()}

        return Batch(self.day, calendar.end_of(self.day), tracks(Quotes, self._quotes), tracks(Trades, self._trades))


def manifest(batches, underlyings, roots=("SPY",)):
    return Manifest(tuple(TapeDay(each.day, 0, "") for each in batches), underlyings, roots, with_volume=("SPY",))
