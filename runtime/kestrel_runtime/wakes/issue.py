"""Turn a slot's pending causes into a wake, if it can be afforded."""

from attrs import evolve

from kestrel_runtime.base.units import MINUTE, Usd, dollars
from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import Context
from kestrel_runtime.frames.compose import Composer, FrameRequest
from kestrel_runtime.frames.short_names import one_line
from kestrel_runtime.frames.token_estimate import at_most, estimate
from kestrel_runtime.lang.clauses import Reload
from kestrel_runtime.lang.turn_names import Vocabulary
from kestrel_runtime.spec import Tier, Usage
from kestrel_runtime.state.model import Plan
from kestrel_runtime.wakes.escalation import withheld
from kestrel_runtime.wakes.routing import plain_cause
from kestrel_runtime.wakes.slot import Call, Cause, WakeSlot

AWAY_TOO_LONG = 30 * MINUTE
MESSAGE_TOKENS = 16
"""Allowed for the wrapping around each message."""
MAX_LOOKS = 2
BILLS = "bills"
"""The topic for a slot that waits on what other calls turn out to cost."""


def call(
    ctx: Context, composer: Composer, slot: WakeSlot, causes: list[Cause], kept_calls: int
) -> tuple[e.Woke, Call] | None:
    """Without a wake, the causes have been dropped, or put back to wait for other calls' bills."""
    spec, system = slot.spec, slot.system
    causes = sorted(causes, key=lambda cause: -cause.priority)
    names = tuple(dict.fromkeys(cause.name for cause in causes))
    room = spec.context - spec.max_tokens - estimate(system) - 2 * MESSAGE_TOKENS
    view = next((cause.view for cause in causes if cause.view and "open" not in names), None) or spec.view
    known, why = ctx.guidance.of(slot.name).view_names, [each.row for each in causes]
    if slot.let_go:
        why.append(plain_cause("", f"and {slot.let_go} more, for which there is no room").row)
    request = FrameRequest(slot.book, view if view in known else "default", slot.tier, why, slot.seen, room, kept_calls)
    afresh = any(cause.keyframe for cause in causes) or ctx.now - slot.shown_at > AWAY_TOO_LONG
    frame, seen = composer.compose(evolve(request, seen={}) if afresh else request)
    if not frame.keyframe and slot.tokens + estimate(frame.text) > room:
        frame, seen = composer.compose(evolve(request, seen={}))
    text, (tokens, most) = frame.text, (0, 0) if frame.keyframe else (slot.tokens, slot.most_tokens)
    tokens, most = tokens + estimate(text), most + at_most(text) + MESSAGE_TOKENS
    reserve = _worst_cost(slot, most + at_most(system) + MESSAGE_TOKENS)
    too_large = "context", f"its Kernel needs about {tokens} tokens, and its context leaves {room}"
    if fault := too_large if tokens > room else _over_cap(ctx, slot, reserve):
        ctx.emit(e.WakeDropped(slot.tier, names, *fault), slot.book)
        for cause in (each for each in causes if each.asked_by not in (None, slot.tier, Tier.OWNER)):
            reason = f"`{one_line(cause.row.text, 80)}` did not reach the {slot.tier}: {fault[1]}"
            ctx.emit(
                e.Notified(cause.asked_by or slot.tier, "wake_withheld", reason),
                None if cause.asked_by == Tier.PM else slot.book,
            )
        slot.retries = slot.looks = slot.let_go = 0
        return None
    at_worst = ctx.spending.against_cap(ctx.spec) + sum(ctx.spending.reserved.values()) + reserve
    if reserve and at_worst > ctx.spec.spend_cap:
        slot.pending += causes  # calls in flight seldom cost their worst, so there may yet be room
        ctx.agenda.follow(BILLS)
        return None
    slot.seen, slot.shown_at, slot.tokens, slot.most_tokens = seen, ctx.now, tokens + MESSAGE_TOKENS, most
    slot.let_go = 0
    live = tuple(plan.name for plan in slot.book.plans.values()) if slot.book else ()
    attempt, lands = 1 + slot.retries + slot.looks, ctx.now + spec.latency
    number, for_chat = ctx.guidance.woken + 1, slot.chatting
    woke = e.Woke(number, slot.tier, names, lands, live, text, frame.keyframe, attempt, reserve, for_chat)
    ctx.emit(woke, slot.book)
    return woke, Call(system, frame, _vocabulary(ctx, slot, known), ctx.pod.days)


def count_turn(slot: WakeSlot, turn: str) -> None:
    slot.tokens += estimate(turn) + MESSAGE_TOKENS
    slot.most_tokens += at_most(turn) + MESSAGE_TOKENS


def _worst_cost(slot: WakeSlot, prompt: int) -> Usd:
    """As if nothing were cached and the reply ran to its limit."""
    prices, reply = slot.spec.prices, slot.spec.max_tokens
    return max(prices.of(Usage(prompt, reply)), prices.of(Usage(0, reply, cache_write=prompt)))


def _over_cap(ctx: Context, slot: WakeSlot, reserve: Usd) -> tuple[str, str] | None:
    overall = "the run's" if ctx.spec.mode == "sim" else "today's"
    for whose, cap, spent in (
        (overall, ctx.spec.spend_cap, ctx.spending.against_cap(ctx.spec)),
        (f"the {slot.tier}'s daily", slot.spec.spend_cap, ctx.spending.today[slot.name, slot.tier]),
    ):
        if reserve and cap is not None and spent + reserve > cap:
            gone = f"{dollars(spent)} of {whose} spend cap of {dollars(cap)} is gone"
            return "spend_cap", f"the call could cost {dollars(reserve)}, and {gone}"
    return None


def _vocabulary(ctx: Context, slot: WakeSlot, views: tuple[str, ...]) -> Vocabulary:
    book, views = slot.book, views if slot.looks < MAX_LOOKS else ()
    if book is None:
        return Vocabulary(views=views, books=tuple(ctx.pod.books), symbols=ctx.pod.limits.coverage or ())
    plans = {plan.name: plan for plan in book.plans.values()}
    sizes = {name: _most_written(plan) for name, plan in plans.items() if not plan.disarmed and not plan.filled_at}
    return Vocabulary(
        plans=tuple(name for name, plan in plans.items() if not plan.disarmed),
        held=tuple(dict.fromkeys(plan.name for plan in book.plans.values() if plan.positions)),
        addable=tuple(name for name, plan in plans.items() if _may_add(plan)),
        sizable=tuple(sizes.items()),
        views=views,
        symbols=book.limits.coverage or (),
        may_escalate=withheld(ctx, book) is None,
    )


def _most_written(plan: Plan) -> int:
    return max(each.quantity if isinstance(each.quantity, int) else 9 for each in plan.definition.tickets)


def _may_add(plan: Plan) -> bool:
    numbered = enumerate(plan.definition.entries)
    left = {index for index, each in numbered if isinstance(each, Reload) and not each.trigger}
    rounds = (each.round for each in plan.positions.values() if each.held and not each.closings)
    return not plan.disarmed and any(left - round.clauses for round in rounds if not round.sealed)
