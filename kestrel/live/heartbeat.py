"""A call that stops when the Pod does, so that an outside monitor notices what no alert could tell."""

from collections.abc import Callable

import trio

from kestrel_actors.support.webhook import call
from kestrel_runtime.core.live import LiveCore
from kestrel_runtime.state.apply_account import CLOCK, FEED, MISMATCH, STOPPING, UNREAD, WARMING

EVERY, LOOK_EVERY = 15.0, 1.0
UNHEALTHY = {FEED, UNREAD, MISMATCH, CLOCK, STOPPING}


async def beat(url: str, core: LiveCore, warn: Callable[[str], None]) -> None:
    reached, told = None, None
    while True:
        await trio.sleep(LOOK_EVERY)
        is_ticking, reached = reached not in (None, core.now), core.now
        if is_ticking and _is_healthy(core):
            if (trouble := await call("heartbeat", "GET", url)) and trouble != told:
                warn(trouble)
            told = trouble
            await trio.sleep(EVERY - LOOK_EVERY)


def _is_healthy(core: LiveCore) -> bool:
    today, blocks = core.market.session, core.pod.blocks
    return UNHEALTHY.isdisjoint(blocks) and not (WARMING in blocks and today.open <= core.now < today.close)
