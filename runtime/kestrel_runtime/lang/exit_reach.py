"""Whether an EXIT closes only a Plan's options, or their cover too. That depends on its words alone."""

from functools import lru_cache

from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.statements import PlanDef

OF_THE_UNDERLYING = ("cost", "entry", "peak", "trough")


def spares_cover(plan: PlanDef, trigger: t.Trigger) -> bool:
    return bool(plan.covers) and _reads_the_options(trigger, plan.is_covered_by_an_option)


@lru_cache(maxsize=4096)
def _reads_the_options(trigger: t.Trigger, long_is_cover: bool) -> bool:
    own = t.position_names(trigger)
    return any(name not in OF_THE_UNDERLYING and not (long_is_cover and name.startswith("long")) for name in own)


def is_ambiguous(plan: PlanDef, trigger: t.Trigger) -> bool:
    """One side of an OR would close the cover, and another would keep it."""
    ors = (each for each in t.walk(trigger) if isinstance(each, t.Or))
    return any(len({spares_cover(plan, part) for part in each.parts}) > 1 for each in ors)


def is_of_the_whole_entry(trigger: t.Trigger) -> bool:
    """Whether it reads the entry's total gain, and nothing in which its positions differ."""
    own = set(t.position_names(trigger))
    return "total-gain" in own and own <= {"total-gain", "total-credit", "nights", *OF_THE_UNDERLYING}
