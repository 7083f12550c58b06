"""Which symbol each row is of. Two contracts are never taken for one."""

import re
from datetime import date

import numpy as np

from kestrel.tapes.cells import Cells
from kestrel.tapes.layout import Layout
from kestrel.tapes.rows import Ids, Symbols
from kestrel.tapes.times import TimeReader
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import ONE
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.contracts import CLASSES, INDEXES, USUAL_ROOTS, Option, option, product

_SYMBOL = re.compile(r"[A-Z0-9^$]([A-Z0-9._/:=-]{0,30}[A-Z0-9])?")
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
        ids, names, written = self._as_written(cells), list(self._symbols.numbers), Symbols()
        if all(option(names[each]) for each in np.unique(ids)):
            return ids
        right = cells.coded("type", lambda text: RIGHTS.index(text.upper()) % 2, ", and not C or P", "Write C or P.")
        strike = cells.prices("strike")
        cells.reject((strike < 1000) | (strike >= 100_000 * ONE), "strike", "", "A strike is in dollars, as in 502.5.")
        roots = cells.coded("root", lambda text: written.number(_root(text)), "", "") if "root" in cells else 0 * ids
        terms = np.stack([ids, roots, cells.days("expiry", self._clock), right, strike])
        contracts, which = np.unique(terms, axis=1, return_inverse=True)
        told, numbers = [*written.numbers, None], []
        for each, root, day, kind, price in contracts.T.tolist():
            own = Option(self._root_of(names[each], told[root]), date.fromordinal(day), RIGHTS[kind], price)
            numbers.append(self._symbols.number(own.symbol))
            if names[each] in INDEXES and own.root != names[each] and not told[root] and 15 <= own.expiry.day <= 22:
                self._guessed.add(numbers[-1])
        return np.array(numbers, np.int32)[which.ravel()]

    def _root_of(self, name: str, told: str | None) -> str:
        if contract := option(name):
            return contract.root
        usual, plain = USUAL_ROOTS.get(name, name), name.replace(".", "") if name in CLASSES else name
        if told:  # before 2010 a class had many roots, which meant nothing
            is_its_own = product(told).underlying == name or re.fullmatch(rf"{re.escape(plain)}(\d|PM|Q)", told)
            return told if is_its_own else plain
        return plain if self._layout.names_roots or usual in self._symbols.numbers else usual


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
