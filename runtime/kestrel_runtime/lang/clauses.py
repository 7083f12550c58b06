"""The lines that stand under a PLAN, VIEW, WAKE or GRADE."""

from datetime import date

from attrs import field, frozen

from kestrel_runtime.base.units import Micro, Usd
from kestrel_runtime.lang.errors import Place
from kestrel_runtime.lang.tickets import Price, Ticket
from kestrel_runtime.lang.triggers import Amount, Duration, Expiry, Trigger


@frozen(kw_only=True)
class Line:
    """Anything that is one line of text, with the comments above and beside it."""

    above: tuple[str, ...] = field(default=(), repr=False)
    beside: str | None = field(default=None, repr=False)
    place: Place = field(default=Place(), eq=False, repr=False)


class Clause(Line):
    __slots__ = ()


@frozen
class Using(Clause):
    signal: str | None = None
    exec: str | None = None
    dte: Expiry | None = None


@frozen
class When(Clause):
    trigger: Trigger


@frozen
class Do(Clause):
    ticket: Ticket


@frozen
class Also(Clause):
    ticket: Ticket


@frozen
class Reload(Clause):
    trigger: Trigger | None
    ticket: Ticket


@frozen
class TakeProfit(Clause):
    gain: Amount
    """With no unit, it is the price itself."""
    frac: Micro | None = None
    on: str | None = None
    """`debit` or `credit`, where it is only for a position that was entered for one."""
    price: Price | None = None


@frozen
class Stop(Clause):
    percent: Micro
    trail: bool = False
    after_gain: Micro | None = None
    after_tp: bool = False
    held: Duration | None = None
    at: Usd | None = None
    """A price, in place of the percent."""
    on: str | None = None


@frozen
class Exit(Clause):
    trigger: Trigger
    frac: Micro | None = None
    price: Price | None = None


@frozen
class Roll(Clause):
    trigger: Trigger
    ticket: Ticket | None = None
    """Without one, it sends the ticket that opened the position again."""
    out: int | None = None
    """The new expiry is the first that is so many days after the one held. 0 is `same expiry`."""
    for_credit: bool = False
    most: int = 1

    @property
    def side(self) -> str | None:
        """`C` or `P`, where its ticket has nothing else."""
        rights = {leg.right for leg in self.ticket.legs} if self.ticket else set()
        return rights.pop() if len(rights) == 1 else None


@frozen
class Invalidate(Clause):
    trigger: Trigger


@frozen
class CancelIf(Clause):
    trigger: Trigger


@frozen
class Repeat(Clause):
    entries: int
    after_stop: bool = False
    every: Duration | None = None
    """From one entry to the next."""
    wait: Duration | None = None
    """From going flat to the next entry."""


@frozen
class Then(Clause):
    plan: str


@frozen
class On(Clause):
    cue: str
    plan: str


@frozen
class Pane(Clause):
    name: str
    bar: Duration | None = None
    last: int | None = None
    dte: int | None = None
    width: int | None = None
    series: str | None = None


@frozen
class Deliver(Clause):
    view: str
    keyframe: bool = False


@frozen
class Attention(Clause):
    priority: int | None = None
    per_day: int | None = None
    cooldown: Duration | None = None


@frozen
class Versus(Clause):
    baseline: str


@frozen
class By(Clause):
    dimensions: tuple[str, ...]


@frozen
class Period:
    first: date
    last: date
