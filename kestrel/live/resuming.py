"""A pod has one run file for each mode. Starting it again takes that run up."""

from itertools import count
from pathlib import Path

from attrs import frozen

from kestrel_actors.live.recording import Recording
from kestrel_actors.store import SUFFIX, BusWriter
from kestrel_runtime.events import DayClosed, Record, RunStarted
from kestrel_runtime.refusal import KestrelError
from kestrel_runtime.spec import Manifest, PodSpec
from kestrel_runtime.state.apply import apply, start
from kestrel_runtime.units import Ns


@frozen
class Resumed:
    bus: BusWriter
    records: list[Record]
    spec: PodSpec
    tape: Manifest
    header: str | None
    through: Ns
    is_holding: bool = False
    is_outdated: bool = False
    """The pod file has changed, but the run holds positions and so goes on as it was."""


def resume(path: Path, spec: PodSpec, tape: Manifest) -> Resumed:
    bus = BusWriter.resume(path)
    try:
        return _resumed(bus, spec, tape) or _afresh(bus, spec, tape)
    except BaseException:
        bus.close()
        raise


def _resumed(bus: BusWriter, spec: PodSpec, tape: Manifest) -> Resumed | None:
    if not (records := bus.catch_up()):
        return Resumed(bus, [], spec, tape, None, 0)
    header = records[0].event
    if not isinstance(header, RunStarted) or (header.pod.name, header.pod.mode) != (spec.name, spec.mode):
        raise KestrelError(
            "file_exists", f"{bus.path} is not a {spec.mode} run of {spec.name}", "Choose another --out."
        )
    pod = start(header)
    for record in records[1:]:
        apply(pod, record)
    is_same_tape = header.tape.not_live == tape.not_live and (
        tape.not_live != "recorded" or header.tape.days == tape.days
    )
    is_played_out = tape.not_live == "recorded" and any(
        isinstance(each.event, DayClosed) and each.event.day == tape.days[-1].day for each in records
    )
    is_same = header.pod == spec and is_same_tape
    if is_played_out or (not is_same and (not pod.open_positions or tape.not_live == "recorded")):
        return None
    if header.pod.account != spec.account or not is_same_tape:
        reason = f"{bus.path} has open positions, and the pod now names another account or feed"
        raise KestrelError("pod_changed", reason, "Undo that, and close them first.")
    with bus.transaction() as db:
        line = db.execute("SELECT line FROM events WHERE seq = 1").fetchone()[0]
        through = max(records[-1].ts, Recording(db).through)
    return Resumed(bus, records, header.pod, header.tape, line, through, bool(pod.open_positions), not is_same)


def _afresh(bus: BusWriter, spec: PodSpec, tape: Manifest) -> Resumed:
    """The run before is kept under a numbered name."""
    with bus.transaction() as db:
        pass
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise KestrelError("in_use", f"{bus.path} is being read", "Try again when that has ended.")
    bus.close()
    names = (bus.path.with_name(f"{bus.path.name.removesuffix(SUFFIX)}-{number}{SUFFIX}") for number in count(1))
    bus.path.rename(next(each for each in names if not each.exists()))
    return Resumed(BusWriter.resume(bus.path), [], spec, tape, None, 0)
