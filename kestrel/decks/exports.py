"""Holdings, statements and a file of quotes."""

import re
from collections import Counter
from datetime import date, datetime
from pathlib import Path

from kestrel.decks.sheet import Row, rows
from kestrel_runtime.market.calendar import NEW_YORK
from kestrel_runtime.refusal import KestrelError
from kestrel_runtime.supervision import events as d
from kestrel_runtime.supervision.watches import ticker
from kestrel_runtime.units import ONE, SECOND, Usd

MAX_HOLDINGS = 500
SYMBOL, QUANTITY = ("symbol", "ticker", "instrument"), ("quantity", "qty", "shares", "position", "units")
PRICE = ("price", "last price", "share price", "mark price", "markprice", "current price", "last")
DATE = ("trade date", "tradedate", "run date", "activity date", "date", "transaction time", "date time", "datetime")
HOLDINGS = {
    "symbol": SYMBOL,
    "quantity": QUANTITY,
    "price": PRICE,
    "value": ("market value", "mkt val", "current value", "total value", "positionvalue", "value"),
    "description": ("description", "investment name"),
    "currency": ("currency", "currencyprimary"),
    "kind": ("asset class", "assetclass", "asset category", "security type", "put call", "type"),
    "side": ("side", "long short"),
    "detail": ("levelofdetail", "level of detail", "datadiscriminator"),
    "stop": (
        "trade date",
        "transaction type",
        "action",
        "date time",
        "t price",
    ),  # transactions may follow the positions
}
STATEMENT = {
    "symbol": SYMBOL,
    "quantity": ("filled qty", "filled", *QUANTITY),
    "price": ("fill price", "avg price", "average price", "tradeprice", "t price", *PRICE),
    "date": DATE,
    "side": ("side", "buy sell", "b s", "action", "transaction type", "trans code", "transaction", "activity", "type"),
    "status": ("status",),
    "currency": HOLDINGS["currency"],
    "fees": ("fees comm", "commissions and fees", "fees", "fee", "comm fee"),
    "commission": ("commission", "ibcommission"),
}
QUOTES = {"symbol": SYMBOL, "price": PRICE, "previous close": ("previous close", "prev close", "previousclose")}

_CASH = re.compile(r"usd|cash( (&|and) .*| balance)?|pending activity|.+\*\*")
_SIDES = {"buy": r"buy|bought|bot|b|purchased?|reinvest(ment| shares)", "sell": r"sell|sold|sld|s|sale"}


