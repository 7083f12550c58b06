"""`kestrel log`."""

import json
from itertools import islice
from pathlib import Path

import click

from kestrel.cli.caller import caller
from kestrel.cli.print.output import say
from kestrel_runtime.base.refusal import KestrelError, suggest

TIERS = ("owner", "pm", "strategist", "watcher", "runtime", "caller")
LINES_A_WRITE = 200


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--book", "books", multiple=True, help="Only this Book's events. Repeatable.")
@click.option("--kind", "kinds", multiple=True, help="Only this kind, such as order_filled. Repeatable.")
@click.option(
    "--tier", "tiers", multiple=True, type=click.Choice(TIERS, case_sensitive=False), help="Only this author's."
)
def log(run: Path, books: tuple[str, ...], kinds: tuple[str, ...], tiers: tuple[str, ...]) -> None:
    """Print a run's Bus, one event a line."""
    from kestrel.cli.print.log import describe
    from kestrel.results.selection import select
    from kestrel_actors.runfile.bus_file import read_bus
    from kestrel_runtime.bus.events import KINDS
    from kestrel_runtime.deck import events  # noqa: F401  # a deck's kinds

    stored, as_json = read_bus(run).verified(), caller().wants_json
    names = [book["name"] for line in stored.lines[:1] for book in json.loads(line).get("pod", {}).get("books", ())]
    for what, asked, known in (("Book", books, names), ("kind", kinds, list(KINDS))):
        for name in asked:
            if name not in known:
                raise KestrelError("unknown_name", f"there is no {what} called {name}", suggest(name, known))

    def shown(place: int) -> str:
        line = stored.lines[place]
        return f'{line[:-1]},"hash":"{stored.hashes[place]}"}}' if as_json else describe(json.loads(line))

    lines = map(shown, select(stored, kinds, books, tiers))
    while some := list(islice(lines, LINES_A_WRITE)):
        say(*some)
