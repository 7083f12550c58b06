"""A paper or live run is written in stretches, one for each start, and later ones may be a later engine's."""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from attrs import frozen

from kestrel_actors.runfile.bus_file import BusWriter, StoredBus, reading
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import Ns


@frozen
class RunStretch:
    engine: str
    start: int
    end: int
    """Places in the run's lines."""
    until: Ns
    """When the next began."""


def stretches(stored: StoredBus) -> list[RunStretch]:
    starts = []
    for place, line in enumerate(stored.lines):
        with suppress(ValueError, KeyError, TypeError):  # the chain shows such damage
            if '"kind":"started"' in line and (event := json.loads(line))["kind"] == "started":
                starts.append((place, event["engine"], event["ts"]))
    ends = [*((place, ts) for place, _, ts in starts[1:]), (len(stored.lines), 2**62)]
    return [RunStretch(engine, place, *end) for (place, engine, _), end in zip(starts, ends, strict=False)]


def cut(stored: StoredBus, engine: str, out: Path) -> None:
    """Copy the run as that engine last left it. Its release can then audit what it wrote."""
    if not (own := [each for each in stretches(stored.verified()) if each.engine == engine]):
        reason = f"engine {engine} wrote no stretch of {stored.path}"
        raise KestrelError("unknown_name", reason, "`kestrel replay` names them.")
    if out.exists():
        raise KestrelError("file_exists", f"{out} already exists", "Choose another --out.")
    BusWriter.create(out).close()
    with reading(stored.path) as source, closing(sqlite3.connect(out)) as copy:
        source.backup(copy)
        (guard,) = copy.execute("SELECT sql FROM sqlite_master WHERE name = 'no_delete'").fetchone()
        with copy:
            copy.execute("DROP TRIGGER no_delete")
            copy.execute("DELETE FROM events WHERE seq > ?", (own[-1].end,))
            copy.execute("DELETE FROM ticks WHERE through > ?", (own[-1].until,))
            copy.execute("REPLACE INTO notes VALUES ('events', ?), ('result', '{}')", (str(own[-1].end),))
            copy.execute(guard)
