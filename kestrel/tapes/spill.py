"""Where rows wait between being read and being run: in memory while they are few, and on disk after that."""

import pickle
from collections.abc import Callable
from mmap import ACCESS_READ, mmap
from mmap import ALLOCATIONGRANULARITY as PAGE
from tempfile import TemporaryFile
from typing import TypeVar

IN_MEMORY = 2_500_000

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
        # A map starts at a page's edge, and an array at a multiple of its items' size.
        start, spans, end = -(-self._file.seek(0, 2) // PAGE) * PAGE, [], 0
        for each in buffers:
            self._file.seek(start + (first := -(-end // 8) * 8))
            spans.append(slice(first, end := first + self._file.write(each)))
        self._file.flush()

        def fetch() -> Item:
            """Its arrays are mapped, so only the rows that are read come into memory."""
            whole = memoryview(mmap(self._file.fileno(), end, access=ACCESS_READ, offset=start) if end else b"")
            found: Item = pickle.loads(outline, buffers=[whole[each] for each in spans])
            return found

        return fetch

    def close(self) -> None:
        self._file.close()
