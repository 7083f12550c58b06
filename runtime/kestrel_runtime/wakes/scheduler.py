"""The core's side of the tiers: it hears every event, wakes seats, and lands their turns."""

from collections.abc import Callable, Sequence

from kestrel_runtime.base.units import MINUTE, Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import Context
from kestrel_runtime.frames.journal import Journal
from kestrel_runtime.lang.triggers import Amount, Compare, Series, Term
from kestrel_runtime.plans import triggers
from kestrel_runtime.spec import Tier
from kestrel_runtime.wakes import issue
from kestrel_runtime.wakes.event_causes import inform
from kestrel_runtime.wakes.follow_up import follow_up
from kestrel_runtime.wakes.routing import WakeSlots, WakeTrigger, plain_cause
from kestrel_runtime.wakes.slot import Call, WakeSlot
from kestrel_runtime.wakes.trigger_causes import look_out

HAS_A_PRICE = Compare(Series(Term("spot")), ">", Amount(0))
LOOK_EVERY = 5 * MINUTE


class WakeScheduler:
    def __init__(self, ctx: Context, journal: Journal, expect: Callable[[e.Woke, WakeSlot, Call], None]) -> None:
        self._ctx, self._journal, self._expect = ctx, journal, expect
        self._board = WakeSlots(ctx)
        self._landing: list[e.Record] | None = None
        ctx.listeners.append(self._hear)

    def tend(self, subject: WakeSlot | WakeTrigger) -> None:
        if not self._ctx.in_session() or (self._ctx.market.today.skipped and not self._ctx.pod.open_positions):
            return
        if isinstance(subject, WakeSlot):
            self._tend_seat(subject)
        else:
            look_out(self._board, subject)

    def resume(self, today: Sequence[e.Record]) -> None:
        """After a restart, whoever has answered today's open is not woken for it again. Each manager looks at once."""
        opening = {each.event.wake for each in today if isinstance(each.event, e.Woke) and "open" in each.event.causes}
        answered = {
            (x.book, x.authored_by.tier) for x in today if isinstance(x.event, e.TurnLanded) and x.event.wake in opening
        }
        for place, seat in self._board.seats.items():
            seat.opened = seat.tier == Tier.WATCHER or place in answered
            seat.next_look = self._ctx.now if seat.book else None
        for record in today:
            if (lookout := self._board.lookouts.get(record.book or "")) and isinstance(record.event, e.Shocked):
                lookout.shocked_at[record.event.symbol] = record.ts
            elif lookout and isinstance(record.event, e.PlanInvalidated):
                lookout.breaks.append(record.ts)
        self.look_again()

    def look_again(self) -> None:
        for subject in (*self._board.lookouts.values(), *self._board.seats.values()):
            self._board.due(subject)  # type: ignore[arg-type]

    def land(self, seat: WakeSlot, carry_out: Callable[[], None]) -> None:
        records: list[e.Record] = []
        self._landing = records
        carry_out()
        self._landing, seat.waiting_on = None, None
        if isinstance(landed := records[0].event, e.TurnLanded):
            issue.remember(seat, landed.text)
            follow_up(self._board, seat, records)
        else:
            seat.forget()  # nobody knows what it read
        self._board.due(seat)
        self._ctx.agenda.announce(issue.BILLS)

    def _hear(self, record: e.Record) -> None:
        if self._landing is not None:
            self._landing.append(record)
        if not isinstance(record.event, e.DayOpened):
            inform(self._board, record, self._landing is not None)
            return
        for lookout in self._board.lookouts.values():
            lookout.flagged, lookout.breaks = [], []
            self._board.due(lookout)
        for seat in self._board.seats.values():
            seat.forget()
            seat.pending = [each for each in seat.pending if each.name == "chat"]
            seat.opened, seat.next_look = seat.tier == Tier.WATCHER, None
            self._board.due(seat)

    def _tend_seat(self, seat: WakeSlot) -> None:
        ctx = self._ctx
        # The open waits for the first price, since a Frame without one gives nothing to decide on.
        if not seat.opened and triggers.holds(ctx, "open", HAS_A_PRICE, self._board.scope(seat.book)):
            seat.opened = True
            seat.add(plain_cause("open", "the open"))
        if seat.waiting_on is not None or not seat.opened:
            return
        every = self._cadence(seat)
        seat.next_look = every and (seat.next_look or ctx.now + every)
        ready = [cause for cause in seat.pending if ctx.agenda.reached(cause.not_before)]
        if ctx.agenda.reached(seat.next_look) and not ready and self._has_news(seat):
            seat.add(plain_cause("look", "look"))
        elif not ready:
            return
        causes, seat.next_look = seat.take_causes(ready), every and ctx.now + every
        left = len(seat.pending)
        if called := issue.call(ctx, self._journal, seat, causes):
            seat.waiting_on = called[0].wake
            self._expect(called[0], seat, called[1])
        if len(seat.pending) == left:
            self._board.due(seat)

    def _has_news(self, seat: WakeSlot) -> bool:
        """A look at a tape that has not moved since the last Frame waits until it does."""
        scope = self._board.scope(seat.book)
        before, by_now = scope.signal.rows.ts.searchsorted([seat.shown_at, self._ctx.now], "right")
        return bool(by_now > before) or triggers.holds(self._ctx, "news", HAS_A_PRICE, scope)

    def _cadence(self, seat: WakeSlot) -> Ns | None:
        if seat.book is None:
            return seat.spec.every
        if seat is not self._board.manager(seat.book) or not seat.book.plans:
            return None
        return self._board.seats.get((seat.name, Tier.WATCHER), seat).spec.every or LOOK_EVERY
