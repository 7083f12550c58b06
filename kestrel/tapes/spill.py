"""Where rows wait between being read and being run: in memory while they are few, and on disk after that."""

import os
import pickle
from collections.abc import Callable
from mmap import ACCESS_READ, mmap
from mmap import ALLOCATIONGRANULARITY as PAGE
from tempfile import TemporaryFile
from typing import TypeVar

IN_MEMORY = 2_500_000
MAPPED_FROM = 32_000_000
"""Bytes. Only the rows that are read of a map come into memory, but each map holds a file open."""

Item = TypeVar("Item")


class Spill:
    def __init__(self) -> None:
        self._rows = 0
        # The file has no name, so nothing else can write to it and nothing is left behind.
        self._file = TemporaryFile()  # noqa: SIM115

    def put(self, item: Item, rows: int) -> Callable[[], Item]:
        """Returns the way to get the item back."""
        self._rows += rows
        if self._rows <= IN_MEMORY:
            return lambda: item
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(item, 5, buffer_callback=buffers.append)
        is_mapped = sum(each.raw().nbytes for each in buffers) >= MAPPED_FROM
        # A map starts at a page's edge, and an array at a multiple of its items' size.
        start, spans, end = _rounded_up(self._file.seek(0, 2), PAGE if is_mapped else 8), [], 0
        for each in buffers:
            self._file.seek(start + (first := _rounded_up(end, 8)))
            spans.append(slice(first, end := first + self._file.write(each)))
        self._file.flush()

        def fetch() -> Item:
            file = self._file.fileno()
            whole = mmap(file, end, access=ACCESS_READ, offset=start) if is_mapped else os.pread(file, end, start)
            found: Item = pickle.loads(outline, buffers=[memoryview(whole)[each] for each in spans])
            return found

        return fetch

    def close(self) -> None:
        self._file.close()


def _rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step
