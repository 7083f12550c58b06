"""The cockpit, for the commands that can show it."""

from collections.abc import Awaitable, Callable
from typing import Any

from kestrel.cli.caller import caller
from kestrel.cli.print.output import say
from kestrel_runtime.base.refusal import KestrelError


def cockpit(welcome: tuple[str, ...] = ()) -> Callable[[Any], Awaitable[None]]:

    if not caller().is_person:
        reason = f"the cockpit is for a person, and this caller is not: {caller().because}"
        hint = "Leave out --tui. At a real terminal, --format human overrules the environment."
        raise KestrelError("not_interactive", reason, hint)
    from kestrel_tui.cockpit import Cockpit
    from kestrel_tui.state import Overlay

    async def show(link: Any) -> None:
        try:
            await Cockpit(link, Overlay("Kestrel", welcome) if welcome else None).run()
        except Exception as error:  # the terminal has been restored, and the Pod must not notice
            say(f"The cockpit failed, and the Pod runs on: {error!r}", err=True)

    return show
