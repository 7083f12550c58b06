"""Terms such as `entry.LOD` go on the Bus at the first fill, since that day's tape will not be at hand later."""

import numpy as np
from attrs import evolve

from kestrel_runtime import gate
from kestrel_runtime.base.units import Micro, Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import Context
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.print_triggers import show_term
from kestrel_runtime.market.indicators import is_settled
from kestrel_runtime.plans import overnight_terms
from kestrel_runtime.plans.trigger_terms import Scope, series
from kestrel_runtime.spec import RUNTIME
from kestrel_runtime.state.model import Position


def keep(ctx: Context, position: Position) -> None:
    plan, round = position.plan, position.round
    if not plan.definition.entry_terms or round.levels or not round.filled_at or not position.held:
        return
    scope = Scope.of(ctx.market, plan, round, position)
    levels = {show_term(each): _level(scope, t.moving(each), round.filled_at) for each in plan.definition.entry_terms}
    ctx.emit(e.LevelsKept(position.id, levels), position, RUNTIME)
    if unknown := [text for text, level in levels.items() if level is None]:
        reason = f"{' and '.join(unknown)} could not be read at the first fill, so what depends on that never fires"
        gate.flag(ctx, position, "unknown_level", reason)


def _level(scope: Scope, term: t.Term, moment: Ns) -> Micro | None:
    """A high or a low takes in the instant of the entry, or one that is made at a new low would be past it at once."""
    scope = scope._replace(symbol=term.symbol or scope.symbol)
    term = t.with_the_instant(evolve(term, symbol=None))
    if count := int(scope.signal.rows.ts.searchsorted(moment, "right")):
        value = series(scope, term)(count - 1, count)[0]
    elif scope.signal.is_daily:  # it entered at the open, on what the last close showed
        value = overnight_terms.value(scope, term)
    else:
        is_known = t.meaning(term).source == t.Source.SIGNAL and is_settled(scope.signal, term)
        value = series(scope, term)(0, 1)[0] if is_known else np.nan
    return None if np.isnan(value) else int(value)
