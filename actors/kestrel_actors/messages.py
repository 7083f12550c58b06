"""What a Book's actor and the Gate send each other, besides wakes and replies."""

from attrs import frozen

from kestrel_runtime.core import Reply


@frozen
class Gone:
    """A Book's actor has stopped, so nobody will answer its wakes."""

    book: str
    reason: str


ToGate = Reply | Gone
