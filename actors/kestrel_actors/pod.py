"""The Pod, in a sim or on today's market: one nursery, which nothing outlives."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import trio

from kestrel_actors.book import run_book
from kestrel_actors.gate.gate import Gate
from kestrel_actors.messages import ActorStopped, ask_gate
from kestrel_actors.models.call import REASON_LENGTH, TierModel
from kestrel_actors.support.errors import described
from kestrel_actors.tier import run_tier
from kestrel_runtime.spec import Place, Tier

if TYPE_CHECKING:
    from kestrel_actors.door.protocol import Link

Actor = Callable[..., Awaitable[None]]
Overseer = Callable[["Link"], Awaitable[None]]
"""A cockpit, or the Door."""
TierModels = Mapping[Place, TierModel]


async def run_pod(
    gate: Gate[Any], models: TierModels, overseer: Overseer | None = None, book_actor: Actor = run_book
) -> None:
    """Run a SimGate's or a LiveGate's Pod to its end. A sim then goes on answering its overseer, until that returns."""
    actors, left = {**_books_and_pm(gate, models, book_actor), "feed": gate.feed}, trio.Event()

    async def oversee(overseer: Overseer) -> None:
        await overseer(partial(ask_gate, gate.mailbox))
        left.set()

    if gate.venue:
        actors["venue"] = gate.venue.run
    if overseer:
        actors["overseer"] = partial(oversee, overseer)
    async with gate.started(), trio.open_nursery() as nursery:
        for name, actor in actors.items():
            nursery.start_soon(actor, name=name)
        await gate.run()
        if overseer:
            await gate.linger(left)
        nursery.cancel_scope.cancel()


def _books_and_pm(gate: Gate[Any], models: TierModels, book_actor: Actor) -> dict[str, Actor]:
    async def supervise(book: str | None, actor: Actor, *arguments: object) -> None:
        """An actor that fails costs its own turns. Its exits keep firing, and other Books never notice."""
        reason = "its actor stopped"
        try:
            await actor(*arguments, gate.mailbox)
        except Exception as error:
            reason = f"its actor failed: {described(error)}"[:REASON_LENGTH]
        await gate.mailbox.send(ActorStopped(book, reason))

    spec, open_slot = gate.core.pod.spec, gate.wake_router.open_slot
    actors: dict[str, Actor] = {}
    for book in spec.books:
        tiers = {each.tier: models[book.name, each.tier] for each in book.tiers if (book.name, each.tier) in models}
        slots = {tier: open_slot(book.name, tier) for tier in (Tier.OWNER, *tiers)}
        actors[f"book {book.name}"] = partial(supervise, book.name, book_actor, book, tiers, slots)
    if spec.pm and (None, Tier.PM) in models:
        actors["pm"] = partial(supervise, None, run_tier, models[None, Tier.PM], open_slot(None, Tier.PM))
    return actors
