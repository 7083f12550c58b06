"""The nouns. Each child points back at its parent, and those links take no part in comparison."""

from collections import Counter
from datetime import date
from functools import cached_property
from typing import NamedTuple, TypeVar

from attrs import Factory, define, field, frozen

from kestrel_runtime.base.refusal import Refusal
from kestrel_runtime.base.units import CENT, Micro, Ns, Usd, premium
from kestrel_runtime.bus.events import Filled, OrderSeen, Purpose, Used
from kestrel_runtime.lang.clauses import On, Roll, Stop, TakeProfit
from kestrel_runtime.lang.parse import reread
from kestrel_runtime.lang.statements import PlanDef
from kestrel_runtime.lang.tickets import LOT, Price
from kestrel_runtime.market.contracts import options_of, product
from kestrel_runtime.market.package import Package
from kestrel_runtime.results.ledger import Holding, Trade
from kestrel_runtime.results.tally import Tally
from kestrel_runtime.spec import Action, Author, BookSpec, Limits, Manifest, PodSpec, Tier
from kestrel_runtime.state.order_status import Status, is_final


class OrderTerms(NamedTuple):
    qty: int
    limit: Usd


@define
class Order:
    id: int
    position: "Position" = field(eq=False, repr=False)
    purpose: Purpose
    clause: int | None
    package: Package
    terms: OrderTerms
    author: Author
    sent_at: Ns
    closing: int | None = None
    """The number of the close that it serves."""
    reason: str = ""
    """Why it closes."""
    status: Status = Status.SENT
    filled: int = 0
    executions: set[str] = field(factory=set)
    reported: int = 0
    """How many the venue says have filled."""
    pending: OrderTerms | None = None
    """An amendment that the venue has not answered."""
    stage: int = 0
    """How many of its `esc` or `step` moves it has taken."""
    first_limit: Usd = Factory(lambda order: order.terms.limit, takes_self=True)
    live_at: Ns | None = None
    amended_at: Ns = 0
    cancelled_at: Ns | None = None
    cancelled_for: str | None = None
    refusal: str | None = None
    amendments: int = 0
    retry_at: Ns = 0
    seen: OrderSeen | None = None
    booked: Filled = field(factory=Filled)
    changed_on: int = 0
    """In the Pod's `days`."""

    @property
    def is_entry(self) -> bool:
        return self.purpose == Purpose.ENTRY

    @property
    def latest_limit(self) -> Usd:
        """The one last sent, which the venue may not have answered."""
        return (self.pending or self.terms).limit

    @property
    def exposures(self) -> list[OrderTerms]:
        """What may yet fill, under each set of terms that the venue may be holding."""
        if is_final(self.status):
            return [OrderTerms(self.unfilled, max(self.terms.limit, self.latest_limit))]
        return [OrderTerms(max(0, each.qty - self.filled), each.limit) for each in (self.terms, self.pending) if each]

    @property
    def unfilled(self) -> int:
        if is_final(self.status):
            return max(0, self.reported - self.filled)
        return max(0, max(self.terms.qty, (self.pending or self.terms).qty) - self.filled)

    @property
    def odd(self) -> int:
        """Filled at the broker, and too few to make another unit."""
        return self.seen.filled.qty % self.package.lot if self.seen else 0

    @property
    def is_resting_tp(self) -> bool:
        return self.purpose == Purpose.TP and self.closing is None

    @property
    def is_open(self) -> bool:
        return not is_final(self.status) or self.reported > self.filled

    @property
    def leaves_a_gap(self) -> bool:
        """An entry that has ended short, in a Plan that has traded: it expired, or was a covered one or a ROLL's."""
        if not self.is_entry or self.is_open or self.filled >= self.terms.qty:
            return False
        position = self.position
        return bool(position.cover or position.is_heir or (position.plan.trades and self.status == Status.EXPIRED))

    @property
    def shortfall(self) -> str:
        """What became of an entry that ended short."""
        got = f"filled only {self.filled} of {self.terms.qty}" if self.filled else "never filled"
        ending = "the order expired at the close" if self.status == Status.EXPIRED else f"it was {self.status}"
        return f"its entry for {self.package} at {premium(abs(self.terms.limit))} {got}: {self.cancelled_for or ending}"


