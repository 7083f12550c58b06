"""A busy day's quotes outgrow memory. Long columns are kept in files that have no name, and paged in when read."""

import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from weakref import WeakSet

import numpy as np

from kestrel_runtime.market.curve import ROOM, Array

SMALL, CHUNK = 4096, 64 << 20


class DiskArrays:
    def __init__(self, folder: Path) -> None:
        self._folder, self._chunks = folder, WeakSet[mmap.mmap]()
        self._latest: mmap.mmap | None = None
        self._used = 0

    def __call__(self, length: int, dtype: Any) -> Array:
        if (size := length * np.dtype(dtype).itemsize) < SMALL:
            return np.empty(length, dtype)
        if self._latest is None or self._used + size > len(self._latest):
            with TemporaryFile(dir=self._folder) as file:
                file.truncate(max(size, CHUNK))
                if sys.platform == "linux":  # or a full disk would end the process with no chance to cancel
                    os.posix_fallocate(file.fileno(), 0, max(size, CHUNK))
                self._latest, self._used = mmap.mmap(file.fileno(), 0), 0
            self._latest.madvise(mmap.MADV_RANDOM)
            self._chunks.add(self._latest)
        start, self._used = self._used, self._used + size + -size % 8
        return np.frombuffer(self._latest, dtype, length, start)

    def release(self) -> None:
        """The contents stay in the files."""
        for chunk in self._chunks:
            chunk.madvise(mmap.MADV_DONTNEED)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = ROOM.set(self)
        try:
            yield
        finally:
            ROOM.reset(token)
