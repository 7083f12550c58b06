"""The ticks of a paper or live run, or of `kestrel tape record`, as a tape."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kestrel.tapes.rows import AnyRows, Reading, Rows
from kestrel_actors.live.recording import Recording
from kestrel_actors.store import reading as opened
from kestrel_runtime.market.batch import Quotes, Trades
from kestrel_runtime.refusal import KestrelError


def rows(path: Path, name: str, reading: Reading) -> Iterator[AnyRows]:
    with opened(path) as db:
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'ticks'").fetchone():
            raise KestrelError("bad_tape", f"{name} has no ticks", "Only paper and live runs record theirs.")
        for (line,) in db.execute("SELECT line FROM events WHERE seq = 1"):
            tape = json.loads(line)["tape"]
            reading.is_synthetic = tape["synthetic"]
            reading.notes += ("its option prices are indicative, and not the market's",) * (
                tape["not_live"] == "indicative"
            )
        reading.format, reading.looked_at_every = "a Kestrel recording", 0
        for ticks in Recording(db).stretches():
            numbers = np.array(list(map(reading.symbols.number, ticks.symbols)), np.int32)
            if len(ticks.quotes):
                yield Rows(numbers[ticks.quotes[:, 0]], Quotes(*ticks.quotes.T[1:]))
            if len(ticks.trades):
                yield Rows(numbers[ticks.trades[:, 0]], Trades(*ticks.trades.T[1:]))
