"""Parsed files, kept by their content. Where the cache is damaged or full, the file is simply read."""

import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import date
from fractions import Fraction
from functools import cache
from glob import glob
from hashlib import file_digest, sha256
from pathlib import Path
from time import time_ns
from uuid import uuid4
from zipfile import BadZipFile, ZipFile

import numpy as np
from attrs import astuple, evolve

from kestrel.tapes.rows import Announced, AnyRows, Reading, Rows
from kestrel.tapes.source import FileSource
from kestrel.user.dirs import home
from kestrel_runtime import VERSION
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.market.batch import Quotes, Trades

MAX_BYTES = 2_000_000_000


def folder() -> Path:
    return home("CACHE") / "tapes"


def rows(path: Path, name: str, source: FileSource, reading: Reading) -> Iterator[AnyRows]:
    """An entry's name starts with its file's size, so a file of a new size is read while it is being hashed."""
    try:
        stood = _standing(path)
        path.open("rb").close()
    except OSError as error:
        raise KestrelError("bad_tape", f"{name} could not be read: {error.strerror}", "Check the path.") from None
    with closing(_Draft()) as draft, ThreadPoolExecutor(1) as thread:
        entry = thread.submit(lambda: folder() / f"{stood[0]}-{_key(path, source)}")
        if glob(f"{stood[0]}-*", root_dir=folder()) and (kept := _open_if_sound(entry.result(), path)):  # noqa: PTH207
            with kept:
                yield from _load(kept, reading)
            return
        # polars is slow to import, and a cached or synthetic tape has no need of it.
        from kestrel.tapes.files import read_rows

        written = thread.submit(draft.start)
        for stretch in read_rows(path, name, source, reading):
            written.result()
            written = thread.submit(draft.add, stretch)
            yield stretch
        written.result()
        if _standing(path) == stood:  # a recording may have grown since it was hashed
            draft.keep(entry.result(), reading)


def _standing(path: Path) -> tuple[int, int]:
    return path.stat().st_size, path.stat().st_mtime_ns


def _key(path: Path, source: FileSource) -> str:
    """Of everything that decides the rows. A LEAN zip's folders say whether it is an index."""
    with path.open("rb") as file:
        content = file_digest(file, "sha256").hexdigest()
    place = path.resolve().parts[-5:-1] if path.suffix.lower() == ".zip" else ()
    settings = evolve(source, folder=Path(), path="", settle={}, settle_roots={}, splits={}, dividends={})
    return sha256(repr((content, path.suffixes, place, settings, _reader())).encode()).hexdigest()


@cache
def _reader() -> str:
    code = b"".join(each.read_bytes() for each in sorted(Path(__file__).parent.rglob("*.py")))
    return sha256(VERSION.encode() + code).hexdigest()


def _open_if_sound(entry: Path, path: Path) -> ZipFile | None:
    with suppress(OSError, BadZipFile, EOFError, ValueError, RuntimeError), ExitStack() as stack:
        kept = stack.enter_context(ZipFile(entry))
        is_sound = kept.testzip() is None and kept.namelist() == _members(json.loads(kept.comment))
        if is_sound and json.loads(kept.read("reading"))[0] in ("", path.name):
            _use(entry)
            stack.pop_all()
            return kept
    return None


def _use(entry: Path) -> None:
    """The least recently used go first. A file system's own clock is too coarse to order them."""
    os.utime(entry, ns=(time_ns(), time_ns()))


def _members(count: int) -> list[str]:
    return [*map(str, range(count)), "reading"]


def _load(kept: ZipFile, reading: Reading) -> Iterator[AnyRows]:
    _, symbols, reading.format, notes, reading.looked_at_every, announced = json.loads(kept.read("reading"))
    reading.notes = tuple(notes)
    reading.announced = [
        Announced(symbol, date.fromisoformat(day), ratio and Fraction(ratio), *paid)
        for symbol, day, ratio, *paid in announced
    ]
    for symbol in symbols:
        reading.symbols.number(symbol)
    for member in kept.namelist()[:-1]:
        with kept.open(member) as file:
            ids, *columns = (np.lib.format.read_array(file) for _ in range(1 + file.read(1)[0]))
        yield Rows(ids, Quotes(*columns)) if len(columns) == len(Quotes._fields) else Rows(ids, Trades(*columns))


class _Draft:
    """An entry being written. It is dropped if it outgrows the cache, or the disk refuses it."""

    def __init__(self) -> None:
        self._stack, self._bytes = ExitStack(), 0
        self._archive: ZipFile | None = None

    def start(self) -> None:
        with suppress(OSError):
            folder().mkdir(parents=True, exist_ok=True, mode=0o700)
            self._path = folder() / f"{uuid4()}.draft"
            self._stack.callback(self._path.unlink, missing_ok=True)
            self._archive = self._stack.enter_context(ZipFile(self._path, "x"))

    def add(self, stretch: AnyRows) -> None:
        arrays = (stretch.ids, *stretch.columns)
        self._bytes += sum(each.nbytes for each in arrays)
        archive, self._archive = self._archive, None
        if archive and self._bytes <= MAX_BYTES:
            with suppress(OSError):
                with archive.open(str(len(archive.namelist())), "w") as file:
                    file.write(bytes([len(stretch.columns)]))
                    for each in arrays:
                        np.lib.format.write_array(file, each)
                self._archive = archive

    def keep(self, entry: Path, reading: Reading) -> None:
        if archive := self._archive:
            with suppress(OSError):
                archive.comment = b"%d" % len(archive.namelist())
                learned = [
                    reading.named,
                    reading.symbols.names,
                    reading.format,
                    reading.notes,
                    reading.looked_at_every,
                ]
                archive.writestr("reading", json.dumps([*learned, list(map(astuple, reading.announced))], default=str))
                archive.close()
                self._path.replace(entry)
                _use(entry)
                _trim()

    def close(self) -> None:
        with suppress(OSError):
            self._stack.close()


def _trim() -> None:
    total, entries = 0, {each: each.stat() for each in folder().iterdir()}
    for entry in sorted(entries, key=lambda each: -entries[each].st_mtime_ns):
        if (total := total + entries[entry].st_size) > MAX_BYTES:
            entry.unlink(missing_ok=True)
