"""`kestrel owner`."""

import getpass
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kestrel.cli.caller import caller
from kestrel.cli.print.output import say, say_result
from kestrel.cli.supervise import DECK, with_deck
from kestrel_runtime.base.refusal import KestrelError, suggest

if TYPE_CHECKING:
    from kestrel.user.owners import Key


def passphrase(prompt: str) -> str:
    """From a terminal, and never from a pipe, an option or the environment."""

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

    present, keys = [name for name, key in owners.here().items() if pinned.get(name) == key], list["Key"]()
    if len(present) < count:
        names = ", ".join(pinned) or "it has none"
        reason = f"this needs {count} of its owners ({names}), and {len(present)} can sign here"
        raise KestrelError("no_key", reason, "`kestrel owner add` makes the first. Only an owner adds another.")
    while len(keys) < count:
        must_choose = len(present) > count - len(keys) and caller().is_person
        name = click.prompt("Who is signing", type=click.Choice(present)) if must_choose else present[0]
        keys.append(unlocked(name))
        present.remove(name)
    return keys


def owners_of(deck: Path) -> dict[str, Any]:
    return with_deck(deck, lambda service: service.owners())


def keys_of(people: Mapping[str, Any]) -> dict[str, str]:
    return {name: each["key"] for name, each in people["owners"].items()}


@click.group()
def owner() -> None:
    """Make the keys that sign, and say whose count."""


@owner.command()
@click.argument("name")
@click.argument("deck", type=click.Path(path_type=Path), required=False)
def add(name: str, deck: Path | None) -> None:
    """Make NAME a key, unless they have one, and make them an owner of DECK. Its present owners must sign that."""
    from kestrel.user import owners

    was = owners_of(deck) if deck else None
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
def remove(name: str, deck: Path) -> None:
    """Take an owner off a deck."""

    was = owners_of(deck)
    if name not in (pinned := keys_of(was)):
        raise KestrelError("unknown_name", f"{name} is not an owner of {deck}", suggest(name, pinned))
    _change(deck, was, {each: pinned[each] for each in pinned if each != name}, was["approvers"], f"remove {name}")


@owner.command()
@click.argument("count", type=click.IntRange(1, 9))
@DECK
def approvers(count: int, deck: Path) -> None:
    """Set how many owners must approve. The deck file can raise this, and only owners can lower it."""
    from kestrel.decks.deck_file import load_deck

    if (written := load_deck(deck).table.approvers) > count:
        raise KestrelError("bad_value", f"{deck} asks for {written}", "Lower it there first.")
    was = owners_of(deck)
    _change(deck, was, keys_of(was), count, f"need {count} to approve")


@owner.command(name="list")
@click.argument("deck", type=click.Path(path_type=Path), required=False)
def list_owners(deck: Path | None) -> None:
    """Show the public keys on this machine, or those of DECK's owners."""
    from kestrel.user import owners

    people = owners_of(deck) if deck else None
    keys = keys_of(people) if people else owners.here()
    lines = [f"{name}  {key}" for name, key in keys.items()] or ["There is no owner. `kestrel owner add` makes one."]
    if people:
        lines.append(f"Approvers needed: {people['approvers']}.")
    say_result(people or {"owners": {name: {"key": key} for name, key in keys.items()}}, lines)


def _change(deck: Path, was: dict[str, Any], owners: dict[str, str], count: int, what: str, *new: "Key") -> None:
    if was["quorum"]:
        say(f"To {what} on {deck}, {was['quorum']} of its owners must sign.")
    keys = [*signers(keys_of(was), was["quorum"]), *new]
    with_deck(deck, lambda service: service.set_owners(was, owners, count, keys))
    say(f"The owners of {deck} are {', '.join(owners)}. Approvers needed: {count}.")
