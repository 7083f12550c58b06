"""`kestrel log`."""

import json
from pathlib import Path

import click

from kestrel.cli.caller import caller
from kestrel.cli.print.output import say
from kestrel_runtime.base.refusal import KestrelError, suggest

TIERS = ("owner", "pm", "strategist", "watcher", "runtime", "caller")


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
    from kestrel_actors.runfile.bus_file import read_bus
    from kestrel_runtime.bus.events import KINDS
    from kestrel_runtime.deck import events  # noqa: F401  # a deck's kinds

    stored, as_json = read_bus(run).verified(), caller().wants_json
    names = [book["name"] for line in stored.lines[:1] for book in json.loads(line).get("pod", {}).get("books", ())]
    for what, asked, known in (("Book", books, names), ("kind", kinds, list(KINDS))):
        for name in asked:
            if name not in known:
                raise KestrelError("unknown_name", f"there is no {what} called {name}", suggest(name, known))
    for line, digest in zip(stored.lines, stored.hashes, strict=True):
        event = json.loads(line)
        filters = ((event["book"], books), (event["kind"], kinds), (event["authored_by"]["tier"], tiers))
        if all(value in wanted for value, wanted in filters if wanted):
            say(f'{line[:-1]},"hash":"{digest}"}}' if as_json else describe(event))
