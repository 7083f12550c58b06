"""Saying no: a refusal is a value, and an error is a refusal that stops the command."""

from collections.abc import Iterable
from difflib import get_close_matches

from attrs import frozen


@frozen
class Refusal:
    code: str
    reason: str
    hint: str


class KestrelError(Exception):
    """Bad input. `code` is stable, `reason` names the cause, and `hint` says what to do."""

    exit_code = 2

    def __init__(self, code: str, reason: str, hint: str) -> None:
        super().__init__(code, reason, hint)
        self.code, self.reason, self.hint = code, reason, hint

    def __str__(self) -> str:
        return self.reason


def nearest(word: str, names: Iterable[str]) -> str | None:
    known = {name.lower(): name for name in names}
    close = get_close_matches(word[:64].lower(), known, n=1)
    return known[close[0]] if close else None


def suggest(word: str, names: Iterable[str]) -> str:
    """A hint for a name that does not exist: the nearest that does, or else the choice."""
    names = list(dict.fromkeys(names))
    if match := nearest(word, names):
        return f"Did you mean {match}?"
    if not names:
        return "There is none to choose from."
    return f"Choose from: {', '.join(names[:24])}{', ...' if len(names) > 24 else ''}."
