"""`kestrel init`."""

from pathlib import Path

import click

from kestrel.cli.print.output import say_result
from kestrel_runtime.base.refusal import KestrelError

STARTER = Path(__file__).parents[1] / "examples" / "starter"
DEMO_DECK = STARTER.parent / "deck"


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False), default=".")
@click.option("--deck", is_flag=True, help="Write a demo of a deck instead.")
def init(folder: Path, deck: bool) -> None:
    """Write a small pod that runs."""

    files = {folder / each.name: each for each in sorted((DEMO_DECK if deck else STARTER).glob("*.*"))}
    for path in files:
        if path.exists() or path.is_symlink():
            raise KestrelError("file_exists", f"{path} already exists", "Name a new folder: kestrel init my-desk")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = f"{folder} could not be created: {error.strerror}"
        raise KestrelError("cannot_create", reason, "Name another.") from None
    for path, template in files.items():
        path.write_bytes(template.read_bytes())
    file, written = folder / ("deck.toml" if deck else "pod.toml"), list(map(str, files))
    steps = f"kestrel owner add YOUR-NAME {file} && kestrel supervise {file} --web" if deck else f"kestrel run {file}"
    say_result({"written": written}, [f"Wrote {', '.join(written)}.", f"Next: {steps}"])
