"""Why a WAKE could never call."""

from collections.abc import Collection

from kestrel_runtime.base.refusal import Refusal
from kestrel_runtime.lang.print_triggers import show_term
from kestrel_runtime.lang.statements import WakeDef
from kestrel_runtime.lang.terms import OF_ANOTHER_PLAN
from kestrel_runtime.lang.triggers import Source, meaning
from kestrel_runtime.risk.names import unreadable
from kestrel_runtime.spec import BookSpec, Manifest, Tier


def without_a_position(wake: WakeDef) -> Refusal | None:
    for _, term in wake.terms:
        if meaning(term).source == Source.POSITION and term.name != "dte":
            hint = "Write a level, as in spot < 495. An INVALIDATE can read it, and wakes you."
            if term.name in (*OF_ANOTHER_PLAN, "entry") and not term.at_entry:
                hint = f"Name the Plan, as in plan(x).{term.name}."
            return Refusal("mismatch", f"{show_term(term)} belongs to a Plan's position, and a WAKE has none", hint)
    return None


def fault(
    wake: WakeDef, author: Tier, book: BookSpec, signal: str, tape: Manifest, names: Collection[str]
) -> Refusal | None:
    if book.tiers and wake.calls and book.called(author, wake.calls) is None:
        return Refusal("no_such_tier", f"the Book has no {wake.calls}", "Leave out the FOR.")
    unread = (unreadable(term, signal, tape, names) for _, term in wake.terms)
    return without_a_position(wake) or next(filter(None, unread), None)
