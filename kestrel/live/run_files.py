"""Finding the runs that came before a start, under whatever name and in whatever folder."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from attrs import frozen
from cattrs import BaseValidationError

from kestrel.audit.replay import records_of
from kestrel.user.dirs import home, write_private
from kestrel_actors.runfile.bus_file import SUFFIX, read_bus, read_notes, reading
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus import codec
from kestrel_runtime.bus.events import Record, RunStarted
from kestrel_runtime.core.live import run_id
from kestrel_runtime.spec import Account, PodSpec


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
        if lines and isinstance(header := codec.decode(lines[0]).event, RunStarted) and header.tape.is_streamed:
            return RunFile(path, run_id(lines[0]), header.pod, json.loads(lines[-1])["ts"])
    return None


@frozen
class Noted:
    path: Path
    id: str


def before(path: Path, spec: PodSpec) -> list[RunFile]:
    """The latest first. With an account they are all of its runs; without, those that were kept at this path."""
    pattern = re.escape(path.name.removesuffix(SUFFIX)) + rf"(-\d+)?{re.escape(SUFFIX)}"
    beside = (each for each in path.parent.glob(f"*{SUFFIX}") if spec.account or re.fullmatch(pattern, each.name))
    last = last_on(spec.account)
    found = read([path, *beside, *([last.path] if last else [])])
    own = (each for each in found if (each.spec.account, each.spec.mode) == (spec.account, spec.mode))
    # A wrong clock can make an earlier run look later.
    if last:
        return sorted(own, key=lambda each: each.id != last.id)
    return sorted(own, key=lambda each: not spec.account and each.path != path.resolve())


def last_on(account: Account | None) -> Noted | None:
    """The account's latest run on this machine. One that was noted and then never began does not count."""
    noted = json.loads(_note(account).read_bytes()) if account and _note(account).exists() else []
    runs = [Noted(Path(each["path"]), each["id"]) for each in noted]
    return next((each for each in runs if not (each is runs[0] and _never_began(each.path))), None)


def note_last(account: Account | None, *runs: Noted | None) -> None:
    """The latest, and the one before if the latest has yet to begin."""
    if account:
        write_private(_note(account), json.dumps([{"path": str(x.path.resolve()), "id": x.id} for x in runs if x]))


def _never_began(path: Path) -> bool:
    with suppress(KestrelError):
        return not read_notes(path).get("events")
    return False


def _note(account: Account) -> Path:
    return home("STATE") / "accounts" / f"{account.broker}-{account.id}.json"
