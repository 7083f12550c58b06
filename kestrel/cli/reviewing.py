"""`kestrel runs`, `log`, `replay` and `report`."""

import json
from pathlib import Path

import click

from kestrel.cli.output import json_option, say, say_json
from kestrel.cli.overseeing import cockpit
from kestrel_runtime.text import inert

TIERS = ("owner", "pm", "strategist", "watcher", "runtime", "caller")


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False), default="runs")
@json_option
def runs(folder: Path, as_json: bool) -> None:
    """List the runs in a folder, oldest first."""
    from kestrel.listing import list_runs

    found = list_runs(folder)
    if as_json:
        say_json(found)
        return
    if not found:
        say(f"There are no runs in {folder}. `kestrel run pod.toml` makes one.")
        return
    from rich.table import Table

    from kestrel.cli.report import console, money

    table = Table("run", "days", "P&L", "status", "hash", box=None, header_style="dim", pad_edge=False)
    table.columns[0].overflow = "fold"
    for each in found:
        days = " to ".join(dict.fromkeys(each["days"][:1] + each["days"][-1:]))
        pnl, status = (
            "" if each["pnl"] is None else money(each["pnl"]),
            each["status"] + ", synthetic" * bool(each["synthetic"]),
        )
        table.add_row(inert(each["run"]), inert(days), pnl, status, inert((each["hash"] or "")[:12]))
    console().print(table)


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--book", "books", multiple=True, help="Only this Book's events. Repeatable.")
@click.option("--kind", "kinds", multiple=True, help="Only this kind, such as order_filled. Repeatable.")
@click.option(
    "--tier", "tiers", multiple=True, type=click.Choice(TIERS, case_sensitive=False), help="Only this author's."
)
@json_option
def log(run: Path, books: tuple[str, ...], kinds: tuple[str, ...], tiers: tuple[str, ...], as_json: bool) -> None:
    """Print a run's Bus, one event a line."""
    from kestrel.cli.log_lines import describe
    from kestrel_actors.store import read_bus
    from kestrel_runtime.events import KINDS
    from kestrel_runtime.refusal import KestrelError, suggest
    from kestrel_runtime.supervision import events  # noqa: F401  # a deck's kinds

    stored = read_bus(run).verified()
    names = [book["name"] for line in stored.lines[:1] for book in json.loads(line).get("pod", {}).get("books", ())]
    for what, asked, known in (("Book", books, names), ("kind", kinds, list(KINDS))):
        for name in asked:
            if name not in known:
                raise KestrelError("unknown_name", f"there is no {what} called {name}", suggest(name, known))
    for line, digest in zip(stored.lines, stored.hashes, strict=True):
        event = json.loads(line)
        filters = ((event["book"], books), (event["kind"], kinds), (event["authored_by"]["tier"], tiers))
        if all(value in wanted for value, wanted in filters if wanted):
            say(f'{line[:-1]},"hash":"{digest}"}}' if as_json else describe(event))


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--pod", type=click.Path(path_type=Path), help="Take the tape from this pod file, if it has moved.")
@click.option("--tui", is_flag=True, help="Step through it in the cockpit.")
@click.option("--cut", metavar="ENGINE", help="Only copy the run to --out, as that engine last left it.")
@click.option("--out", type=click.Path(path_type=Path, dir_okay=False))
@json_option
def replay(run: Path, pod: Path | None, tui: bool, cut: str | None, out: Path | None, as_json: bool) -> None:
    """Decide a run again, and compare it byte for byte."""
    if bool(cut) != bool(out):
        raise click.UsageError("--cut and --out go together.")
    if cut and out:
        from kestrel import stretches
        from kestrel_actors.store import read_bus

        stretches.cut(read_bus(run), cut, out)
        say_json({"run": str(out)}) if as_json else say(f"Wrote {out}. Replay it with the release of engine {cut}.")
        return
    if tui:
        screen = cockpit()
        from kestrel.watching import step_through

        step_through(run, pod, screen)
        return
    from kestrel import auditing

    result = auditing.replay(run, pod)
    if as_json:
        say_json(result.as_json())
    else:
        from kestrel.cli.report import show_result

        show_result(result)
        is_whole = not any(note.startswith(auditing.UNAUDITED) for note in result.notes)
        say(f"The replay{'' if is_whole else ' of what this engine wrote'} is identical, byte for byte.")


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Default: beside the run, as .html.")
@click.option("--csv", type=click.Path(path_type=Path), metavar="FILE", help="Write its fills here instead.")
@click.option("--pod", type=click.Path(path_type=Path), help="Take the tape from this pod file, if it has moved.")
@json_option
def report(run: Path, out: Path | None, csv: Path | None, pod: Path | None, as_json: bool) -> None:
    """Write a run as one HTML file that works offline."""
    from kestrel.reports import run as reporting
    from kestrel.reports.writing import write

    written = {csv: reporting.result_of(run).fills_csv()} if csv else {}
    if out or not csv:
        text = reporting.report(run, pod)
        written[out or run.with_name(f"{run.name.removesuffix('.db').removesuffix('.kestrel')}.html")] = text
    for path, text in written.items():
        write(path, text)
    if as_json:
        say_json({"written": list(map(str, written))})
    else:
        say(*(f"Wrote {path}." for path in written))
