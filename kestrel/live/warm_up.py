"""Today's market, as far as a pod needs it before it starts."""

from kestrel.pods.brokers import FEEDS
from kestrel_actors.feed.source import Source, as_ticks
from kestrel_runtime.base.units import MINUTE, Ns
from kestrel_runtime.lang.parse import reread
from kestrel_runtime.lang.statements import Definition
from kestrel_runtime.lang.triggers import Term, present
from kestrel_runtime.market import calendar, studies
from kestrel_runtime.market.contracts import INDEXES, PRODUCTS
from kestrel_runtime.market.signal import PAST_DAYS
from kestrel_runtime.market.tick_log import Ticks
from kestrel_runtime.spec import Manifest, PodSpec, TapeDay

WARM_DAYS, MOST_DAYS = 5, 300
SETTLES_AFTER = 8
"""Times its periods. By then a smoothed study is within a thousandth of what a chart shows."""


def expected(spec: PodSpec, feed: str, now: Ns) -> Manifest:
    symbols = tuple(sorted(spec.coverage))
    roots = {root for root, each in PRODUCTS.items() if each.underlying in symbols} | set(symbols)
    traded = tuple(each for each in symbols if each not in INDEXES)
    today = TapeDay(calendar.session_for(now).day, 0, "")
    return Manifest((today,), symbols, tuple(sorted(roots)), traded, start=now, not_live=FEEDS[feed].not_live)


def first_needed(spec: PodSpec, now: Ns) -> Ns:
    """History is of a week of minutes, or of as many days as a trigger looks back."""
    written = (each for book in spec.books for each in reread(book.plans).statements)
    read = (term for each in written if isinstance(each, Definition) for _, term in each.terms)
    days = max([WARM_DAYS, *map(_days_needed, read)])
    return calendar.sessions_later(calendar.session_for(now).day, -min(days, MOST_DAYS)).open


def _days_needed(term: Term) -> int:
    if term.ago and term.ago.in_days:
        return term.ago.count + 1 + _days_needed(present(term))
    if not (bar := term.window) or not (bar.in_days or term.periods):
        return 0
    count = studies.bars_needed(term) * (SETTLES_AFTER if studies.is_smoothed(term) else 1)
    if bar.in_days:
        return count * bar.count + 1
    a_day = -(-390 * MINUTE // bar.ns)
    return min(-(-count // a_day), PAST_DAYS) + 1


async def history(source: Source, spec: PodSpec, now: Ns) -> Ticks:
    return as_ticks(await source.history(spec.coverage, first_needed(spec, now), now), now)
