"""A Book's Strategist seat, taken through a running Pod's Door with an agent's token."""

from pathlib import Path

import trio

from kestrel.oversight import running_pods
from kestrel.user.aliases import Json
from kestrel_actors.door.client import visit
from kestrel_actors.door.protocol import Outcome
from kestrel_runtime.base.refusal import KestrelError

POLL, LANDS_WITHIN = 0.05, 5.0


def address(pod: Path) -> running_pods.Address | None:
    return next((each for each in reversed(running_pods.running()) if each.pod == str(pod.resolve())), None)


async def next_wake(pod: Path, book: str | None, seconds: float) -> Json | None:
    """Raises ConnectionError once the run has ended."""
    if not (found := address(pod)):
        raise ConnectionError
    async with visit(found.url, found.agent_token) as door:
        with trio.move_on_after(seconds):
            while True:
                waiting = await door.ask("Wakes")
                if not waiting["seats"] or book not in (None, *waiting["seats"]):
                    raise KestrelError("no_seat", "that is not a Book with an open seat", 'Give it strategist = "mcp".')
                for prompt in (each for each in waiting["prompts"] if book in (None, each["book"])):
                    frame = {"frame": prompt["messages"][-1]["content"], "causes": prompt["causes"]}
                    return {"wake": prompt["wake"], "book": prompt["book"], **frame}
                await trio.sleep(POLL)
    return None


async def answer(pod: Path, wake: int, turn: str) -> Json:
    if not (found := address(pod)):
        raise ConnectionError
    async with visit(found.url, found.agent_token) as door:
        if error := (await door.ask("Answer", wake=wake, text=turn)).get("error"):
            raise KestrelError("not_waiting", error, "Nothing was sent. Call wait_for_wake.")
        with trio.move_on_after(LANDS_WITHIN):
            while (response := await door(Outcome(wake))).lines is None:
                await trio.sleep(POLL)
            told = [f"{line.text} {line.detail}".strip() for line in response.lines]
            return {"landed": True, "outcome": [*told, *response.text]}
    return {"landed": False, "outcome": ["It has not landed yet. Your next Frame will say what became of it."]}
