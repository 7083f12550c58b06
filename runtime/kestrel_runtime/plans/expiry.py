"""What becomes of a position that is still held at a close. Nothing is guessed."""

import numpy as np

from kestrel_runtime import bar_stops, gate
from kestrel_runtime import events as e
from kestrel_runtime.desk import Desk
from kestrel_runtime.market import calendar, marks
from kestrel_runtime.market.calendar import Session
from kestrel_runtime.market.contracts import Option
from kestrel_runtime.market.curve import Floats, merged
from kestrel_runtime.market.fair import WORTHLESS_ASK
from kestrel_runtime.risk.envelopes import committed
from kestrel_runtime.spec import RUNTIME
from kestrel_runtime.state.account import STARTING
from kestrel_runtime.state.model import Position
from kestrel_runtime.units import CENT, MINUTE, Usd

MOVES = 5
"""Two deviations of what is still to come, in time values at the money."""


def settle_when_due(desk: Desk, position: Position) -> bool:
    contract, package = position.package.contract, position.package
    if not contract or not desk.agenda.reached(contract.last_session.end) or position.orders:
        return False
    if STARTING in desk.pod.blocks:  # the broker may know better what became of it
        return True
    price, cash = _settlement(desk, contract), not contract.product.delivers_shares
    if price is not None and (doubt := _doubt(desk, position, contract, price)):
        desk.emit(
            e.Unsettled(position.id, closing_value(desk, position), committed(position), doubt), position, RUNTIME
        )
        return True
    if price is not None:
        counted = [(each, ratio) for each, ratio in package.options if each.intrinsic(price) >= (1 if cash else CENT)]
        how = "lapsed" if not counted else "settled" if cash else "exercised"
        # A leg less than a cent in the money is not exercised, but that never takes a package outside its payoff.
        net = _inside_payoff(position, sum(ratio * each.intrinsic(price) for each, ratio in counted))
        shares = sum(ratio * (1 if each.right == "C" else -1) for each, ratio in counted) * position.held * 100
        desk.emit(_settled(position, how, price, net), position, RUNTIME)
        if desk.spec.account and shares and not cash:
            deliver(desk, position, shares, price)
        return True
    value = closing_value(desk, position)
    if (
        not contract.product.cash_settled
        and desk.market.session == contract.last_session
        and _is_worthless(desk, position)
    ):
        desk.emit(_settled(position, "lapsed", None, _inside_payoff(position, 0)), position, RUNTIME)
    else:
        reason = f"the tape has no settlement value for {package.underlying} on {contract.expiry}"
        desk.emit(e.Unsettled(position.id, value, committed(position), reason), position, RUNTIME)
    return True


def deliver(desk: Desk, origin: Position, shares: int, price: Usd) -> None:
    """Shares stand outside every budget, so their Book waits for its owner."""
    number = len(desk.pod.positions) + 1
    desk.emit(e.LeftBehind(number, origin.id, origin.package.underlying, shares, shares * price), origin, RUNTIME)
    reason = f"it now holds {shares:,} {origin.package.underlying} shares with no exit, and its Book is paused"
    gate.flag(desk, desk.pod.positions[number], "delivered", reason)
    desk.emit(e.Paused(), origin.plan.book, RUNTIME)


def warn_of_assignment(desk: Desk, position: Position) -> None:
    """A short call that is in the money is often assigned on the night before its shares go ex-dividend."""
    if not desk.spec.ex_dividend or "ex_dividend" in position.flags:
        return
    symbol, tomorrow = position.package.underlying, calendar.sessions_later(desk.market.session.day, 1).day
    shorts = [
        each for each, ratio in position.package.options if ratio < 0 and each.right == "C" and each.expiry >= tomorrow
    ]
    if shorts and (symbol, tomorrow) in desk.spec.ex_dividend:
        strike = min(each.strike for each in shorts)
        if desk.holds("ex-dividend", [desk.market.ticker(symbol).spot], lambda _, spot: spot > strike):
            gate.flag(
                desk, position, "ex_dividend", f"a short call is in the money, and {symbol} goes ex-dividend next"
            )


