"""`kestrel check`."""

from pathlib import Path

import click
from attrs import asdict

from kestrel.cli.caller import caller
from kestrel.cli.print.output import say, say_json


@click.command()
@click.argument("files", type=click.Path(path_type=Path), nargs=-1, required=True)
@click.option("--pod", type=click.Path(path_type=Path), help="Check a Plan file against this pod and its tape.")
@click.option("--book", help="Which of the pod's Books. Default: the one that holds the file, or else the first.")
@click.option("--at", metavar="[DATE] HH:MM", help="Show the strikes, price, quantity and worst case at that moment.")
def check(files: tuple[Path, ...], pod: Path | None, book: str | None, at: str | None) -> None:
    """Check Plan files or a pod, and explain each Plan in plain English."""

    from kestrel.check import plans

    checked = plans.check(files, pod, book, at)
    if caller().wants_json:
        say_json({"ok": True, **asdict(checked)})
        return
    for plan in checked.plans:
        say(f"{plan.book + ': ' if plan.book else ''}{plan.name}", *(f"  {line}" for line in plan.explanation))
        for ticket in plan.tickets:
            say(f"  At {checked.at}, `{ticket.clause}`", *(f"    {line}" for line in ticket.lines))
        say(*(f"  WARNING: {each}." for each in plan.warnings), "")
    for wake in checked.wakes:
        say(f"{wake.book + ': ' if wake.book else ''}WAKE {wake.name}", *(f"  {line}" for line in wake.explanation))
        say(*(f"  WARNING: {each}." for each in wake.warnings), "")
    for line in checked.news:
        say(line)
    warned = sum(len(x.warnings) for x in checked.plans) + sum(len(x.warnings) for x in checked.wakes)
    caveat = f", with {warned} warning{'s' if warned > 1 else ''}" if warned else ""
    count, label = len(checked.plans), " These prices are synthetic." if checked.at and checked.synthetic else ""
    say(f"OK: {count} Plan{'s' if count != 1 else ''}{caveat}.{label}")
