"""Standing triggers: WAKEs, the shock detector, and the Brief's flags."""

from kestrel_runtime.base.units import MINUTE
from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import LIMITS
from kestrel_runtime.frames.model import Kind, Row, Value
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang.statements import WakeDef
from kestrel_runtime.lang.triggers import Flag, Term
from kestrel_runtime.plans import triggers
from kestrel_runtime.spec import RUNTIME, Author, Tier
from kestrel_runtime.state.model import Book
from kestrel_runtime.wakes.routing import URGENT, WakeRoutes, WakeTrigger, plain_cause
from kestrel_runtime.wakes.slot import Cause

SHOCK = Flag(Term("shock"))
SHOCKS_APART = 10 * MINUTE
COOLDOWN, WAKES_A_DAY = MINUTE, 50


def tend_triggers(routes: WakeRoutes, trigger: WakeTrigger) -> None:
    ctx, book = routes.ctx, trigger.book
    ctx.agenda.follow((LIMITS, book.name))
    if trigger.flagged:
        (cause, text), trigger.flagged = trigger.flagged[0], []
        routes.escalate(book, cause, text, RUNTIME)
    for symbol in book.limits.coverage or ():
        rested = ctx.now >= trigger.shocked_at.get(symbol, 0) + SHOCKS_APART
        if triggers.holds(ctx, ("shock", symbol), SHOCK, routes.scope(book, symbol), newly=True) and rested:
            trigger.shocked_at[symbol] = ctx.now
            _shock(routes, book, symbol)
    scope = routes.scope(book)
    for (tier, name), wake in list(ctx.guidance.of(book.name).wakes.items()):
        if triggers.holds(ctx, (tier, name, wake.trigger, scope.symbol), wake.trigger, scope, newly=True):
            _fire(routes, book, tier, wake)


def _shock(routes: WakeRoutes, book: Book, symbol: str) -> None:
    text = f"{symbol} has moved far outside its recent range"
    routes.ctx.emit(e.Shocked(symbol), book)
    row = Row("shock", f"shock: {text}", {"shock": Value(symbol, Kind.DETECTOR, "core")})
    routes.tell(routes.manager(book), Cause("shock", row, priority=URGENT))
    routes.escalate(book, "shock", text, RUNTIME)


def _fire(routes: WakeRoutes, book: Book, tier: Tier, wake: WakeDef) -> None:
    ctx, settings, deliver = routes.ctx, wake.every(c.Attention), wake.every(c.Deliver)[0]
    fired = ctx.guidance.of(book.name).fired.get((tier, wake.name), [])
    most = next((each.per_day for each in settings if each.per_day), WAKES_A_DAY)
    cooldown = next((each.cooldown.ns for each in settings if each.cooldown), COOLDOWN)
    if len(fired) >= most or (fired and ctx.now < fired[-1] + cooldown):
        return
    slot = routes.slots.get((book.name, tier))
    author = Author(tier, slot.spec.model if slot else None)
    ctx.emit(e.WakeFired(wake.name), book, author)
    if tier == Tier.WATCHER or not (manager := routes.manager(book)):
        routes.escalate(book, "flagged", f"WAKE {wake.name} fired", author, deliver.view)
    else:
        priority = next((each.priority for each in settings if each.priority is not None), 0)
        routes.tell(manager, plain_cause("wake", f"WAKE {wake.name}", deliver.view, priority, deliver.keyframe))
