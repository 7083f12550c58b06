"""`kestrel init`, `card`, `check` and `fmt`."""

from pathlib import Path

import click

from kestrel.cli.output import json_option, say, say_json

STARTER = Path(__file__).parent.parent / "starter"
DEMO_DECK = STARTER.parent / "decks" / "demo"


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False), default=".")
@click.option("--deck", is_flag=True, help="Write a demo of the supervised desk instead.")
@json_option
def init(folder: Path, deck: bool, as_json: bool) -> None:
    """Write a small pod that runs."""
    from kestrel_runtime.refusal import KestrelError

    files = {folder / each.name: each for each in sorted((DEMO_DECK if deck else STARTER).glob("*.*"))}
    for path in files:
        if path.exists() or path.is_symlink():
            raise KestrelError("file_exists", f"{path} already exists", "Name a new folder: kestrel init my-desk")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise KestrelError(
            "cannot_create", f"{folder} could not be created: {error.strerror}", "Name another."
        ) from None
    for path, template in files.items():
        path.write_bytes(template.read_bytes())
    if as_json:
        say_json({"written": list(map(str, files))})
    else:
        file = folder / ("deck.toml" if deck else "pod.toml")
        steps = (
            f"kestrel owner add YOUR-NAME {file} && kestrel supervise {file} --web" if deck else f"kestrel run {file}"
        )
        say(f"Wrote {', '.join(map(str, files))}.", f"Next: {steps}")


@click.command()
@click.argument(
    "tier", type=click.Choice(["watcher", "strategist", "pm", "owner"], case_sensitive=False), required=False
)
@json_option
def card(tier: str | None, as_json: bool) -> None:
    """Print the language for a model: all of it, or one tier's part."""
    from kestrel_runtime.frames import cards
    from kestrel_runtime.spec import Tier

    text = cards.card(Tier(tier) if tier else None)
    if as_json:
        say_json({"tier": tier, "card": text})
    else:
        click.echo(text)


@click.command()
@click.argument("files", type=click.Path(path_type=Path), nargs=-1, required=True)
@click.option("--pod", type=click.Path(path_type=Path), help="Check a Plan file against this pod and its tape.")
@click.option("--book", help="Which of the pod's Books. Default: the one that holds the file, or else the first.")
@click.option("--at", metavar="[DATE] HH:MM", help="Show the strikes, price, quantity and worst case at that moment.")
@json_option
def check(files: tuple[Path, ...], pod: Path | None, book: str | None, at: str | None, as_json: bool) -> None:
    """Check Plan files or a pod, and explain each Plan in plain English."""
    from attrs import asdict

    from kestrel import checking

    checked = checking.check(files, pod, book, at)
    if as_json:
        say_json({"ok": True, **asdict(checked)})
        return
    for plan in checked.plans:
        say(f"{plan.book + ': ' if plan.book else ''}{plan.name}", *(f"  {line}" for line in plan.explanation))
        for ticket in plan.tickets:
            say(f"  At {checked.at}, `{ticket.clause}`", *(f"    {line}" for line in ticket.lines))
        say(*(f"  WARNING: {each}." for each in plan.warnings), "")
    warned = sum(len(plan.warnings) for plan in checked.plans)
    caveat = f", with {warned} warning{'s' * (warned > 1)}" * bool(warned)
    count, label = len(checked.plans), " These prices are synthetic." if checked.at and checked.synthetic else ""
    say(f"OK: {count} Plan{'s' * (count != 1)}{caveat}.{label}")


@click.command()
@click.argument("files", type=click.Path(path_type=Path), nargs=-1, required=True)
@click.option("--check", "only_check", is_flag=True, help="Change nothing, and exit 1 if a file would change.")
@json_option
def fmt(files: tuple[Path, ...], only_check: bool, as_json: bool) -> None:
    """Rewrite Plan files in the standard form, comments and all."""
    from kestrel.pods.text import read_text, replace_text
    from kestrel_runtime.lang.parse import parse
    from kestrel_runtime.lang.printer import show_program

    texts = {path: read_text(path) for path in files}
    tidy = {path: show_program(parse(text, str(path))) for path, text in texts.items()}
    changed = [path for path in tidy if tidy[path] != texts[path]]
    for path in [] if only_check else changed:
        replace_text(path, tidy[path])
    if as_json:
        say_json({"changed": list(map(str, changed)), "written": not only_check})
    else:
        say(*[f"{'Would rewrite' if only_check else 'Rewrote'} {path}" for path in changed] or ["Nothing to change."])
    if only_check and changed:
        raise click.exceptions.Exit(1)
