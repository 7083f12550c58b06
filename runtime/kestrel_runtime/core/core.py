"""The core: tape and turns go in, and records come out. It runs as far as it can, and never waits."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from datetime import date
from enum import Enum, auto
from typing import TYPE_CHECKING, TypeVar

from attrs import evolve, frozen

from kestrel_runtime.base.refusal import Refusal
from kestrel_runtime.base.units import HOUR, Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.core.news import NewsQueue, TimedNews
from kestrel_runtime.core.restore import restore
from kestrel_runtime.engine.agenda import Rank
from kestrel_runtime.engine.context import Context
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.market.market import Market
from kestrel_runtime.plans import days, exits, firing, halts, lifecycle
from kestrel_runtime.results.tally import Balance
from kestrel_runtime.spec import OWNER, Author, Manifest, PodSpec, Signature, Tier, Usage
from kestrel_runtime.state.guidance import Guidance
from kestrel_runtime.state.model import Book, Envelope, Order, Plan, Pod, Position
from kestrel_runtime.turns import opening_turn, proposals, sequels
from kestrel_runtime.turns.landing import land
from kestrel_runtime.turns.turn import Turn
from kestrel_runtime.venue.simulated_fills import SimulatedVenue
from kestrel_runtime.wakes.slot import Call, WakeSlot, WakeTrigger

if TYPE_CHECKING:  # a Pod with no models starts sooner without its Frames and wakes
    from kestrel_runtime.frames.memory import Memory
    from kestrel_runtime.wakes.scheduler import WakeScheduler

STRIDE = 2000
"""The most tasks that one call tends, so that its host can write, report and be interrupted."""
AFTER_ALL_WAKES = 10**12

T = TypeVar("T")


class Need(Enum):
    """Why `advance` came back."""

    NOTHING = auto()
    TAPE = auto()
    REPLY = auto()
    PAUSED = auto()
    ENDED = auto()


@frozen
class Reply:
    """A turn's text, or else why there is none."""

    wake: int
    author: Author
    text: str | None
    failure: str = ""
    usage: Usage | None = Usage()
    is_fault: bool = False


@frozen
class RecordedTurn:
    """A model's turn from another run, and when it landed."""

    ts: Ns
    author: Author
    book: str | None
    text: str
    answers_chat: bool = False


@frozen
class Landing:
    wake: e.Woke
    book: Book | None
    slot: WakeSlot | None = None


