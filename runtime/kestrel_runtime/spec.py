"""What a run starts from: the resolved pod, and what is known of its tape. Both stand in the first event."""

from datetime import date
from enum import StrEnum
from fractions import Fraction
from functools import cached_property
from typing import Literal

from attrs import astuple, evolve, frozen

from kestrel_runtime import ENGINE
from kestrel_runtime.base.units import CENT, MILLISECOND, MINUTE, ONE, Micro, Ns, Usd
from kestrel_runtime.lang.statements import USUAL_CUTOFF


class Tier(StrEnum):
    WATCHER = "watcher"
    STRATEGIST = "strategist"
    PM = "pm"
    OWNER = "owner"
    RUNTIME = "runtime"
    CALLER = "caller"
    """On a supervised deck: an agent, or anyone else who has not shown that they are an owner."""


Place = tuple[str | None, Tier]
"""A Book's name, or None for the Pod, and one of its tiers."""


@frozen
class Author:
    tier: Tier
    model: str | None = None
    version: str | None = None


OWNER = Author(Tier.OWNER)
RUNTIME = Author(Tier.RUNTIME, version=ENGINE)


@frozen
class Signature:
    owner: str
    key: str
    value: str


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
    model: Literal["cross", "strict-cross", "next-quote", "mid"] = "cross"
    latency: Ns = 100 * MILLISECOND
    fee: Usd = 65 * CENT
    stale_after: Ns | None = None
    spread: Usd = 2 * CENT
    slippage: Usd = 0
    """How much worse than its mid each leg fills, under the `mid` model."""


@frozen
class Usage:
    """Tokens, by how they are billed."""

    input: int = 0
    output: int = 0
    cache_write: int = 0
    cache_read: int = 0


