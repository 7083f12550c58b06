"""The cache's folder. It holds files of rows, and small records that say what lies where in them.

A record is found by a key, and is replaced all at once. A file of rows has a name of its own and is never rewritten.
An open tape links the files that it uses into a folder of its own, so that no other run can take them away.
"""

import fcntl
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property, partial
from hashlib import sha256
from pathlib import Path
from shutil import disk_usage, rmtree
from tempfile import mkdtemp
from time import time_ns
from typing import Any
from zlib import crc32

from kestrel.tapes.stored import Stored, lay_out
from kestrel.user.dirs import home
from kestrel_runtime import VERSION
from kestrel_runtime.base.units import MINUTE
from kestrel_runtime.market.tracks import Tracks

MAX_BYTES, MAX_FILES = 10_000_000_000, 100_000
DISK_SHARE = 4
"""The cache takes no more than one part in so many of the space that it could."""
SMALLEST = 4096
"""What a file takes up, however little it holds."""

Put = Callable[[Callable[[], Iterable[Tracks[Any]]], int], Stored]
"""Stores pieces that have up to so many rows in all. It may ask for them again."""


def folder() -> Path:
    return home("CACHE") / "tapes"


def key_of(*parts: object) -> str:
    return sha256(repr((parts, _code())).encode()).hexdigest()[:40]


@cache
def _code() -> str:
    code = b"".join(each.read_bytes() for each in sorted(Path(__file__).parent.rglob("*.py")))
    return sha256(VERSION.encode() + code).hexdigest()


