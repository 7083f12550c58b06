"""What the Feed and the Venue tell the Gate, and what it tells them."""

from attrs import frozen

from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus.events import Alerted
from kestrel_runtime.market.tick_log import Ticks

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
class AccountChecked:
    is_starting: bool
    differs: bool
