"""Run a pod."""

import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

import trio

from kestrel.models.connect import connect_all, opened
from kestrel.pods.plan_faults import vet_pod
from kestrel.pods.pod_file import PodFile, load_pod
from kestrel.results.result import LISTED, Result
from kestrel.results.summary import Summary
from kestrel.results.tape_origin import describe
from kestrel.tapes.tape import open_tape
from kestrel.user.sandbox import FOLDER, permitted
from kestrel_actors.door.protocol import Link
from kestrel_actors.pod import Overseen, Seats, run_pod
from kestrel_actors.runfile.bus_file import SUFFIX, BusWriter
from kestrel_actors.support.errors import first_cause
from kestrel_runtime import ENGINE
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.bus.events import Record, RunStarted
from kestrel_runtime.core.core import Core
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import Account

RUNS = Path("runs")
COCKPIT_SPEED = 60

Progress = Callable[[float, str], None]


def run(
    pod: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    progress: Progress | None = None,
    batch_rows: int | None = None,
    mailbox: int = 1,
    speed: int | None = None,
    screen: Callable[[Link], Awaitable[None]] | None = None,
    hosting: Callable[..., Any] | None = None,
) -> Result:
    """Run a pod file and write its Bus to `out`, or to the next free name under `runs/`.

    `progress` is told the fraction done and the tape's time. `batch_rows` and `mailbox` size the work in flight,
    and never change the result. `speed` paces the tape and opens the Door, as an `mcp` seat does, and `screen` is
    a cockpit to run beside it.

    A paper or live pod runs until it is stopped, and takes up its own run file. `hosting` gives its options.
    """
    if mailbox < 1 or (batch_rows is not None and batch_rows < 1):
        raise KestrelError("bad_value", "a mailbox and a batch hold at least one", "Leave them at their defaults.")
    with _saying_what_is_held(Path(pod), out):
        file = load_pod(Path(pod))
    if out is not None and os.fspath(out).endswith(os.sep):
        raise KestrelError("bad_value", f"{out} is a folder's name", f"Name the file, as in {out}first{SUFFIX}.")
    if file.live and not FOLDER.get():  # for an agent, every pod is a sim
        from kestrel.live import run as running

        if speed and file.live.feed != "tape":
            raise KestrelError("bad_value", "today's market has only one speed", "Leave --speed out.")
        options = (hosting or running.Options)(out=Path(out) if out else None, speed=speed or 1, screen=screen)
        with _saying_what_is_held(Path(pod), out, file.live.account):
            return running.run(file, file.live, options)
    speed = speed or (COCKPIT_SPEED if screen else None)
    if out is not None and os.path.lexists(out):
        raise _exists(Path(out))
    with open_tape(file.sources, file.days) as tape:
        vet_pod(file, tape.manifest)
        summary, places = (
            Summary(RunStarted(ENGINE, file.spec, tape.manifest), tape.notes()),
            {each.day: n for n, each in enumerate(tape.manifest.days)},
        )

        def observe(records: list[Record]) -> None:
            summary.add(records)
            if progress and (now := calendar.local(records[-1].ts)).date() in places:
                today = calendar.session_by(now.date())
                part = min(1.0, max(0.0, (records[-1].ts - today.open) / (today.close - today.open)))
                progress((places[today.day] + part) / len(places), f"{now:%Y-%m-%d %H:%M}")

        async def host() -> Result:
            async with opened(seats):
                with closing(_create(out, file.spec.name)) as bus:
                    started = datetime.now(UTC).isoformat()
                    bus.note("origin", describe(file, bus.path))
                    bus.note("about", {"name": file.spec.name, "mode": file.spec.mode, "started": started})
                    core = Core(file.spec, tape.manifest)
                    watched = _watched(core, file, seats, speed, screen)
                    try:
                        await run_pod(core, tape.batches(batch_rows), bus, observe, seats, mailbox, watched=watched)
                    except BaseExceptionGroup as group:
                        raise _cause(group, bus.path) from None
                    result = summary.result(str(bus.path), bus.hash)
                    bus.note("result", {key: getattr(result, key) for key in LISTED})
                    return result

        seats = connect_all(file.models)
        return trio.run(host)


@contextmanager
def _saying_what_is_held(
    pod: Path, out: str | os.PathLike[str] | None, account: Account | None = None
) -> Iterator[None]:
    try:
        yield
    except KestrelError as error:
        near = [each for mode in ("paper", "live") for each in (pod.parent / RUNS).glob(f"*.{mode}{SUFFIX}")]
        if not FOLDER.get() and (near or out or account):
            from kestrel.live import run_files, unprotected

            paths = [
                *near,
                *([last.path] if (last := run_files.last_on(account)) else []),
                *([Path(out or "")] if out else []),
            ]
            error.hint = " ".join([error.hint, *unprotected.in_runs(paths)])
        raise


def _watched(
    core: Core, file: PodFile, seats: Seats, speed: int | None, screen: Callable[[Link], Awaitable[None]] | None
) -> Overseen | None:
    if not (speed or screen or any(model.kind == "mcp" for model in file.models.values())):
        return None
    from kestrel.oversight.host import watch  # the Door is slow to import, and most runs have none

    return watch(core, file, seats, speed, screen)


def _cause(group: BaseExceptionGroup[BaseException], path: Path) -> BaseException:
    """What stopped the Pod, without its nursery's wrapping."""
    first = first_cause(group)
    first.add_note(f"The run so far is in {path}.")
    return first


def _create(out: str | os.PathLike[str] | None, name: str) -> BusWriter:
    for number in count(1):
        path = RUNS / f"{name}-{number}{SUFFIX}" if out is None else Path(out)
        try:
            permitted(path).parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(path) or out is not None:
                return BusWriter.create(path)
        except OSError as error:
            if not os.path.lexists(path):
                reason = f"{path} could not be created: {error.strerror}"
                raise KestrelError("cannot_create", reason, "Choose another place with --out.") from None
            if out is not None:
                break
    raise _exists(path)


def _exists(path: Path) -> KestrelError:
    return KestrelError("file_exists", f"{path} already exists", "A run never overwrites. Choose another --out.")
