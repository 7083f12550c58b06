"""`kestrel init`."""

from pathlib import Path

import click

from kestrel.cli.print.output import json_option, say, say_json

STARTER = Path(__file__).parents[1] / "examples" / "starter"
DEMO_DECK = STARTER.parent / "deck"


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False), default=".")
@click.option("--deck", is_flag=True, help="Write a demo of a deck instead.")
@json_option
def init(folder: Path, deck: bool, as_json: bool) -> None:
    """Write a small pod that runs."""
    from kestrel_runtime.base.refusal import KestrelError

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
