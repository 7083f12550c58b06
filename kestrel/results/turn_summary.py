"""Fold a Bus's wakes and turns into what each tier did and cost."""

from collections import defaultdict

from attrs import evolve

from kestrel.results.result import Escalation, TierResult, TurnResult
from kestrel_runtime.base.units import ONE
from kestrel_runtime.bus import events as e
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import PodSpec, Tier, Usage


class TurnSummary:
    def __init__(self, spec: PodSpec) -> None:
        self._spec = spec
        self._wakes: dict[int, e.Woke] = {}
        self._landing = False
        self.turns: list[TurnResult] = []
        self.escalations: list[Escalation] = []

    def add(self, record: e.Record) -> None:
        match record.event:
            case e.Woke() as wake if wake.tier != Tier.OWNER:
                self._wakes[wake.wake] = wake
            case e.TurnLanded(number, text, usage) | e.TurnFailed(number, text, usage):
                self._landing = number in self._wakes
                if woke := self._wakes.pop(number or 0, None):
                    outcome = "failed" if isinstance(record.event, e.TurnFailed) else "admitted"
                    used = usage or Usage()
                    tokens = (used.input, used.output, used.cache_write, used.cache_read)
                    call = (calendar.iso(record.ts), record.book, woke.tier.value, list(woke.causes), woke.attempt)
                    self.turns.append(TurnResult(*call, outcome, text, *tokens, 0.0))
            case e.Refused(arming=None, order=None) | e.TurnDiscarded() if self._landing:
                outcome = "refused" if isinstance(record.event, e.Refused) else "discarded"
                self.turns[-1] = evolve(self.turns[-1], outcome=outcome)
            case e.Billed(_, cost):
                self.turns[-1] = evolve(self.turns[-1], dollars=cost / ONE)
            case e.Escalated(cause, text, withheld):
                self.escalations.append(Escalation(calendar.iso(record.ts), record.book or "", cause, text, withheld))

    def tiers(self) -> list[TierResult]:
        made = defaultdict(list)
        for turn in self.turns:
            made[turn.book, turn.tier].append(turn)
        return [_total(book, tier, spec.model, made[book, tier]) for (book, tier), spec in self._spec.seats.items()]


def _total(book: str | None, tier: Tier, model: str, turns: list[TurnResult]) -> TierResult:
    return TierResult(
        book,
        tier.value,
        model,
        scripted=model.removeprefix("recorded:").startswith("script:"),
        calls=len(turns),
        failed=sum(turn.outcome == "failed" for turn in turns),
        refused=sum(turn.outcome in ("refused", "discarded") for turn in turns),
        input_tokens=sum(turn.input_tokens + turn.cache_write_tokens + turn.cache_read_tokens for turn in turns),
        output_tokens=sum(turn.output_tokens for turn in turns),
        dollars=round(sum(turn.dollars for turn in turns), 6),
    )
