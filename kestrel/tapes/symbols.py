"""Which symbol each row is of. Two contracts are never taken for one."""

import re
from datetime import date

import numpy as np
import polars as pl

from kestrel.tapes.cells import Cells
from kestrel.tapes.layout import Layout
from kestrel.tapes.rows import Ids, Symbols
from kestrel.tapes.times import TimeReader
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import ONE
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.contracts import CLASSES, INDEXES, USUAL_ROOTS, Option, option, product
from kestrel_runtime.market.tracks import STRIKE_DIGITS

_SYMBOL = re.compile(r"[A-Z0-9^$]([A-Z0-9._/:=-]{0,30}[A-Z0-9])?")
ORDINALS, STRIKES = 2**20, 10**STRIKE_DIGITS
RIGHTS = ("C", "P", "CALL", "PUT")


class Naming:
    def __init__(self, layout: Layout, symbols: Symbols, clock: TimeReader) -> None:
        self._layout, self._symbols, self._clock = layout, symbols, clock
        self._guessed: set[int] = set()
        """Contracts that were taken for weeklies, on a day when monthlies expire too."""

    def ids(self, cells: Cells) -> Ids:
        return self._contracts(cells) if "strike" in cells else self._as_written(cells)

    def check_apart(self, cells: Cells, ids: Ids, ts: Ints) -> None:
        if self._guessed and (doubtful := np.isin(ids, list(self._guessed))).any():
            distinct = np.unique(np.stack([ids[doubtful], ts[doubtful]]), axis=1).shape[1]
            if doubtful.sum() > 1.25 * distinct:
                reason = f"{cells.file} quotes its monthly expiries twice, as if for two roots such as SPX and SPXW"
                raise KestrelError("bad_tape", reason, 'Name the column that tells with columns = { root = "..." }.')

    def _as_written(self, cells: Cells) -> Ids:
        def number(text: str) -> int:
            return self._symbols.number(_symbol(text))

        if "symbol" not in cells:
            return np.full(len(cells.lines), number(self._layout.settings.symbol or ""), np.int32)
        hint = "Write a ticker such as SPY, or an OCC symbol such as SPY250314C00500000."
        return cells.coded("symbol", number, ", which is not a symbol", hint).astype(np.int32)

    def _contracts(self, cells: Cells) -> Ids:
        """For options that go by expiry, type and strike."""
        ids, names, written = self._as_written(cells), self._symbols.names, Symbols()
        if all(option(names[each]) for each in np.flatnonzero(np.bincount(ids))):
            return ids
        right = cells.coded("type", lambda text: RIGHTS.index(text.upper()) % 2, ", and not C or P", "Write C or P.")
        strike = cells.prices("strike")
        cells.reject((strike < 1000) | (strike >= 100_000 * ONE), "strike", "", "A strike is in dollars, as in 502.5.")
        roots = cells.coded("root", lambda text: written.number(_root(text)), "", "") if "root" in cells else 0 * ids
        days, told = cells.days("expiry", self._clock), [*written.names, None]
        # Sorting one number is many times faster than sorting rows of several.
        series, places = _distinct(((ids * np.int64(len(told)) + roots) * ORDINALS + days) * 2 + right)
        contracts, which = _distinct(places * STRIKES + strike // 1000)
        prefixes, are_guessed = [], []
        for each in series.tolist():
            (name, root), day = divmod(each // 2 // ORDINALS, len(told)), date.fromordinal(each // 2 % ORDINALS)
            own = Option(self._root_of(names[name], told[root]), day, RIGHTS[each % 2], 0)
            prefixes.append(own.symbol[:-STRIKE_DIGITS])
            is_third_week = 15 <= day.day <= 22
            are_guessed.append(names[name] in INDEXES and own.root != names[name] and not told[root] and is_third_week)
        places, strikes = np.divmod(contracts, STRIKES)
        symbols = (f"{prefixes[place]}{each:08}" for place, each in zip(places.tolist(), strikes.tolist(), strict=True))
        numbers = np.array(list(map(self._symbols.number, symbols)), np.int32)
        self._guessed.update(numbers[np.array(are_guessed)[places]].tolist())
        return numbers[which]

    def _root_of(self, name: str, told: str | None) -> str:
        if contract := option(name):
            return contract.root
        usual, plain = USUAL_ROOTS.get(name, name), name.replace(".", "") if name in CLASSES else name
        if told:  # before 2010 a class had many roots, which meant nothing
            is_its_own = product(told).underlying == name or re.fullmatch(rf"{re.escape(plain)}(\d|PM|Q)", told)
            return told if is_its_own else plain
        return plain if self._layout.names_roots or usual in self._symbols.numbers else usual


def _distinct(numbers: Ints) -> tuple[Ints, Ints]:
    """In order, and each one's place among them."""
    distinct = pl.Series(numbers).unique().sort().to_numpy()
    return distinct, distinct.searchsorted(numbers)


def _root(text: str) -> str:
    """Of a root, or of an option's symbol in any usual spelling. Other text tells nothing."""
    if contract := option(name := text.upper().removeprefix("O:")):
        return contract.root
    found = re.fullmatch(r"[.^-]?([A-Z.]{1,6}\d?|[A-Z]{1,6}(?=[ _]*\d{6}[CP]))([ _]*\d{6}[CP][\d.]+)?", name)
    return found[1] if found else ""


def _symbol(text: str) -> str:
    name = re.sub(r"^[OI]:", "", text.upper())  # Polygon's marks for an option and an index
    if contract := option(name):
        return contract.symbol.replace(".", "") if contract.root in CLASSES else contract.symbol
    name = re.sub(r"^([A-Z]{1,5})[-/ ]([A-Z])$", r"\1.\2", name)  # a share class
    if not _SYMBOL.fullmatch(name):
        raise ValueError(text)
    return name[1:] if name[0] in "^$" and name[1:] in INDEXES else name
