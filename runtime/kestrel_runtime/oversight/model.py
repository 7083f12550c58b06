"""The oversight model: plain values, so that a terminal or a web page can draw it. Money is in dollars."""

from attrs import frozen

VERSION = 1


@frozen
class TimelineRow:
    """One thing that happened."""

    seq: int
    time: str
    book: str | None
    tier: str
    model: str | None
    kind: str
    """`thesis`, `action`, `fill`, `refusal`, `alert`, `escalation`, `proposal`, `chat`, `quiet` or `info`."""
    text: str
    detail: str = ""
    count: int = 1
    """How many like it came in a row."""


@frozen
class PositionView:
    plan: str
    qty: int
    instrument: str
    entry: float
    fair: float | None
    pnl: float | None
    orders: tuple[str, ...]


@frozen
class PlanView:
    name: str
    state: str
    budget: float
    tier: str
    trigger: str
    text: str


@frozen
class TierView:
    tier: str
    model: str
    thinking: bool


@frozen
class Mark:
    """A fill, on a chart."""

    at: float
    """As a fraction of the session."""
    is_entry: bool


@frozen
class Chart:
    symbol: str
    spot: float | None
    change: float | None
    """In percent, from the open."""
    prices: tuple[float | None, ...]
    """Evenly spaced from the open to now."""
    elapsed: float


@frozen
class Money:
    pnl: float | None
    """None while something that is held cannot be valued."""
    today: float | None
    used: float
    envelope: float
    entries: str
    """`open`, `paused`, `blocked` or `halted`."""


@frozen
class BookView:
    name: str
    symbol: str
    money: Money
    positions: tuple[PositionView, ...]
    plans: tuple[PlanView, ...]
    tiers: tuple[TierView, ...]
    alerts: int
    """Today's refusals and escalations."""
    thesis: TimelineRow | None
    marks: tuple[Mark, ...] = ()
    lines: tuple[TimelineRow, ...] = ()
    """Only for the Books that were asked for."""


@frozen
class ProposalView:
    number: int
    book: str | None
    tier: str
    text: str
    expires: str


@frozen
class Pace:
    state: str = "running"
    """`running`, `paused`, `waiting` for a model, or `ended`."""
    speed: int | None = None
    """Seconds of tape to a second. None is flat out."""
    replaying: bool = False


@frozen
class Oversight:
    name: str
    mode: str
    not_live: str
    day: str
    time: str
    data_age: float | None
    """Seconds since the latest price of the stalest covered symbol."""
    pace: Pace
    r: float
    money: Money
    model_dollars: float
    pm: TierView | None
    books: tuple[BookView, ...]
    charts: tuple[Chart, ...]
    proposals: tuple[ProposalView, ...]
    conversation: tuple[TimelineRow, ...]
    """The owner's acts and chat, the replies, and what concerns the whole Pod."""
    symbols: tuple[str, ...]
    blocks: tuple[str, ...] = ()
    """Why no entry may go out just now."""
    version: int = VERSION
