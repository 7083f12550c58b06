"""The one interface that every tier's model stands behind."""

from typing import Any, Protocol

from attrs import frozen

from kestrel_runtime.lang.turn_names import Vocabulary
from kestrel_runtime.spec import Usage


@frozen
class Prompt:
    """Everything that an agent is given at one wake."""

    tier: str
    book: str | None
    system: str
    messages: tuple[dict[str, str], ...]
    """The transcript since the last keyframe, as roles and contents. It ends with this wake's Frame."""
    frame: dict[str, Any]
    """That Frame as JSON."""
    causes: tuple[str, ...]
    time: str
    """New York time, as HH:MM:SS."""
    number: int
    """Which of this tier's wakes it is today, from 1."""
    day: int
    """Which day of the run, from 1."""
    vocabulary: Vocabulary
    wake: int
    """Its number on the Bus."""
    schema: dict[str, Any] | None = None
    """On a supervised deck the reply is JSON of this shape, and not a turn."""


@frozen
class Answer:
    text: str
    usage: Usage | None = Usage()
    """None where the call's cost is unknown, so that its worst case is charged."""
    version: str | None = None


class TurnFailure(Exception):
    """This wake gets no turn."""

    def __init__(self, reason: str, usage: Usage | None = Usage()) -> None:
        super().__init__(reason)
        self.reason, self.usage = reason, usage


class Unreachable(Exception):
    """The agent cannot start."""

    def __init__(self, reason: str, hint: str) -> None:
        super().__init__(reason)
        self.reason, self.hint = reason, hint


class Agent(Protocol):
    async def open(self) -> None:
        """Raise `Unreachable` unless it is ready to answer."""

    async def decide(self, prompt: Prompt) -> Answer:
        """Raise `TurnFailure` rather than return part of a turn."""

    async def close(self) -> None: ...


class Ready:
    """For an agent that has nothing to open or close."""

    async def open(self) -> None: ...

    async def close(self) -> None: ...
