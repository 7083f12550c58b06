"""`kestrel attach`."""

import click

from kestrel.cli.caller import caller
from kestrel.cli.cockpit import cockpit
from kestrel.cli.owner import signers
from kestrel.cli.print.output import json_option, say, say_json


@click.command()
@click.argument("name", required=False)
@click.option("--sign", is_flag=True, help="Unlock the owner's key first, so that a live Pod takes acts that add risk.")
@json_option
def attach(name: str | None, sign: bool, as_json: bool) -> None:
    """Open the cockpit on a running Pod. An agent gets one look at it instead."""
    from attrs import asdict

    from kestrel.oversight import host

    if caller().is_person:
        from kestrel.oversight import act

        screen, signing = cockpit(), act.owner_of(name) if sign else None
        key = signers({signing.owner: signing.key}, 1)[0] if signing else None
        host.attach(name, lambda link: screen(act.signing_with(link, key) if key else link))
        return
    model = host.glance(name)
    if as_json:
        say_json(asdict(model))
        return
    caveat = f" NOT LIVE: {model.not_live} prices" if model.not_live else ""
    say(f"{model.name} {model.mode}{caveat}, {model.day} {model.time}, {model.pace.state}")
    for reason in model.blocks:
        say(f"Entries are blocked: {reason}.")
    for book in model.books:
        pnl = "unknown" if book.money.pnl is None else f"{book.money.pnl:+.2f}"
        plans = ", ".join(f"{plan.name} {plan.state}" for plan in book.plans) or "no Plans"
        say(f"{book.name}: P&L {pnl}, risk {book.money.used:.0f} of {book.money.envelope:.0f}, {plans}")
