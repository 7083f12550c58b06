"""`kestrel report`: a run, from its Bus. Its tape adds the prices, where it can still be found."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import date
from functools import partial
from pathlib import Path

from kestrel.audit import replay
from kestrel.reports.chart_data import ChartData
from kestrel.reports.pages import render
from kestrel.results.result import Result
from kestrel.results.summary import Summary
from kestrel.tapes.tape import open_tape
from kestrel_actors.runfile.bus_file import StoredBus, read_bus, reading
from kestrel_actors.runfile.recording import Recording
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.bus.events import Record, RunStarted
from kestrel_runtime.market.batch import Batch

MOST_ROWS = 2000
"""In any one table. The rest are counted."""


def result_of(run: Path) -> Result:
    return _read(run)[3]


def report(run: Path, pod: Path | None = None) -> str:
    stored, header, records, result = _read(run)
    with ExitStack() as stack:
        if header.pod.mode == "sim":
            days = _on_tape(stack, stored, header, pod)
        else:
            recording = Recording(stack.enter_context(reading(run)))
            days = {day: partial(recording.day, day) for day in map(date.fromisoformat, result.days)}
        drawn = ChartData(header, days)
        drawn.follow(records)
    stories = list(drawn.stories.values())
    without_tape = [each["day"] for each in drawn.days if each["day"] not in set(map(str, days))]
    return render("run", result=result, data=drawn.charts(), stories=stories, without_tape=without_tape, most=MOST_ROWS)


def _on_tape(
    stack: ExitStack, stored: StoredBus, header: RunStarted, pod: Path | None
) -> Mapping[date, Callable[[], Batch]]:
    try:
        tape = stack.enter_context(open_tape(*replay.tape_of(stored, pod)))
    except KestrelError:
        if pod:
            raise
        return {}
    return {
        each.day: tape.days[each.day] for each in header.tape.days if each.digest == tape.manifest.on(each.day).digest
    }


def _read(run: Path) -> tuple[StoredBus, RunStarted, list[Record], Result]:
    stored = read_bus(run).verified()
    header, records = replay.records_of(stored)
    summary = Summary(header)
    summary.add(records)
    return stored, header, records, summary.result(run.name, stored.hashes[-1])
