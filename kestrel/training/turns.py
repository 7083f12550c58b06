"""A Watcher's turn, as training sees it."""

from collections.abc import Iterable

from kestrel_runtime import events as e
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.errors import LanguageError
from kestrel_runtime.lang.parse import parse
from kestrel_runtime.spec import Tier

PASS, EXIT, ESCALATE, OTHER = "pass", "exit", "escalate", "other"
_QUIET = (s.Pass, s.Note, s.Confidence, s.Next)


def admitted(records: Iterable[e.Record]) -> dict[int | None, str]:
    """The Watchers' turns of which no part was refused, by their wakes."""
    turns: dict[int | None, str] = {}
    latest: int | None = None
    for record in records:
        match record.event if record.authored_by.tier == Tier.WATCHER else None:
            case e.TurnLanded(latest, text):
                turns[latest] = text
            case e.Refused(arming=None, order=None) | e.TurnDiscarded():
                turns.pop(latest, None)
    return turns


def kind_of(text: str) -> str:
    try:
        statements = parse(text).statements
    except LanguageError:
        return OTHER
    for kind, name in ((s.Escalate, ESCALATE), (s.Close, EXIT)):
        if any(isinstance(each, kind) for each in statements):
            return name
    return PASS if statements and all(isinstance(each, _QUIET) for each in statements) else OTHER


async def always_pass(prompt: object) -> str:
    return "PASS"
