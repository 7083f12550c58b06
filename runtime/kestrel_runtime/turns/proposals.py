"""Proposals: text that waits for the owner. Each expires, is approved once, and then meets the Gate again."""

from attrs import frozen

from kestrel_runtime.base.refusal import suggest
from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.agenda import Rank
from kestrel_runtime.engine.context import Context
from kestrel_runtime.lang import statements as s
from kestrel_runtime.risk import statements
from kestrel_runtime.state.guidance import Proposal
from kestrel_runtime.state.model import Book
from kestrel_runtime.turns.turn import Refuse, Turn, refuse_if


@frozen
class Expiry:
    proposal: int


def propose(turn: Turn, book: Book | None, text: str, plan: str | None = None) -> None:
    ctx, name = turn.ctx, book.name if book else None
    for number, waiting in ctx.guidance.proposals.items():
        if (waiting.book, waiting.text) == (name, text):
            raise Refuse("already_proposed", f"this is proposal {number}, which is waiting", "Wait for the owner.")
    refuse_if(statements.room_to_propose(len(ctx.guidance.proposals)))
    number, expires = ctx.guidance.proposed + 1, ctx.now + ctx.spec.approval_window
    turn.emit(e.Proposed(number, text, expires), book, plan)
    ctx.agenda.add((Rank.CLOSE, 1, number), Expiry(number), expires)


def expire(ctx: Context, expiry: Expiry) -> None:
    if waiting := ctx.guidance.proposals.get(expiry.proposal):
        ctx.emit(e.Decided(expiry.proposal, e.Stage.EXPIRED), ctx.pod.books.get(waiting.book or ""))


def decide(turn: Turn, statement: s.Approve | s.Veto) -> Proposal | None:
    """Returns the proposal if it is now to be carried out."""
    waiting = turn.ctx.guidance.proposals
    if not (proposal := waiting.get(statement.proposal)):
        reason = f"no proposal {statement.proposal} is waiting: it may have expired or been decided"
        raise Refuse("unknown_proposal", reason, suggest("", map(str, waiting)))
    approved = isinstance(statement, s.Approve)
    decided = e.Decided(statement.proposal, e.Stage.APPROVED if approved else e.Stage.REJECTED)
    turn.emit(decided, turn.pod.books.get(proposal.book or ""))
    return proposal if approved else None
