"""`kestrel train`."""

from pathlib import Path

import click

from kestrel.cli.print.output import json_option, say, say_json

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"


@click.command()
@click.argument("data", type=click.Path(path_type=Path), metavar="FOLDER")
@click.option("--name", required=True, help="What Ollama is to call it.")
@click.option("--base", default=BASE, show_default=True, help="A chat model on Hugging Face, or in a folder.")
@click.option(
    "--steps",
    type=click.IntRange(0, 100_000),
    default=100,
    show_default=True,
    help="Of 4 turns each. Priming takes ten times as many. With 0, the base is served untrained, to compare with.",
)
@click.option("--reinforce", type=click.IntRange(0, 100_000), default=0, metavar="STEPS", help="Of GRPO, afterwards.")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0)
@json_option
def train(data: Path, name: str, base: str, steps: int, reinforce: int, seed: int, as_json: bool) -> None:
    """Train a Watcher on an export, and give it to Ollama."""
    from kestrel.training.train import Recipe, train

    made = train(data, name, Recipe(base, steps, reinforce, seed))
    if as_json:
        say_json(made)
    else:
        room = f"context = {made['context']}, max_tokens = {made['max_tokens']}"
        say(f"{made['model']} is {made['base']}, {made['training']}. In a Book:")
        say(f'watcher = {{ model = "{made["model"]}", {room} }}')
