"""What the Gate and the Books' actors send each other."""

from attrs import frozen

from kestrel_runtime.attention.seat import Call
from kestrel_runtime.core import Reply
from kestrel_runtime.events import Woke
from kestrel_runtime.units import Ns


@frozen
class Wake:
    book: str | None
    ts: Ns
    woke: Woke
    call: Call | None
    """None for the owner's standing Plans."""


@frozen
class Gone:
    """A Book's actor, or the PM's, has stopped, so nobody will answer its wakes."""

    book: str | None
    reason: str


ToGate = Reply | Gone
