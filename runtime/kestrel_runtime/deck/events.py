"""What a deck's Bus holds, beside a Pod's `Proposed`, `Decided` and `Refused`. Shares are counted in millionths."""

from collections.abc import Mapping
from datetime import date
from enum import StrEnum
from typing import Literal

from attrs import field, frozen

from kestrel_runtime.base.units import Micro, Ns, Usd
from kestrel_runtime.bus.events import Event
from kestrel_runtime.spec import Signature, Usage


@frozen
class Price:
    symbol: str
    value: Usd | None
    previous_close: Usd | None
    source: str
    ts: Ns | None
    live: bool = False

    @staticmethod
    def missing(symbol: str) -> "Price":
        return Price(symbol, None, None, "none", None)


Prices = Mapping[str, Price]


@frozen
class Holdings:
    cash: Usd
    shares: dict[str, Micro]


@frozen
class PriceWatch:
    name: str
    symbol: str
    move: Micro
    """In percent, since the previous close."""
    direction: Literal["either", "up", "down"] = "either"
    note: str = ""


@frozen
class Execution:
    symbol: str
    side: str
    qty: Micro
    price: Usd


@frozen
class Activity:
    """One row of a broker's statement."""

    day: date
    kind: Literal["buy", "sell", "reinvest", "cash", "unread"]
    """`cash` moves no shares that a deck counts. `unread` may have changed the holdings, and nobody can say how."""
    symbol: str = ""
    qty: Micro = 0
    """Never negative."""
    price: Usd = 0
    cash: Usd = 0
    """What it did to the cash, fees and all."""
    ts: Ns | None = None
    account: str = ""
    words: str = ""
    """What the statement calls an `unread` row."""
    posted: date | None = None
    """Where the broker booked it after its day."""

    @property
    def last_day(self) -> date:
        return self.posted or self.day


class Outcome(StrEnum):
    NO_QUOTE = "no-quote"
    HELD = "held"
    COOLING = "cooling"
    MARKET_CLOSED = "market-closed"
    DRAFTED = "drafted"
    DRAFT_FAILED = "draft-failed"


@frozen
class DeckOpened(Event):
    deck: str
    """A random id. Every signature covers it, so that none counts on another deck."""
    engine: str


@frozen
class OwnersSet(Event):
    owners: dict[str, str]
    """Each one's public key."""
    approvers: int
    signatures: tuple[Signature, ...] = ()


@frozen
class TokenSet(Event):
    name: str
    digest: str | None
    """None revokes it."""


@frozen
class HoldingsImported(Event):
    holdings: Holdings
    left_out: tuple[str, ...]
    as_of: Ns = 0
    is_dated: bool = False
    """Whether the file gives that moment itself."""
    saved: Ns = 0
    digest: str = ""
    """Of the file. Release 0.1.0 kept none, and no moment."""


@frozen
class WatchSet(Event):
    watch: PriceWatch
    in_file: bool


@frozen
class WatchRemoved(Event):
    name: str


@frozen
class WatchPaused(Event):
    name: str
    paused: bool


@frozen
class EvaluationAsked(Event):
    pass


@frozen
class Tripped(Event):
    """This starts the watch's cooldown, whatever comes of the draft."""

    watch: str
    price: Price


@frozen
class DraftAsked(Event):
    watch: str
    prompt: str
    reserve: Usd


@frozen
class DraftAnswered(Event):
    watch: str
    text: str | None
    fault: str | None
    """Why there was no reply, or why it was discarded."""
    usage: Usage | None
    cost: Usd


@frozen
class Swept(Event):
    outcomes: dict[str, Outcome]
    reasons: dict[str, str]


@frozen
class SweepFailed(Event):
    reason: str


@frozen
class Signed(Event):
    proposal: int
    act: Literal["approve", "reject"]
    signature: Signature


@frozen
class Claimed(Event):
    """Someone says that this was traded."""

    proposal: int
    execution_id: str
    execution: Execution


@frozen
class StatementRow:
    day: date
    execution: Execution
    fees: Usd = field(default=0, eq=False)
    """Only in what release 0.1.0 stored."""


@frozen
class StatementTaken(Event):
    digest: str
    rows: tuple[Activity, ...]
    first: date
    last: date
    whole_through: date
    """It may have only the early part of a later day."""
    has_period: bool
    """Whether it says which days it covers. Otherwise they are those of its rows."""
    made: Ns
    told: Ns = 0
    """When a person said whether it `corrects` earlier statements, or adds to them."""
    corrects: bool = False
    cancelled: tuple[Activity, ...] = ()

    def is_whole(self, day: date) -> bool:
        return self.first <= day <= self.whole_through


@frozen
class StatementRead(Event):
    """As release 0.1.0 stored statements: one symbol and side on one day, in the place of any earlier such rows."""

    rows: tuple[StatementRow, ...]


@frozen
class Reconciled(Event):
    claims: tuple[str, ...]
    """None, for a row that nobody has claimed."""
    finding: Literal["verified", "different", "missing", "unclaimed"]
    rows: tuple[StatementRow, ...]
