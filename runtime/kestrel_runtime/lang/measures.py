"""What arithmetic and comparisons measure. None is for what has no meaning, such as a price plus a count."""

from functools import lru_cache

from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.terms import Measure

OF_UNITS = {"": Measure.BARE, "%": Measure.PERCENT, "R": Measure.RISK, "c": Measure.PRICE}
NEED_A_UNIT = (Measure.PERCENT, Measure.TIME)
DIMENSIONS = (Measure.PRICE, Measure.RISK, Measure.TIME)


@lru_cache(maxsize=4096)
def measure(operand: t.Operand) -> Measure | None:
    match operand:
        case t.Amount(_, unit):
            return OF_UNITS.get(unit, Measure.TIME)
        case t.Series(term):
            return t.meaning(term).measure
        case t.Arithmetic(left, "+" | "-", right):
            return Measure.PRICE if is_a_markup(operand) else shared(left, right)
        case t.Arithmetic(left, op, right) if (first := measure(left)) and (second := measure(right)):
            return (_product if op == "*" else _quotient)(first, second)
        case t.Call(_, (only,)):
            return measure(only)
        case t.Call(_, (left, right)):
            return shared(left, right)
    return None


def is_a_markup(operand: t.Arithmetic) -> bool:
    """`open + 0.3%` adds that share of the open."""
    is_percent = isinstance(operand.right, t.Amount) and operand.right.unit == "%"
    return operand.op in "+-" and is_percent and measure(operand.left) == Measure.PRICE


def shared(left: t.Operand, right: t.Operand) -> Measure | None:
    """The measure in which these two are added or compared. Zero is the same in all."""
    first, second = measure(left), measure(right)
    if not (first and second):
        return None
    if isinstance(right, t.Amount) and not right.value:
        return first
    if isinstance(left, t.Amount) and not left.value:
        return second
    lesser, greater = _in_order(first, second)
    if lesser in (greater, Measure.ANY) or (lesser == Measure.BARE and greater not in NEED_A_UNIT):
        return greater
    is_in_percent = (lesser, greater) in ((Measure.RATIO, Measure.PERCENT), (Measure.PERCENT, Measure.SCORE))
    return greater if is_in_percent else None


def _product(first: Measure, second: Measure) -> Measure | None:
    lesser, greater = _in_order(first, second)
    return None if lesser in DIMENSIONS else greater


def are_alike(first: Measure | None, second: Measure | None) -> bool:
    """Whether one over the other is a ratio. A user's series is taken to be in the other's unit."""
    return Measure.BARE not in (first, second) and (first == second or Measure.ANY in (first, second))


def _quotient(first: Measure, second: Measure) -> Measure | None:
    if are_alike(first, second):
        return Measure.RATIO
    return None if second in DIMENSIONS else first


def _in_order(*measures: Measure) -> list[Measure]:
    return sorted(measures, key=list(Measure).index)