@frozen
class Closing:
    """A close in progress."""

    number: int
    purpose: Purpose
    author: Author
    remaining: int | None
    """None closes all."""
    price: Price | None
    passive_until: Ns
    slack_from: Ns | None
    """When the runtime may finish it a little under intrinsic."""
    reason: str

    @property
    def is_forced(self) -> bool:
        return self.purpose in (Purpose.CUTOFF, Purpose.FLATTEN)


@define
class Round:
    """One entry of a Plan, with its reloads. REPEAT makes more."""

    number: int
    fired_at: Ns
    clauses: set[int] = field(factory=set)
    filled_at: Ns | None = None
    entry: Usd | None = None
    peak: Usd | None = None
    trough: Usd | None = None
    levels: dict[str, Micro | None] = field(factory=dict)
    """Of terms such as `entry.LOD`, by their text."""
    sealed: bool = False
    """A full close has begun, so nothing more is added."""
    stopped: bool = False
    trades: list[Trade] = field(factory=list, eq=False)
    rolls: Counter[int] = field(factory=Counter)
    """By ROLL line."""
    exited: dict[int | None, Ns] = field(factory=dict)
    """When each EXIT line last fired, for any of its positions."""


@define
class Rolling:
    """How far a ROLL has come with its close."""

    position: "Position" = field(eq=False, repr=False)
    line: int
    basis: Usd
    """The position's, for a ticket that reads it once it is closed."""
    qty: int = 0
    received: Usd = 0
    """Net prices, summed over those units."""

    @property
    def roll(self) -> Roll:
        return self.position.plan.definition.every(Roll)[self.line]

    @property
    def worst(self) -> Usd | None:
        """The most that its entry may pay, where it must bring in more than the close took."""
        return self.received // self.qty - CENT if self.roll.for_credit else None


ByPrice = TypeVar("ByPrice", TakeProfit, Stop)


@define
class Position(Holding):
    """A Holding of the ledger, with its orders and the state of its exits."""

    id: int
    plan: "Plan" = field(eq=False, repr=False)
    round: Round
    opened_at: Ns | None = None
    added_at: Ns = 0
    """Its latest entry fill."""
    leg_prices: tuple[Usd, ...] = ()
    """For each leg of a package, its entry prices summed over the units bought."""
    withdrawn_for: str | None = None
    """Why its latest order was cancelled, until it has another."""
    orders: dict[int, Order] = field(factory=dict)
    """The open ones."""
    closings: dict[int, Closing] = field(factory=dict)
    taken: dict[int, int] = field(factory=dict)
    """How many each resting TP has closed."""
    took_profit_at: Ns | None = None
    flattened_by: Author | None = None
    fired: set[tuple[Purpose, int | None]] = field(factory=set)
    enabled_stops: dict[int, Ns] = field(factory=dict)
    flags: set[str] = field(factory=set)
    best: Usd | None = None
    """Its best fair value that is on the Bus."""
    peaked_at: Ns = 0
    fair: Usd = 0
    """All of it, at the last close."""
    setbacks: int = 0
    """How many of its orders in a row a broker has turned away."""
    retry_at: Ns = 0
    changed_on: int = 0
    clause: int | None = None
    """The entry that opened it. None where an expiry or another Plan left it."""
    is_part: bool = False
    """Of a package, so its cost is no price of its own."""
    is_released: bool = False
    """An expiry or an assignment has left it with no purpose."""
    cover: "Position | None" = field(default=None, eq=False, repr=False)
    covering: "dict[int, Position]" = field(factory=dict, eq=False, repr=False)
    rolling: Rolling | None = None
    worst: Usd | None = None
    """The most that its entry may pay, after a ROLL that must be for a credit."""
    time_values: tuple[tuple[str, Usd], ...] = ()

    @property
    def cover_package(self) -> Package | None:
        return self.cover.package if self.cover else None

    def cover_for(self, part: Package) -> "Position | None":
        """Its cover, if that part of its package is what needs it."""
        return self.cover if self.cover and any(x.right == self.cover.package.backs for x in part.bare) else None

    @property
    def is_cover(self) -> bool:
        """A lone long leg that is held to sell options against, or that no ticket of its Plan bought."""
        legs = self.package.legs
        if len(legs) > 1 or legs[0].ratio < 0 or self.left_behind:
            return False
        return self.clause is None or self.package.backs in self.plan.definition.covers

    @property
    def is_kept_as_cover(self) -> bool:
        """So the lines that are about its Plan's options leave it alone."""
        return bool(self.plan.definition.covers) and self.is_cover

    @property
    def needed_as_cover(self) -> int:
        """How many of it cover one contract."""
        return 1 if self.package.options else LOT

    @property
    def pledged(self) -> int:
        """How many of it stand behind options that are sold, or on offer."""
        if not self.covering:
            return 0
        offered = (x.unfilled for each in self.covering.values() for x in each.orders.values() if x.is_entry)
        return (sum(each.held for each in self.covering.values()) + sum(offered)) * self.needed_as_cover

    @property
    def can_cover(self) -> int:
        """How many more contracts. What is being sold, or stands behind another option, covers nothing."""
        return 0 if self.closings else (self.closable - self.pledged) // self.needed_as_cover

    def lines(self, kind: type[ByPrice]) -> list[tuple[int, ByPrice]]:
        """The TPs or the STOPs that are about it, each with its number in the Plan."""
        definition = self.plan.definition
        if not (written := definition.every(kind)) or self.is_part or self.is_released or self.is_kept_as_cover:
            return []
        net = "credit" if self.cost < 0 else "debit"
        return [(number, each) for number, each in enumerate(written) if each.on in (None, net)]

    @property
    def closable(self) -> int:
        """What is held and not yet spoken for by a closing order."""
        return self.held - sum(order.unfilled for order in self.orders.values() if not order.is_entry)


