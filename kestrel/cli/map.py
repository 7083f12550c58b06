"""`kestrel map`."""

from pathlib import Path

import click

from kestrel.cli.caller import caller
from kestrel.cli.grade import before_paying
from kestrel.cli.print.output import say, say_json, stop_cleanly
from kestrel.cli.print.progress import progress_bar
from kestrel_runtime.base.text import inert


@click.command(name="map")
@click.argument("pod", type=click.Path(path_type=Path))
@click.argument("watchers", nargs=-1, required=True, metavar="MODEL...")
@click.option("--over", metavar="FROM..TO", help="Days that no model was trained on. Default: the pod's.")
@click.option("--tolerance", type=click.FloatRange(0, 1000), default=0.1, show_default=True, help="In R a day.")
@click.option(
    "--sample", type=click.IntRange(1), default=50, show_default=True, help="Of each kind of the teacher's turns."
)
@click.option("--html", type=click.Path(path_type=Path), metavar="FILE", help="Also write the table and its plots.")
def map_watchers(
    pod: Path, watchers: tuple[str, ...], over: str | None, tolerance: float, sample: int, html: Path | None
) -> None:
    """Grade these Watchers against the pod's own, and name the cheapest that holds its grade."""
    from kestrel.cli.print.layout import plain_table
    from kestrel.cli.print.result import console
    from kestrel.reports import breakout, save
    from kestrel.training.breakout_map import breakout_map

    save.check_free(html)
    stop_cleanly()
    with progress_bar(caller().is_person, at_once=False) as progress:

        def ask(expected: float, cap: float) -> None:
            if progress:
                progress(1, "")  # the bar would draw over the question
            before_paying(expected, cap)

        found = breakout_map(pod, watchers, over, tolerance, sample, progress, ask)
    if html:
        save.write(html, breakout.report(found))
    if caller().wants_json:
        say_json(found)
        return
    for group in breakout.GROUPS:
        headings = "Watcher", *group
        table = plain_table(*headings)
        for cells in map(breakout.cells, found.points):
            table.add_row(*(inert(cells[each]) for each in headings))
        console().print(table, "")
    say(breakout.verdict(found), breakout.exam(found), *found.notes, *([f"Wrote {html}."] if html else []))
