"""A turn lands. If any of it fails to parse, none of it acts."""

from collections.abc import Callable
from typing import Any

from attrs import evolve

from kestrel_runtime.bus import events as e
from kestrel_runtime.lang import families
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.errors import LanguageError
from kestrel_runtime.lang.parse import MAX_TEXT, parse_turn, reread, resolved
from kestrel_runtime.lang.printer import show, show_head
from kestrel_runtime.risk import authority
from kestrel_runtime.risk import statements as rules
from kestrel_runtime.risk.adds_risk import adds_risk
from kestrel_runtime.spec import Signature, Tier, Usage
from kestrel_runtime.turns import arm, guide, limits, manage, notebook, proposals
from kestrel_runtime.turns.turn import Refuse, Turn, refuse_if

MAX_MODEL_TURN = 32_000

HANDLERS: dict[type[s.Statement], Callable[[Turn, Any], None]] = {
    **dict.fromkeys([s.Pass, s.Note, s.Confidence, s.Escalate], guide.say),
    **dict.fromkeys([s.ViewDef, s.Brief], guide.define),
    s.Show: guide.look,
    s.Next: guide.next_look,
    s.WakeDef: guide.wake,
    s.Unwake: guide.unwake,
    s.Remember: notebook.remember,
    s.Forget: notebook.forget,
    s.Regime: guide.regime,
    s.Arm: arm.arm_again,
    s.Close: manage.close,
    s.Disarm: manage.disarm,
    s.StandDown: manage.stand_down,
    s.Flatten: manage.flatten,
    s.Add: manage.add,
    s.Size: manage.size,
    s.Mandate: limits.mandate,
    s.Coverage: limits.coverage,
    s.Allocate: limits.allocate,
    **dict.fromkeys([s.Fund, s.Withdraw], limits.fund),
    s.Pause: limits.pause,
    s.Resume: limits.resume,
}


def land(
    turn: Turn, text: str, wake: int | None = None, usage: Usage | None = Usage(), signature: Signature | None = None
) -> None:
    book = turn.pod.books[turn.home] if turn.home else None
    most = MAX_TEXT if turn.author.tier == Tier.OWNER else MAX_MODEL_TURN
    turn.emit(e.TurnLanded(wake, text[: most + 1], usage, signature), book)
    if len(text) > most:
        turn.emit(e.TurnDiscarded("too_large", f"the turn is over {most:,} characters", "Say less."), book)
        return
    try:
        statements = resolved(parse_turn(text, tuple(each.name for each in turn.pod.tape.series)))
    except LanguageError as error:
        turn.emit(e.TurnDiscarded(error.code, error.reason, error.hint), book)
        return
    if not statements and turn.author.tier != Tier.OWNER:
        turn.emit(e.TurnDiscarded("empty", "the turn has no statement", "Write PASS to do nothing."), book)
    _carry_out(turn, statements)


def _carry_out(turn: Turn, statements: list[s.Statement]) -> None:
    plans = [each for each in statements if isinstance(each, s.PlanDef)]
    turn = evolve(turn, plans=tuple(plans))
    submitted: set[tuple[str | None, str]] = set()
    for statement in statements:
        try:
            refuse_if(authority.admit(authority.Speech(statement, turn.author.tier, turn.home, turn.is_review)))
            if not turn.is_signed:
                refuse_if(rules.signed_if_live(turn.pod, _adds_risk(turn, statement), turn.is_signed))
            if not isinstance(statement, s.PlanDef):
                _handle(turn, statement)
            elif (statement.book, statement.name) not in submitted:
                book, siblings = turn.book(statement), [each for each in plans if each.book == statement.book]
                family = families.family(statement, siblings)
                submitted.update((each.book, each.name) for each in family)
                arm.submit(turn, book, family, [*arm.names_in(book), *(each.name for each in siblings)])
        except Refuse as refuse:
            about = turn.pod.books.get(turn.home or statement.book or "")
            turn.ctx.refuse(refuse.refusal, show_head(statement)[:200], about, turn.author)


def _handle(turn: Turn, statement: s.Statement) -> None:
    if isinstance(statement, s.Approve | s.Veto):
        if proposal := proposals.decide(turn, statement):
            approved = Turn(turn.ctx, proposal.author, proposal.book, approved=True)
            _carry_out(approved, list(reread(proposal.text).statements))
    elif turn.answers_chat and not isinstance(statement, s.Arm) and _adds_risk(turn, statement):
        proposals.propose(turn, turn.addressed(statement), show(statement))
    else:
        HANDLERS[type(statement)](turn, statement)


def _adds_risk(turn: Turn, statement: s.Statement) -> bool:
    return adds_risk(statement, turn.author.tier, turn.addressed(statement) or turn.pod, turn.pod)
