"""What a check came to. Its fields are those of `kestrel check --json`."""

from attrs import field, frozen


@frozen
class TicketPreview:
    """What a ticket would get at one moment, if its trigger were true."""

    clause: str
    lines: list[str]
    legs: list[dict[str, object]] = field(factory=list)
    price: float | None = None
    qty: int = 0
    worst_case: float | None = None
    refusal: dict[str, str] | None = None


@frozen
class CheckedPlan:
    book: str | None
    name: str
    explanation: list[str]
    tickets: list[TicketPreview] = field(factory=list)
    warnings: list[str] = field(factory=list)
    """Where it will not do what it seems to say, on this pod's tape."""


@frozen
class CheckedWake:
    book: str | None
    name: str
    explanation: list[str]
    warnings: list[str] = field(factory=list)


@frozen
class Checked:
    plans: list[CheckedPlan]
    at: str | None = None
    synthetic: bool = False
    news: list[str] = field(factory=list)
    """What was read from each file of news."""
    wakes: list[CheckedWake] = field(factory=list)
