"""`kestrel export`, `train` and `map`."""

from pathlib import Path

import click

from kestrel.cli.caller import caller
from kestrel.cli.output import json_option, say, say_json, stop_cleanly
from kestrel.cli.running import progress_bar

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"


@click.command()
@click.argument("runs", type=click.Path(path_type=Path), nargs=-1, required=True)
@click.option("--out", type=click.Path(path_type=Path, file_okay=False), required=True, metavar="FOLDER")
@click.option("--held-out", type=float, default=0.2, show_default=True, help="The share of days to test on.")
@click.option("--view", metavar="NAME@VERSION", help="Which View's turns to keep, where there are several.")
@json_option
def export(runs: tuple[Path, ...], out: Path, held_out: float, view: str | None, as_json: bool) -> None:
    """Write what Watchers saw and said in these runs, as chat-format training data."""
    from kestrel.training import examples

    about = examples.export(runs, out, held_out, view)
    if as_json:
        say_json(about)
        return
    made_up = ", on synthetic days" * about["synthetic"]
    say(f"Turns of {', '.join(about['teachers'])}, under the View {about['view']}{made_up}.")
    for name in ("train", "test"):
        days, turns = (
            about[name]["days"],
            ", ".join(f"{count:,} {kind}" for kind, count in about[name]["turns"].items()),
        )
        say(f"{out / name}.jsonl: " + (f"{len(days)} days, {days[0]} to {days[-1]}: {turns}" if days else "empty"))


@click.command()
@click.argument("data", type=click.Path(path_type=Path), metavar="FOLDER")
@click.option("--name", required=True, help="What Ollama is to call it.")
@click.option("--base", default=BASE, show_default=True, help="A chat model on Hugging Face, or in a folder.")
@click.option(
    "--steps",
    type=click.IntRange(0, 100_000),
    default=100,
    show_default=True,
    help="Of 4 turns each. Priming takes ten times as many. With 0, the base is served untrained, to compare with.",
)
@click.option("--reinforce", type=click.IntRange(0, 100_000), default=0, metavar="STEPS", help="Of GRPO, afterwards.")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0)
@json_option
def train(data: Path, name: str, base: str, steps: int, reinforce: int, seed: int, as_json: bool) -> None:
    """Train a Watcher on an export, and give it to Ollama."""
    from kestrel.training import train as training

    made = training.train(data, name, training.Recipe(base, steps, reinforce, seed))
    if as_json:
        say_json(made)
    else:
        room = f"context = {made['context']}, max_tokens = {made['max_tokens']}"
        say(f"{made['model']} is {made['base']}, {made['training']}. In a Book:")
        say(f'watcher = {{ model = "{made["model"]}", {room} }}')


@click.command(name="map")
@click.argument("pod", type=click.Path(path_type=Path))
@click.argument("watchers", nargs=-1, required=True, metavar="MODEL...")
@click.option("--over", metavar="FROM..TO", help="Days that no model was trained on. Default: the pod's.")
@click.option("--tolerance", type=click.FloatRange(0, 1000), default=0.1, show_default=True, help="In R a day.")
@click.option(
    "--sample", type=click.IntRange(1), default=50, show_default=True, help="Of each kind of the teacher's turns."
)
@click.option("--html", type=click.Path(path_type=Path), metavar="FILE", help="Also write the table and its plots.")
@json_option
def map_watchers(
    pod: Path,
    watchers: tuple[str, ...],
    over: str | None,
    tolerance: float,
    sample: int,
    html: Path | None,
    as_json: bool,
) -> None:
    """Grade these Watchers against the pod's own, and name the cheapest that holds its grade."""
    from attrs import asdict
    from rich.table import Column, Table

    from kestrel.cli.grading import before_paying
    from kestrel.cli.report import console
    from kestrel.reports import breakout, writing
    from kestrel.training.mapping import breakout_map
    from kestrel_runtime.text import inert

    writing.check_free(html)
    stop_cleanly()
    with progress_bar(caller().is_person, at_once=False) as progress:

        def ask(expected: float, cap: float) -> None:
            if progress:
                progress(1, "")  # the bar would draw over the question
            before_paying(expected, cap)

        found = breakout_map(pod, watchers, over, tolerance, sample, progress, ask)
    if html:
        writing.write(html, breakout.report(found))
    if as_json:
        say_json(asdict(found))
        return
    for group in breakout.GROUPS:
        headings = "Watcher", *group
        table = Table(*(Column(x, overflow="fold") for x in headings), box=None, header_style="dim", pad_edge=False)
        for cells in map(breakout.cells, found.points):
            table.add_row(*(inert(cells[each]) for each in headings))
        console().print(table, "")
    say(breakout.verdict(found), breakout.exam(found), *found.notes, *[f"Wrote {html}."] * bool(html))
