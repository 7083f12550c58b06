"""An export of positions."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from attrs import frozen

from kestrel.decks.files import moments
from kestrel.decks.files.assets import Asset, asset, cost_of, name_of, rounding, symbol_of
from kestrel.decks.files.sheet import Sheet, SheetRow, SheetTable, read_sheet
from kestrel.decks.files.totals import ExportRow, check_totals
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import ONE, Micro, Ns, Usd, decimal, dollars
from kestrel_runtime.deck.events import Holdings

MAX_HOLDINGS = 500

_HEADING = re.compile(r"(?i)(stock|bond|fund|etf|option|note|other)s?|equity")


@frozen
class Export:
    holdings: Holdings
    left_out: tuple[str, ...]
    """Each row that is not counted, and why."""
    prices: dict[str, Usd]
    as_of: Ns | None
    """The end of the moment that the file states."""


def read_export(path: Path) -> Export:
    """Accounts are added together."""
    sheet = read_sheet(path)
    tables = [each for each in sheet.tables if _lists_positions(each)]
    if not any(each.has("symbol") for each in tables):
        raise _no_positions(sheet)
    entries = [each for table in tables for row in table.rows() if (each := _position(row))]
    check_totals(entries)
    positions = [each for each in entries if not each.row.is_total] + list(_balances(sheet))

    net = Counter[tuple[SheetTable, str, str | None]]()
    for each in positions:
        net[_key(each)] += (each.qty or 0) if each.asset is Asset.SHARES else 0
    cash, shares, prices, left_out = 0, Counter[str](), {}, []
    for each in positions:
        if each.asset is Asset.CASH:
            cash += each.value or 0
        elif each.asset is not Asset.SHARES or not (symbol := symbol_of(name_of(each.row))):
            left_out.append(_named(each, f"is {each.asset}"))
        elif each.qty is None or net[_key(each)] < 0:
            left_out.append(_named(each, "has no quantity" if each.qty is None else "is short"))
        else:
            shares[symbol] += each.qty
            if (price := each.price or (each.qty and (each.value or 0) * ONE // each.qty)) > 0:
                prices[symbol] = price
    left_out += _passed_over(sheet)
    held = {symbol: shares[symbol] for symbol in sorted(+shares)}
    if not (held or cash) or len(held) + len(left_out) > MAX_HOLDINGS:
        raise KestrelError("bad_sheet", f"{path} does not have from 1 to {MAX_HOLDINGS} holdings", "Check the export.")
    prices = {symbol: prices[symbol] for symbol in held if symbol in prices}
    return Export(Holdings(cash, held), tuple(left_out), prices, moments.as_of(sheet, tables))


def _lists_positions(table: SheetTable) -> bool:
    if table.section:
        return table.has("symbol", "quantity") and bool(re.fullmatch(r"(?i)(.*open )?positions|post", table.section))
    has_columns = table.has("symbol", "quantity") or table.has("description", "quantity", "value")
    return has_columns and not table.has("event") and not table.has("repeat")


def _passed_over(sheet: Sheet) -> Iterator[str]:
    """Tables that may have been meant as positions."""
    for table in sheet.tables:
        is_other = table.section or table.has("event") or table.has("repeat") or table.has("date")
        rows = [row for row in table.every if row.figures and name_of(row) and not row.is_total]
        if rows and not is_other and not table.has("quantity"):
            yield f"{name_of(rows[0])[:60]} and the rest of the table at line {rows[0].line}, which has no quantities"


def _no_positions(sheet: Sheet) -> KestrelError:
    if any(each.has("symbol", "quantity", "event") for each in sheet.tables):
        hint = "Export the positions, or type them under the header Symbol,Quantity."
        return KestrelError("bad_sheet", f"{sheet.path} lists activity, and no positions", hint)
    return sheet.lacks("symbol, quantity")


def _position(row: SheetRow) -> ExportRow | None:
    """None for a heading, a disclaimer, or a lot that is listed by its date under its position."""
    name = name_of(row)
    if row.is_total:
        return ExportRow(row, asset(row, None, None, None), row.number("value")) if row.figures else None
    is_ticker = symbol_of(name) and (name.isupper() or not _HEADING.fullmatch(name))
    is_filled = any(re.search(r"\d", cell) and len(cell) < 20 for cell in map(row.text, ("quantity", "value")))
    if not (row.figures or is_ticker or is_filled) or ("/" in name and moments.moment(name)):
        return None
    if re.fullmatch(r"(?i)buy|sell|bought|sold", row.text("side") or row.text("type")):
        raise row.error("this is a trade, and not a position", "Give the export of positions, and not the statement.")
    row.check_width()
    qty, price, value = row.number("quantity"), row.number("price") or None, row.number("value")
    kind = asset(row, qty, price, value)
    if kind is Asset.SHARES:
        row.check_width("quantity", "price", "value")
        if qty is None and value is None and name.isupper():
            raise row.error(f"{name} has no quantity", "Give it one, or delete the row.")
    if kind in (Asset.SHARES, Asset.CASH) and qty is not None and price:
        value = _checked(row, qty, price, value)
    if kind is Asset.CASH and value is None:
        value = qty if qty is not None else _stray_amount(row)
    if qty and ("short" in (row.text("side").lower(), row.text("type").lower()) or (value or 0) < 0):
        qty = -abs(qty)
    return ExportRow(row, kind, value, qty, price)


def _checked(row: SheetRow, qty: Micro, price: Usd, value: Usd | None) -> Usd:
    worked_out = cost_of(qty, price)
    if value is None:
        return worked_out if qty > 0 else -worked_out
    # Some files show whole dollars, and some show whole shares of a money fund.
    if abs(abs(value) - worked_out) > rounding(qty, price) + (ONE if value % ONE == 0 or price == ONE else 0):
        holding = f"{decimal(qty)} {name_of(row)} at {decimal(price, 2)}"
        hint = "Correct the row, or export it again. If it is a bond or an option, say so in a column named Type."
        raise row.error(f"{holding} is {dollars(worked_out)}, but its value is {dollars(value)}", hint)
    return value


def _stray_amount(row: SheetRow) -> Usd:
    """Cash that is pending is often a column out of place."""
    figures = [each for each in row.figures if each not in (row.account, row.text("as of")) and "%" not in each]
    if len(figures) == 1:
        return row.parse("its amount", figures[0])
    if figures or symbol_of(name_of(row)):
        raise row.error("this cash has no amount", "Put it under the quantity or the value.")
    return 0


def _balances(sheet: Sheet) -> Iterator[ExportRow]:
    """Cash that has a table of its own: in each currency, or else all together in the account's own."""
    is_foreign = any(re.fullmatch(r"(?i)base currency: (?!usd)\w+", each.whole) for each in sheet.notes)
    found: dict[str, dict[int, list[ExportRow]]] = {}
    for row in (row for table in sheet.tables for row in table.every):
        label, currency = row.first.lower(), row.text("currency").upper()
        if row.table.has("ending cash") or (row.table.section and label == "ending cash"):
            rank = int(len(currency) != 3 or row.text("level").lower() == "basecurrency")
        elif row.table.section.lower() == "net asset value" and label == "cash":
            rank = 2
        else:
            continue
        kind = Asset.CASH if (currency == "USD" if len(currency) == 3 else not is_foreign) else Asset.FOREIGN
        amount = row.number("ending cash" if row.table.has("ending cash") else "balance")
        found.setdefault(row.account, {}).setdefault(rank, []).append(ExportRow(row, kind, amount))
    return (each for ranks in found.values() for each in ranks[min(ranks)] if each.value)


def _key(position: ExportRow) -> tuple[SheetTable, str, str | None]:
    """A short sale in one account takes nothing from what another holds."""
    return position.row.table, position.row.account, symbol_of(name_of(position.row))


def _named(position: ExportRow, why: str) -> str:
    row, value = position.row, position.value
    unnamed = "Cash" if position.qty is None and row.table.section else row.first
    name = (name_of(row) or row.text("description") or unnamed)[:60]
    if value is None:
        return f"{name}, which {why}"
    is_foreign = position.asset is Asset.FOREIGN
    worth = f"{dollars(value).replace('$', '')} {row.text('currency')[:3]}".strip() if is_foreign else dollars(value)
    return f"{name}, which {why} ({worth})"
