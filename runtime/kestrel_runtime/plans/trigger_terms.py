"""A trigger's terms as series over the signal's instants."""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from attrs import evolve

from kestrel_runtime.base.units import MINUTE, ONE, Micro, Ns
from kestrel_runtime.lang.print_triggers import show_term
from kestrel_runtime.lang.triggers import (
    Expiry,
    Source,
    Term,
    is_by_the_day,
    is_past,
    meaning,
    present,
    reads_another_position,
)
from kestrel_runtime.market import fair_value, package_prices, user_series
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.chain import NEVER, Chain
from kestrel_runtime.market.contracts import product
from kestrel_runtime.market.curve import Array, Floats, as_of
from kestrel_runtime.market.indicators import indicator, is_settled, iv_rank, of_days, percentile
from kestrel_runtime.market.market import Market
from kestrel_runtime.market.moves import earlier_today
from kestrel_runtime.market.signal import Reader, Signal, remembered, running
from kestrel_runtime.plans import position_terms
from kestrel_runtime.results.tally import Balance, Tally
from kestrel_runtime.results.valuation import result_at_fair
from kestrel_runtime.state.model import Book, Plan, Position, Round

OF_THE_EXPIRY = {
    "iv": fair_value.at_the_money_volatility,
    "expected-move": fair_value.expected_move,
    "straddle": fair_value.straddle,
}
PARTS: dict[str, user_series.Part] = {"until": "until", "since": "since"}


class Scope(NamedTuple):
    """Whose trigger it is."""

    market: Market
    book: Book
    symbol: str
    root: str
    dte: Expiry | None = None
    round: Round | None = None
    position: Position | None = None
    plan: Plan | None = None
    acted: Ns = 0
    """When it last entered. The times of an `at` that had come by then are spent."""
    other: Position | None = None
    """The one that `plan(x).short.delta` and the like read. Without it they read that Plan's newest."""
    beside: tuple[Position, ...] = ()
    """Where a term such as `short-put.delta` is read, if the position itself has no such leg."""

    @classmethod
    def of(cls, market: Market, plan: Plan, round: Round | None = None, position: Position | None = None) -> "Scope":
        latest = round or next((each for each in reversed(plan.rounds) if each.filled_at), None)
        held = position or next((each for each in plan.positions.values() if each.round is latest), None)
        fired = round.fired_at if round else plan.rounds[-1].fired_at if plan.rounds else 0
        acted = max(fired, (position and position.opened_at) or 0)
        return cls(market, plan.book, plan.signal, plan.root, plan.definition.expiry, latest, held, plan, acted)

    @property
    def signal(self) -> Signal:
        return self.market.signal(self.symbol)

    @property
    def underlying(self) -> str:
        return product(self.root).underlying


def series(scope: Scope, term: Term, rank: int | None = None, lean: int = 0) -> Reader:
    """A term, or with `rank` that percentile of its past values."""
    signal = scope.signal
    if term.at_entry:
        level = scope.round.levels.get(show_term(term)) if scope.round else None
        return _by_time(signal, partial(_since_the_fill, scope.round, level))
    if reads_another_position(term):
        return _of_another_plan(scope, term, lean)
    match meaning(term).source, term.name:
        case Source.SIGNAL, _:
            return _from_signal(scope, term, rank)
        case Source.USER, name:
            part = PARTS.get(term.part or "", "value")
            return _by_time(signal, partial(scope.market.user_series, name, part=part))
        case Source.BOOK, _:
            return _fact(scope, term)
        case Source.CHAIN, _ if is_past(term):
            return earlier_today(signal, term, series(scope, present(term)))
        case Source.CHAIN, _:
            key = (term, scope.root, scope.dte)
            implied = signal.shared(key, lambda: _by_time(signal, partial(_from_chain, scope, term)))
            return implied if rank is None else signal.shared((key, rank), lambda: percentile(rank, implied, list))
        case _, "peak" | "trough":
            return remembered(_extreme_since_entry(scope, term.name))
        case _, "best-gain":
            return _best_gain(scope)
        case _, "entry" | "dte" | "cost":
            return _by_time(signal, partial(_of_the_plan, scope, term))
    position = scope.position
    if position and scope.beside and term.name.startswith(("short-", "long-")):
        position = next((x for x in (position, *scope.beside) if position_terms.makes_sense(x, term.name)), position)
    return _by_time(signal, partial(position_terms.read, scope.market, position, term, lean))


def _by_time(signal: Signal, read: Callable[[Ints], Floats]) -> Reader:
    return lambda start, end: read(signal.rows.ts[start:end])


