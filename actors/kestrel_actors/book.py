"""A Book: all of its work that is off the tick path. It submits the owner's Plans, and supervises its tiers."""

from collections.abc import Mapping

import trio

from kestrel_actors.messages import GateMailbox, WakeChannel
from kestrel_actors.models.call import TierModel
from kestrel_actors.tier import run_tier
from kestrel_runtime.core.core import Reply
from kestrel_runtime.spec import OWNER, BookSpec, Tier
from kestrel_runtime.turns.opening_turn import opening_turn

Slots = Mapping[Tier, WakeChannel]


async def run_book(book: BookSpec, tiers: Mapping[Tier, TierModel], slots: Slots, gate: GateMailbox) -> None:
    async with trio.open_nursery() as nursery:
        for tier, model in tiers.items():
            nursery.start_soon(run_tier, model, slots[tier], gate, name=f"{book.name} {tier}")
        async for wake in slots[Tier.OWNER]:
            await gate.send(Reply(wake.woke.wake, OWNER, opening_turn(book, wake.woke)))
