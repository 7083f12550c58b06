"""`kestrel report`: a run, from its Bus. Its tape adds the prices, where it can still be found."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import date
from functools import partial
from pathlib import Path

from kestrel.audit import replay
from kestrel.reports.chart_data import ChartData
from kestrel.reports.pages import render
from kestrel.results.result import Result
from kestrel.results.selection import select
from kestrel.results.summary import Summary
from kestrel.tapes.tape import open_tape
from kestrel_actors.runfile.bus_file import StoredBus, read_bus, reading
from kestrel_actors.runfile.recording import Recording
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.bus.events import DayOpened, RunStarted
from kestrel_runtime.market.batch import Batch

MOST_ROWS = 2000
"""In any one table. The rest are counted."""


def result_of(run: Path) -> Result:
    header, records = replay.streamed(stored := read_bus(run).verified())
    (summary := Summary(header)).add(records)
    return summary.result(run.name, stored.hashes[-1])


def report(run: Path, pod: Path | None = None) -> str:
    header, records = replay.streamed(stored := read_bus(run).verified())
    with ExitStack() as stack:
        days = _on_tape(stack, stored, header, pod) if header.pod.mode == "sim" else _recorded(stack, stored, header)
        drawn = ChartData(header, days, MOST_ROWS)
        summary = Summary(header, pod=drawn.pod)
        drawn.follow(records, summary.hear)
    result, taped = summary.result(run.name, stored.hashes[-1]), set(map(str, days))
    without_tape = [each["day"] for each in drawn.days if each["day"] not in taped]
    plans = {"stories": drawn.stories.values(), "armed": drawn.armed}
    return render("run", result=result, data=drawn.charts(), without_tape=without_tape, most=MOST_ROWS, **plans)


def _recorded(stack: ExitStack, stored: StoredBus, header: RunStarted) -> Mapping[date, Callable[[], Batch]]:
    recording = Recording(stack.enter_context(reading(stored.path)))
    opened = (date.fromisoformat(json.loads(stored.lines[place])["day"]) for place in select(stored, [DayOpened.kind]))
    return {day: partial(recording.day, day) for day in opened if not header.tape.on(day).skipped}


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
