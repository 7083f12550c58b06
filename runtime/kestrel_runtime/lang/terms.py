"""Every term: how it is written, what it measures, its English, and its place on the card."""

from enum import StrEnum

from attrs import evolve, frozen


class Measure(StrEnum):
    """A product takes the later measure of its two sides."""

    BARE = "a number with no unit"
    ANY = "one of your series"
    RATIO = "a ratio"
    PERCENT = "a percentage"
    SCORE = "a score from 0 to 100"
    COUNT = "a count"
    NUMBER = "a plain number"
    PRICE = "a price"
    RISK = "an amount of R"
    TIME = "a length of time"
    TRUTH = "true or false"


class Source(StrEnum):
    SIGNAL = "the signal"
    CHAIN = "the option chain"
    POSITION = "the Plan's position"
    BOOK = "the Book"
    USER = "your own file"


@frozen
class Word:
    measure: Measure
    english: str
    """With fields such as `{periods}` and `{window}` for what a term is given."""
    forms: tuple[str, ...] = ("",)
    """An example of each way to write its arguments. The card shows the first."""
    source: Source = Source.SIGNAL
    needs_a_fill: bool = False
    needs_volume: bool = False
    is_study: bool = False
    """It is worked out from finished bars, and on daily data today's is one of them."""


def _price(english: str, *forms: str, needs_volume: bool = False) -> Word:
    return Word(Measure.PRICE, english, forms or ("",), needs_volume=needs_volume)


def _study(english: str, *forms: str, measure: Measure = Measure.PRICE) -> Word:
    return Word(measure, f"{english} on {{finished}}bars of {{window}}", forms, is_study=True)


def _held(english: str, measure: Measure = Measure.PRICE) -> Word:
    return Word(measure, english, source=Source.POSITION, needs_a_fill=True)


def _of_legs(legs: str) -> dict[str, Word]:
    called = legs.replace("-", " ") if "-" in legs else f"{legs} leg"
    delta = _held(f"the delta of the most tested {called}", Measure.SCORE)
    return {f"{legs}.delta": delta, f"{legs}.strike": _held(f"the strike of the {called}")}


_BAND, _MACD = ("(20, 5m)", "(20, 5m, 2.5)"), ("(1d)", "(12, 26, 9, 1d)")
USUAL_DEVIATIONS, USUAL_MACD, USUAL_RANK_DAYS = 2, (12, 26, 9), 252

