"""Where a STOP stands."""

from typing import Any

import numpy as np

from kestrel_runtime.base.units import ONE, Micro


def moved(net: Any, percent: Micro) -> Any:
    """A net value after that gain, or loss if negative. It holds for credits too, whose net value is below zero."""
    return np.rint(net + abs(net) * (percent / (100 * ONE)))
