"""`mcp`: a seat that an agent outside the Pod takes through the Door."""

import trio

from kestrel_actors.models.agent import Answer, Prompt, Ready


class McpAgent(Ready):
    def __init__(self) -> None:
        self.prompt: Prompt | None = None
        self._answer, self._answered = Answer(""), trio.Event()

    async def decide(self, prompt: Prompt) -> Answer:
        self.prompt, self._answered = prompt, trio.Event()
        try:
            await self._answered.wait()
        finally:
            self.prompt = None
        return self._answer

    def answer(self, wake: int, text: str) -> bool:
        """A wake is answered once, and only while it is waiting."""
        if not self.prompt or self.prompt.wake != wake:
            return False
        self.prompt, self._answer = None, Answer(text)
        self._answered.set()
        return True
