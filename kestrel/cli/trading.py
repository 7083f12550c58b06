"""`kestrel act` and `tape record`, and how `run` speaks on today's market."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kestrel.cli.caller import caller
from kestrel.cli.output import json_option, say, say_json
from kestrel.cli.owners import signers

if TYPE_CHECKING:
    from kestrel.live.running import Options
    from kestrel.owners import Key

TOLD = ("day_opened", "plan_armed", "order_sent", "order_filled", "refused", "unblocked", "day_closed", "stopped")


def options(as_json: bool, **given: Any) -> "Options":
    from kestrel.cli.log_lines import describe
    from kestrel.live.running import Options
    from kestrel_runtime import bus
    from kestrel_runtime.oversight.alerts import alert

    def warn(words: str) -> None:
        with suppress(OSError):  # its terminal has gone, and the Pod must not notice
            say(words, err=True)

    def tell(records: list[Any]) -> None:
        for record in records:
            if words := alert(record):
                warn(f"ALERT: {words}")
            elif record.event.kind == "started":
                warn("Running. `kestrel attach` shows it, and Ctrl-C stops it.")
            elif record.event.kind in TOLD and not as_json:
                warn(describe(json.loads(bus.encode(record))))

    return Options(
        **given, signer=_sign_for_live, warn=warn, observer=(lambda _: None) if given.get("screen") else tell
    )


def _sign_for_live(terms: list[str], pinned: dict[str, str] | None) -> "Key":
    from kestrel import owners

    say(*terms, "", err=True)
    return signers(pinned or owners.here(), 1)[0]


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--pod", metavar="NAME", help="Which running Pod, if there are several.")
@click.option("--book", help="Whose Plan is meant, if there are several Books.")
@json_option
def act(text: tuple[str, ...], pod: str | None, book: str | None, as_json: bool) -> None:
    """Act on a running Pod, as in: kestrel act FLATTEN.

    What reduces risk never asks. What adds risk shows its worst case, and on a live Pod needs the owner's passphrase.
    It waits to say what each close really sent, and exits with 1 if one could not be sent.
    """
    from attrs import asdict

    from kestrel.live import acting
    from kestrel_runtime.oversight.sending import DONE, SENT
    from kestrel_runtime.refusal import KestrelError

    def confirm(worst: tuple[str, ...], signing: Any) -> "Key | None":
        if not caller().is_person:
            raise KestrelError("not_interactive", "this adds risk, so only a person can do it", "Run it in a terminal.")
        say(*worst, err=True)
        if not signing and not click.confirm("Go ahead?", err=True):
            raise click.exceptions.Exit(1)
        return signers({signing.owner: signing.key}, 1)[0] if signing else None

    done = acting.act(pod, " ".join(text), book, confirm)
    lines = done.lines or ()
    if as_json:
        say_json({"lines": list(map(asdict, lines)), "closes": list(map(asdict, done.progress))})
    else:
        told = [". ".join(filter(None, (each.text, each.detail))) for each in lines]
        say(*[*told, *(each.text for each in done.progress)] or ["There was nothing to do."])
    if any(each.kind == "refusal" for each in lines) or any(x.state not in (DONE, SENT) for x in done.progress):
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("symbols", nargs=-1, required=True)
@click.option("--out", type=click.Path(path_type=Path), help="Default: tapes/SYMBOLS.kestrel.db, which it adds to.")
@click.option("--feed", type=click.Choice(["alpaca-free", "alpaca", "ibkr"]), default="alpaca-free", show_default=True)
@click.option(
    "--dte", "also", type=click.IntRange(0, 1000), multiple=True, help="Also this expiry, beside the nearest."
)
@click.option("--port", type=click.IntRange(1, 65535), default=4002, show_default=True, help="Of IBKR's Gateway.")
@json_option
def record(
    symbols: tuple[str, ...], out: Path | None, feed: str, also: tuple[int, ...], port: int, as_json: bool
) -> None:
    """Record these symbols and their options until Ctrl-C, without trading."""
    from kestrel.live import looking
    from kestrel.pods.tapes import TICKER

    if not all(re.fullmatch(TICKER, each) for each in symbols):
        raise click.UsageError("Name symbols such as SPY QQQ.")
    names = sorted({each.upper() for each in symbols})
    out = out or Path("tapes", f"{'-'.join(names)[:100]}.kestrel.db")
    if not out.name.endswith(".kestrel.db"):
        raise click.UsageError("A recording's name ends in .kestrel.db.")
    result = looking.record(names, feed, port, options(as_json, out=out, also=also))
    if as_json:
        say_json({"tape": result.run, "days": result.days})
    else:
        say(f"Recorded to {result.run}. `kestrel tape {result.run}` says what is in it.")
