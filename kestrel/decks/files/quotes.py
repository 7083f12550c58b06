"""A file of quotes."""

from pathlib import Path

from kestrel.decks.files.assets import name_of, symbol_of
from kestrel.decks.files.sheet import read_sheet
from kestrel_runtime.base.units import SECOND
from kestrel_runtime.deck.events import Price

COLUMNS = ("symbol", "price", "previous close")


def read_quotes(path: Path) -> dict[str, Price]:
    sheet = read_sheet(path)
    if not (tables := [each for each in sheet.tables if each.has(*COLUMNS)]):
        raise sheet.lacks(", ".join(COLUMNS))
    prices, saved = {}, int(path.stat().st_mtime) * SECOND
    for row in (row for table in tables for row in table.rows() if row.figures and not row.is_total):
        if symbol := symbol_of(name_of(row)):
            row.check_width(*COLUMNS)
            value, close = (max(0, row.number(each) or 0) or None for each in COLUMNS[1:])
            if value:
                prices[symbol] = Price(symbol, value, close, "file", saved)
    return prices
