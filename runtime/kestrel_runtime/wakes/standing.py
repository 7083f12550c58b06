"""WAKE statements: when one fires, whom it calls, and what its author is told where it does not."""

from attrs import evolve

from kestrel_runtime.base.units import MINUTE, Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import FACTS
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang.statements import COOLDOWN
from kestrel_runtime.lang.triggers import needs_a_price
from kestrel_runtime.market import calendar
from kestrel_runtime.plans import triggers
from kestrel_runtime.plans.trigger_terms import Scope
from kestrel_runtime.spec import Author, Tier
from kestrel_runtime.state.guidance import StandingWake
from kestrel_runtime.state.model import Book
from kestrel_runtime.wakes import unread
from kestrel_runtime.wakes.alarms import alarms, ended_at, is_true_at, reads_facts
from kestrel_runtime.wakes.allowances import is_routine, overbooked, used_up
from kestrel_runtime.wakes.escalation import put_off
from kestrel_runtime.wakes.routing import WakeRoutes, plain_cause
from kestrel_runtime.wakes.slot import Cause

AND_SO_ON = "While that lasts it calls nobody, with no further notice"


def tend_wakes(routes: WakeRoutes, book: Book) -> None:
    ctx, scope, called_off = routes.ctx, routes.scope(book), routes.triggers[book.name].called_off
    while called_off:
        tier, name = called_off.pop(0)
        reason = f"WAKE {name} has a new trigger, so the call that was put off for its old one will not come"
        routes.notify(book, e.Notified(tier, "wake_withheld", reason), ctx.now)
    for (tier, name), wake in list(ctx.guidance.of(book.name).wakes.items()):
        trigger, came_at = wake.definition.trigger, ctx.now
        if needs_a_price(trigger):
            newly = not _awaits_a_price(scope, wake, ctx.now)
            is_due = triggers.holds(ctx, (tier, name, scope.symbol, newly), trigger, scope, newly)
            for notice in unread.notices(ctx, scope, tier, wake):
                routes.notify(book, notice, wake.written_at)
        else:  # one that rang while the Pod was stopped is late, and not lost
            if is_of_facts := reads_facts(trigger):  # they may change later in the instant of the turn that wrote it
                ctx.agenda.follow((FACTS, book.name))
            since = max(wake.written_at - is_of_facts, wake.fired_at or 0, wake.called_at or 0)
            if (ended := ended_at(trigger, book)) and ended <= wake.fired_earlier:
                since = max(since, ctx.market.session.open)  # it told of that ending on an earlier day
            rung = [each for each in alarms(trigger, scope) if each > since and ctx.agenda.reached(each)]
            is_due, came_at = bool(rung), max(rung, default=0)
        if is_due:
            _fire(routes, book, tier, wake, came_at)


def _awaits_a_price(scope: Scope, wake: StandingWake, now: Ns) -> bool:
    """It was written while spot was missing, and no price has come since. So it was unknown, and not true already."""
    if wake.written_at < scope.market.session.open:
        return False
    by_then, before_now = scope.signal.rows.ts.searchsorted([wake.written_at + 1, now])
    return bool(before_now <= by_then) and scope.market.ticker(scope.symbol).spot.known(wake.written_at) is None


