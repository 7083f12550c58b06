"""Driving a core with no actors: for the audit, and for anything else that already has its inputs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from attrs import frozen

from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.core.core import Core, Need, Reply
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.spec import Author, Signature, Tier


@frozen
class RecordedAct:
    """An input that no wake asked for: a turn, or chat `to` a tier."""

    ts: Ns
    author: Author
    book: str | None
    text: str
    to: Tier | None = None
    signature: Signature | None = None


def perform(core: Core, act: RecordedAct) -> None:
    if act.to:
        core.chat(act.author, act.book, act.to, act.text)
    else:
        core.act(act.author, act.book, act.text, act.signature)


def drive(
    core: Core, batches: Iterable[Batch], reply: Callable[[str, e.Woke], Reply | None], acts: Iterable[RecordedAct] = ()
) -> Iterator[e.Record]:
    """Run to the end of the tape, or to the first wake that `reply` has no answer for."""
    tape, waiting = iter(batches), deque(acts)
    while True:
        need, answered = core.advance(waiting[0].ts if waiting else None), False
        for record in core.take():
            if isinstance(record.event, e.Woke) and (answer := reply(record.book or "", record.event)):
                core.answer(answer)
                answered = True
            yield record
        if need == Need.TAPE:
            core.feed(next(tape, None))
        elif need == Need.PAUSED:
            perform(core, waiting.popleft())
        elif need == Need.ENDED or (need == Need.REPLY and not answered):
            return


def replay(header: e.RunStarted, inputs: Iterable[e.Record], batches: Iterable[Batch]) -> Iterator[e.Record]:
    """Feed a run's recorded inputs to a fresh core. No model is called."""
    replies, acts = recorded_inputs(inputs)
    return drive(Core(header.pod, header.tape), batches, lambda _, woke: replies.get(woke.wake), acts)


def recorded_inputs(records: Iterable[e.Record]) -> tuple[dict[int, Reply], list[RecordedAct]]:
    replies, acts = {}, []
    for record in records:
        match record.event:
            case e.TurnLanded(None, text):
                acts.append(RecordedAct(record.ts, record.authored_by, record.book, text))
            case e.TurnLanded(int(wake), text, usage):
                replies[wake] = Reply(wake, record.authored_by, text, usage=usage)
            case e.TurnFailed(wake, reason, usage, is_fault):
                replies[wake] = Reply(wake, record.authored_by, None, reason, usage, is_fault)
            case e.ChatSent(to, text):
                acts.append(RecordedAct(record.ts, record.authored_by, record.book, text, to))
    return replies, acts
