"""Keep a connection up."""

from collections.abc import Awaitable, Callable

import trio

FIRST_WAIT, LONGEST_WAIT, SOUND_AFTER = 0.5, 30.0, 120.0


async def for_ever(attempt: Callable[[], Awaitable[None]]) -> None:
    """With growing delays between attempts that soon end."""
    wait = FIRST_WAIT
    while True:
        began = trio.current_time()
        await attempt()
        wait = FIRST_WAIT if trio.current_time() - began > SOUND_AFTER else wait
        await trio.sleep(wait)
        wait = min(2 * wait, LONGEST_WAIT)
