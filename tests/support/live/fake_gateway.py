"""An IB Gateway on loopback, in front of an Exchange. It speaks version 178 of the wire protocol."""

import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from socketserver import StreamRequestHandler, ThreadingTCPServer

from tests.support.live.exchange import Refused

STATUS = {
    "working": "Submitted",
    "filled": "Filled",
    "cancelled": "Cancelled",
    "expired": "Cancelled",
    "rejected": "Cancelled",
    "held": "Inactive",
}
INDEXES, MORNING = {"SPXW": "SPX", "SPX": "SPX"}, ("SPX",)


def blank(count):
    return [""] * count


class FakeGateway:
    def __init__(self, exchange, account="DU1234567"):
        self.exchange, self.account, self.clients = exchange, account, []
        self.symbols, self.numbers, self.placed, self.corrections = [], {}, [], {}
        self.next_id, self.connections, self.most_subscribed = 1, 0, 0
        self.currency, self.combo_delay = ("USD", 1), 0
        """The base currency, and what a dollar is worth in it."""

    @property
    def subscribed(self):
        return {symbol for client in self.clients for symbol in list(client.lines.values()) if len(symbol) > 15}

    def contract(self, symbol):
        """conId, symbol, type, expiry, strike, right, multiplier, exchange, currency, local symbol and class."""
        self.symbols += [symbol] * (symbol not in self.symbols)
        number, root = self.symbols.index(symbol) + 1000, symbol[:-15]
        if not root:
            return [
                number,
                symbol,
                "IND" if symbol in INDEXES else "STK",
                "",
                0,
                "",
                "",
                "SMART",
                "USD",
                symbol,
                symbol,
            ]
        last = date.fromisoformat(f"20{symbol[-15:-9]}") - timedelta(root in MORNING)  # its last trading day
        terms = [f"{last:%Y%m%d}", int(symbol[-8:]) / 1000, symbol[-9]]
        return [number, INDEXES.get(root, root), "OPT", *terms, 100, "SMART", "USD", f"{root:6}{symbol[-15:]}", root]

    def terms(self, ticket):
        (symbol, ratio), *others = ticket.legs.items()
        contract = (
            [28812380, "SPY", "BAG", "", 0, "", "", "SMART", "USD", "", "COMB"] if others else self.contract(symbol)
        )
        sign = 1 if others else ratio
        order = ["BUY" if sign > 0 else "SELL", ticket.qty, "LMT", ticket.limit * sign, "", "DAY", "", self.account]
        return [*contract, *order, "", 0, ticket.name]

    def combo(self, ticket):
        """IBKR puts the legs in the order of their conIds."""
        legs = ((self.contract(s)[0], abs(ratio), "BUY" if ratio > 0 else "SELL") for s, ratio in ticket.legs.items())
        return sorted(legs) if len(ticket.legs) > 1 else []

    def executions(self, ticket, request=-1, only=slice(None)):
        for number, (qty, prices, ts) in list(enumerate(ticket.fills, 1))[only]:
            when = f"{datetime.fromtimestamp(ts // 10**9, UTC):%Y%m%d %H:%M:%S} UTC"
            rows = [(self.contract(s), r * qty, p) for (s, r), p in zip(ticket.legs.items(), prices, strict=True)]
            rows += [(self.terms(ticket)[:11], qty, ticket.limit)] * (len(rows) > 1)
            for leg, (contract, signed, price) in enumerate(rows, 1):
                for version, paid in enumerate([price, *self.corrections.get((ticket.number, number), ())], 1):
                    name = (
                        f"0001.{ticket.number:04}.{leg:02}.{version:02}.{number:02}"
                        if len(rows) > 1
                        else f"0001.{ticket.number:04}.{number:02}.{version:02}"
                    )
                    trade = [name, when, self.account, "CBOE", "BOT" if signed > 0 else "SLD", abs(signed), paid]
                    whose = [9000 + ticket.number, 17, int(ticket.is_forced), ticket.filled, paid, ticket.name]
                    yield [11, request, self.numbers.get(ticket.number, 0), *contract, *trade, *whose, *blank(5)]

    def announce(self, code):
        for client in self.clients:
            client.send(4, 2, -1, code, "Connectivity", "")

    def cut(self):
        for client in list(self.clients):
            with suppress(OSError):
                client.connection.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def serving(self):
        with ThreadingTCPServer(("127.0.0.1", 0), type("Client", (Client,), {"gateway": self})) as server:
            server.daemon_threads, self.port = True, server.server_address[1]
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()
                self.cut()