def catch_up(routes: WakeRoutes, book: Book, tier: Tier, name: str, shown_at: Ns) -> None:
    """A WAKE has just landed, and its trigger may have come true while its author was writing."""
    ctx, scope = routes.ctx, routes.scope(book)
    if not (wake := ctx.guidance.of(book.name).wakes.get((tier, name))):
        return
    trigger, reason = wake.definition.trigger, f"the trigger of WAKE {name} was already true"
    notice = e.Notified(tier, "already_true", f"{reason}, so it waits until that has been false")
    if needs_a_price(trigger):
        is_true = triggers.stands(trigger, scope, ctx.now) and not _awaits_a_price(scope, wake, ctx.now)
        is_stale = is_true and triggers.stands(trigger, scope, shown_at)
        if triggers.came_true(trigger, scope, max(shown_at, wake.called_at or 0), ctx.now):
            is_true, is_stale = True, False
    else:
        times = alarms(trigger, scope)
        is_true, is_stale = any(shown_at < each <= ctx.now for each in times), all(x <= shown_at for x in times)
        if reads_facts(trigger):
            is_stale = is_stale and is_true_at(trigger, scope, ctx.now)
        else:
            reason = f"no time of WAKE {name} {'is left in' if times else 'falls in'} today's market hours"
            notice = e.Notified(tier, "no_time_left", reason, "A WAKE never calls at or after the close, on any day.")
    for unreadable in unread.from_the_start(ctx, scope, tier, wake):
        routes.notify(book, unreadable, wake.written_at)
    if is_stale:
        routes.notify(book, notice, wake.written_at)
    elif is_true:
        _fire(routes, book, tier, wake, ctx.now)
        return
    if fault := used_up(routes, book, tier, wake):
        reason = f"WAKE {name} stands, and can call nobody for now: {fault}"
        routes.notify(book, e.Notified(tier, "wake_withheld", reason), wake.written_at)
    elif too_many := overbooked(routes, book, tier, wake):
        routes.notify(book, e.Notified(tier, "wake_withheld", too_many, "UNWAKE some times."), wake.written_at)


def cause_of(book: Book, standing: StandingWake, author: Tier, due: Ns | None) -> Cause:
    """One that was meant for a Watcher, in a Book with none, comes to the Strategist as an escalation."""
    wake = standing.definition
    deliver, named = wake.one(c.Deliver), wake.calls or book.spec.strategist_only
    name = "wake" if named or book.spec.called(author, None) == Tier.WATCHER else "escalation"
    view, keyframe = (deliver.view, deliver.keyframe) if deliver else (None, False)
    cause = plain_cause(name, f"WAKE {wake.name}", view, wake.priority, keyframe)
    if due:
        late = f"{cause.row.text}, of {calendar.clock(standing.fired_at or due)[:5]} and put off by its COOLDOWN"
        cause = evolve(cause, row=evolve(cause.row, text=late))
    return evolve(cause, not_before=due or 0, asked_by=author, from_chat=standing.from_chat)


def is_an_escalation(author: Tier, called: Tier) -> bool:
    return (author, called) == (Tier.WATCHER, Tier.STRATEGIST)


def _fire(routes: WakeRoutes, book: Book, tier: Tier, standing: StandingWake, came_at: Ns) -> None:
    ctx, wake = routes.ctx, standing.definition
    if standing.fired_at == ctx.now or (standing.called_at or 0) >= ctx.now:
        return  # its call is on the way
    own, called = routes.slots.get((book.name, tier)), book.spec.called(tier, wake.calls)
    author, slot = Author(tier, own.spec.model if own else None), routes.slots[book.name, called] if called else None
    if slot and not slot.opened:  # the open calls it anyway, and with the View that the open needs
        ctx.emit(e.WakeFired(wake.name), book, author)
        slot.add(plain_cause("open", f"WAKE {wake.name} is true at the open"))
        return
    due = put_off(ctx.now, standing.called_at, standing.cooldown or COOLDOWN.ns)
    too_late = "its COOLDOWN lasts past the close" if due and due >= ctx.market.session.close else None
    if (fault := used_up(routes, book, tier, standing, due) or too_late) or not slot:
        reason = f"WAKE {wake.name} came true and called nobody: {fault}"
        withheld_at = routes.triggers[book.name].withheld_at
        if withheld_at.get((tier, wake.name), 0) < came_at:  # an alarm is tried again, and came true only once
            routes.notify(book, e.Notified(tier, "wake_withheld", f"{reason}. {AND_SO_ON}"), standing.written_at)
        withheld_at[tier, wake.name] = ctx.now
        return
    ctx.emit(e.WakeFired(wake.name, slot.tier, due), book, author)
    routes.triggers[book.name].calls += is_routine(book, tier, slot.tier)
    cause = cause_of(book, standing, tier, due)
    if ctx.now - came_at >= MINUTE and not due:
        late = f"{cause.row.text}, which came true at {calendar.clock(came_at)[:5]}"
        cause = evolve(cause, row=evolve(cause.row, text=late))
    if is_an_escalation(tier, slot.tier):
        routes.escalate(book, "flagged", f"WAKE {wake.name} fired", author, cause.view, cause.from_chat, due)
    else:
        routes.tell(slot, cause)
