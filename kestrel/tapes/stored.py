"""Sorted quotes or trades as they lie in a file: each column, then the edges, then the names."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from functools import reduce
from itertools import pairwise
from mmap import ACCESS_READ, ALLOCATIONGRANULARITY, mmap
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch, Ints, Quotes, Trades
from kestrel_runtime.market.tracks import Tracks

MAPPED_FROM = 16_000_000
"""Bytes. Only the rows that are read of a map come into memory, but each map holds a file open."""
PIECE = 250_000
"""Rows. A day with more is worked on a few symbols at a time."""
_KINDS: dict[int, Any] = {len(kind._fields): kind for kind in (Quotes, Trades)}

Write = Callable[[Sequence[Any], int], object]
"""Puts arrays one after another, from an offset."""


class Stored(NamedTuple):
    place: str | bytearray
    """A file's path, or the bytes themselves where no disk would take them."""
    start: int
    columns: int
    room: int
    """The rows that each column has space for."""
    rows: int
    symbols: int
    name_width: int
    has_repeats: bool
    """Whether a symbol has two rows with one stamp."""
    checksum: int = 0

    @property
    def size(self) -> int:
        return 8 * (self.columns * self.room + self.symbols + 1) + self.symbols * self.name_width

    def load(self, mapped: bool = False) -> Tracks[Any]:
        size, cells = self.size, self.columns * self.room
        data = self._read(0, size, mapped or size >= MAPPED_FROM)
        numbers = np.frombuffer(data, np.int64, cells + self.symbols + 1)
        names = np.frombuffer(data, f"S{self.name_width}", self.symbols, numbers.nbytes)
        columns = [numbers[start : start + self.rows] for start in range(0, cells, self.room)]
        return Tracks(names, numbers[cells:], _KINDS[self.columns]._make(columns))

    def pieces(self) -> Iterator[Tracks[Any]]:
        """Each has a map of its own, so that its pages are given back with it."""
        if is_one_piece(self.rows):
            yield self.load()
            return
        for start, end in cuts(self.load(mapped=True).edges):
            yield part(self.load(mapped=True), start, end)

    def sum_now(self) -> int:
        found, size = 0, self.size
        for start in range(0, size, MAPPED_FROM):
            length = min(size - start, MAPPED_FROM)
            found = crc32(self._read(start, length, mapped=length > 1_000_000), found)
        return found

    def is_sound(self) -> bool:
        try:
            return self.sum_now() == self.checksum
        except KestrelError:
            return False

    def _read(self, start: int, size: int, mapped: bool) -> bytes | memoryview:
        start += self.start
        if not isinstance(self.place, str):
            return memoryview(self.place).toreadonly()[start : start + size]
        try:
            file = os.open(self.place, os.O_RDONLY)
            try:
                if mapped:
                    before = start % ALLOCATIONGRANULARITY
                    return memoryview(mmap(file, before + size, access=ACCESS_READ, offset=start - before))[before:]
                if len(data := os.pread(file, size, start)) < size:
                    raise ValueError("it is cut short")
                return data
            finally:
                os.close(file)
        except (OSError, ValueError) as error:
            reason = f"the tape's rows could not be read back: {error}"
            raise KestrelError("bad_tape", reason, "Run it again, and leave the cache alone meanwhile.") from None


@frozen
class StoredDay:
    """Call it for the day's rows. It pickles small, and works in any process while its tape is open."""

    day: date
    quotes: Stored | None
    trades: Stored | None

    def __call__(self) -> Batch:
        return Batch(self.day, calendar.end_of(self.day), load(self.quotes, Quotes), load(self.trades, Trades))


def load(stored: Stored | None, kind: Any) -> Tracks[Any]:
    if stored:
        return stored.load()
    none = np.zeros(1, np.int64)
    return Tracks(np.empty(0, "S1"), none, kind._make([none[:0]] * len(kind._fields)))


def lay_out(pieces: Iterable[Tracks[Any]], room: int, write: Write, place: str | bytearray, start: int) -> Stored:
    """Write pieces whose symbols follow one another."""
    rows, names, edges, has_repeats = 0, [], [np.zeros(1, np.int64)], False
    whole: list[Ints] = []
    for piece in pieces:
        names.append(piece.names.copy())
        edges.append(piece.edges[1:] + rows)
        has_repeats |= bool(repeats(piece).any())
        columns = list(map(np.ascontiguousarray, piece.columns))
        if len(columns[0]) == room:  # it is the only piece, so one write will do
            whole = columns
        else:
            for number, column in enumerate(columns):
                write([column], start + 8 * (number * room + rows))
        rows += len(columns[0])
    last: list[Any] = [*whole, np.concatenate(edges), every := np.concatenate(names)]
    write(last, start if whole else start + 8 * len(columns) * room)
    stored = Stored(place, start, len(columns), room, rows, len(every), every.itemsize, has_repeats)
    return stored._replace(checksum=reduce(lambda found, x: crc32(x, found), last, 0) if whole else stored.sum_now())


def repeats(tracks: Tracks[Any]) -> NDArray[np.bool_]:
    """Which rows have the symbol and the stamp of the next."""
    ts = tracks.columns.ts
    found = np.empty(len(ts), np.bool_)
    np.equal(ts[:-1], ts[1:], out=found[:-1])
    found[tracks.edges[1:] - 1] = False
    return found


def is_one_piece(rows: int) -> bool:
    return rows <= PIECE


def cuts(edges: Ints) -> Iterable[tuple[int, int]]:
    """Spans of whole symbols, of about a piece each."""
    return pairwise(sorted({*edges.searchsorted(np.arange(0, edges[-1], PIECE)).tolist(), len(edges) - 1}))


def part(tracks: Tracks[Any], start: int, end: int) -> Tracks[Any]:
    edges = tracks.edges[start : end + 1]
    return Tracks(tracks.names[start:end], edges - edges[0], tracks.rows(start, end))
