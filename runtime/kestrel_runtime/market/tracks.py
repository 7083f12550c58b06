"""A day's rows as one set of columns with an index, so that a contract costs nothing until it is asked for."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import groupby
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from kestrel_runtime.market.contracts import Option, option

Columns = TypeVar("Columns", bound=tuple[Any, ...])
Names = NDArray[np.bytes_]
STRIKE_DIGITS = 8
_PLACES = 1000 * 10 ** np.arange(STRIKE_DIGITS - 1, -1, -1)


class Group(NamedTuple):
    """Neighbours in a sorted list of symbols: a share alone, or the options that differ only in their strike."""

    symbol: str
    """The first."""
    contract: Option | None
    start: int
    end: int

    def strikes(self, names: Names) -> NDArray[np.int64]:
        letters = names[self.start : self.end].view(np.uint8).reshape(self.end - self.start, -1)
        digits = letters[:, len(self.symbol) - STRIKE_DIGITS : len(self.symbol)].astype(np.int64) - ord("0")
        return digits @ _PLACES


def groups(names: Names) -> Iterator[Group]:
    start = 0
    while start < len(names):
        symbol, end = names[start].decode(), start + 1
        if contract := option(symbol):
            end = int(names.searchsorted(names[start][:-STRIKE_DIGITS] + b"9" * STRIKE_DIGITS, "right"))
        yield Group(symbol, contract, start, end)
        start = end


class Tracks(Mapping[str, Columns], Generic[Columns]):
    """By symbol, in order. The rows of `names[n]` are those from `edges[n]` up to `edges[n + 1]`."""

    def __init__(self, names: Names, edges: NDArray[np.int64], columns: Columns) -> None:
        self.names, self.edges, self.columns = names, edges, columns
        self._asked: dict[str, Columns | None] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Tracks, (self.names, self.edges, self.columns)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return map(bytes.decode, self.names.tolist())

    def __contains__(self, symbol: object) -> bool:
        return isinstance(symbol, str) and self.get(symbol) is not None

    def __getitem__(self, symbol: str) -> Columns:
        if (found := self.get(symbol)) is None:
            raise KeyError(symbol)
        return found

    @cached_property
    def groups(self) -> list[Group]:
        return list(groups(self.names))

    def roots(self) -> Iterator[tuple[str, int, int]]:
        """Each run of one root's options, and each share: its first symbol, its first place, and its end."""
        for _, alike in groupby(self.groups, lambda each: (each.contract.root,) if each.contract else each.symbol):
            first, *rest = alike
            yield first.symbol, first.start, (rest[-1] if rest else first).end

    def rows(self, start: int, end: int) -> Columns:
        """Of the symbols at those places."""
        span = slice(self.edges.item(start), self.edges.item(end))
        return tuple.__new__(type(self.columns), [column[span] for column in self.columns])

    def get(self, symbol: str) -> Columns | None:  # type: ignore[override]
        if symbol not in self._asked:
            place = int(self.names.searchsorted(name := symbol.encode()))
            is_there = place < len(self.names) and self.names[place] == name
            self._asked[symbol] = self.rows(place, place + 1) if is_there else None
        return self._asked[symbol]


def by_root(tracks: Mapping[str, Columns]) -> Iterator[tuple[str, Columns]]:
    """All rows, in pieces that each hold one share or options of one root. A piece is named for its first symbol."""
    if not isinstance(tracks, Tracks):
        yield from tracks.items()
        return
    for symbol, start, end in tracks.roots():
        yield symbol, tracks.rows(start, end)
