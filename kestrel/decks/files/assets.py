"""What a row is about: shares, cash, or something that a deck does not count."""

import re
from enum import StrEnum

from kestrel.decks.files.sheet import SheetRow
from kestrel_runtime.base.units import CENT, ONE, Micro, Usd
from kestrel_runtime.deck.watches import ticker

RUN_TOGETHER = {"BRKA": "BRK.A", "BRKB": "BRK.B", "BFA": "BF.A", "BFB": "BF.B"}

_CASH = re.compile(
    r"(?i)usd|us dollars?|(usd |futures |brokerage )?cash( (&|and) .*| balance| usd)?|pending activity|"
    r"money accounts?|margin (balance|debit|credit)"
)
_FUND_SYMBOL = re.compile(r".*\*\*|[A-Z]{3}XX")
_FUND = re.compile(r"(?i)money (market|mkt|fund)|\bsweep\b|deposit progr|preferred deposit|\bfdic\b|settlement fund")
_OPTION_CLASS = re.compile(r"(?i)\b(opt(n|ions?)?|fop|calls?|puts?|c|p)\b")
_OPTION = re.compile(r"(?i)\d{6} ?[CP][\d.]+$|\d [CP]$|\d (call|put)$|\b(call|put) \$\d|^(call|put) .*\d")
_BOND_CLASS = re.compile(r"(?i)\b(bonds?|bills?|cds?)\b")
_BOND = re.compile(r"(?i)\d ?%.*\d/\d|\b(cpn|mtd|due) \d|treas\w* (bill|note|bond|nts)|t-bill")
_OTHER_CLASS = re.compile(r"(?i)\b(fut(ures?)?|forex|cfds?|crypto\w*|war(rants?)?)\b")
_FUND_CLASS = re.compile(r"(?i)\b(etfs?|funds?)\b")


class Asset(StrEnum):
    SHARES = "shares"
    CASH = "cash"
    OPTION = "an option"
    BOND = "a bond or a CD"
    FOREIGN = "not in dollars"
    OTHER = "not shares with a ticker"


def name_of(row: SheetRow) -> str:
    """Its symbol cell, less the remark that a position gets on the day of a trade."""
    return re.sub(r"[ !]+Executed .*", "", row.text("symbol")).rstrip(".")


def symbol_of(name: str) -> str | None:
    symbol = ticker(name)
    return RUN_TOGETHER.get(symbol or "", symbol)


def asset(row: SheetRow, qty: Micro | None, price: Usd | None, worth: Usd | None) -> Asset:
    """`worth` is what the file makes of the quantity and the price, which gives away how they are quoted."""
    name, description = name_of(row), row.text("description")
    said = f"{row.text('class') or row.text('type')} {row.text('put or call')}"
    said = "" if _FUND_CLASS.search(said) else said
    scales = (ONE // 100, ONE, 100 * ONE)
    quoted = {scale for scale in scales if qty and price and worth and _is_near(qty, price, worth, scale)}
    if row.text("currency").upper().rstrip(".") not in ("", "USD", "$", "US$"):
        return Asset.FOREIGN
    if _is_cash(row, qty, price or (abs(worth * ONE // qty) if qty and worth else None)):
        return Asset.CASH
    if _OPTION_CLASS.search(said) or _OPTION.search(name):
        return Asset.OPTION
    if _OTHER_CLASS.search(said):
        return Asset.OTHER
    if symbol_of(name) and ONE in quoted:
        return Asset.SHARES
    if _OPTION.search(description):
        return Asset.OPTION
    if _BOND_CLASS.search(said):
        return Asset.BOND
    # Under a ticker, a figure that is a hundred times out is likelier a slip, and so is left to be refused.
    if symbol_of(name):
        return Asset.BOND if ONE // 100 in quoted and _BOND.search(description) else Asset.SHARES
    if ONE // 100 in quoted or _BOND.search(f"{name} {description}"):
        return Asset.BOND
    return Asset.OPTION if 100 * ONE in quoted else Asset.OTHER


def cost_of(qty: Micro, price: Usd) -> Usd:
    return (abs(qty * price) + ONE // 2) // ONE


def rounding(qty: Micro, price: Usd) -> Usd:
    """How far a file's own figure may be from the product, since it shows fewer digits than it works with."""
    in_qty = cost_of(_last_digit(qty), price) if qty % ONE else 0
    return cost_of(qty, _last_digit(price)) + in_qty + cost_of(qty, price) // 1000 + 5 * CENT


def _last_digit(figure: Micro) -> Micro:
    return next(unit for unit in (CENT, 1000, 100, 10, 1) if figure % unit == 0)


def _is_near(qty: Micro, price: Usd, worth: Usd, scale: Micro) -> bool:
    """Loosely, since fees and interest may be in it, and the scales are far apart."""
    return abs(worth) // 2 <= cost_of(qty, price) * scale // ONE <= abs(worth) * 2


def _is_cash(row: SheetRow, qty: Micro | None, price: Usd | None) -> bool:
    """CASH and USD are also tickers, and some money market funds trade as shares. Those are not priced at a dollar."""
    name = name_of(row)
    label = name or row.text("description") or row.first
    if _CASH.fullmatch(label):
        return not qty or price in (None, ONE) or (qty == ONE and not label.isupper())
    if price == ONE and _CASH.fullmatch(row.text("description")):
        return True
    if _FUND_SYMBOL.fullmatch(name.upper()):
        return not price or abs(price - ONE) < CENT
    said = f"{name} {row.text('description')} {row.text('class')}"
    return bool(_FUND.search(said)) and price in (None, ONE) and not _BOND.search(said) and "ETF" not in said
