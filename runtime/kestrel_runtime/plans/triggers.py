"""Reading a trigger, in three truth values, over a stretch of the signal's instants at a time."""

import operator
from collections.abc import Callable, Hashable
from functools import lru_cache, partial, reduce
from math import inf
from typing import Any

import numpy as np

from kestrel_runtime.base.units import MINUTE, Ns
from kestrel_runtime.engine.agenda import Condition, Tripwire, highest
from kestrel_runtime.engine.context import FACTS, Context
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.measures import shared
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.curve import NO_TIMES, Array
from kestrel_runtime.market.signal import Reader, Signal, previous, remembered, running
from kestrel_runtime.plans import operands, overnight_terms, position_terms, set_times
from kestrel_runtime.plans.trigger_terms import Scope, series

# In this order AND is the least, OR is the greatest, and NOT is a reflection.
FALSE, UNKNOWN, TRUE = 0, 1, 2

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}
PHASE = 30 * MINUTE


def holds(ctx: Context, key: Hashable, trigger: t.Trigger, scope: Scope, newly: bool = False) -> bool:
    """Whether now is one of the signal's instants and the trigger is true at it; with `newly`, not at the last."""
    trigger = set_times.unspent(trigger, scope.market.session, scope.acted)
    sources, key = _sources(trigger), (key, trigger)  # a split rewrites it
    if t.Source.BOOK in sources:
        ctx.agenda.follow((FACTS, scope.book.name))
        key = (key, scope.book.revision)
    if t.Source.POSITION in sources:
        round, position = scope.round, scope.position
        key = (
            key,
            (round.number, round.filled_at, bool(round.levels)) if round else None,
            position.id if position else None,
        )
        for name in _read_from_fills(trigger):
            key = (key, position_terms.standing(name, scope.plan, position))
            if name in position_terms.OF_THE_PLAN:
                ctx.agenda.follow((FACTS, scope.book.name))
    return ctx.agenda.holds(key, lambda: _watch(trigger, scope, ctx.now, newly))


def stands(trigger: t.Trigger, scope: Scope, moment: Ns) -> bool:
    """Whether the trigger was true at the signal's latest instant."""
    return _latest_truth(trigger, scope, moment) == TRUE


def came_true(trigger: t.Trigger, scope: Scope, after: Ns, through: Ns) -> bool:
    """Whether it became true at any of the signal's instants in that span."""
    first, end = scope.signal.rows.ts.searchsorted([after, through], "right").tolist()
    if first >= end:
        return False
    return bool(_rises(trigger, scope, truth(trigger, scope))(first, end).any())


def _rises(trigger: t.Trigger, scope: Scope, read: Reader) -> Reader:
    """Where it becomes true. On a coarse tape two of its times may be at one instant and the next, and each counts."""
    signal, today = scope.signal, scope.market.session
    untimed = truth(set_times.unspent(trigger, today, today.close), scope) if set_times.has_times(trigger) else None

    def compute(start: int, end: int) -> Array:
        is_new = previous(read)(start, end) != TRUE
        if untimed:
            is_new |= set_times.follow_a_time(trigger, signal, start, end) & (untimed(start, end) != TRUE)
        rises: Array = is_new & (read(start, end) == TRUE)
        return rises

    return compute


def is_unknown(trigger: t.Trigger, scope: Scope, moment: Ns) -> bool:
    return _latest_truth(trigger, scope, moment) == UNKNOWN


def unknown_terms(trigger: t.Trigger, scope: Scope, moment: Ns) -> list[t.Term]:
    return [each for each in dict.fromkeys(t.terms(trigger)) if latest(t.Series(each), scope, moment) is None]


def _latest_truth(trigger: t.Trigger, scope: Scope, moment: Ns) -> int:
    count = int(scope.signal.rows.ts.searchsorted(moment, "right"))
    trigger = set_times.unspent(trigger, scope.market.session, scope.acted)
    return int(truth(trigger, scope)(count - 1, count)[0]) if count else FALSE


def latest(operand: t.Operand, scope: Scope, moment: Ns) -> int | None:
    """Its value at the signal's latest instant."""
    count = int(scope.signal.rows.ts.searchsorted(moment, "right"))
    value = operands.values(operand, partial(_today, scope))(count - 1, count)[0] if count else np.nan
    return None if np.isnan(value) else int(value)


