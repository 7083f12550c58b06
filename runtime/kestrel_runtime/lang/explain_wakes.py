"""A WAKE in plain English."""

from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang.explain_triggers import explain_duration, explain_trigger, plural
from kestrel_runtime.lang.statements import COOLDOWN, WakeDef
from kestrel_runtime.lang.triggers import needs_a_price


def explain_wake(wake: WakeDef, called: str | None) -> list[str]:
    """`called` is the tier, where that is known."""
    whom = f"the {called}" if called else "the other tier, or the only one,"
    apart, most = explain_duration(wake.cooldown or COOLDOWN), plural(wake.per_day, "time")
    is_priced = needs_a_price(wake.trigger)
    return [
        f"It calls {whom} each time that this becomes true: {explain_trigger(wake.trigger)}.",
        "It is read at each new price." if is_priced else "It needs no price, so it comes on time.",
        *(f"It shows the View {each.view}." for each in wake.every(c.Deliver)),
        f"It fires at most {most} a day, and a call within {apart} of the last is put off.",
        "It stands on every day until UNWAKE, and never calls at or after the close.",
    ]
