"""One `[[tape]]` of a pod file."""

from datetime import date
from pathlib import Path

from attrs import field, frozen

from kestrel_runtime.units import Ns, Usd

SYNTHETIC_DAYS = ("trend", "range", "fakeout", "shock", "gap")
STAMPS, DATE_ORDERS = ("start", "end"), ("month-first", "day-first", "year-first")

# What Kestrel calls a column, and what files call it.
COLUMNS = {
    "ts": ("ts", "timestamp", "datetime", "date_time", "time", "quote_ts", "quote_time", "quote_datetime"),
    "date": ("date", "day", "quote_date"),
    "symbol": ("symbol", "ticker", "sym"),
    "bid": ("bid", "bid_price"),
    "ask": ("ask", "ask_price"),
    "bid_size": ("bid_size", "bidsize"),
    "ask_size": ("ask_size", "asksize"),
    "last": ("last", "price"),
    "volume": ("volume", "size"),
    "spot": ("spot", "underlying_price"),
    "spot_ts": ("spot_ts", "underlying_timestamp"),
    "expiry": ("expiry", "expiration", "expiration_date"),
    "type": ("type", "right", "option_type"),
    "strike": ("strike", "strike_price"),
    "open": ("open",),
    "high": ("high",),
    "low": ("low",),
    "close": ("close",),
}


@frozen
class FileSource:
    folder: Path
    path: str
    symbol: str | None = None
    timezone: str | None = None
    columns: dict[str, str] = field(factory=dict)
    bar: Ns | None = None
    stamp: str | None = None
    """Whether a bar's stamp is its `start` or its `end`."""
    settle: dict[date, Usd] = field(factory=dict)
    dates: str | None = None
    size: int | None = None
    """The size of every quote, in a file that shows none."""


@frozen
class SyntheticSource:
    kind: str
    seed: int = 0
    symbol: str = "SPY"


Source = FileSource | SyntheticSource


@frozen
class Days:
    """Which days of the tape a run takes."""

    start: date | None = None
    end: date | None = None
    skip: frozenset[date] = frozenset()

    def __contains__(self, day: date) -> bool:
        return (self.start or day) <= day <= (self.end or day) and day not in self.skip
