"""The least that any run could take on these libraries: python tests/evidence/floor.py RUN [TAPE.csv]

It imports the libraries and none of Kestrel, reads and hashes the tape if one is given, and writes a finished run's
events again as a Bus. It checks no cell, prices nothing and decides nothing. Time it as a whole process.
"""

import gc
import importlib
import json
import os
import sqlite3
import sys
from hashlib import sha256
from tempfile import TemporaryDirectory

gc.disable()
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
for library in ("attrs", "cattrs", "click", "holidays", "lark", "numpy", "trio"):
    importlib.import_module(library)


def read(path):
    import polars as pl

    columns = pl.scan_csv(path).drop("delta", strict=False)
    rows = columns.with_columns(pl.col(pl.String).cast(pl.Categorical).to_physical()).collect(engine="streaming")
    for column in rows.select(pl.all().cast(pl.Float64).cast(pl.Int64)).select("ts", "^(bid|ask).*$"):
        sha256(column.to_numpy())


def write(run):
    lines, head = sqlite3.connect(run).execute("SELECT seq, line FROM events").fetchall(), ""
    with TemporaryDirectory() as folder, sqlite3.connect(f"{folder}/bus", isolation_level=None) as bus:
        bus.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        bus.executescript("CREATE TABLE events (seq INTEGER PRIMARY KEY, line TEXT, hash TEXT); BEGIN")
        for seq, stored in lines:
            line = json.dumps(event := json.loads(stored), sort_keys=True)  # loading stands in for making the event
            head = sha256(f"{head}{line}".encode()).hexdigest()
            bus.execute("INSERT INTO events VALUES (?, ?, ?)", (seq, line, head))
            if event["kind"] == "day_opened":  # a Book is told of its wake only once that is written
                bus.executescript("BEGIN")


if __name__ == "__main__":
    if sys.argv[2:]:
        read(sys.argv[2])
    write(sys.argv[1])
