"""`kestrel card`."""

import click

from kestrel.cli.print.output import json_option, say_json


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
