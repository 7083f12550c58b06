"""`kestrel tape`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from kestrel.cli.caller import caller
from kestrel.cli.print.output import say, say_json
from kestrel.cli.tape_record import record
from kestrel_runtime.base.units import SECOND, span

SHOWN = 5


class _OrRecord(click.Command):
    def make_context(self, info_name: str | None, args: list[str], parent: Any = None, **extra: Any) -> click.Context:
        if args[:1] == ["record"]:
            return record.make_context(f"{info_name} record", args[1:], parent, **extra)
        return super().make_context(info_name, args, parent, **extra)


@click.command(cls=_OrRecord)
@click.argument("file")
@click.option("--symbol", help="For a file that does not name it, or to choose from a LEAN folder.")
@click.option("--timezone", metavar="ZONE", help="For times with no zone, such as America/New_York.")
@click.option("--stamp", type=click.Choice(["start", "end"]), help="Which end of a bar its time means.")
@click.option("--bar", metavar="LENGTH", help="Such as 5m, where the spacing of the bars does not show it.")
@click.option(
    "--dates", type=click.Choice(["month-first", "day-first", "year-first"]), help="For dates such as 03/04/2025."
)
@click.option("--size", type=click.IntRange(1), help="The size of every quote, in a file that shows none.")
@click.option("--column", "columns", multiple=True, metavar="OURS=THEIRS", help="Such as ts=quote_time.")
@click.option("--to", type=click.Path(path_type=Path), metavar="FILE", help="Also convert it to this Parquet file.")
def tape(file: str, columns: tuple[str, ...], to: Path | None, **settings: object) -> None:
    """Say what a file of market data holds, and how to put it in a pod.

    FILE may also be a glob in quotes, or a LEAN data folder. Each option but --to is a setting of [[tape]].

    `kestrel tape record SPY` records today's market.
    """
    from kestrel.check.describe_tape import describe

    named = {ours: theirs for ours, _, theirs in (each.partition("=") for each in columns)}
    found = describe(file, {**dict(sorted(settings.items())), "columns": named}, to)
    if caller().wants_json:
        say_json(found)
        return
    count = f", {found['files']:,} files" if found["files"] > 1 else ""
    say(f"{file}: {', '.join(found['formats'])}{count}")
    for each in found["symbols"]:
        say("", each["symbol"], *(f"  {label:11}{text}" for label, text in _facts(each)))
    notes = [f"Note: {each}." for each in found["notes"][:SHOWN]]
    more = [f"--json lists all {len(found['notes'])} notes."] if len(found["notes"]) > SHOWN else []
    say(*([""] if notes else []), *notes, *more, "", "For a pod file in this folder:", "", *found["block"].split("\n"))


def _facts(found: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "days", _some(found["days"])
    yield "rows", f"{found['quotes']:,} quotes, {found['trades']:,} trades or bars"
    if found["interval_s"]:
        yield "interval", span(round(found["interval_s"] * SECOND)).replace("24h", "a day")
    if found["contracts"]:
        yield "contracts", f"{found['contracts']:,}"
        yield "expiries", _some(found["expiries"])
    if not found["underlying_rows"]:
        yield "spot", f"missing: a pod also needs a tape of {found['symbol']} itself"
    elif found["days_without_spot"]:
        yield "spot", f"missing on {_some(found['days_without_spot'])}"
    if found["quotes"]:
        faults = ("crossed", "stale", "no_bid", "no_ask", "invalid")
        yield "quotes", ", ".join(f"{found[each]:,} {each.replace('_', ' ')}" for each in faults)
    yield "gaps", f"{found['gaps']:,} in regular hours" + (", the longest in New York time:" if found["gaps"] else "")
    for start, end in found["longest_gaps"][:SHOWN]:
        yield "", f"{start[:10]} {start[11:19]} to {end[11:19]}"


def _some(days: list[str]) -> str:
    return ", ".join(days) if len(days) <= SHOWN else f"{len(days):,}, from {days[0]} to {days[-1]}"
