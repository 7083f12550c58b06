"""The contracts of one root and expiry that the tape has shown so far today."""

from collections.abc import Callable, Iterable
from datetime import date
from functools import partial
from typing import Any

import numpy as np
from attrs import define, field

from kestrel_runtime.base.units import Ns, Usd
from kestrel_runtime.market.contracts import Option, occ, option, product
from kestrel_runtime.market.tracks import Group, Tracks


@define(eq=False)
class Chain:
    root: str
    expiry: date
    since: Ns
    _seen: dict[str, dict[Usd, Ns]] = field(factory=lambda: {"C": {}, "P": {}})
    _unread: list[tuple[str, Callable[[], dict[Usd, Ns]]]] = field(factory=list)

    @property
    def first_seen(self) -> dict[str, dict[Usd, Ns]]:
        """By right and strike."""
        while self._unread:
            right, read = self._unread.pop()
            self._seen[right] |= read()
        return self._seen

    @property
    def underlying(self) -> str:
        return product(self.root).underlying

    @property
    def expiry_day(self) -> date:
        return self.option("C", 0).expiry_day

    def add(self, contract: Option, moment: Ns) -> None:
        self.first_seen[contract.right][contract.strike] = moment
        self.since = min(self.since, moment)

    def add_later(self, right: str, since: Ns, read: Callable[[], dict[Usd, Ns]]) -> None:
        """Most expiries of a whole chain are never looked into."""
        self._unread.append((right, read))
        self.since = min(self.since, since)

    def copy(self) -> "Chain":
        seen = {right: dict(own) for right, own in self._seen.items()}
        return Chain(self.root, self.expiry, self.since, seen, list(self._unread))

    def strikes(self, right: str, moment: Ns) -> list[Usd]:
        return sorted(strike for strike, seen in self.first_seen[right].items() if seen <= moment)

    def paired(self, moment: Ns = 2**62) -> list[Usd]:
        """The strikes that have both a call and a put."""
        calls, puts = self.first_seen["C"], self.first_seen["P"]
        both = sorted(calls.keys() & puts.keys())
        if both and max(*calls.values(), *puts.values()) > moment:
            return [strike for strike in both if calls[strike] <= moment and puts[strike] <= moment]
        return both

    def option(self, right: str, strike: Usd) -> Option:
        return Option(self.root, self.expiry, right, strike)

    def symbol(self, right: str, strike: Usd) -> str:
        return occ(self.root, self.expiry, right, strike)


def list_contracts(chains: dict[str, dict[date, Chain]], first_quotes: Iterable[tuple[str, Ns]]) -> None:
    """Add each symbol that is an option to its chain. `chains` are by root and expiry."""
    for symbol, seen in first_quotes:
        if contract := option(symbol):
            _chain_of(chains, contract, seen).add(contract, seen)


def list_tracks(chains: dict[str, dict[date, Chain]], quotes: Tracks[Any]) -> None:
    """The same for a whole day, at a cost for each expiry and not for each contract."""
    seen = quotes.columns.ts[quotes.edges[:-1]]

    def read(group: Group) -> dict[Usd, Ns]:
        return dict(zip(group.strikes(quotes.names).tolist(), seen[group.start : group.end].tolist(), strict=True))

    earliest = np.minimum.reduceat(seen, [each.start for each in quotes.groups]).tolist()
    for group, since in zip(quotes.groups, earliest, strict=True):
        if contract := group.contract:
            _chain_of(chains, contract, since).add_later(contract.right, since, partial(read, group))


def _chain_of(chains: dict[str, dict[date, Chain]], contract: Option, seen: Ns) -> Chain:
    own = chains.setdefault(contract.root, {})
    return own.get(contract.expiry) or own.setdefault(contract.expiry, Chain(contract.root, contract.expiry, seen))
