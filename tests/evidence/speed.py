"""Kestrel's own figures in docs/speed.md: python -m tests.evidence.speed [PART ...]

It times the `kestrel` that stands beside this Python, or the one that KESTREL_TIMED names.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from kestrel.pods.pod_file import load_pod
from kestrel.tapes.tape import open_tape
from kestrel.user.process import collect_seldom
from kestrel_runtime.base.units import MINUTE
from kestrel_runtime.bus import events as e
from kestrel_runtime.core.core import Core, Need
from kestrel_runtime.market import black76, calendar
from kestrel_runtime.market.batch import Batch, Quotes
from tests.support.harness import owner_replies, plan, toml_of

ROUNDS, SECONDS, STRIKES = 3, 23_400, np.arange(490, 511)
STAMP = "%Y-%m-%dT%H:%M:%SZ"
KESTREL = Path(os.environ.get("KESTREL_TIMED") or Path(sys.executable).with_name("kestrel"))
# Spawned from a small process, since a child's peak memory starts from its parent's.
MEASURE = """import os, sys, time
start, child = time.perf_counter(), os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
_, status, usage = os.wait4(child, 0)
sys.exit("it failed") if status else print(time.perf_counter() - start, usage.ru_maxrss / 1024, file=sys.stderr)"""


def write_day(day):
    """A random walk, and 42 made-up option quotes on it, every second: a million rows."""
    ts = calendar.session(day).open + np.arange(SECONDS) * 10**9
    spot = 500 + np.cumsum(np.random.default_rng(day.day).normal(0, 0.03, SECONDS))
    width = 3 * np.sqrt(np.linspace(1, 0.001, SECONDS))
    prices = {"SPY": spot}
    for strike in STRIKES:
        for right, money in (("C", spot - strike), ("P", strike - spot)):
            prices[f"SPY{day:%y%m%d}{right}00{strike}000"] = width * np.logaddexp(0, money / width)
    rows = pl.concat(
        pl.DataFrame({"ts": ts, "symbol": symbol, "bid": np.maximum(mid - 0.01, 0), "ask": mid + 0.02})
        for symbol, mid in prices.items()
    )
    rows = rows.with_columns(pl.col("ts").cast(pl.Datetime("ns", "UTC")), bid_size=500, ask_size=500)
    rows = rows.with_columns(last=pl.when(symbol="SPY").then("bid"), volume=pl.when(symbol="SPY").then(100))
    rows.sort("ts").write_csv(f"{day}.csv", float_precision=2, datetime_format=STAMP)


def write_chains(days):
    """A chain a day at the close: 13 weekly expiries, with a strike every two dollars within 20% of spot."""
    spots, tables = 400 * np.exp(np.cumsum(np.random.default_rng(1).normal(0, 0.011, days))), []
    for number, spot in enumerate(spots.round(2)):
        day, strikes = (
            calendar.sessions_later(date(2021, 1, 4), number).day,
            np.arange(spot * 0.4 // 1 * 2, spot * 1.2, 2),
        )
        for week in range(13):
            expiry = calendar.session_by(day + timedelta((4 - day.weekday()) % 7 + 7 * week)).day
            width = 0.11 * spot * np.sqrt(((expiry - day).days + 0.01) / 365)
            for right, money in (("C", spot - strikes), ("P", strikes - spot)):
                mid = width * np.logaddexp(0, money / width)
                row = {"date": day, "symbol": "SPY", "spot": spot, "expiry": expiry, "type": right, "strike": strikes}
                tables.append(pl.DataFrame({**row, "bid": np.maximum(mid - 0.02, 0), "ask": mid + 0.03}))
    rows = pl.concat(tables).with_columns(bid_size=100, ask_size=100)
    rows.write_csv(f"chains-{days}.txt", float_precision=2)
    return len(rows)


def write_minutes(path, symbol, day, spot, strikes, expiries, chance):
    """Every contract at every minute, in time order as vendors write it. Returns the last spot."""
    today = calendar.session(day)
    ts = np.arange(today.open, today.close, MINUTE) + MINUTE
    spots = (spot * np.exp(np.cumsum(chance.normal(0, 0.008 / 390**0.5, len(ts))))).round(2)
    with Path(path).open("wb") as file:
        for first in range(0, len(ts), step := max(1, 10**6 // (2 * len(strikes) * len(expiries)))):
            axes = np.arange(len(ts))[first : first + step], np.arange(len(expiries)), strikes, [0, 1]
            minute, later, strike, is_put = (each.ravel() for each in np.meshgrid(*axes, indexing="ij"))
            now, days = spots[minute], np.array([(each - day).days for each in expiries])[later]
            value = black76.time_value(now, strike, 0.008 * np.sqrt(days + 1 - minute / 390))
            value += np.maximum(np.where(is_put, strike - now, now - strike), 0)
            columns = {
                "ts": pl.Series(ts[minute]).cast(pl.Datetime("ns", "UTC")),
                "symbol": symbol,
                "spot": now,
                "expiry": pl.Series(expiries).gather(later),
                "type": pl.Series(["C", "P"]).gather(is_put),
                "strike": strike,
                "bid": np.maximum(np.floor(value * 99.7 - 0.5), 0) / 100,
                "ask": np.ceil(value * 100.3 + 0.5) / 100,
                **{name: chance.integers(10, 900, len(now)) for name in ("bid_size", "ask_size")},
            }
            pl.DataFrame(columns).write_csv(file, include_header=not first, float_precision=2, datetime_format=STAMP)
    return spots[-1]


def year_of_minutes():
    chance, spot = np.random.default_rng(3), 400.0
    Path("year").mkdir()
    for day in (calendar.sessions_later(date(2023, 1, 3), count).day for count in range(250)):
        spot = write_minutes(f"year/{day}.csv", "SPY", day, spot, round(spot) + np.arange(-40, 41), [day], chance)
    lines = "WHEN time >= 10:00", "DO sell 1 20d P, buy 1 wing 3 P @ credit bid", "TP +50%", "STOP -100%"
    path = pod(lambda _: plan(*lines, ttl="T-20"), 1, "year/*.csv", "300R")
    sweep = "--vary", "TP +{10,20,30,40,50,60,70,80,85,90}%", "--vary", "STOP -{50,75,100,125,150,175,200,250,300,400}%"
    lap("A year of minute 0DTE chains", "run", path, "--json", rounds=1)
    lap("The same, cached", "run", path, "--json", cached=True)
    lap("A grade of it, cached", "grade", path, "--json", cached=True, rounds=1)
    lap("A sweep of 100 on it, cached", "grade", path, *sweep, "--json", cached=True, rounds=1)


def one_huge_day():
    day = date(2025, 3, 3)
    lines = "WHEN time >= 10:00", "DO sell 1 20d P, buy 1 wing 5 P @ credit bid", "TP +50%", "STOP -100%"
    path = Path(pod(lambda _: plan(*lines), 1, "huge.txt"))
    path.write_text(path.read_text().replace("SPY", "SPX"))
    expiries = [calendar.sessions_later(day, count).day for count in range(64)]
    for strikes in (np.arange(5700, 5900, 5), np.arange(4800, 6805, 5)):
        write_minutes("huge.txt", "SPX", day, 5800, strikes, expiries, np.random.default_rng(4))
        contracts = 2 * len(strikes) * len(expiries)
        lap(f"One SPX day of {contracts:,} contracts, {390 * contracts:,} quotes", "run", path, "--json", rounds=1)
    lap("The same, cached", "run", path, "--json", cached=True)


def put_spread(_):
    lines = "USING 45dte", "DO sell 1 30d P, buy 1 15d P @ credit bid", "TP +50%", "STOP -200%", "EXIT dte <= 21"
    return plan(*lines, budget="10R", ttl="+40d")


def years_of_chains():
    sweep = "--vary", "TP +{30,40,50,60,70}%", "--vary", "STOP -{100,150,200,250,300}%"
    for days in (100, 1000):
        rows, path = write_chains(days), pod(put_spread, 1, f"chains-{days}.txt", "1000R")
        lap(f"{days:,} daily chains, {rows:,} quotes", "run", path, "--json")
    lap("The same, cached", "run", path, "--json", cached=True)
    lap("A sweep of 25 on them", "grade", path, *sweep, "--json", rounds=1)
    targets = ",".join(map(str, range(21, 71)))
    many = "--vary", f"TP +{{{targets}}}%", *sweep[2:]
    lap("A sweep of 250 on them", "grade", path, *many, "--json", rounds=1)


def fixed(n, level=None):
    exits = "TP 2x", "EXIT spot < 499.50 held 120s @ bid"
    return plan(f"WHEN spot > {level or 500.25 + n % 1000 / 1000:.3f}", "DO buy 1 atm C @ ask", *exits)


def moving(n):
    level = (f"spot > VWAP + {0.2 + n / 1000:.3f}", f"spot > HOD - {n / 1000:.3f}", f"velocity(5m) > p{80 + n % 19}")
    return plan(f"WHEN time >= 10:00 AND {level[n % 3]}", "DO buy 1 atm C @ mid peg", "TP 2x", "STOP -40%")


def pod(text, books, path="2025-03-03.csv", budget="1R"):
    book = [{"name": f"b{n}", "budget": budget, "coverage": ["SPY"], "text": text(n)} for n in range(books)]
    tables = "".join(f"\n[[book]]\n{toml_of(each)}" for each in book)
    Path("pod.toml").write_text(f'r_usd = 1000\n[[tape]]\npath = "{path}"\n{tables}')
    return "pod.toml"


def lap(name, *arguments, cached=False, rounds=ROUNDS):
    laps = []
    if cached:
        subprocess.run([KESTREL, "run", arguments[1]], stdout=subprocess.DEVNULL, check=True)
    for _ in range(rounds):
        for folder in ("runs",) if cached else ("runs", "cache"):
            shutil.rmtree(folder, ignore_errors=True)
        command = [sys.executable, "-c", MEASURE, KESTREL, *arguments]
        said = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True).stderr
        laps.append([float(each) for each in said.split()[-2:]])
    seconds, megabytes = map(statistics.median, zip(*laps, strict=True))
    print(f"| {name} | {seconds:.2f} s | {megabytes:.0f} MB |", flush=True)


def one_at_a_time(day, seconds):
    """Each quote at a moment of its own, a microsecond after the one before."""
    tracks = sorted(day.quotes.items(), key=lambda each: -len(each[0]))  # the share's comes last
    for row in seconds:
        for late, (symbol, quotes) in enumerate(tracks):
            one = Quotes(quotes.ts[row : row + 1] + 1000 * late, *(column[row : row + 1] for column in quotes[1:]))
            yield Batch(day.day, int(one.ts[0]), {symbol: one}, {})


def quote_to_order():
    """The core alone: the time until it has dealt with a quote, and until it has admitted the order that one fires."""
    write_day(date(2025, 3, 3))
    collect_seldom()  # as the command does
    file = load_pod(Path(pod(lambda n: fixed(0, 500.25 + n / 20), 100)))
    with open_tape(file.sources, file.days) as tape:
        (day,) = tape.batches()
        core = Core(file.spec, tape.manifest)
    reply, sent, quotes, orders = owner_replies(file.spec), [], [], []
    core.listen(lambda each: isinstance(each.event, e.OrderSent) and sent.append(time.perf_counter()))
    for batch in one_at_a_time(day, range(SECONDS)):
        start = time.perf_counter()
        core.feed(batch)
        while (need := core.advance()) != Need.TAPE:
            if need == Need.REPLY:
                for woke in (each for each in core.take() if isinstance(each.event, e.Woke)):
                    core.answer(reply(woke.book, woke.event))
        quotes.append(time.perf_counter() - start)
        orders += [each - start for each in sent[:1]]
        sent.clear()
    for name, found in (("quotes dealt with", quotes), ("quotes to an admitted order", orders)):
        median, tail = 1000 * np.percentile(found, [50, 99])
        print(f"{len(found):,} {name}: median {median:.2f} ms, 99th percentile {tail:.2f} ms")


def dense_days():
    for count in range(10):
        write_day(calendar.sessions_later(date(2025, 3, 3), count).day)
    Path("p.kestrel").write_text(fixed(0))
    lap("`kestrel --help`", "--help")
    lap("`kestrel check`", "check", "p.kestrel")
    for books in (1, 100, 1000):
        lap(f"One day, {books:,} Book{'s' * (books > 1)}", "run", pod(fixed, books), "--json")
    for books in (1, 1000):
        lap(f"One day, cached, {books:,} Book{'s' * (books > 1)}", "run", pod(fixed, books), "--json", cached=True)
    lap("One day, 1,000 Books on moving levels", "run", pod(moving, 1000), "--json")
    lap("Ten days, 1 Book", "run", pod(fixed, 1, "*.csv"), "--json")


PARTS = {each.__name__: each for each in (quote_to_order, dense_days, years_of_chains, year_of_minutes, one_huge_day)}


def main():
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
            PARTS[name]()


if __name__ == "__main__":
    main()
