"""Fold a Bus into a Result."""

from collections import defaultdict
from collections.abc import Iterable

from attrs import define, field

from kestrel.results import result as r
from kestrel.results.out_of_budget import Budgets
from kestrel.results.turn_summary import TurnSummary
from kestrel_runtime.base.units import ONE, SECOND, Ns, Usd, decimal, dollars, premium
from kestrel_runtime.bus import events as e
from kestrel_runtime.bus.events import Purpose
from kestrel_runtime.market import calendar
from kestrel_runtime.market.package import Package
from kestrel_runtime.market.splits import undeclared
from kestrel_runtime.oversight.alerts import alert, overrun
from kestrel_runtime.state.apply_account import UNCANCELLED


@define
class _Trade:
    """A position and the legs that it left behind."""

    book: str
    plan: str
    package: Package
    entered: Ns = 0
    exited: Ns = 0
    bought: int = 0
    closed: int = 0
    exits: int = 0
    paid: Usd = 0
    received: Usd = 0
    cash: Usd = 0
    fees: Usd = 0
    reasons: dict[str, None] = field(factory=dict)


@define
class _Held:
    trade: _Trade
    package: Package
    qty: int = 0
    value: Usd = 0
    unsettled: str | None = None
    worthless: bool = False
    marked: bool = False

    @property
    def is_whole(self) -> bool:
        return self.package is self.trade.package