class Cache(ExitStack):
    """As one open tape uses it. Whatever is damaged is not found, and whatever cannot be written is not kept."""

    def __init__(self) -> None:
        super().__init__()
        self._folder, self._written, self._has_grown = folder().absolute(), 0, False
        self._paths: dict[str, str] = {}
        self._records: set[str] = set()
        self._unrecorded: set[str] = set()
        self._new: set[str] = set()
        self.callback(self._drop_unrecorded)

    def get(self, key: str) -> Any:
        with suppress(OSError):
            text = (self._folder / key).read_bytes()
            if text[:8] == _checksum(key, text[8:]):
                self._records.add(key)
                return json.loads(text[8:])
        return None

    def keep(self, key: str, record: object, rows: Iterable[Stored] = ()) -> None:
        """Unless some of the rows that it tells of lie outside the cache."""
        names = set(map(_name, rows))
        with suppress(OSError):
            if names <= self._paths.keys() and self._own:
                text, draft = json.dumps(record, default=str, separators=(",", ":")).encode(), self._own / key
                draft.write_bytes(_checksum(key, text) + text)
                draft.replace(self._folder / key)
                self._records.add(key)
                self._prefixes.add(key.partition("-")[0])
                self._unrecorded -= names
                self._has_grown = True

    def has_any(self, prefix: str) -> bool:
        """Whether a key starts with that and a dash."""
        return prefix in self._prefixes

    def as_json(self, stored: Stored) -> list[object]:
        return [_name(stored), *stored[1:]]

    def from_json(self, fields: list[Any]) -> Stored:
        return Stored(self._hold(fields[0]), *fields[1:])

    def has(self, stored: Stored) -> bool:
        """Whether those rows are there, and as they were written."""
        return not isinstance(stored.place, str) or stored.place in self._new or stored.is_sound()

    @property
    def is_full(self) -> bool:
        """Of what this tape alone has written."""
        return self._written > self._limit

    @contextmanager
    def writing(self) -> Iterator[Put]:
        """To one new file. Rows that the cache's disk refuses go to the system's scratch folder, or stay in memory."""
        with ExitStack() as stack:
            choices = [cache(partial(each, stack)) for each in (self._new_file, self._scratch_file)]

            def put(pieces: Callable[[], Iterable[Tracks[Any]]], room: int) -> Stored:
                while choices:
                    try:
                        return self._append(*choices[0](), pieces(), room)
                    except OSError:
                        del choices[0]
                held = bytearray()
                return lay_out(pieces(), room, partial(_write_into, held), held, 0)

            yield put

    def settle(self, needed: Iterable[Stored]) -> None:
        """Let go of all other rows. Then, if the cache has grown, remove what was least recently used."""
        used = self._records | set(map(_name, needed))
        for name, path in self._paths.items():
            if name not in used and path != str(self._folder / name):
                with suppress(OSError):
                    os.unlink(path)  # noqa: PTH108
        now = time_ns()  # a file system's own clock is too coarse to order them
        for name in used - {""}:
            with suppress(OSError):
                os.utime(f"{self._folder}/{name}", ns=(now, now))
        with suppress(OSError):
            if self._has_grown or self._written:
                self._trim()

    def _trim(self) -> None:
        """Of what one tape used, the small go last, since they tell what its files hold without parsing them."""
        files = {}
        for entry in os.scandir(self._folder):
            with suppress(OSError):
                if entry.is_dir():
                    _remove_if_abandoned(entry.path)
                elif entry.name not in self._unrecorded:
                    files[entry.path] = entry.stat()
        sizes = {path: max(each.st_size, SMALLEST) for path, each in files.items()}
        total, limit = 0, _limit(self._folder, sum(sizes.values()))
        for count, path in enumerate(sorted(files, key=lambda each: (-files[each].st_mtime_ns, sizes[each]))):
            if (total := total + sizes[path]) > limit or count >= MAX_FILES:
                Path(path).unlink(missing_ok=True)

    @cached_property
    def _limit(self) -> int:
        with suppress(OSError):
            return _limit(self._own, self._written) if self._own else 0
        return 0

    @cached_property
    def _prefixes(self) -> set[str]:
        with suppress(OSError):
            return {each.name.partition("-")[0] for each in os.scandir(self._folder)}
        return set()

    @cached_property
    def _own(self) -> Path | None:
        """This tape's folder. A lock shows that it is in use."""
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self.callback(rmtree, path := mkdtemp(prefix="open-", dir=self._folder), ignore_errors=True)
            self.callback(os.close, lock := os.open(path, os.O_RDONLY))
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_SH)
            return Path(path)
        return None

    @cached_property
    def _scratch(self) -> Path:
        self.callback(rmtree, path := mkdtemp(prefix="kestrel-tape-"), ignore_errors=True)
        return Path(path)

    def _hold(self, name: str) -> str:
        if name not in self._paths:
            self._paths[name] = shared = str(self._folder / name)
            with suppress(OSError):
                if own := self._own:
                    os.link(shared, own / name)
                    self._paths[name] = str(own / name)
        return self._paths[name]

    def _new_file(self, stack: ExitStack) -> tuple[int, str]:
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        file = _create(self._folder / (name := f"{os.urandom(16).hex()}.rows"), stack)
        self._unrecorded.add(name)
        return file, self._hold(name)

    def _scratch_file(self, stack: ExitStack) -> tuple[int, str]:
        return _create(path := self._scratch / os.urandom(16).hex(), stack), str(path)

    def _append(self, file: int, path: str, pieces: Iterable[Tracks[Any]], room: int) -> Stored:
        start = -(-os.lseek(file, 0, os.SEEK_END) // 8) * 8  # an array starts at a multiple of its items' size
        stored = lay_out(pieces, room, partial(_write_at, file), path, start)
        self._written += stored.size
        self._new.add(path)
        return stored

    def _drop_unrecorded(self) -> None:
        for name in self._unrecorded:
            with suppress(OSError):
                (self._folder / name).unlink()


def _name(stored: Stored) -> str:
    return stored.place.rpartition("/")[2] if isinstance(stored.place, str) else ""


def _checksum(key: str, text: bytes) -> bytes:
    return b"%08x" % crc32(text, crc32(key.encode()))


def _limit(where: Path, held: int) -> int:
    return min(MAX_BYTES, (disk_usage(where).free + held) // DISK_SHARE)


def _create(path: Path, stack: ExitStack) -> int:
    stack.callback(os.close, file := os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    return file


def _write_at(file: int, arrays: Sequence[Any], offset: int) -> None:
    if os.pwritev(file, arrays, offset) < sum(each.nbytes for each in arrays):
        raise OSError("the disk is full")


def _write_into(held: bytearray, arrays: Sequence[Any], offset: int) -> None:
    data = b"".join(arrays)
    held.extend(bytes(max(0, offset - len(held))))
    held[offset : offset + len(data)] = data


def _remove_if_abandoned(path: str) -> None:
    """By a run that was killed. A folder that has only just been made may not have its lock yet."""
    lock = os.open(path, os.O_RDONLY)
    try:
        if time_ns() - os.fstat(lock).st_mtime_ns > MINUTE:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            rmtree(path)
    finally:
        os.close(lock)
