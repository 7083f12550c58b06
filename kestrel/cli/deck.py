"""`kestrel deck`: review, and look after, a supervised deck."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import click

from kestrel.cli.caller import caller
from kestrel.cli.owner import keys_of, signers
from kestrel.cli.print.output import json_option, say, say_json
from kestrel.cli.supervise import DECK, with_deck


@click.group(name="deck")
def deck_commands() -> None:
    """Review and sign a deck's proposals, and keep its accounts."""


@deck_commands.command()
@DECK
@click.argument("number", type=int, required=False)
@json_option
def review(deck: Path, number: int | None, as_json: bool) -> None:
    """Show what is pending, or proposal NUMBER. A person is asked about each, and signs each on its own."""
    from kestrel.cli.print.deck import proposal_lines

    trouble = with_deck(deck, lambda service: service.trouble())
    pending = with_deck(deck, lambda service: service.proposals("pending"))
    if as_json:
        queue = {**pending, "trouble": trouble}
        say_json(queue if number is None else with_deck(deck, lambda service: service.proposal(number)))
        return
    for found in trouble if number is None else ():
        say(f"Trouble: {found['text']}.")
    for each in [number] if number is not None else [each["id"] for each in reversed(pending["proposals"])]:
        shown = with_deck(deck, lambda service: service.proposal(each))  # noqa: B023
        say(*proposal_lines(shown), "")
        if caller().is_person and shown["status"] in ("pending", "approved"):
            _decide(deck, each, shown)
    if number is None and not pending["proposals"]:
        say("No proposal is waiting for review." if trouble else "Nothing is waiting for review.")


def _decide(deck: Path, number: int, shown: Mapping[str, Any]) -> None:
    from kestrel.user import owners

    pinned = keys_of(with_deck(deck, lambda service: service.owners()))
    waited_for = {name: key for name, key in pinned.items() if name not in shown["signed_by"]}
    may_approve = not shown["signed_by"] or bool(waited_for.items() & owners.here().items())
    acts = ["approve"] * (shown["status"] == "pending" and may_approve) + ["reject", "skip"]
    if (act := click.prompt("Your decision", "skip", type=click.Choice(acts, case_sensitive=False))) == "skip":
        return
    (key,) = signers(waited_for if act == "approve" else pinned, 1)
    shown = with_deck(deck, lambda service: service.sign(key, "approve" if act == "approve" else "reject", number))
    own = with_deck(deck, lambda service: service.owners())["owners"][key.owner]
    more = f", and needs {shown['approvers'] - len(shown['signed_by'])} more" * (shown["status"] == "pending")
    rate = f"You have approved {own['approved']} of {own['decided']}."
    say(f"Signed. Proposal {number} is {shown['status']}{more}. {rate}", "")


@deck_commands.command()
@DECK
@json_option
def portfolio(deck: Path, as_json: bool) -> None:
    """Show the holdings, and where each price is from."""
    from kestrel.cli.print.deck import portfolio_lines

    view = with_deck(deck, lambda service: service.portfolio())
    say_json(view) if as_json else say(*portfolio_lines(view))


@deck_commands.command()
@DECK
@click.option("--people", is_flag=True, help="Only what a person decided, and signed.")
@click.option("--type", "kind", help="request, alert, plan, approval, rejection, execution, settlement or system.")
@json_option
def ledger(deck: Path, people: bool, kind: str | None, as_json: bool) -> None:
    """Print what has happened, and who did it."""
    from kestrel.cli.print.deck import ledger_lines

    view = with_deck(deck, lambda service: service.ledger(kind, people))
    say_json(view) if as_json else say(*ledger_lines(view))


@deck_commands.command()
@DECK
@click.argument("statement", type=click.Path(path_type=Path))
@click.option(
    "--replace/--add",
    "corrects",
    default=None,
    help="Where statements differ: this one is the whole truth of its days, or both are right.",
)
@json_option
def reconcile(deck: Path, statement: Path, corrects: bool | None, as_json: bool) -> None:
    """Check the reported fills against a broker's CSV of activity, and update the holdings."""
    from kestrel.cli.print.deck import statement_lines

    found = with_deck(deck, lambda service: service.reconcile(statement, corrects))
    say_json(found) if as_json else say(*statement_lines(found))
    if found["unknown"] or any(each["finding"] != "verified" for each in found["findings"]):
        raise click.exceptions.Exit(1)


@deck_commands.command()
@DECK
@click.argument("name", required=False)
@click.option("--revoke", is_flag=True)
@json_option
def token(deck: Path, name: str | None, revoke: bool, as_json: bool) -> None:
    """Issue an agent's token for MCP over HTTP, or revoke it. With no NAME, list them."""
    if name is None:
        names = with_deck(deck, lambda service: service.gate.read(lambda state: list(state.tokens)))
        say_json({"tokens": names}) if as_json else say(*names or ["There is no token."])
        return
    issued = with_deck(deck, lambda service: service.set_token(name, not revoke))
    say_json({"name": name, "token": issued}) if as_json else say(issued or f"{name} is revoked.")


@deck_commands.command()
@click.argument("proposal", type=click.File("rb"))
@click.option("--key", "keys", multiple=True, required=True, help="An owner's public key that must have signed.")
@json_option
def verify(proposal: BinaryIO, keys: tuple[str, ...], as_json: bool) -> None:
    """Check the signatures in a proposal's JSON, with no deck at hand. Use - for standard input."""
    from kestrel.cli.print.deck import trade
    from kestrel.decks import verify as verifying

    found = verifying.verify(proposal.read(4_000_000), keys)
    head = f"Proposal {found['id']} of deck {found['deck']} is signed, for trading by {found['execute_by']}:"
    warning = [] if found["live"] else [found["warning"]]
    say_json(found) if as_json else say(*warning, head, *(f"  {trade(each)}" for each in found["trades"]))
