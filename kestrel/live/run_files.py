"""Finding the runs that came before a start, under whatever name and in whatever folder."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from attrs import frozen
from cattrs import BaseValidationError

from kestrel.auditing import records_of
from kestrel.homes import home, write_private
from kestrel_actors.store import SUFFIX, read_bus, read_notes, reading
from kestrel_runtime import bus
from kestrel_runtime.events import Record, RunStarted
from kestrel_runtime.live import run_id
from kestrel_runtime.refusal import KestrelError
from kestrel_runtime.spec import Account, PodSpec
from kestrel_runtime.units import Ns


@frozen
class RunFile:
    """A run on a feed, from its first and last events alone."""

    path: Path
    id: str
    spec: PodSpec
    ts: Ns

    @property
    def is_put_away(self) -> bool:
        """Which only a flat run is."""
        return bool(re.search(rf"\.(paper|live)-\d+{re.escape(SUFFIX)}$", self.path.name))

    def records(self) -> list[Record]:
        return records_of(read_bus(self.path).verified())[1]


def read(paths: Iterable[Path]) -> list[RunFile]:
    """Newest first. Of a run that has been copied, only the copy that got furthest."""
    found = sorted(filter(None, map(_read, dict.fromkeys(each.resolve() for each in paths))), key=lambda x: -x.ts)
    first: dict[str, RunFile] = {}
    return [each for each in found if first.setdefault(each.id, each) is each]


def _read(path: Path) -> RunFile | None:
    with suppress(KestrelError, BaseValidationError, KeyError, ValueError), reading(path) as db:
        ends = "SELECT line FROM events WHERE seq IN (1, (SELECT max(seq) FROM events)) ORDER BY seq"
        lines = [line for (line,) in db.execute(ends)]
        if lines and isinstance(header := bus.decode(lines[0]).event, RunStarted) and header.tape.is_streamed:
            return RunFile(path, run_id(lines[0]), header.pod, json.loads(lines[-1])["ts"])
    return None


def before(path: Path, spec: PodSpec) -> list[RunFile]:
    """The latest first. With an account they are all of its runs; without, those that were kept at this path."""
    noted = last_on(spec.account)
    pattern = re.escape(path.name.removesuffix(SUFFIX)) + rf"(-\d+)?{re.escape(SUFFIX)}"
    beside = (each for each in path.parent.glob(f"*{SUFFIX}") if spec.account or re.fullmatch(pattern, each.name))
    found = [x for x in read([path, *noted, *beside]) if (x.spec.account, x.spec.mode) == (spec.account, spec.mode)]
    known = noted if spec.account else [path.resolve()]  # a wrong clock can make an earlier run look later
    return sorted(found, key=lambda each: known.index(each.path) if each.path in known else len(known))


def never_began(path: Path) -> bool:
    with suppress(KestrelError):
        return not read_notes(path).get("events")
    return False


def last_on(account: Account | None) -> list[Path]:
    """The account's latest run on this machine, and the one before, since the latest may never have begun."""
    return (
        [Path(each) for each in json.loads(note.read_bytes())] if account and (note := _note(account)).exists() else []
    )


def note_last(account: Account | None, *paths: Path) -> None:
    if account:
        write_private(_note(account), json.dumps([str(each.resolve()) for each in paths]))


def _note(account: Account) -> Path:
    return home("STATE") / "accounts" / f"{account.broker}-{account.id}.json"
