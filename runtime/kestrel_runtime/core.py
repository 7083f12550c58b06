"""The core: tape and turns go in, and records come out. It runs as far as it can, and never waits."""

from collections.abc import Iterable
from datetime import date
from enum import Enum, auto

from attrs import evolve, frozen

from kestrel_runtime import events as e
from kestrel_runtime.agenda import Rank
from kestrel_runtime.attention.seat import Call, Seat
from kestrel_runtime.attention.switchboard import Lookout
from kestrel_runtime.attention.wakes import Attention
from kestrel_runtime.desk import Desk
from kestrel_runtime.fills import SimulatedVenue
from kestrel_runtime.frames.journal import Journal
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.market.market import Market
from kestrel_runtime.plans import days, entries, exits, halts
from kestrel_runtime.spec import OWNER, Author, Manifest, PodSpec, Signature, Tier, Usage
from kestrel_runtime.state.model import Book, Envelope, Order, Plan, Pod, Position
from kestrel_runtime.turns import owner, proposals
from kestrel_runtime.turns.landing import land
from kestrel_runtime.turns.turn import Turn
from kestrel_runtime.units import HOUR, Ns

STRIDE = 2000
"""The most tasks that one call tends, so that its host can write, report and be interrupted."""


AFTER_ALL_WAKES = 10**12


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
class Retold:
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
    seat: Seat | None = None