@frozen
class Prices:
    """For a million tokens."""

    input: Usd = 0
    output: Usd = 0
    cache_write: Usd = 0
    cache_read: Usd = 0

    def of(self, usage: Usage) -> Usd:
        total = sum(price * tokens for price, tokens in zip(astuple(self), astuple(usage), strict=True))
        return -(-int(total) // ONE)


@frozen
class TierSpec:
    """A tier as the core sees it. Where its model is, and how long to wait for it, stay outside the hashed bytes."""

    tier: Tier
    model: str
    latency: Ns
    view: str
    context: int
    """The most tokens in a prompt and its reply."""
    max_tokens: int
    retries: int = 1
    every: Ns | None = None
    prices: Prices = Prices()
    spend_cap: Usd | None = None
    """For one day of the tape."""
    instructions: str = ""
    """From its owner, at the end of its system prompt."""
    review: bool = False
    """It is woken after each close, to write in its notebook."""
    wakes_per_day: int = 24
    """How often a Strategist's own WAKEs may call it. News may wake any tier as often again."""


@frozen
class Discipline:
    """How often a Book's Watcher may call its Strategist."""

    per_day: int = 3
    cooldown: Ns = 30 * MINUTE
    confidence: Micro = ONE // 2
    """A Watcher that is less sure than this escalates."""


@frozen
class BookSpec:
    name: str
    budget: Usd
    coverage: tuple[str, ...]
    plans: str = ""
    rearm: Literal["daily", "once"] = "daily"
    day_loss: Usd | None = None
    approval: bool = False
    tiers: tuple[TierSpec, ...] = ()
    escalations: Discipline = Discipline()
    strategist_only: bool = False
    """Every wake goes to the Strategist. This is the baseline that the cascade is measured against."""
    compound: bool = False
    """Its net gains enlarge its envelope."""

    def called(self, author: Tier, named: str | None) -> Tier | None:
        """Whom a WAKE calls. Unless it says, a Watcher's calls the Strategist and any other the Watcher."""
        seated = {each.tier for each in self.tiers}
        if self.strategist_only or not (named or Tier.WATCHER in seated):
            named = Tier.STRATEGIST
        elif not named and Tier.STRATEGIST not in seated:
            named = Tier.WATCHER
        tier = Tier(named) if named else Tier.STRATEGIST if author == Tier.WATCHER else Tier.WATCHER
        return tier if tier in seated else None


@frozen
class FloorSlack:
    """How far under intrinsic the runtime may finish a close: the larger of the two."""

    percent: Micro = 2 * ONE
    least: Usd = 5 * CENT


@frozen
class Account:
    broker: str
    id: str


@frozen
class NewsSource:
    name: str
    wakes: tuple[Tier, ...] = ()
    books: tuple[str, ...] = ()
    """Those that see it, beside the PM. With none, all do."""

    def reaches(self, book: str | None) -> bool:
        return book is None or not self.books or book in self.books


@frozen
class PodSpec:
    name: str
    r: Usd
    budget: Usd
    books: tuple[BookSpec, ...]
    mode: Literal["sim", "paper", "live"] = "sim"
    day_loss: Usd | None = None
    fills: FillSpec = FillSpec()
    expiry_cutoff: Ns = USUAL_CUTOFF * MINUTE
    floor_slack: FloorSlack = FloorSlack()
    pm: TierSpec | None = None
    spend_cap: Usd = 5 * ONE
    """On models: for the whole of a sim, or else for a day."""
    show_date: bool = False
    approval_window: Ns = 5 * MINUTE
    account: Account | None = None
    """Where its orders go. With none, they are simulated."""
    ex_dividend: tuple[tuple[str, date], ...] = ()
    seating: tuple[str, ...] = ()
    """When live, what stands behind each tier's name, so that the owner signs that too."""
    broker: str | None = None
    """Whose rules its orders keep, even where they are simulated."""
    news: tuple[NewsSource, ...] = ()

    @property
    def is_one_sided(self) -> bool:
        """IBKR refuses open orders on both sides of one US option, whatever their prices."""
        return (self.account.broker if self.account else self.broker) == "ibkr"

    @property
    def shares_an_account(self) -> bool:
        return self.account is not None or self.is_one_sided

    @property
    def coverage(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(symbol for book in self.books for symbol in book.coverage))

    @property
    def idle(self) -> "PodSpec":
        """The same Books, with nobody to write for them."""
        return evolve(self, books=tuple(evolve(book, plans="", tiers=()) for book in self.books), pm=None)

    @cached_property
    def seats(self) -> dict[Place, TierSpec]:
        """Every tier that has a model, by its Book. The PM has no Book."""
        seats: dict[Place, TierSpec] = {(None, Tier.PM): self.pm} if self.pm else {}
        return seats | {(book.name, each.tier): each for book in self.books for each in book.tiers}

    def usd(self, risk: Micro) -> Usd:
        return risk * self.r // ONE


@frozen
class Action:
    """What became of a share overnight: `new` shares for each `old`, and then a dividend on each."""

    symbol: str
    new: int = 1
    old: int = 1
    dividend: Usd = 0
    is_doubtful: bool = False
    """Its price jumped like this, and nobody has said whether that was a split."""

    @property
    def ratio(self) -> Fraction:
        return Fraction(self.new, self.old)


EVERY_SERIES = "*"


@frozen
class TapeDay:
    day: date
    rows: int
    digest: str
    daily: tuple[str, ...] = ()
    """The series that have only one instant, at the close."""
    actions: tuple[Action, ...] = ()
    skipped: bool = False
    series: tuple[str, ...] = ()
    """A digest of the day for each of the user's series. `digest` covers these too."""


@frozen
class SeriesName:
    """One of the user's own series."""

    name: str
    is_dates: bool = False
    """It is a list of dates, with no values."""
    source: str = ""
    """Outside a sim, a digest of its path and settings, so that the owner signs those too."""


@frozen
class Settlement:
    symbol: str
    """The option root that it settles."""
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
    start: Ns | None = None
    """Outside a sim, when the run began. Its tape is recorded as it comes, so `days` has only the first."""
    not_live: str = "recorded"
    """What its prices are instead. Empty if they are the market's own, as they come."""
    warm_up: tuple[TapeDay, ...] = ()
    """Earlier days, which only warm the series."""
    standing: tuple[tuple[str, Ns], ...] = ()
    """The series whose quotes are written only when they change, each with how often it is looked at, or 0."""
    unquoted: tuple[str, ...] = ()
    """The shares that have only trades or bars."""
    series: tuple[SeriesName, ...] = ()

    @property
    def every_day(self) -> tuple[TapeDay, ...]:
        return *self.warm_up, *self.days

    def on(self, day: date) -> TapeDay:
        return self._by_day.get(day) or TapeDay(day, 0, "")

    @cached_property
    def _by_day(self) -> dict[date, TapeDay]:
        return {each.day: each for each in self.every_day}

    def looked_at_every(self, series: str) -> Ns | None:
        """For quotes that stand until they are replaced, with 0 where every change is written. Else None."""
        return 0 if self.is_streamed else self._standing.get(series)

    @cached_property
    def _standing(self) -> dict[str, Ns]:
        return dict(self.standing)

    @property
    def caveat(self) -> str:
        return "synthetic" if self.synthetic else self.not_live

    @property
    def is_streamed(self) -> bool:
        """It comes from a feed, which sends every change and nothing else."""
        return self.not_live != "recorded"

    @cached_property
    def settlement(self) -> dict[tuple[str, date], Usd]:
        return {(each.symbol, each.day): each.value for each in self.settlements}
