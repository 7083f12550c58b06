"""Today's market, as far as a pod needs it before it starts."""

from kestrel.pods.brokers import FEEDS
from kestrel_actors.feed.source import Source, as_ticks
from kestrel_runtime.base.units import Ns
from kestrel_runtime.lang.parse import reread
from kestrel_runtime.lang.triggers import terms
from kestrel_runtime.market import calendar
from kestrel_runtime.market.contracts import INDEXES, PRODUCTS
from kestrel_runtime.market.signal import PAST_DAYS
from kestrel_runtime.market.tick_log import Ticks
from kestrel_runtime.spec import Manifest, PodSpec, TapeDay

WARM_DAYS = 5


def expected(spec: PodSpec, feed: str, now: Ns) -> Manifest:
    symbols = tuple(sorted(spec.coverage))
    roots = {root for root, each in PRODUCTS.items() if each.underlying in symbols} | set(symbols)
    traded = tuple(each for each in symbols if each not in INDEXES)
    today = TapeDay(calendar.session_for(now).day, 0, "")
    return Manifest((today,), symbols, tuple(sorted(roots)), traded, start=now, not_live=FEEDS[feed].not_live)


def first_needed(spec: PodSpec, now: Ns) -> Ns:
    """History is of a week of minutes, or of as many days as a trigger looks back."""
    written = (each for book in spec.books for each in reread(book.plans).statements)
    lines = (line for each in written for line in getattr(each, "clauses", ()))
    read = (term for line in lines if (trigger := getattr(line, "trigger", None)) for term in terms(trigger))
    named = (x.window.count * (x.periods or 1) + 1 for x in read if x.window and x.window.in_days)
    return calendar.sessions_later(calendar.session_for(now).day, -min(max([WARM_DAYS, *named]), PAST_DAYS + 1)).open


async def history(source: Source, spec: PodSpec, now: Ns) -> Ticks:
    return as_ticks(await source.history(spec.coverage, first_needed(spec, now), now), now)
