"""Where past days' series wait for the stretches that need them: in memory while they are few, and then on disk."""

import os
import pickle
from collections.abc import Callable
from tempfile import TemporaryFile

from kestrel_runtime.market.signal import Signal

IN_MEMORY = 500_000
"""Instants."""


class Spill:
    def __init__(self) -> None:
        self._instants = 0
        # The file has no name, so nothing else can write to it and nothing is left behind.
        self._file = TemporaryFile()  # noqa: SIM115

    def put(self, signal: Signal) -> Callable[[], Signal]:
        """Returns the way to get it back."""
        self._instants += len(signal.rows.ts)
        if self._instants <= IN_MEMORY:
            return lambda: signal
        start, size = self._file.tell(), self._file.write(pickle.dumps(signal))
        self._file.flush()
        return lambda: pickle.loads(os.pread(self._file.fileno(), size, start))

    def close(self) -> None:
        self._file.close()
