"""A run whose decisions cost nothing: python -m tests.evidence.floor POD RUN [TAPE.csv]

It loads the pod, and then applies, writes and sums up the events of that pod's finished RUN. At each close it reads the
fair value of what is held, from the cached tape. There is no core, no Gate and no actor. TAPE is read by polars alone,
with no check of any cell, and its prices are hashed. Time it as a whole process, after one run to get the events ready.
"""

import os
import pickle
import sys
from hashlib import sha256
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from kestrel.cli.print.output import say_json
from kestrel.user.process import collect_seldom


def read(tape):
    import polars as pl

    cells = pl.scan_csv(tape).drop("delta", strict=False)
    rows = cells.with_columns(pl.col(pl.String).cast(pl.Categorical).to_physical()).collect(engine="streaming")
    for column in rows.select("ts", "^(bid|ask).*$").cast(pl.Float64):
        sha256(column.to_numpy())


def main(pod, run, tape=None):
    collect_seldom()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from kestrel.running.run import load_pod
    from kestrel.running.sim import BusWriter, Summary, open_tape
    from kestrel_runtime.market import calendar, package_prices
    from kestrel_runtime.market.market import Market
    from kestrel_runtime.state.apply import apply, start

    file = load_pod(Path(pod))
    if tape:
        read(tape)
    if not (ready := Path(f"{run}.pickle")).exists():
        ready.write_bytes(pickle.dumps(BusWriter.resume(Path(run)).catch_up()))
    records = pickle.loads(ready.read_bytes())  # which stands in for making them
    summary = Summary(records[0].event, pod=(state := start(records[0].event)))
    with TemporaryDirectory() as folder, open_tape(file.sources, file.days) as days:
        bus = BusWriter.create(Path(folder, "bus"))
        by_day = groupby(records, lambda each: each.ts // (86_400 * 10**9))
        for batch, (_, day) in zip(days.batches(), by_day, strict=True):
            for record in (day := list(day)):
                apply(state, record)
                summary.hear(record)
            (market := Market(calendar.session_by(batch.day), file.spec.fills, days.manifest)).add(batch)
            for position in state.open_positions.values():
                package_prices.mark(market, position.package, "fair").at(batch.through)
            market.release()
            bus.append(day)
        say_json(summary.result(run, bus.hash))


if __name__ == "__main__":
    main(*sys.argv[1:])
