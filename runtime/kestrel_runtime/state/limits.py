"""The owner, the PM and the Strategist each set their own limits, and the tightest applies."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from attrs import evolve, fields

from kestrel_runtime.base.units import Usd
from kestrel_runtime.spec import Limits, Tier
from kestrel_runtime.state.model import Book, Envelope

SENIORITY = (Tier.OWNER, Tier.PM, Tier.STRATEGIST)
FIELDS = [each.name for each in fields(Limits)]


def binding(envelope: Envelope, tiers: Iterable[Tier] = SENIORITY) -> Limits:
    """What binds a Book or the Pod, counting only these tiers' Mandates."""
    own = tuple(envelope.mandates[tier] for tier in tiers if tier in envelope.mandates)
    above = tuple(envelope.pod.mandates.values()) if isinstance(envelope, Book) else ()
    return _tightest(envelope.budget, envelope.coverage, own, above)


@lru_cache(maxsize=64)
def _tightest(budget: Usd, coverage: tuple[str, ...], own: tuple[Limits, ...], above: tuple[Limits, ...]) -> Limits:
    # The Pod's money limits bind the sum of its Books, and its other limits bind each one.
    layers = [Limits(budget, coverage=coverage), *own, *(evolve(each, budget=None, day_loss=None) for each in above)]
    return Limits(*(narrowest(name, layers) for name in FIELDS))


def narrowest(name: str, layers: Sequence[Limits]) -> Any:
    values = [value for layer in layers if (value := getattr(layer, name)) is not None]
    if len(values) < 2:
        return values[0] if values else None
    if name == "hours":
        return max(start for start, _ in values), min(end for _, end in values)
    if name in ("allow", "coverage"):
        return tuple(item for item in values[0] if all(item in value for value in values))
    return min(values)
