"""A day's rows as one set of columns with an index, so that a contract costs nothing until it is asked for."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from kestrel_runtime.market.contracts import Option, option

Columns = TypeVar("Columns", bound=tuple[Any, ...])
Names = NDArray[np.bytes_]
STRIKE_DIGITS = 8
_PLACES = 1000 * 10 ** np.arange(STRIKE_DIGITS - 1, -1, -1)
_ZERO = ord("0") * int(_PLACES.sum())


class Group(NamedTuple):
    """Neighbours in a sorted list of symbols: a share alone, or the options that differ only in their strike."""

    symbol: str
    """The first."""
    contract: Option | None
    start: int
    end: int


def groups(names: Names) -> Iterator[Group]:
    start = 0
    while start < len(names):
        symbol, end = names[start].decode(), start + 1
        if contract := option(symbol):
            end = int(names.searchsorted(names[start][:-STRIKE_DIGITS] + b"9" * STRIKE_DIGITS, "right"))
        yield Group(symbol, contract, start, end)
        start = end


def roots(names: Names) -> Iterator[tuple[str, int, int]]:
    """Each run of one root's options, and each share: its first symbol, its first place, and its end."""
    start = 0
    while start < len(names):
        symbol, end = names[start].decode(), start + 1
        if contract := option(symbol):
            alike = names[start : names.searchsorted(f"{contract.root}:".encode())]  # a colon follows the digits
            rights = alike.view(np.uint8).reshape(len(alike), -1)[:, len(symbol) - STRIKE_DIGITS - 1]
            is_other = (np.strings.str_len(alike) != len(symbol)) | ((rights != ord("C")) & (rights != ord("P")))
            end = start + (int(is_other.argmax()) or len(alike))
        yield symbol, start, end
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

    def rows(self, start: int, end: int) -> Columns:
        """Of the symbols at those places."""
        span = slice(self.edges.item(start), self.edges.item(end))
        return tuple.__new__(type(self.columns), [column[span] for column in self.columns])

    def span(self, prefix: str) -> tuple[int, int]:
        """The places of the options whose symbols differ only in the strike that follows `prefix`."""
        lowest, highest = (prefix.encode() + digit * STRIKE_DIGITS for digit in (b"0", b"9"))
        return int(self.names.searchsorted(lowest)), int(self.names.searchsorted(highest, "right"))

    def strikes(self, start: int, end: int) -> NDArray[np.int64]:
        """Of the options in such a span."""
        letters, width = self.names[start:end].view(np.uint8).reshape(end - start, -1), len(self.names[start])
        return letters[:, width - STRIKE_DIGITS : width] @ _PLACES - _ZERO

    def latest(self, places: NDArray[np.int64], moment: int) -> NDArray[np.int64]:
        """The last row by that moment of the symbol at each place, which must have one. They are bisected together."""
        rows, last = self.edges[places], self.edges[places + 1] - 1
        for power in reversed(range(int((last - rows).max(initial=0)).bit_length())):
            further = np.minimum(rows + (1 << power), last)
            rows = np.where(self.columns[0][further] <= moment, further, rows)
        return rows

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
    for symbol, start, end in roots(tracks.names):
        yield symbol, tracks.rows(start, end)