def read_holdings(path: Path) -> tuple[d.HoldingsImported, dict[str, d.Price]]:
    """And their prices at the export, as placeholders. Accounts are added together."""
    cash, shares, left_out, prices = 0, Counter[str](), [], {}
    for row in rows(path, HOLDINGS, ("symbol", "quantity")):
        name = row.text("symbol")
        if row.is_total or row.text("detail").lower() == "lot":
            continue
        if row.text("currency").upper() not in ("", "USD"):
            left_out.append(f"{name[:40]}, which is not in dollars")
        elif _is_cash(row):
            cash += _cash(row)
        elif not row.text("quantity") and not row.text("value"):
            if ticker(name) and name.isupper():
                raise row.error(f"{name} has no quantity", "Give it one, or delete the row.")
        elif (symbol := ticker(name)) and (qty := row.number("quantity")) is not None and _is_shares(row):
            qty = -abs(qty) if row.text("side").lower() == "short" else qty
            shares[symbol] += qty
            if (price := row.number("price") or (qty and (row.number("value") or 0) * ONE // qty)) > 0:
                prices[symbol] = d.Price(symbol, price, None, "placeholder", _saved(path))
        else:
            left_out.append(f"{(name or row.text('description') or row.first)[:40]}, which is not shares")
    left_out += [f"{symbol}, which is short" for symbol, qty in shares.items() if qty < 0]
    held = {symbol: shares[symbol] for symbol in sorted(+shares)}
    if not (held or cash) or len(held) + len(left_out) > MAX_HOLDINGS:
        raise KestrelError("bad_sheet", f"{path} does not have from 1 to {MAX_HOLDINGS} holdings", "Check the export.")
    return d.HoldingsImported(d.Holdings(cash, held), tuple(left_out)), prices


def read_quotes(path: Path) -> dict[str, d.Price]:
    prices = {}
    for row in rows(path, QUOTES, tuple(QUOTES)):
        value, close = (max(0, row.number(each) or 0) or None for each in ("price", "previous close"))
        if (symbol := ticker(row.text("symbol"))) and value:
            prices[symbol] = d.Price(symbol, value, close, "file", _saved(path))
    return prices


def read_statement(path: Path) -> tuple[list[d.StatementRow], list[str]]:
    """Its trades in shares, and the lines with a symbol and a quantity that are not such trades."""
    every = [row for row in rows(path, STATEMENT, ("symbol", "quantity", "price", "date")) if not row.is_total]
    every = [row for row in every if row.text("symbol") and row.number("quantity")]
    is_signed = any((row.number("quantity") or 0) < 0 for row in every)
    found, others = [], []
    for row in every:
        symbol, qty = ticker(row.text("symbol")), row.number("quantity") or 0
        is_done = row.text("status").lower() in ("", "filled", "executed", "partially filled", "complete", "settled")
        in_dollars = row.text("currency").upper() in ("", "USD")
        if not (symbol and is_done and in_dollars) or not (side := _side(row, qty, is_signed)):
            others.append(f"line {row.line}, {row.text('symbol')[:30]} {row.text('side')[:30]}".rstrip())
        elif (price := row.number("price") or 0) <= 0:
            raise row.error(f"this trade in {symbol} has no price", "Export the statement again once it has settled.")
        else:
            fees = sum(abs(row.number(each) or 0) for each in ("fees", "commission"))
            found.append(d.StatementRow(_day(row), d.Execution(symbol, side, abs(qty), price), fees))
    return found, others


def _is_shares(row: Row) -> bool:
    return not re.search(r"(?i)\b(opt(ions?)?|call|put|c|p|bond|fut(ures?)?)\b", row.text("kind"))


def _saved(path: Path) -> int:
    return int(path.stat().st_mtime) * SECOND


def _is_cash(row: Row) -> bool:
    """CASH is also a bank's ticker, but then it has a price."""
    name = (row.text("symbol") or row.text("description") or row.first).lower()
    is_fund = "money market" in row.text("description").lower()
    return (bool(_CASH.fullmatch(name)) or is_fund) and row.number("price") in (None, ONE)


def _cash(row: Row) -> Usd:
    if (amount := row.number("value")) is None and (amount := row.number("quantity")) is None:
        raise row.error("this cash has no amount", "Put it under the quantity or the value.")
    return amount


def _side(row: Row, qty: int, is_signed: bool) -> str | None:
    words = row.text("side").lower()
    if words in ("", "trade", "fill", "stock") and ("side" not in row.cells or words):
        if not is_signed:
            raise row.error("nothing says whether this is a buy or a sale", "Name the column that says it Side.")
        return "buy" if qty > 0 else "sell"
    side = next((side for side, said in _SIDES.items() if re.match(rf"(you |market |limit )?({said})\b", words)), None)
    if side and ((side == "buy" and qty < 0) or "cancel" in words):
        raise row.error("this reverses a trade", "Delete it, and the row that it reverses.")
    return side


def _day(row: Row) -> date:
    """As American brokers write it, with the month first. "A as of B" was traded on B."""
    text = row.text("date").rpartition(" as of ")[2]
    try:
        if parts := re.match(r"(\d\d?)/(\d\d?)/(\d{4}|\d\d)\b", text):
            return date(2000 + int(parts[3]) % 100, int(parts[1]), int(parts[2]))
        moment = datetime.fromisoformat(re.sub(r"[,;] ?", " ", text))
        return (moment.astimezone(NEW_YORK) if moment.tzinfo else moment).date()
    except ValueError:
        raise row.error(f"its date is {text[:40]!r}", "Write dates as 2026-07-30, or as 07/30/2026.") from None
