"""The market panes of a View. Each reads one symbol, as of now."""

from collections.abc import Collection
from functools import partial
from math import isfinite, isnan

import numpy as np

from kestrel_runtime.base.units import MINUTE, SECOND, Ns, decimal, span
from kestrel_runtime.engine.context import Context
from kestrel_runtime.frames.chain_pane import chain_pane
from kestrel_runtime.frames.model import MISSING, NEVER, Kind, Row, Section, Value, calculated, number, observed
from kestrel_runtime.frames.short_names import price
from kestrel_runtime.lang.clauses import Pane
from kestrel_runtime.lang.print_triggers import show_term
from kestrel_runtime.lang.print_values import show_duration
from kestrel_runtime.lang.triggers import Duration, Term
from kestrel_runtime.market import calendar
from kestrel_runtime.market.bars import bar_numbers
from kestrel_runtime.market.contracts import Option
from kestrel_runtime.market.indicators import indicator
from kestrel_runtime.market.user_series import Part
from kestrel_runtime.risk.names import unreadable

BARS, WIDTH = 15, 3
LEVELS = [Term(name) for name in ("open", "prev-close", "HOD", "LOD", "VWAP")]
LEVELS += [Term(name, window=Duration(15, "m")) for name in ("or-high", "or-low")]
LEVELS += [Term("prev-high"), Term("prev-low")]
MOVES = [Term("move", window=Duration(minutes, "m")) for minutes in (1, 5, 15)]


def spot(ctx: Context, symbols: tuple[str, ...]) -> Section:
    rows = []
    for symbol in symbols:
        value, stamps = ctx.market.ticker(symbol).spot.known(ctx.now), ctx.market.signal(symbol).rows.ts
        count = _seen(ctx, symbol)
        age = ctx.now - int(stamps[count - 1]) if count else 0
        old = f" ({span(age)} old)" if age >= 30 * SECOND else ""
        if value is None and count and not isnan(last := ctx.market.signal(symbol).rows.spot[count - 1]):
            old = f" (last {price(last)}, {span(age)} old)"
        values = {"spot": observed(number(value)), "age": observed(age / SECOND)}
        rows.append(Row(symbol, f"{symbol} {price(value)}{old}", values))
    return Section("SPOT", rows, inline=True)


def pane(ctx: Context, symbol: str, asked: Pane, held: Collection[Option] = ()) -> Section:
    if asked.name == "tape":
        bar, last = asked.bar or Duration(1, "m"), asked.last or BARS
        return _days(ctx, symbol, last) if bar.in_days else _tape(ctx, symbol, bar, last)
    if asked.name == "chain":
        return chain_pane(ctx, symbol, asked.dte, asked.width or WIDTH, held)
    return _levels(ctx, symbol) if asked.name == "levels" else _velocity(ctx, symbol)


def series(ctx: Context, only: str | None) -> list[Section]:
    """The user's own, as a trigger would read them now."""
    rows, now = [], np.array([ctx.now])
    for own in (each for each in ctx.pod.tape.series if only in (None, each.name)):
        parts: tuple[Part, ...] = ("until", "since") if own.is_dates else ("value",)
        for part in parts:
            name, value = (
                f"{part}({own.name})" if own.is_dates else own.name,
                ctx.market.user_series(own.name, now, part)[0],
            )
            text = f"{name} {MISSING if isnan(value) else decimal(int(value)) if isfinite(value) else 'none'}"
            rows.append(
                Row(
                    name,
                    text,
                    {name: observed(number(value) if isfinite(value) else None, "the pod's series")},
                    shed=0.03,
                )
            )
    return [Section(f"SERIES {only}" if only else "SERIES", rows, inline=True)] if rows else []


def _unknown(ctx: Context, symbol: str, term: Term) -> str:
    """Whether it is worth waiting for."""
    tape, market = ctx.pod.tape, ctx.market
    is_intraday = term.window is not None or term.name == "shock"
    is_never = unreadable(term, symbol, tape, ()) or (is_intraday and market.is_daily(symbol))
    return NEVER if is_never else MISSING


def _seen(ctx: Context, symbol: str) -> int:
    return int(ctx.market.signal(symbol).rows.ts.searchsorted(ctx.now, "right"))


