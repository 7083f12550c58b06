"""A stretch of a file's cells as numbers, times and symbols. A cell that is none of them is named by its line."""

from collections.abc import Callable

import numpy as np
import polars as pl
from attrs import frozen
from numpy.typing import NDArray

from kestrel.tapes.source import NeedsSetting
from kestrel.tapes.times import TimeReader
from kestrel_runtime.base.units import ONE, SECOND
from kestrel_runtime.market.batch import ABSENT, INVALID, Ints

BLANKS = ["", "na", "n/a", "null", "none", "-"]
DOUBTFUL = r"^[1-9]\d{0,2}[.,]\d{3}$"
Mask = NDArray[np.bool_]
DEAREST = 10_000_000
EARLIEST, LATEST = 631_152_000, 4_102_444_800  # 1990 and 2100, in seconds


class BadRows(NeedsSetting):
    def __init__(self, reason: str, hint: str, which: Mask, is_alone: bool, *settings: str) -> None:
        """`is_alone` where the fault says nothing about the other rows, so that even a short file may have one."""
        super().__init__("bad_tape", reason, hint, *settings)
        self.which, self.count, self.is_alone = which, int(which.sum()), is_alone


@frozen
class Cells:
    file: str
    frame: pl.DataFrame
    lines: Ints
    unit: str
    """`line` for text, and `row` for anything else."""
    decimal_comma: bool = False

    def __contains__(self, name: str) -> bool:
        return name in self.frame.columns

    def reject(
        self, wrong: Mask, name: str, problem: str, hint: str, is_alone: bool = False, needs: tuple[str, ...] = ()
    ) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            cell = self.frame[name][row]
            found = "is empty" if cell is None else f"is {str(cell)[:40]!r}"
            reason = f"{self.file}, {self.unit} {self.lines[row]}: {name} {found}{problem}"
            raise BadRows(reason, hint, wrong, is_alone, *needs)

    def numbers(self, name: str, whole: bool = False) -> tuple[NDArray[np.float64], Mask]:
        """The values, with zero for a blank, and which were blank."""
        cells = self.frame[name]
        cells = cells if cells.dtype.is_integer() or cells.dtype == pl.Float64 else cells.cast(pl.String)
        if self.decimal_comma and cells.dtype == pl.String:
            cells = self._settled(name)
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() > cells.null_count():
            text = cells.str.strip_chars().str.strip_prefix("$")
            values = self._ungrouped(text, whole).cast(pl.Float64, strict=False)
            wrong = values.is_null() & ~text.str.to_lowercase().is_in(BLANKS).fill_null(True)
            self.reject(wrong.to_numpy(), name, ", which is not a number", "Write numbers plainly, as in 1234.50.")
        return values.fill_null(0).to_numpy(), values.is_null().to_numpy()

    def _settled(self, name: str) -> pl.Series:
        """Between semicolons, 5.600 and 1,200 go by the decimal mark that the other numbers show."""
        text = self.frame[name].str.strip_chars().str.strip_prefix("$")
        doubtful = text.str.contains(DOUBTFUL).fill_null(False)
        grouped = text.str.contains(r"^\d{1,3}((\.\d{3}){2,}|(,\d{3}){2,})$").fill_null(False)
        if doubtful.any():
            every = pl.concat(self.frame.select(pl.col(pl.String).str.strip_chars()).get_columns())
            certain = every.filter(~every.str.contains(DOUBTFUL))
            shown = certain.str.extract(r"^\$?\d+(?:[.,\s]\d{3})*?([.,])(\d\d?|\d{4,})$")
            marks = shown.drop_nulls().unique().to_list()
            unsure = doubtful.to_numpy() & (len(marks) != 1)
            self.reject(unsure, name, ", which may or may not be thousands", "Save it without thousands separators.")
            grouped |= doubtful & ~text.str.contains(marks[0], literal=True).fill_null(False)
        return text.str.replace_all("[.,]", "").zip_with(grouped, text)

    def _ungrouped(self, text: pl.Series, whole: bool) -> pl.Series:
        """Thousands go where they cannot be a decimal mark: a lone 1,200 may be a price of 1.2, but is no such size."""
        mark, point = (".", ",") if self.decimal_comma else (",", ".")
        ending = rf"([{point}]\d*){'?' if whole and not self.decimal_comma else ''}"
        grouped = text.str.contains(rf"^\d{{1,3}}(([{mark}]\d{{3}})+{ending}|(\s\d{{3}})+([{point}]\d*)?)$")
        plain = text.str.replace_all(rf"[\s{mark}]", "").zip_with(grouped.fill_null(False), text)
        return plain.str.replace(point, ".", literal=True)

    def prices(self, name: str) -> Ints:
        values, _ = self.numbers(name)
        return np.rint(np.where((values >= ABSENT) & (values < DEAREST), values * ONE, INVALID)).astype(np.int64)

    def sizes(self, name: str, needed: Mask | bool = False) -> Ints:
        values, blank = self.numbers(name, whole=True)
        if self.decimal_comma:
            grouped = self.frame[name].str.strip_chars().str.contains(DOUBTFUL).fill_null(False).to_numpy()
            grouped = grouped & (values < 1000)
            self.reject(grouped, name, ", which may or may not be thousands", "Write sizes with digits only.")
        self.reject(blank & needed, name, " beside a price", "Is the file cut short? Write 0 where no size was shown.")
        return np.where((values > 0) & (values < 1e12), values, 0).astype(np.int64)

    def stamps(self, name: str, clock: TimeReader) -> Ints:
        runs = self.frame[name].rle()  # a chain repeats each stamp many times
        cells, repeats = runs.struct.field("value"), runs.struct.field("len").to_numpy()
        stamps = clock.moments(cells).fill_null(0).to_numpy()
        wrong = np.repeat((stamps < EARLIEST * SECOND) | (stamps > LATEST * SECOND), repeats)
        hint = "Write times as 2025-03-14T13:30:00Z, as 2025-03-14 09:30:00 with a timezone, or as Unix time."
        self.reject(wrong, name, ", which is not a date with a time", hint)
        return np.repeat(stamps, repeats)

    def days(self, name: str, clock: TimeReader) -> Ints:
        """As ordinals."""
        distinct = self.frame[name].cast(pl.String).str.strip_chars().unique()
        days = dict(zip(distinct, clock.days(distinct), strict=True))

        def ordinal(text: str) -> int:
            if not (day := days.get(text)) or not 1990 <= day.year < 2100:
                raise ValueError(text)
            return int(day.toordinal())

        return self.coded(name, ordinal, ", which is not a date", "Write it as 2026-07-30.")

    def coded(self, name: str, read: Callable[[str], int], problem: str, hint: str) -> Ints:
        """`read` each distinct text once. It raises ValueError for one that is wrong."""
        cells = self.frame[name].cast(pl.String).fill_null("")
        distinct = cells.unique(maintain_order=True)
        codes = cells.cast(pl.Enum(distinct)).to_physical().to_numpy()
        values, is_wrong = np.empty(len(distinct), np.int64), np.zeros(len(distinct), np.bool_)
        for code, text in enumerate(distinct):
            try:
                values[code] = read(text.strip())
            except ValueError:
                is_wrong[code] = True
        if is_wrong.any():
            self.reject(is_wrong[codes], name, problem, hint)
        return np.take(values, codes)
