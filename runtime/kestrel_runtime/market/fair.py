"""Fair value: Black-76 at the current spot, with the volatility that sane out-of-the-money quotes imply."""

from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from kestrel_runtime.market import black76
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.chain import Chain
from kestrel_runtime.market.contracts import Option, option, underlying
from kestrel_runtime.market.curve import Curve, Floats
from kestrel_runtime.market.market import Market
from kestrel_runtime.units import CENT, ONE, Micro, Ns, Usd

WORTHLESS_ASK = 5 * CENT
PRECISION = 100  # a hundredth of a cent


@frozen
class Receipt:
    """Where a fair value came from."""

    value: Usd
    spot: Usd
    volatility: Micro
    """In percent a year."""
    quotes: tuple[str, ...]


class Evidence(NamedTuple):
    """The sane out-of-the-money quote at a strike: its time value, and the spot and moment that go with it."""

    value: Floats
    spot: Floats
    quoted: Ints


class Smile(NamedTuple):
    """The strikes that have their own evidence at one moment."""

    strikes: Floats
    time_value: Floats
    call_delta: Floats


def fair(market: Market, symbol: str) -> Curve:
    spot = market.ticker(underlying(symbol)).spot
    if not (contract := option(symbol)):
        return spot

    def value(times: Ints, spot: Floats, *_: Floats) -> Floats:
        return intrinsic(contract, spot) + _time_value(market, contract, times, spot)

    def inputs() -> list[Curve]:
        return [spot, *(market.ticker(evolve(contract, right=right).symbol).standing for right in "CP")]

    return market.curve(("fair", symbol), value, inputs)


def intrinsic(contract: Option, spot: Floats) -> Floats:
    return np.maximum(0, spot - contract.strike if contract.right == "C" else contract.strike - spot)


def receipt(market: Market, contract: Option, moment: Ns) -> Receipt | None:
    curve = fair(market, contract.symbol)
    if (value := curve.known(moment)) is None:
        return None
    times = curve.between(-1, moment)[0][-1:]
    spot = market.ticker(contract.product.underlying).spot.sample(times)
    spread, *sources = _spread(market, contract, times, spot)
    strikes = sorted({int(source[0]) for source in sources if not np.isnan(source[0])})
    quotes = tuple(evolve(contract, right="C" if each >= spot[0] else "P", strike=each).symbol for each in strikes)
    return Receipt(value, int(spot[0]), int(np.nan_to_num(_volatility(contract, times, spread)[0])), quotes)


def at_the_money_volatility(market: Market, chain: Chain, times: Ints, spot: Floats) -> Floats:
    """In millionths of a percent, at the listed strike nearest to spot."""
    strikes, distance = np.full(len(times), np.nan), np.full(len(times), np.inf)
    for strike, seen in sorted((*chain.first_seen["C"].items(), *chain.first_seen["P"].items())):
        nearer = (times >= seen) & (np.abs(spot - strike) < distance)
        strikes[nearer], distance[nearer] = strike, np.abs(spot - strike)[nearer]
    found = np.full(len(times), np.nan)
    for strike in np.unique(strikes[~np.isnan(strikes)]).tolist():
        here, contract = strikes == strike, chain.option("C", int(strike))
        found[here] = _volatility(contract, times[here], _spread(market, contract, times[here], spot[here])[0])
    return np.where(found > 0, found, np.nan)


def smile(market: Market, chain: Chain, moment: Ns, spot: Usd) -> Smile:
    rows = []
    history = market.ticker(chain.underlying).spot
    for right in "PC":
        for strike in chain.strikes(right, moment):
            contract = chain.option(right, strike)
            if (strike >= spot) == (right == "C") and (quote := market.ticker(contract.symbol).quote(moment)):
                rows.append((strike, quote.bid, quote.ask or np.nan, history.known(quote.ts) or spot, quote.ts))
    if not rows:
        return Smile(*[np.empty(0)] * 3)
    *floats, quoted = map(np.array, zip(*rows, strict=True))
    strikes, bid, ask, then = (column.astype(np.float64) for column in floats)
    now = np.full(len(rows), float(spot))
    evidence = Evidence(_quoted_time_value(strikes, bid, ask, now, then), then, quoted)
    spread = _carried(evidence, strikes, chain.option("C", 0).expires, np.full(len(rows), moment))
    known = ~np.isnan(spread)
    value = _quantised(black76.time_value(now, strikes, spread))
    return Smile(strikes[known], value[known], np.rint(black76.call_delta(now, strikes, spread) * 100 * ONE)[known])


