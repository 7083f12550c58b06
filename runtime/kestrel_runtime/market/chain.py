"""The contracts that the tape has shown so far today, by root and expiry."""

from datetime import date
from typing import Any, NamedTuple

import numpy as np

from kestrel_runtime.base.units import Ns, Usd
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.calendar import session_by
from kestrel_runtime.market.contracts import Option, occ, product
from kestrel_runtime.market.tracks import STRIKE_DIGITS, Tracks

NEVER = 2**62


class Side(NamedTuple):
    """A chain's calls, or its puts."""

    strikes: Ints
    """In order."""
    seen: Ints
    """When each was first quoted."""
    since: Ns
    all_since: Ns


def _side(strikes: Ints, seen: Ints) -> Side:
    stamps = seen.tolist()
    return Side(strikes, seen, min(stamps, default=NEVER), max(stamps, default=-1))


NO_STRIKES = _side(np.empty(0, np.int64), np.empty(0, np.int64))


class Chain:
    def __init__(self, root: str, expiry: date, first: Tracks[Any] | None) -> None:
        """`first` has the day's first quotes."""
        self.root, self.expiry, self._first = root, expiry, first
        self._sides: dict[str, Side] = {}
        self._starts: dict[str, int] = {}
        self._added: dict[str, list[tuple[Usd, Ns]]] = {}

    @property
    def underlying(self) -> str:
        return product(self.root).underlying

    @property
    def expiry_day(self) -> date:
        return session_by(self.expiry).day

    @property
    def since(self) -> Ns:
        return min(self.side("C").since, self.side("P").since)

    def add(self, contract: Option, moment: Ns) -> None:
        self._added.setdefault(contract.right, []).append((contract.strike, moment))

    def side(self, right: str) -> Side:
        side = self._sides.get(right) or self._sides.setdefault(right, self._first_side(right))
        if right in self._added:
            strikes, seen = np.concatenate([side[:2], np.array(self._added.pop(right)).T], axis=1)
            side = self._sides[right] = _side(np.sort(strikes), seen[strikes.argsort()])
        return side

    def _first_side(self, right: str) -> Side:
        if not (quotes := self._first):
            return NO_STRIKES
        start, end = quotes.span(self.symbol(right, 0)[:-STRIKE_DIGITS])
        self._starts[right] = start
        return (
            _side(quotes.strikes(start, end), quotes.columns.ts[quotes.edges[start:end]]) if start < end else NO_STRIKES
        )

    def places(self, right: str, strikes: Ints) -> Ints:
        """Where these contracts stand among the day's first quotes, for as long as no more have come."""
        return self.side(right).strikes.searchsorted(strikes) + self._starts[right]

    def listed(self, right: str, moment: Ns = NEVER) -> Ints:
        side = self.side(right)
        return side.strikes if side.all_since <= moment else side.strikes[side.seen <= moment]

    def strikes(self, right: str, moment: Ns = NEVER) -> list[Usd]:
        return self.listed(right, moment).tolist()  # type: ignore[no-any-return]

    def paired(self, moment: Ns = NEVER) -> Ints:
        """The strikes that have both a call and a put."""
        calls, puts = self.listed("C", moment), self.listed("P", moment)
        return calls if calls.tobytes() == puts.tobytes() else np.intersect1d(calls, puts, assume_unique=True)

    def option(self, right: str, strike: Usd) -> Option:
        return Option(self.root, self.expiry, right, strike)

    def symbol(self, right: str, strike: Usd) -> str:
        return occ(self.root, self.expiry, right, strike)


class Chains:
    """A Plan looks into few of a day's expiries, so each is read from the day's first quotes only when asked for."""

    def __init__(self, first: Tracks[Any] | None = None) -> None:
        self._first = first
        self._chains: dict[tuple[str, date], Chain] = {}
        self._in_order: dict[str, list[Chain]] = {}

    def add(self, contract: Option, moment: Ns) -> None:
        self._chain(contract.root, contract.expiry).add(contract, moment)
        self._in_order.pop(contract.root, None)

    def of(self, contract: Option) -> Chain:
        """It may have no strikes yet."""
        return self._chain(contract.root, contract.expiry)

    def in_order(self, root: str) -> list[Chain]:
        """By expiry. Those that have not been quoted yet have a `since` of `NEVER`."""
        if root not in self._in_order:
            first = [each.contract for each in self._first.groups if each.contract] if self._first else []
            keys = {*self._chains, *((each.root, each.expiry) for each in first)}
            self._in_order[root] = [self._chain(*key) for key in sorted(keys) if key[0] == root]
        return self._in_order[root]

    def _chain(self, root: str, expiry: date) -> Chain:
        key = root, expiry
        return self._chains.get(key) or self._chains.setdefault(key, Chain(root, expiry, self._first))
