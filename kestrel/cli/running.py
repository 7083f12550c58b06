"""`kestrel run`."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from kestrel.cli.output import json_option, say_json


@click.command()
@click.argument("pod", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(), help="The run file to write. Default: runs/NAME-N.kestrel.db.")
@json_option
def run(pod: Path, out: str | None, as_json: bool) -> None:
    """Run a pod on its tape."""
    from kestrel import running

    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # stop as cleanly as on Ctrl-C
    with _progress() as progress:
        result = running.run(pod, out, progress=progress)
    if as_json:
        say_json(result.as_json())
    else:
        from kestrel.cli.report import show_result

        show_result(result)


@contextmanager
def _progress() -> Iterator[Callable[[float, str], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("reading the tape", total=None)
        yield lambda done, moment: bar.update(task, total=1, completed=done, description=moment)