class Client(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.exchange, self.lines, self.writing = self.gateway.exchange, {}, threading.Lock()
        self.gateway.clients.append(self)
        with suppress(OSError, struct.error):
            assert self.rfile.read(4) == b"API\0"
            self.read()
            self.send(178, "20250314 10:00:00 EST")
            while fields := self.read():
                with self.exchange.lock:
                    getattr(self, f"on_{fields[0]}", lambda _: None)(fields)
        self.gateway.clients.remove(self)
        self.lines = {}
        with suppress(ValueError):
            self.exchange.listeners.remove(self.hear)

    def read(self):
        return self.rfile.read(struct.unpack(">I", self.rfile.read(4))[0]).decode().split("\0")

    def send(self, *fields):
        text = "".join(f"{each}\0" for each in fields).encode()
        with self.writing, suppress(OSError, ValueError):
            self.wfile.write(struct.pack(">I", len(text)) + text)

    def status(self, ticket):
        number, counts = self.gateway.numbers.get(ticket.number, 0), [ticket.filled, ticket.qty - ticket.filled]
        self.send(3, number, STATUS[ticket.state], *counts, 0, 9000 + ticket.number, 0, 0, 17, "", 0)

    def open_order(self, ticket):
        head = [5, self.gateway.numbers[ticket.number], *self.gateway.terms(ticket), 17, 9000 + ticket.number]
        legs = [[*each, "SMART", 0, 0, "", -1] for each in self.gateway.combo(ticket)]
        middle = [
            *blank(8 + 29 + 7),
            len(legs),
            *(field for leg in legs for field in leg),
            0,
            0,
            *blank(8),
            0,
            "",
            "",
            0,
        ]
        is_doomed = ticket.state == "rejected"  # it is acknowledged first, and the error follows
        self.send(*head, *middle, "PreSubmitted" if is_doomed else STATUS[ticket.state], *blank(16), 0, *blank(24))
        if is_doomed:
            self.send(4, 2, head[1], 201, f"Order rejected - reason:{ticket.reason}", "")
        self.status(ticket)

    def hear(self, ticket, what):
        if what == "fill":
            for execution in self.gateway.executions(ticket, only=slice(-1, None)):
                self.send(*execution)
        if what not in ("new", "rejected") and not ticket.is_forced:
            self.status(ticket)
        if what == "cancelled":
            self.send(4, 2, self.gateway.numbers[ticket.number], 202, f"Order Canceled - reason:{ticket.reason}", "")

    def ticket(self, number):
        return next(
            (
                x
                for x in reversed(self.exchange.tickets)
                if self.gateway.numbers.get(x.number) == int(number) and x.state in ("working", "held")
            ),
            None,
        )

    def on_71(self, fields):
        self.send(15, 1, self.gateway.account)
        self.send(9, 1, self.gateway.next_id)
        self.send(4, 2, -1, 2104, "Market data farm connection is OK", "")
        if fields[2] == "17":
            self.exchange.is_one_sided = True
            self.exchange.listeners.append(self.hear)
        else:
            threading.Thread(target=self.push, daemon=True).start()

    def on_61(self, fields):
        if not self.exchange.has("no_positions"):
            for symbol, qty in list(self.exchange.positions.items()):
                self.send(61, 3, self.gateway.account, *self.gateway.contract(symbol), qty, 1.0)
            self.send(62, 1)

    def on_5(self, fields):
        for ticket in self.exchange.tickets:
            if ticket.state in ("working", "held"):
                self.open_order(ticket)
        self.send(53, 1)

    def on_99(self, fields):
        for ticket in (each for each in self.exchange.tickets if each.state not in ("working", "held")):
            terms = self.gateway.terms(ticket)
            terms[12] = ticket.qty - ticket.filled
            middle = [*blank(7 + 23 + 5), 0, 0, 0, *blank(7), 0, "", "", STATUS[ticket.state], "", "", 0]
            self.send(101, *terms, 9000 + ticket.number, *middle, *blank(6), ticket.filled, *blank(13))
        self.send(102)

    def on_6(self, fields):
        base, rate = self.gateway.currency
        self.send(6, 2, "AvailableFunds", self.exchange.buying_power * rate, base, self.gateway.account)
        for currency, worth in {"BASE": 1, base: 1, "USD": rate}.items():
            self.send(6, 2, "ExchangeRate", worth, currency, self.gateway.account)
        self.send(54, 1, self.gateway.account)

    def on_49(self, fields):
        self.send(49, 1, self.exchange.now() // 10**9)

    def on_62(self, fields):
        self.send(64, 1, fields[2])

    def on_7(self, fields):
        for ticket in [] if self.exchange.has("late_executions") else self.exchange.tickets:
            for execution in self.gateway.executions(ticket, fields[2]):
                self.send(*execution)
        self.send(55, 1, fields[2])

    def on_3(self, fields):
        gateway, number, sign = self.gateway, int(fields[1]), 1 if fields[16] == "BUY" else -1
        gateway.placed.append((fields[4], fields[16], int(float(fields[17])), float(fields[19])))
        rows = (
            [fields[36 + 8 * each :][:3] for each in range(int(fields[35]))]
            if fields[4] == "BAG"
            else [(fields[2], 1, "BUY")]
        )
        legs = {
            gateway.symbols[int(x) - 1000]: sign * int(ratio) * (1 if side == "BUY" else -1) for x, ratio, side in rows
        }
        terms, gateway.next_id = (int(float(fields[17])), sign * float(fields[19])), max(gateway.next_id, number + 1)
        try:
            ticket, given = self.ticket(number), [(int(x), int(ratio), side) for x, ratio, side in rows]
            if ticket and fields[4] == "BAG" and (given, fields[13]) != (gateway.combo(ticket), "COMB"):
                self.send(4, 2, number, 105, "Order being modified does not match original order.", "")
                return
            if ticket:
                self.exchange.amend(ticket, *terms)
            elif self.exchange.has("lose_order"):
                return
            else:
                gateway.numbers[len(self.exchange.tickets) + 1] = number
                ticket = self.exchange.place(fields[26], legs, *terms)
        except Refused as why:
            self.send(4, 2, number, 110 if ticket else 201, why, "")
            return
        if self.exchange.has("notice"):
            self.send(4, 2, number, 10349, "Order TIF was set to DAY based on order preset.", "")
        if fields[4] == "BAG" and gateway.combo_delay:
            threading.Timer(gateway.combo_delay, self.open_order, [ticket]).start()
        elif self.exchange.has("lose_answer"):
            self.connection.shutdown(socket.SHUT_RDWR)
        else:
            self.open_order(ticket)

    def on_4(self, fields):
        if (ticket := self.ticket(fields[2])) and not self.exchange.faults["ignore_cancel"]:
            ticket.state = "working"
            self.exchange.cancel(ticket)
        else:
            self.send(4, 2, fields[2], 10148, "It cannot be cancelled in its state", "")

    def on_9(self, fields):
        _, _, request, _, symbol, kind, expiry, strike, right, *_ = fields
        root = fields[14]
        for name in list(self.exchange.quotes):
            c = self.gateway.contract(name)
            if (
                c[1:4] == [symbol, kind, expiry]
                and float(strike) in (0, c[4])
                and right in ("", c[5])
                and root in ("", c[10])
            ):
                self.send(10, request, *c[1:6], *c[7:10], "", c[10], c[0], 0.01, c[6], *blank(15), 0, *blank(9))
        self.send(52, 1, request)

    def on_78(self, fields):
        listed = [c for c in map(self.gateway.contract, list(self.exchange.quotes)) if c[1:3] == [fields[2], "OPT"]]
        for root in {c[10] for c in listed}:
            expiries = sorted({c[3] for c in listed if c[10] == root})
            self.send(75, fields[1], "SMART", fields[5], root, 100, len(expiries), *expiries, 0)
        self.send(76, fields[1])

    def on_20(self, fields):
        bars = [
            (ts // 10**9, *[price] * 4, 100, price, 3)
            for symbol, ts, price in self.exchange.adjusted_bars()  # as bars of trades always are
            if symbol == fields[3]
        ]
        self.send(17, fields[1], "", "", len(bars), *(field for bar in bars for field in bar))

    def on_1(self, fields):
        if self.exchange.faults["not_subscribed"]:
            self.send(4, 2, fields[2], 10168, "Requested market data is not subscribed.", "")
            return
        self.gateway.connections += not self.lines
        self.lines[fields[2]] = self.gateway.symbols[int(fields[3]) - 1000]
        self.gateway.most_subscribed = max(self.gateway.most_subscribed, len(self.lines))

    def on_2(self, fields):
        self.lines.pop(fields[2], None)

    def push(self):
        """A line begins with the quote that stands. After that only changes come, and shares' trades."""
        known = {}
        while self in self.gateway.clients:
            time.sleep(0.02)
            if self.lines and self.exchange.has("cut_feed"):
                self.send(4, 2, -1, 1101, "Connectivity restored, data lost", "")
                self.lines = {}
            for request, symbol in [] if self.exchange.faults["silence"] else list(self.lines.items()):
                if symbol in self.exchange.quiet:
                    continue
                bid, ask = self.exchange.quotes[symbol]
                changes = [(1, bid or -1), (2, ask)] * (known.get(request) != (bid, ask))
                known[request] = bid, ask
                for kind, price in changes + [(4, bid), (66, 1.0)] * (len(symbol) < 15):
                    self.send(1, 6, request, kind, price, 50, 0)
