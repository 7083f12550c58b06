"""`kestrel export`."""

from pathlib import Path

import click

from kestrel.cli.print.output import say_result


@click.command()
@click.argument("runs", type=click.Path(path_type=Path), nargs=-1, required=True)
@click.option("--out", type=click.Path(path_type=Path, file_okay=False), required=True, metavar="FOLDER")
@click.option("--held-out", type=float, default=0.2, show_default=True, help="The share of days to test on.")
@click.option("--view", metavar="NAME@VERSION", help="Which View's turns to keep, where there are several.")
def export(runs: tuple[Path, ...], out: Path, held_out: float, view: str | None) -> None:
    """Write what Watchers saw and said in these runs, as chat-format training data."""
    from kestrel.training.export import export

    about = export(runs, out, held_out, view)
    made_up = ", on synthetic days" if about["synthetic"] else ""
    lines = [f"Turns of {', '.join(about['teachers'])}, under the View {about['view']}{made_up}."]
    for name in ("train", "test"):
        days = about[name]["days"]
        turns = ", ".join(f"{count:,} {kind}" for kind, count in about[name]["turns"].items())
        held = f"{len(days)} days, {days[0]} to {days[-1]}: {turns}" if days else "empty"
        lines.append(f"{out / name}.jsonl: {held}")
    say_result(about, lines)
