"""The statements of a file, a turn or an owner's act."""

from functools import cached_property
from typing import Any, TypeVar

from attrs import field, frozen

from kestrel_runtime.base.units import Micro
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang.tickets import Price, Ticket
from kestrel_runtime.lang.triggers import Amount, BeforeClose, Duration, Expiry, Term, Trigger, operand_terms, terms

C = TypeVar("C", bound=c.Clause)

USUAL_CUTOFF = 15
"""Minutes before the close."""
WAKES_A_DAY, COOLDOWN = 50, Duration(1, "m")


@frozen(kw_only=True)
class Statement(c.Line):
    book: str | None = None
    """The Book named in a prefix, as in `momentum: DISARM breakout`."""


@frozen
class Definition(Statement):
    name: str
    clauses: tuple[c.Clause, ...] = field(default=(), kw_only=True)

    def every(self, kind: type[C]) -> tuple[C, ...]:
        return self._by_kind.get(kind, ())

    def one(self, kind: type[C]) -> C | None:
        return next(iter(self.every(kind)), None)

    @property
    def trigger(self) -> Trigger:
        return self.every(c.When)[0].trigger

    @cached_property
    def terms(self) -> list[tuple[c.Clause, Term]]:
        """Those of its triggers and of its strikes' levels, each with its line."""
        found = []
        for clause in self.clauses:
            if trigger := getattr(clause, "trigger", None):
                found += [(clause, term) for term in terms(trigger)]
            if ticket := getattr(clause, "ticket", None):
                found += [(clause, term) for level in ticket.levels for term in operand_terms(level)]
        return found

    @cached_property
    def _by_kind(self) -> dict[type, tuple[Any, ...]]:
        found: dict[type, tuple[Any, ...]] = {}
        for clause in self.clauses:
            found[type(clause)] = (*found.get(type(clause), ()), clause)
        return found


@frozen
class AtClock:
    minute: int


@frozen
class AtExpiry:
    pass


Ttl = AtClock | Duration | BeforeClose | AtExpiry


@frozen
class PlanDef(Definition):
    budget: Amount
    """In R, or in percent of its Book."""
    ttl: Ttl
    regime: tuple[tuple[str, str], ...] = ()
    priority: int = 0

    @cached_property
    def entries(self) -> tuple[c.Do | c.Also | c.Reload | c.Roll, ...]:
        """Every clause with a ticket. Events name one by its place here, so DO is 0."""
        rolls = (each for each in self.every(c.Roll) if each.ticket)
        return (*self.every(c.Do), *self.every(c.Also), *self.every(c.Reload), *rolls)

    @cached_property
    def tickets(self) -> list[Ticket]:
        """Those of its entries."""
        return [entry.ticket for entry in self.entries if entry.ticket]

    @cached_property
    def entry_terms(self) -> list[Term]:
        """Those that it reads as they stood at the first fill."""
        return list(dict.fromkeys(term for _, term in self.terms if term.at_entry))

    @cached_property
    def is_keeper(self) -> bool:
        """It has no trigger and no ticket, and only manages the shares that an ON passes it."""
        return not self.every(c.Do)

    @cached_property
    def opening(self) -> range:
        """The entries that WHEN fires."""
        return range(len(self.every(c.Do)) + len(self.every(c.Also)))

    @cached_property
    def reloads(self) -> range:
        return range(len(self.opening), len(self.opening) + len(self.every(c.Reload)))

    @cached_property
    def covers(self) -> frozenset[str]:
        """The rights that it sells against what it holds."""
        return frozenset(ticket.covered for ticket in self.tickets if ticket.covered)

    @cached_property
    def has_two_sides(self) -> bool:
        """Whether it opens both puts and calls, so that a ROLL with a ticket of one is about that side alone."""
        return {"C", "P"} <= {leg.right for x in self.opening for leg in self.tickets[x].legs}

    @cached_property
    def divides(self) -> bool:
        """Whether a ROLL may take one side out of an order that has both."""
        has_both = any({leg.right for leg in each.legs} == {"C", "P"} for each in self.tickets)
        return has_both and any(each.side for each in self.every(c.Roll))

    @cached_property
    def opens_covered(self) -> list[int]:
        """The covered tickets among those that WHEN fires."""
        return [each for each in self.opening if self.tickets[each].covered]

    @property
    def is_covered_by_an_option(self) -> bool:
        """As far as its tickets show. What it takes over from another Plan may be either."""
        bought = {leg.right for each in self.tickets if not each.covered for leg in each.legs if leg.side == "buy"}
        return "P" in self.covers or ("C" in bought and None not in bought)

    def buys_cover(self, ticket: Ticket) -> bool:
        return ticket.ratios == (1,) and (ticket.legs[0].right or "C") in self.covers

    @cached_property
    def repeat(self) -> c.Repeat:
        return self.one(c.Repeat) or c.Repeat(1)

    @cached_property
    def using(self) -> c.Using:
        return self.one(c.Using) or c.Using()

    @cached_property
    def expiry(self) -> Expiry | None:
        """The nearest one that it opens with."""
        if self.is_keeper:
            return self.using.dte
        first = self.tickets[0]
        own = (each for leg, each in zip(first.legs, first.expiries(self.using.dte), strict=True) if leg.right)
        return min(own, key=lambda each: each.days if each else -1, default=self.using.dte)

    @property
    def followers(self) -> list[str]:
        return [then.plan for then in self.every(c.Then)]

    @property
    def sequels(self) -> list[str]:
        return [on.plan for on in self.every(c.On)]


