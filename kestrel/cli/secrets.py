"""`kestrel secrets`."""

import sys

import click

from kestrel.cli.caller import caller
from kestrel.cli.print.output import json_option, say, say_json


def secret_names() -> list[str]:
    from kestrel.models import providers
    from kestrel.pods.brokers import BROKERS
    from kestrel.user.secrets import FINNHUB

    of_brokers = (name for each in BROKERS.values() for name in (*each.paper_keys, *each.live_keys))
    return [*providers.secret_names(), FINNHUB, *of_brokers]


@click.command()
@click.argument("action", type=click.Choice(["list", "set", "remove"]), default="list")
@click.argument("name", required=False)
@json_option
def secrets(action: str, name: str | None, as_json: bool) -> None:
    """Keep keys in a file that only you can read.

    `set` asks for the value, or reads it from standard input, so that it stays out of your shell's history.
    """
    from kestrel.user.secrets import origin, store
    from kestrel_runtime.base.refusal import KestrelError

    names = secret_names()
    if action != "list":
        if name not in names:  # what was typed may be a key, so it is not repeated
            raise KestrelError("unknown_name", "that is not the name of a secret", f"Choose from: {', '.join(names)}.")
        value = None
        if action == "set":
            if sys.stdin.isatty() and not caller().is_person:
                raise KestrelError(
                    "not_interactive", "there is nobody to ask for the key", "Pipe it to standard input."
                )
            value = (
                click.prompt(name, hide_input=True, err=True) if caller().is_person else sys.stdin.read(4096)
            ).strip()
            if len(value) < 8 or not value.isascii() or not value.isprintable() or " " in value:
                raise KestrelError("bad_value", "that does not look like a key", "Paste the key alone, on one line.")
        store(name, value)
    origins = {each: origin(each) for each in names}
    if as_json:
        say_json(origins)
    else:
        say(*(f"{each}: {f'set in {where}' if where else 'not set'}" for each, where in origins.items()))