@define(slots=False)
class Plan:
    id: int
    book: "Book" = field(eq=False, repr=False)
    source: PlanDef | str
    """Its definition, or the text of it."""
    author: Author
    budget: Usd
    signal: str
    root: str
    armed_at: Ns
    deadline: Ns | None
    name: str = Factory(lambda plan: plan.definition.name, takes_self=True)
    leaders: tuple[int, ...] = ()
    succeeds: int | None = None
    sizes: dict[Tier, int] = field(factory=dict)
    rounds: list[Round] = field(factory=list)
    positions: dict[int, Position] = field(factory=dict)
    """Those that hold something or have an open order."""
    trades: list[Trade] = field(factory=list)
    realised: Usd = 0
    """What its budget counts, which for an unsettled position is the worst."""
    tally: Tally = field(factory=Tally)
    refusals: dict[str, Refusal] = field(factory=dict)
    disarmed: str | None = None
    """Why it may enter no more."""
    invalidated: bool = False
    last_entry: int | None = None
    due: dict[int | None, tuple[int, ...]] = field(factory=dict)
    """The tickets that wait for the open, by their round, or by None for a new one."""
    due_on: date | None = None
    filled_at: Ns | None = None
    ended_at: Ns | None = None
    emptied_at: Ns = 0
    """When one of its positions was last done with."""
    has_taken_over: bool = False
    rolled: dict[int, Rolling] = field(factory=dict)
    """By position: the ROLLs that have closed theirs, until their entries are sent."""
    cues: set[str] = field(factory=set)
    """What has happened that an ON could follow."""
    is_called_off: bool = False
    """It was disarmed before it had run its course, so no ON follows it."""
    family: int | None = None
    family_results: Counter[str] = field(factory=Counter)
    """What each name has realised, over all the armings of its family. They share this."""

    @cached_property
    def definition(self) -> PlanDef:
        """Parsed when it is first needed, which for a run's result is seldom."""
        return reread(self.source).plans[0] if isinstance(self.source, str) else self.source

    @cached_property
    def to_come(self) -> list[PlanDef]:
        """The Plans that its ONs can lead to, as they stood when it was admitted."""
        return reread(self.source).plans[1:] if isinstance(self.source, str) else []

    @property
    def may_enter_again(self) -> bool:
        repeat = self.definition.repeat
        if self.disarmed or self.definition.is_keeper or len(self.rounds) >= repeat.entries:
            return False
        return not self.rounds or not repeat.after_stop or self.rounds[-1].stopped

    @property
    def due_cues(self) -> list[On]:
        return [each for each in self.definition.every(On) if each.cue in self.cues] if self.family else []

    @property
    def pnl(self) -> Usd:
        return sum(trade.pnl for trade in self.trades)

    @property
    def is_pnl_final(self) -> bool:
        return not any(trade.left for trade in self.trades)

    @property
    def underlying(self) -> str:
        return product(self.root).underlying

    @cached_property
    def traded(self) -> list[str]:
        """The series that each of its tickets trades."""
        symbol = self.underlying
        return [symbol if each.is_shares else options_of(symbol) for each in self.definition.tickets]

    @property
    def entries(self) -> list[Order]:
        return [order for each in self.positions.values() for order in each.orders.values() if order.is_entry]