@frozen
class ViewDef(Definition):
    tokens: int | None = None


@frozen
class WakeDef(Definition):
    calls: str | None = None
    """The tier after FOR."""

    @property
    def per_day(self) -> int:
        return next((each.per_day for each in self.every(c.Attention) if each.per_day), WAKES_A_DAY)

    @property
    def priority(self) -> int:
        return next((each.priority for each in self.every(c.Attention) if each.priority is not None), 0)

    @property
    def cooldown(self) -> Duration | None:
        """As it is written."""
        return next((each.cooldown for each in self.every(c.Attention) if each.cooldown), None)


@frozen
class Unwake(Statement):
    name: str


@frozen
class GradeDef(Definition):
    subject: str
    over: c.Period | None = None
    fill: str | None = None


@frozen
class Import(Statement):
    names: tuple[str, ...]
    path: str


@frozen
class Pass(Statement):
    pass


@frozen
class Note(Statement):
    text: str


@frozen
class Remember(Statement):
    text: str


@frozen
class Forget(Statement):
    number: int


@frozen
class Confidence(Statement):
    value: Micro


@frozen
class Show(Statement):
    view: str


@frozen
class Close(Statement):
    plan: str
    position: int | None = None
    frac: Micro | None = None
    price: Price | None = None


@frozen
class Disarm(Statement):
    plan: str


@frozen
class StandDown(Statement):
    pass


@frozen
class Add(Statement):
    plan: str


@frozen
class Size(Statement):
    plan: str
    quantity: int


@frozen
class Next(Statement):
    delay: Duration


@frozen
class Escalate(Statement):
    cause: str
    text: str


@frozen
class Arm(Statement):
    plan: str


@frozen
class Brief(Statement):
    text: str
    flags: tuple[str, ...] = ()


@frozen
class Regime(Statement):
    values: tuple[tuple[str, str], ...]


@frozen
class Mandate(Statement):
    budget: Micro | None = None
    day_loss: Micro | None = None
    max_qty: int | None = None
    max_dte: int | None = None
    allow: tuple[str, ...] | None = None
    hours: tuple[int, int] | None = None


@frozen
class Coverage(Statement):
    symbols: tuple[str, ...]


@frozen
class Allocate(Statement):
    target: str
    risk: Micro


@frozen
class Fund(Statement):
    risk: Micro


@frozen
class Withdraw(Statement):
    risk: Micro


@frozen
class Pause(Statement):
    target: str | None = None


@frozen
class Resume(Statement):
    target: str | None = None


@frozen
class Flatten(Statement):
    target: str | None = None


@frozen
class Approve(Statement):
    proposal: int


@frozen
class Veto(Statement):
    proposal: int


@frozen
class Program:
    """A whole file or turn."""

    statements: tuple[Statement, ...] = ()
    using: c.Using | None = None
    """A USING before the first definition, which covers every Plan."""
    below: tuple[str, ...] = ()
    """Comments after the last statement."""

    @property
    def plans(self) -> list[PlanDef]:
        return [statement for statement in self.statements if isinstance(statement, PlanDef)]


ESCALATIONS = ("mandate-edge", "low-certainty", "regime-shift", "shock", "flagged")
WAKEABLE = ("strategist", "watcher")
FLAGS = ("fill", "stop", "tp", "exit", "shock", "refusal", "invalidate")
CUES = ("assigned", "called", "expired", "stop", "tp", "exit")
BY_LEAVE = ("secured", "covered", "calendars")
"""The instruments that a model may trade only where the owner's Mandate names them."""
INSTRUMENTS = ("long", "spreads", "shares", *BY_LEAVE)
FILL_MODELS = ("cross", "strict-cross", "next-quote", "mid")
BASELINES = ("null", "ungated", "hold", "no-watcher", "strategist-only")
DIMENSIONS = ("day", "weekday", "month", "hour", "book", "plan", "lineage", "tier")
