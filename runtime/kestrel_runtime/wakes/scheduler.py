"""The core's side of the tiers: it hears every event, wakes slots, and lands their turns."""

from collections.abc import Callable, Sequence

from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import Context
from kestrel_runtime.frames.compose import Composer
from kestrel_runtime.frames.memory import Memory
from kestrel_runtime.frames.system_prompts import LOOK_EVERY
from kestrel_runtime.lang.triggers import Amount, Compare, Series, Term
from kestrel_runtime.plans import triggers
from kestrel_runtime.spec import Tier
from kestrel_runtime.state.guidance import OUTSIDE_CAUSES
from kestrel_runtime.wakes import issue
from kestrel_runtime.wakes.allowances import is_routine, kept_from
from kestrel_runtime.wakes.event_causes import inform
from kestrel_runtime.wakes.follow_up import follow_up
from kestrel_runtime.wakes.routing import WakeRoutes, plain_cause
from kestrel_runtime.wakes.slot import Call, Cause, WakeSlot, WakeTrigger
from kestrel_runtime.wakes.trigger_causes import tend_triggers
from kestrel_runtime.wakes.undelivered import answered, ask_again, ask_once_more, report_undelivered, unreviewed

HAS_A_PRICE = Compare(Series(Term("spot")), ">", Amount(0))
REVIEW = "the day is over: REMEMBER what a later day should know, FORGET what no longer holds, or PASS"


