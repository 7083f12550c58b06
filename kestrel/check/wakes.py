"""What a WAKE means, and why the Gate would refuse it."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from kestrel.check.as_written import of_triggers
from kestrel.check.result import CheckedWake
from kestrel.pods.imports import plans_in
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.explain_wakes import explain_wake
from kestrel_runtime.risk import wake_faults
from kestrel_runtime.spec import Tier

if TYPE_CHECKING:  # it takes numpy, which a lone file does not
    from kestrel_runtime.state.model import Book


def check_wakes(
    statements: list[s.Statement],
    book: "Book | None",
    author: Tier = Tier.OWNER,
    on_tape: Mapping[tuple[str, str], list[str]] | None = None,
) -> Iterator[CheckedWake]:
    names = [each.name for each in plans_in(statements)]
    for wake in (each for each in statements if isinstance(each, s.WakeDef)):
        if book:
            called = book.spec.called(author, wake.calls)
            refusal = wake_faults.fault(
                wake, author, book.spec, book.first_symbol, book.pod.tape, [*book.latest, *names]
            )
        else:
            called, refusal = None, wake_faults.without_a_position(wake)
        warnings = [f"it is refused [{refusal.code}]: {refusal.reason}. {refusal.hint}".rstrip(".")] if refusal else []
        warnings += of_triggers(wake)
        if book and on_tape and not refusal:
            warnings += on_tape[book.name, f"WAKE {wake.name}"]
        yield CheckedWake(
            book.name if book else wake.book, wake.name, explain_wake(wake, called or wake.calls), warnings
        )
