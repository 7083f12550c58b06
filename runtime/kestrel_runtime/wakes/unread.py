"""Why a WAKE that needs a price could not be read, so that its author is not left waiting on it."""

from collections.abc import Iterator
from functools import lru_cache, partial

from kestrel_runtime.base.units import MINUTE, Ns, span
from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import Context
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.explain_triggers import plural
from kestrel_runtime.lang.print_triggers import show_term
from kestrel_runtime.market import calendar
from kestrel_runtime.market.signal import SHORTEST_WINDOW
from kestrel_runtime.market.studies import bars_needed
from kestrel_runtime.plans import set_times, triggers
from kestrel_runtime.plans.trigger_terms import Scope
from kestrel_runtime.spec import Tier
from kestrel_runtime.state.guidance import StandingWake
from kestrel_runtime.wakes.alarms import reads_facts, windows

UNKNOWN_FOR = 30 * MINUTE
"""Many terms take a while to warm up."""


def notices(ctx: Context, scope: Scope, author: Tier, wake: StandingWake) -> Iterator[e.Notified]:
    name, trigger, since = wake.definition.name, wake.definition.trigger, max(wake.written_at, ctx.market.session.open)
    check_at = max(since, _all_due(trigger, ctx.market.session)) + UNKNOWN_FOR
    if (
        ctx.agenda.reached(check_at)
        and ctx.now == check_at
        and (triggers.is_unknown(trigger, scope, ctx.now) or _lacks_a_term(trigger, scope, ctx.now))
    ):
        yield _notice(author, wake, scope, ctx.now)
    clocks = () if ctx.market.is_daily(scope.symbol) else _clocks(trigger)  # a daily price is yet to come
    if missed := [start for clock in clocks if (start := _first_missed(ctx, scope, clock, since))]:
        reason = f"WAKE {name} was not read at {calendar.clock(min(missed))[:5]}, since the tape had no new price then"
        hint = "Later times that it misses today get no notice. A WAKE that reads only the clock needs no price."
        yield e.Notified(author, "wake_withheld", reason, hint)


def from_the_start(ctx: Context, scope: Scope, author: Tier, wake: StandingWake) -> Iterator[e.Notified]:
    """Where it is plain already that waiting will not help."""
    trigger, now = wake.definition.trigger, ctx.now
    if t.needs_a_price(trigger) and now < ctx.market.session.close and _lacks_a_term(trigger, scope, now):
        yield _notice(author, wake, scope, now)


def _lacks_a_term(trigger: t.Trigger, scope: Scope, now: Ns) -> bool:
    """Whatever the rest of it says for now."""
    suspects = (each for each in t.terms(trigger) if _why_never(each, scope, now))
    has_begun = bool(scope.signal.rows.ts.searchsorted(now, "right"))
    return has_begun and any(triggers.latest(t.Series(each), scope, now) is None for each in suspects)


def _notice(author: Tier, wake: StandingWake, scope: Scope, now: Ns) -> e.Notified:
    reason = (
        f"the trigger of WAKE {wake.definition.name} cannot be read: {_unknown(wake.definition.trigger, scope, now)}"
    )
    return e.Notified(
        author, "unknown_trigger", reason, "Unknown never fires. The WAKE stands, and is read as soon as it can be."
    )


@lru_cache(maxsize=4096)
def _all_due(trigger: t.Trigger, today: calendar.Session) -> Ns:
    return max((_due(each, today) for each in t.terms(trigger)), default=0)


def _due(term: t.Term, today: calendar.Session) -> Ns:
    """When it should first be known, if it names that time itself."""
    if term.as_at:
        return calendar.at(today.day, term.as_at)
    window = term.ago or (term.window if term.name.startswith("or-") else None)
    return today.open + window.ns if window and not window.in_days else 0


def _unknown(trigger: t.Trigger, scope: Scope, now: Ns) -> str:
    said = [f"{show_term(term)} {_why(term, scope, now)}" for term in triggers.unknown_terms(trigger, scope, now)]
    return ", and ".join(said) or "a part of it is unknown"


def _why(term: t.Term, scope: Scope, now: Ns) -> str:
    for_now = f"needs {plural(bars_needed(term), 'bar')}" if t.meaning(term).is_study else "is unknown"
    return _why_never(term, scope, now) or for_now


def _why_never(term: t.Term, scope: Scope, now: Ns) -> str | None:
    step = scope.market.interval(term.symbol or scope.symbol).known(now) or 0
    if any(each and not each.in_days and each.ns < SHORTEST_WINDOW * step for each in (term.window, term.ago)):
        return f"is too short for a tape that has a price only every {span(step)}"
    if term.name.startswith("prev-"):
        return "is unknown all day, since the tape lacks the close of the day before"
    return None


@lru_cache(maxsize=4096)
def _clocks(trigger: t.Trigger, outer: tuple[t.Trigger, ...] = ()) -> tuple[t.Trigger, ...]:
    """The times that it names: for each way in which it can be true, all that reads only the clock."""
    match trigger:
        case _ if not reads_facts(trigger):
            return (t.And((*outer, trigger)) if outer else trigger,)
        case t.And(parts):
            own = (*outer, *(each for each in parts if not reads_facts(each)))
            return tuple(dict.fromkeys(x for each in parts if each not in own for x in _clocks(each, own)))
        case t.Or(parts):
            return tuple(dict.fromkeys(x for each in parts for x in _clocks(each, outer)))
        case t.Held(inner) | t.Within(inner):
            return _clocks(inner, outer)
    return (t.And(outer),) if outer else ()


def _first_missed(ctx: Context, scope: Scope, clock: t.Trigger, since: Ns) -> Ns | None:
    """The start of the first window of the clock that has ended since then, with no instant in it."""
    spans, last = windows(clock, scope), ctx.market.session.close - 1
    for (start, end), following in zip(spans, [*(each for each, _ in spans[1:]), last], strict=False):
        if not ctx.agenda.reached(min(end, last)):  # so that the wait is read from no later row
            return None
        # Every WAKE is read again whenever one is due, and a window that is over does not change.
        key = clock, scope.symbol, start
        lapses = scope.market.shared(("lapses", key), partial(_lapses, scope, clock, start, end))
        if not ctx.agenda.reached(end := min(lapses, following)):
            return None
        if end > since and not scope.market.shared(("met", key), partial(_is_met, scope, clock, start, end)):
            return start
    return None


def _lapses(scope: Scope, clock: t.Trigger, start: Ns, end: Ns) -> Ns:
    """An `at` waits past its minute for an instant."""
    if not set_times.has_times(clock):
        return end
    rows = scope.signal.rows
    first = int(rows.ts.searchsorted(start))
    # Before the day's first instant, the interval that it will bring is not known.
    wait = set_times.longest_wait(rows.interval[first - 1]) if first else max(set_times.WAITS)
    return max(end, start + int(wait) + 1)


def _is_met(scope: Scope, clock: t.Trigger, start: Ns, end: Ns) -> bool:
    first, stop = scope.signal.rows.ts.searchsorted([start, end]).tolist()
    return first < stop and bool((triggers.truth(clock, scope)(first, stop) == triggers.TRUE).any())