class Core:
    def __init__(self, spec: PodSpec, tape: Manifest, first: Market | None = None) -> None:
        """`first` is the first day's market, where earlier days have warmed its series."""
        self.desk = Desk(spec, tape)
        self.desk.market = first or self.desk.market
        self.calls: dict[int, Call] = {}
        """What goes with each wake that has not yet landed."""
        self._journal: Journal | None = None
        self._attention = self._attend() if spec.mode == "sim" else None
        self._venue = SimulatedVenue(self.desk)
        self._replies: dict[int, Reply] = {}
        self._next: Batch | None = None
        self._day: date | None = None
        self._tape_ended = self._ended = False

    @property
    def pod(self) -> Pod:
        return self.desk.pod

    @property
    def due(self) -> Ns:
        """The moment of whatever comes next: after `Need.REPLY`, the landing that the core is waiting at."""
        task = self.desk.agenda.peek()
        return task.due if task and task.due is not None else self.desk.now

    def keep_journal(self) -> Journal:
        """A pod with no models keeps none unless it is asked to."""
        self._journal = self._journal or Journal(self.desk)
        return self._journal

    def _attend(self) -> Attention | None:
        return Attention(self.desk, self.keep_journal(), self._expect) if self.desk.spec.seats else None

    def take(self) -> list[e.Record]:
        """The records decided since the last call."""
        records, self.desk.outbox = self.desk.outbox, []
        return records

    def feed(self, batch: Batch | None) -> None:
        """Answer `Need.TAPE` with the next batch, or with None when there is no more."""
        self._next, self._tape_ended = batch, batch is None
        if batch is None:
            day = self.desk.market.session.day
            self._next = Batch(day, calendar.end_of(day), {}, {})

    def answer(self, reply: Reply) -> None:
        """Hand in a wake's turn. It may come at any time, and is admitted at its landing."""
        self._replies[reply.wake] = reply

    def act(self, author: Author, book: str | None, text: str, signature: Signature | None = None) -> None:
        """Land a turn that no wake asked for, at the moment where `advance` has paused."""
        land(Turn(self.desk, author, book), text)

    def retell(self, turns: Iterable[Retold]) -> None:
        """Land these turns where they fell in their instants, though nobody is woken."""
        for number, turn in enumerate(turns, AFTER_ALL_WAKES):
            book = self.pod.books[turn.book].number if turn.book else 0
            self.desk.agenda.add((Rank.TURN, book, number), turn, turn.ts)

    def chat(self, author: Author, book: str | None, tier: Tier, text: str) -> None:
        self.desk.emit(e.ChatSent(tier, text), self.pod.books.get(book or ""), author)

    def advance(self, until: Ns | None = None, stride: int = STRIDE) -> Need:
        agenda = self.desk.agenda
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
        market, waiting = self.desk.market, self._next
        if not self._day:
            return -1
        if waiting and waiting.day != market.session.day:
            return calendar.at(waiting.day) - 1
        return market.horizon.through

    def _load(self, batch: Batch) -> None:
        desk, self._next = self.desk, None
        today = calendar.session_by(batch.day)
        if today != desk.market.session:
            desk.market = desk.market_for(today, desk.market)
        if batch.day < self.pod.tape.days[0].day:  # it only warms the series
            desk.market.add(batch)
            return
        if today.day != self._day:
            self._day = today.day
            desk.agenda.new_day()
            desk.agenda.add((Rank.OPEN, 0, 0), Rank.OPEN, today.open)
            desk.agenda.add((Rank.CLOSE, 0, 0), Rank.CLOSE, today.end)
        loaded = desk.market.horizon.through
        desk.market.add(batch)
        desk.agenda.more_tape(loaded + 1)

    def _tend(self, subject: object) -> None:
        desk = self.desk
        match subject:
            case Order() if not desk.spec.account:
                self._venue.tend(subject)
            case Position():
                exits.tend(desk, subject)
            case Plan() if subject.ended_at is None:
                entries.tend(desk, subject)
                if subject.ended_at is not None and _leaves_the_close_unread(desk, subject):
                    self._wake_owner(subject.book, (owner.OPEN,))
            case Envelope():
                halts.tend(desk, subject)
            case Seat() | Lookout() if self._attention:
                self._attention.tend(subject)
            case Landing(seat=seat) if seat and self._attention:
                self._attention.land(seat, lambda: self._land(subject))
            case Landing():
                self._land(subject)
            case Retold(_, author, book, text, answers_chat):
                land(Turn(desk, author, book, answers_chat), text)
            case proposals.Expiry():
                proposals.expire(desk, subject)
            case Rank.OPEN:
                days.open_day(desk)
                self._wake_books()
            case Rank.CLOSE:
                days.close_day(desk)

    def _wake_books(self) -> None:
        first = self.desk.guidance.days == 1
        for book in self.pod.books.values():
            if book.spec.plans and (first or book.spec.rearm == "daily") and not self.desk.market.today.skipped:
                self._wake_owner(book, (owner.FIRST_OPEN if first else owner.OPEN,))

    def _wake_owner(self, book: Book, causes: tuple[str, ...]) -> None:
        desk, live = self.desk, tuple(each.name for each in book.plans.values())
        desk.emit(wake := e.Woke(desk.guidance.woken + 1, Tier.OWNER, causes, desk.now, live), book)
        self._await(Landing(wake, book))

    def _expect(self, wake: e.Woke, seat: Seat, call: Call) -> None:
        self.calls[wake.wake] = call
        self._await(Landing(wake, seat.book, seat))

    def _await(self, landing: Landing) -> None:
        key = (Rank.TURN, landing.book.number if landing.book else 0, landing.wake.wake)
        self.desk.agenda.add(key, landing, landing.wake.lands)

    def _land(self, landing: Landing) -> None:
        desk, wake, book = self.desk, landing.wake, landing.book
        reply = self._replies.pop(wake.wake)
        self.calls.pop(wake.wake, None)
        author = evolve(reply.author, tier=wake.tier)  # a reply cannot claim another tier's authority
        if reply.text is None:
            desk.emit(e.TurnFailed(wake.wake, reply.failure, reply.usage, reply.is_fault), book, author)
        else:
            answers_chat = landing.seat is not None and landing.seat.chatting
            land(Turn(desk, author, book.name if book else None, answers_chat), reply.text, wake.wake, reply.usage)
        if landing.seat and wake.reserve:
            cost = wake.reserve if reply.usage is None else landing.seat.spec.prices.of(reply.usage)
            desk.emit(e.Billed(wake.wake, cost), book, author)

    def _end(self) -> Need:
        if not self._ended:
            self._ended = True
            for plan in [plan for book in self.pod.books.values() for plan in book.plans.values()]:
                if not plan.positions:
                    entries.end(self.desk, plan)
            self.desk.emit(e.RunEnded())
        return Need.ENDED


def _leaves_the_close_unread(desk: Desk, plan: Plan) -> bool:
    """On daily data, a Plan that ends in the morning is armed again for that day's one instant."""
    market, spec = desk.market, plan.book.spec
    is_early = plan.armed_at < market.session.open <= desk.now < market.session.open + HOUR
    is_standing = plan.author == OWNER and bool(spec.plans) and spec.rearm == "daily"
    return is_early and is_standing and market.is_daily(plan.signal) and not market.today.skipped
