"""The one way to rebuild state from a Bus. Its records are applied: nothing is decided again, and no tape is needed."""

from collections.abc import Iterable, Iterator, Sequence

from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import Context
from kestrel_runtime.market import calendar
from kestrel_runtime.state.model import Pod


def step_through(ctx: Context, records: Iterable[e.Record]) -> Iterator[e.Record]:
    """Apply a run's records to a fresh Context, yielding each once it is applied. The header is not yielded.

    A day opens with an empty market, to which the caller may add that day's tape.
    """
    for record in records:
        if isinstance(record.event, e.RunStarted):
            ctx.outbox = []  # the Bus already has its header
            continue
        ctx.agenda.now, ctx.seq = record.ts, record.seq
        if isinstance(record.event, e.DayOpened):
            ctx.market.release()
            ctx.market = ctx.market_for(calendar.session_by(record.event.day))
        ctx.apply(record)
        yield record


def restore(ctx: Context, records: Iterable[e.Record]) -> None:
    """Bring a fresh Context to where these records leave it."""
    for _ in step_through(ctx, records):
        pass


def restored_pod(records: Sequence[e.Record]) -> Pod:
    if not isinstance(header := records[0].event, e.RunStarted):
        raise ValueError("a Bus starts with run_started")
    restore(ctx := Context(header.pod, header.tape), records)
    return ctx.pod