def _read(ctx: Context, symbol: str, term: Term) -> float:
    count, signal = _seen(ctx, symbol), ctx.market.signal(symbol)
    if not count:
        return np.nan
    value = float(indicator(signal, term)(count - 1, count)[0])
    # A trigger's HOD and LOD stop short of its own instant; a reader expects the latest too.
    if term.name == "HOD":
        return float(np.fmax(value, signal.rows.high[count - 1]))
    return float(np.fmin(value, signal.rows.low[count - 1])) if term.name == "LOD" else value


def _bar(label: str, prices: dict[str, float], base: float) -> tuple[str, dict[str, Value]]:
    """A bar's text and values, in basis points from `base`."""
    points = {name: None if isnan(x + base) else round((x - base) / base * 10_000) for name, x in prices.items()}
    text = " ".join([label, *(MISSING if each is None else f"{each:+}" for each in points.values())])
    return text, {name: calculated(each) for name, each in points.items()}


def _tape(ctx: Context, symbol: str, bar: Duration, last: int) -> Section:
    """Finished bars only, so that a row never changes once it has been shown."""
    today, rows = ctx.market.session, ctx.market.signal(symbol).rows
    base, shown = _read(ctx, symbol, Term("open")), _last_bars(ctx, symbol, bar.ns, last)
    ranged, bars = bar.ns >= 5 * MINUTE, []
    for age, (index, start, end) in zip(range(len(shown), 0, -1), shown, strict=True):
        prices = {"close": float(rows.spot[end - 1])}
        if ranged:
            prices |= {"high": np.fmax.reduce(rows.high[start:end]), "low": np.fmin.reduce(rows.low[start:end])}
        time = calendar.clock(today.open + (index + 1) * bar.ns)[: 8 if bar.ns % MINUTE else 5]
        text, values = _bar(time, prices, base)
        bars.append(Row(time, text, values, age / len(shown), text[2:]))
    legend = f"bar end, {'close high low' if ranged else 'close'}, in basis points from the open"
    return Section(f"TAPE {symbol} {show_duration(bar)}", bars, legend, is_history=True)


def _last_bars(ctx: Context, symbol: str, length: Ns, last: int) -> list[tuple[int, int, int]]:
    """The finished bars that have any instants: each one's number in the day, and where its instants start and end."""
    signal, opens = ctx.market.signal(symbol), ctx.market.session.open

    numbers = signal.shared(("bar number", length), lambda: partial(bar_numbers, signal, length))(0, _seen(ctx, symbol))
    bars, end = list[tuple[int, int, int]](), int(numbers.searchsorted((ctx.now - opens) // length))
    while end and len(bars) < last:
        start = int(numbers.searchsorted(index := int(numbers[end - 1])))
        bars.append((index, start, end))
        end = start
    return bars[::-1]


def _days(ctx: Context, symbol: str, last: int) -> Section:
    days, base, rows = ctx.market.signal(symbol).days[-last:], _read(ctx, symbol, Term("open")), []
    for age, day in zip(range(len(days), 0, -1), days, strict=True):
        if day.close > 0:
            text, values = _bar(f"-{age}d", {"close": day.close, "high": day.high, "low": day.low}, base)
            rows.append(Row(str(age), text, values, shed=age / len(days)))
        else:
            rows.append(Row(str(age), f"-{age}d {NEVER}", {"close": calculated(None)}, shed=age / len(days)))
    return Section(f"TAPE {symbol} 1d", rows, "close high low, in basis points from today's open")


def _levels(ctx: Context, symbol: str) -> Section:
    rows = []
    for term in LEVELS:
        name, value = show_term(term), _read(ctx, symbol, term)
        source = observed if term.name in ("open", "prev-close") else calculated
        shown = _unknown(ctx, symbol, term) if isnan(value) else price(value)
        rows.append(Row(name, f"{name} {shown}", {name: source(number(value))}, shed=0.03))
    return Section(f"LEVELS {symbol}", rows, inline=True)


def _velocity(ctx: Context, symbol: str) -> Section:
    rows = []
    for term in MOVES:
        name, value = show_term(term), number(_read(ctx, symbol, term))
        move = _unknown(ctx, symbol, term) if value is None else f"{value:+.2f}%"
        rows.append(Row(name, f"{name} {move}", {name: calculated(value)}, shed=0.04))
    fired = _read(ctx, symbol, Term("shock"))
    word = None if np.isnan(fired) else "yes" if fired else "no"
    rows.append(
        Row(
            "shock",
            f"shock {word or _unknown(ctx, symbol, Term('shock'))}",
            {"shock": Value(word, Kind.DETECTOR, "core")},
            shed=0.04,
        )
    )
    return Section(f"VELOCITY {symbol}", rows, inline=True)