def _from_signal(scope: Scope, term: Term, rank: int | None) -> Reader:
    market, symbol = scope.market, term.symbol or scope.symbol
    own = market.signal(symbol)
    read = indicator(own, term)
    if rank is not None:

        def history() -> list[Floats]:
            return [indicator(day, term)(0, len(day.rows.ts)) for day in own.past if len(day.rows.ts)]

        key = (term.name, term.periods, term.window, term.deviations, rank)
        read = own.shared(key, lambda: percentile(rank, indicator(own, term), history))
    if symbol == scope.symbol or (rank is None and is_settled(own, term)):
        return read

    def sampled(times: Ints) -> Floats:
        stamps = market.signal(symbol).rows.ts
        count = int(stamps.searchsorted(times[-1], "right"))
        values = as_of(stamps[:count], read(0, count) if count else np.empty(0), times)
        if is_by_the_day(term):  # until its own close, yesterday's stands
            return np.where(np.isnan(values), of_days(own.days, term), values)
        return np.where(np.isnan(market.ticker(symbol).spot.sample(times)), np.nan, values)

    return _by_time(scope.signal, sampled)


def _by_chain(scope: Scope, times: Ints, read: Callable[[Chain, Ints], Floats | int]) -> Floats:
    """Read from the expiry that the Plan would trade, which changes only when the tape first shows another."""
    values = np.full(len(times), np.nan)
    for since in sorted({chain.since for chain in scope.market.chains.in_order(scope.root)} - {NEVER}):
        if (chain := scope.market.chain(scope.root, scope.dte, since)) and chain.since == since <= times[-1]:
            values[times >= since] = read(chain, times[times >= since])
    return values


def _from_chain(scope: Scope, term: Term, times: Ints) -> Floats:
    scope = scope._replace(dte=term.expiry or scope.dte)
    if term.delta:
        return _by_chain(scope, times, partial(_at_a_delta, scope, term.delta))
    if term.name in OF_THE_EXPIRY:
        return _by_chain(scope, times, partial(OF_THE_EXPIRY[term.name], scope.market))
    market, own = scope.market, scope.market.signal(scope.underlying)
    ranks = np.full(len(times), market.shared((term, scope.underlying), lambda: iv_rank(own.days, term)))
    for index, moment in enumerate(own.rows.ts.tolist() if own.is_daily else ()):
        today = own.summary(index + 1, market.at_the_money(scope.underlying, index))
        ranks[times >= moment] = iv_rank((*own.days, today), term)
    return ranks


def _at_a_delta(scope: Scope, delta: Micro, chain: Chain, times: Ints) -> Floats:
    """It takes a pass over the whole chain, so it is read at the first instant of each minute."""
    stamps = scope.signal.rows.ts
    moments, places = np.unique(stamps[stamps.searchsorted(times - times % MINUTE)], return_inverse=True)
    return np.array([fair_value.volatility_at(scope.market, chain, each, delta) for each in moments.tolist()])[places]


def _of_the_plan(scope: Scope, term: Term, times: Ints) -> Floats:
    if term.name == "cost":
        return np.full(len(times), position_terms.share_cost(scope.plan) or np.nan, np.float64)
    if term.name == "entry":
        return _since_the_fill(scope.round, scope.round.entry if scope.round else None, times)
    today = scope.market.session.day
    if scope.position:
        contract = scope.position.package.contract
        return np.full(len(times), float((contract.expiry_day - today).days * ONE) if contract else np.nan)
    return _by_chain(scope, times, lambda chain, _: (chain.expiry_day - today).days * ONE)


def _since_the_fill(round: Round | None, level: int | None, times: Ints) -> Floats:
    if not round or level is None or round.filled_at is None:
        return np.full(len(times), np.nan)
    return np.where(times >= round.filled_at, level, np.nan)


def _of_another_plan(scope: Scope, term: Term, lean: int) -> Reader:
    if not (other := scope.other or next(reversed(position_terms.named_by(scope.book, [term])), None)):
        return lambda start, end: np.full(end - start, np.nan)
    theirs = scope._replace(plan=other.plan, round=other.round, position=other)
    return series(theirs, evolve(term, plan=None), lean=lean)


def _extreme_since_entry(scope: Scope, name: str) -> Reader:
    signal, since = scope.signal, scope.round and scope.round.filled_at
    if not since:
        return lambda start, end: np.full(end - start, np.nan)

    def spot(start: int, end: int) -> Floats:
        return np.where(signal.rows.ts[start:end] >= since, signal.rows.spot[start:end], np.nan)

    extreme = running(np.fmax if name == "peak" else np.fmin, spot, getattr(scope.round, name) or np.nan)
    return lambda start, end: np.where(signal.rows.ts[start:end] >= since, extreme(start, end), np.nan)


