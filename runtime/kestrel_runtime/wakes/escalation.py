"""Escalation discipline: however often a Watcher asks, the Strategist is called only so often."""

from kestrel_runtime.engine.context import Context
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import Tier
from kestrel_runtime.state.model import Book


def withheld(ctx: Context, book: Book) -> str | None:
    """Why an escalation would not reach the Strategist now."""
    rules, earlier = book.spec.escalations, ctx.guidance.of(book.name).escalations
    if all(each.tier != Tier.STRATEGIST for each in book.spec.tiers):
        return "the Book has no Strategist"
    if len(earlier) >= rules.per_day:
        return f"today's {rules.per_day} are used"
    if earlier and ctx.now < (ready := earlier[-1] + rules.cooldown):
        return f"none is allowed until {calendar.clock(ready)[:5]}"
    return None
