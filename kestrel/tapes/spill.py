"""Where rows wait between being read and being run: in memory while they are few, and on disk after that."""

import pickle
from collections.abc import Callable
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
        position = self._file.seek(0, 2)
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)

        def fetch() -> Item:
            self._file.seek(position)
            found: Item = pickle.load(self._file)
            return found

        return fetch

    def close(self) -> None:
        self._file.close()
