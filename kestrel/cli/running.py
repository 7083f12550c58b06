"""`kestrel run`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from kestrel.cli import trading
from kestrel.cli.caller import caller
from kestrel.cli.output import json_option, say_json, stop_cleanly
from kestrel.cli.overseeing import cockpit


@click.command()
@click.argument("pod", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(), help="The run file to write. Default: runs/NAME-N.kestrel.db.")
@click.option("--tui", is_flag=True, help="Watch it in the cockpit.")
@click.option(
    "--speed", type=click.IntRange(1, 100_000), help="Seconds of tape a second, with the Door open to `attach`."
)
@click.option("--within", type=click.Path(path_type=Path), hidden=True, help="Read nothing outside this folder.")
@json_option
def run(pod: Path, out: str | None, tui: bool, speed: int | None, within: Path | None, as_json: bool) -> None:
    """Run a pod: a sim on its tape, and paper or live until Ctrl-C."""
    screen = cockpit() if tui else None
    from kestrel import confinement, running

    token = confinement.FOLDER.set(within.resolve() if within else None)
    click.get_current_context().call_on_close(lambda: confinement.FOLDER.reset(token))
    stop_cleanly()
    with ExitStack() as bar:
        progress = bar.enter_context(progress_bar(caller().is_person and not tui))

        def hosting(**given: object) -> object:
            bar.close()
            return trading.options(as_json, **given)

        result = running.run(pod, out, progress=progress, speed=speed, screen=screen, hosting=hosting)
    if as_json:
        say_json(result.as_json())
    else:
        from kestrel.cli.report import show_result

        show_result(result)


@contextmanager
def progress_bar(wanted: bool, at_once: bool = True) -> Iterator[Callable[[float, str], None] | None]:
    if not wanted or not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True)
    task = bar.add_task("reading the tape", total=None)

    def show(done: float, doing: str) -> None:
        bar.update(task, total=1, completed=done, description=doing)
        bar.start() if done < 1 or at_once else bar.stop()  # a question may follow

    try:
        if at_once:
            bar.start()
        yield show
    finally:
        bar.stop()
