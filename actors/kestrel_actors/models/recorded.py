"""`recorded:`: the turns that this tier made in an earlier run."""

from collections import deque
from collections.abc import Iterable

from kestrel_actors.models.agent import Answer, Prompt, Ready, TurnFailure
from kestrel_runtime.bus import events as e
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import Tier


class RecordedAgent(Ready):
    """A wake gets the turn that answered a wake at the same moment of the same day. Any other wake has none."""

    def __init__(self, records: Iterable[e.Record], book: str | None, tier: Tier) -> None:
        self._turns: dict[tuple[int, str], deque[e.Record]] = {}
        day, moments = 0, {}
        for record in records:
            match record.event:
                case e.DayOpened():
                    day += 1
                case e.Woke(wake, woken) if (record.book, woken) == (book, tier):
                    moments[wake] = (day, calendar.clock(record.ts))
                case e.TurnLanded(wake) | e.TurnFailed(wake) if wake in moments:
                    self._turns.setdefault(moments[wake], deque()).append(record)

    async def decide(self, prompt: Prompt) -> Answer:
        turns = self._turns.get((prompt.day, prompt.time))
        record = turns.popleft() if turns else None
        match record and record.event:
            case e.TurnLanded(_, text, usage) if record:
                return Answer(text, usage, record.authored_by.version)
            case e.TurnFailed(_, reason, usage):
                raise TurnFailure(reason, usage)
        raise TurnFailure("the recorded run had no wake at this moment")
