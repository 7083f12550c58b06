"""What an owner's act could lose, to be shown before it is done."""

from kestrel_runtime.desk import Desk
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.explain import explain
from kestrel_runtime.lang.parse import parse, reread, resolved
from kestrel_runtime.lang.printer import show, show_head
from kestrel_runtime.risk import envelopes
from kestrel_runtime.risk.direction import adds_risk
from kestrel_runtime.spec import OWNER, Tier
from kestrel_runtime.state.model import Book
from kestrel_runtime.turns.turn import Refuse, Turn
from kestrel_runtime.units import dollars


def weigh(desk: Desk, text: str) -> list[str]:
    """Nothing, if the act cannot add risk."""
    turn = Turn(desk, OWNER, None)
    return [line for statement in resolved(parse(text)) for line in _weigh(turn, statement, Tier.OWNER)]


def _weigh(turn: Turn, statement: s.Statement, tier: Tier) -> list[str]:
    desk, pod = turn.desk, turn.desk.pod
    try:
        book = turn.book(statement) if isinstance(statement, s.PlanDef | s.Arm) else turn.addressed(statement)
    except Refuse:
        return []  # the Gate will say why
    if not adds_risk(statement, tier, book or pod, pod):
        return []
    match statement:
        case s.PlanDef() if book:
            return _plan(book, statement)
        case s.Arm(name) if book:
            return _plan(book, book.latest[name].definition) if name in book.latest else []
        case s.Approve(number):
            if not (proposal := desk.guidance.proposals.get(number)):
                return []
            author, statements = Turn(desk, proposal.author, proposal.book), reread(proposal.text).statements
            terms = [f"  {line}" for each in statements for line in show(each).splitlines()]
            weighed = [line for each in statements for line in _weigh(author, each, proposal.author.tier)]
            return [f"Proposal {number}, from the {proposal.author.tier}:", *terms, "", *weighed]
        case s.Fund(risk) | s.Allocate(_, risk):
            most = pod.spec.usd(risk) + pod.budget * isinstance(statement, s.Fund)
        case _:
            most = (book or pod).budget
    whose = book.name if book and not isinstance(statement, s.Fund) else "the Pod"
    return [f"Worst case: after `{show_head(statement)}`, {whose} can lose up to {dollars(most)}.", ""]


def _plan(book: Book, plan: s.PlanDef) -> list[str]:
    spec = book.pod.spec
    asked, free = spec.usd(plan.budget), max(0, envelopes.book_free(book))
    head = f"Worst case: {plan.name}, in the Book {book.name}, loses {dollars(asked)}."
    cut = [f"{book.name} has {dollars(free)} free now, so its budget may be cut."] * (free < asked)
    return [head, *cut, *(f"  {line}" for line in explain(plan)[1:]), ""]
