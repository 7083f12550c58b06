"""The audit of a paper or live run. Whatever the core has not decided by a record's moment must be an input."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Protocol

from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.core.core import Reply
from kestrel_runtime.core.live import LiveCore
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.market.tick_log import Ticks


class Recorded(Protocol):
    def recalled(self, day: date, now: Ns) -> Batch:
        """What a start at that moment reads of the day."""

    def day(self, day: date, after: Ns, through: Ns) -> Batch: ...

    def history(self, seq: int) -> Ticks:
        """What came with the `started` or `warmed` of that `seq`."""


def replay_stretch(
    core: LiveCore, before: Sequence[e.Record], stretch: Sequence[e.Record], until: Ns, recorded: Recorded
) -> Iterator[e.Record]:
    """Decide one process's records again, from its `started` `until` the next. What it found is taken as it is."""
    started, fed = stretch[0], date.min
    core.start(before, lambda day: recorded.recalled(day, started.ts), recorded.history(started.seq), started.ts)
    decided, done = core.take(), 0
    while decided:
        yield from decided
        if (done := done + len(decided)) >= len(stretch):
            return
        record = stretch[done]
        day = calendar.session_for(record.ts).day
        core.tick(record.ts, recorded.day(day, started.ts, until) if day != fed else None)
        fed = day
        if not (decided := core.take()):
            _feed(core, record, recorded)
            decided = core.take()


def _feed(core: LiveCore, record: e.Record, recorded: Recorded) -> None:
    author = record.authored_by
    match record.event:
        case e.TurnLanded(None, text, _, signature):
            core.act(author, record.book, text, signature)
        case e.TurnLanded(int(wake), text, usage):
            core.answer(Reply(wake, author, text, usage=usage))
        case e.TurnFailed(wake, reason, usage, is_fault):
            core.answer(Reply(wake, author, None, reason, usage, is_fault))
        case e.ChatSent(to, text):
            core.chat(author, record.book, to, text)
        case e.Warmed():
            core.warm(recorded.history(record.seq))
        case event:
            core.hear(event)