def _best_gain(scope: Scope) -> Reader:
    """It takes in the quotes between instants too, as the best that is carried over a night does."""
    signal, position, gain = scope.signal, scope.position, series(scope, Term("gain"))
    if not (position and position.held and (since := position.opened_at)):
        return gain
    fair, basis = package_prices.mark(scope.market, position.package, "fair"), position.basis
    best = float(basis if position.best is None else max(basis, position.best))

    def compute(start: int, end: int) -> Array:
        nonlocal best
        times = signal.rows.ts[start:end]
        stamps, values = fair.between(max(since, int(signal.rows.ts[start - 1]) if start else 0), int(times[-1]))
        peaks = np.fmax.accumulate(np.append(best, values))
        best, now = peaks[-1], gain(start, end)
        gains: Array = np.maximum(peaks[stamps.searchsorted(times, "right")] - basis, now)
        return gains

    return remembered(compute)


def _fact(scope: Scope, term: Term) -> Reader:
    plan = scope.book.latest.get(term.plan or "")
    if not term.plan:
        return _tallied(scope, term.name, None, scope.book.tally)
    if plan and term.name in ("pnl", "open"):
        return _tallied(scope, term.name, plan.id, plan.tally)
    if term.name in ("wins", "losses"):
        ends = np.array(_closed_at(plan, 1 if term.name == "wins" else -1) if plan else [], np.int64)
        return _by_time(scope.signal, lambda times: ends.searchsorted(times, "right").astype(np.float64) * ONE)
    if term.name == "entry":
        return _by_time(scope.signal, partial(_latest_entry, scope, term))
    fired = plan.rounds[0].fired_at if plan and plan.rounds else None
    since = {"fired": fired, "filled": plan.filled_at, "done": plan.ended_at}[term.name] if plan else None
    return _by_time(scope.signal, lambda times: np.where(times >= (since or 0), float(since is not None), 0))


def _latest_entry(scope: Scope, term: Term, times: Ints) -> Floats:
    """One that is closed lasts only for the day of its fill, since no later split restates it."""
    plan, held = scope.book.latest.get(term.plan or ""), position_terms.named_by(scope.book, [term])
    today = [x for x in (plan.rounds if plan else ()) if (x.filled_at or 0) >= scope.market.session.open]
    rounds = sorted([*today, *(each.round for each in held)], key=lambda each: each.filled_at or 0)
    stamps, levels = [x.filled_at for x in rounds], [x.entry or np.nan for x in rounds]
    return as_of(np.array(stamps, np.int64), np.array(levels, np.float64), times)


def _closed_at(plan: Plan, sign: int) -> list[Ns]:
    """Its trades whose result has that sign. One that is between the close and the entry of a ROLL goes on."""
    going_on = {
        x.trade.id
        for x in (*plan.positions.values(), *(each.position for each in plan.rolled.values()))
        if x.is_heir or x.rolling
    }
    return sorted(
        each.exited for each in plan.trades if each.is_closed and each.id not in going_on and sign * each.pnl > 0
    )


def _tallied(scope: Scope, name: str, of: int | None, tally: Tally) -> Reader:
    """A result or a count. What came before the tally's last change is final, and is worked out once."""
    signal, history = scope.signal, tally.history

    def compute(start: int, end: int) -> Floats:
        times, values = signal.rows.ts[start:end], np.empty(end - start)
        first, last = (bisect_right(history, each, key=lambda balance: balance.since) for each in times[[0, -1]])
        edges = [*times.searchsorted([each.since for each in history[first - 1 : last]]).tolist(), len(times)]
        for balance, (low, high) in zip(history[first - 1 : last], pairwise(edges), strict=True):
            if low < high:
                values[low:high] = _of_balance(scope, name, balance, times[low:high])
        return values

    past, final = (
        signal.shared((name, scope.book.token, of), lambda: compute),
        int(signal.rows.ts.searchsorted(tally.now.since)),
    )

    def read(start: int, end: int) -> Floats:
        middle = min(max(final, start), end)
        parts = (past, start, middle), (compute, middle, end)
        return np.concatenate([reader(low, high) for reader, low, high in parts if low < high])

    return read


def _of_balance(scope: Scope, name: str, balance: Balance, times: Ints) -> Floats | int:
    if name in ("open", "position"):
        return ONE * (balance.positions if name == "open" else balance.units)
    result = result_at_fair(balance, scope.market, times) if name == "pnl" else np.array([balance.realised])
    return np.rint(result / scope.book.pod.spec.r * ONE)
