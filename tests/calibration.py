"""How often the Grade claims an edge: python -m tests.calibration SETS

Spot is a random walk, and options are quoted at their exact value, with no spread and no fee. So every strategy's true
mean is zero, which is the hardest case. The planted edge is a drift, after a breakout, that the quotes ignore.
"""

import math
import os
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

import kestrel
from kestrel_runtime.market import calendar
from tests.harness import plan, toml_of

STEPS, STEP_MOVE, BREAKOUT = 78, 0.3, 1.0
STRIKES = range(490, 511)
PLANS = {
    "breakout": (f"WHEN spot > open + {BREAKOUT} AND time < 14:00", "DO buy 1 atm C @ ask"),
    "dip": ("WHEN spot < open - 1.5", "DO buy 5 shares @ ask"),
    "credit": ("WHEN time >= 10:00", "DO sell 1 -4 P, buy 1 wing 3 P @ credit bid"),
}


def write_pod(folder, seed, days, drift=0.0, plans=PLANS):
    chance, frames = np.random.default_rng(seed), []
    for count in range(days):
        today = calendar.sessions_later(date(2025, 1, 1), count + 1)
        spot, broken = [500.0], False
        for step in chance.normal(0, STEP_MOVE, STEPS - 1):
            broken |= spot[-1] > 500 + BREAKOUT
            spot.append(round(spot[-1] + step + drift * broken, 2))
        spot, left = np.array(spot), STEP_MOVE * np.sqrt(STEPS - np.arange(STEPS))
        prices = {"SPY": spot}
        for strike in STRIKES:
            z = (spot - strike) / left
            call = left * (z * (1 + np.vectorize(math.erf)(z / 2**0.5)) / 2 + np.exp(-z * z / 2) / (2 * math.pi) ** 0.5)
            for right, value in (("C", call), ("P", call - spot + strike)):
                prices[f"SPY{today.day:%y%m%d}{right}00{strike}000"] = np.round(value, 2)
        ts, bid = today.open + np.arange(STEPS) * 300 * 10**9, np.concatenate(list(prices.values())).clip(0)
        columns = {"ts": np.tile(ts, len(prices)), "symbol": np.repeat(list(prices), STEPS), "bid": bid}
        frames.append(pl.DataFrame({**columns, "ask": bid.clip(0.01)}))
    pl.concat(frames).write_parquet(folder / "tape.parquet")
    books = (
        {"name": name, "budget": "3R", "coverage": ["SPY"], "text": plan(*lines, name=name, budget="3R")}
        for name, lines in plans.items()
    )
    head = 'r_usd = 1000\n[[tape]]\npath = "tape.parquet"\nsize = 100\n[fills]\nfee = 0\nlatency = "0s"\n'
    (folder / "pod.toml").write_text(head + "".join(f"[[book]]\n{toml_of(each)}" for each in books))
    return folder / "pod.toml"


def claims(pod, names):
    """Which claims the Grade makes for each Plan."""
    made = Counter()
    for name in names:
        shutil.rmtree("runs", ignore_errors=True)  # each is a first try, at the 5% level
        (grade,) = kestrel.grade(pod, plan=name, nulls=5, workers=1)
        clean = grade.cohorts[0]
        assert (clean.marks, grade.confidence, grade.failed, clean.trades > 0) == ([], 0.95, {}, True)
        made[name, "an edge"] += grade.verdict == "edge"
        made[name, "a profit"] += clean.a_day.low > 0
        made[name, "better than null"] += clean.versus[0].verdict == "better"
    return made


def one_set(seed, drift):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_CACHE_HOME"] = folder
        return claims(write_pod(Path(folder), seed, 40, drift), ["breakout"] if drift else list(PLANS))


def main():
    sets = int(sys.argv[1])
    with ProcessPoolExecutor() as pool:
        for drift, count in ((0, sets), (0.05, sets // 4), (0.1, sets // 4)):
            total = Counter()
            for each in pool.map(one_set, range(count), [drift] * count):
                total.update(each)
            for (name, claim), times in total.items():
                print(f"drift {drift}: {name} shows {claim} in {times} of {count} sets", flush=True)


if __name__ == "__main__":
    main()
