"""Taking a position apart, and joining a covered one to its cover."""

from kestrel_runtime import gate
from kestrel_runtime.base.units import Usd
from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import Context
from kestrel_runtime.market.package import Package
from kestrel_runtime.results.valuation import closing_value
from kestrel_runtime.risk.envelopes import committed, with_cover
from kestrel_runtime.spec import RUNTIME
from kestrel_runtime.state.model import Position


def withdraw_orders(ctx: Context, position: Position, reason: str) -> bool:
    """Returns whether they are all gone."""
    for order in list(position.orders.values()):
        if ctx.agenda.reached(order.retry_at):
            gate.cancel(ctx, order, reason, RUNTIME)
    return not position.orders


def separate(
    ctx: Context, position: Position, qty: int, packages: list[Package], how: str | None = None, net: Usd = 0
) -> list[Position]:
    """That many of its units go on as these."""
    return go_on_as(ctx, position, e.Separated(position.id, qty, parts_of(ctx, qty, packages), how, net))


def parts_of(ctx: Context, qty: int, packages: list[Package]) -> tuple[e.Part, ...]:
    """A lone leg is counted in its own contracts or shares."""
    parts = []
    for number, package in enumerate(packages, ctx.pod.last_position + 1):
        (leg, *others), count = package.legs, 1
        if not others:
            package, count = Package.of(leg.symbol, 1 if leg.ratio > 0 else -1), abs(leg.ratio)
        parts.append(e.Part(number, package, qty * count))
    return tuple(parts)


def go_on_as(ctx: Context, position: Position, event: e.Separated) -> list[Position]:
    ctx.emit(event, position, RUNTIME)
    for position in (made := [ctx.pod.positions[each.position] for each in event.parts]):
        ctx.tend(position)
    return made


def join(ctx: Context, short: Position, cover: Position) -> Position:
    net = closing_value(short, ctx.market, ctx.now) // (short.held * short.package.multiplier)
    part = e.Part(ctx.pod.last_position + 1, with_cover(short.package, cover.package), short.held)
    ctx.emit(e.Joined(short.id, part, net), short, RUNTIME)
    for each in (cover, whole := ctx.pod.positions[part.position]):
        ctx.tend(each)
    return whole


def give_up(ctx: Context, position: Position, reason: str, as_last_marked: bool = False) -> None:
    """Nobody knows how it came out. If it is covered, nobody knows what became of its cover either."""
    for short in [each for each in position.covering.values() if each.held]:
        give_up(ctx, short, reason, as_last_marked)
    is_marked = position.is_marked
    if position.cover and position.held:
        position = join(ctx, position, position.cover)
    if position.held:
        value = position.value * is_marked if as_last_marked else closing_value(position, ctx.market, ctx.now)
        ctx.emit(e.Unsettled(position.id, value, committed(position), reason), position, RUNTIME)


def break_up(ctx: Context, position: Position, units: int) -> dict[str, Position]:
    """Those units become single legs."""
    ctx.emit(e.Settled(position.id, "broken up", None, 0, 0, units), position, RUNTIME)
    return {leg.symbol: gate.leave(ctx, position, leg.symbol, leg.ratio * units) for leg in position.package.legs}
