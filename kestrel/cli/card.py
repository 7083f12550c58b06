"""`kestrel card`."""

import click

from kestrel.cli.print.output import say_result


@click.command()
@click.argument(
    "tier", type=click.Choice(["watcher", "strategist", "pm", "owner"], case_sensitive=False), required=False
)
def card(tier: str | None) -> None:
    """Print the language for a model: all of it, or one tier's part."""
    from kestrel_runtime.frames import cards
    from kestrel_runtime.spec import Tier

    text = cards.card(Tier(tier) if tier else None)
    say_result({"tier": tier, "card": text}, text.split("\n"))
