"""`kestrel` with no command: the cockpit for a person, and text for an agent."""

from typing import Any

from kestrel.cli.caller import caller
from kestrel.cli.cockpit import cockpit
from kestrel.cli.print.output import say, say_json

INTENTS = {
    "see the market": ["kestrel", "frame", "tape"],
    "write a plan": ["init", "card", "check", "fmt"],
    "test it": ["run", "grade"],
    "train a Watcher": ["export", "train", "map"],
    "review": ["runs", "log", "replay", "report"],
    "oversee, and connect": ["attach", "act", "mcp", "secrets", "doctor"],
    "supervise, and sign": ["supervise", "deck", "owner"],
}
START = "Start with: kestrel init && kestrel run pod.toml"


def orient() -> None:
    from kestrel.live import watchlist
    from kestrel.oversight import host, running_pods

    commands = [f"  {intent:22}{', '.join(names)}" for intent, names in INTENTS.items()]
    today = _watchlist()
    frames = today or [host.orientation()]
    shown = [line for frame in frames for line in (*frame.text.split("\n"), "")]
    if caller().wants_json:
        say_json({"frame": frames[0].as_json(), "watchlist": [each.as_json() for each in today], "commands": INTENTS})
    elif not caller().is_person or (today and running_pods.running()):  # Alpaca gives one stream, and a Pod may have it
        say(*shown, "COMMANDS. Each takes --json and --help.", *commands, "", START)
    else:
        hello = f"WELCOME to {'the market' if today else 'a practice Pod'}. Press Esc to watch it, or ? for help."
        screen = cockpit((hello, "", *shown, "COMMANDS, from your shell", *commands, f"  {START}"))
        (watchlist.watch if today else host.practise)(screen)


def _watchlist() -> list[Any]:
    from kestrel.live import watchlist
    from kestrel_actors.runfile.bus_file import Failure

    try:
        return watchlist.frames() if watchlist.has_key() else []
    except Failure as error:
        say(f"This is the practice day, since {error.reason}.", err=True)
        return []