# By the line of the card that lists them.
CARD_LINES: dict[str, dict[str, Word]] = {
    "prices: {} VIX.spot; offsets: VWAP - 0.5, open + 0.3%": {
        "spot": _price("spot"),
        "open": _price("the day's open"),
        "prev-close": _price("the previous close"),
        "prev-high": _price("the previous day's high"),
        "prev-low": _price("the previous day's low"),
        "HOD": _price("the day's high so far"),
        "LOD": _price("the day's low so far"),
        "VWAP": _price("VWAP", needs_volume=True),
        "VWAP-sd": _price("the standard deviation about VWAP", needs_volume=True),
        "high": _price("the high of the last {window}", "(15m)"),
        "low": _price("the low of the last {window}", "(15m)"),
        "or-high": _price("the high of the day's first {window}", "(15m)"),
        "or-low": _price("the low of the day's first {window}", "(15m)"),
        "ema": _price("the {periods}-bar EMA on bars of {window}", "(9, 5m)"),
        "sma": _study("the {periods}-bar simple average", "(200, 1d)"),
        "close": _study("the {back}last close", "(5m)", "(2, 1d)"),
        **{f"bar-{x}": _study(f"the {{back}}last {x}", "(5m)", "(2, 1d)") for x in ("open", "high", "low")},
        "atr": _study("the {periods}-bar average true range", "(14, 1d)"),
        "bb-upper": _study("the upper {periods}-bar Bollinger band{deviations}", *_BAND),
        "bb-lower": _study("the lower {periods}-bar Bollinger band{deviations}", *_BAND),
        "macd": _study("the MACD({periods}) line", *_MACD),
        "macd-signal": _study("the MACD({periods}) signal line", *_MACD),
        "macd-hist": _study("the MACD({periods}) histogram", *_MACD),
        "straddle": Word(Measure.PRICE, "the at-the-money straddle in {expiry}", ("", "(30dte)"), Source.CHAIN),
        "expected-move": Word(Measure.PRICE, "the expected move to {expiry}", ("", "(30dte)"), Source.CHAIN),
    },
    "percents: {}, as in iv > 25% or velocity(1m) > p99": {
        "move": Word(Measure.PERCENT, "the move over {window}", ("(5m)",)),
        "velocity": Word(Measure.PERCENT, "the size of the move over {window}", ("(5m)",)),
        "iv": Word(
            Measure.PERCENT, "{strike} IV in {expiry}", ("", "(30dte)", "(25d P)", "(25d P, 30dte)"), Source.CHAIN
        ),
        "hv": _study("the {periods}-bar realised volatility", "(20, 1d)", measure=Measure.PERCENT),
    },
    "numbers: {} (today's, in R); the last three are the Book's": {
        "rsi": _study("the {periods}-bar RSI", "(14, 5m)", measure=Measure.SCORE),
        "iv-rank": Word(Measure.SCORE, "IV rank over {window}", ("", "(20d)"), Source.CHAIN),
        "volume": Word(Measure.COUNT, "the volume of the last {window}", ("(5m)",), needs_volume=True),
        "avg-volume": evolve(
            _study("the {periods}-bar average volume", "(20, 5m)", measure=Measure.COUNT), needs_volume=True
        ),
        "dte": Word(Measure.COUNT, "the number of days to the first expiry", source=Source.POSITION),
        "cost": Word(Measure.PRICE, "the cost of the Plan's shares", source=Source.POSITION),
        "position": Word(Measure.COUNT, "the number of units that the whole Book holds", source=Source.BOOK),
        "closed-pnl": Word(Measure.RISK, "what the Book has realised today in R", source=Source.BOOK),
        "pnl": Word(Measure.RISK, "the Book's result today in R", source=Source.BOOK),
    },
    "after a fill, per unit: {} >= 45m": {
        "entry": _held("spot at the first fill"),
        "peak": _held("the highest spot since the first fill"),
        "trough": _held("the lowest spot since the first fill"),
        **_of_legs("short"),
        **_of_legs("long"),
        **{each: _held(f"one unit's net {each}", Measure.NUMBER) for each in ("delta", "gamma", "theta", "vega")},
        "credit": _held("the position's credit"),
        "debit": _held("the position's debit"),
        "total-credit": _held("the credit of the whole entry"),
        "total-gain": _held("the gain of the whole entry"),
        "value": _held("the position's fair value"),
        "gain": _held("the position's gain a unit"),
        "best-gain": _held("the position's best gain a unit so far"),
        "loss": _held("the position's loss a unit"),
        "nights": _held("the number of closes that the trade has been held over", Measure.COUNT),
        "age": _held("the position's age", Measure.TIME),
    },
    "one side: {}": _of_legs("short-put") | _of_legs("short-call") | _of_legs("long-put") | _of_legs("long-call"),
    "alone: {} T-10, time >= 10:30, at 12:00, 12:30 (only then), day mon,wed, phase <open|mid|close>": {
        "shock": Word(Measure.TRUTH, "the shock detector fires"),
    },
}
TERMS = {name: word for line in CARD_LINES.values() for name, word in line.items()}

PLAN_FACTS = {
    "fired": Word(Measure.TRUTH, "{name} has fired", source=Source.BOOK),
    "filled": Word(Measure.TRUTH, "{name} has had a fill", source=Source.BOOK),
    "done": Word(Measure.TRUTH, "{name} has ended", source=Source.BOOK),
    "entry": Word(Measure.PRICE, "spot at the first fill of {name}'s latest entry", source=Source.BOOK),
    "pnl": Word(Measure.RISK, "the result of {name} in R", source=Source.BOOK),
    "open": Word(Measure.COUNT, "the number of positions that {name} holds or has on order", source=Source.BOOK),
    "wins": Word(Measure.COUNT, "the number of trades that {name} has closed at a gain", source=Source.BOOK),
    "losses": Word(Measure.COUNT, "the number of trades that {name} has closed at a loss", source=Source.BOOK),
}
OF_ANOTHER_PLAN = {
    name: evolve(word, english=f"{word.english} in what {{name}} still holds", source=Source.BOOK, needs_a_fill=False)
    for name, word in TERMS.items()
    if word.source == Source.POSITION and name not in ("entry", "peak", "trough", "best-gain")
}
"""A position's terms as `plan(x).short.delta` reads them. The best and the worst go by that Plan's instants."""
EXTREMES = ("HOD", "LOD", "high", "low")
DISTANCES = ("atr", "VWAP-sd", "macd", "macd-signal", "macd-hist", "expected-move", "straddle")
"""Prices that are differences, and so do not step down with a dividend."""
SERIES_PARTS = {
    "value": Word(Measure.ANY, "your series {name}", source=Source.USER),
    "today": Word(Measure.TRUTH, "the day is one of your {name} dates", source=Source.USER),
    "until": Word(Measure.COUNT, "the number of trading days until {name}", source=Source.USER),
    "since": Word(Measure.COUNT, "the number of trading days since {name}", source=Source.USER),
}
OPTION_PRICES = ("bid", "ask", "mid", "fair", "last", "premium")
"""People try them in triggers, and are told what to write."""
