"""Numbers, terms and the arithmetic between them, as series of whole millionths."""

from collections.abc import Callable

import numpy as np

from kestrel_runtime.base.units import CENT, ONE
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.measures import are_alike, is_a_markup, measure, shared
from kestrel_runtime.market.curve import Floats
from kestrel_runtime.market.signal import Reader

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}

ReadTerm = Callable[[t.Term, int], Reader]
"""Its second argument is the lean: 1 where a higher value makes the comparison truer, -1 where a lower one does."""


def _rounded(number: Floats, step: Floats) -> Floats:
    return np.floor(number / np.maximum(step, 1) + 0.5) * np.maximum(step, 1)


FUNCTIONS: dict[str, Callable[[Floats, Floats], Floats]] = {"min": np.minimum, "max": np.maximum, "round": _rounded}


def values(operand: t.Operand, read: ReadTerm, lean: int = 0) -> Reader:
    match operand:
        case t.Amount(value, unit):
            amount = float(value * CENT // ONE if unit == "c" else value * SECONDS.get(unit, 1))
            return lambda start, end: np.full(end - start, amount)
        case t.Series(term):
            return read(term, lean)
        case t.Arithmetic(left, op, t.Amount(value)) if is_a_markup(operand):
            price, factor = values(left, read, lean), 1 + (value if op == "+" else -value) / (100 * ONE)
            return lambda start, end: np.rint(price(start, end) * factor)
        case t.Arithmetic(left, "+" | "-" as op, right):
            first, second = alike(left, right, read, lean, lean if op == "+" else -lean)
            combine = np.add if op == "+" else np.subtract
            return lambda start, end: combine(first(start, end), second(start, end))
        case t.Arithmetic():
            return _product(operand, read, lean)
        case t.Call("abs", (inner,)):  # of a condor's two short strikes, it goes by the nearer
            first, second = values(inner, read, 1), values(inner, read, -1)
            return lambda start, end: np.minimum(np.abs(first(start, end)), np.abs(second(start, end)))
        case t.Call(function, (left, right)):
            (first, second), call = alike(left, right, read, lean, lean), FUNCTIONS[function]
            return lambda start, end: call(first(start, end), second(start, end))
    raise TypeError(operand)


def alike(left: t.Operand, right: t.Operand, read: ReadTerm, *leans: int) -> tuple[Reader, Reader]:
    """Both in one measure. Beside a percentage, a ratio of 0.01 is 1%."""

    def side(operand: t.Operand, lean: int) -> Reader:
        own = values(operand, read, lean)
        if measure(operand) == t.Measure.RATIO and shared(left, right) == t.Measure.PERCENT:
            return lambda start, end: own(start, end) * 100
        return own

    return side(left, leans[0]), side(right, leans[1])


def _product(whole: t.Arithmetic, read: ReadTerm, lean: int) -> Reader:
    is_product = whole.op == "*"
    left, right = values(whole.left, read, lean), values(whole.right, read, lean if is_product else -lean)
    first, second, result = map(_one, (whole.left, whole.right, whole))
    if not is_product and are_alike(measure(whole.left), measure(whole.right)):
        first = second

    def compute(start: int, end: int) -> Floats:
        with np.errstate(all="ignore"):
            if is_product:
                found = left(start, end) * right(start, end) / (first * second // result)
            else:
                found = left(start, end) * (second * result // first) / right(start, end)
        return np.where(np.isfinite(found), np.rint(found), np.nan)

    return compute


def _one(operand: t.Operand) -> int:
    return 100 * ONE if measure(operand) == t.Measure.PERCENT else ONE