class WakeScheduler:
    def __init__(self, ctx: Context, memory: Memory, expect: Callable[[e.Woke, WakeSlot, Call], None]) -> None:
        self._ctx, self._composer, self._expect = ctx, Composer(ctx, memory), expect
        self._routes = WakeRoutes(ctx)
        self._landing: list[e.Record] | None = None
        ctx.listeners.append(self._hear)

    def tend(self, subject: WakeSlot | WakeTrigger) -> None:
        if isinstance(subject, WakeSlot) and subject.closed:
            self._tend_after_the_close(subject)
            return
        if not self._ctx.in_session() or (self._ctx.market.today.skipped and not self._ctx.pod.open_positions):
            return
        if isinstance(subject, WakeSlot):
            self._tend_slot(subject)
        else:
            tend_triggers(self._routes, subject)

    def resume(self, today: Sequence[e.Record]) -> None:
        """After a restart, whoever has answered today's open is not woken for it again. Each manager looks at once."""
        self._recall_notices(today)
        opened = answered(today, "open")
        for place, slot in self._routes.slots.items():
            slot.opened = slot.tier == Tier.WATCHER or place in opened
            slot.next_look = self._ctx.now if slot.book else None
        for record in today:
            if (trigger := self._routes.triggers.get(record.book or "")) and isinstance(record.event, e.Shocked):
                trigger.shocked_at[record.event.symbol] = record.ts
            elif trigger and isinstance(record.event, e.PlanInvalidated):
                trigger.breaks.append(record.ts)
            elif trigger and isinstance(record.event, e.WakeFired):
                trigger.calls += is_routine(trigger.book, record.authored_by.tier, record.event.calls)
        ask_again(self._routes, today)
        if any(isinstance(each.event, e.DayClosed) for each in today):
            self._close(today)
        self.look_again()

    def resume_later(self, last_day: Sequence[e.Record]) -> None:
        """After a restart on a later day, it is too late for that day's review."""
        self._recall_notices(last_day)
        for slot in unreviewed(self._routes, last_day):
            self._routes.tell_asker(slot, slot.tier, "the Pod was stopped before its last day could be reviewed")

    def _recall_notices(self, day: Sequence[e.Record]) -> None:
        self._routes.notified.update({(x.book, x.event): x.ts for x in day if isinstance(x.event, e.Notified)})

    def look_again(self) -> None:
        for subject in (*self._routes.triggers.values(), *self._routes.slots.values()):
            self._routes.due(subject)  # type: ignore[arg-type]

    def land(self, slot: WakeSlot, carry_out: Callable[[], None]) -> None:
        records: list[e.Record] = []
        self._landing = records
        carry_out()
        self._landing, slot.waiting_on = None, None
        if isinstance(landed := records[0].event, e.TurnLanded):
            issue.count_turn(slot, landed.text)
            follow_up(self._routes, slot, records)
        else:
            slot.forget()  # nobody knows what it read
            ask_once_more(self._routes, slot)
        self._routes.due(slot)
        self._ctx.agenda.announce(issue.BILLS)

    def _hear(self, record: e.Record) -> None:
        if self._landing is not None:
            self._landing.append(record)
        if isinstance(record.event, e.DayOpened):
            self._open()
        elif isinstance(record.event, e.DayClosed):
            self._close()
        else:
            inform(self._routes, record, self._landing is not None)

    def _open(self) -> None:
        self._routes.notified.clear()
        for trigger in self._routes.triggers.values():
            trigger.flagged, trigger.breaks, trigger.calls, trigger.stuck = [], [], 0, set()
            self._routes.due(trigger)
        for slot in self._routes.slots.values():
            slot.forget()
            slot.pending = [each for each in slot.pending if each.name == "chat"]
            slot.opened, slot.next_look = slot.tier == Tier.WATCHER, None
            slot.closed, slot.let_go, slot.asked_look = False, 0, None
            self._routes.due(slot)

    def _close(self, today: Sequence[e.Record] = ()) -> None:
        """`today` is what came before a restart."""
        for slot in () if self._ctx.market.today.skipped else unreviewed(self._routes, today):
            slot.pending.append(plain_cause("review", REVIEW))
        for slot in self._routes.slots.values():
            slot.closed = True
            self._routes.due(slot)

    def _tend_after_the_close(self, slot: WakeSlot) -> None:
        """Only a review is called for, with its own second tries and looks."""
        if slot.waiting_on is not None:
            return
        report_undelivered(self._routes, slot)
        wanted = ("retry", "show") if slot.reviewing and (slot.retries or slot.looks) else ()
        if causes := [each for each in slot.pending if each.name in ("review", *wanted)]:
            slot.retries, slot.looks = (slot.retries, slot.looks) if wanted else (0, 0)
            slot.chatting, slot.reviewing = False, True
        slot.pending = [each for each in slot.pending if each.name == "chat"]
        if causes:
            self._call(slot, causes)

    def _call(self, slot: WakeSlot, causes: list[Cause]) -> None:
        kept = sum(kept_from(self._routes, slot.book)) if slot.book and slot.tier == Tier.STRATEGIST else 0
        if called := issue.call(self._ctx, self._composer, slot, causes, kept):
            slot.waiting_on, slot.sent = called[0].wake, causes
            self._expect(called[0], slot, called[1])

    def _tend_slot(self, slot: WakeSlot) -> None:
        ctx = self._ctx
        # The open waits for the first price, since a Frame without one gives nothing to decide on.
        if not slot.opened and triggers.holds(ctx, "open", HAS_A_PRICE, self._routes.scope(slot.book)):
            slot.opened = True
            slot.add(plain_cause("open", "the open"))
        if slot.waiting_on is not None or not slot.opened:
            return
        self._limit_outside_causes(slot)
        every = self._cadence(slot)
        slot.next_look = slot.asked_look or (every and (slot.next_look or ctx.now + every))
        ready = [cause for cause in slot.pending if ctx.agenda.reached(cause.not_before)]
        if ctx.agenda.reached(slot.next_look) and not ready and self._has_moved(slot):
            slot.add(plain_cause("look", "look"))
        elif not ready:
            return
        causes, slot.next_look = slot.take_causes(ready), every and ctx.now + every
        slot.asked_look = slot.asked_look if (slot.asked_look or 0) > ctx.now else None
        left, slot.reviewing = len(slot.pending), False
        self._call(slot, causes)
        if len(slot.pending) == left:
            self._routes.due(slot)

    def _limit_outside_causes(self, slot: WakeSlot) -> None:
        most, used = slot.spec.wakes_per_day, self._ctx.guidance.of(slot.name).seats[slot.tier].from_outside
        for cause in [x for x in slot.pending if x.name in OUTSIDE_CAUSES and len(used[x.name]) >= most]:
            slot.pending.remove(cause)
            whose = f"{slot.name}'s {slot.tier}" if slot.book else "the pm"
            reason = f"`{cause.name}` has woken {whose} its wakes_per_day of {most}, so more waits for another wake"
            self._routes.tell_asker(slot, cause.asked_by or slot.tier, reason)

    def _has_moved(self, slot: WakeSlot) -> bool:
        """A look at a tape that has not moved since the last Frame waits until it does."""
        scope = self._routes.scope(slot.book)
        before, by_now = scope.signal.rows.ts.searchsorted([slot.shown_at, self._ctx.now], "right")
        return bool(by_now > before) or triggers.holds(self._ctx, "moved", HAS_A_PRICE, scope)

    def _cadence(self, slot: WakeSlot) -> Ns | None:
        if slot.book is None:
            return slot.spec.every
        if slot is not self._routes.manager(slot.book) or not slot.book.plans:
            return None
        return self._routes.slots.get((slot.name, Tier.WATCHER), slot).spec.every or LOOK_EVERY