@lru_cache(maxsize=16384)
def _sources(trigger: t.Trigger) -> frozenset[t.Source]:
    return frozenset(t.meaning(term).source for term in t.terms(trigger))


@lru_cache(maxsize=16384)
def _read_from_fills(trigger: t.Trigger) -> tuple[str, ...]:
    own = t.position_names(trigger)
    return tuple(dict.fromkeys(name for name in own if name not in ("entry", "peak", "trough", "dte")))


def _reader(trigger: t.Trigger, scope: Scope) -> Reader:
    """A Book's positions share one reading of its facts, for as long as those stand."""
    if t.Source.BOOK not in _sources(trigger) or t.Source.POSITION in _sources(trigger):
        return truth(trigger, scope)
    key = (trigger, scope.book.token, scope.root, scope.dte)
    return scope.signal.shared(key, lambda: truth(trigger, scope), scope.book.revision)


def _watch(trigger: t.Trigger, scope: Scope, since: Ns, newly: bool) -> Condition:
    read = _reader(trigger, scope)
    hits: Reader = _rises(trigger, scope, read) if newly else lambda start, end: read(start, end) == TRUE

    def scan(after: Ns, stride: int) -> tuple[Ns, Ints]:
        times = scope.signal.rows.ts
        start = int(times.searchsorted(after, "right"))
        end = min(start + stride, len(times))
        through = int(times[end - 1]) if end < len(times) else scope.market.horizon.through
        return through, times[start:end][hits(start, end)] if start < end else NO_TIMES

    return Condition(scope.market.horizon, scan, since, lambda: _tripwire(trigger, scope))


def _tripwire(trigger: t.Trigger, scope: Scope) -> Tripwire:
    """A fixed level that must be reached for the trigger to be true; without one, any new instant."""
    if not (compare := _needed(trigger)):
        instants = scope.market.interval(scope.symbol)
        return Tripwire(scope.symbol, lambda since: -inf if instants.is_still(since - 1) else inf)
    (read, level), sign = sides(compare, scope), _lean(compare)

    def gauge(since: Ns) -> float:
        times = scope.signal.rows.ts
        if not len(times) or times[-1] < since:
            return -inf
        return highest(sign * read(int(times.searchsorted(since)), len(times)))

    name = (scope.symbol, compare.left, shared(compare.left, compare.right), sign)
    return Tripwire(name, gauge, sign * float(level(0, 1)[0]))


def _needed(trigger: t.Trigger) -> t.Compare | None:
    match trigger:
        case t.Compare(_, _, t.Amount()) if _sources(trigger) == {t.Source.SIGNAL}:
            return trigger
        case t.Held(inner):
            return _needed(inner)
        case t.And(parts):
            return next(filter(None, map(_needed, parts)), None)
    return None


def truth(trigger: t.Trigger, scope: Scope) -> Reader:
    signal = scope.signal
    match trigger:
        case t.And(parts) | t.Or(parts):
            readers = [truth(part, scope) for part in parts]
            combine = np.minimum if isinstance(trigger, t.And) else np.maximum
            return lambda start, end: reduce(combine, (read(start, end) for read in readers))
        case t.Not(inner):
            read = truth(inner, scope)
            return lambda start, end: TRUE - read(start, end)
        case t.Held(inner, window) | t.Within(inner, window):
            over = _held if isinstance(trigger, t.Held) else _within
            if _sources(inner) & {t.Source.BOOK, t.Source.POSITION}:
                return remembered(over(signal, truth(inner, scope), window.ns))
            return signal.shared((trigger, scope.root, scope.dte), lambda: over(signal, truth(inner, scope), window.ns))
        case t.Compare() if t.Source.BOOK in _sources(trigger) and any(map(t.reads_another_position, t.terms(trigger))):
            return _of_any_position(trigger, scope)
        case t.Compare():
            return _comparison(trigger, scope)
        case t.Flag(term):
            flag = series(scope, term)
            return lambda start, end: _compared(operator.gt, flag(start, end), 0)
        case t.At():
            return lambda start, end: set_times.is_at(trigger, signal, start, end).astype(np.int8) * TRUE
        case _:
            test = by_the_clock(trigger, signal.session)
            return lambda start, end: test(signal.rows.ts[start:end]).astype(np.int8) * TRUE


def sides(compare: t.Compare, scope: Scope) -> tuple[Reader, Reader]:
    if isinstance(compare.left, t.Series) and isinstance(compare.right, t.Percentile):
        return series(scope, compare.left.term), series(scope, compare.left.term, compare.right.rank)
    return operands.alike(compare.left, compare.right, partial(_today, scope), _lean(compare), -_lean(compare))


