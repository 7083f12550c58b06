"""`kestrel` alone, `attach` and `mcp`: the ways in for a person and for an agent."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import click

from kestrel.cli.caller import caller
from kestrel.cli.output import json_option, say, say_json
from kestrel.cli.owners import signers
from kestrel.cli.supervising import listen_options, warn

INTENTS = {
    "see the market": ["kestrel", "frame", "tape"],
    "write a plan": ["init", "card", "check", "fmt"],
    "test it": ["run", "grade"],
    "train a Watcher": ["export", "train", "map"],
    "review": ["runs", "log", "replay", "report"],
    "oversee, and connect": ["attach", "act", "mcp", "secrets", "doctor"],
    "supervise, and sign": ["supervise", "deck", "owner"],
}
MCP_PORT = 8643
START = "Start with: kestrel init && kestrel run pod.toml"


def orient() -> None:
    from kestrel import doors, watching
    from kestrel.live import looking

    commands = [f"  {intent:22}{', '.join(names)}" for intent, names in INTENTS.items()]
    today = _watchlist()
    frames = today or [watching.orientation()]
    shown = [line for frame in frames for line in (*frame.text.split("\n"), "")]
    if caller().wants_json:
        say_json({"frame": frames[0].as_json(), "watchlist": [each.as_json() for each in today], "commands": INTENTS})
    elif not caller().is_person or (today and doors.running()):  # Alpaca gives one stream, and a Pod may have it
        say(*shown, "COMMANDS. Each takes --json and --help.", *commands, "", START)
    else:
        hello = f"WELCOME to {'the market' if today else 'a practice Pod'}. Press Esc to watch it, or ? for help."
        screen = cockpit((hello, "", *shown, "COMMANDS, from your shell", *commands, f"  {START}"))
        (looking.watch if today else watching.practise)(screen)


def _watchlist() -> list[Any]:
    from kestrel.live import looking
    from kestrel_actors.store import Failure

    try:
        return looking.frames() if looking.has_key() else []
    except Failure as error:
        say(f"This is the practice day, since {error.reason}.", err=True)
        return []


def cockpit(welcome: tuple[str, ...] = ()) -> Callable[[Any], Awaitable[None]]:
    from kestrel_runtime.refusal import KestrelError

    if not caller().is_person:
        hint = "Leave out --tui. At a real terminal, --format human overrules the environment."
        raise KestrelError(
            "not_interactive", f"the cockpit is for a person, and this caller is not: {caller().because}", hint
        )
    from kestrel_tui.cockpit import Cockpit
    from kestrel_tui.state import Sheet

    async def show(link: Any) -> None:
        try:
            await Cockpit(link, Sheet("Kestrel", welcome) if welcome else None).run()
        except Exception as error:  # the terminal has been restored, and the Pod must not notice
            say(f"The cockpit failed, and the Pod runs on: {error!r}", err=True)

    return show


@click.command()
@click.argument("name", required=False)
@click.option("--sign", is_flag=True, help="Unlock the owner's key first, so that a live Pod takes acts that add risk.")
@json_option
def attach(name: str | None, sign: bool, as_json: bool) -> None:
    """Open the cockpit on a running Pod. An agent gets one look at it instead."""
    from attrs import asdict

    from kestrel import watching

    if caller().is_person:
        from kestrel.live import acting

        screen, signing = cockpit(), acting.owner_of(name) if sign else None
        key = signers({signing.owner: signing.key}, 1)[0] if signing else None
        watching.attach(name, lambda link: screen(acting.signing_with(link, key) if key else link))
        return
    model = watching.glance(name)
    if as_json:
        say_json(asdict(model))
        return
    caveat = f" NOT LIVE: {model.not_live} prices" * bool(model.not_live)
    say(f"{model.name} {model.mode}{caveat}, {model.day} {model.time}, {model.pace.state}")
    for reason in model.blocks:
        say(f"Entries are blocked: {reason}.")
    for book in model.books:
        pnl = "unknown" if book.money.pnl is None else f"{book.money.pnl:+.2f}"
        plans = ", ".join(f"{plan.name} {plan.state}" for plan in book.plans) or "no Plans"
        say(f"{book.name}: P&L {pnl}, risk {book.money.used:.0f} of {book.money.envelope:.0f}, {plans}")


@click.command()
@click.argument("served", type=click.Path(path_type=Path, exists=True), default=".", metavar="[FOLDER | DECK]")
@click.option("--allow-spend", is_flag=True, help="Let an agent run pods that name a paid model.")
@click.option("--http", is_flag=True, help="Serve a deck over HTTP, to those with a token.")
@listen_options(MCP_PORT)
@json_option
def mcp(served: Path, allow_spend: bool, http: bool, as_json: bool, **listen: Any) -> None:
    """Serve a folder of pods, or one deck, to an agent over MCP, on standard input and output."""
    if served.is_file():
        from kestrel.mcp import deck
        from kestrel.serving import Listen

        deck.serve(served, Listen(**listen) if http else None, warn)
    elif http:
        raise click.UsageError("Only a deck is served over HTTP.")
    else:
        from kestrel.mcp.server import serve

        serve(served, allow_spend)
