"""A day's digest: of the rows as the core sees them, so that how a file was saved makes no difference."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import pairwise
from typing import Any

import numpy as np

from kestrel_runtime.market.batch import Quotes
from kestrel_runtime.market.tracks import Tracks

FEW_ROWS, MANY_SYMBOLS = 64, 8


def digest(pieces: Iterable[Tracks[Any]]) -> str:
    """For each symbol, a line with its name and its number of rows, and then each column as 64-bit integers."""
    pin = sha256()
    for tracks in pieces:
        for each in _bytes("quotes" if isinstance(tracks.columns, Quotes) else "trades", tracks):
            pin.update(each)
    return pin.hexdigest()


def _bytes(kind: str, tracks: Tracks[Any]) -> Iterator[Any]:
    """Short tracks of one shape, as in a daily chain, are laid out together."""
    counts, widths = tracks.edges[1:] - tracks.edges[:-1], np.strings.str_len(tracks.names)
    changes = ((counts[1:] != counts[:-1]) | (widths[1:] != widths[:-1])).nonzero()[0] + 1
    for start, end in pairwise([0, *changes.tolist(), len(counts)]):
        count, symbols = int(counts[start]), end - start
        before, after = f"{kind} ".encode(), f" {count}\n".encode()
        if count > FEW_ROWS or symbols < MANY_SYMBOLS:
            for place in range(start, end):
                yield before + tracks.names[place] + after
                yield from (column.astype("<i8", copy=False).data for column in tracks.rows(place, place + 1))
            continue
        columns = tracks.rows(start, end)
        line = [("before", f"S{len(before)}"), ("name", f"S{widths[start]}"), ("after", f"S{len(after)}")]
        table = np.empty(symbols, [*line, ("columns", "<i8", (len(columns), count))])
        table["before"], table["name"], table["after"] = before, tracks.names[start:end], after
        for number, column in enumerate(columns):
            table["columns"][:, number] = column.reshape(symbols, count)
        yield table.view(np.uint8)
