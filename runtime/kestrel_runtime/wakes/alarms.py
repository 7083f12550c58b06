"""A trigger that reads only the clock and its Book's facts needs no price, so its WAKE comes on time on any tape."""

from functools import lru_cache

import numpy as np
from attrs import evolve

from kestrel_runtime.base.units import MINUTE, Ns
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.curve import Array
from kestrel_runtime.market.signal import Instants, Signal
from kestrel_runtime.plans import triggers
from kestrel_runtime.plans.trigger_terms import Scope
from kestrel_runtime.state.model import Book, Plan


class _Unpriced(Scope):
    """Its instants are the day's minutes, and the moments at which the Book's facts changed."""

    signal: Signal = None  # type: ignore[assignment]


@lru_cache(maxsize=4096)
def reads_facts(trigger: t.Trigger) -> bool:
    return any(True for _ in t.terms(trigger))


def alarms(trigger: t.Trigger, scope: Scope) -> list[Ns]:
    """The moments of the day at which it becomes true, if the facts stay as they are now.

    Those from before a Plan that it names was armed again have been dealt with, and are left out.
    """
    if not reads_facts(trigger):
        return [start for start, _ in windows(trigger, scope)]
    moments, true, since = _truth(trigger, scope)
    return list(moments[true & ~np.append(False, true[:-1]) & (moments >= since)].tolist())


def ended_at(trigger: t.Trigger, book: Book) -> Ns | None:
    """Where it reads nothing but Plans that have all ended: when the last did."""
    if not all(isinstance(each, t.Flag | t.Compare) for each in t.leaves(trigger)):
        return None
    plans = [book.latest.get(term.plan or "") for term in t.terms(trigger)]
    ends = [each.ended_at for each in plans if each and each.ended_at]
    return max(ends) if len(ends) == len(plans) else None


def windows(clock: t.Trigger, scope: Scope) -> list[tuple[Ns, Ns]]:
    """When a trigger that reads only the clock becomes true today, and when it stops."""

    def find() -> list[tuple[Ns, Ns]]:
        moments, true, _ = _truth(clock, scope)
        edges = np.append(moments, scope.market.session.close)[np.diff(true, prepend=False, append=False)].tolist()
        return list(zip(edges[::2], edges[1::2], strict=True))

    return scope.market.shared(("windows", clock), find)


def is_true_at(trigger: t.Trigger, scope: Scope, moment: Ns) -> bool:
    moments, true, _ = _truth(trigger, scope)
    return bool(true[moments <= moment][-1:].any())


def _changes(trigger: t.Trigger, book: Book, plans: list[Plan]) -> set[Ns]:
    """When a fact changed, and when each `held` or `within` has passed since."""
    tallies = [book.tally, *(each.tally for each in plans)] if reads_facts(trigger) else []
    changes = {each.since for tally in tallies for each in tally.history}
    for plan in plans:
        changes.update(filter(None, (plan.armed_at, plan.filled_at, plan.ended_at)))
        changes.update(each.fired_at for each in plan.rounds[:1])
    windows = {each.window.ns for each in t.walk(trigger) if isinstance(each, t.Held | t.Within)}
    return changes | {each + window for each in changes for window in windows}


def _replaced(trigger: t.Trigger, scope: Scope) -> tuple[Ns, list[Plan]]:
    """When a Plan that it names was last armed again today, or else 0, and the Plans that were then replaced."""
    book, found = scope.book, list[tuple[Ns, Plan]]()
    for plan in _named(trigger, book):
        if plan.armed_at > scope.market.session.open:
            older = (each for each in reversed(book.pod.plans.values()) if each.id < plan.id and each.book is book)
            if old := next((each for each in older if each.name == plan.name), None):
                found.append((plan.armed_at, old))
    last = max((moment for moment, _ in found), default=0)
    return last, [old for moment, old in found if moment == last]


def _named(trigger: t.Trigger, book: Book) -> list[Plan]:
    return [book.latest[term.plan] for term in t.terms(trigger) if term.plan in book.latest]


def _truth(trigger: t.Trigger, scope: Scope) -> tuple[Ints, Array, Ns]:
    """The moments at which it may change, whether it is true from each, and the last arming that changed its past."""
    today, book, (armed_at, replaced) = scope.market.session, scope.book, _replaced(trigger, scope)
    changes = [each for each in _changes(trigger, book, [*_named(trigger, book), *replaced]) if each > today.open]
    named = t.named_minutes(trigger)
    # Two times that are a minute apart need a moment between them at which it is false.
    between = (calendar.at(today.day, each) + MINUTE // 2 for each in named if each + 1 in named)
    changes += [each for each in between if today.open < each < today.close]
    moments = np.union1d(np.arange(today.open, today.close, MINUTE), np.array(changes, np.int64))
    true = _read(trigger, scope, moments)
    if replaced:  # arming a name again starts its facts afresh, which may be what makes the trigger true
        then = evolve(book, latest=book.latest | {each.name: each for each in replaced})
        before = int(moments.searchsorted(armed_at))
        true[:before] = _read(trigger, scope._replace(book=then), moments[:before])
    return moments, true, armed_at


def _read(trigger: t.Trigger, scope: Scope, moments: Ints) -> Array:
    own, count = _Unpriced(*scope), len(moments)
    own.signal = Signal(scope.market.session)
    # Each is read just after its moment, so that `time > 10:00` comes at 10:00.
    own.signal.extend(Instants(moments + 1, np.zeros(count, np.int64), *np.zeros((7, count))))
    true: Array = triggers.truth(trigger, own)(0, count) == triggers.TRUE
    own.signal.release()
    return true