def _time_value(market: Market, contract: Option, times: Ints, spot: Floats) -> Floats:
    own = _evidence(market, contract, times, spot)
    # A quote made at this very moment implies the volatility that gives it back, so there is nothing to solve.
    value = np.where(own.quoted == times, own.value, np.nan)
    if (rest := np.isnan(value) & ~np.isnan(spot)).any():
        spread = _spread(market, contract, times[rest], spot[rest])[0]
        value[rest] = black76.time_value(spot[rest], contract.strike, spread)
    return _quantised(np.where(times >= contract.expires, 0, value))


def _spread(market: Market, contract: Option, times: Ints, spot: Floats) -> tuple[Floats, Floats, Floats]:
    """The strike's own implied spread, or one read between its nearest quoted neighbours; and the strikes used."""
    strike = contract.strike
    own = _carried(_evidence(market, contract, times, spot), strike, contract.expires, times)
    missing = np.isnan(own)
    if not missing.any():
        return own, np.full(len(times), float(strike)), np.full(len(times), np.nan)
    chain = market.chains(contract.root).get(contract.expiry)
    listed = {*chain.first_seen["C"], *chain.first_seen["P"]} if chain else set()
    near = sorted(each for each in listed if abs(each - strike) <= max(strike // 50, 5 * ONE // 2))
    sides = []
    for neighbours in ([each for each in reversed(near) if each < strike], [each for each in near if each > strike]):
        spread, at = np.full(len(times), np.nan), np.full(len(times), np.nan)
        for each in neighbours:
            if (open_ := missing & np.isnan(spread)).any():
                evidence = _evidence(market, evolve(contract, strike=each), times[open_], spot[open_])
                found = _carried(evidence, each, contract.expires, times[open_])
                spread[open_], at[open_] = np.where(found > 0, found, np.nan), np.where(found > 0, each, np.nan)
        sides.append((spread, at))
    (below, low), (above, high) = sides
    between = below + (above - below) * (strike - low) / (high - low)
    read = np.where(np.isnan(between), np.fmax(below, above), between)
    return np.where(missing, read, own), np.where(missing, low, strike), high


def _evidence(market: Market, contract: Option, times: Ints, spot: Floats) -> Evidence:
    bid, ask, quoted = np.full(len(times), np.nan), np.full(len(times), np.nan), times.copy()
    for right, out in (("C", spot <= contract.strike), ("P", spot > contract.strike)):
        ticker = market.ticker(evolve(contract, right=right).symbol)
        if out.any() and len(stamps := ticker.quotes.ts):
            moments = times[out]
            bid[out], ask[out] = ticker.bid.sample(moments), ticker.ask.sample(moments)
            quoted[out] = stamps[stamps.searchsorted(moments, "right") - 1]
    then = spot if (quoted == times).all() else market.ticker(contract.product.underlying).spot.sample(quoted)
    then = np.where(np.isnan(then), spot, then)
    return Evidence(_quoted_time_value(contract.strike, bid, ask, spot, then), then, quoted)


def _quoted_time_value(strike: Floats | int, bid: Floats, ask: Floats, spot: Floats, then: Floats) -> Floats:
    intrinsic_then = np.maximum(0, np.where(spot <= strike, then - strike, strike - then))
    value = (bid + ask) / 2 - intrinsic_then
    possible = (bid > 0) & (value > 0) & (value < np.minimum(then, strike))
    return np.where((bid == 0) & (ask <= WORTHLESS_ASK), 0, np.where(possible, value, np.nan))


def _carried(evidence: Evidence, strike: Floats | int, expires: Ns, times: Ints) -> Floats:
    """The spread that the evidence implies, shrunk by the time that has passed since."""
    spread = evidence.value.copy()
    if (priced := spread > 0).any():
        strikes = strike if isinstance(strike, int) else strike[priced]
        spread[priced] = black76.implied_spread(evidence.spot[priced], strikes, spread[priced])
    return spread * np.sqrt(np.maximum(expires - times, 0) / np.maximum(expires - evidence.quoted, 1))


def _volatility(contract: Option, times: Ints, spread: Floats) -> Floats:
    years = np.where(times < contract.expires, (contract.expires - times) / black76.YEAR, np.nan)
    return np.rint(spread / np.sqrt(years) * 100 * ONE / PRECISION) * PRECISION


def _quantised(value: Floats) -> Floats:
    return np.rint(value / PRECISION) * PRECISION
