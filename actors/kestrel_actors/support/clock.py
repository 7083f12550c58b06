"""The time of day, for work that runs on today's market."""

import time

from kestrel_runtime.base.units import Ns


def now() -> Ns:
    return time.time_ns()
