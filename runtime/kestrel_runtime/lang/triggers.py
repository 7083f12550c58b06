"""The tree of a trigger."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from attrs import evolve, field, frozen

from kestrel_runtime.base.units import CENT, HOUR, MINUTE, ONE, SECOND, Micro, Ns
from kestrel_runtime.lang.terms import EXTREMES, OF_ANOTHER_PLAN, OPTION_PRICES, PLAN_FACTS, SERIES_PARTS, Word
from kestrel_runtime.lang.terms import TERMS as TERMS
from kestrel_runtime.lang.terms import Measure as Measure
from kestrel_runtime.lang.terms import Source as Source


@frozen
class Duration:
    count: int
    unit: str
    """`s`, `m`, `h`, or `d` for trading days."""

    @property
    def in_days(self) -> bool:
        return self.unit == "d"

    @property
    def ns(self) -> Ns:
        return self.count * {"s": SECOND, "m": MINUTE, "h": HOUR}[self.unit]


@frozen
class Expiry:
    """The first that is at least so many calendar days away, or else the one that is nearest to that."""

    days: int
    is_nearest: bool = False


@frozen
class Amount:
    value: Micro
    unit: str = ""
    """Empty, `%`, `c`, `x`, `R`, or a Duration's unit."""

    @property
    def as_percent(self) -> Micro:
        """Of a gain: 2x is +100%."""
        return (self.value - ONE) * 100 if self.unit == "x" else self.value

    def beside(self, price: Any) -> Any:
        """As a distance from a price, of which a percent is that share."""
        return self.value * {"%": price / (100 * ONE), "c": CENT / ONE}.get(self.unit, 1)


@frozen
class Term:
    name: str
    symbol: str | None = None
    periods: tuple[int, ...] = ()
    window: Duration | None = None
    deviations: Micro | None = None
    plan: str | None = None
    part: str | None = None
    """Where the name is that of a user's series, what is read of it."""
    is_forming: bool = False
    """A study of daily bars takes in today's, as it stands. A high or a low takes in the instant itself."""
    at_entry: bool = False
    """As it stood at the first fill."""
    ago: Duration | None = None
    """As it stood that long before."""
    as_at: int | None = None
    """As it stood at that minute of today."""
    expiry: Expiry | None = None
    delta: Micro | None = None
    """Of the option that it is read from, and below zero for a put."""
    column: int | None = field(default=None, eq=False, repr=False)


@frozen
class Series:
    term: Term


@frozen
class Percentile:
    rank: int


@frozen(cache_hash=True)
class Arithmetic:
    left: "Operand"
    op: str
    right: "Operand"


@frozen(cache_hash=True)
class Call:
    function: str
    """`abs`, `min`, `max` or `round`."""
    arguments: tuple["Operand", ...]


Operand = Series | Amount | Percentile | Arithmetic | Call


@frozen(cache_hash=True)
class Compare:
    left: Operand
    op: str
    right: Operand


@frozen
class Flag:
    term: Term


@frozen
class TimeIs:
    op: str
    minute: int


@frozen
class At:
    minutes: tuple[int, ...]


@frozen
class DayIs:
    days: tuple[str, ...]


@frozen
class BeforeClose:
    minutes: int


@frozen
class Phase:
    name: str


@frozen(cache_hash=True)
class Not:
    inner: "Trigger"


@frozen(cache_hash=True)
class Held:
    inner: "Trigger"
    window: Duration


@frozen(cache_hash=True)
class Within:
    inner: "Trigger"
    window: Duration


@frozen(cache_hash=True)
class And:
    parts: tuple["Trigger", ...]


@frozen(cache_hash=True)
class Or:
    parts: tuple["Trigger", ...]


Trigger = Compare | Flag | TimeIs | At | DayIs | BeforeClose | Phase | Not | Held | Within | And | Or


WEEKDAYS = ("mon", "tue", "wed", "thu", "fri")
PHASES = ("open", "mid", "close")
_KEYWORDS = "and or not held within crosses above below time at day phase plan until since"
RESERVED = frozenset((*map(str.lower, TERMS), *OPTION_PRICES, *_KEYWORDS.split(), *(f"p{n}" for n in range(101))))
"""What a user's series may not be called."""


def meaning(term: Term) -> Word:
    if term.plan:
        return PLAN_FACTS.get(term.name) or OF_ANOTHER_PLAN[term.name]
    word = SERIES_PARTS[term.part] if term.part else TERMS[term.name]
    return _at_entry(word) if term.at_entry else word


@lru_cache(maxsize=256)
def _at_entry(word: Word) -> Word:
    return evolve(word, source=Source.POSITION, needs_a_fill=True)


def moving(term: Term) -> Term:
    """`HOD`, for `entry.HOD`."""
    return evolve(term, at_entry=False) if term.at_entry else term


def is_past(term: Term) -> bool:
    return bool(term.ago or term.as_at)


def present(term: Term) -> Term:
    """`iv`, for `was(iv, 30m)`."""
    return evolve(term, ago=None, as_at=None)


def with_the_instant(term: Term) -> Term:
    """A high or a low that takes in the instant itself. Any other term is as it was."""
    return evolve(term, is_forming=True) if term.name in EXTREMES else term


def reads_another_position(term: Term) -> bool:
    return bool(term.plan) and term.name in OF_ANOTHER_PLAN


def is_by_the_day(term: Term) -> bool:
    """Whether it is a study of daily bars. `ema` is not, since it never takes in today's."""
    if term.part or term.plan or term.at_entry or is_past(term):
        return False
    is_on_bars = TERMS[term.name].is_study or term.name == "volume"
    return term.name == "iv-rank" or (is_on_bars and bool(term.window and term.window.in_days))


def walk(trigger: Trigger) -> Iterator[Trigger]:
    """It, and every trigger inside it."""
    yield trigger
    match trigger:
        case And(parts) | Or(parts):
            for part in parts:
                yield from walk(part)
        case Not(inner) | Held(inner) | Within(inner):
            yield from walk(inner)


def leaves(trigger: Trigger) -> Iterator[Trigger]:
    return (each for each in walk(trigger) if not isinstance(each, And | Or | Not | Held | Within))


def terms(trigger: Trigger) -> Iterator[Term]:
    for leaf in leaves(trigger):
        if isinstance(leaf, Flag):
            yield leaf.term
        elif isinstance(leaf, Compare):
            yield from operand_terms(leaf.left)
            yield from operand_terms(leaf.right)


def operand_terms(operand: Operand) -> Iterator[Term]:
    if isinstance(operand, Series):
        yield operand.term
    elif isinstance(operand, Arithmetic):
        yield from operand_terms(operand.left)
        yield from operand_terms(operand.right)
    elif isinstance(operand, Call):
        for each in operand.arguments:
            yield from operand_terms(each)


def position_names(trigger: Trigger) -> Iterator[str]:
    """Its terms that are read from the Plan's own position."""
    return (term.name for term in terms(trigger) if meaning(moving(term)).source == Source.POSITION)


@lru_cache(maxsize=16384)
def named_minutes(trigger: Trigger) -> tuple[int, ...]:
    """The times of every `at` in it, in order."""
    return tuple(sorted({minute for each in walk(trigger) if isinstance(each, At) for minute in each.minutes}))


@lru_cache(maxsize=4096)
def needs_a_price(trigger: Trigger) -> bool:
    """Whether it reads more than the clock and its Book's facts."""
    return any(meaning(x).source != Source.BOOK or x.name == "pnl" or reads_another_position(x) for x in terms(trigger))
