"""Everything that can be on the Bus. Prices and money are millionths of a dollar, and order prices are net."""

import re
from datetime import date
from enum import StrEnum
from typing import ClassVar

from attrs import frozen

from kestrel_runtime.base.units import Micro, Ns, Usd
from kestrel_runtime.market.fair_value import Receipt
from kestrel_runtime.market.package import Package
from kestrel_runtime.spec import Action, Author, Limits, Manifest, PodSpec, Signature, Tier, Usage

KINDS: dict[str, type["Event"]] = {}


class Event:
    """It compares and prints for all its kinds. To have attrs compile those methods for each would slow every start."""

    __slots__ = ()
    __match_args__: ClassVar[tuple[str, ...]]
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.kind = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
        KINDS[cls.kind] = cls

    def _values(self) -> tuple[object, ...]:
        return tuple(getattr(self, name) for name in self.__match_args__)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._values() == self._values()

    def __hash__(self) -> int:
        return hash((self.kind, self._values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{x}={getattr(self, x)!r}' for x in self.__match_args__)})"


@frozen
class Record:
    """An event in its place on the Bus."""

    seq: int
    ts: Ns
    book: str | None
    plan: str | None
    authored_by: Author
    event: Event


# The run and its days


@frozen(eq=False, repr=False)
class RunStarted(Event):
    engine: str
    pod: PodSpec
    tape: Manifest


@frozen(eq=False, repr=False)
class DayOpened(Event):
    day: date


@frozen
class Gap:
    symbol: str
    start: Ns
    end: Ns


@frozen(eq=False, repr=False)
class DayClosed(Event):
    day: date
    gaps: tuple[Gap, ...]


@frozen(eq=False, repr=False)
class RunEnded(Event):
    pass


# Turns. TurnLanded, TurnFailed and ChatSent are the inputs; every other event is derived.


@frozen(eq=False, repr=False)
class Woke(Event):
    wake: int
    tier: Tier
    causes: tuple[str, ...]
    lands: Ns
    live: tuple[str, ...]
    """The Book's Plans that are still live."""
    frame: str | None = None
    keyframe: bool = False
    """The transcript starts afresh with this Frame."""
    attempt: int = 1
    reserve: Usd = 0
    """The most that the call can cost."""
    for_chat: bool | None = None
    """Its turn has only a reply's authority. None for the owner, and before engine 4."""


@frozen(eq=False, repr=False)
class TurnLanded(Event):
    wake: int | None
    text: str
    usage: Usage | None = Usage()
    """None where nobody knows what the call used."""
    signature: Signature | None = None


@frozen(eq=False, repr=False)
class TurnFailed(Event):
    wake: int
    reason: str
    usage: Usage | None = Usage()
    is_fault: bool = False
    """Kestrel's own actor failed, and not the model."""


@frozen(eq=False, repr=False)
class ChatSent(Event):
    to: Tier
    text: str


@frozen(eq=False, repr=False)
class NewsHeard(Event):
    """A line from outside, at the moment when it became known. It is an input, and authorises nothing."""

    source: str
    text: str
    wakes: bool = True
    """Whether it may wake the tiers that its source names."""


@frozen(eq=False, repr=False)
class Billed(Event):
    wake: int
    cost: Usd


@frozen(eq=False, repr=False)
class WakeDropped(Event):
    """The model was not called."""

    tier: Tier
    causes: tuple[str, ...]
    code: str
    reason: str


@frozen(eq=False, repr=False)
class WakeFired(Event):
    name: str
    calls: Tier | None = None
    """None where it only adds a line to the open."""
    due: Ns | None = None
    """The end of the cooldown that puts it off."""


@frozen(eq=False, repr=False)
class Notified(Event):
    """What an author asked for will not happen as it was written."""

    to: Tier
    code: str
    reason: str
    hint: str = ""


@frozen(eq=False, repr=False)
class Shocked(Event):
    symbol: str


@frozen(eq=False, repr=False)
class Escalated(Event):
    cause: str
    text: str
    withheld: str | None
    """Why the Strategist was not called, if it was not."""
    due: Ns | None = None
    """The end of the cooldown that puts it off."""


@frozen(eq=False, repr=False)
class TurnDiscarded(Event):
    code: str
    reason: str
    hint: str


@frozen(eq=False, repr=False)
class Refused(Event):
    code: str
    reason: str
    hint: str
    subject: str
    """The statement or clause that was refused."""
    arming: int | None = None
    order: int | None = None


@frozen(eq=False, repr=False)
class Clamped(Event):
    what: str
    """`budget` or `quantity`."""
    asked: int
    given: int
    reason: str


@frozen(eq=False, repr=False)
class Said(Event):
    """An admitted statement that moves no limit and no Plan: a NOTE, a BRIEF, a VIEW and so on."""

    text: str


@frozen(eq=False, repr=False)
class RegimeSet(Event):
    values: tuple[tuple[str, str], ...]


@frozen(eq=False, repr=False)
class Proposed(Event):
    proposal: int
    text: str
    expires: Ns


class Stage(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    EXECUTED = "executed"
    SETTLED = "settled"
    LAPSED = "lapsed"


@frozen(eq=False, repr=False)
class Decided(Event):
    proposal: int
    outcome: Stage
    reason: str = ""


# Envelopes. With no Book on the record, these are about the Pod.


@frozen(eq=False, repr=False)
class Funded(Event):
    amount: Usd


@frozen(eq=False, repr=False)
class Allocated(Event):
    budget: Usd


@frozen(eq=False, repr=False)
class CoverageAssigned(Event):
    symbols: tuple[str, ...]


@frozen(eq=False, repr=False)
class LimitsSet(Event):
    limits: Limits


@frozen(eq=False, repr=False)
class Paused(Event):
    pass


@frozen(eq=False, repr=False)
class Resumed(Event):
    pass


@frozen(eq=False, repr=False)
class Halted(Event):
    result: Usd
    limit: Usd


# Plans. An arming is one life of a Plan; its name may be armed many times.


@frozen(eq=False, repr=False)
class PlanArmed(Event):
    arming: int
    text: str
    budget: Usd
    signal: str
    root: str
    deadline: Ns | None
    leaders: tuple[int, ...] = ()
    """It lies dormant until one of these armings fills."""
    succeeds: int | None = None
    """It waits for this arming's cancelled entries to give back their budget."""
    family: int | None = None
    """Where ON joins Plans, the arming that started them. Its `text` is then followed by the Plans that may come."""


@frozen(eq=False, repr=False)
class PlanFunded(Event):
    arming: int
    budget: Usd


@frozen(eq=False, repr=False)
class PlanStarted(Event):
    arming: int
    deadline: Ns | None


@frozen(eq=False, repr=False)
class PlanSized(Event):
    arming: int
    quantity: int


@frozen(eq=False, repr=False)
class PlanDue(Event):
    """Its trigger was true at a daily close, and these tickets go out at the next open."""

    arming: int
    round: int | None
    clauses: tuple[int, ...]


@frozen(eq=False, repr=False)
class PlanRescaled(Event):
    arming: int
    action: Action


@frozen(eq=False, repr=False)
class PlanFired(Event):
    arming: int
    round: int
    clause: int
    spot: Usd | None


@frozen(eq=False, repr=False)
class PlanCued(Event):
    """One of its ON lines has had its turn."""

    arming: int
    cue: str


@frozen(eq=False, repr=False)
class RollEnded(Event):
    """The position was closed by a ROLL, whose entry has now been sent, refused or given up."""

    arming: int
    position: int


@frozen(eq=False, repr=False)
class PlanDisarmed(Event):
    arming: int
    cause: str
    reason: str


@frozen(eq=False, repr=False)
class PlanInvalidated(Event):
    arming: int
    reason: str


@frozen(eq=False, repr=False)
class PlanEnded(Event):
    arming: int
    reason: str


# Orders


class Purpose(StrEnum):
    ENTRY = "entry"
    TP = "tp"
    STOP = "stop"
    EXIT = "exit"
    ROLL = "roll"
    TTL = "ttl"
    EXPIRY = "expiry"
    CLOSE = "close"
    CUTOFF = "cutoff"
    FLATTEN = "flatten"


class Report(StrEnum):
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    AMENDED = "amended"
    AMEND_REJECTED = "amend_rejected"
    CANCELLED = "cancelled"
    CANCEL_REJECTED = "cancel_rejected"
    EXPIRED = "expired"
    SILENCE = "silence"


@frozen(eq=False, repr=False)
class OrderSent(Event):
    order: int
    arming: int
    round: int
    position: int
    purpose: Purpose
    clause: int | None
    package: Package
    qty: int
    limit: Usd
    receipts: tuple[Receipt, ...] = ()
    closing: int | None = None
    """The `seq` of the close that it serves."""
    cover: int | None = None
    """The position against which it sells."""
    rolled: int | None = None
    """The position whose trade it carries on."""


@frozen(eq=False, repr=False)
class AmendSent(Event):
    order: int
    qty: int
    limit: Usd
    stage: int


@frozen(eq=False, repr=False)
class CancelSent(Event):
    order: int
    reason: str


@frozen(eq=False, repr=False)
class OrderReported(Event):
    order: int
    report: Report
    filled: int
    """The venue's own count, which may run ahead of the fills that have arrived."""


@frozen(eq=False, repr=False)
class OrderFilled(Event):
    order: int
    execution: str
    qty: int
    net: Usd
    prices: tuple[Usd, ...]
    fee: Usd
    quote_age: Ns | None
    """None where the price was modelled from a bar."""
    spot: Usd | None


# Positions


@frozen(eq=False, repr=False)
class CloseStarted(Event):
    position: int
    purpose: Purpose
    clause: int | None
    qty: int | None
    """None closes all of it."""
    price: str | None
    reason: str


@frozen(eq=False, repr=False)
class StopEnabled(Event):
    position: int
    clause: int


@frozen(eq=False, repr=False)
class LevelsKept(Event):
    """What each term such as `entry.LOD` came to at the first fill of this position's round."""

    position: int
    levels: dict[str, Micro | None]


@frozen(eq=False, repr=False)
class Peaked(Event):
    """A new best fair value, which a trailing stop must remember through a restart."""

    position: int
    best: Usd


@frozen(eq=False, repr=False)
class Overran(Event):
    """A forced close paid more than its worst case, so as to leave no shares."""

    position: int
    amount: Usd


@frozen(eq=False, repr=False)
class Flagged(Event):
    position: int
    code: str
    reason: str


@frozen(eq=False, repr=False)
class Unflagged(Event):
    position: int
    code: str


@frozen(eq=False, repr=False)
class LeftBehind(Event):
    position: int
    origin: int
    symbol: str
    qty: int
    """Negative where it is short."""
    cost: Usd = 0
    """Of shares that were delivered."""


@frozen(eq=False, repr=False)
class Marked(Event):
    """A position that is held past the close."""

    position: int
    value: Usd
    """What all of it could be closed for."""
    fair: Usd
    best: Usd | None
    peak: Usd | None
    trough: Usd | None
    worthless: bool
    time_values: tuple[tuple[str, Usd], ...] = ()
    """Of its short calls on shares that are in the money."""


@frozen(eq=False, repr=False)
class Settled(Event):
    position: int
    how: str
    """`settled` in cash, `exercised`, `lapsed`, `assigned`, `called away` or `cash in lieu`; at a broker also
    `liquidated`, `broken up`, `closed` or `written off`."""
    against: Usd | None
    net: Usd
    """What one unit was worth."""
    value: Usd
    qty: int | None = None
    """None is all of it."""


@frozen
class Part:
    position: int
    package: Package
    qty: int


@frozen(eq=False, repr=False)
class Separated(Event):
    """That many of its units go on as these positions. The first takes the cost, and may cover the second."""

    position: int
    qty: int
    parts: tuple[Part, ...]
    how: str | None = None
    """What became of the legs that are in no part: `lapsed`, `assigned` or `called away`."""
    net: Usd = 0
    """What those legs of a unit brought."""


@frozen(eq=False, repr=False)
class Divided(Separated):
    """For a ROLL of one side, its puts and its calls each go on as if a ticket of their own had opened them."""

    cost: Usd = 0
    """The second part's. The first has the rest."""


@frozen(eq=False, repr=False)
class Joined(Event):
    """A covered position and its cover become one package, so as to close as one."""

    position: int
    whole: Part
    net: Usd
    """What a unit was worth, at which it passes to its cover's trade."""


@frozen(eq=False, repr=False)
class Delivered(Event):
    """The shares of a secured put."""

    position: int
    origin: int
    qty: int
    price: Usd


@frozen(eq=False, repr=False)
class Passed(Event):
    """To another Plan."""

    position: int
    arming: int
    spot: Usd | None


@frozen(eq=False, repr=False)
class Split(Event):
    """It is now `new` of this package for each `old` that it was."""

    position: int
    package: Package
    new: int
    old: int


@frozen(eq=False, repr=False)
class DividendPaid(Event):
    position: int
    each: Usd


@frozen(eq=False, repr=False)
class Unsettled(Event):
    position: int
    value: Usd
    at_risk: Usd
    reason: str


# Outside a sim. All but Compared are inputs.


@frozen(eq=False, repr=False)
class Started(Event):
    """A process has taken the run up: at its beginning, or after a stop or a crash."""

    engine: str


@frozen(eq=False, repr=False)
class Stopped(Event):
    pass


@frozen(eq=False, repr=False)
class Warmed(Event):
    """History has filled a gap in the feed."""


@frozen
class Used:
    lost: Usd = 0
    """Of the envelope, or withdrawn from it, and not made good since."""
    today: Usd = 0
    """The day's result."""
    halted: bool = False
    paused: bool = False

    @property
    def overnight(self) -> "Used":
        return Used(self.lost, paused=self.paused)


@frozen(eq=False, repr=False)
class Carried(Event):
    """What the account's run before this one had used. The Pod's `lost` is what falls to none of its Books."""

    pod: Used
    books: dict[str, Used]
    watched: dict[str, int]
    """Symbols in which an expiry or an order may yet show, each with what the account held that was not the Pod's."""


@frozen(eq=False, repr=False)
class Authorised(Event):
    """Of the first event."""

    signature: Signature


@frozen(eq=False, repr=False)
class Blocked(Event):
    """No entry goes out until this is lifted."""

    code: str
    reason: str


@frozen(eq=False, repr=False)
class Unblocked(Event):
    code: str


@frozen(eq=False, repr=False)
class Alerted(Event):
    code: str
    reason: str


@frozen(eq=False, repr=False)
class AccountSeen(Event):
    buying_power: Usd
    options_level: int | None = None


@frozen
class Filled:
    qty: int = 0
    paid: tuple[Usd, ...] = ()
    """For each leg, its prices summed over those units."""


@frozen(eq=False, repr=False)
class OrderSeen(Event):
    """An order as the broker has it, with all of its fills so far. Seeing it twice changes nothing.

    Its counts are of the reduced package, which is what the broker trades.
    """

    order: int
    report: Report | None
    amendment: int
    """Which of its amendments the report is about."""
    filled: Filled
    reported: int
    slip: int = 0
    """The amendment under whose client id it now stands."""
    before: Filled = Filled()
    """Under the ids before that."""
    reason: str = ""
    is_forgotten: bool = False
    """The broker no longer lists it, so only the account can show what became of it."""


@frozen
class Liquidation:
    id: str
    symbol: str
    qty: int
    """Negative for a sale."""
    price: Usd


@frozen(eq=False, repr=False)
class HoldingsSeen(Event):
    """Of the whole account."""

    holdings: dict[str, int]
    liquidations: tuple[Liquidation, ...] = ()


@frozen(eq=False, repr=False)
class Compared(Event):
    others: dict[str, int]
    """What the account holds that is not the Pod's."""
    differences: dict[str, tuple[int, int]]
    """What it should hold, and what it does."""
    confirmed: bool
    is_clean: bool = False
    """They agree in market hours, so nothing more can come of earlier days."""
