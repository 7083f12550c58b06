"""The simulated venue. It answers through the same reports and order states as a broker."""

import numpy as np

from kestrel_runtime import bar_stops, gate
from kestrel_runtime.desk import Desk
from kestrel_runtime.events import Report
from kestrel_runtime.market import marks
from kestrel_runtime.market.batch import Ints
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
        closes = desk.market.stops_trading(order.package.legs[0].symbol)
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
        # A TP was resting at its limit all along, though it has had to wait for a quote or leave out a wing.
        has_rested = order.is_resting_tp and (met_at > live_at or package != order.position.package.reverse)
        is_arriving = met_at == desk.now and not (has_rested and self._rules.model != "next-quote")
        if is_arriving and (net := cost.at(desk.now)) <= limit and self._take(order, int(net)):
            return
        if desk.falls(cost, limit - (self._rules.model == "strict-cross")):
            self._take(order, limit)

    def _first_meeting(self, order: Order, live_at: Ns) -> Ns | None:
        """When the order first meets a quote, and so may trade at the quote's price and not its own."""
        desk = self._desk
        if self._met.get(order.id, -1) > live_at:
            return self._met[order.id]
        if self._rules.model == "next-quote" and not desk.market.is_daily(order.package.legs[0].symbol):
            return self._quoted_since(order, live_at + 1)
        if desk.pod.tape.is_streamed:
            return self._first_quoted(order, live_at)
        # A close is priced again at every quote, and would never catch one up if each new price had to wait.
        seen_by = live_at if order.closing is None else order.sent_at
        spot_at = desk.market.ticker(order.package.underlying).priced_at(seen_by)
        every = desk.market.looked_at_every(order.package.legs[0].symbol)
        if (
            every == 0
            or min(desk.market.ticker(leg.symbol).quoted_at(live_at) for leg in order.package.legs) >= spot_at
        ):
            return live_at
        if every is None:
            return self._quoted_since(order, spot_at)
        look = max(live_at, -(-spot_at // every) * every)
        return look if desk.agenda.reached(look) else None

    def _quoted_since(self, order: Order, moment: Ns) -> Ns | None:
        tickers = [self._desk.market.ticker(leg.symbol) for leg in order.package.legs]

        def all_new(_: Ints, *rows: Floats) -> Array:
            stamps = (ticker.quotes.ts.searchsorted(moment) for ticker in tickers)
            return np.all([row >= first for row, first in zip(rows, stamps, strict=True)], axis=0)  # type: ignore[no-any-return]

        if not self._desk.holds(("meets", moment), [ticker.standing for ticker in tickers], all_new):
            return None
        self._met[order.id] = self._desk.now
        return self._desk.now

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
        """Shares without quotes. A bar is known at its end, and an order meets only what came after it."""
        desk, limit, half = self._desk, order.terms.limit, self._rules.spread // 2
        ticker, sign = desk.market.ticker(order.package.underlying), order.package.legs[0].ratio
        is_daily = desk.market.is_daily(ticker.symbol)
        if is_daily and live_at == desk.now and self._meet_a_daily_price(order):
            return
        reaches = np.less if self._rules.model == "strict-cross" else np.less_equal

        def after_order(rows: Ints | int) -> Array:
            start, end = ticker.trades.start[rows], ticker.trades.ts[rows]
            # The order that a bar's close fires arrives a latency into the next bar, and still meets its open.
            grace = np.minimum(SECOND, (end - start) // 10) + 2 * self._rules.latency * is_daily
            return (end > live_at) & (start >= live_at - grace)  # type: ignore[no-any-return]

        def fill_prices(times: Ints, last: Floats) -> Floats:
            bars = ticker.trades
            if not len(bars.ts):
                return np.full(len(times), np.nan)
            rows = np.maximum(bars.ts.searchsorted(times, "right") - 1, 0)
            ends = (bars.ts[rows] == times) & (last > 0) & (times <= closes) & (times > live_at)
            met, opening, closing = ends & after_order(rows), sign * bars.open[rows] + half, sign * last + half
            takes_close = ends & ~met & (closing <= limit) & (is_daily or order.closing is not None)
            takes_open = ((rows == 0) | ~after_order(rows - 1)) & (opening <= limit)
            reached = reaches(sign * (bars.low if sign > 0 else bars.high)[rows] + half, limit)
            return np.select([takes_close, met & takes_open, met & reached], [closing, opening, limit], np.nan)

        # Should the symbol come to be quoted, the order meets its quotes from then on.
        desk.holds("quoted", [ticker.standing], lambda _, rows: ~np.isnan(pick(ticker.quotes.ts, rows)))
        if desk.holds(("bars", live_at), [ticker.last], lambda *columns: ~np.isnan(fill_prices(*columns))):
            now = np.array([desk.now])
            net = int(fill_prices(now, ticker.last.sample(now))[0])
            if not self._is_stopped_first(order, net):
                self._fill_all(order, net)

    def _is_stopped_first(self, order: Order, net: Usd) -> bool:
        """Within one bar: before a RELOAD that rests under the STOP, and before a TP unless it opened past that."""
        desk, bars = self._desk, self._desk.market.ticker(order.package.underlying).trades
        if (
            order.closing is not None
            or not order.position.held
            or not (stop := bar_stops.touched(desk, order.position))
        ):
            return False
        opening = bars.open[bars.ts.searchsorted(desk.now)] - self._rules.spread // 2
        return net <= stop[1] + self._rules.spread if order.is_entry else bool(-opening > order.terms.limit)

    def _meet_a_daily_price(self, order: Order) -> bool:
        """A snapshot, or the open of a daily bar for an order that was waiting for it."""
        desk, sign = self._desk, order.package.legs[0].ratio
        market, ticker = desk.market, desk.market.ticker(order.package.underlying)
        is_in_time = max(order.sent_at, order.amended_at) <= market.session.open + self._rules.latency
        net = sign * ticker.last.at(desk.now) + self._rules.spread // 2
        if fills := (is_in_time or market.is_a_snapshot(ticker.symbol)) and net <= order.terms.limit:
            self._fill_all(order, int(net))
        return fills

    def _fill_all(self, order: Order, net: Usd) -> None:
        gate.fill(self._desk, order, f"sim-{order.filled + 1}", order.terms.qty - order.filled, net, (abs(net),), None)
