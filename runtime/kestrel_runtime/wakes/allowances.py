"""How often WAKEs may call in a day."""

from kestrel_runtime.base.units import Ns
from kestrel_runtime.spec import Tier
from kestrel_runtime.state.guidance import StandingWake
from kestrel_runtime.state.model import Book
from kestrel_runtime.wakes.alarms import alarms, ended_at
from kestrel_runtime.wakes.routing import WakeRoutes

ROUTINE_WAKES = 400
"""The most times a day that models' WAKEs call whoever takes the Watcher's wakes: about one a minute."""


def is_routine(book: Book, author: Tier, called: Tier | None) -> bool:
    """Whether a model's WAKE calls the frequent tier. A model can lift its own BUDGET, and no cap stops a free one."""
    return author != Tier.OWNER and called == (Tier.STRATEGIST if book.spec.strategist_only else Tier.WATCHER)


def used_up(routes: WakeRoutes, book: Book, author: Tier, wake: StandingWake, due: Ns | None = None) -> str | None:
    """Why it may not call, now or when it is put off to."""
    if not (called := book.spec.called(author, wake.definition.calls)):
        return "the Book has no Strategist"
    if wake.fired >= (most := wake.definition.per_day):
        return f"its BUDGET of {most} a day is used"
    if is_routine(book, author, called) and routes.triggers[book.name].calls >= ROUTINE_WAKES:
        return f"models' WAKEs have called the {called} {ROUTINE_WAKES} times today"
    if not _is_own(book, author, wake):
        return None
    most, notes = routes.slots[book.name, called].spec.wakes_per_day, routes.ctx.guidance.of(book.name)
    if notes.shares_a_call(due or routes.ctx.now, wake.from_chat, routes.ctx.now):
        return None
    if not (left := notes.wakes_left(most)):
        return f"the Strategist's wakes_per_day of {most} are used"
    timed, above = kept_from(routes, book, wake.definition.priority, not wake.definition.terms)
    kept = f"what is left of the Strategist's wakes_per_day of {most} is kept for"
    if left <= timed:
        return f"{kept} WAKEs that read only the clock"
    if left > timed + above:
        return None
    alerts = _alerts_above(routes, book, wake.definition.priority)
    return f"{kept} WAKEs of a higher PRIORITY" + (f", such as {alerts[0]}" if alerts else "")


def kept_from(routes: WakeRoutes, book: Book, priority: int = 0, is_timed: bool = False) -> tuple[int, int]:
    """The calls that such a WAKE must leave for those that read only the clock, and for those of a higher PRIORITY.

    A trigger that chatters must not use up the call that was set for 14:40, nor a timetable every alert.
    """
    most, _, for_the_clock = _calls(routes, book)
    timed, above = 0, len(_alerts_above(routes, book, priority))
    if not is_timed:
        timed = min(for_the_clock, _timed_calls_to_come(routes, book, priority))
    above += max(0, _timed_calls_to_come(routes, book, priority + 1) - timed)
    return timed, min(-(-most // 4), above)


def overbooked(routes: WakeRoutes, book: Book, author: Tier, wake: StandingWake) -> str | None:
    """Where this one, with the others that read only the clock, names more times than there are calls."""
    if not _is_own(book, author, wake):
        return None
    if wake.definition.terms:
        return _displaced(routes, book, wake)
    times, (_, left, kept) = _timed_calls_to_come(routes, book), _calls(routes, book)
    if times > left:
        return f"WAKEs name {times} more times today, and may call at only the first {left}"
    if times > kept and _alerts_above(routes, book, -1):
        return f"WAKEs name {times} more times today, and other WAKEs may use up the calls for all but {kept}"
    return None


def _displaced(routes: WakeRoutes, book: Book, wake: StandingWake) -> str | None:
    """Where the call that is kept for this alert comes out of those that were set for a time."""
    _, left, _ = _calls(routes, book)
    lower = _timed_calls_to_come(routes, book) - _timed_calls_to_come(routes, book, wake.definition.priority)
    room = max(0, left - kept_from(routes, book)[1])
    if lower <= room:
        return None
    return f"the calls that are kept for a high PRIORITY may leave {room} for the {lower} times that other WAKEs name"


def _calls(routes: WakeRoutes, book: Book) -> tuple[int, int, int]:
    """The Strategist's for the day, those that are left, and the most that may still be kept for the clock."""
    most, notes = routes.slots[book.name, Tier.STRATEGIST].spec.wakes_per_day, routes.ctx.guidance.of(book.name)
    return most, notes.wakes_left(most), max(0, most // 2 - notes.timed_wakes)


def _is_own(book: Book, author: Tier, wake: StandingWake) -> bool:
    """Whether it counts against the Strategist's wakes_per_day."""
    called = book.spec.called(author, wake.definition.calls)
    return called == Tier.STRATEGIST and author != Tier.WATCHER and not book.spec.strategist_only


def _alerts_above(routes: WakeRoutes, book: Book, priority: int) -> list[str]:
    """Those that have yet to call today, and still may."""
    own = (x for (author, _), x in routes.ctx.guidance.of(book.name).wakes.items() if _is_own(book, author, x))
    waiting = (x.definition for x in own if x.definition.terms and x.definition.priority > priority and not x.fired)
    return [each.name for each in waiting if not ended_at(each.trigger, book)]


def _timed_calls_to_come(routes: WakeRoutes, book: Book, least_priority: int = 0) -> int:
    now, scope, times = routes.ctx.now, routes.scope(book), set[Ns]()
    for (author, _), wake in routes.ctx.guidance.of(book.name).wakes.items():
        if _is_own(book, author, wake) and not wake.definition.terms and wake.definition.priority >= least_priority:
            ahead = [each for each in alarms(wake.definition.trigger, scope) if each >= now and each != wake.fired_at]
            times.update(ahead[: max(0, wake.definition.per_day - wake.fired)])
    return len(times)
