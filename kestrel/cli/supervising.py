"""`kestrel supervise`."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from kestrel.cli.output import json_option, say, say_json, stop_cleanly

if TYPE_CHECKING:
    from kestrel.decks.office import Office

T = TypeVar("T")
DECK = click.argument("deck", type=click.Path(path_type=Path))
WEB_PORT = 8642


def warn(text: str) -> None:
    say(text, err=True)


def with_office(deck: Path, work: Callable[["Office"], Awaitable[T]]) -> T:
    import trio

    from kestrel.decks.office import open_office

    async def host() -> T:
        async with open_office(deck, warn) as office:
            return await work(office)

    return trio.run(host)


def listen_options(port: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def add(command: Callable[..., None]) -> Callable[..., None]:
        file = click.Path(path_type=Path, exists=True, dir_okay=False)
        for option in (
            click.option("--key", type=file, help="The certificate's private key."),
            click.option("--cert", type=file, help="A TLS certificate, which any other --host needs."),
            click.option("--origin", metavar="URL", help="Its https address, behind a proxy or under --cert."),
            click.option("--host", default="127.0.0.1", show_default=True),
            click.option("--port", type=click.IntRange(0, 65535), default=port, show_default=True),
        ):
            command = option(command)
        return command

    return add


@click.command()
@DECK
@click.option("--once", is_flag=True, help="Sweep once, and stop.")
@click.option("--web", is_flag=True, help="Also serve the review page.")
@listen_options(WEB_PORT)
@json_option
def supervise(deck: Path, once: bool, web: bool, as_json: bool, **listen: Any) -> None:
    """Watch a portfolio, and draft proposals for a person to sign. It cannot trade."""
    import trio

    from kestrel.cli.deck_lines import sweep_lines
    from kestrel_runtime.refusal import KestrelError
    from kestrel_runtime.units import SECOND

    if once and web:
        raise click.UsageError("--once stops at once, so it cannot serve a page.")

    async def sweep(office: "Office") -> None:
        swept = await office.sweep()
        say_json(swept) if as_json else say(*sweep_lines(swept, deck))

    async def keep_sweeping(office: "Office") -> None:
        async with trio.open_nursery() as nursery:
            if web:
                from kestrel import serving
                from kestrel.web.app import make_app

                url = await nursery.start(serving.serve, partial(make_app, office), serving.Listen(**listen))
                warn(f"Review at {url}")
            while True:
                due = trio.current_time() + office.file.every / SECOND
                try:
                    await sweep(office)
                except KestrelError as error:  # a file may be half saved
                    warn(f"This sweep failed [{error.code}]: {error.reason}. {error.hint}")
                await trio.sleep_until(due)

    async def work(office: "Office") -> None:
        if not (await office.owners())["owners"]:
            warn(f"Nobody can approve yet. Before an agent has this folder, run: kestrel owner add YOUR-NAME {deck}")
        await (sweep if once else keep_sweeping)(office)

    stop_cleanly()
    try:
        with_office(deck, work)
    except* KeyboardInterrupt:
        warn("Stopped. Its proposals and cooldowns are kept.")