def mark(desk: Desk, position: Position) -> None:
    """Carry a position over the close, with what its trailing exits have seen."""
    market, round, size = desk.market, position.round, position.held * position.package.multiplier
    fair, value = marks.mark(market, position.package, "fair"), closing_value(desk, position)
    since, last = position.opened_at or 0, fair.last_known(desk.now)
    seen = [fair.between(since, desk.now)[1], np.array([fair.at(since)]), bar_stops.highs(desk, position)]
    best = _extreme(np.fmax, position.best, np.concatenate(seen))
    rows = market.signal(position.plan.signal).rows
    spots = rows.spot[rows.ts >= (round.filled_at or 0)]
    peak, trough = _extreme(np.fmax, round.peak, spots), _extreme(np.fmin, round.trough, spots)
    desk.emit(
        e.Marked(
            position.id,
            value,
            value if last is None else last * size,
            best,
            peak,
            trough,
            _is_worthless(desk, position),
        ),
        position,
        RUNTIME,
    )


def closing_value(desk: Desk, position: Position) -> Usd:
    """What it could be closed for at each leg's last sane quote; without one, its last such value or its worst."""
    package, size = position.package, position.held * position.package.multiplier
    net = 0
    for leg in package.legs:
        price = marks.side(desk.market, leg.symbol, "bid" if leg.ratio > 0 else "ask").last_known(desk.now)
        if price is None:
            return (package.payoff_range[0] or 0) * size if position.value is None else position.value
        net += leg.ratio * price
    return _inside_payoff(position, net) * size


def _settled(position: Position, how: str, against: Usd | None, net: Usd) -> e.Settled:
    return e.Settled(position.id, how, against, net, net * position.held * position.package.multiplier)


def _is_worthless(desk: Desk, position: Position) -> bool:
    """Whether it would close for nothing, and its last sane quotes offered every leg for a few cents."""
    asks = [marks.side(desk.market, leg.symbol, "ask").last_known(desk.now) for leg in position.package.legs]
    return closing_value(desk, position) == 0 and all(ask is not None and ask <= WORTHLESS_ASK for ask in asks)


def _settlement(desk: Desk, contract: Option) -> Usd | None:
    symbol, day = contract.product.underlying, contract.last_session
    given = desk.pod.tape.settlement.get((contract.root, contract.expiry_day))
    if given is not None or contract.product.morning_settled or desk.market.session != day:
        return given
    return _closing_price(desk, symbol, day, contract.product.cash_settled)


def _doubt(desk: Desk, position: Position, contract: Option, price: Usd) -> str | None:
    """Expiring options that still hold time value show that a day's snapshot was taken well before the close."""
    market, symbol = desk.market, contract.product.underlying
    chain, is_given = (
        market.chains(contract.root).get(contract.expiry),
        (contract.root, contract.expiry_day) in desk.pod.tape.settlement,
    )
    if is_given or not chain or not market.is_a_snapshot(symbol) or not (strikes := chain.paired(desk.now)):
        return None
    nearest = min(strikes, key=lambda each: abs(each - price))
    left = min(market.ticker(chain.option(right, nearest).symbol).bid.last_known(desk.now) or 0 for right in "CP")
    low, high = price - MOVES * left, price + MOVES * left
    prices = [low, high, *(each.strike for each, _ in position.package.options if low < each.strike < high)]
    if left <= 2 * contract.product.ticks[0] or len(set(map(position.package.payoff, prices))) == 1:
        return None
    hint = f"Add settle = {{ {contract.expiry_day} = ... }} to its [[tape]]"
    return f"the snapshot of {contract.expiry_day} was taken too long before the close to settle it. {hint}"


def _closing_price(desk: Desk, symbol: str, day: Session, is_index: bool) -> Usd | None:
    """An index's official value comes out after the close. A share's is its last price in the final minute."""
    after, through = (day.close, day.end) if is_index else (day.close - MINUTE - 1, day.close)
    after, through = (day.open, day.close) if desk.market.is_daily(symbol) else (after, through)
    ticker = desk.market.ticker(symbol)
    stamps = merged([ticker.quotes.ts, ticker.trades.ts])
    return _last(ticker.spot.sample(stamps[(stamps > after) & (stamps <= through)]))


def _inside_payoff(position: Position, net: Usd) -> Usd:
    least, most = position.package.payoff_range
    net = net if least is None else max(net, least)
    return net if most is None else min(net, most)


def _last(values: Floats) -> Usd | None:
    known = values[~np.isnan(values)]
    return int(known[-1]) if len(known) else None


def _extreme(pick: np.ufunc, earlier: Usd | None, values: Floats) -> Usd | None:
    return _last(pick.accumulate(np.append(np.nan if earlier is None else earlier, values)))
