"""The owner, the PM and the Strategist each set their own limits, and the tightest applies."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from attrs import evolve, fields

from kestrel_runtime.refusal import Refusal
from kestrel_runtime.spec import Limits, Tier
from kestrel_runtime.state.model import Book, Envelope

SENIORITY = (Tier.OWNER, Tier.PM, Tier.STRATEGIST)


def limits(envelope: Envelope, tiers: Iterable[Tier] = SENIORITY) -> Limits:
    """What binds a Book or the Pod, counting only these tiers' Mandates."""
    layers = [Limits(envelope.budget, coverage=envelope.coverage)]
    layers += (envelope.limits[tier] for tier in tiers if tier in envelope.limits)
    above = tuple(envelope.pod.limits.values()) if isinstance(envelope, Book) else ()
    return _tightest(tuple(layers), above)


@lru_cache(maxsize=1024)
def _tightest(layers: tuple[Limits, ...], above: tuple[Limits, ...]) -> Limits:
    # The Pod's money limits bind the sum of its Books, and its other limits bind each one.
    layers += tuple(evolve(layer, budget=None, day_loss=None) for layer in above)
    return Limits(**{each.name: _narrowest(each.name, layers) for each in fields(Limits)})


def _narrowest(name: str, layers: tuple[Limits, ...]) -> Any:
    values = [value for layer in layers if (value := getattr(layer, name)) is not None]
    if not values:
        return None
    if name == "hours":
        return max(start for start, _ in values), min(end for _, end in values)
    if name in ("allow", "coverage"):
        return tuple(item for item in values[0] if all(item in value for value in values))
    return min(values)


def within_what_was_given(envelope: Envelope, tier: Tier, asked: Limits) -> Refusal | None:
    if tier == Tier.OWNER:
        return None
    given = limits(envelope, SENIORITY[: SENIORITY.index(tier)])
    for each in fields(Limits):
        if (value := getattr(asked, each.name)) is not None and _narrowest(each.name, (asked, given)) != value:
            name = each.name.replace("_", "-")
            reason = f"this {name} is wider than the one the {tier} was given"
            return Refusal("beyond_mandate", reason, "Stay inside it, or ask the owner.")
    return None
