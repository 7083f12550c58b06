"""What files call each column."""

import re
from collections.abc import Sequence

# The likeliest name comes first. Case, spaces, signs and whatever is in brackets do not count.
NAMES = {
    "symbol": "symbol, ticker, ticker symbol, stock symbol, symbol cusip, instrument, financial instrument",
    "description": "security description, description 2, description, investment name, fund name, security name, name",
    "memo": "transaction description, description",
    "quantity": "quantity, qty, shares, position, units, number of shares",
    "filled": "filled qty, filled quantity, filled",
    "price": "price, last price, share price, mark price, current price, last, close price, market price",
    "fill price": "fill price, avg price, average price, trade price, t price",
    "previous close": "previous close, prev close",
    "value": "market value, mkt val, current value, total value, position value, value, equity",
    "accrued": "accrued interest, accrued int",
    "currency": "currency, currency primary",
    "class": "asset category, security type, asset type, asset class",
    "put or call": "put call",
    "type": "type",
    "side": "side, long short",
    "action": "buy sell, b s, action, transaction type, trans code, activity type, description 1, "
    "transaction, activity",
    "status": "status",
    "code": "code, notes codes",
    "level": "level of detail, data discriminator",
    "account": "account number, account, account id, client account id, account name number, account name",
    "date": "trade date, activity trade date, run date, activity date, transaction date, date",
    "time": "date time, transaction time, filled time, exec time, trade time, time",
    "settled": "settle date, settlement date",
    "amount": "net amount, net cash, amount, cash amount, total amount",
    "gross": "proceeds, principal amount, gross amount",
    "fees": "fees comm, commissions and fees, commission fees, fees, fee",
    "commission": "commission, commissions",
    "charge": "comm fee, ib commission, comm in usd",
    "taxes": "taxes",
    "as of": "cob date, as of, as of date, report date",
    "from": "from date",
    "to": "to date",
    "ending cash": "ending cash",
    "balance": "current total, total",
    # These two say only what sort of table it is: one of events, or one that repeats what others have.
    "event": "trade date, activity trade date, run date, activity date, transaction type, action, date time, t price, "
    "buy sell, trans code, direction",
    "repeat": "gross rate, activity code, total commission, tax description",
}


def _plain(name: str) -> str:
    return re.sub(r"\(.*?\)|[^a-z0-9%]", "", name[:60].lower())


_ALIASES = {column: [_plain(each) for each in names.split(",")] for column, names in NAMES.items()}


def places(header: Sequence[str]) -> dict[str, int]:
    """Where each known column is."""
    given = {_plain(cell): place for place, cell in reversed(list(enumerate(header)))}
    found = {column: [given[each] for each in aliases if each in given] for column, aliases in _ALIASES.items()}
    return {column: each[0] for column, each in found.items() if each}
