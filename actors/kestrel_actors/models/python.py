"""`python:`: a user's own agent."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import trio

from kestrel_actors.models.agent import Answer, Prompt, TurnFailure, Unreachable
from kestrel_actors.support.errors import contained, described


class PythonAgent:
    """Wraps a function of a Prompt, or a class with `decide` and perhaps `open` and `close`. Any may be async."""

    def __init__(self, target: Any) -> None:
        self._target, self._agent = target, target
        self._threads = trio.CapacityLimiter(math.inf)  # a call that hangs must not starve the next

    async def open(self) -> None:
        with contained(lambda why: Unreachable(f"it failed to start: {why}", "Mend the agent.")):
            self._agent = self._target() if inspect.isclass(self._target) else self._target
            if hasattr(self._agent, "open"):
                await self._call(self._agent.open)

    async def decide(self, prompt: Prompt) -> Answer:
        answer = await self._call(getattr(self._agent, "decide", self._agent), prompt)
        if isinstance(answer, str):
            return Answer(answer, None, getattr(self._agent, "version", None))
        if not isinstance(answer, Answer):
            raise TurnFailure(f"it returned {type(answer).__name__}, and not text", None)
        return answer

    async def close(self) -> None:
        if self._agent is not self._target and hasattr(self._agent, "close"):
            with contained(RuntimeError):
                await self._call(self._agent.close)

    async def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function(*arguments)

        def call() -> Any:
            try:
                return function(*arguments)
            except KeyboardInterrupt as error:  # a real Ctrl-C never comes to this thread
                raise TurnFailure(described(error), None) from None

        return await trio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=self._threads)