class Core:
    """Its public methods are the only way in.

    The live core overrides `_tend` and `_await`, and takes up a run through `_begin_day` and `_start_wakes`.
    """

    def __init__(self, spec: PodSpec, tape: Manifest, first: Market | None = None) -> None:
        """`first` is the first day's market, where earlier days have warmed its series."""
        self._ctx = Context(spec, tape)
        self._ctx.market = first or self._ctx.market
        self.calls: dict[int, Call] = {}
        """What goes with each wake that has not yet landed."""
        self._memory: Memory | None = None
        if spec.seats:
            from kestrel_runtime.frames import memory

            self._memory = memory.Memory(self._ctx)
        self._wakes: WakeScheduler | None = None
        self._venue = SimulatedVenue(self._ctx)
        self._replies: dict[int, Reply] = {}
        self._next: Batch | Market | None = None
        self._day: date | None = None
        self._tape_ended = self._ended = False
        if spec.mode == "sim":  # a live core does so once it has been restored
            self._start_wakes()

    @property
    def pod(self) -> Pod:
        return self._ctx.pod

    @property
    def guidance(self) -> Guidance:
        return self._ctx.guidance

    @property
    def market(self) -> Market:
        return self._ctx.market

    @property
    def now(self) -> Ns:
        return self._ctx.now

    @property
    def due(self) -> Ns:
        """The moment of whatever comes next: after `Need.REPLY`, the landing that the core is waiting at."""
        task = self._ctx.agenda.peek()
        return task.due if task and task.due is not None else self.now

    def attach(self, reader: Callable[[Context], T]) -> T:
        """Make one of the runtime's readers, an Inspector or a Scorer, which follows this core and emits nothing."""
        return reader(self._ctx)

    def listen(self, listener: Callable[[e.Record], None]) -> None:
        """It hears each record as it is applied, which is before it is written. So it must tell nobody."""
        self._ctx.listeners.append(listener)

    def restore(self, records: Iterable[e.Record], market: Market) -> None:
        """Have a sim with no models begin where these records leave off, with this as its first day's market."""
        restore(self._ctx, records)
        self._ctx.market = market

    def scratch(self) -> "Core":
        """A copy of the Pod at this moment, on which to try a turn. It shares the market, and cannot advance."""
        own, tape = self._ctx, self.pod.tape
        other = Core(own.spec.idle, tape, own.market)
        ctx, unchanging = other._ctx, {id(each): each for each in (own.spec, tape, *own.spec.books, Balance().holdings)}
        ctx.pod, ctx.guidance = deepcopy((own.pod, own.guidance), unchanging)
        ctx.spec, ctx.seq, ctx.agenda.now, ctx.outbox = own.spec, own.seq, own.now, []
        return other

    def take(self) -> list[e.Record]:
        """The records decided since the last call."""
        records, self._ctx.outbox = self._ctx.outbox, []
        return records

    def feed(self, batch: Batch | Market | None) -> None:
        """Answer `Need.TAPE` with the next batch, a whole day that other cores read too, or None at the end."""
        self._next, self._tape_ended = batch, batch is None
        if batch is None:
            day = self._ctx.market.session.day
            self._next = Batch(day, calendar.end_of(day), {}, {})

    def answer(self, reply: Reply) -> None:
        """Hand in a wake's turn. It may come at any time, and is admitted at its landing."""
        self._replies[reply.wake] = reply

    def act(self, author: Author, book: str | None, text: str, signature: Signature | None = None) -> None:
        """Land a turn that no wake asked for, at the moment where `advance` has paused."""
        land(Turn(self._ctx, author, book), text)

    def retell(self, turns: Iterable[RecordedTurn]) -> None:
        """Land these turns where they fell in their instants, though nobody is woken."""
        for number, turn in enumerate(turns, AFTER_ALL_WAKES):
            book = self.pod.books[turn.book].number if turn.book else 0
            self._ctx.agenda.add((Rank.TURN, book, number), turn, turn.ts)

    def expect_news(self, lines: Iterable[TimedNews]) -> None:
        """Have a sim hear each at its moment. They are in order, and are taken only as they are reached."""
        NewsQueue(self._ctx, lines).wait()

    def chat(self, author: Author, book: str | None, tier: Tier, text: str) -> None:
        self._ctx.emit(e.ChatSent(tier, text), self.pod.books.get(book or ""), author)

    def fire(self, plan: Plan, entry: int) -> Refusal | None:
        """Fire a Plan's entry whatever its trigger says. Only a scratch core may, since no Bus could replay it."""
        return firing.fire(self._ctx, plan, [entry], plan.rounds[0] if plan.rounds else None, OWNER)

    def advance(self, until: Ns | None = None, stride: int = STRIDE) -> Need:
        agenda = self._ctx.agenda
        for _ in range(stride):
            reach, task = self._reach(), agenda.peek()
            if task and task.due is not None and task.due <= (reach if until is None else min(reach, until)):
                if isinstance(task.subject, Landing) and task.subject.wake.wake not in self._replies:
                    return Need.REPLY
                agenda.run(self._tend)
            elif until is not None and until <= reach:
                agenda.now = max(agenda.now, until)
                return Need.PAUSED
            elif self._next:
                self._load(self._next)
            else:
                return self._end() if self._tape_ended else Need.TAPE
        return Need.NOTHING

    def _reach(self) -> Ns:
        """How far the core may run on the tape that it has loaded. Nothing arrives between one day and the next."""
        market, waiting = self._ctx.market, self._next
        if not self._day:
            return -1
        if waiting and waiting.day != market.session.day:
            return calendar.at(waiting.day) - 1
        return market.horizon.through

    def _load(self, batch: Batch | Market) -> None:
        ctx, self._next = self._ctx, None
        today = calendar.session_by(batch.day)
        if isinstance(batch, Market):
            ctx.market = batch
            self._begin_day(today.day, today.open, today.end)
            return
        if today != ctx.market.session:
            ctx.market = ctx.market_for(today, ctx.market)
        if batch.day < self.pod.tape.days[0].day:  # it only warms the series
            ctx.market.add(batch)
            return
        if today.day != self._day:
            self._begin_day(today.day, today.open, today.end)
        loaded = ctx.market.horizon.through
        ctx.market.add(batch)
        ctx.agenda.more_tape(loaded + 1)

    def _begin_day(self, day: date, opens: Ns | None, closes: Ns | None) -> None:
        """None is for an open or a close that a restarted run is already past."""
        self._day = day
        self._ctx.agenda.new_day()
        for rank, moment in ((Rank.OPEN, opens), (Rank.CLOSE, closes)):
            if moment is not None:
                self._ctx.agenda.add((rank, 0, 0), rank, moment)

    def _tend(self, subject: object) -> None:
        ctx = self._ctx
        match subject:
            case Order() if not ctx.spec.account:
                self._venue.tend(subject)
            case Position():
                exits.tend(ctx, subject)
            case Plan() if subject.ended_at is None:
                lifecycle.tend(ctx, subject)
                sequels.start_due(ctx, subject)
                if subject.ended_at is not None and _leaves_the_close_unread(ctx, subject):
                    self._wake_owner(subject.book, (opening_turn.OPEN,))
            case Envelope():
                halts.tend(ctx, subject)
            case WakeSlot() | WakeTrigger() if self._wakes:
                self._wakes.tend(subject)
            case Landing(slot=slot) if slot and self._wakes:
                self._wakes.land(slot, lambda: self._land(subject))
            case Landing():
                self._land(subject)
            case RecordedTurn(_, author, book, text, answers_chat):
                land(Turn(ctx, author, book, answers_chat), text)
            case NewsQueue():
                subject.tend()
            case proposals.Expiry():
                proposals.expire(ctx, subject)
            case Rank.OPEN:
                days.open_day(ctx)
                self._wake_books()
            case Rank.CLOSE:
                days.close_day(ctx)

    def _start_wakes(self) -> None:
        """From here on, events wake the models."""
        if self._memory:
            from kestrel_runtime.wakes import scheduler

            self._wakes = scheduler.WakeScheduler(self._ctx, self._memory, self._expect)

    def _wake_books(self) -> None:
        first = self.pod.days == 1
        for book in self.pod.books.values():
            if book.spec.plans and (first or book.spec.rearm == "daily") and not self._ctx.market.today.skipped:
                self._wake_owner(book, (opening_turn.FIRST_OPEN if first else opening_turn.OPEN,))

    def _wake_owner(self, book: Book, causes: tuple[str, ...]) -> None:
        ctx, live = self._ctx, tuple(each.name for each in book.plans.values())
        ctx.emit(wake := e.Woke(ctx.guidance.woken + 1, Tier.OWNER, causes, ctx.now, live), book)
        self._await(Landing(wake, book))

    def _expect(self, wake: e.Woke, slot: WakeSlot, call: Call) -> None:
        self.calls[wake.wake] = call
        self._await(Landing(wake, slot.book, slot))

    def _await(self, landing: Landing) -> None:
        """In a sim, a turn lands at its declared latency, whenever its reply comes."""
        key = (Rank.TURN, landing.book.number if landing.book else 0, landing.wake.wake)
        self._ctx.agenda.add(key, landing, landing.wake.lands)

    def _land(self, landing: Landing) -> None:
        ctx, wake, book = self._ctx, landing.wake, landing.book
        reply = self._replies.pop(wake.wake)
        self.calls.pop(wake.wake, None)
        author = evolve(reply.author, tier=wake.tier)  # a reply cannot claim another tier's authority
        if reply.text is None:
            ctx.emit(e.TurnFailed(wake.wake, reply.failure, reply.usage, reply.is_fault), book, author)
        else:
            is_review = landing.slot is not None and landing.slot.reviewing
            turn = Turn(ctx, author, book.name if book else None, bool(wake.for_chat), is_review=is_review)
            land(turn, reply.text, wake.wake, reply.usage)
        if landing.slot and wake.reserve:
            cost = wake.reserve if reply.usage is None else landing.slot.spec.prices.of(reply.usage)
            ctx.emit(e.Billed(wake.wake, cost), book, author)

    def _end(self) -> Need:
        if not self._ended:
            self._ended = True
            for plan in self.pod.live_plans:
                if not plan.positions:
                    lifecycle.end(self._ctx, plan)
            self._ctx.emit(e.RunEnded())
        return Need.ENDED


def _leaves_the_close_unread(ctx: Context, plan: Plan) -> bool:
    """On daily data, a Plan that ends in the morning is armed again for that day's one instant."""
    market, spec = ctx.market, plan.book.spec
    is_early = plan.armed_at < market.session.open <= ctx.now < market.session.open + HOUR
    is_rearmed_daily = plan.author == OWNER and bool(spec.plans) and spec.rearm == "daily"
    return is_early and is_rearmed_daily and market.is_daily(plan.signal) and not market.today.skipped
