"""What to grade: GRADE statements, from a file or the pod or the options, each with the part of the pod it is about."""

from collections.abc import Sequence
from pathlib import Path

from attrs import evolve, frozen

from kestrel.pods.imports import Linker, plans_in
from kestrel.pods.pod_file import PodFile, for_a_book
from kestrel.tapes.source import Days
from kestrel_runtime.base.refusal import KestrelError, suggest
from kestrel_runtime.grade.subject import Subject
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.errors import LanguageError
from kestrel_runtime.lang.parse import parse
from kestrel_runtime.lang.printer import show
from kestrel_runtime.spec import Tier

UNCAPPED = 10**15
"""A grade has one cap for all of its days, and remembered turns do not count against it."""


@frozen
class Flags:
    """Each takes the place of that part of every statement."""

    plan: str | None = None
    book: str | None = None
    over: str | None = None
    fill: str | None = None
    vs: Sequence[str] = ()
    by: Sequence[str] = ()


@frozen
class Question:
    statement: s.GradeDef
    pod: PodFile
    """With only the subject's Books."""

    @property
    def subject(self) -> Subject:
        return Subject(self.statement.subject, self.statement.name)

    @property
    def baselines(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.baseline for each in self.statement.every(c.Versus)))

    @property
    def dimensions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.statement.every(c.By) for name in each.dimensions))

    @property
    def graded(self) -> Days:
        over = self.statement.over
        days = evolve(self.pod.days, covered=frozenset(self.pod.spec.coverage))
        return evolve(days, start=over.first, end=over.last) if over else days


def questions(pod: PodFile, file: Path | None, text: str | None, flags: Flags) -> list[Question]:
    written = Linker().file(file) if file else Linker().program(parse(text or "", "text"), pod.path.parent)
    pod = _with_written(pod, [each for each in for_a_book(written) if not isinstance(each, s.GradeDef)])
    statements = [each for each in written if isinstance(each, s.GradeDef)] or list(pod.grades)
    if flags.plan and flags.book:
        raise KestrelError("usage", "this names both a Plan and a Book", "Grade one at a time.")
    if name := flags.plan or flags.book:
        named = _statement(f"GRADE {'plan' if flags.plan else 'book'} {name}", "VS null")
        statements = [each for each in statements if (each.subject, each.name) == (named.subject, name)] or [named]
    whole = s.GradeDef(pod.spec.name, "pod", clauses=(c.Versus("null"),))
    flagged = (_flagged(each, flags) for each in statements or [whole])
    return [Question(each, _narrowed(pod, each)) for each in flagged]


def with_statements(pod: PodFile, statements: dict[str, list[s.Statement]]) -> PodFile:
    books = tuple(evolve(book, plans="\n".join(map(show, statements[book.name]))) for book in pod.spec.books)
    return evolve(pod, statements=statements, spec=evolve(pod.spec, books=books))


def _plan_names(statements: Sequence[s.Statement]) -> list[str]:
    return [each.name for each in plans_in(statements)]


def _with_written(pod: PodFile, written: list[s.Statement]) -> PodFile:
    """A file's Plans take the place of those with their names. If any is new, they take the first Book's place.

    Its other statements go to the Books that have its Plans, or to every Book if it has none.
    """
    plans = plans_in(written)
    given = {plan.name: plan for plan in plans}
    statements = {
        book: [given.get(each.name, each) if isinstance(each, s.PlanDef) else each for each in own]
        for book, own in pod.statements.items()
    }
    if set(given) - {name for own in statements.values() for name in _plan_names(own)}:
        first = pod.spec.books[0].name
        statements[first] = [*(each for each in statements[first] if not isinstance(each, s.PlanDef)), *plans]
    for own in (own for own in statements.values() if not plans or set(given) & set(_plan_names(own))):
        own += [each for each in written if not isinstance(each, s.PlanDef)]
    return with_statements(pod, statements)


def _statement(*lines: str) -> s.GradeDef:
    try:
        match parse("\n".join(" ".join(line.split()) for line in lines)).statements:
            case [s.GradeDef() as statement]:
                return statement
    except LanguageError as error:
        reason = f"in `{error.place.text}`: {error.reason.split(': ', 1)[1]}"
        raise KestrelError(error.code, reason, error.hint) from None
    raise ValueError(lines)


def _flagged(statement: s.GradeDef, flags: Flags) -> s.GradeDef:
    over = flags.over and (flags.over if ".." in flags.over else f"{flags.over}..{flags.over}")
    head = f"GRADE pod any {f'OVER {over}' if over else ''} {f'FILL {flags.fill}' if flags.fill else ''}"
    versus = (f"VS {name}" for each in flags.vs for name in each.split(","))
    given = _statement(head, *versus, f"BY {', '.join(flags.by)}" if flags.by else "")
    clauses = (*(given.every(c.Versus) or statement.every(c.Versus)), *(given.every(c.By) or statement.every(c.By)))
    return evolve(statement, over=given.over or statement.over, fill=given.fill or statement.fill, clauses=clauses)


def _narrowed(pod: PodFile, statement: s.GradeDef) -> PodFile:
    """Other Books and the PM are left out, so that their models cost nothing."""
    kind, name = statement.subject, statement.name
    known = {"pod": [pod.spec.name], "book": list(pod.statements)}.get(kind)
    if kind == "plan":
        known = [each for own in pod.statements.values() for each in _plan_names(own)]
        holders = [book for book, own in pod.statements.items() if name in _plan_names(own)]
        kept = holders or [book for book in pod.statements if (book, Tier.STRATEGIST) in pod.models]
    else:
        kept = [book for book in pod.statements if name == (book if kind == "book" else pod.spec.name)]
    if not kept:
        raise KestrelError("unknown_name", f"there is no {kind} called {name}", suggest(name, known or ()))
    books = tuple(book for book in pod.spec.books if book.name in kept)
    fills = evolve(pod.spec.fills, model=statement.fill or pod.spec.fills.model)  # type: ignore[arg-type]
    spec = evolve(pod.spec, books=books, spend_cap=UNCAPPED, pm=pod.spec.pm if kind == "pod" else None, fills=fills)
    return evolve(pod, spec=spec, models={place: pod.models[place] for place in spec.seats})
