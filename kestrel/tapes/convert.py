"""Write a tape as one Parquet file that needs no settings, and reads back as the very same rows."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from kestrel.tapes.tape import Tape
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import ONE
from kestrel_runtime.market.batch import Batch

_PRICES = ("bid", "ask", "open", "high", "low", "last", "average")
_SCHEMA = {"symbol": pl.String} | dict.fromkeys(("ts", "start", *_PRICES, "bid_size", "ask_size", "volume"), pl.Int64)


def to_parquet(tape: Tape, target: Path) -> None:
    if target.suffix.lower() != ".parquet" or target.exists():
        problem = "is already there" if target.exists() else "does not end in .parquet"
        raise KestrelError("bad_value", f"{target} {problem}", "Name a new file, such as day.parquet.")
    try:
        with TemporaryDirectory(dir=target.parent) as folder:
            for batch in tape.as_read():
                _table(batch).write_parquet(Path(folder, f"{batch.day}.day"))
            draft = Path(folder, "whole")
            pl.scan_parquet(sorted(Path(folder).iterdir()), glob=False).sink_parquet(draft)
            draft.replace(target)
    except OSError as error:
        reason = f"{target} could not be written: {error.strerror}"
        raise KestrelError("unwritable", reason, "Check the path.") from None


def _table(batch: Batch) -> pl.DataFrame:
    tracks = []
    for each in filter(None, batch.columns):
        symbols = pl.Series(list(each)).gather(np.repeat(np.arange(len(each)), np.diff(each.edges)))
        tracks.append(pl.DataFrame(each.columns._asdict()).with_columns(symbol=symbols))
    rows = pl.concat([pl.DataFrame(schema=_SCHEMA), *tracks], how="diagonal").sort("ts", maintain_order=True)
    times = pl.col("ts", "start").cast(pl.Datetime("ns", "UTC"))
    return rows.with_columns(times, (pl.col(_PRICES) / ONE).round(6)).rename({"start": "bar_start"})
