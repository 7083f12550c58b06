"""Who is speaking, and to which Book."""

from attrs import frozen

from kestrel_runtime.base.refusal import Refusal, suggest
from kestrel_runtime.bus.events import Event
from kestrel_runtime.engine.context import Context, Subject
from kestrel_runtime.lang.printer import keyword, show_head
from kestrel_runtime.lang.statements import PlanDef, Statement
from kestrel_runtime.spec import Author
from kestrel_runtime.state.model import Book, Pod


class Refuse(Exception):
    """Ends one statement. It is raised before the statement has changed anything."""

    def __init__(self, code: str, reason: str, hint: str) -> None:
        self.refusal = Refusal(code, reason, hint)


def refuse_if(refusal: Refusal | None) -> None:
    if refusal:
        raise Refuse(refusal.code, refusal.reason, refusal.hint)


@frozen
class Turn:
    ctx: Context
    author: Author
    home: str | None
    """The Book that it came from. The PM and the owner may have none."""
    answers_chat: bool = False
    """Then whatever could add risk is only a proposal."""
    approved: bool = False
    is_signed: bool = True
    """False only for an owner's act that came with no good signature."""
    is_review: bool = False
    plans: tuple[PlanDef, ...] = ()
    """All that it writes."""

    @property
    def pod(self) -> Pod:
        return self.ctx.pod

    def emit(self, event: Event, about: Subject, plan: str | None = None) -> None:
        """Record an event as the doing of this turn's author."""
        self.ctx.emit(event, about, self.author, plan)

    def addressed(self, statement: Statement) -> Book | None:
        name, books = getattr(statement, "target", None) or statement.book or self.home, self.pod.books
        if name and name not in books:
            raise Refuse("unknown_book", f"there is no Book called {name}", suggest(name, books))
        return books[name] if name else None

    def book(self, statement: Statement) -> Book:
        first = next(iter(self.pod.books.values()))
        if book := self.addressed(statement) or (len(self.pod.books) == 1 and first):
            return book
        hint = f"Put its name first, as in `{first.name}: {show_head(statement)}`."
        raise Refuse("which_book", f"{keyword(type(statement))} needs a Book", hint)

    def books(self, statement: Statement) -> list[Book]:
        book = self.addressed(statement)
        return [book] if book else list(self.pod.books.values())
