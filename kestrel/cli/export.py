"""`kestrel export`."""

from pathlib import Path

import click

from kestrel.cli.print.output import json_option, say, say_json


@click.command()
@click.argument("runs", type=click.Path(path_type=Path), nargs=-1, required=True)
@click.option("--out", type=click.Path(path_type=Path, file_okay=False), required=True, metavar="FOLDER")
@click.option("--held-out", type=float, default=0.2, show_default=True, help="The share of days to test on.")
@click.option("--view", metavar="NAME@VERSION", help="Which View's turns to keep, where there are several.")
@json_option
def export(runs: tuple[Path, ...], out: Path, held_out: float, view: str | None, as_json: bool) -> None:
    """Write what Watchers saw and said in these runs, as chat-format training data."""
    from kestrel.training import export as examples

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
