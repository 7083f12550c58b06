"""Today's market, as far as a pod needs it before it starts."""

import re

from kestrel.pods.live import FEEDS
from kestrel_actors.live.source import Source, as_ticks
from kestrel_runtime.market import calendar
from kestrel_runtime.market.contracts import INDEXES, PRODUCTS
from kestrel_runtime.market.signal import PAST_DAYS
from kestrel_runtime.market.ticks import Ticks
from kestrel_runtime.spec import Manifest, PodSpec, TapeDay
from kestrel_runtime.units import Ns

WARM_DAYS = 5


def expected(spec: PodSpec, feed: str, now: Ns) -> Manifest:
    symbols = tuple(sorted(spec.coverage))
    roots = {root for root, each in PRODUCTS.items() if each.underlying in symbols} | set(symbols)
    traded = tuple(each for each in symbols if each not in INDEXES)
    today = TapeDay(calendar.session_for(now).day, 0, "")
    return Manifest((today,), symbols, tuple(sorted(roots)), traded, start=now, not_live=FEEDS[feed])


async def history(source: Source, spec: PodSpec, now: Ns) -> Ticks:
    """A week of minutes, or as many days as a Plan looks back."""
    named = (int(days) + 1 for book in spec.books for days in re.findall(r"\b(\d{1,4})d\b", book.plans))
    first = calendar.sessions_later(calendar.session_for(now).day, -min(max([WARM_DAYS, *named]), PAST_DAYS + 1))
    return as_ticks(await source.history(spec.coverage, first.open, now), now)
