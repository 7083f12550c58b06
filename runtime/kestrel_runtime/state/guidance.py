"""What a Book's agents have said and been asked. It guides turns and authorises nothing, so admission never sees it."""

from collections import defaultdict
from datetime import date

from attrs import define, field, frozen

from kestrel_runtime.base.units import Micro, Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.parse import first_statement
from kestrel_runtime.spec import Author, Tier
from kestrel_runtime.state.proposal_stage import moved

BUILT_IN_VIEWS = ("default", "zoom-1m", "overview", "chain")
NOTE_LENGTH, BRIEF_LENGTH, REPLY_LENGTH = 300, 1000, 2000
"""How many characters another reader is shown."""
NOTEBOOK_NOTES, NOTICES_KEPT = 12, 8
OUTSIDE_CAUSES = ("news", "pm")
"""Nobody in the Book controls how often these come, so each has a daily limit."""


@frozen
class Proposal:
    book: str | None
    author: Author
    text: str
    expires: Ns


@define
class Voice:
    """One turn's author, and how sure it said it was."""

    author: Author
    confidence: Micro | None = None
    day: int = 0
    """Of the run."""


@define
class StandingWake:
    definition: s.WakeDef
    written_at: Ns = 0
    from_chat: bool = False
    """A reply to chat wrote it, so its calls have only a reply's authority."""
    fired: int = 0
    """Today, since it was last written."""
    fired_at: Ns | None = None
    called_at: Ns | None = None
    """Later than `fired_at` where a cooldown put it off."""
    called_before: Ns | None = None
    fired_earlier: Ns = 0
    """When it last fired before today."""

    @property
    def cooldown(self) -> Ns | None:
        """As it is written."""
        return written.ns if (written := self.definition.cooldown) else None


@frozen
class Remembered:
    text: str
    voice: Voice


@define
class Seat:
    """What one tier keeps from turn to turn."""

    notebook: dict[int, Remembered] = field(factory=dict)
    last_note: int = 0
    notices: dict[str, e.Record] = field(factory=dict)
    """By their words. They stay until it has answered a Frame that came after them."""
    woken_at: int = 0
    """The `seq` of its latest wake."""
    for_chat: bool = False
    """Of its latest wake."""
    from_outside: defaultdict[str, list[Ns]] = field(factory=lambda: defaultdict(list))
    """When each of OUTSIDE_CAUSES has woken it today."""

    def notify(self, words: str, record: e.Record) -> None:
        earlier = [each for each in self.notices.items() if each[0] != words]
        self.notices = dict([*earlier, (words, record)][-NOTICES_KEPT:])


@define
class Notes:
    regime: dict[str, str] = field(factory=dict)
    regime_by: dict[str, Voice] = field(factory=dict)
    briefs: dict[Tier, tuple[s.Brief, Voice]] = field(factory=dict)
    views: dict[str, s.ViewDef] = field(factory=dict)
    wakes: dict[tuple[Tier, str], StandingWake] = field(factory=dict)
    seats: defaultdict[Tier, Seat] = field(factory=lambda: defaultdict(Seat))
    escalations: list[Ns] = field(factory=list)
    """When today's rationed ones are due."""
    flag_calls: list[Ns] = field(factory=list)
    """The same, of those that are not rationed."""
    own_wakes: int = 0
    """How often today the Strategist's WAKEs, and the owner's, have called the Strategist."""
    timed_wakes: int = 0
    """Those of them that read only the clock."""
    on_the_way: set[tuple[Ns, bool]] = field(factory=set)
    """Those that have yet to arrive, by when they are due and whether they follow from chat."""

    def shares_a_call(self, due: Ns, from_chat: bool, now: Ns) -> bool:
        return any(max(when, now) == due and chat == from_chat for when, chat in self.on_the_way)

    def wakes_left(self, most: int) -> int:
        return max(0, most - self.own_wakes)

    @property
    def view_names(self) -> tuple[str, ...]:
        return *BUILT_IN_VIEWS, *self.views

    @property
    def flags(self) -> set[str]:
        return {flag for brief, _ in self.briefs.values() for flag in brief.flags}


def is_rationed(cause: str, by: Tier) -> bool:
    """The ration disciplines a Watcher, and a Strategist whose Plans keep dying as they are armed."""
    return by == Tier.WATCHER or cause == "regime-shift"