@define(kw_only=True)
class Envelope:
    budget: Usd
    coverage: tuple[str, ...]
    """What it has been assigned. Limits may narrow it."""
    mandates: dict[Tier, Limits] = field(factory=dict)
    limits: Limits = field(factory=Limits)
    """The tightest of everything that binds it."""
    paused: bool = False
    halted: bool = False
    tally: Tally = field(factory=Tally)
    inherited: Used = field(factory=Used)
    """From the account's run before."""


@define
class Book(Envelope):
    number: int
    pod: "Pod" = field(eq=False, repr=False)
    spec: BookSpec
    plans: dict[int, Plan] = field(factory=dict)
    """The live ones."""
    latest: dict[str, Plan] = field(factory=dict)
    """Each name's latest arming, live or not."""
    realised: Usd = 0
    """By Plans that have ended, less the loss that it inherited."""
    revision: int = 0
    """Rises whenever a fact that triggers can read changes."""
    token: object = field(factory=object, eq=False, repr=False)
    """Tells its facts from those of its namesakes in other cores, which may share its market."""

    @property
    def first_symbol(self) -> str:
        """The one that its Plans and Wakes read, unless they name another."""
        return (self.limits.coverage or self.coverage)[0]

    @property
    def name(self) -> str:
        return self.spec.name


@define
class Pod(Envelope):
    spec: PodSpec
    tape: Manifest
    books: dict[str, Book] = field(factory=dict)
    plans: dict[int, Plan] = field(factory=dict)
    positions: dict[int, Position] = field(factory=dict)
    orders: dict[int, Order] = field(factory=dict)
    """These three keep a finished one only for as long as something may refer to it."""
    last_plan: int = 0
    last_position: int = 0
    last_order: int = 0
    days: int = 0
    """How many it has opened."""
    open_positions: dict[int, Position] = field(factory=dict)
    blocks: dict[str, str] = field(factory=dict)
    owner: tuple[str, str] | None = None
    """The name and key that a live Pod answers to."""
    signed: int = 0
    departed: dict[str, Used] = field(factory=dict)
    """What was used by Books of earlier runs that this one lacks."""
    started_at: Ns = 0
    buying_power: Usd | None = None
    options_level: int | None = None
    others: dict[str, int] = field(factory=dict)
    differences: dict[str, tuple[int, int]] = field(factory=dict)
    mismatch: dict[str, tuple[int, int]] = field(factory=dict)
    """The differences that were last confirmed."""
    ordered: set[str] = field(factory=set)
    """Today's symbols, at a broker."""
    carried: set[str] = field(factory=set)
    """Those of earlier days, until the account has agreed with the Pod on a later one."""
    expired: list[tuple[Position, str, int]] = field(factory=list)
    """Legs that ended with no shares. They may yet have been exercised, until then."""
    forgotten: list[Order] = field(factory=list)
    """Entries that the broker no longer lists. They may yet prove to have filled, until then."""
    liquidations: set[str] = field(factory=set)
    splits: dict[str, tuple[Ns, Action]] = field(factory=dict)
    """The latest that each underlying's positions have been through."""

    @property
    def live_plans(self) -> list[Plan]:
        return [plan for book in self.books.values() for plan in book.plans.values()]
