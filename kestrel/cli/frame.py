"""`kestrel frame`."""

from pathlib import Path
from typing import Any

import click

from kestrel.cli.print.output import say_result


@click.command()
@click.argument("pod", type=click.Path(path_type=Path))
@click.option("--at", default="10:00", show_default=True, metavar="[DATE] HH:MM", help="New York time.")
@click.option("--book", help="Default: the first.")
@click.option("--view", default="overview", show_default=True, help="Also default, zoom-1m, chain, or the Book's own.")
@click.option("--pm", is_flag=True, help="Show the PM's Frame of the whole Pod.")
@click.option("--show-date", is_flag=True, help="A sim's Frames hide the date, since a model may remember the day.")
def frame(**options: Any) -> None:
    """Show what an agent would see at a moment. No model is called."""
    from kestrel.running.frame import frame

    shown = frame(**options)
    say_result(shown.as_json(), shown.text.split("\n"))
