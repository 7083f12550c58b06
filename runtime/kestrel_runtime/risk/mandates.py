"""Admission of a Mandate: nobody may set limits wider than those that they were given."""

from kestrel_runtime.base.refusal import Refusal
from kestrel_runtime.spec import Limits, Tier
from kestrel_runtime.state.limits import FIELDS, SENIORITY, binding, narrowest
from kestrel_runtime.state.model import Envelope


def within_what_was_given(envelope: Envelope, tier: Tier, asked: Limits) -> Refusal | None:
    if tier == Tier.OWNER:
        return None
    given = binding(envelope, SENIORITY[: SENIORITY.index(tier)])
    for name in FIELDS:
        if (value := getattr(asked, name)) is not None and narrowest(name, (asked, given)) != value:
            reason = f"this {name.replace('_', '-')} is wider than the one the {tier} was given"
            return Refusal("beyond_mandate", reason, "Stay inside it, or ask the owner.")
    return None