@define
class Guidance:
    books: dict[str | None, Notes] = field(factory=dict)
    proposals: dict[int, Proposal] = field(factory=dict)
    voice: Voice = field(factory=lambda: Voice(Author(Tier.OWNER)))
    """Of the latest turn."""
    proposed: int = 0
    woken: int = 0
    days: list[date] = field(factory=list)

    def of(self, book: str | None) -> Notes:
        return self.books.get(book) or self.books.setdefault(book, Notes())

    def apply(self, record: e.Record) -> None:
        match record.event:
            case e.Woke(wake, tier, causes):
                self.woken = wake
                if tier != Tier.OWNER:
                    seat = self.of(record.book).seats[tier]
                    seat.woken_at, seat.for_chat = record.seq, bool(record.event.for_chat)
                    for cause in set(causes) & set(OUTSIDE_CAUSES):
                        seat.from_outside[cause].append(record.ts)
                if tier == Tier.STRATEGIST:
                    _arrive(self.of(record.book), record.ts, bool(record.event.for_chat))
            case e.TurnLanded():
                self.voice = Voice(record.authored_by, day=len(self.days))
                if own := self.of(record.book).seats.get(record.authored_by.tier):
                    own.notices = {words: x for words, x in own.notices.items() if x.seq > own.woken_at}
            case e.Notified(tier, _, reason, hint):
                self.of(record.book).seats[tier].notify(f"{reason}. {hint}".strip(), record)
            case e.WakeDropped(tier, causes, _, reason):
                self.of(record.book).seats[tier].notify(
                    f"you were not called for {', '.join(causes)}: {reason}", record
                )
            case e.Said(text):
                self._hear(self.of(record.book), first_statement(text), record.ts)
            case e.RegimeSet(values):
                self.of(record.book).regime.update(values)
                self.of(record.book).regime_by.update((axis, self.voice) for axis, _ in values)
            case e.Proposed(proposal, text, expires):
                self.proposals[proposal] = Proposal(record.book, record.authored_by, text, expires)
                self.proposed = proposal
            case e.Decided(proposal, outcome):
                moved(e.Stage.PENDING, outcome)
                del self.proposals[proposal]
            case e.WakeFired() as fired:
                _count(self.of(record.book), record, fired)
            case e.Escalated() as escalated:
                _escalated(self.of(record.book), record, escalated)
            case e.DayOpened(day):
                self.days.append(day)
                for notes in self.books.values():
                    _start_day(notes)

    def _hear(self, notes: Notes, statement: s.Statement, now: Ns) -> None:
        tier = self.voice.author.tier
        match statement:
            case s.Confidence(value):
                self.voice.confidence = value
            case s.Brief():
                notes.briefs[tier] = (statement, self.voice)
            case s.ViewDef(name):
                notes.views[name] = statement
            case s.WakeDef(name):  # it keeps its cooldown, or writing it again would be a way round that
                standing = notes.wakes.setdefault((tier, name), StandingWake(statement))
                if (standing.called_at or 0) > now and standing.definition.trigger != statement.trigger:
                    standing.called_at = standing.called_before  # the call that is put off was for another trigger
                standing.definition, standing.fired = statement, 0
                standing.from_chat = tier != Tier.OWNER and notes.seats[tier].for_chat
                standing.written_at = now - (tier == Tier.OWNER)  # the owner's lands in the instant of the open
            case s.Unwake(name):
                for key in removable(notes, tier, name):
                    del notes.wakes[key]
            case s.Remember(text):
                seat = notes.seats[tier]
                seat.last_note += 1
                seat.notebook[seat.last_note] = Remembered(text, self.voice)
            case s.Forget(number):
                del notes.seats[tier].notebook[number]


def removable(notes: Notes, tier: Tier, name: str) -> list[tuple[Tier, str]]:
    """A model removes its own WAKE, and the owner anyone's."""
    return [key for key in notes.wakes if key[1] == name and tier in (key[0], Tier.OWNER)]


def _count(notes: Notes, record: e.Record, fired: e.WakeFired) -> None:
    tier = record.authored_by.tier
    standing = notes.wakes[tier, fired.name]
    standing.fired_at = record.ts
    if fired.calls:
        standing.called_before = standing.called_at
        standing.fired, standing.called_at = standing.fired + 1, fired.due or record.ts
        call = fired.due or record.ts, standing.from_chat
        if fired.calls == Tier.STRATEGIST and tier != Tier.WATCHER and not notes.shares_a_call(*call, record.ts):
            notes.on_the_way.add(call)
            notes.own_wakes += 1
            notes.timed_wakes += not standing.definition.terms


def _arrive(notes: Notes, now: Ns, for_chat: bool) -> None:
    notes.on_the_way = {(due, chat) for due, chat in notes.on_the_way if chat != for_chat or due > now}


def _escalated(notes: Notes, record: e.Record, event: e.Escalated) -> None:
    tier, due = record.authored_by.tier, event.due or record.ts
    if event.withheld:
        if tier != Tier.RUNTIME:
            notes.seats[tier].notify(f"your escalation ({event.cause}) was withheld, as {event.withheld}", record)
    elif is_rationed(event.cause, tier):
        notes.escalations = sorted({*notes.escalations, due})
    elif (event.cause, tier) == ("flagged", Tier.RUNTIME):
        notes.flag_calls = sorted({*notes.flag_calls, due})


def _start_day(notes: Notes) -> None:
    notes.escalations, notes.flag_calls, notes.own_wakes, notes.timed_wakes = [], [], 0, 0
    notes.on_the_way = set()
    notes.wakes = {
        key: StandingWake(each.definition, from_chat=each.from_chat, fired_earlier=each.fired_at or each.fired_earlier)
        for key, each in notes.wakes.items()
    }
    for seat in notes.seats.values():
        seat.from_outside.clear()
