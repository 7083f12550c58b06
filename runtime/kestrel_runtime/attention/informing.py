"""Fire, then inform: which events wake whom."""

from attrs import evolve

from kestrel_runtime import events as e
from kestrel_runtime.attention.seat import Cause
from kestrel_runtime.attention.switchboard import URGENT, Lookout, Switchboard, plain_cause
from kestrel_runtime.frames.journal import describe
from kestrel_runtime.spec import Tier
from kestrel_runtime.units import MINUTE

BREAKS_APART = 5 * MINUTE


def inform(board: Switchboard, record: e.Record, in_a_turn: bool) -> None:
    """A refusal `in_a_turn` goes back to its own author, and is no news to anyone else."""
    if isinstance(record.event, e.Halted):
        board.tell(board.seats.get((None, Tier.PM)), board.caused_by("halt", record))
    if not (lookout := board.lookouts.get(record.book or "")):
        return
    desk, manager = board.desk, board.manager(lookout.book)
    name, classes = None, set[str]()
    match record.event:
        case e.OrderFilled(order):
            name, classes = "fill", {"fill", desk.pod.orders[order].purpose.value}
        case e.Refused() if record.plan and not in_a_turn:
            name, classes = "refusal", {"refusal"}
        case e.Flagged(_, "blind"):
            name = "blind"
        case e.Halted():
            name = "halt"
        case e.PlanInvalidated():
            name = "invalidation"
            _regime_break(board, lookout, board.caused_by(name, record))
        case e.RegimeSet() if record.authored_by.tier == Tier.OWNER:
            _regime_break(board, lookout, plain_cause("regime", "the owner has set the regime"))
        case e.Said():
            board.due(lookout)
        case e.PlanArmed() if manager:
            board.due(manager)
    if name:
        board.tell(manager, board.caused_by(name, record))
    if classes & desk.guidance.of(record.book).flags:
        lookout.flagged.append(describe(desk, record) or "")
        board.due(lookout)


def _regime_break(board: Switchboard, lookout: Lookout, cause: Cause) -> None:
    """It is never dropped, only put off, so that Plans which die as they are armed cannot call in a loop."""
    now, last = board.desk.now, lookout.broke_at
    lookout.broke_at = now if last is None else last if last >= now else max(now, last + BREAKS_APART)
    strategist = board.seats.get((lookout.book.name, Tier.STRATEGIST))
    board.tell(strategist, evolve(cause, not_before=lookout.broke_at, priority=URGENT))
