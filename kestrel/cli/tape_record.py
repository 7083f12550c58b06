"""`kestrel tape record`."""

import re
from pathlib import Path

import click

from kestrel.cli.print.output import json_option, say, say_json
from kestrel.cli.run_live import options
from kestrel.pods.brokers import FEEDS

RECORDABLE = [name for name, feed in FEEDS.items() if feed.broker]


@click.command()
@click.argument("symbols", nargs=-1, required=True)
@click.option("--out", type=click.Path(path_type=Path), help="Default: tapes/SYMBOLS.kestrel.db, which it adds to.")
@click.option("--feed", type=click.Choice(RECORDABLE), default="alpaca-free", show_default=True)
@click.option(
    "--dte", "also", type=click.IntRange(0, 1000), multiple=True, help="Also this expiry, beside the nearest."
)
@click.option("--port", type=click.IntRange(1, 65535), default=4002, show_default=True, help="Of IBKR's Gateway.")
@json_option
def record(
    symbols: tuple[str, ...], out: Path | None, feed: str, also: tuple[int, ...], port: int, as_json: bool
) -> None:
    """Record these symbols and their options until Ctrl-C, without trading."""
    from attrs import evolve

    from kestrel.live import watchlist
    from kestrel.pods.tape_settings import TICKER

    if not all(re.fullmatch(TICKER, each) for each in symbols):
        raise click.UsageError("Name symbols such as SPY QQQ.")
    names = sorted({each.upper() for each in symbols})
    out = out or Path("tapes", f"{'-'.join(names)[:100]}.kestrel.db")
    if not out.name.endswith(".kestrel.db"):
        raise click.UsageError("A recording's name ends in .kestrel.db.")
    result = watchlist.record(names, feed, port, evolve(options(as_json), out=out, also=also))
    if as_json:
        say_json({"tape": result.run, "days": result.days})
    else:
        say(f"Recorded to {result.run}. `kestrel tape {result.run}` says what is in it.")
