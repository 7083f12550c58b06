"""`kestrel doctor`."""

from pathlib import Path

import click

from kestrel.cli.print.output import json_option, say, say_json


@click.command()
@click.argument("pod", type=click.Path(path_type=Path), required=False)
@json_option
def doctor(pod: Path | None, as_json: bool) -> None:
    """Say which server, model or key is missing, and how to get it."""
    from attrs import asdict

    from kestrel.check.doctor import examine

    findings = examine(pod)
    if as_json:
        say_json({"ok": all(each.ok for each in findings), "findings": list(map(asdict, findings))})
    for each in [] if as_json else findings:
        say(
            f"{'ok     ' if each.ok else 'missing'}  {each.subject}: {each.detail}",
            *([f"         {each.hint}"] if each.hint else []),
        )
    if not all(each.ok for each in findings):
        raise click.exceptions.Exit(1)
