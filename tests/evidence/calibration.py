"""How often the Grade claims an edge: python -m tests.evidence.calibration SETS

Spot is a random walk, and options are quoted at their exact value, with no spread and no fee. So every strategy's true
mean is zero, which is the hardest case. An edge is planted in some tapes: a drift that the quotes ignore, or a
look ahead.
"""

import math
import os
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import kestrel
from kestrel_runtime.market import calendar
from tests.support.harness import plan, toml_of

STEPS, STEP_MOVE, BREAKOUT, DAY_MOVE = 78, 0.3, 1.0, 2.0
STRIKES = range(490, 511)
PLANS = {
    "breakout": (f"WHEN spot > open + {BREAKOUT} AND time < 14:00", "DO buy 1 atm C @ ask"),
    "dip": ("WHEN spot < open - 1.5", "DO buy 5 shares @ ask"),
    "credit": ("WHEN time >= 10:00", "DO sell 1 -4 P, buy 1 wing 3 P @ credit bid"),
}
CHASE = {"chase": ("WHEN move(5m) > 0.08%", "DO buy 1 -3 C @ ask+20%", "EXIT position > 0 held 10m", "REPEAT 9")}
PEEK = {"peek": ("WHEN QQQ.spot > spot + 1.5", "DO buy 1 atm C @ ask", "EXIT QQQ.spot < spot")}
DAILY = {
    "spread": ("USING 2dte", "DO sell 1 -3 P, buy 1 wing 3 P @ credit bid", "TP +50%"),
    "bracket": ("DO buy 5 shares @ ask", "TP +0.3%", "STOP -0.3%"),
}


def sessions(count):
    return [calendar.sessions_later(date(2025, 1, 1), each + 1) for each in range(count)]


def chain(ts, spot, left, expiry, strikes=STRIKES):
    """Quotes at the exact value, with `left` the deviation of spot that is still to come."""
    prices = {}
    for strike in strikes:
        z = (spot - strike) / left
        call = left * (z * (1 + np.vectorize(math.erf)(z / 2**0.5)) / 2 + np.exp(-z * z / 2) / (2 * math.pi) ** 0.5)
        for right, value in (("C", call), ("P", call - spot + strike)):
            prices[f"SPY{expiry:%y%m%d}{right}00{strike}000"] = np.round(value, 2)
    return quotes(ts, prices)


def quotes(ts, prices):
    bid = np.concatenate(list(prices.values())).clip(0)
    columns = {"ts": np.tile(ts, len(prices)), "symbol": np.repeat(list(prices), len(ts))}
    return pl.DataFrame({**columns, "bid": bid, "ask": bid.clip(0.01)})


def write_pod(folder, seed, days, drift=0.0, plans=PLANS, every=1, peek=0, changes_only=None):
    """Options are quoted at `every` so many of spot's steps. With `peek`, QQQ is SPY so many steps later."""
    chance, frames = np.random.default_rng(seed), []
    for today in sessions(days):
        spot, broken = [500.0], False
        for step in chance.normal(0, STEP_MOVE, STEPS - 1):
            broken |= spot[-1] > 500 + BREAKOUT
            spot.append(round(spot[-1] + step + drift * broken, 2))
        spot, left = np.array(spot), STEP_MOVE * np.sqrt(STEPS - np.arange(STEPS))
        ts, ahead = today.open + np.arange(STEPS) * 300 * 10**9, np.append(spot[peek:], [spot[-1]] * peek)
        frames.append(quotes(ts, {"SPY": spot} | ({"QQQ": ahead} if peek else {})))
        frames.append(chain(ts[::every], spot[::every], left[::every], today.day))
    pl.concat(frames).write_parquet(folder / "tape.parquet")
    return _pod(folder, [{"path": "tape.parquet", "size": 100, "changes_only": changes_only}], plans, {})


