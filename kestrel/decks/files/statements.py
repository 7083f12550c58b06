"""A statement of activity: which rows count, and what they mean together."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path

from attrs import evolve, frozen

from kestrel.decks.files import moments
from kestrel.decks.files.activity import ActivityReading, Role, Signs, quantity_of, read, words_of
from kestrel.decks.files.assets import Asset, asset, name_of, symbol_of
from kestrel.decks.files.sheet import SheetRow, SheetTable, read_sheet
from kestrel_runtime.base.units import Ns
from kestrel_runtime.deck.events import Activity

NEARBY = (0, *range(-1, -8, -1), 1, 2, 3)
"""Days from one row to another that belongs with it, with the likeliest first."""

_SECTIONS = re.compile(
    r"(?i)trades|transaction history|(payment in lieu of )?dividends|withholding tax|(other |advisor )?fees|"
    r"((broker|bond) )?interest( paid| received)?|deposits & withdrawals|transfers|corporate actions|"
    r"(commission )?adjustments|sales tax|grant activity|trnt|ctrn|corp|trfr"
)
_REPEATS = re.compile(r"(?i)accrual|detail|summary|position|transaction fees|exercise|lent|^[a-z]{4}$")
_DONE = re.compile(r"(?i)(partial(ly)? )?(fill|execut|complet|settled|posted|done)")
_NOT_DONE = re.compile(r"(?i)cancel|open|reject|expire|pending|working|queued|unfilled|submitted|failed|new")


@frozen
class Statement:
    rows: tuple[Activity, ...]
    period: tuple[date, date] | None
    made: Ns | None
    """The end of the moment at which the file says that it was produced."""
    not_read: tuple[str, ...]
    cancelled: tuple[Activity, ...] = ()
    """Trades that it has together with their cancels. An earlier statement may have had them alone."""


def read_statement(path: Path) -> Statement:
    sheet = read_sheet(path)
    dated = [each for each in sheet.tables if _lists_activity(each)]
    if not any(each.section for each in sheet.tables) and all(map(_lacks_symbols, dated)):
        raise sheet.lacks("symbol, quantity, price, date")
    rows, remarks = [], []
    for table in dated:
        entries = [row for row in table.rows() if _is_entry(row)]
        if not table.section or _SECTIONS.fullmatch(table.section):
            rows += entries
        elif entries and not _REPEATS.search(table.section):
            remarks.append((entries[0].line, f"{table.section[:60]}: this section is not known"))
    remarks += [_remark(row, why) for row in rows if (why := _moves_nothing(row))]
    rows = [row for row in rows if not _moves_nothing(row)]
    for row in rows:
        row.check_width("quantity", "price", "fill price", "amount")

    signs = Signs(any(quantity_of(row) < 0 for row in rows), any((row.number("amount") or 0) < 0 for row in rows))
    readings = [_if_done(each) for row in rows if (each := read(row, signs))]
    if period := moments.period(sheet):
        _check_days(readings, period[1])
    undone = _undone(readings)
    remarks += [_remark(readings[n].row, why) for n, why in undone.items()]
    cancelled = tuple(readings[n].activity for n in undone if readings[n].role is Role.NONE)
    readings = list(_vouched_for([each for n, each in enumerate(readings) if n not in undone]))
    remarks += [_remark(each.row, each.why, each.activity.symbol) for each in readings if each.why]
    not_read = tuple(f"line {line}, {text}" for line, text in sorted(remarks))
    return Statement(tuple(each.activity for each in readings), period, moments.made(sheet), not_read, cancelled)


def _lists_activity(table: SheetTable) -> bool:
    has_price = table.has("price") or table.has("fill price")
    has_shares = table.has("quantity") or table.has("filled")
    has_figures = table.has("amount") or (has_shares and (has_price or table.has("event") or bool(table.section)))
    return any(map(table.has, ("date", "time", "settled"))) and has_figures and not table.has("repeat")


def _lacks_symbols(table: SheetTable) -> bool:
    return table.has("quantity") and not table.has("symbol")


def _is_entry(row: SheetRow) -> bool:
    """Not a total, a heading or a disclaimer."""
    is_dated = any(moments.moment(row.text(each)) for each in ("date", "time"))
    return not row.is_total and bool(row.figures or is_dated or (symbol_of(name_of(row)) and row.text("action")))


def _moves_nothing(row: SheetRow) -> str:
    """Why, if so. An order that was cancelled may have been filled in part."""
    status = row.text("status")
    if not _DONE.match(status) and _NOT_DONE.search(status) and not row.number("filled"):
        return f"the order is {status[:30].lower()}"
    if asset(row, None, None, None) is Asset.FOREIGN and not name_of(row).startswith("USD."):
        return "it is not in dollars"
    return ""


def _if_done(reading: ActivityReading) -> ActivityReading:
    status = reading.row.text("status")
    is_done = not status or _DONE.match(status) or reading.row.number("filled")
    return reading if is_done else reading.unread(f"its status is {status[:30]}")


def _remark(row: SheetRow, why: str, symbol: str = "") -> tuple[int, str]:
    name = f"{symbol or name_of(row)[:40]} {words_of(row)}".strip() or row.text("description")[:40] or "a row"
    return row.line, f"{name}: {why}"


def _check_days(readings: Sequence[ActivityReading], last: date) -> None:
    """A correction may be dated long before the period, but nothing is long after it."""
    for each in readings:
        if each.activity.day > last + timedelta(7):
            problem = f"it is dated {each.activity.day}, but the statement ends on {last}"
            raise each.row.error(problem, "Write dates with the month first.")


def _undone(readings: Sequence[ActivityReading]) -> dict[int, str]:
    """The places of each cancel and of the trade that it reverses."""
    trades: dict[tuple[object, ...], list[int]] = {}
    undone = {}
    # A correction is booked again at the same size, so the earlier trade is the one that was cancelled.
    for n in sorted(range(len(readings)), key=lambda n: readings[n].activity.day, reverse=True):
        each = readings[n].activity
        if each.kind in ("buy", "sell", "reinvest") and readings[n].role is Role.NONE:
            trades.setdefault((each.account, each.symbol, each.qty, each.price, each.kind == "sell"), []).append(n)
    for n, reading in enumerate(readings):
        if reading.role in (Role.CANCELS, Role.REVERSES):
            each = reading.activity
            if found := trades.get((each.account, each.symbol, each.qty, each.price, _cancels_a_sale(reading))):
                trade = found.pop()
                undone[n] = f"it cancels line {readings[trade].row.line}"
                undone[trade] = f"line {reading.row.line} cancels it"
    return undone


def _cancels_a_sale(reading: ActivityReading) -> bool:
    """Brokers differ on which side a cancel is named for, so its figures come first."""
    if reading.role is Role.REVERSES or quantity_of(reading.row) < 0:
        return False
    if reading.activity.cash:
        return reading.activity.cash < 0
    return bool(re.search(r"(?i)sell|sold|sale|scxl", reading.words))


def _vouched_for(readings: Sequence[ActivityReading]) -> Iterator[ActivityReading]:
    """A row that makes sense only beside another is unread without it."""
    trades = {_key(each.activity) for each in readings if each.activity.kind in ("buy", "sell")}
    for each in readings:
        if each.role is Role.REVERSES:
            hint = "Export a period that has both, or delete it."
            raise each.row.error("this reverses a trade that is not here", hint)
        if each.role is Role.CANCELS:
            yield each.unread("the trade that it cancels is not in this file")
        elif each.role is Role.DELIVERS:
            root = re.match(r"[A-Z]*", each.activity.symbol.lstrip("-"))
            shares = evolve(each.activity, symbol=(root and symbol_of(root[0])) or "")
            is_shown = any(_key(shares, days) in trades for days in NEARBY)
            yield each if is_shown else each.unread("no trade in the shares goes with it")
        else:
            yield each


def _key(activity: Activity, days: int = 0) -> tuple[str, str, date]:
    return activity.account, activity.symbol, activity.day + timedelta(days)
