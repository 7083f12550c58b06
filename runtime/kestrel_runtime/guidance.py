"""What a Book's agents have said and been asked. It guides turns and authorises nothing, so admission never sees it."""

from attrs import define, field, frozen

from kestrel_runtime import events as e
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.parse import reread
from kestrel_runtime.spec import Author, Tier

BUILT_IN_VIEWS = ("default", "zoom-1m", "overview", "chain")


@frozen
class Proposal:
    book: str
    author: Author
    text: str


@define
class Notes:
    regime: dict[str, str] = field(factory=dict)
    briefs: dict[Tier, s.Brief] = field(factory=dict)
    views: dict[str, s.ViewDef] = field(factory=dict)
    wakes: dict[tuple[Tier, str], s.WakeDef] = field(factory=dict)


@define
class Guidance:
    books: dict[str | None, Notes] = field(factory=dict)
    proposals: dict[int, Proposal] = field(factory=dict)
    proposed: int = 0
    woken: int = 0

    def of(self, book: str | None) -> Notes:
        return self.books.get(book) or Notes()

    def apply(self, record: e.Record) -> None:
        match record.event:
            case e.Woke(wake):
                self.woken = wake
            case e.RegimeSet(values):
                self.books.setdefault(record.book, Notes()).regime.update(values)
            case e.Proposed(proposal, text):
                self.proposals[proposal] = Proposal(record.book or "", record.authored_by, text)
                self.proposed = proposal
            case e.Decided(proposal):
                del self.proposals[proposal]
            case e.Said(text):
                notes, tier = self.books.setdefault(record.book, Notes()), record.authored_by.tier
                match reread(text).statements[0]:
                    case s.Brief() as brief:
                        notes.briefs[tier] = brief
                    case s.ViewDef() as view:
                        notes.views[view.name] = view
                    case s.WakeDef() as wake_:
                        notes.wakes[tier, wake_.name] = wake_
