"""Fair value: Black-76 at the expiry's own forward, with the volatility that sane out-of-the-money quotes imply."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from kestrel_runtime.base.units import CENT, ONE, Micro, Ns, Usd
from kestrel_runtime.market import black76, forwards
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.chain import Chain
from kestrel_runtime.market.contracts import Option, option, underlying
from kestrel_runtime.market.curve import Array, Curve, Floats
from kestrel_runtime.market.market import Market

WORTHLESS_ASK = 5 * CENT
PRECISION = 100  # a hundredth of a cent
SMILES_KEPT = 32
OUT_OF_STEP = 0.0005
"""Of spot. An in-the-money quote that is further from fair than this is itself at fault."""


@frozen
class Receipt:
    """Where a fair value came from."""

    value: Usd
    spot: Usd
    volatility: Micro
    """In percent a year."""
    quotes: tuple[str, ...]
    forward: Usd | None = None


class Evidence(NamedTuple):
    """The sane out-of-the-money quote at a strike: its time value, and the forward and moment that go with it."""

    value: Floats
    forward: Floats
    quoted: Ints


class Smile(NamedTuple):
    """The strikes that have their own evidence at one moment."""

    strikes: Floats
    fair: dict[str, Floats]
    """By right."""
    call_delta: Floats
    forward: float
    spread: Floats


NO_SMILE = Smile(np.empty(0), dict.fromkeys("CP", np.empty(0)), np.empty(0), np.nan, np.empty(0))


def fair(market: Market, symbol: str) -> Curve:
    spot = market.ticker(underlying(symbol)).spot
    if not (contract := option(symbol)):
        return spot

    def value(times: Ints, forward: Floats, spot: Floats, *_: Floats) -> Floats:
        discount = forwards.discounts(market, contract, times)
        time_value = _quantised(discount * _time_value(market, contract, times, forward))
        held = np.rint(discount * intrinsic(contract, forward)) + time_value
        if not forwards.has_carry(market, contract):
            held = _inside_its_quote(market, contract, times, held, spot)
        return _held_or_exercised(contract, held, spot)

    return market.curve(("fair", symbol), value, lambda: _inputs(market, contract))


def _inside_its_quote(market: Market, contract: Option, times: Ints, value: Floats, spot: Floats) -> Floats:
    """On its last day the forward is spot, which may be a little out of step with the options."""
    if not np.count_nonzero(is_in := ((exercised := intrinsic(contract, spot)) > 0) & (times < contract.expires)):
        return value
    own = market.ticker(contract.symbol)
    bid, ask = own.bid.sample(times), own.ask.sample(times)
    inside = np.clip(value, bid, ask)
    if not np.count_nonzero(
        is_off := is_in & (bid > 0) & (inside != value) & (abs(inside - value) <= spot * OUT_OF_STEP)
    ):
        return value
    is_current = market.ticker(contract.product.underlying).spot.sample(own.stamps(times)) == spot
    return np.where(is_off & is_current, np.maximum(inside, exercised), value)


def implied_spread(market: Market, contract: Option) -> Curve:
    """The one that gives its fair value: 0 where that has no time value."""

    def value(times: Ints, forward: Floats, *_: Floats) -> Floats:
        found, known = np.full(len(times), np.nan), ~np.isnan(forward)
        found[known] = _spread(market, contract, times[known], forward[known])[0]
        if (rest := known & np.isnan(found)).any():
            found[rest] = np.where(_time_value(market, contract, times[rest], forward[rest]) == 0, 0, np.nan)
        return found

    return market.curve(("spread", *contract.pair), value, lambda: _inputs(market, contract))


def _inputs(market: Market, contract: Option) -> list[Curve]:
    spot = market.ticker(contract.product.underlying).spot
    return [forwards.forward(market, contract), spot, *(market.ticker(each).sane_row for each in contract.pair)]


def intrinsic(contract: Option, spot: Floats) -> Floats:
    return np.maximum(0, spot - contract.strike if contract.right == "C" else contract.strike - spot)


def exercise_value(market: Market, contract: Option) -> Curve:
    spot = market.ticker(contract.product.underlying).spot
    return market.curve(("intrinsic", contract.symbol), lambda _, spot: intrinsic(contract, spot), lambda: [spot])


def least(market: Market, contract: Option) -> Curve:
    """What it is worth whatever happens: its exercise value, or if it is European, the discounted forward's."""
    if contract.product.delivers_shares or not forwards.has_carry(market, contract):
        return exercise_value(market, contract)
    spot = market.ticker(contract.product.underlying).spot

    def value(times: Ints, forward: Floats, discount: Floats, spot: Floats) -> Floats:
        most_carry = contract.strike * forwards.RATES[1] * (contract.expires - times) / black76.YEAR
        unsure = np.maximum(0, intrinsic(contract, spot) - most_carry) * (
            0 if contract.product.underlying == "VIX" else 1
        )
        return np.floor(np.where(np.isnan(forward), unsure, discount * intrinsic(contract, forward)))

    def inputs() -> list[Curve]:
        return [forwards.implied_forward(market, contract), forwards.discount(market, contract), spot]

    return market.curve(("least", contract.symbol), value, inputs)


