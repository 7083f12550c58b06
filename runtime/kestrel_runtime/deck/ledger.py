"""A deck's Bus, typed and in words. Only a signature makes an entry a person's."""

from collections import Counter

from attrs import frozen

from kestrel_runtime.base.units import decimal, dollars, premium
from kestrel_runtime.bus import events as e
from kestrel_runtime.bus.events import Stage
from kestrel_runtime.deck import events as d
from kestrel_runtime.deck.holdings import when
from kestrel_runtime.deck.state import Deck
from kestrel_runtime.deck.watches import cause
from kestrel_runtime.market import calendar

TYPES = ("request", "alert", "plan", "approval", "rejection", "execution", "settlement", "system")
_OF_A_STAGE = {
    Stage.APPROVED: "approval",
    Stage.REJECTED: "rejection",
    Stage.EXECUTED: "execution",
    Stage.SETTLED: "settlement",
}


@frozen
class LedgerEntry:
    seq: int
    ts: str
    type: str
    by: str
    signed_by: list[str]
    """The people who decided it."""
    proposal: int | None
    text: str
    live: bool
    """False if it rests on a price that was not."""


def entry(deck: Deck, record: e.Record) -> LedgerEntry:
    event, author = record.event, record.authored_by
    signatures = (event.signature,) if isinstance(event, d.Signed) else getattr(event, "signatures", ())
    number = getattr(event, "proposal", None)
    live = deck.proposals[number].terms.live if number else not isinstance(event, d.Tripped) or event.price.live
    kind, text = _told(deck, event)
    by = " ".join(filter(None, (author.tier.value, author.model)))
    signers = [each.owner for each in signatures]
    return LedgerEntry(record.seq, calendar.iso(record.ts), kind, by, signers, number, text, live)


def traded(execution: d.Execution) -> str:
    return f"{execution.side} {decimal(execution.qty)} {execution.symbol} at {premium(execution.price)}"


def finding(deck: Deck, event: d.Reconciled) -> str:
    claimed = ", ".join(f"{traded(deck.claims[name].execution)} ({name})" for name in event.claims)
    shown = ", ".join(f"{traded(row.execution)} on {row.day}" for row in event.rows)
    said = {
        "verified": claimed,
        "different": f"{claimed} was reported, and the statement has {shown}",
        "missing": f"{claimed} is not in the statement",
        "unclaimed": f"the statement has {shown}, which nobody reported",
    }[event.finding]
    return f"{event.finding}: {said}"


def _told(deck: Deck, event: e.Event) -> tuple[str, str]:
    match event:
        case d.WatchSet(watch):
            return "request", f"watch {watch.name}"
        case d.WatchPaused(name, paused):
            return "request", f"{'pause' if paused else 'resume'} watch {name}"
        case d.WatchRemoved(name):
            return "request", f"remove watch {name}"
        case d.EvaluationAsked():
            return "request", "evaluate the watches"
        case d.Tripped(_, price):
            return "alert", cause(price)
        case e.Proposed(number):
            terms = deck.proposals[number].terms
            return "plan", f"proposal {number}: {', '.join(map(traded, terms.trades))}"
        case d.Signed(number, act):
            return "approval" if act == "approve" else "rejection", f"signed, to {act} proposal {number}"
        case e.Decided(number, outcome, reason):
            why = f": {reason}" if reason else ""
            return _OF_A_STAGE.get(outcome, "system"), f"proposal {number} is {outcome}{why}"
        case d.Claimed(number, name, execution):
            return "execution", f"claimed for proposal {number}: {traded(execution)} ({name})"
        case d.StatementRead(rows):
            return "settlement", f"a statement has {', '.join(traded(row.execution) for row in rows)} on {rows[0].day}"
        case d.StatementTaken(_, rows, first, last):
            word = f", to {'replace' if event.corrects else 'add to'} earlier ones" if event.told else ""
            return "settlement", f"a statement of {first} to {last} was read{word}: {len(rows)} rows"
        case d.Reconciled():
            return "settlement", finding(deck, event)
    return "system", _housekeeping(event)


def _housekeeping(event: e.Event) -> str:
    match event:
        case d.DeckOpened(deck):
            return f"deck {deck} opened"
        case d.OwnersSet(owners, approvers):
            return f"owners: {', '.join(owners) or 'none'}; approvers needed: {approvers}"
        case d.TokenSet(name, digest):
            return f"token {name} {'issued' if digest else 'revoked'}"
        case d.HoldingsImported(holdings):
            as_of = f", as of {when(event.as_of)}" if event.as_of else ""
            return f"holdings read: {len(holdings.shares)} symbols and {dollars(holdings.cash)} of cash{as_of}"
        case d.SweepFailed(reason):
            return f"a sweep failed: {reason}"
        case d.DraftAsked(watch):
            return f"the model was asked about {watch}"
        case d.DraftAnswered(watch, _, fault):
            return f"no draft for {watch}: {fault}" if fault else f"the model answered about {watch}"
        case d.Swept(outcomes):
            counts = ", ".join(f"{n} {name}" for name, n in Counter(outcomes.values()).items())
            return f"swept: {counts or 'no watches'}"
        case e.Refused(code, reason, _, subject):
            return f"refused {subject} [{code}]: {reason}"
    return event.kind