class Summary:
    def __init__(self, header: e.RunStarted, notes: Iterable[str] = ()) -> None:
        self._spec, self._tape = header.pod, header.tape
        self._orders: dict[int, e.OrderSent] = {}
        self._held: dict[int, _Held] = {}
        self._filled: set[int] = set()
        self._closing_for: dict[int, str] = {}
        self._budgets = Budgets()
        self._idle: dict[str, list[r.Idle]] = defaultdict(list)
        self._fills: list[r.Fill] = []
        self._refusals: list[r.Notice] = []
        self._notices: list[r.Notice] = []
        self._notes = [f"{day}: the exchange was shut, so its rows were left out" for day in self._tape.closed_days]
        self._notes += notes
        if self._spec.mode != "sim" and self._tape.caveat:
            self._notes.append(f"NOT LIVE: its prices were {self._tape.caveat}")
        self._notes += [f"{book.name} has no Plans" for book in self._spec.books if not book.plans and not book.tiers]
        self._days: list[str] = []
        self._turns = TurnSummary(self._spec)
        self._ended = self._left_working = self._faulted = False

    def add(self, records: Iterable[e.Record]) -> None:
        for record in records:
            self._add_trading(record)
            self._add_remark(record)
            self._turns.add(record)
            self._budgets.add(record)

    def result(self, run: str, digest: str) -> r.Result:
        by_book = defaultdict(list)
        for held in self._held.values():
            by_book[held.trade.book].append(held)
        books = [self._book(book.name, by_book[book.name]) for book in self._spec.books]
        pnl = sum(_pnl(each) for each in self._held.values())
        modelled = any(fill.quote_age is None for fill in self._fills) and not self._spec.account
        notes = [*self._notes, *([_MODELLED.format(premium(self._spec.fills.spread))] if modelled else [])]
        return r.Result(
            run=run,
            name=self._spec.name,
            mode=self._spec.mode,
            hash=digest,
            complete=self._ended
            and not (self._left_working or self._faulted)
            and not any(_is_open(each) for each in self._held.values()),
            synthetic=self._tape.synthetic,
            fill_model=self._spec.account.broker if self._spec.account else self._spec.fills.model,
            days=self._days,
            pnl=pnl / ONE,
            r=self._in_r(pnl),
            fees=sum(each.trade.fees for each in self._held.values() if each.is_whole) / ONE,
            books=books,
            fills=self._fills,
            refusals=self._refusals,
            notices=self._notices,
            tiers=self._turns.tiers(),
            turns=self._turns.turns,
            escalations=self._turns.escalations,
            model_dollars=round(sum(turn.dollars for turn in self._turns.turns), 6),
            notes=notes if self._ended else [*notes, "the run was stopped before its tape ended"],
        )

    def _add_trading(self, record: e.Record) -> None:
        match record.event:
            case e.OrderSent() as order:
                self._orders[order.order] = order
                if order.position not in self._held:
                    trade = _Trade(record.book or "", record.plan or "", order.package)
                    self._held[order.position] = _Held(trade, order.package)
            case e.OrderFilled() as fill:
                self._add_fill(record, self._orders[fill.order], fill)
            case e.CloseStarted(reason=reason):
                self._closing_for[record.seq] = reason
            case e.Split(position, package, new, old):
                _split(self._held[position], package, new, old)
                self._notice(record, "split", f"{new} for {old}: it now holds {self._held[position].qty} {package}", "")
            case e.DividendPaid(position, each):
                self._held[position].trade.cash += (paid := each * self._held[position].qty)
                self._notice(record, "dividend", f"{dollars(paid)} is paid, at {premium(each)} a share", "")
            case e.LeftBehind(position, origin, symbol, qty, cost):
                self._held[position] = _Held(
                    self._held[origin].trade, Package.of(symbol, qty // abs(qty)), abs(qty), cost
                )
                self._held[origin].trade.cash -= cost
            case e.Marked(position, value, worthless=worthless):
                held = self._held[position]
                held.value, held.worthless, held.marked = value, worthless, True
            case e.Unsettled(position, value, _, reason):
                self._held[position].value, self._held[position].unsettled = value, reason
            case e.Settled(position, how, against, net, _, part):
                held = self._held[position]
                reason = f"{how} against {decimal(against, 2)}" if against else how
                if how == "exercised" and not self._spec.account:
                    self._notice(record, how, f"{held.package} was {reason}, and is booked in cash", _EXERCISED)
                _close(held, record.ts, part or held.qty, net, reason)

    def _add_fill(self, record: e.Record, order: e.OrderSent, fill: e.OrderFilled) -> None:
        held, author = self._held[order.position], record.authored_by
        trade = held.trade
        trade.fees += fill.fee
        trade.cash -= fill.fee
        if order.purpose == Purpose.ENTRY:
            self._filled.add(order.arming)
            held.qty += fill.qty
            held.value += fill.net * fill.qty * held.package.multiplier  # until the close marks it
            trade.entered = trade.entered or record.ts
            trade.bought += fill.qty
            trade.paid += fill.net * fill.qty
            trade.cash -= fill.net * fill.qty * held.package.multiplier
        else:
            reason = "TP" if order.clause is not None else self._closing_for[order.closing or 0]
            _close(held, record.ts, fill.qty, -fill.net, reason)
        age = None if fill.quote_age is None else fill.quote_age / SECOND
        by = {"tier": author.tier.value, "model": author.model, "version": author.version}
        for leg, price in zip(order.package.legs, fill.prices, strict=True):
            side, qty = "buy" if leg.ratio > 0 else "sell", abs(leg.ratio) * fill.qty
            when = calendar.iso(record.ts)
            self._fills.append(
                r.Fill(when, trade.book, trade.plan, leg.symbol, side, qty, price / ONE, order.purpose.value, age, by)
            )

    def _add_remark(self, record: e.Record) -> None:
        match record.event:
            case e.Refused(code, reason, hint) | e.TurnDiscarded(code, reason, hint):
                self._refusals.append(r.Notice(calendar.iso(record.ts), record.book, record.plan, code, reason, hint))
            case e.Clamped(what, _, given, reason):
                change = f"cut to {dollars(given)}" if what == "budget" else f"cut to {given}"
                self._notice(record, "clamped", f"{what} {change}: {reason}", "")
            case e.Flagged(_, code, reason):
                self._notice(record, code, reason, "")
            case e.Overran(_, amount):
                self._notice(record, "overrun", overrun(amount), "")
            case e.TurnFailed(_, reason, is_fault=is_fault):
                self._faulted |= is_fault
                self._notice(record, "turn_failed", f"the {record.authored_by.tier} gave no turn: {reason}", "")
            case e.WakeDropped(tier, _, code, reason):
                self._notice(record, code, f"the {tier} was not called: {reason}", f"Raise {code} in the pod file.")
            case e.PlanInvalidated(_, reason):
                self._notice(record, "invalidated", reason, "")
            case e.Halted(loss, limit):
                self._notice(
                    record, "halted", f"the day's result of {dollars(loss)} reached its limit of {dollars(limit)}", ""
                )
            case e.PlanEnded(arming, reason) if arming not in self._filled:
                self._idle[record.book or ""].append(r.Idle(calendar.iso(record.ts), record.plan or "", reason))
            case e.DayOpened(day):
                today = self._tape.on(day)
                if not today.skipped:
                    self._days.append(day.isoformat())
                jumps = [each for each in today.actions if each.is_doubtful and each.symbol in self._spec.coverage]
                self._notes += [undeclared(each, day) for each in jumps]
                self._faulted |= bool(jumps)
            case e.DayClosed(day, gaps):
                self._notes += [f"{day}: {_describe(gap, calendar.session_by(day))}" for gap in gaps]
            case e.RunEnded() | e.Stopped() | e.Started():
                self._ended = not isinstance(record.event, e.Started)
                self._left_working &= self._ended
            case e.Blocked() | e.Compared() | e.Alerted() | e.OrderSeen() | e.Carried() if words := alert(record):
                self._notice(record, "alert", words, "")
                self._left_working |= getattr(record.event, "code", "") == UNCANCELLED

    def _notice(self, record: e.Record, code: str, reason: str, hint: str) -> None:
        self._notices.append(r.Notice(calendar.iso(record.ts), record.book, record.plan, code, reason, hint))

    def _book(self, name: str, held: list[_Held]) -> r.BookResult:
        left = defaultdict[int, Usd](int)
        for each in held:
            left[id(each.trade)] += _pnl(each)
        trades = sorted(
            (each.trade for each in held if each.is_whole and each.trade.bought), key=lambda each: each.entered
        )
        holdings = [
            r.Holding(
                each.trade.plan, str(each.package), each.qty, each.value / ONE, each.unsettled or self._why_held(each)
            )
            for each in held
            if each.qty
        ]
        pnl, fees = sum(left.values()), sum(trade.fees for trade in trades)
        shown = [self._trade(trade, left[id(trade)]) for trade in trades]
        return r.BookResult(
            name,
            pnl / ONE,
            self._in_r(pnl),
            fees / ONE,
            shown,
            holdings,
            self._idle[name],
            self._budgets.days_out(name),
        )

    def _trade(self, trade: _Trade, pnl: Usd) -> r.Trade:
        sign, flat = -1 if trade.paid < 0 else 1, trade.closed == trade.bought
        return r.Trade(
            plan=trade.plan,
            instrument=str(trade.package),
            side="long" if len(trade.package.legs) == 1 else "credit" if sign < 0 else "debit",
            qty=trade.bought,
            entered=calendar.iso(trade.entered),
            entry_price=round(sign * trade.paid / trade.bought / ONE, 6),
            exited=calendar.iso(trade.exited) if flat else None,
            exit_price=round(sign * trade.received / trade.closed / ONE, 6) + 0.0 if trade.closed else None,
            exits=trade.exits,
            exit_reason=", ".join([*trade.reasons, *(["still open"] if not flat else [])]),
            pnl=pnl / ONE,
            r=self._in_r(pnl),
        )

    def _why_held(self, held: _Held) -> str:
        if self._ended and self._spec.mode != "sim":
            return "it was still held when the Pod stopped, and no STOP, EXIT or ttl protects it"
        if self._ended:
            return "it was still held when the tape ended, and this is what it could last be closed for"
        return f"the run was stopped, and this is only its {'value at the last close' if held.marked else 'cost'}"

    def _in_r(self, amount: Usd) -> float:
        return round(amount / self._spec.r, 6)


_EXERCISED = "At a broker this would deliver shares."
_MODELLED = "shares had no quotes, so they filled at bar prices with an assumed spread of {}"


def _close(held: _Held, ts: Ns, qty: int, net: Usd, reason: str) -> None:
    trade = held.trade
    held.value -= held.value * qty // held.qty
    held.qty -= qty
    trade.cash += net * qty * held.package.multiplier
    if held.is_whole:
        trade.closed += qty
        trade.exits += 1
        trade.received += net * qty
        trade.exited, trade.reasons[reason] = ts, None


def _split(held: _Held, package: Package, new: int, old: int) -> None:
    """The trade is told in the new terms."""
    trade, held.qty = held.trade, held.qty * new // old
    if held.is_whole:
        trade.package, trade.closed = package, trade.closed * new // old
        trade.bought = trade.closed + held.qty
    held.package = package


def _pnl(held: _Held) -> Usd:
    return held.value + (held.trade.cash if held.is_whole else 0)


def _is_open(held: _Held) -> bool:
    return bool(held.unsettled or (held.qty and not held.worthless))


def _describe(gap: e.Gap, day: calendar.Session) -> str:
    start, end = calendar.clock(gap.start), calendar.clock(gap.end)
    if gap.start == day.open:
        return (
            f"{gap.symbol} has no data in regular hours"
            if gap.end == day.close
            else f"{gap.symbol} starts late, at {end}"
        )
    return (
        f"{gap.symbol} ends early, at {start}"
        if gap.end == day.close
        else f"{gap.symbol} has a hole from {start} to {end}"
    )
