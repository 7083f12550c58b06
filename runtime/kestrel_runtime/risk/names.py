"""Whether the symbols, terms and Plans that a line names exist."""

from collections.abc import Collection, Mapping

from kestrel_runtime.base.refusal import Refusal, suggest
from kestrel_runtime.lang.print_triggers import show_term
from kestrel_runtime.lang.series_names import unknown_series
from kestrel_runtime.lang.triggers import Term, meaning
from kestrel_runtime.spec import Manifest


def unknown_plan(name: str, known: Collection[str]) -> Refusal | None:
    return None if name in known else Refusal("unknown_name", f"there is no Plan called {name}", suggest(name, known))


def unknown_symbol(symbol: str, known: Collection[str]) -> Refusal | None:
    if symbol in known:
        return None
    return Refusal("unknown_symbol", f"{symbol} is not on the tape", suggest(symbol, known))


def unreadable(term: Term, signal: str, tape: Manifest, names: Collection[str]) -> Refusal | None:
    symbol = term.symbol or signal
    if term.plan:
        return unknown_plan(term.plan, names)
    if term.part:
        return _misread_series(term, {each.name: each.is_dates for each in tape.series})
    if meaning(term).needs_volume and symbol in tape.underlyings and symbol not in tape.with_volume:
        reason = f"{show_term(term)} needs volume, and the tape has none for {symbol}"
        hint = "Use ema(20, 5m), or add a tape with volume." if term.name == "VWAP" else "Add a tape with volume."
        return Refusal("no_volume", reason, hint)
    if term.name == "iv-rank" and tape.is_streamed:
        reason = "iv-rank needs earlier days' option quotes, and a feed has none"
        return Refusal("no_history", reason, "Keep the rank in a file, and name that in [[series]].")
    return unknown_symbol(symbol, tape.underlyings)


def _misread_series(term: Term, is_dates: Mapping[str, bool]) -> Refusal | None:
    name = term.name
    if name not in is_dates:
        return unknown_series(name, is_dates)
    if is_dates[name] and term.part == "value":
        hint = f"Write it alone, after NOT, or as in until({name}) <= 5."
        return Refusal("mismatch", f"{name} is a list of dates, and not a number", hint)
    if not is_dates[name] and term.part != "value":
        return Refusal("mismatch", f"{name} is a number, and not a list of dates", f"Compare it, as in {name} > 0.")
    return None