def _today(scope: Scope, term: t.Term, lean: int) -> Reader:
    return series(scope, term, lean=lean)


def _lean(compare: t.Compare) -> int:
    return 1 if compare.op in (">", ">=", "crosses above") else -1


def _compared(op: Callable[[Any, Any], Any], left: Array, right: Array | int) -> Array:
    result: Array = op(left, right).view(np.int8) * TRUE + np.isnan(left - right).view(np.int8)
    return result


def _comparison(compare: t.Compare, scope: Scope) -> Reader:
    left, right = sides(compare, scope)
    if op := COMPARISONS.get(compare.op):
        return lambda start, end: _compared(op, left(start, end), right(start, end))
    now, before = (operator.gt, operator.le) if compare.op == "crosses above" else (operator.lt, operator.ge)

    def crosses(start: int, end: int) -> Array:
        level, was, earlier = right(start, end), previous(left)(start, end), previous(right)(start, end)
        if not start and overnight_terms.spans_nights(compare, scope):
            was[0], earlier[0] = overnight_terms.sides(compare, scope)
        came_from = _compared(before, was, np.where(np.isnan(earlier), level, earlier))
        result: Array = np.minimum(_compared(now, left(start, end), level), came_from)
        return result

    return crosses


def _of_any_position(compare: t.Compare, scope: Scope) -> Reader:
    """What goes by its entry price is read from its latest fill, since that price was another before."""
    terms = list(filter(t.reads_another_position, t.terms(compare)))
    is_priced = any(each.name in position_terms.FROM_ITS_PRICE for each in terms)
    readers = [
        (each.added_at if is_priced else each.opened_at or 0, _comparison(compare, scope._replace(other=each)))
        for each in position_terms.named_by(scope.book, terms)
    ]

    def compute(start: int, end: int) -> Array:
        times = scope.signal.rows.ts[start:end]
        truths = (np.where(times >= since, read(start, end), FALSE) for since, read in readers)
        return reduce(np.maximum, truths, np.full(end - start, FALSE)).astype(np.int8)

    return compute


def _latest(inner: Reader, test: Callable[[Array], Array]) -> Reader:
    """The index of the last instant whose truth passed the test; -1 before there is one."""
    return running(np.maximum, lambda start, end: np.where(test(inner(start, end)), np.arange(start, end), -1), -1)


def _held(signal: Signal, inner: Reader, window: Ns) -> Reader:
    last_false, last_doubt = _latest(inner, lambda each: each == FALSE), _latest(inner, lambda each: each != TRUE)

    def compute(start: int, end: int) -> Array:
        edge = signal.edge(window, start, end)
        held, broken = last_doubt(start, end) < edge, last_false(start, end) >= np.maximum(edge, 0)
        return np.where(held, TRUE, np.where(broken, FALSE, UNKNOWN)).astype(np.int8)

    return compute


def _within(signal: Signal, inner: Reader, window: Ns) -> Reader:
    last_true, last_unknown = _latest(inner, lambda each: each == TRUE), _latest(inner, lambda each: each == UNKNOWN)

    def compute(start: int, end: int) -> Array:
        first = signal.first_inside(window, start, end)
        unseen = (signal.edge(window, start, end) < 0) | signal.too_short(window, start, end)
        seen, doubt = last_true(start, end) >= first, (last_unknown(start, end) >= first) | unseen
        return np.where(seen, TRUE, np.where(doubt, UNKNOWN, FALSE)).astype(np.int8)

    return compute


def by_the_clock(
    trigger: t.TimeIs | t.DayIs | t.BeforeClose | t.Phase, today: calendar.Session
) -> Callable[[Ints], Array]:
    match trigger:
        case t.TimeIs(op, minute):
            moment = calendar.at(today.day, minute)
            return lambda times: COMPARISONS[op](times, moment)
        case t.DayIs(days):
            return lambda times: np.full(len(times), t.WEEKDAYS[today.day.weekday()] in days)
        case t.BeforeClose(minutes):
            return lambda times: times >= today.close - minutes * MINUTE
        case t.Phase(name):
            edges = np.array([today.open + PHASE, today.close - PHASE])
            return lambda times: edges.searchsorted(times, "right") == t.PHASES.index(name)
