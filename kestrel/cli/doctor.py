"""`kestrel doctor`."""

from pathlib import Path

import click

from kestrel.cli.print.output import say_result


@click.command()
@click.argument("pod", type=click.Path(path_type=Path), required=False)
def doctor(pod: Path | None) -> None:
    """Say which server, model or key is missing, and how to get it."""

    from kestrel.check.doctor import examine

    findings = examine(pod)
    lines, ok = [], all(each.ok for each in findings)
    for each in findings:
        lines.append(f"{'ok     ' if each.ok else 'missing'}  {each.subject}: {each.detail}")
        if each.hint:
            lines.append(f"         {each.hint}")
    say_result({"ok": ok, "findings": findings}, lines)
    if not ok:
        raise click.exceptions.Exit(1)
