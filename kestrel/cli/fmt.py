"""`kestrel fmt`."""

from pathlib import Path

import click

from kestrel.cli.print.output import say_result


@click.command()
@click.argument("files", type=click.Path(path_type=Path), nargs=-1, required=True)
@click.option("--check", "only_check", is_flag=True, help="Change nothing, and exit 1 if a file would change.")
def fmt(files: tuple[Path, ...], only_check: bool) -> None:
    """Rewrite Plan files in the standard form, comments and all."""
    from kestrel.user.text_files import read_text, replace_text
    from kestrel_runtime.lang.parse import parse
    from kestrel_runtime.lang.printer import show_program

    texts = {path: read_text(path) for path in files}
    tidy = {path: show_program(parse(text, str(path))) for path, text in texts.items()}
    changed = [path for path in tidy if tidy[path] != texts[path]]
    for path in [] if only_check else changed:
        replace_text(path, tidy[path])
    lines = [f"{'Would rewrite' if only_check else 'Rewrote'} {path}" for path in changed]
    say_result({"changed": list(map(str, changed)), "written": not only_check}, lines or ["Nothing to change."])
    if only_check and changed:
        raise click.exceptions.Exit(1)
