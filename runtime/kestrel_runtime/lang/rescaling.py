"""A Plan's price levels, after a split."""

from fractions import Fraction
from typing import Any

from attrs import asdict, evolve

from kestrel_runtime.base.units import CENT
from kestrel_runtime.lang import tickets as k
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.statements import PlanDef


def rescaled(plan: PlanDef, signal: str, traded: str, symbol: str, ratio: Fraction) -> PlanDef:
    """With every price, strike and distance that it gives for that symbol divided by `ratio`."""

    def prices(own: Any) -> Any:
        match own:
            case k.Fixed(value) | k.Strike("premium", value):
                return evolve(own, value=round(value / ratio))
            case k.Strike("price" | "wing", value):
                return evolve(own, value=round(value / ratio / CENT) * CENT)
            case k.Shifted(inner, offsets):
                return k.Shifted(prices(inner), tuple(map(amount, offsets)))
            case k.Ticket() | k.TicketLeg() | k.Escalation() | k.Lean() | k.Extreme():
                return evolve(own, **{name: prices(each) for name, each in asdict(own, recurse=False).items()})
        return tuple(map(prices, own)) if isinstance(own, tuple) else own

    def is_its_price(side: t.Operand) -> bool:
        is_a_price = isinstance(side, t.Series) and t.meaning(side.term).measure == t.Measure.PRICE
        return is_a_price and (side.term.symbol or signal) == symbol  # type: ignore[union-attr]

    def amount(own: Any) -> Any:
        return evolve(own, value=round(own.value / ratio)) if isinstance(own, t.Amount) and own.unit != "%" else own

    def operand(own: t.Operand) -> t.Operand:
        if isinstance(own, t.Series):
            return evolve(own, offset=amount(own.offset)) if is_its_price(own) else own
        return amount(own)  # type: ignore[no-any-return]

    def trigger(own: t.Trigger) -> t.Trigger:
        match own:
            case t.And(parts) | t.Or(parts):
                return evolve(own, parts=tuple(map(trigger, parts)))
            case t.Not(inner) | t.Held(inner) | t.Within(inner):
                return evolve(own, inner=trigger(inner))
            case t.Compare(left, op, right) if is_its_price(left) or is_its_price(right):
                return t.Compare(operand(left), op, operand(right))
        return own

    def clause(own: Any) -> Any:
        changes = {"trigger": trigger} | dict.fromkeys(("ticket", "price") if traded == symbol else (), prices)
        return evolve(own, **{x: change(getattr(own, x)) for x, change in changes.items() if getattr(own, x, None)})

    return evolve(plan, clauses=tuple(map(clause, plan.clauses)))
