"""Every call to a broker goes through here: within its rate limit, and with a deadline."""

from collections import deque
from collections.abc import Awaitable, Callable
from enum import Enum
from typing import Any, TypeVar

import trio

from kestrel_actors.venue.broker import Broker, Unanswered, Unsent

ANSWER_WITHIN, MINUTE, RETRY = 8.0, 60.0, 0.2

T = TypeVar("T")


class Urgency(Enum):
    """The share of a minute's calls that may have been used. So there is always room for an exit."""

    EXIT = 1.0
    CHECK = 0.85
    CHASE = 0.65
    """Repricing a close."""
    ENTRY = 0.5


class RateLimiter:
    def __init__(self, broker: Broker) -> None:
        self._broker, self._calls = broker, deque[float]()

    def admits(self, urgency: Urgency) -> bool:
        """If so, one call is counted."""
        while self._calls and self._calls[0] <= trio.current_time() - MINUTE:
            self._calls.popleft()
        used = max(len(self._calls), self._broker.calls_used())
        if has_room := used < self._broker.calls_a_minute * urgency.value:
            self._calls.append(trio.current_time())
        return has_room

    async def ask(self, urgency: Urgency, call: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        deadline = trio.current_time() + MINUTE / 2
        while not self.admits(urgency):
            if trio.current_time() > deadline:
                raise Unsent("the rate limit leaves no call to spare")
            await trio.sleep(RETRY)
        counted = self._calls[-1]
        try:
            return await answered(call, *arguments)
        except Unsent:  # or an outage would use up the calls that the exits need once it is over
            self._calls = deque(each for each in self._calls if each is not counted)
            raise


async def answered(call: Callable[..., Awaitable[T]], *arguments: Any) -> T:
    with trio.move_on_after(ANSWER_WITHIN):
        return await call(*arguments)
    raise Unanswered(f"the broker did not answer in {ANSWER_WITHIN:.0f}s")
