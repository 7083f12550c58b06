"""Models' turns, remembered by prompt and paid for under one cap."""

import time
from collections import Counter
from collections.abc import Mapping

import trio
from attrs import define, field, frozen
from cattrs.preconf.json import make_converter

from kestrel.grading.store import Store, key_of
from kestrel.models.providers import Model
from kestrel_actors.models.agent import Answer, Prompt, TurnFailure
from kestrel_actors.models.call import TierModel, counted
from kestrel_runtime.base.units import MINUTE, Usd
from kestrel_runtime.frames.system_prompts import system_prompt
from kestrel_runtime.frames.token_estimate import estimate
from kestrel_runtime.spec import Place, PodSpec, Tier, Usage

SESSION = 390 * MINUTE
USUAL_CALL = {Tier.WATCHER: (200, 40), Tier.STRATEGIST: (1200, 800), Tier.PM: (400, 300)}
"""Tokens in a Frame, and in its reply."""

_converter = make_converter()


def expected_cost(spec: PodSpec, models: Mapping[Place, Model]) -> Usd:
    """Of a day on which a Plan is live throughout and every escalation is used."""
    total, books = 0, {book.name: book for book in spec.books}
    for (name, tier), own in spec.seats.items():
        calls = SESSION // own.every if own.every else 1 + books[name or ""].escalations.per_day
        frame, reply = USUAL_CALL[tier]
        if tier == Tier.STRATEGIST and books[name or ""].strategist_only:
            calls, reply = calls + SESSION // (5 * MINUTE), reply // 4
        system, transcript = estimate(system_prompt(tier)), min(own.context, calls * (frame + reply)) // 2
        usage = Usage(0, calls * reply, system + calls * (frame + reply), (calls - 1) * (system + transcript))
        total += min(own.prices.of(usage), own.spend_cap or spec.spend_cap) if models[name, tier].is_paid else 0
    return total


@define
class SpendCap:
    """New spending. A call's worst case is set aside before it is made."""

    cap: Usd
    spent: Usd = 0
    reserved: Usd = 0
    refusals: int = 0

    async def reserve(self, amount: Usd) -> None:
        while self.spent + self.reserved + amount > self.cap or self.refusals:
            if not self.reserved or self.refusals:
                self.refusals += 1
                raise TurnFailure("the grade's cap is reached")
            await trio.sleep(0.05)  # calls in flight seldom cost their worst
        self.reserved += amount


@define
class Meter:
    """One run's calls."""

    worst: dict[int, Usd] = field(factory=dict)
    """By wake."""
    milliseconds: Counter[int] = field(factory=Counter)
    unanswered: bool = False
    """A call failed for a reason that may pass."""


@frozen
class _Kept:
    answer: Answer | None
    failure: str
    usage: Usage | None
    milliseconds: int


@frozen
class CachedAgent:
    """An agent that is asked each prompt once. A Python agent may keep state, so only a paid one is spared a call."""

    tier: TierModel
    model: Model
    identity: str
    store: Store
    spend_cap: SpendCap
    meter: Meter

    async def open(self) -> None:
        await self.tier.agent.open()

    async def close(self) -> None:
        await self.tier.agent.close()

    async def decide(self, prompt: Prompt) -> Answer:
        keeps = self.model.provider.answered_by != "user code" or self.model.is_paid
        key = key_of(self.identity, prompt.system, prompt.messages, prompt.vocabulary)
        if keeps and (found := self.store.get("turns", key)):
            kept = _converter.loads(found, _Kept)
        else:
            kept = await self._ask(prompt)
            if keeps and (kept.answer or (kept.usage and kept.usage.input + kept.usage.output)):
                self.store.put("turns", key, _converter.dumps(kept))
            elif not kept.answer:
                self.meter.unanswered = True
        self.meter.milliseconds[prompt.wake] = kept.milliseconds
        if kept.answer is None:
            raise TurnFailure(kept.failure, kept.usage)
        return kept.answer

    async def _ask(self, prompt: Prompt) -> _Kept:
        worst = cost = self.meter.worst[prompt.wake] if self.model.is_paid else 0
        if worst:
            await self.spend_cap.reserve(worst)
        answer, failure, start = None, "", time.perf_counter()
        try:
            try:
                said = await self.tier.agent.decide(prompt)
                usage, scrubbed = counted(said.usage), self.tier.scrubbed
                answer = Answer(scrubbed(said.text), usage, said.version and scrubbed(str(said.version)))
            except TurnFailure as error:
                failure, usage = self.tier.scrubbed(error.reason), counted(error.usage)
            cost = self.model.spec.prices.of(usage) if usage and worst else worst
        except BaseException:  # its deadline too; it is noted, and raised again
            self.meter.unanswered = True
            raise
        finally:
            self.spend_cap.reserved -= worst
            self.spend_cap.spent += cost
        return _Kept(answer, failure, usage, round(1000 * (time.perf_counter() - start)))
