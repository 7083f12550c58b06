"""The day-loss halt: once a Book or the Pod has lost its limit, it enters nothing more that day."""

from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import Context
from kestrel_runtime.results import valuation
from kestrel_runtime.state.model import Envelope


def tend(ctx: Context, envelope: Envelope) -> None:
    limit = envelope.limits.day_loss
    if limit is None or envelope.halted or not ctx.in_session():
        return
    result, key = valuation.result(envelope.tally.now, ctx.market), (limit, len(envelope.tally.history))
    if result.curves:
        ctx.holds(key, result.curves, lambda _, *prices: result.value(*prices) <= -limit)
    if (now := result.at(ctx.now)) is not None and now <= -limit:
        ctx.emit(e.Halted(now, limit), envelope)
