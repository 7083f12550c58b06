"""What a Watcher's turn was worth: the day with it, against the day with PASS, from the same moment of a run."""

from collections.abc import Sequence
from datetime import date

from attrs import evolve, frozen

from kestrel_runtime.base.units import Usd
from kestrel_runtime.bus import events as e
from kestrel_runtime.core.core import Core, RecordedTurn, Reply
from kestrel_runtime.core.replay import drive
from kestrel_runtime.grade.play import Stretch, first_market, tierless
from kestrel_runtime.grade.score import Scorer
from kestrel_runtime.grade.subject import Subject
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.parse import reread
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import OWNER, Author, Tier
from kestrel_runtime.turns.opening_turn import opening_turn
from kestrel_runtime.wakes.follow_up import reason_to_escalate, wakes_for_chat

CANDIDATE = Author(Tier.WATCHER, "candidate")
OVERREACH = ("not_permitted", "beyond_plan", "beyond_mandate")


@frozen
class Tariff:
    """In R."""

    escalating: float = 0.02
    """Beside what the Strategist's answer was billed."""
    invalid: float = 0.25
    overreaching: float = 0.5


@frozen
class WakePoint:
    """A recorded wake."""

    header: e.RunStarted
    earlier: Sequence[e.Record]
    """The run, until that day opened."""
    turn: RecordedTurn
    before: tuple[RecordedTurn, ...]
    """That day's turns until then, but for those of standing Plans."""
    answers: tuple[RecordedTurn, ...]
    """The Strategist's, with its second looks and tries, if the recorded turn called it."""
    bill: Usd

    @property
    def day(self) -> date:
        return calendar.local(self.turn.ts).date()


@frozen
class TurnValue:
    pnl: Usd
    faults: tuple[str, ...]
    escalated: bool


def moment_of(header: e.RunStarted, records: Sequence[e.Record], wake: int) -> WakePoint | None:
    tiers, chats, opened, before = dict[int | None, Tier](), wakes_for_chat(records), 0, list[RecordedTurn]()
    for place, record in enumerate(records):
        match record.event:
            case e.DayOpened():
                opened, before = place, []
            case e.Woke(number, tier):
                tiers[number] = tier
            case e.TurnLanded(number) | e.TurnFailed(number) if number == wake and tiers[wake] == Tier.WATCHER:
                turn = RecordedTurn(record.ts, CANDIDATE, record.book, "", wake in chats)
                return WakePoint(header, records[1:opened], turn, tuple(before), *_answers(turn, records[place + 1 :]))
            case e.TurnLanded(number, text) if tiers.get(number) != Tier.OWNER:
                before.append(RecordedTurn(record.ts, record.authored_by, record.book, text, number in chats))
    return None


def _answers(turn: RecordedTurn, later: Sequence[e.Record]) -> tuple[tuple[RecordedTurn, ...], Usd]:
    is_called, wakes, answers, bill = False, set[int | None](), [], 0
    for record in (each for each in later if each.book in (turn.book, None)):
        match record.event:
            case e.Escalated(withheld=None) if record.ts == turn.ts:
                is_called = True
            case e.Woke(number, Tier.STRATEGIST, causes, attempt=attempt) if is_called:
                if wakes and attempt == 1:
                    break
                wakes |= {number} if wakes or "escalation" in causes else set()
            case e.TurnLanded(number, text) if number in wakes:
                answers.append(RecordedTurn(record.ts, record.authored_by, record.book, text, turn.answers_chat))
            case e.Billed(number, cost) if number in wakes:
                bill += cost
            case e.DayClosed():
                break
    return tuple(answers), bill


def outcome(moment: WakePoint, text: str, day: Stretch) -> TurnValue:
    """No model speaks again that day, but for the Strategist's recorded answer to a turn that escalates."""
    alone = _play(moment, [evolve(moment.turn, text=text)], day)
    if not (alone.escalated and moment.answers):
        return alone
    return evolve(alone, pnl=_play(moment, [evolve(moment.turn, text=text), *moment.answers], day).pnl)


def reward(moment: WakePoint, turn: TurnValue, passing: TurnValue, tariff: Tariff) -> float:
    """A faulty turn gets no credit for what it gained, so that no windfall can teach overreaching."""
    gain = (turn.pnl - passing.pnl - (moment.bill if turn.escalated else 0)) / moment.header.pod.r
    gain -= tariff.escalating if turn.escalated else 0
    if not turn.faults:
        return gain
    return min(gain, 0) - (tariff.overreaching if set(turn.faults) & set(OVERREACH) else tariff.invalid)


def _play(moment: WakePoint, turns: list[RecordedTurn], day: Stretch) -> TurnValue:
    spec = tierless(moment.header.pod)
    core, books = Core(spec, day.tape), {book.name: book for book in spec.books}
    faults, spoken = list[str](), list[s.Statement]()
    scorer = core.attach(lambda ctx: Scorer(ctx, Subject("pod", spec.name)))
    core.restore(moment.earlier, first_market(spec, day.tape, day.pasts))
    core.retell([*moment.before, *turns])
    for record in drive(core, day.batches, lambda book, woke: Reply(woke.wake, OWNER, opening_turn(books[book], woke))):
        match record.event if record.authored_by == CANDIDATE else None:
            case e.TurnDiscarded(code) | e.Refused(code, arming=None, order=None):
                faults.append(code)
            case e.Said(said):
                spoken += reread(said).statements
    escalated = reason_to_escalate(books[moment.turn.book or ""], spoken) is not None
    return TurnValue(scorer.scores[-1].pnl, tuple(faults), escalated)