def _held_or_exercised(contract: Option, held: Floats, spot: Floats) -> Floats:
    return np.maximum(held, intrinsic(contract, spot)) if contract.product.delivers_shares else held


def receipt(market: Market, contract: Option, moment: Ns) -> Receipt | None:
    curve = fair(market, contract.symbol)
    if (value := curve.known(moment)) is None:
        return None
    times = curve.between(-1, moment)[0][-1:]
    forward, spot = forwards.forward(market, contract).sample(times), market.ticker(contract.product.underlying).spot
    spread, *sources = _spread(market, contract, times, forward)
    strikes = sorted({int(source[0]) for source in sources if not np.isnan(source[0])})
    quotes = tuple(evolve(contract, right="C" if each >= forward[0] else "P", strike=each).symbol for each in strikes)
    volatility = int(np.nan_to_num(_volatility(contract, times, spread)[0]))
    return Receipt(value, int(spot.sample(times)[0]), volatility, quotes, int(forward[0]))


def at_the_money_volatility(market: Market, chain: Chain, times: Ints) -> Floats:
    """In millionths of a percent."""
    found = np.full(len(times), np.nan)
    for here, contract, forward in _at_the_money(market, chain, times):
        found[here] = _volatility(contract, times[here], _spread(market, contract, times[here], forward)[0])
    return np.where(found > 0, found, np.nan)


def straddle(market: Market, chain: Chain, times: Ints) -> Floats:
    """Unknown where the nearest strike is so far off that most of the price is intrinsic."""
    found = np.full(len(times), np.nan)
    for here, call, forward in _at_the_money(market, chain, times):
        price = sum(fair(market, evolve(call, right=right).symbol).sample(times[here]) for right in "CP")
        found[here] = np.where(np.abs(forward - call.strike) > np.maximum(forward / 100, price / 2), np.nan, price)
    return found


def _at_the_money(market: Market, chain: Chain, times: Ints) -> Iterator[tuple[Array, Option, Floats]]:
    """For each listed strike that is at some time nearest to the forward: when, its call, and the forward."""
    forward = forwards.forward(market, chain.option("C", 0)).sample(times)
    strikes, distance = np.full(len(times), np.nan), np.full(len(times), np.inf)
    for strike, seen in sorted(each for right in "CP" for each in np.transpose(chain.side(right)[:2]).tolist()):
        nearer = (times >= seen) & (np.abs(forward - strike) < distance)
        strikes[nearer], distance[nearer] = strike, np.abs(forward - strike)[nearer]
    for strike in np.unique(strikes[~np.isnan(strikes)]).tolist():
        here = strikes == strike
        yield here, chain.option("C", int(strike)), forward[here]


