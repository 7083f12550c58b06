"""`kestrel deck`: review, and look after, a supervised deck."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import click

from kestrel.cli.caller import caller
from kestrel.cli.owner import keys_of, owners_of, signers
from kestrel.cli.print.deck import ledger_lines, portfolio_lines, proposal_lines, statement_lines, verified_lines
from kestrel.cli.print.output import say, say_json, say_result
from kestrel.cli.supervise import DECK, with_deck


@click.group(name="deck")
def deck_commands() -> None:
    """Review and sign a deck's proposals, and keep its accounts."""


@deck_commands.command()
@DECK
@click.argument("number", type=int, required=False)
def review(deck: Path, number: int | None) -> None:
    """Show what is pending, or proposal NUMBER. A person is asked about each, and signs each on its own."""
    trouble = with_deck(deck, lambda service: service.trouble())
    pending = with_deck(deck, lambda service: service.proposals("pending"))
    if caller().wants_json:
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

    pinned = keys_of(owners_of(deck))
    waited_for = {name: key for name, key in pinned.items() if name not in shown["signed_by"]}
    may_approve = not shown["signed_by"] or bool(waited_for.items() & owners.here().items())
    acts = ["approve", "reject", "skip"] if shown["status"] == "pending" and may_approve else ["reject", "skip"]
    if (act := click.prompt("Your decision", "skip", type=click.Choice(acts, case_sensitive=False))) == "skip":
        return
    (key,) = signers(waited_for if act == "approve" else pinned, 1)
    shown = with_deck(deck, lambda service: service.sign(key, "approve" if act == "approve" else "reject", number))
    own = owners_of(deck)["owners"][key.owner]
    more = f", and needs {shown['approvers'] - len(shown['signed_by'])} more" if shown["status"] == "pending" else ""
    rate = f"You have approved {own['approved']} of {own['decided']}."
    say(f"Signed. Proposal {number} is {shown['status']}{more}. {rate}", "")


@deck_commands.command()
@DECK
def portfolio(deck: Path) -> None:
    """Show the holdings, and where each price is from."""
    view = with_deck(deck, lambda service: service.portfolio())
    say_result(view, portfolio_lines(view))


@deck_commands.command()
@DECK
@click.option("--people", is_flag=True, help="Only what a person decided, and signed.")
@click.option("--type", "kind", help="request, alert, plan, approval, rejection, execution, settlement or system.")
def ledger(deck: Path, people: bool, kind: str | None) -> None:
    """Print what has happened, and who did it."""
    view = with_deck(deck, lambda service: service.ledger(kind, people))
    say_result(view, ledger_lines(view))


@deck_commands.command()
@DECK
@click.argument("statement", type=click.Path(path_type=Path))
@click.option(
    "--replace/--add",
    "corrects",
    default=None,
    help="Where statements differ: this one is the whole truth of its days, or both are right.",
)
def reconcile(deck: Path, statement: Path, corrects: bool | None) -> None:
    """Check the reported fills against a broker's CSV of activity, and update the holdings."""
    found = with_deck(deck, lambda service: service.reconcile(statement, corrects))
    say_result(found, statement_lines(found))
    if found["unknown"] or any(each["finding"] != "verified" for each in found["findings"]):
        raise click.exceptions.Exit(1)


@deck_commands.command()
@DECK
@click.argument("name", required=False)
@click.option("--revoke", is_flag=True)
def token(deck: Path, name: str | None, revoke: bool) -> None:
    """Issue an agent's token for MCP over HTTP, or revoke it. With no NAME, list them."""
    if name is None:
        names = with_deck(deck, lambda service: service.gate.read(lambda state: list(state.tokens)))
        say_result({"tokens": names}, names or ["There is no token."])
        return
    issued = with_deck(deck, lambda service: service.set_token(name, not revoke))
    say_result({"name": name, "token": issued}, [issued or f"{name} is revoked."])


@deck_commands.command()
@click.argument("proposal", type=click.File("rb"))
@click.option("--key", "keys", multiple=True, required=True, help="An owner's public key that must have signed.")
def verify(proposal: BinaryIO, keys: tuple[str, ...]) -> None:
    """Check the signatures in a proposal's JSON, with no deck at hand. Use - for standard input."""
    from kestrel.decks.verify import verify

    found = verify(proposal.read(4_000_000), keys)
    say_result(found, verified_lines(found))
