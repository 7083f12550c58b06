"""An agent under a deadline. Whatever goes wrong with it is one failed turn."""

from collections.abc import Awaitable, Callable

import trio
from attrs import astuple, field, frozen

from kestrel_actors.models.agent import Agent, Answer, Prompt, TurnFailure
from kestrel_actors.support.errors import contained
from kestrel_runtime.spec import TierSpec, Usage

REASON_LENGTH = 300


@frozen
class TierModel:
    """An agent in a tier."""

    spec: TierSpec
    agent: Agent
    timeout: float
    """In seconds of real time."""
    queue: trio.CapacityLimiter
    """Shared by the tiers that use one server, so that waiting in line does not run down a deadline."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    overhear: Callable[[Prompt], None] | None = None
    opened: Callable[[], Awaitable[None]] | None = None
    """Waits for an agent that is opened while the Pod already runs."""

    def scrubbed(self, text: str) -> str:
        text = text.encode(errors="replace").decode()  # half a character would break every later request
        for secret in self.secrets:
            text = text.replace(secret, "[secret]")
        return text


async def ask(model: TierModel, prompt: Prompt) -> Answer:
    """The answer, or the failure, is fit to be recorded."""
    try:
        answer = await _in_time(model, prompt)
    except TurnFailure as failure:
        raise TurnFailure(model.scrubbed(failure.reason)[:REASON_LENGTH], counted(failure.usage)) from None
    version = answer.version and model.scrubbed(str(answer.version))[:64]
    return Answer(model.scrubbed(answer.text), counted(answer.usage), version)


async def _in_time(model: TierModel, prompt: Prompt) -> Answer:
    if model.overhear:
        model.overhear(prompt)
    async with model.queue:
        with trio.move_on_after(model.timeout):
            with contained(lambda why: TurnFailure(why, None), TurnFailure):
                if model.opened:
                    await model.opened()
                answer = await model.agent.decide(prompt)
                if not isinstance(answer.text, str):
                    raise TurnFailure("the reply is not text", answer.usage)
                if not answer.text.strip():
                    raise TurnFailure("the reply is empty", answer.usage)
                return answer
    raise TurnFailure(f"no reply within {model.timeout:g}s", None)


def counted(usage: object) -> Usage | None:
    """A count that makes no sense is an unknown one."""
    if isinstance(usage, Usage) and all(type(each) is int and 0 <= each < 10**9 for each in astuple(usage)):
        return usage
    return None
