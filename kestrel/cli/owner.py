"""`kestrel owner`."""

import getpass
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kestrel.cli.caller import caller
from kestrel.cli.print.output import json_option, say, say_json
from kestrel.cli.supervise import DECK, with_deck

if TYPE_CHECKING:
    from kestrel.user.owners import Key


def passphrase(prompt: str) -> str:
    """From a terminal, and never from a pipe, an option or the environment."""
    from kestrel_runtime.base.refusal import KestrelError

    if not (caller().is_person and sys.stdin.isatty()):
        reason = f"a passphrase is read only from a person's terminal, and {caller().because}"
        raise KestrelError("not_interactive", reason, "Run this yourself, in a terminal.")
    try:
        return getpass.getpass(prompt)
    except EOFError:
        raise KeyboardInterrupt from None


def unlocked(name: str) -> "Key":
    from kestrel.user import owners

    return owners.unlock(name, passphrase(f"Passphrase of {name}: "))


def signers(pinned: Mapping[str, str], count: int) -> list["Key"]:
    """That many different owners, from among those whose keys are on this machine."""
    from kestrel.user import owners
    from kestrel_runtime.base.refusal import KestrelError

    present, keys = [name for name, key in owners.here().items() if pinned.get(name) == key], list["Key"]()
    if len(present) < count:
        reason = (
            f"this needs {count} of its owners ({', '.join(pinned) or 'it has none'}), and {len(present)} can sign here"
        )
        raise KestrelError("no_key", reason, "`kestrel owner add` makes the first. Only an owner adds another.")
    while len(keys) < count:
        must_choose = len(present) > count - len(keys) and caller().is_person
        name = click.prompt("Who is signing", type=click.Choice(present)) if must_choose else present[0]
        keys.append(unlocked(name))
        present.remove(name)
    return keys


def keys_of(people: Mapping[str, Any]) -> dict[str, str]:
    return {name: each["key"] for name, each in people["owners"].items()}


@click.group()
def owner() -> None:
    """Make the keys that sign, and say whose count."""


@owner.command()
@click.argument("name")
@click.argument("deck", type=click.Path(path_type=Path), required=False)
@json_option
def add(name: str, deck: Path | None, as_json: bool) -> None:
    """Make NAME a key, unless they have one, and make them an owner of DECK. Its present owners must sign that."""
    from kestrel.user import owners
    from kestrel_runtime.base.refusal import KestrelError

    was = with_deck(deck, lambda service: service.owners()) if deck else None
    if was and name in was["owners"]:
        raise KestrelError("file_exists", f"{name} is an owner of {deck} already", "`kestrel owner list` shows them.")
    if owners.path(name).exists():
        key = unlocked(name)
    else:
        words = passphrase(f"A new passphrase for {name}: ")
        if len(words) >= owners.SHORTEST and passphrase("Once more: ") != words:
            raise KestrelError("bad_value", "the two passphrases differ", "Nothing was made.")
        key = owners.create(name, words)
        say(f"The key is in {owners.path(name)}. Keep a copy: nobody can reset it.")
    if deck and was:
        _change(deck, was, {**keys_of(was), name: key.public}, was["approvers"], f"add {name}", key)
    say(f"{name}'s public key is {key.public}.")


@owner.command()
@click.argument("name")
@DECK
@json_option
def remove(name: str, deck: Path, as_json: bool) -> None:
    """Take an owner off a deck."""
    from kestrel_runtime.base.refusal import KestrelError, suggest

    was = with_deck(deck, lambda service: service.owners())
    if name not in (pinned := keys_of(was)):
        raise KestrelError("unknown_name", f"{name} is not an owner of {deck}", suggest(name, pinned))
    _change(deck, was, {each: pinned[each] for each in pinned if each != name}, was["approvers"], f"remove {name}")


@owner.command()
@click.argument("count", type=click.IntRange(1, 9))
@DECK
@json_option
def approvers(count: int, deck: Path, as_json: bool) -> None:
    """Set how many owners must approve. The deck file can raise this, and only owners can lower it."""
    from kestrel.decks.deck_file import load_deck
    from kestrel_runtime.base.refusal import KestrelError

    if (written := load_deck(deck).table.approvers) > count:
        raise KestrelError("bad_value", f"{deck} asks for {written}", "Lower it there first.")
    was = with_deck(deck, lambda service: service.owners())
    _change(deck, was, keys_of(was), count, f"need {count} to approve")


@owner.command(name="list")
@click.argument("deck", type=click.Path(path_type=Path), required=False)
@json_option
def list_owners(deck: Path | None, as_json: bool) -> None:
    """Show the public keys on this machine, or those of DECK's owners."""
    from kestrel.user import owners

    people = with_deck(deck, lambda service: service.owners()) if deck else None
    keys = keys_of(people) if people else owners.here()
    if as_json:
        say_json(people or {"owners": {name: {"key": key} for name, key in keys.items()}})
        return
    say(*[f"{name}  {key}" for name, key in keys.items()] or ["There is no owner. `kestrel owner add` makes one."])
    if people:
        say(f"Approvers needed: {people['approvers']}.")


def _change(deck: Path, was: dict[str, Any], owners: dict[str, str], count: int, what: str, *new: "Key") -> None:
    if was["quorum"]:
        say(f"To {what} on {deck}, {was['quorum']} of its owners must sign.")
    keys = [*signers(keys_of(was), was["quorum"]), *new]
    with_deck(deck, lambda service: service.set_owners(was, owners, count, keys))
    say(f"The owners of {deck} are {', '.join(owners)}. Approvers needed: {count}.")
