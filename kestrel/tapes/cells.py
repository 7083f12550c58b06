"""A stretch of a file's cells as numbers, times and symbols. A cell that is none of them is named by its line."""

from collections.abc import Callable

import numpy as np
import polars as pl
from attrs import frozen
from numpy.typing import NDArray

from kestrel_runtime.market.batch import ABSENT, INVALID, Ints
from kestrel_runtime.refusal import KestrelError
from kestrel_runtime.units import ONE, SECOND

BLANKS = ["", "na", "n/a", "null", "none", "-"]
DEAREST = 10_000_000
EARLIEST, LATEST = 631_152_000, 4_102_444_800  # 1990 and 2100, in seconds
ZONE = r"(Z|[+-]\d\d(:?\d\d)?)$"


@frozen
class Cells:
    file: str
    frame: pl.DataFrame
    lines: Ints
    unit: str
    """`line` for text, and `row` for Parquet."""
    decimal_comma: bool = False

    def __contains__(self, name: str) -> bool:
        return name in self.frame.columns

    def reject(self, wrong: NDArray[np.bool_], name: str, problem: str, hint: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            cell = self.frame[name][row]
            found = "is empty" if cell is None else f"is {str(cell)[:40]!r}"
            reason = f"{self.file}, {self.unit} {self.lines[row]}: {name} {found}{problem}"
            raise KestrelError("bad_tape", reason, hint)

    def numbers(self, name: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The values, with zero for a blank, and which were blank."""
        cells = self.frame[name]
        cells = cells if cells.dtype.is_integer() or cells.dtype == pl.Float64 else cells.cast(pl.String)
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() > cells.null_count():
            text = cells.str.strip_chars().str.strip_prefix("$")
            values = (text.str.replace(",", ".") if self.decimal_comma else text).cast(pl.Float64, strict=False)
            wrong = values.is_null() & ~text.str.to_lowercase().is_in(BLANKS).fill_null(True)
            self.reject(wrong.to_numpy(), name, ", which is not a number", "Write numbers plainly, as in 1234.50.")
        return values.fill_null(0).to_numpy(), values.is_null().to_numpy()

    def prices(self, name: str) -> Ints:
        values, _ = self.numbers(name)
        return np.rint(np.where((values >= ABSENT) & (values < DEAREST), values * ONE, INVALID)).astype(np.int64)

    def sizes(self, name: str, needed: NDArray[np.bool_] | bool = False) -> Ints:
        values, blank = self.numbers(name)
        if self.decimal_comma:
            grouped = self.frame[name].str.contains(r"\.\d{3}\s*$").fill_null(False).to_numpy()
            self.reject(grouped, name, ", which may or may not be thousands", "Write sizes with digits only.")
        self.reject(blank & needed, name, " beside a price", "Is the file cut short? Write 0 where no size was shown.")
        return np.where((values > 0) & (values < 1e12), values, 0).astype(np.int64)

    def stamps(self, name: str, zone: str | None) -> Ints:
        runs = self.frame[name].rle()  # a chain repeats each stamp many times
        cells, repeats = runs.struct.field("value"), runs.struct.field("len").to_numpy()
        if cells.dtype == pl.Datetime:
            zoned = getattr(cells.dtype, "time_zone", None)
            moments = (cells if zoned else self._in_zone(cells, zone)).dt.epoch("ns")
        else:
            moments = self._from_text(cells.cast(pl.String).str.strip_chars(), zone)
        stamps = moments.fill_null(0).to_numpy()
        wrong = np.repeat((stamps < EARLIEST * SECOND) | (stamps > LATEST * SECOND), repeats)
        hint = "Write times as 2025-03-14T13:30:00Z, as 2025-03-14 09:30:00 with a timezone, or as Unix time."
        self.reject(wrong, name, ", which is not a date with a time", hint)
        return np.repeat(stamps, repeats)

    def coded(self, name: str, read: Callable[[str], int], problem: str, hint: str) -> Ints:
        """`read` each distinct text once. It raises ValueError for one that is wrong."""
        cells = self.frame[name].cast(pl.String).fill_null("")
        distinct = cells.unique(maintain_order=True)
        codes = cells.cast(pl.Enum(distinct)).to_physical().to_numpy()
        values = np.empty(len(distinct), np.int64)
        for code, text in enumerate(distinct):
            try:
                values[code] = read(text.strip())
            except ValueError:
                self.reject(codes == code, name, problem, hint)
        return np.take(values, codes)

    def _from_text(self, text: pl.Series, zone: str | None) -> pl.Series:
        if text.str.contains(r"^\d+(\.\d+)?$").all():
            # Unix time since 2001 has its own number of digits in each unit. Any other number is no such time.
            parts = text.str.split_exact(".", 1).struct
            whole, part = parts.field("field_0"), parts.field("field_1").fill_null("")
            digits = (whole + part).str.pad_end(19, "0").str.head(19).cast(pl.Int64, strict=False)
            return digits.set(~whole.str.len_bytes().is_in([10, 13, 16, 19]).fill_null(False), None)
        text = text.str.to_uppercase().str.replace(r" ?UTC$", "Z").str.replace(r"^(\S{10})[ T](\d):", "${1}T0${2}:")
        text = text.str.replace(r"^(\S{10})[ T](\d\d:\d\d)($|[^:])", "${1}T${2}:00${3}").str.replace(
            r"^(\S{10}) ", "${1}T"
        )
        text = text.str.replace_all(" ", "", literal=True)
        zoned = text.str.contains(r"T.*" + ZONE).fill_null(False)
        exact = text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="ns", strict=False).dt.epoch("ns")
        if zoned.all():
            return exact
        local = text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="ns", strict=False)
        return exact if local.is_null().all() else exact.zip_with(zoned, self._in_zone(local, zone).dt.epoch("ns"))

    def _in_zone(self, local: pl.Series, zone: str | None) -> pl.Series:
        if not zone:
            hint = 'Add timezone = "America/New_York", or whichever it is, to its [[tape]].'
            raise KestrelError("no_timezone", f"the times in {self.file} do not say their zone", hint)
        return local.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
