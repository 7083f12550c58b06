"""`kestrel act`."""

from typing import TYPE_CHECKING, Any

import click

from kestrel.cli.caller import caller
from kestrel.cli.owner import signers
from kestrel.cli.print.output import say, say_result
from kestrel_runtime.base.refusal import KestrelError

if TYPE_CHECKING:
    from kestrel.user.owners import Key


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--pod", metavar="NAME", help="Which running Pod, if there are several.")
@click.option("--book", help="Whose Plan is meant, if there are several Books.")
def act(text: tuple[str, ...], pod: str | None, book: str | None) -> None:
    """Act on a running Pod, as in: kestrel act FLATTEN.

    What reduces risk never asks. What adds risk shows its worst case, and on a live Pod needs the owner's passphrase.
    It waits to say what each close really sent, and exits with 1 if one could not be sent.
    """

    from kestrel.oversight.act import act
    from kestrel_runtime.oversight.close_progress import DONE, SENT

    def confirm(worst: tuple[str, ...], signing: Any) -> "Key | None":
        if not caller().is_person:
            raise KestrelError("not_interactive", "this adds risk, so only a person can do it", "Run it in a terminal.")
        say(*worst, err=True)
        if not signing and not click.confirm("Go ahead?", err=True):
            raise click.exceptions.Exit(1)
        return signers({signing.owner: signing.key}, 1)[0] if signing else None

    done = act(pod, " ".join(text), book, confirm)
    lines = done.lines or ()
    told = [". ".join(filter(None, (each.text, each.detail))) for each in lines] + [x.text for x in done.progress]
    say_result({"lines": lines, "closes": done.progress}, told or ["There was nothing to do."])
    if any(each.kind == "refusal" for each in lines) or any(x.state not in (DONE, SENT) for x in done.progress):
        raise click.exceptions.Exit(1)
