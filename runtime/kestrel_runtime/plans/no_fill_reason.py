"""Why a Plan ended without a fill."""

import numpy as np

from kestrel_runtime.base.units import CENT, decimal
from kestrel_runtime.engine.context import Context
from kestrel_runtime.lang import measures
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.print_triggers import show_operand, show_term, show_trigger
from kestrel_runtime.market.curve import Array, Floats
from kestrel_runtime.plans import entry_orders, triggers
from kestrel_runtime.plans.trigger_terms import Scope
from kestrel_runtime.risk import hours
from kestrel_runtime.state.model import Plan

MAX_DETAILS = 3
UNITS: dict[t.Measure | None, str] = {t.Measure.PERCENT: "%", t.Measure.RISK: "R"}


def no_fill(ctx: Context, plan: Plan) -> str:
    if plan.last_entry:
        return ctx.pod.orders[plan.last_entry].shortfall
    if plan.refusals:
        refusal = next(reversed(plan.refusals.values()))
        return f"{'its entry was refused' if plan.rounds else 'it could not enter'}: {refusal.reason}"
    ending = plan.disarmed or "the tape ended"
    return ending if plan.leaders or plan.succeeds else f"{_never_fired(ctx, plan)}, and {ending}"


def _never_fired(ctx: Context, plan: Plan) -> str:
    if plan.due:
        return "its trigger was true at the close, and it ended before it could enter at the next open"
    trigger, scope = plan.definition.trigger, Scope.of(ctx.market, plan)
    if refusal := entry_orders.wrong_regime(ctx, plan):
        return refusal.reason
    if plan.book.paused or ctx.pod.paused:
        return "its Book is paused"
    today = ctx.market.session
    end = today.close + ctx.market.is_daily(plan.signal)
    start, end = (int(each) for each in scope.signal.rows.ts.searchsorted([plan.armed_at, min(ctx.now, end)]))
    # Only today's tape is at hand. On earlier days it did not fire either, for reasons that are no longer known.
    earlier = hours.session_from(plan.armed_at).day < today.day
    if start >= end:
        unseen = f"the tape has no instant of {plan.signal} in regular hours while it was armed"
        return f"`{show_trigger(trigger)}` never fired" if earlier else unseen
    if (triggers.truth(trigger, scope)(start, end) == triggers.TRUE).any():
        return f"`{show_trigger(trigger)}` was true only while a CANCEL-IF, a pause or its regime held it back"
    through = int(scope.signal.rows.ts.searchsorted(ctx.now, "right"))
    if plan.invalidated and through == end + 1:  # the instant that ended it was read too
        end += not triggers.stands(trigger, scope, ctx.now)
    hours_of = in_its_hours(trigger, scope, start, end)
    details = dict.fromkeys(x for leaf in t.leaves(trigger) for x in _details(leaf, scope, start, end, hours_of))
    noted = f" ({'on its last day, ' if earlier else ''}{'; '.join(list(details)[:MAX_DETAILS])})" if details else ""
    return f"`{show_trigger(trigger)}` {'never fired' if earlier else 'was never true'}{noted}"


def in_its_hours(trigger: t.Trigger, scope: Scope, start: int, end: int) -> Array:
    """The instants that its clock allows, or all if it allows none. What a term did at others explains nothing."""
    clocks = tuple(each for each in trigger.parts if not any(t.terms(each))) if isinstance(trigger, t.And) else ()
    allowed = (
        triggers.truth(t.And(clocks), scope)(start, end) == triggers.TRUE if clocks else np.zeros(end - start, bool)
    )
    return np.asarray(allowed | (not allowed.any()))


def _details(leaf: t.Trigger, scope: Scope, start: int, end: int, among: Array) -> list[str]:
    if isinstance(leaf, t.Flag) and (triggers.truth(leaf, scope)(start, end) == triggers.UNKNOWN).all():
        return [f"{show_trigger(leaf)} was never known"]
    if isinstance(leaf, t.At) and not triggers.truth(leaf, scope)(start, end).any():
        return [f"it saw no instant {show_trigger(leaf)}"]
    if not isinstance(leaf, t.Compare):
        return []
    if other := next(filter(t.reads_another_position, t.terms(leaf)), None):  # what is gone cannot be read again
        return [f"{show_term(other)} is read only while {other.plan} holds a position"]
    sides = list(zip((leaf.left, leaf.right), triggers.sides(leaf, scope), strict=True))
    measure = measures.shared(leaf.left, leaf.right) or measures.measure(leaf.left)
    varying = [(side, read) for side, read in sides if isinstance(side, t.Percentile) or any(t.operand_terms(side))]
    return [_ran(show_operand(side), read(start, end)[among], measure) for side, read in varying]


def _ran(name: str, values: Floats, measure: t.Measure | None) -> str:
    if np.isnan(values).all():
        return f"{name} was never known"
    unit = UNITS.get(measure, "")
    places = 0 if measure == t.Measure.COUNT else 2
    step = CENT // 100 if measure == t.Measure.RATIO else CENT
    low, high = (decimal(round(pick(values) / step) * step, places) + unit for pick in (np.nanmin, np.nanmax))
    return f"{name} was {low}" if low == high else f"{name} ran from {low} to {high}"
