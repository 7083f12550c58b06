"""Fire, then inform: which events wake whom."""

from attrs import evolve

from kestrel_runtime.base.units import MINUTE
from kestrel_runtime.bus import events as e
from kestrel_runtime.frames.journal import describe
from kestrel_runtime.frames.model import Row, observed
from kestrel_runtime.frames.short_names import one_line
from kestrel_runtime.lang.printer import quoted
from kestrel_runtime.spec import Tier
from kestrel_runtime.wakes.routing import URGENT, WakeRoutes, WakeTrigger, plain_cause
from kestrel_runtime.wakes.slot import Cause

BREAKS_A_DAY, BREAKS_APART = 3, 5 * MINUTE


def inform(routes: WakeRoutes, record: e.Record, in_a_turn: bool) -> None:
    """A refusal `in_a_turn` goes back to its own author, and is no news to anyone else."""
    if isinstance(record.event, e.Halted):
        routes.tell(routes.slots.get((None, Tier.PM)), routes.caused_by("halt", record))
    if isinstance(record.event, e.ChatSent):
        words = f"the owner asks, and NOTE answers: {quoted(one_line(record.event.text, 2000))}"
        row = Row(str(record.seq), words, {"chat": observed(words, "owner")})
        slot = routes.slots.get((record.book, record.event.to))
        routes.tell(slot, Cause("chat", row, priority=URGENT, from_chat=True))
    if not (trigger := routes.triggers.get(record.book or "")):
        return
    ctx, manager = routes.ctx, routes.manager(trigger.book)
    name, classes = None, set[str]()
    match record.event:
        case e.OrderFilled(order):
            name, classes = "fill", {"fill", ctx.pod.orders[order].purpose.value}
        case e.Refused() if record.plan and not in_a_turn:
            name, classes = "refusal", {"refusal"}
        case e.Flagged(_, "blind"):
            name = "blind"
        case e.Halted():
            name = "halt"
        case e.PlanInvalidated():
            name = "invalidation" if manager and manager.tier == Tier.WATCHER else None
            _invalidated(routes, trigger, routes.caused_by("invalidation", record, URGENT))
        case e.RegimeSet() if record.authored_by.tier == Tier.OWNER:
            strategist = routes.slots.get((record.book, Tier.STRATEGIST))
            routes.tell(strategist, plain_cause("regime", "the owner has set the regime", priority=URGENT))
        case e.Said():
            routes.due(trigger)
        case e.PlanArmed() if manager:
            routes.due(manager)
    if name:
        routes.tell(manager, routes.caused_by(name, record))
    if classes & ctx.guidance.of(record.book).flags:
        trigger.flagged.append(("flagged", describe(ctx, record) or ""))
        routes.due(trigger)


def _invalidated(routes: WakeRoutes, trigger: WakeTrigger, cause: Cause) -> None:
    """A Strategist whose Plans die as they are armed must not be called in a loop, so after a few this escalates."""
    if not (strategist := routes.slots.get((trigger.book.name, Tier.STRATEGIST))):
        return
    if not any(each.name == cause.name for each in strategist.pending):
        if len(trigger.breaks) >= BREAKS_A_DAY:
            trigger.flagged.append(("regime-shift", cause.row.text))
            routes.due(trigger)
            return
        trigger.breaks.append(max([routes.ctx.now, *(each + BREAKS_APART for each in trigger.breaks)]))
    routes.tell(strategist, evolve(cause, not_before=trigger.breaks[-1]))
