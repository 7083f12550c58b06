"""A tier: it holds the transcript and the deadline. Whatever goes wrong with its model costs that one turn."""

import trio
from attrs import astuple, field, frozen

from kestrel_actors.messages import ToGate, Wake
from kestrel_actors.models.agent import Agent, Answer, Prompt, TurnFailure
from kestrel_runtime.core import Reply
from kestrel_runtime.frames.roles import system_prompt
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import Author, TierSpec, Usage
from kestrel_runtime.turns.landing import MAX_MODEL_TURN

REASON_LENGTH = 300


@frozen
class Seated:
    """An agent in a tier."""

    spec: TierSpec
    agent: Agent
    timeout: float
    """In seconds of real time."""
    queue: trio.CapacityLimiter
    """Shared by the tiers that use one server, so that waiting in line does not run down a deadline."""
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def scrubbed(self, text: str) -> str:
        text = text.encode(errors="replace").decode()  # half a character would break every later request
        for secret in self.secrets:
            text = text.replace(secret, "[secret]")
        return text


async def run_tier(
    seated: Seated, wakes: trio.MemoryReceiveChannel[Wake], gate: trio.MemorySendChannel[ToGate]
) -> None:
    spec = seated.spec
    messages: list[dict[str, str]] = []
    today = number = 0
    async for wake in wakes:
        woke, call = wake.woke, wake.call
        if call is None or woke.frame is None:
            raise TypeError("a model's wake comes with a Frame")
        today, number = call.day, number + 1 if call.day == today else 1
        messages = [*([] if woke.keyframe else messages), {"role": "user", "content": woke.frame}]
        place = (woke.causes, calendar.clock(wake.ts), number, today, call.vocabulary, woke.wake)
        transcript = tuple(map(dict, messages))
        prompt = Prompt(spec.tier.value, wake.book, system_prompt(spec.tier), transcript, call.frame.as_json(), *place)
        try:
            answer = await _ask(seated, prompt)
        except TurnFailure as failure:
            reason = seated.scrubbed(failure.reason)[:REASON_LENGTH]
            reply = Reply(woke.wake, Author(spec.tier, spec.model), None, reason, counted(failure.usage))
        else:
            text, version = (
                seated.scrubbed(answer.text)[: MAX_MODEL_TURN + 1],
                answer.version and seated.scrubbed(str(answer.version))[:64],
            )
            messages.append({"role": "assistant", "content": text})
            reply = Reply(woke.wake, Author(spec.tier, spec.model, version or None), text, usage=counted(answer.usage))
        await gate.send(reply)


async def _ask(seated: Seated, prompt: Prompt) -> Answer:
    async with seated.queue:
        with trio.move_on_after(seated.timeout):
            try:
                answer = await seated.agent.decide(prompt)
                if not isinstance(answer.text, str):
                    raise TurnFailure("the reply is not text", answer.usage)
                if not answer.text.strip():
                    raise TurnFailure("the reply is empty", answer.usage)
                return answer
            except TurnFailure:
                raise
            except (Exception, SystemExit) as error:
                raise TurnFailure(f"{type(error).__name__}: {error}", None) from None
    raise TurnFailure(f"no reply within {seated.timeout:g}s", None)


def counted(usage: object) -> Usage | None:
    """A count that makes no sense is an unknown one."""
    return (
        usage
        if isinstance(usage, Usage) and all(type(each) is int and 0 <= each < 10**9 for each in astuple(usage))
        else None
    )
