"""Which symbol each row is of. Two contracts are never taken for one."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from itertools import pairwise

import numpy as np

from kestrel.tapes.cells import Cells
from kestrel.tapes.layout import Layout
from kestrel.tapes.rows import Ids, Symbols
from kestrel.tapes.sorting import in_order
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
        self._listed: dict[tuple[str, date, str], dict[int, int]] = defaultdict(dict)
        """By root, expiry and right, the number of each strike's symbol."""

    def ids(self, cells: Cells) -> Ids:
        return self._contracts(cells) if "strike" in cells else self._as_written(cells)

    def check_apart(self, cells: Cells, ids: Ids, ts: Ints) -> None:
        if not self._guessed:
            return
        is_guessed = np.zeros(len(self._symbols.names), np.bool_)
        is_guessed[list(self._guessed)] = True
        doubtful = is_guessed.take(ids)
        pairs = _distinct(ts[doubtful])[1] * len(is_guessed) + ids[doubtful]
        if len(pairs) > 1.25 * len(in_order(pairs)):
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
        if not self._symbols.are_shares(ids).any():
            return ids
        right = cells.coded("type", lambda text: RIGHTS.index(text.upper()) % 2, ", and not C or P", "Write C or P.")
        strike = cells.prices("strike")
        cells.reject((strike < 1000) | (strike >= 100_000 * ONE), "strike", "", "A strike is in dollars, as in 502.5.")
        roots = cells.coded("root", lambda text: written.number(_root(text)), "", "") if "root" in cells else 0 * ids
        days, told = cells.days("expiry", self._clock), [*written.names, None]
        # Sorting one number is many times faster than sorting rows of several.
        series, places = _distinct(((ids * np.int64(len(told)) + roots) * ORDINALS + days) * 2 + right)
        contracts, which = _distinct(places * STRIKES + strike // 1000)
        starts = contracts.searchsorted(np.arange(len(series) + 1) * STRIKES).tolist()
        strikes, numbers = (contracts % STRIKES).tolist(), list[int]()
        for each, (start, end) in zip(series.tolist(), pairwise(starts), strict=True):
            (name, root), day = divmod(each // 2 // ORDINALS, len(told)), date.fromordinal(each // 2 % ORDINALS)
            own = self._root_of(names[name], told[root])
            numbers += self._numbers(own, day, RIGHTS[each % 2], strikes[start:end])
            if names[name] in INDEXES and own != names[name] and not told[root] and 15 <= day.day <= 22:
                self._guessed.update(numbers[start:end])
        return np.array(numbers, np.int32).take(which)

    def _numbers(self, root: str, expiry: date, right: str, strikes: list[int]) -> Iterable[int]:
        listed = self._listed[root, expiry, right]
        if new := [each for each in strikes if each not in listed]:
            prefix, number = Option(root, expiry, right, 0).symbol[:-STRIKE_DIGITS], self._symbols.number
            like = next(iter(listed.values())) if listed else number(f"{prefix}{new[0]:08}")
            listed.update({each: number(f"{prefix}{each:08}", like) for each in new})
        return map(listed.__getitem__, strikes)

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
    distinct = in_order(numbers)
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
