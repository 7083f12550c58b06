"""`kestrel frame`."""

from pathlib import Path

import click

from kestrel.cli.print.output import json_option, say, say_json


@click.command()
@click.argument("pod", type=click.Path(path_type=Path))
@click.option("--at", default="10:00", show_default=True, metavar="[DATE] HH:MM", help="New York time.")
@click.option("--book", help="Default: the first.")
@click.option("--view", default="overview", show_default=True, help="Also default, zoom-1m, chain, or the Book's own.")
@click.option("--pm", is_flag=True, help="Show the PM's Frame of the whole Pod.")
@click.option("--show-date", is_flag=True, help="A sim's Frames hide the date, since a model may remember the day.")
@json_option
def frame(pod: Path, at: str, book: str | None, view: str, pm: bool, show_date: bool, as_json: bool) -> None:
    """Show what an agent would see at a moment. No model is called."""
    from kestrel.running.frame import frame

    shown = frame(pod, at, book, view, pm=pm, show_date=show_date)
    if as_json:
        say_json(shown.as_json())
    else:
        say(*shown.text.split("\n"))
