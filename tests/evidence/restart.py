"""How soon exits are armed after a restart late on a busy day: python -m tests.evidence.restart [MILLIONS_OF_TICKS]

A run that holds a position is given a day of ticks, a tenth of them SPY's and the rest on 1,000 options. Its STOP is
then due, and the time is from launching `kestrel run` until the fake Alpaca has the order.
"""

import os
import sys
import time
from contextlib import closing
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

import numpy as np

from kestrel_actors.runfile.bus_file import BusWriter
from kestrel_actors.runfile.recording import Recording
from kestrel_runtime.market.tick_log import Ticks
from tests.support.harness import moment, occ, plan
from tests.support.live.exchange import Exchange
from tests.support.live.fake_alpaca import ACCOUNTS, FakeAlpaca
from tests.support.live.rig import write_pod
from tests.support.live.shifted import launch
from tests.support.live.world import kinds, until

SECONDS, SECOND = 5 * 3600, 10**9
SYMBOLS = ["SPY", *(occ(f"{strike}{right}") for strike in np.arange(375, 625, 0.5) for right in "CP")]
PLAN = plan("DO buy 1 500 C @ ask", "STOP trail 50%", "EXIT spot < VWAP - 20", ttl="15:50")


def record_a_day(run, ticks):
    chance, each = np.random.default_rng(0), ticks // SECONDS
    with closing(BusWriter.resume(run)) as bus, bus.transaction() as db:
        for start in range(moment("09:40"), moment("09:40") + SECONDS * SECOND, SECOND):
            numbers = np.where(chance.random(each) < 0.1, 0, chance.integers(1, len(SYMBOLS), each))
            bids = np.where(numbers, 900_000, 499_950_000) + chance.integers(0, 9, each) * 10_000
            stamps, sizes = start + np.sort(chance.integers(1, SECOND, each)), chance.integers(1, 99, (2, each))
            rows = np.column_stack([numbers, stamps, bids, bids + 20_000, *sizes])
            Recording(db).add(start + SECOND, Ticks.of(SYMBOLS, rows), {occ("500C")})


def main(millions=32):
    shift = moment("09:35") - time.time_ns()
    exchange = Exchange(lambda: time.time_ns() + shift)
    exchange.quote(SPY=(499.99, 500.01), _500C=(0.9, 1.0))
    exchange.fills_at_once = True
    with TemporaryDirectory(dir=".") as folder, FakeAlpaca(exchange).serving() as fake:
        os.environ |= {**fake.environment, "XDG_STATE_HOME": folder, "XDG_CONFIG_HOME": folder}
        pod, run = (
            write_pod(folder, PLAN, broker="alpaca", account=ACCOUNTS["paper-api"]),
            Path(folder, "runs", "desk.paper.kestrel.db"),
        )
        with launch(shift, "run", pod, stdout=DEVNULL, stderr=DEVNULL) as first:
            until(lambda: "order_filled" in kinds(run))
            first.kill()
        record_a_day(run, round(float(millions) * 1e6))
        exchange.quote(_500C=(0.3, 0.32))
        shift, began = moment("14:45") - time.time_ns(), time.monotonic()
        with launch(shift, "run", pod, stdout=DEVNULL, stderr=DEVNULL) as second:
            until(lambda: len(exchange.tickets) == 2)
            print(f"{millions} million ticks: the stop reached the broker after {time.monotonic() - began:.1f}s")
            second.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
