"""`kestrel train`."""

from pathlib import Path
from typing import Any

import click

from kestrel.cli.print.output import say_result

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
def train(data: Path, name: str, **recipe: Any) -> None:
    """Train a Watcher on an export, and give it to Ollama."""
    from kestrel.training.train import Recipe, train

    made = train(data, name, Recipe(**recipe))
    room = f"context = {made['context']}, max_tokens = {made['max_tokens']}"
    setting = f'watcher = {{ model = "{made["model"]}", {room} }}'
    say_result(made, [f"{made['model']} is {made['base']}, {made['training']}. In a Book:", setting])
