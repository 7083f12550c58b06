"""A Plan's price levels, after a split."""

from fractions import Fraction
from typing import Any

from attrs import evolve

from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.statements import PlanDef


def rescaled(plan: PlanDef, signal: str, symbol: str, ratio: Fraction) -> PlanDef:
    """With every level and distance that its triggers give for that symbol's price divided by `ratio`."""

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
        return evolve(own, trigger=trigger(own.trigger)) if getattr(own, "trigger", None) else own

    return evolve(plan, clauses=tuple(map(clause, plan.clauses)))