def write_daily_pod(folder, seed, days, plans=DAILY):
    """Daily bars with gaps between them, and at each close the chains of the next few days."""
    chance, close, bars, frames, every = np.random.default_rng(seed), 500.0, [], [], sessions(days + 4)
    for number, today in enumerate(every[:days]):
        steps = chance.normal(0, DAY_MOVE, STEPS) * np.sqrt([0.2, *[0.8 / (STEPS - 1)] * (STEPS - 1)])
        path = np.round(close + np.cumsum(steps), 2)
        bars.append((today.day, "SPY", path[0], path.max(), path.min(), close := path[-1]))
        for later in range(4):
            left, strikes = max(1e-9, DAY_MOVE * later**0.5), range(round(close) - 18, round(close) + 13)
            frames.append(chain(np.array([today.close]), np.array([close]), left, every[number + later].day, strikes))
    pl.DataFrame(bars, ["date", "symbol", "open", "high", "low", "close"], orient="row").write_csv(folder / "bars.csv")
    pl.concat(frames).write_parquet(folder / "tape.parquet")
    tapes = [{"path": "tape.parquet", "size": 100}, {"path": "bars.csv"}]
    return _pod(folder, tapes, plans, {"spread": "expiry", "bracket": "+2d"})


def _pod(folder, tapes, plans, ttls):
    texts = {x: plan(*lines, name=x, budget="3R", ttl=ttls.get(x, "15:30")) for x, lines in plans.items()}
    books = ({"name": name, "budget": "3R", "coverage": ["SPY"], "text": text} for name, text in texts.items())
    tables = [*(f"[[tape]]\n{toml_of(each)}" for each in tapes), *(f"[[book]]\n{toml_of(each)}" for each in books)]
    (folder / "pod.toml").write_text('r_usd = 1000\n[fills]\nfee = 0\nspread = 0\nlatency = "0s"\n' + "".join(tables))
    return folder / "pod.toml"


def claims(pod, names):
    """Which claims the Grade makes for each Plan."""
    made = Counter()
    for name in names:
        shutil.rmtree("runs", ignore_errors=True)  # each is a first try, at the 5% level
        (grade,) = kestrel.grade(pod, plan=name, nulls=5, workers=1)
        clean = grade.cohorts[0]
        assert clean.marks == []
        assert grade.confidence == 0.95
        assert grade.failed == {}
        assert clean.trades > 0
        made[name, "an edge"] += grade.verdict == "edge"
        made[name, "a profit"] += clean.a_day.low > 0
        made[name, "better than null"] += clean.versus[0].verdict == "better"
    return made


TAPES = {
    "no edge": (write_pod, PLANS, 1),
    "drift 0.05": (partial(write_pod, drift=0.05), {"breakout": PLANS["breakout"]}, 4),
    "drift 0.1": (partial(write_pod, drift=0.1), {"breakout": PLANS["breakout"]}, 4),
    "options sampled less often than spot": (partial(write_pod, every=3), CHASE, 2),
    "the same, wrongly said to write only changes": (partial(write_pod, every=3, changes_only=True), CHASE, 4),
    "a planted look-ahead": (partial(write_pod, peek=12), PEEK, 4),
    "daily": (write_daily_pod, DAILY, 2),
}
"""Each with its Plans, and how many times fewer sets it gets."""


def one_set(seed, tape):
    write, plans, _ = TAPES[tape]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_CACHE_HOME"] = folder
        return claims(write(Path(folder), seed, 40, plans=plans), list(plans))


def main():
    with ProcessPoolExecutor() as pool:
        for tape, (_, _, fewer) in TAPES.items():
            total, count = Counter(), int(sys.argv[1]) // fewer
            for each in pool.map(one_set, range(count), [tape] * count):
                total.update(each)
            for (name, claim), times in total.items():
                print(f"{tape}: {name} shows {claim} in {times} of {count} sets", flush=True)


if __name__ == "__main__":
    main()
