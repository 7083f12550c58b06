"""What a run starts from: the resolved pod, and what is known of its tape. Both stand in the first event."""

from datetime import date
from enum import StrEnum
from functools import cached_property
from typing import Literal

from attrs import frozen

from kestrel_runtime import VERSION
from kestrel_runtime.units import CENT, MILLISECOND, MINUTE, ONE, Micro, Ns, Usd


class Tier(StrEnum):
    WATCHER = "watcher"
    STRATEGIST = "strategist"
    PM = "pm"
    OWNER = "owner"
    RUNTIME = "runtime"


@frozen
class Author:
    tier: Tier
    model: str | None = None
    version: str | None = None


OWNER = Author(Tier.OWNER)
RUNTIME = Author(Tier.RUNTIME, version=VERSION)


@frozen
class Limits:
    """One author's Mandate. None sets no limit."""

    budget: Usd | None = None
    day_loss: Usd | None = None
    max_qty: int | None = None
    max_dte: int | None = None
    allow: tuple[str, ...] | None = None
    hours: tuple[int, int] | None = None
    coverage: tuple[str, ...] | None = None


@frozen
class FillSpec:
    model: Literal["cross", "strict-cross", "next-quote"] = "cross"
    latency: Ns = 100 * MILLISECOND
    fee: Usd = 65 * CENT
    stale_after: Ns | None = None
    spread: Usd = 2 * CENT


@frozen
class BookSpec:
    name: str
    budget: Usd
    coverage: tuple[str, ...]
    plans: str = ""
    rearm: Literal["daily", "once"] = "daily"
    day_loss: Usd | None = None
    approval: bool = False


@frozen
class FloorSlack:
    """How far under intrinsic the runtime may finish a close: the larger of the two."""

    percent: Micro = 2 * ONE
    least: Usd = 5 * CENT


@frozen
class PodSpec:
    name: str
    r: Usd
    budget: Usd
    books: tuple[BookSpec, ...]
    mode: Literal["sim"] = "sim"
    day_loss: Usd | None = None
    fills: FillSpec = FillSpec()
    expiry_cutoff: Ns = 15 * MINUTE
    floor_slack: FloorSlack = FloorSlack()

    def usd(self, risk: Micro) -> Usd:
        return risk * self.r // ONE


@frozen
class TapeDay:
    day: date
    rows: int
    digest: str


@frozen
class Settlement:
    symbol: str
    day: date
    value: Usd


@frozen
class Manifest:
    days: tuple[TapeDay, ...]
    underlyings: tuple[str, ...]
    roots: tuple[str, ...] = ()
    """The option roots that it quotes."""
    with_volume: tuple[str, ...] = ()
    settlements: tuple[Settlement, ...] = ()
    synthetic: bool = False
    closed_days: tuple[date, ...] = ()
    """Days with rows on which the exchange was shut. They are left out."""

    @cached_property
    def settlement(self) -> dict[tuple[str, date], Usd]:
        return {(each.symbol, each.day): each.value for each in self.settlements}
