"""The feed under load: python -m tests.evidence.flood [SECONDS [QUOTES_A_SECOND]]

`kestrel run` takes a paper pod that holds a position through a fake Alpaca's flood of quotes on 1,000 options.
"""

import os
import random
import signal
import sys
import time
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

import msgpack
import numpy as np

from kestrel_actors.runfile.bus_file import reading
from kestrel_actors.runfile.recording import Recording
from tests.support.harness import moment, occ, plan
from tests.support.live.exchange import Exchange
from tests.support.live.fake_alpaca import FakeAlpaca
from tests.support.live.rig import write_pod
from tests.support.live.shifted import launch

PLAN = plan("DO buy 1 atm C @ ask", "STOP trail 90%", "EXIT spot < VWAP - 20 OR velocity(1m) > 5%")


class Flood(FakeAlpaca):
    """Each quote's ask size is the millisecond at which it was due, so that the recording shows how late it came."""

    def __init__(self, exchange, rate, seconds):
        super().__init__(exchange)
        self.limit, self.every, self.rate, self.most, self.sent, self.began = 1000, 0.005, rate, rate * seconds, 0, None
        self.chance = random.Random(0)

    def rows(self, wanted, is_options, known):
        if not is_options:
            spot = round(500 + self.chance.uniform(-0.2, 0.2), 2)
            self.exchange.quote(SPY=(spot - 0.01, spot + 0.01))
            yield from super().rows(wanted, is_options, known)
            return
        now, symbols = self.exchange.now(), list(wanted)
        self.began, t = self.began or now, msgpack.Timestamp.from_unix_nano(now)
        due = min((now - self.began) * self.rate // 10**9, self.most, self.sent + 5000)
        for number, symbol in zip(range(self.sent, due), self.chance.choices(symbols, k=due - self.sent), strict=True):
            bid = self.exchange.quotes[symbol][0] + number % 7 / 100
            yield {
                "T": "q",
                "S": symbol,
                "t": t,
                "bp": bid,
                "bs": 51 + number % 97,  # which no snapshot has
                "bx": "C",
                "ap": bid + 0.02,
                "as": 1 + number * 1000 // self.rate,
                "ax": "C",
                "c": "A",
            }
        self.sent = due


def usage(pid):
    """Resident megabytes, and seconds of processor time."""
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return int(fields[23]) * os.sysconf("SC_PAGE_SIZE") / 1e6, sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")


def main(seconds=600, rate=20_000):
    shift = moment("10:00") - time.time_ns()
    exchange = Exchange(lambda: time.time_ns() + shift)
    for strike in np.arange(375, 625, 0.5):
        exchange.quotes |= {
            occ(f"{strike}{right}"): (max(0, gain) + 1, 0) for right, gain in (("C", 500 - strike), ("P", strike - 500))
        }
    with TemporaryDirectory(dir=".") as folder, Flood(exchange, rate, seconds).serving() as fake:
        os.environ |= {**fake.environment, "XDG_STATE_HOME": folder, "XDG_CONFIG_HOME": folder}
        with launch(shift, "run", write_pod(folder, PLAN, feed="alpaca"), stdout=DEVNULL, stderr=DEVNULL) as pod:
            samples = []
            while fake.sent < fake.most and pod.poll() is None:
                time.sleep(0.37)
                samples += [usage(pod.pid)] * bool(fake.began)
            time.sleep(2)
            pod.send_signal(signal.SIGINT)
        with reading(run := Path(folder, "runs", "desk.paper.kestrel.db")) as db:
            late = []
            for ticks in Recording(db).stretches():
                rows = ticks.quotes[(ticks.quotes[:, 0] != ticks.symbols.index("SPY")) & (ticks.quotes[:, 4] > 50)]
                late.append((rows[:, 1] - fake.began) / 1e6 - (rows[:, 5] - 1))
            fills = db.execute("""SELECT count(*) FROM events WHERE line LIKE '%"order_filled"%'""").fetchone()[0]
        late, (memory, used) = np.concatenate(late), np.array(samples).T
        size = run.stat().st_size / 1e6
        print(f"{fake.sent:,} quotes sent in {seconds}s, {len(late):,} recorded in {size:.0f} MB; {fills} fill")
        print(
            "from due to read, in ms: median {:.0f}, 99th percentile {:.0f}, most {:.0f}".format(
                *np.percentile(late, [50, 99, 100])
            )
        )
        print(f"processor: {(used[-1] - used[0]) / seconds:.0%} of one core")
        print(
            "median resident MB in each tenth:",
            *(f"{np.median(each):.0f}" for each in np.array_split(memory, 10)),
            f"(most {memory.max():.0f})",
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
