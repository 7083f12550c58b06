"""A tier: it holds the transcript and the deadline. Whatever goes wrong with its model costs that one turn."""

import trio

from kestrel_actors.messages import ToGate, Wake
from kestrel_actors.models.agent import Prompt, TurnFailure
from kestrel_actors.models.seated import REASON_LENGTH, Seated, ask, counted
from kestrel_runtime.core import Reply
from kestrel_runtime.frames.roles import system_prompt
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import Author
from kestrel_runtime.turns.landing import MAX_MODEL_TURN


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
            answer = await ask(seated, prompt)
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
