"""Warnings that need no tape."""

from collections.abc import Iterator

from kestrel_runtime.base.units import ONE, decimal
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang import families
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.print_triggers import show_trigger
from kestrel_runtime.lang.printer import show_clause
from kestrel_runtime.lang.statements import Definition, PlanDef

SPOT_SINCE_THE_FILL = {"entry", "peak", "trough"}
PREMIUMS = {"value", "credit", "debit", "total-credit", "total-gain", "best-gain", "gain", "loss"}


def as_written(plan: PlanDef, siblings: list[PlanDef]) -> list[str]:
    """`siblings` are all the Plans of its Book."""
    entering = () if plan.is_keeper else (*_times(plan), *_weekly(plan))
    checks = of_triggers, _spot_for_premium, _loses_its_shares, _rolls_to_fewer, _cues, _legs
    found = (*entering, *(each for check in checks for each in check(plan)), *_cover(plan, siblings))
    return list(dict.fromkeys(found))


def of_triggers(definition: Definition) -> Iterator[str]:
    """These hold for a WAKE too."""
    yield from _fractions(definition)
    yield from _moving_extremes(definition)


def _times(plan: PlanDef) -> Iterator[str]:
    times = t.named_minutes(plan.trigger)
    if len(times) > 1 and plan.repeat.entries == 1:
        yield f"it names {len(times)} times, and enters only once. To enter at each, add REPEAT {len(times)} every 1m"


def _weekly(plan: PlanDef) -> Iterator[str]:
    if plan.repeat.every == t.Duration(5, "d") and any(isinstance(each, t.DayIs) for each in t.walk(plan.trigger)):
        yield "`every 5d` counts trading days, so it skips a week after a holiday. With `day`, write every 1d"


def _leaves(plan: Definition) -> Iterator[t.Trigger]:
    triggers = filter(None, (getattr(each, "trigger", None) for each in plan.clauses))
    return (each for trigger in triggers for each in t.leaves(trigger))


def _fractions(plan: Definition) -> Iterator[str]:
    for leaf in _leaves(plan):
        match leaf:
            case t.Compare(t.Series(term), _, t.Amount(value, "")) | t.Compare(t.Amount(value, ""), _, t.Series(term)):
                if t.meaning(term).measure == t.Measure.SCORE and 0 < value < ONE:
                    meant = decimal(100 * value)
                    yield f"in `{show_trigger(leaf)}`, {term.name} runs from 0 to 100. You may mean {meant}"


def _spot_for_premium(plan: PlanDef) -> Iterator[str]:
    if any(not leg.right for ticket in plan.tickets for leg in ticket.legs) or plan.is_keeper:
        return
    for leaf in _leaves(plan):
        names = [term.name for term in t.terms(leaf)]
        others = [each for each in names if each not in PREMIUMS]
        if len(others) == 1 < len(names) and others[0] in SPOT_SINCE_THE_FILL:  # two would be a move, as peak - entry
            spot, premium = others[0], min(PREMIUMS.intersection(names))
            yield (
                f"in `{show_trigger(leaf)}`, {spot} is a price of the underlying, and {premium} of the options. "
                "What they were entered at is debit or credit"
            )


def _loses_its_shares(plan: PlanDef) -> Iterator[str]:
    has_shares = [any(not leg.right for leg in each.legs) and not each.is_shares for each in plan.tickets]
    for roll, keeps in zip(plan.entries, has_shares, strict=True):
        if isinstance(roll, c.Roll) and roll.ticket and any(has_shares) and not (keeps or roll.ticket.covered):
            yield (
                "a ROLL closes a package with its shares, and this one then enters only options. To keep the shares, "
                "buy them with DO, and the options with ALSO"
            )


def _rolls_to_fewer(plan: PlanDef) -> Iterator[str]:
    opened = [each.quantity for each in plan.tickets[: len(plan.opening)] if not each.is_shares]
    for count in (each.ticket.quantity for each in plan.every(c.Roll) if each.ticket):
        if opened and isinstance(count, int) and all(isinstance(each, int) and each > count for each in opened):
            yield f"a ROLL's ticket has its own quantity, so this closes up to {opened[0]} and enters {count}"


def _moving_extremes(plan: Definition) -> Iterator[str]:
    """A day's high rises with spot, so only a jump in one instant gets any distance past it."""
    for leaf in _leaves(plan):
        match leaf:
            case t.Compare(
                t.Series(t.Term("spot")), op, t.Arithmetic(t.Series(term), sign, t.Amount() | t.Arithmetic())
            ):
                way = "+" if op in (">", ">=", "crosses above") else "-"
                if not (term.at_entry or t.is_past(term)) and (term.name, sign, way) in (
                    ("HOD", "+", "+"),
                    ("LOD", "-", "-"),
                ):
                    yield (
                        f"in `{show_trigger(leaf)}`, {term.name} moves with spot, so this needs a jump of that size in "
                        f"one instant. For the level as it stood at a Plan's fill, write entry.{term.name} in that Plan"
                    )


def _has_leg(plan: PlanDef, side: str, right: str = "") -> bool:
    legs = (leg for ticket in plan.tickets for leg in ticket.legs)
    return any(leg.side == side and leg.right and right in ("", leg.right) for leg in legs)


def _secures(plan: PlanDef) -> bool:
    return any(each.backed("secured") for each in plan.tickets)


def _cues(plan: PlanDef) -> Iterator[str]:
    if plan.repeat.after_stop and not plan.every(c.Stop):
        yield "`after stop` enters again only after a STOP, and the Plan has none. Without it, any exit will do"
    needs = {
        "stop": ("STOP", plan.every(c.Stop)),
        "tp": ("TP", plan.every(c.TakeProfit)),
        "exit": ("EXIT", plan.every(c.Exit)),
        "assigned": ("secured put", _secures(plan)),
        "called": ("short call", _has_leg(plan, "sell", "C")),
    }
    for on in (each for each in plan.every(c.On) if each.cue in needs):
        what, is_there = needs[on.cue]
        if not is_there:
            yield f"`{show_clause(on)}` never happens, since the Plan has no {what}"


def _legs(plan: PlanDef) -> Iterator[str]:
    for _, term in plan.terms:
        if t.meaning(term).source == t.Source.POSITION and "." in term.name:
            side, _, right = term.name.partition(".")[0].partition("-")
            may_take_one_over = side == "long" and plan.covers
            if not (may_take_one_over or _has_leg(plan, "sell" if side == "short" else "buy", right[:1].upper())):
                yield f"`{term.name}` is never known, since no ticket has a {side} {right or 'option'}"


def _cover(plan: PlanDef, siblings: list[PlanDef]) -> Iterator[str]:
    bought = {leg.right or "C" for x in plan.tickets if not x.covered for leg in x.legs if leg.side == "buy"}
    if not plan.covers - bought - ({"C"} if _secures(plan) else set()):
        return
    givers = [each for each in siblings if plan.name in each.sequels and each.name != plan.name]
    if not givers:
        yield "its covered ticket is never sent, since it buys no cover and no ON passes it any"
    elif len(plan.opens_covered) == len(plan.opening):
        starting = [each.name for each in families.starting(siblings)]
        if plan.name in starting and all(each.name not in starting for each in givers):
            yield f"it starts its circle of ONs with no cover, so nothing ever trades. Write {givers[0].name} first"
