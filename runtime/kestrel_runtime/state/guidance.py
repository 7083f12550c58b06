"""What a Book's agents have said and been asked. It guides turns and authorises nothing, so admission never sees it."""

from attrs import define, field, frozen

from kestrel_runtime.base.units import Micro, Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.parse import first_statement
from kestrel_runtime.spec import Author, Tier
from kestrel_runtime.state.proposal_stage import moved

BUILT_IN_VIEWS = ("default", "zoom-1m", "overview", "chain")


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


@define
class Notes:
    regime: dict[str, str] = field(factory=dict)
    regime_by: dict[str, Voice] = field(factory=dict)
    briefs: dict[Tier, tuple[s.Brief, Voice]] = field(factory=dict)
    views: dict[str, s.ViewDef] = field(factory=dict)
    wakes: dict[tuple[Tier, str], s.WakeDef] = field(factory=dict)
    fired: dict[tuple[Tier, str], list[Ns]] = field(factory=dict)
    """When each Wake has fired today."""
    escalations: list[Ns] = field(factory=list)
    """Today's, of those that count against the Book's budget."""

    @property
    def view_names(self) -> tuple[str, ...]:
        return *BUILT_IN_VIEWS, *self.views

    @property
    def flags(self) -> set[str]:
        return {flag for brief, _ in self.briefs.values() for flag in brief.flags}


@define
class Guidance:
    books: dict[str | None, Notes] = field(factory=dict)
    proposals: dict[int, Proposal] = field(factory=dict)
    voice: Voice = field(factory=lambda: Voice(Author(Tier.OWNER)))
    """Of the latest turn."""
    proposed: int = 0
    woken: int = 0

    def of(self, book: str | None) -> Notes:
        return self.books.get(book) or self.books.setdefault(book, Notes())

    def apply(self, record: e.Record) -> None:
        match record.event:
            case e.Woke(wake):
                self.woken = wake
            case e.TurnLanded():
                self.voice = Voice(record.authored_by)
            case e.Said(text):
                self._hear(self.of(record.book), first_statement(text))
            case e.RegimeSet(values):
                self.of(record.book).regime.update(values)
                self.of(record.book).regime_by.update((axis, self.voice) for axis, _ in values)
            case e.Proposed(proposal, text, expires):
                self.proposals[proposal] = Proposal(record.book, record.authored_by, text, expires)
                self.proposed = proposal
            case e.Decided(proposal, outcome):
                moved(e.Stage.PENDING, outcome)
                del self.proposals[proposal]
            case e.WakeFired(name):
                self.of(record.book).fired.setdefault((record.authored_by.tier, name), []).append(record.ts)
            case e.Escalated(cause, _, None) if (cause, record.authored_by.tier) != ("shock", Tier.RUNTIME):
                self.of(record.book).escalations.append(record.ts)
            case e.DayOpened():
                for notes in self.books.values():
                    notes.fired, notes.escalations = {}, []

    def _hear(self, notes: Notes, statement: s.Statement) -> None:
        match statement:
            case s.Confidence(value):
                self.voice.confidence = value
            case s.Brief():
                notes.briefs[self.voice.author.tier] = (statement, self.voice)
            case s.ViewDef(name):
                notes.views[name] = statement
            case s.WakeDef(name):
                notes.wakes[self.voice.author.tier, name] = statement
