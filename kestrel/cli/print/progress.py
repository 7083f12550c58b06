"""A progress bar, for a person."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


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
