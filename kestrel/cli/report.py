"""`kestrel report`."""

from pathlib import Path

import click

from kestrel.cli.print.output import say_result


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Default: beside the run, as .html.")
@click.option("--csv", type=click.Path(path_type=Path), metavar="FILE", help="Write its fills here instead.")
@click.option("--pod", type=click.Path(path_type=Path), help="Take the tape from this pod file, if it has moved.")
def report(run: Path, out: Path | None, csv: Path | None, pod: Path | None) -> None:
    """Write a run as one HTML file that works offline."""
    from kestrel.reports import run as reporting
    from kestrel.reports.save import write

    written = {csv: reporting.result_of(run).fills_csv()} if csv else {}
    if out or not csv:
        text = reporting.report(run, pod)
        written[out or run.with_name(f"{run.name.removesuffix('.db').removesuffix('.kestrel')}.html")] = text
    for path, text in written.items():
        write(path, text)
    say_result({"written": list(map(str, written))}, (f"Wrote {path}." for path in written))
