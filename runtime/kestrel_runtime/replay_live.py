"""The audit of a paper or live run. Whatever the core has not decided by a record's moment must be an input."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date

from kestrel_runtime import events as e
from kestrel_runtime.core import Reply
from kestrel_runtime.live import LiveCore, Recorded
from kestrel_runtime.market import calendar
from kestrel_runtime.market.ticks import Ticks


def replay_live(
    header: e.RunStarted, records: Sequence[e.Record], recorded: Recorded, history: Callable[[int], Ticks]
) -> Iterator[e.Record]:
    """`history` gives what came with the `started` or `warmed` of that `seq`."""
    core, fed = LiveCore(header.pod, header.tape), date.min
    decided, done = core.take(), 0
    while decided:
        yield from decided
        if (done := done + len(decided)) >= len(records):
            return
        record = records[done]
        day = calendar.session_for(record.ts).day
        if isinstance(record.event, e.Started):
            core = LiveCore(header.pod, header.tape)
            core.start(records[:done], recorded, history(record.seq), record.ts)
        else:
            core.tick(record.ts, recorded(day) if day != fed else None)
        fed = day
        if not (decided := core.take()):
            _feed(core, record, history)
            decided = core.take()


def _feed(core: LiveCore, record: e.Record, history: Callable[[int], Ticks]) -> None:
    author = record.authored_by
    match record.event:
        case e.TurnLanded(None, text, _, signature):
            core.act(author, record.book, text, signature)
        case e.TurnLanded(int(wake), text, usage):
            core.answer(Reply(wake, author, text, usage=usage))
        case e.TurnFailed(wake, reason, usage):
            core.answer(Reply(wake, author, None, reason, usage))
        case e.ChatSent(to, text):
            core.chat(author, record.book, to, text)
        case e.Warmed():
            core.warm(history(record.seq))
        case event:
            core.hear(event)
