"""Real SPY chains. Expected values are worked out here from the files' rows, with the standard library alone."""

import csv
import re
from collections import defaultdict
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

import kestrel
from tests.support.harness import NEW_YORK, plan

CONDOR = (Path(__file__).parents[2] / "scenarios" / "iron-condor" / "condor.kestrel").read_text()
DEFAULTS = {"latency": None, "fee": None, "stale_after": None}
FEE = Decimal("0.65")


def snapshots(*paths):
    """By market time: the spot, and each (strike, right)'s bid and ask."""
    found = defaultdict(dict)
    for path in paths:
        for row in csv.DictReader(path.read_text().splitlines()):
            chain = found[datetime.fromisoformat(row["quote_ts"]).replace(tzinfo=NEW_YORK)]
            chain["spot"] = Decimal(row["spot"])
            chain[int(float(row["strike"])), row["type"]] = (Decimal(row["bid"]), Decimal(row["ask"]))
    return dict(sorted(found.items()))


def run_on(sim, path, books, **options):
    return sim(books, "a,b", source={"path": str(path), "symbol": "SPY", "timezone": None}, fills=DEFAULTS, **options)


def contract(fill):
    return int(fill.symbol[-8:]) // 1000, fill.symbol[-9]


def test_three_books_on_one_day(sim, spy_days):
    day = snapshots(spy_days / "SPY_2026-07-30.csv")
    books = {
        "target": plan("WHEN time >= 13:00", "DO buy 2 atm C @ ask", "TP +30%"),
        "exit": plan("WHEN spot > open + 2", "DO buy 1 -1 P @ ask", "EXIT spot > entry + 1.5"),
        "clock": plan("WHEN time >= 11:00", "DO buy 3 +2 C @ ask", ttl="14:00"),
    }
    result = run_on(sim, spy_days / "SPY_2026-07-30.csv", books).result

    def first(test, after=None):
        return next(when for when, chain in day.items() if (not after or when > after) and test(when, chain))

    def nearest(when):
        return int((day[when]["spot"] - Decimal("0.5")).to_integral_value("ROUND_CEILING"))

    latency, expected = timedelta(milliseconds=100), {}
    start = first(lambda when, _: when.hour >= 13)
    call = (nearest(start), "C")
    target = (day[start][call][1] * Decimal("1.3")).quantize(Decimal("0.01"), "ROUND_CEILING")
    expected["target"] = (
        call,
        2,
        start + latency,
        day[start][call][1],
        first(lambda _, chain: chain[call][0] >= target, start),
        target,
    )

    start = first(lambda _, chain: chain["spot"] > day[min(day)]["spot"] + 2)
    put, end = (
        (nearest(start) - 1, "P"),
        first(lambda _, chain: chain["spot"] > day[start]["spot"] + Decimal("1.5"), start),
    )
    expected["exit"] = (put, 1, start + latency, day[start][put][1], end + latency, day[end][put][0])

    start = first(lambda when, _: when.hour >= 11)
    far, end = (nearest(start) + 2, "C"), start.replace(hour=14, minute=0, second=0)
    expected["clock"] = (
        far,
        3,
        start + latency,
        day[start][far][1],
        end + latency,
        day[max(when for when in day if when <= end)][far][0],
    )

    for book in result.books:
        traded, qty, entered, paid, exited, received = expected[book.name]
        fills = [
            (contract(f), f.side, f.qty, datetime.fromisoformat(f.ts), f.price)
            for f in result.fills
            if f.book == book.name
        ]
        assert fills == [(traded, "buy", qty, entered, float(paid)), (traded, "sell", qty, exited, float(received))]
        assert book.pnl == float(qty * ((received - paid) * 100 - 2 * FEE))
    assert result.complete is True
    assert result.synthetic is False
    assert result.fees == 7.8
    assert kestrel.replay(result.run).hash == result.hash


