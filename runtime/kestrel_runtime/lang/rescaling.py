"""A Plan's price levels, after a split."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

from attrs import asdict, evolve

from kestrel_runtime.base.units import CENT
from kestrel_runtime.lang import tickets as k
from kestrel_runtime.lang.rescale_triggers import Rescaler
from kestrel_runtime.lang.statements import PlanDef
from kestrel_runtime.lang.triggers import Amount


def rescaled(plan: PlanDef, signal: str, traded: str, symbol: str, ratio: Fraction) -> PlanDef:
    """With every price, strike and distance that it gives for that symbol divided by `ratio`."""
    levels = Rescaler(signal, symbol, ratio, traded)

    def prices(own: Any) -> Any:
        match own:
            case k.Fixed(value):
                return k.Fixed(round(value / ratio))
            case k.Strike(by, value, level):
                step = {"premium": 1, "price": CENT, "wing": CENT}.get(by)
                level = level and evolve(level, operand=Rescaler(traded, symbol, ratio).operand(level.operand))
                return k.Strike(by, round(value / ratio / step) * step if step else value, level)
            case k.Ticket(worst=int(worst)):
                return evolve(prices(evolve(own, worst=None)), worst=round(worst / ratio))
            case k.Ticket(spread=Amount() as spread):
                return evolve(prices(evolve(own, spread=None)), spread=levels.amount(spread))
            case k.Step(size, every):
                return k.Step(levels.amount(size), every)
            case k.Shifted(inner, offsets):
                return k.Shifted(prices(inner), tuple(map(levels.amount, offsets)))
            case k.Ticket() | k.TicketLeg() | k.Escalation() | k.Lean() | k.Extreme():
                return evolve(own, **{name: prices(each) for name, each in asdict(own, recurse=False).items()})
        return tuple(map(prices, own)) if isinstance(own, tuple) else own

    def clause(own: Any) -> Any:
        changes: dict[str, Callable[[Any], Any]] = {"trigger": levels.trigger}
        if traded == symbol:
            changes |= {"ticket": prices, "price": prices, "at": lambda price: round(price / ratio)}
            changes["gain"] = lambda gain: gain if gain.unit else levels.amount(gain)
        return evolve(own, **{x: change(getattr(own, x)) for x, change in changes.items() if getattr(own, x, None)})

    return evolve(plan, clauses=tuple(map(clause, plan.clauses)))
