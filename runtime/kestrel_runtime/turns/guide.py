"""Statements that inform, and move neither a limit nor a Plan."""

from attrs import evolve

from kestrel_runtime.base.refusal import suggest
from kestrel_runtime.bus import events as e
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.printer import keyword, show
from kestrel_runtime.risk import statements, wake_faults
from kestrel_runtime.spec import Tier
from kestrel_runtime.state.guidance import BRIEF_LENGTH, NOTE_LENGTH, REPLY_LENGTH, removable
from kestrel_runtime.state.model import Book
from kestrel_runtime.turns.turn import Refuse, Turn, refuse_if

MAX_WAKES = 50


def say(turn: Turn, statement: s.Statement) -> None:
    _record(turn, statement, turn.addressed(statement))


def define(turn: Turn, statement: s.ViewDef | s.Brief) -> None:
    series = [each.name for each in turn.pod.tape.series]
    for pane in statement.every(c.Pane) if isinstance(statement, s.ViewDef) else ():
        if pane.series and pane.series not in series:
            raise Refuse("unknown_name", f"the pod has no series called {pane.series}", suggest(pane.series, series))
    _record(turn, statement, turn.book(statement))


def regime(turn: Turn, statement: s.Regime) -> None:
    for book in turn.books(statement):
        turn.emit(e.RegimeSet(statement.values), book)


def look(turn: Turn, statement: s.Show) -> None:
    book = turn.addressed(statement)
    _check_view(turn, book, statement.view)
    _record(turn, statement, book)


def next_look(turn: Turn, statement: s.Next) -> None:
    refuse_if(statements.not_too_soon(statement.delay))
    say(turn, statement)


def wake(turn: Turn, statement: s.WakeDef) -> None:
    book, tier = turn.book(statement), turn.author.tier
    others = [key for key in turn.ctx.guidance.of(book.name).wakes if key[0] == tier and key[1] != statement.name]
    if len(others) >= MAX_WAKES and tier != Tier.OWNER:
        raise Refuse("too_large", f"you have {MAX_WAKES} WAKEs", f"Remove one, as with UNWAKE {others[0][1]}.")
    names = [*book.latest, *(each.name for each in turn.plans if each.book == statement.book)]
    refuse_if(wake_faults.fault(statement, tier, book.spec, book.first_symbol, book.pod.tape, names))
    if deliver := statement.one(c.Deliver):
        _check_view(turn, book, deliver.view)
    _record(turn, statement, book)


def unwake(turn: Turn, statement: s.Unwake) -> None:
    book, tier = turn.book(statement), turn.author.tier
    notes = turn.ctx.guidance.of(book.name)
    if not removable(notes, tier, statement.name):
        own = [name for _, name in notes.wakes if removable(notes, tier, name)]
        raise Refuse("unknown_name", f"you have no WAKE called {statement.name}", suggest(statement.name, own))
    _record(turn, statement, book)


def _check_view(turn: Turn, book: Book | None, name: str) -> None:
    views = turn.ctx.guidance.of(book.name if book else None).view_names
    if name not in views:
        raise Refuse("unknown_name", f"there is no View called {name}", suggest(name, views))


def _record(turn: Turn, statement: s.Statement, book: Book | None) -> None:
    turn.emit(e.Said(show(evolve(statement, book=None))), book)
    if isinstance(statement, s.Note | s.Escalate | s.Brief):
        usual = REPLY_LENGTH if turn.answers_chat and isinstance(statement, s.Note) else NOTE_LENGTH
        if (length := len(statement.text)) > (most := BRIEF_LENGTH if isinstance(statement, s.Brief) else usual):
            whose = f"the {turn.author.tier}'s {keyword(type(statement))}"
            reason = f"{whose} has {length:,} characters, and its readers are shown only the first {most:,}"
            hint = "Put more in a tier's `instructions`." if turn.author.tier == Tier.OWNER else "Say it in fewer."
            turn.emit(e.Notified(turn.author.tier, "text_cut", reason, hint), turn.pod.books.get(turn.home or ""))
