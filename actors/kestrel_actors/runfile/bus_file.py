"""The run file: a Bus in SQLite."""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory
from typing import Any

from attrs import frozen
from cattrs import BaseValidationError

from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.bus import codec
from kestrel_runtime.bus.events import Record

FORMAT = 1
SUFFIX = ".kestrel.db"
APPLICATION = 0x4B53544C  # "KSTL"

SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
CREATE TABLE events (seq INTEGER PRIMARY KEY, line TEXT NOT NULL, hash TEXT NOT NULL);
CREATE TRIGGER no_update BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'the Bus is append-only'); END;
CREATE TRIGGER no_delete BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'the Bus is append-only'); END;
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
COMMIT;
"""


class Failure(KestrelError):
    """The input was fine, and the work failed."""

    exit_code = 1


def damaged(path: Path, why: str) -> Failure:
    return Failure("damaged_run", f"{path} is damaged: {why}", "Restore it from a copy, or run the pod again.")


class BusWriter:
    """Appends records. Notes hold what must stay outside the hashed bytes, such as paths and the time of day."""

    def __init__(self, path: Path, db: sqlite3.Connection) -> None:
        self.path, self._db = path, db
        self.seq, self.hash = 0, codec.GENESIS

    @classmethod
    def create(cls, path: Path) -> "BusWriter":
        path.touch(exist_ok=False)
        try:
            with _writing(path):
                db = sqlite3.connect(path, isolation_level=None)
                db.executescript(f"PRAGMA synchronous = NORMAL; {SCHEMA}")
        except BaseException:  # Ctrl-C too: a file with no tables would only take the name
            path.unlink()
            raise
        return cls(path, db)

    @classmethod
    def resume(cls, path: Path) -> "BusWriter":
        """Open a Bus that outlives its process, or make it. Each commit reaches the disk. Call `catch_up` first."""
        with _writing(path):
            if not path.exists():
                with TemporaryDirectory(dir=path.parent) as folder, suppress(FileExistsError):
                    cls.create(draft := Path(folder, "bus")).close()
                    draft.chmod(0o600)
                    path.hardlink_to(draft)  # whole or not at all, whoever else is making it
            read_notes(path)
            db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            db.execute("PRAGMA synchronous = FULL")
        return cls(path, db)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """No other process writes meanwhile."""
        if self._db.in_transaction:
            yield self._db
            return
        before = self.seq, self.hash
        try:
            with _writing(self.path), self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield self._db
        except BaseException:
            self.seq, self.hash = before
            raise

    def catch_up(self) -> list[Record]:
        """What was written before it was opened, or by others since."""
        records = []
        for line, stored in self._db.execute("SELECT line, hash FROM events WHERE seq > ? ORDER BY seq", (self.seq,)):
            self.seq, self.hash = self.seq + 1, codec.link(self.hash, line)
            if self.hash != stored:
                raise damaged(self.path, f"the hash chain breaks at event {self.seq}")
            try:
                records.append(codec.decode(line))
            except (ValueError, KeyError, TypeError, AttributeError, BaseValidationError):
                raise damaged(self.path, f"event {self.seq} cannot be read") from None
        if self.seq != (written := self.noted("events") or 0):
            raise damaged(self.path, f"it holds {self.seq} events, and {written} were written")
        return records

    def append(self, records: list[Record]) -> None:
        rows, head = [], self.hash
        for record in records:
            line = codec.encode(record)
            head = codec.link(head, line)
            rows.append((record.seq, line, head))
        with self.transaction():
            self._db.executemany("INSERT INTO events VALUES (?, ?, ?)", rows)
            self.note("events", records[-1].seq)
            self.seq, self.hash = records[-1].seq, head

    def note(self, key: str, value: object) -> None:
        with self.transaction():
            self._db.execute("REPLACE INTO notes VALUES (?, ?)", (key, json.dumps(value)))

    def noted(self, key: str) -> Any:
        found = self._db.execute("SELECT value FROM notes WHERE key = ?", (key,)).fetchone()
        return json.loads(found[0]) if found else None

    def close(self) -> None:
        self._db.close()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        hint = "The work has stopped, and what was written before is intact. Check the disk's free space."
        raise Failure("cannot_write", f"{path} could not be written: {error}", hint) from None


@frozen
class StoredBus:
    path: Path
    lines: list[str]
    hashes: list[str]
    notes: dict[str, Any]

    @property
    def damage(self) -> str | None:
        """Where the chain breaks, if it does."""
        head = codec.GENESIS
        for seq, (line, stored) in enumerate(zip(self.lines, self.hashes, strict=True), 1):
            if (head := codec.link(head, line)) != stored:
                return f"the hash chain breaks at event {seq}"
        if len(self.lines) != (written := self.notes.get("events", 0)):
            return f"it holds {len(self.lines)} events, and {written} were written"
        return None

    def verified(self) -> "StoredBus":
        if damage := self.damage:
            raise damaged(self.path, damage)
        return self


def read_bus(path: Path) -> StoredBus:
    with reading(path) as db:
        rows = db.execute("SELECT CAST(line AS TEXT), CAST(hash AS TEXT) FROM events ORDER BY seq").fetchall()
        return StoredBus(path, [line for line, _ in rows], [digest for _, digest in rows], _notes(db))


def read_notes(path: Path) -> dict[str, Any]:
    with reading(path) as db:
        return _notes(db)


def _notes(db: sqlite3.Connection) -> dict[str, Any]:
    return {key: json.loads(value) for key, value in db.execute("SELECT key, value FROM notes")}


@contextmanager
def _address(path: Path) -> Iterator[str]:
    """SQLite can only use its side files where it may write. What a crash left in them is read from a copy."""
    if os.access(path.parent, os.W_OK) and os.access(path, os.W_OK):
        yield f"{path.as_uri()}?mode=rw"
    elif not (log := Path(f"{path}-wal")).exists():
        yield f"{path.as_uri()}?immutable=1"
    else:
        with TemporaryDirectory() as folder:
            for each in (path, log):
                copyfile(each, Path(folder, each.name))
            yield Path(folder, path.name).as_uri()


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    if not path.is_file():
        raise KestrelError("no_such_run", f"there is no run file at {path}", "`kestrel runs` lists them.")
    if path.suffix.lower() in (".toml", ".kestrel", ".csv", ".parquet"):
        raise KestrelError("no_such_run", f"{path} is not a run file", "`kestrel runs` lists them.")
    try:
        with _address(path.absolute()) as address, closing(sqlite3.connect(address, uri=True)) as db:
            db.executescript("PRAGMA query_only = ON; BEGIN")
            if db.execute("PRAGMA application_id").fetchone() != (APPLICATION,):
                raise damaged(path, "it is not a Kestrel run file")
            if (found := db.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
                reason = f"{path} is in format {found}, and this Kestrel reads format {FORMAT}"
                raise KestrelError("newer_format", reason, "Upgrade Kestrel.")
            yield db
    except (sqlite3.Error, ValueError, TypeError, zlib.error) as error:
        raise damaged(path, str(error)) from None