def test_the_whole_folder_runs_as_one_tape_and_its_broken_days_say_so(sim, spy_days):
    result = run_on(
        sim, spy_days / "*.csv", plan("WHEN time >= 10:00", "DO buy 1 atm C @ ask"), book={"budget": "5R"}
    ).result
    assert " ".join(day[5:] for day in result.days) == "07-07 07-20 07-22 07-23 07-27 07-29 07-30 08-06 08-20"
    for note in ("07-07: SPY has no data", "07-23: SPY has a hole from 10:55:07 to 13:46:12", "08-06: SPY starts late"):
        assert any(note in each for each in result.notes)
    book = result.books[0]
    assert len(book.trades) == 8
    assert len(book.idle) == 1
    assert result.complete is False
    assert [each.reason for each in book.open] == ["the tape has no settlement value for SPY on 2026-07-23"]
    assert kestrel.replay(result.run).hash == result.hash


def test_the_iron_condor(sim, spy_days):
    days = snapshots(*spy_days.glob("*.csv"))
    result = run_on(sim, spy_days / "*.csv", CONDOR, book={"budget": "3R"}).result
    orders = defaultdict(list)
    for fill in result.fills:
        orders[datetime.fromisoformat(fill.ts), fill.reason].append(fill)
    held, credit, entered, endings = {}, None, None, []

    def fair(chain):
        """Intrinsic, and the mid of the out-of-the-money option at each strike."""
        total = 0
        for (strike, right), count in held.items():
            bid, ask = chain[strike, "C" if strike >= chain["spot"] else "P"]
            total -= count * (
                max(0, (chain["spot"] - strike) * (1 if right == "C" else -1)) + ((bid + ask) / 2 if bid else 0)
            )
        return total

    for (when, reason), fills in orders.items():
        stamp = max(each for each in days if each <= when)
        chain, signs = days[stamp], {contract(fill): 1 if fill.side == "buy" else -1 for fill in fills}
        quoted = {key: chain[key][sign > 0] for key, sign in signs.items()}
        paid = sum(signs[contract(fill)] * Decimal(str(fill.price)) for fill in fills)
        if reason == "tp" and when == stamp:  # it was resting, so it gets its own limit and no better
            assert (
                sum(signs[key] * quoted[key] for key in signs)
                <= paid
                == (credit * Decimal("0.2")).quantize(Decimal("0.01"), "ROUND_FLOOR")
            )
        else:
            assert {contract(fill): Decimal(str(fill.price)) for fill in fills} == quoted
        if reason == "entry":
            held, credit, entered = signs, -paid, when
            assert [(abs(a[0] - b[0]), a[1] == b[1]) for a, b in zip(*[iter(held)] * 2, strict=True)] == [(5, True)] * 2
        elif reason != "cutoff":
            assert set(signs) == {key for key, count in held.items() if count < 0 or chain[key][0] > 0}
            breaches = [each for each in days if entered < each <= when and fair(days[each]) >= 2 * credit]
            assert breaches == ([stamp] if reason == "stop" else [])
            endings.append((reason, len(signs)))
    assert {"stop", "tp"} <= {reason for reason, _ in endings}
    assert min(legs for _, legs in endings) < 4


@pytest.mark.parametrize("day", ["07-22", "07-30"])
def test_sixteen_delta_agrees_with_the_vendors_delta(cli, sim, spy_days, day):
    path = spy_days / f"SPY_2026-{day}.csv"
    pod = sim.write(CONDOR, "a,b", source={"path": str(path), "symbol": "SPY"}, fills=DEFAULTS)
    rows = list(csv.DictReader(path.read_text().splitlines()))
    stamp = max(row["quote_ts"] for row in rows if row["quote_ts"][11:] <= "11:00")
    for right, strike in (
        re.findall(r"sell 1 SPY\d{6}(.)(\d{5})", cli("check", pod, "--at", "11:00").stdout) or pytest.fail()
    ):
        closest = min(
            (row for row in rows if (row["quote_ts"], row["type"]) == (stamp, right)),
            key=lambda row: abs(abs(float(row["delta"])) - 0.16),
        )
        assert abs(float(closest["strike"]) - int(strike)) <= 1