def volatility_at(market: Market, chain: Chain, moment: Ns, delta: Micro) -> float:
    """Between the two strikes that are on either side of that delta, which is below zero for a put."""
    own = smile(market, chain, moment)
    deltas, spreads = own.call_delta[own.spread > 0], own.spread[own.spread > 0]
    if not len(order := deltas.argsort(kind="stable")):
        return np.nan
    spread = np.interp([delta % (100 * ONE)], deltas[order], spreads[order], np.nan, np.nan)
    return float(_volatility(chain.option("C", 0), np.array([moment]), spread)[0])


def expected_move(market: Market, chain: Chain, times: Ints) -> Floats:
    """One standard deviation of the price at expiry."""
    years = np.maximum(chain.option("C", 0).expires - times, 0) / black76.YEAR
    share = at_the_money_volatility(market, chain, times) / (100 * ONE) * np.sqrt(years)
    return _quantised(market.ticker(chain.underlying).spot.sample(times) * share)


def smile(market: Market, chain: Chain, moment: Ns) -> Smile:
    """Books and variants mostly ask for the same few."""
    recent = market.shared(("smiles", chain.root, chain.expiry), dict[tuple[Ns, Ns], Smile])
    if (key := (moment, market.horizon.through)) not in recent:
        if len(recent) >= SMILES_KEPT:
            del recent[next(iter(recent))]
        recent[key] = _smile(market, chain, moment)
    return recent[key]


def _smile(market: Market, chain: Chain, moment: Ns) -> Smile:
    history = forwards.forward(market, any_one := chain.option("C", 0))
    if not (forward := history.known(moment)):
        return NO_SMILE
    puts, calls = chain.listed("P", moment), chain.listed("C", moment)
    out = {"P": puts[puts < forward], "C": calls[calls >= forward]}
    quoted, bid, ask, is_sane = market.quotes(chain, out, moment)
    if not is_sane.any():
        return NO_SMILE
    rows = np.array([np.concatenate([*out.values()]), bid, np.where(ask > 0, ask, np.nan), history.sample(quoted)])
    (strikes, bid, ask, then), quoted = rows.compress(is_sane, axis=1), quoted[is_sane]
    now, discount = np.full(len(quoted), float(forward)), forwards.discounts(market, any_one, np.array([moment]))
    then = np.where(then > 0, then, now)
    evidence = Evidence(_quoted_time_value(strikes, bid, ask, now, then, discount), then, quoted)
    spread = _carried(evidence, strikes, any_one.expires, np.full(len(quoted), moment))
    known, value = ~np.isnan(spread), _quantised(discount * black76.time_value(now, strikes, spread))
    inside = {"C": np.maximum(0, now - strikes), "P": np.maximum(0, strikes - now)}
    values = {right: (value + discount * each)[known] for right, each in inside.items()}
    deltas = np.rint(black76.call_delta(now, strikes, spread) * 100 * ONE)
    return Smile(strikes[known], values, deltas[known], forward, spread[known])


def _time_value(market: Market, contract: Option, times: Ints, forward: Floats) -> Floats:
    own = _evidence(market, contract, times, forward)
    # A quote made at this very moment implies the volatility that gives it back, so there is nothing to solve.
    value = np.where(own.quoted == times, own.value, np.nan)
    if np.count_nonzero(rest := np.isnan(value)):
        value[rest] = _unquoted_time_value(market, contract, times[rest], forward[rest])
    return np.where(times >= contract.expires, 0, value)


def _unquoted_time_value(market: Market, contract: Option, times: Ints, forward: Floats) -> Floats:
    value = np.full(len(times), np.nan)
    if (known := ~np.isnan(forward)).any():
        spread = _spread(market, contract, times[known], forward[known])[0]
        value[known] = black76.time_value(forward[known], contract.strike, spread)
    if (rest := np.isnan(value)).any():
        other = market.ticker(contract.pair[contract.right == "C"])
        is_trifling = 100 * other.ask.sample(times[rest]) <= intrinsic(contract, forward[rest])
        value[rest] = np.where(is_trifling & (other.bid.sample(times[rest]) == 0), 0, np.nan)
    return value


