"""`kestrel runs`."""

from pathlib import Path

import click

from kestrel.cli.print.output import json_option, say, say_json
from kestrel_runtime.base.text import inert


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False), default="runs")
@json_option
def runs(folder: Path, as_json: bool) -> None:
    """List the runs in a folder, oldest first."""
    from kestrel.results.run_list import list_runs

    found = list_runs(folder)
    if as_json:
        say_json(found)
        return
    if not found:
        say(f"There are no runs in {folder}. `kestrel run pod.toml` makes one.")
        return
    from rich.table import Table

    from kestrel.cli.print.result import console, money

    table = Table("run", "days", "P&L", "status", "hash", box=None, header_style="dim", pad_edge=False)
    table.columns[0].overflow = "fold"
    for each in found:
        days = " to ".join(dict.fromkeys(each["days"][:1] + each["days"][-1:]))
        pnl, status = (
            "" if each["pnl"] is None else money(each["pnl"]),
            each["status"] + (", synthetic" if each["synthetic"] else ""),
        )
        table.add_row(inert(each["run"]), inert(days), pnl, status, inert((each["hash"] or "")[:12]))
    console().print(table)
