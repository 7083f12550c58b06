"""The simulated venue. It answers through the same reports and order states as a broker."""

import numpy as np

from kestrel_runtime import gate
from kestrel_runtime.desk import Desk
from kestrel_runtime.events import Report
from kestrel_runtime.market import marks
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.contracts import stops_trading
from kestrel_runtime.market.curve import Array, Floats
from kestrel_runtime.market.ticker import Quote, pick
from kestrel_runtime.risk.closes import ANY_PRICE
from kestrel_runtime.state.lifecycle import is_final
from kestrel_runtime.state.model import Order
from kestrel_runtime.units import SECOND, Ns, Usd


class SimulatedVenue:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._rules = desk, desk.spec.fills
        self._spent: dict[tuple[str, bool], tuple[Ns, int]] = {}
        """By symbol and side: the quote that was last traded against, and how much of its size is gone."""
        self._met: dict[int, Ns] = {}

    def tend(self, order: Order) -> None:
        desk, latency = self._desk, self._rules.latency
        if is_final(order.status):
            self._met.pop(order.id, None)
            return
        closes = stops_trading(order.package.legs[0].symbol, desk.market.session)
        filled = order.filled
        if order.live_at is not None:
            if order.package.options or desk.market.ticker(order.package.underlying).is_quoted(desk.now):
                self._meet_quotes(order, order.live_at, closes)
            else:
                self._meet_bars(order, order.live_at, closes)
        if order.filled > filled:
            return
        if desk.agenda.reached(closes):
            gate.report(desk, order, Report.EXPIRED)
        elif order.live_at is None:
            if desk.agenda.reached(order.sent_at + latency):
                gate.report(desk, order, Report.ACCEPTED)
        elif order.pending and desk.agenda.reached(order.amended_at + latency):
            gate.report(desk, order, Report.AMENDED)
        elif order.cancelled_at is not None and desk.agenda.reached(order.cancelled_at + latency):
            gate.report(desk, order, Report.CANCELLED)

    def _meet_quotes(self, order: Order, live_at: Ns, closes: Ns) -> None:
        desk, package, limit = self._desk, order.package, order.terms.limit
        met_at = self._first_meeting(order, live_at)
        if met_at is None or desk.now >= closes:
            return
        cost = marks.cost(desk.market, package)
        if met_at == desk.now and (net := cost.at(desk.now)) <= limit and self._take(order, int(net)):
            return
        if desk.falls(cost, limit - (self._rules.model == "strict-cross")):
            self._take(order, limit)

    def _first_meeting(self, order: Order, live_at: Ns) -> Ns | None:
        """When the order first meets a quote, and so may trade at the quote's price and not its own."""
        if self._rules.model != "next-quote":
            return self._first_quoted(order, live_at) if self._desk.pod.tape.is_streamed else live_at
        if self._met.get(order.id, -1) <= live_at:
            tickers = [self._desk.market.ticker(leg.symbol) for leg in order.package.legs]

            def all_new(_: Ints, *rows: Floats) -> Array:
                stamps = (ticker.quotes.ts.searchsorted(live_at, "right") for ticker in tickers)
                return np.all([row >= first for row, first in zip(rows, stamps, strict=True)], axis=0)  # type: ignore[no-any-return]

            if not self._desk.holds(("meets", live_at), [ticker.standing for ticker in tickers], all_new):
                return None
            self._met[order.id] = self._desk.now
        return self._met[order.id]

    def _first_quoted(self, order: Order, live_at: Ns) -> Ns | None:
        """The market was there while the feed was down, so a close that was sent blind gets its price."""
        desk, cost = self._desk, marks.cost(self._desk.market, order.package)
        if order.closing is None or cost.known(live_at) is not None:
            return live_at
        if self._met.get(order.id, -1) < live_at:
            if not desk.falls(cost, ANY_PRICE):
                return None
            self._met[order.id] = desk.now
        return self._met[order.id]

    def _take(self, order: Order, net: Usd) -> bool:
        """Fill as many as the displayed sizes still allow."""
        desk, legs = self._desk, order.package.legs
        quotes = [quote for leg in legs if (quote := desk.market.ticker(leg.symbol).latest(desk.now))]
        sides = [(leg.symbol, leg.ratio > 0) for leg in legs]
        gone = [self._gone(side, quote) for side, quote in zip(sides, quotes, strict=True)]
        qty = order.terms.qty - order.filled
        for leg, quote, spent in zip(legs, quotes, gone, strict=True):
            qty = min(qty, ((quote.ask_size if leg.ratio > 0 else quote.bid_size) - spent) // abs(leg.ratio))
        if qty <= 0:
            return False
        for leg, side, quote, spent in zip(legs, sides, quotes, gone, strict=True):
            self._spent[side] = (quote.ts, spent + qty * abs(leg.ratio))
        quoted = [quote.ask if leg.ratio > 0 else quote.bid for leg, quote in zip(legs, quotes, strict=True)]
        prices = order.package.leg_prices(quoted, net)
        age = desk.now - min(quote.ts for quote in quotes)
        gate.fill(desk, order, f"sim-{order.filled + 1}", qty, net, prices, age)
        return True

    def _gone(self, side: tuple[str, bool], quote: Quote) -> int:
        stamp, spent = self._spent.get(side, (0, 0))
        return spent if stamp == quote.ts else 0

    def _meet_bars(self, order: Order, live_at: Ns, closes: Ns) -> None:
        """Shares without quotes. A bar is known at its end, and only one that began after the order can fill it."""
        desk, limit, half = self._desk, order.terms.limit, self._rules.spread // 2
        ticker, sign = desk.market.ticker(order.package.underlying), order.package.legs[0].ratio
        reaches = np.less if self._rules.model == "strict-cross" else np.less_equal

        def after_order(rows: Ints | int) -> Array:
            start, end = ticker.trades.start[rows], ticker.trades.ts[rows]
            # The order that a bar's close fires arrives a latency into the next bar, and still meets its open.
            return (end > live_at) & (start >= live_at - np.minimum(SECOND, (end - start) // 10))  # type: ignore[no-any-return]

        def fill_prices(times: Ints, last: Floats) -> Floats:
            bars = ticker.trades
            if not len(bars.ts):
                return np.full(len(times), np.nan)
            rows = np.maximum(bars.ts.searchsorted(times, "right") - 1, 0)
            met = (bars.ts[rows] == times) & (last > 0) & (times <= closes) & after_order(rows)
            opening = sign * bars.open[rows] + half
            takes_open = ((rows == 0) | ~after_order(rows - 1)) & (opening <= limit)
            reached = reaches(sign * (bars.low if sign > 0 else bars.high)[rows] + half, limit)
            return np.where(met & takes_open, opening, np.where(met & reached, limit, np.nan))

        # Should the symbol come to be quoted, the order meets its quotes from then on.
        desk.holds("quoted", [ticker.standing], lambda _, rows: ~np.isnan(pick(ticker.quotes.ts, rows)))
        if desk.holds(("bars", live_at), [ticker.last], lambda *columns: ~np.isnan(fill_prices(*columns))):
            now = np.array([desk.now])
            net = int(fill_prices(now, ticker.last.sample(now))[0])
            gate.fill(desk, order, f"sim-{order.filled + 1}", order.terms.qty - order.filled, net, (abs(net),), None)