def _spread(market: Market, contract: Option, times: Ints, forward: Floats) -> tuple[Floats, Floats, Floats]:
    """The strike's own implied spread, or one read between its nearest quoted neighbours; and the strikes used."""
    strike = contract.strike
    own = _carried(_evidence(market, contract, times, forward), strike, contract.expires, times)
    missing = np.isnan(own)
    if not missing.any():
        return own, np.full(len(times), float(strike)), np.full(len(times), np.nan)
    listed = {each for right in "CP" for each in market.chains.of(contract).strikes(right)}
    near = sorted(each for each in listed if abs(each - strike) <= max(strike // 50, 5 * ONE // 2))
    sides = []
    for neighbours in ([each for each in reversed(near) if each < strike], [each for each in near if each > strike]):
        spread, at = np.full(len(times), np.nan), np.full(len(times), np.nan)
        for each in neighbours:
            if (open_ := missing & np.isnan(spread)).any():
                evidence = _evidence(market, evolve(contract, strike=each), times[open_], forward[open_])
                found = _carried(evidence, each, contract.expires, times[open_])
                spread[open_], at[open_] = np.where(found > 0, found, np.nan), np.where(found > 0, each, np.nan)
        sides.append((spread, at))
    (below, low), (above, high) = sides
    between = below + (above - below) * (strike - low) / (high - low)
    read = np.where(np.isnan(between), np.fmax(below, above), between)
    return np.where(missing, read, own), np.where(missing, low, strike), high


def _evidence(market: Market, contract: Option, times: Ints, forward: Floats) -> Evidence:
    bid, ask, quoted = np.full(len(times), np.nan), np.full(len(times), np.nan), times.copy()
    for symbol, out in zip(contract.pair, (forward <= contract.strike, forward > contract.strike), strict=True):
        if np.count_nonzero(out) and len((ticker := market.ticker(symbol)).quotes.ts):
            moments = times[out]
            bid[out], ask[out], quoted[out] = (
                ticker.bid.sample(moments),
                ticker.ask.sample(moments),
                ticker.stamps(moments),
            )
    then = forward
    if np.count_nonzero(quoted != times):
        then = forwards.forward(market, contract).sample(quoted)
        then = np.where(np.isnan(then), forward, then)
    value = _quoted_time_value(contract.strike, bid, ask, forward, then, forwards.discounts(market, contract, times))
    return Evidence(value, then, quoted)


def _quoted_time_value(
    strike: Floats | int, bid: Floats, ask: Floats, forward: Floats, then: Floats, discount: Floats | float
) -> Floats:
    intrinsic_then = np.maximum(0, np.where(forward <= strike, then - strike, strike - then))
    value = (bid + ask) / 2 / discount - intrinsic_then
    possible = (bid > 0) & (value > 0) & (value < np.minimum(then, strike))
    return np.where((bid == 0) & (ask <= WORTHLESS_ASK), 0, np.where(possible, value, np.nan))


def _carried(evidence: Evidence, strike: Floats | int, expires: Ns, times: Ints) -> Floats:
    """The spread that the evidence implies, shrunk by the time that has passed since."""
    spread = evidence.value.copy()
    if (priced := spread > 0).any():
        strikes = strike if isinstance(strike, int) else strike[priced]
        spread[priced] = black76.implied_spread(evidence.forward[priced], strikes, spread[priced])
    return spread * np.sqrt(np.maximum(expires - times, 0) / np.maximum(expires - evidence.quoted, 1))


def _volatility(contract: Option, times: Ints, spread: Floats) -> Floats:
    years = np.where(times < contract.expires, (contract.expires - times) / black76.YEAR, np.nan)
    return np.rint(spread / np.sqrt(years) * 100 * ONE / PRECISION) * PRECISION


def _quantised(value: Floats) -> Floats:
    return np.rint(value / PRECISION) * PRECISION
