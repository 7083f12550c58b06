"""Databento's binary files, by way of its own decoder."""

from io import BytesIO
from pathlib import Path

import polars as pl

from kestrel.tapes.containers.table import Table, check_packing, check_size
from kestrel.tapes.source import FileSource
from kestrel_runtime.base.refusal import KestrelError

TEXT_A_BYTE = 4


def read(path: Path, name: str, source: FileSource) -> Table:
    try:
        import databento_dbn as dbn
        import zstandard
    except ImportError:
        hint = "Install Kestrel with its extra: pip install '.[databento]'"
        raise KestrelError("missing_extra", f"{name} needs Databento's decoder", hint) from None
    text = BytesIO()
    try:
        with zstandard.open(path) if path.suffix.lower() == ".zst" else path.open("rb") as file:
            decoder = dbn.Transcoder(
                text, dbn.Encoding("csv"), dbn.Compression("none"), pretty_ts=False, map_symbols=True
            )
            while chunk := file.read(1 << 20):
                decoder.write(chunk)
                check_size(name, text.tell())
                check_packing(name, path.stat().st_size, text.tell() // TEXT_A_BYTE)
            decoder.flush()
            if decoder.buffer():
                raise EOFError("it ends in the middle of a record")
    except (dbn.DBNError, zstandard.ZstdError) as error:
        raise ValueError(error) from None
    return Table(pl.scan_csv(text.getvalue(), infer_schema=False))
