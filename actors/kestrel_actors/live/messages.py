"""What the Feed and the Venue tell the Gate, and what it tells them."""

from attrs import frozen

from kestrel_runtime.events import Alerted
from kestrel_runtime.market.ticks import Ticks
from kestrel_runtime.units import Ns

TICK = 0.05


@frozen
class Tick:
    """The time, and every row since the tick before."""

    now: Ns
    rows: Ticks
    trouble: str | None = None
    is_warm: bool = True
    history: Ticks | None = None
    clock_trouble: str | None = None
    alerts: tuple[Alerted, ...] = ()


@frozen
class Checked:
    is_starting: bool
    differs: bool
