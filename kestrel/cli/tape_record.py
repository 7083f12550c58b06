"""`kestrel tape record`."""

import re
from pathlib import Path

import click
from attrs import evolve

from kestrel.cli.print.output import say_result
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
def record(symbols: tuple[str, ...], out: Path | None, feed: str, also: tuple[int, ...], port: int) -> None:
    """Record these symbols and their options until Ctrl-C, without trading."""
    from kestrel.live import watchlist
    from kestrel.pods.tape_settings import TICKER

    if not all(re.fullmatch(TICKER, each) for each in symbols):
        raise click.UsageError("Name symbols such as SPY QQQ.")
    names = sorted({each.upper() for each in symbols})
    out = out or Path("tapes", f"{'-'.join(names)[:100]}.kestrel.db")
    if not out.name.endswith(".kestrel.db"):
        raise click.UsageError("A recording's name ends in .kestrel.db.")
    result = watchlist.record(names, feed, port, evolve(options(), out=out, also=also))
    told = f"Recorded to {result.run}. `kestrel tape {result.run}` says what is in it."
    say_result({"tape": result.run, "days": result.days}, [told])
