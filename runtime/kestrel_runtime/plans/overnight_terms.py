"""Terms as they stood the last time that triggers were read before today, so that `crosses` can span a night."""

import numpy as np

from kestrel_runtime.lang import triggers as t
from kestrel_runtime.market.indicators import indicator, iv_rank
from kestrel_runtime.market.signal import Reader
from kestrel_runtime.plans import operands
from kestrel_runtime.plans.trigger_terms import Scope


def spans_nights(compare: t.Compare, scope: Scope) -> bool:
    """Where a side may change only between days, it could not cross at all otherwise."""
    return scope.signal.is_daily or any(map(_changes_overnight, t.terms(compare)))


def _changes_overnight(term: t.Term) -> bool:
    return not term.at_entry and bool(term.part or t.is_by_the_day(term) or (term.ago and term.ago.in_days))


def is_remembered(term: t.Term) -> bool:
    return t.meaning(term).source in (t.Source.SIGNAL, t.Source.USER) or (term.name == "iv-rank" and not term.at_entry)


def sides(compare: t.Compare, scope: Scope) -> tuple[float, float]:
    def read(term: t.Term, _: int) -> Reader:
        last = np.array([value(scope, term)])
        return lambda start, end: last

    if isinstance(compare.right, t.Percentile):
        return operands.values(compare.left, read)(0, 1).item(), np.nan
    left, right = operands.alike(compare.left, compare.right, read, 0, 0)
    was, level = left(0, 1).item(), right(0, 1).item()
    # Today's level may stand in for a position's, but an average that has only just become known has crossed nothing.
    is_new = np.isnan(level) and all(map(is_remembered, t.operand_terms(compare.right)))
    return np.nan if is_new else was, level


def value(scope: Scope, term: t.Term) -> float:
    if not is_remembered(term):
        return np.nan
    if not term.part and term.name == "iv-rank":
        own = scope.market.signal(scope.underlying)
        return iv_rank(own.days if own.is_daily else own.days[:-1], term)
    if not (day := scope.market.signal(term.symbol or scope.symbol).yesterday):
        return np.nan
    if term.part:
        return day.user_series.get((term.name, term.part), np.nan)
    return float(indicator(day, term)(day.last_read, day.last_read + 1)[0])
