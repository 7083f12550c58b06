"""What a split looks like in prices."""

import math
from datetime import date
from fractions import Fraction
from typing import Any

from kestrel_runtime.spec import Action

THREE_FOR_TWO, FIVE_FOR_TWO = Fraction(3, 2), Fraction(5, 2)


def is_near(jump: Any, ratio: Fraction, within: float) -> Any:
    return abs(jump / float(ratio) - 1) <= within


def shows(jump: float, ratio: Fraction) -> bool:
    """Whether a jump is more like that split than like none. Prices that have been adjusted for it show none."""
    return abs(math.log(jump)) >= abs(math.log(jump / ratio))


def likely_split(jump: float) -> Fraction | None:
    """`jump` is the old price over the new. Real gaps of a third are commoner, so three for two must fit closely."""
    if (size := max(jump, 1 / jump)) < 1.8:
        return THREE_FOR_TWO if is_near(jump, THREE_FOR_TWO, 0.05) else None
    ratio = FIVE_FOR_TWO if is_near(size, FIVE_FOR_TWO, 0.08) else Fraction(round(size))
    return ratio if jump > 1 else 1 / ratio


def undeclared(action: Action, day: date) -> str:
    ratio = action.new if action.old == 1 else f'"{action.new}:{action.old}"'
    return (
        f"{action.symbol} jumps on {day} as a {action.new} for {action.old} split would. "
        f"Add splits = {{ {day} = {ratio} }} to its [[tape]], or = 1 if the move was real"
    )
