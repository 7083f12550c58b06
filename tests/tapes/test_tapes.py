"""Reading tapes as people save them."""

import gc
import gzip
import shutil
from datetime import UTC, datetime

import polars as pl
import pytest

import kestrel
from kestrel.tapes import cache, sorted_file
from kestrel.tapes.containers import delimited
from kestrel_runtime.market.market import Market
from tests.support.harness import plan

CLEAN = """ts,symbol,bid,ask,bid_size,ask_size
2025-03-14T14:00:00Z,SPY,499.99,500.01,100,100
2025-03-14T14:00:00Z,SPY250314C00500000,0.95,1.00,10,10
2025-03-14T14:01:00Z,SPY,500.49,500.51,100,100
2025-03-14T14:01:00Z,SPY250314C00500000,2.10,2.15,10,10
"""
HEADER, *ROWS = CLEAN.splitlines()
PLAN = plan("DO buy 1 atm C @ ask", "TP 2x")
UNIX = {"2025-03-14T14:00:00Z": 1741960800, "2025-03-14T14:01:00Z": 1741960860}


def unix(suffix):
    text = CLEAN
    for stamp, seconds in UNIX.items():
        text = text.replace(stamp, f"{seconds}{suffix}")
    return text


@pytest.fixture
def run_on(sim):
    def run(content, name="tape.csv", **source):
        pod = sim.write(PLAN, CLEAN, source={"path": name, "timezone": None, **source})
        if content is not None:
            pod.with_name(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return kestrel.run(pod)

    return run


SAVED_AS = {
    "a byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no last newline": CLEAN.rstrip(),
    "blank lines": f"\n{HEADER}\n\n" + "\n  \n".join(ROWS) + "\n,,,,,\n\n",
    "a title": f'"Quotes, exported 14 March\n{CLEAN}',
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "bare carriage returns": CLEAN.replace("\n", "\r"),
    "a strike column": "\n".join(f"{line},{500 if n else 'strike'}" for n, line in enumerate(CLEAN.splitlines())),
    "notes of two lines": CLEAN.replace("\n", ',"a\nb"\n').replace('"a\nb"', "note", 1),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", ", "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "other names": CLEAN.replace(HEADER, "Timestamp,Ticker,Bid,Ask,Bid Size,ASK-SIZE"),
    "an index column": "\n".join(f"{n or ''},{line}" for n, line in enumerate(CLEAN.splitlines())),
    "lower case and padded symbols": CLEAN.replace("SPY25", "spy   25"),
    "sizes as floats": CLEAN.replace(",10,10", ",10.0,10.0"),
    "any order": "\n".join([HEADER, *reversed(ROWS)]),
    "rows twice": "\n".join([HEADER, *ROWS, *ROWS]),
    "offsets": CLEAN.replace("T14", " 10").replace("Z", ".000-04:00"),
    **{
        f"dates like {day}": CLEAN.replace("2025-03-14T", f"{day} ")
        for day in ("3/14/2025", "14.03.2025", "03-14-25", "2025/03/14", "20250314", "14-Mar-2025", "Fri Mar 14 2025")
    },
    "a twelve-hour clock": CLEAN.replace("T14", " 2").replace("Z", " pm UTC"),
    "a named zone": CLEAN.replace("T14", " 10").replace("Z", " EDT"),
    "the date in a column of its own": CLEAN.replace("ts,", "Date,Time,").replace("T14", ",14"),
    "Polygon's symbols": CLEAN.replace("SPY25", "O:SPY25"),
    "no seconds": CLEAN.replace(":00Z", "Z"),
    **{f"unix time{suffix}": unix(suffix) for suffix in ("", ".0", "000", "000000", "000000000")},
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_how_a_file_was_saved_changes_nothing(run_on, how):
    clean = run_on(CLEAN)
    assert (run_on(SAVED_AS[how]).hash, clean.pnl) == (clean.hash, 100)


def test_thousands_are_read_where_they_cannot_be_a_decimal_mark(run_on):
    def dear(bid, ask, size, separator=","):
        return f"{CLEAN}2025-03-14T14:01:00Z,X,B,A,S,S\n".replace(",", separator).replace(
            separator.join("XBASS"), separator.join(["X", bid, ask, size, size])
        )

    saved = [
        dear("5600.5", "5601.5", "1200"),
        dear('"5,600.50"', '"$5,601.5"', '"1,200"'),
        dear("5.600,5", "5\xa0601,5", "1 200", ";"),
    ]
    assert len({run_on(each).hash for each in saved}) == 1


def test_where_a_files_blocks_end_changes_nothing(run_on, monkeypatch):
    clean = run_on(CLEAN).hash
    for size, how in enumerate(("blank lines", "notes of two lines", "bare carriage returns", "a title") * 5, 90):
        monkeypatch.setattr(delimited, "BLOCK", size)
        shutil.rmtree(cache.folder())
        assert run_on(SAVED_AS[how]).hash == clean
        with pytest.raises(kestrel.KestrelError, match="line 11: bid"):
            run_on(CLEAN.replace("\n", "\n\n").replace("2.10", "x").replace("\n", "\n\n\n", 1))


def test_gzip_parquet_a_zone_and_named_columns_give_the_same_run(run_on, tmp_path):
    frame = pl.read_csv(CLEAN.encode()).with_columns(
        ts=pl.Series([datetime.fromtimestamp(UNIX[row[:20]], UTC) for row in ROWS])
    )
    frame.with_columns(pl.col("bid").cast(pl.Float32), pl.col("symbol").cast(pl.Categorical)).write_parquet(
        tmp_path / "t.parquet"
    )
    runs = [
        run_on(CLEAN),
        run_on(gzip.compress(CLEAN.encode()), "tape.csv.gz"),
        run_on((tmp_path / "t.parquet").read_bytes(), "tape.parquet"),
        run_on(CLEAN.replace("T14", " 9").replace("Z", ""), timezone="America/Chicago"),
        run_on(CLEAN.replace("ts,", "when,"), columns={"ts": "When"}),
        run_on(CLEAN, "tape [1].csv"),
    ]
    assert len({run.hash for run in runs}) == 1


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (None, "no_such_tape", "no file matches other.csv"),
        ("", "empty_tape", "is empty"),
        (HEADER + "\n", "empty_tape", "has no rows"),
        (CLEAN.replace("ask_size", "ask_sz"), "missing_column", 'columns = { ask_size = "ask_sz" }'),
        (CLEAN.replace("symbol", "what"), "missing_column", 'symbol = "SPY"'),
        (CLEAN.replace("bid_size", "time"), "ambiguous_column", "ts, time"),
        (CLEAN.replace("Z", ""), "no_timezone", "timezone ="),
        (CLEAN.replace("2025-03-14T14:01:00Z", "3/32/2025 10:01"), "bad_tape", "line 4: ts is '3/32/2025 10:01'"),
        (CLEAN.replace("2025-03-14T14", "03/04/2025 14"), "ambiguous_date", 'dates = "month-first"'),
        (CLEAN.replace("2025-03-14T14", "03-04-05 14"), "ambiguous_date", "03-04-05"),
        (CLEAN.replace("T14:01:00Z", ""), "bad_tape", "line 4: ts is '2025-03-14'"),
        (CLEAN.replace("T14:01:00Z", " 14:01 PM UTC"), "bad_tape", "line 4"),
        ("ts,symbol,bid,ask\n2025-03-14T14:00:00Z,SPY,1,2", "missing_column", "size = 10"),
        (CLEAN.replace("2025-03-14T14:01:00Z", ""), "bad_tape", "line 4: ts is empty"),
        (CLEAN.replace("2.10", "2.1O"), "bad_tape", "line 5: bid is '2.1O'"),
        (CLEAN.replace("250314C", "251314C"), "bad_tape", "line 3: symbol"),
        (CLEAN[:-8], "bad_tape", "cut short"),
        (CLEAN.replace("2.10", "2,10"), "bad_tape", "line 5: it has more fields"),
        (CLEAN.replace("\n", ",note\n").replace("2.10", "2,10"), "bad_tape", "line 5: it has more fields"),
        (CLEAN.replace(",", ";").replace(";10;", ";1.200;"), "bad_tape", "thousands"),
        (unix("").replace("1741960800", "20250314100000"), "bad_tape", "line 2: ts is '20250314100000'"),
        (CLEAN.replace("2.10", '"2,100"'), "bad_tape", "line 5: bid is '2,100'"),
        ("day,symbol,open,high,low,close\n2025-03-13,X,1,1,1,1\n2025-03-14,X,,1,1,1", "bad_tape", "3: open is empty"),
        (CLEAN.replace("SPY,", "SPY.,"), "bad_tape", "not a symbol"),
        (CLEAN.encode("utf-16"), "bad_tape", "UTF-8"),
        (CLEAN.replace("-14T", "-15T"), "empty_tape", "no trading day"),
        ("ts,symbol,open,high,low,close\n2025-03-14T14:00:00Z,SPY,1,1,1,1", "bar_stamp", 'stamp = "start"'),
    ],
)
def test_a_bad_tape_gets_one_clear_message_and_writes_nothing(run_on, tmp_path, content, code, words):
    with pytest.raises(kestrel.KestrelError) as caught:
        run_on(content, "other.csv")
    assert caught.value.code == code
    assert not (tmp_path / "runs").exists()
    assert words in f"{caught.value.reason} {caught.value.hint}"


def test_a_chain_snapshot_is_its_quotes_and_a_spot(run_on):
    chain = """quote_time,spot,expiry,type,strike,bid,ask,bid_size,ask_size,delta,volume
2025-03-14 10:00:00,500.2,2025-03-14,call,500.0,0.95,1.00,10.0,10.0,0,77
2025-03-14 10:00:00,500.2,2025-03-14,C,501.0,0.45,0.50,10.0,10.0,0,77
2025-03-14 10:05:00,500.9,2025-03-14,C,500.0,2.10,2.15,10.0,10.0,,99"""
    run = run_on(chain, symbol="spy", timezone="America/New_York")
    assert [(fill.symbol, fill.price) for fill in run.fills] == [
        ("SPY250314C00500000", 1.0),
        ("SPY250314C00500000", 2.0),
    ]


def test_trades_that_share_a_stamp_all_count_toward_vwap(sim):
    tape = "10:00 SPY last 100 300 | SPY last 104 100 \n 10:01 SPY last 110 0"
    assert "VWAP was 101.00" in sim(plan("WHEN spot < VWAP", "DO buy 1 shares @ ask"), tape).idle[0]


def test_a_long_tape_that_is_read_in_stretches_and_stored_in_parts_gives_the_same_run(sim, monkeypatch):
    days = "\n".join(f"day 2025-03-{day} \n 10:00 SPY 500 | 500C 0.95 1.00 \n 11:00 500C 2 2.1" for day in (12, 14, 13))
    whole = sim(PLAN, days).result
    monkeypatch.setattr(delimited, "BLOCK", 100)
    shutil.rmtree(cache.folder())
    monkeypatch.setattr(sorted_file, "SORTED_AT_ONCE", 1)
    monkeypatch.setattr(sorted_file, "MOST_WAITING", 0)
    assert (sim(PLAN, days).result.hash, whole.pnl) == (whole.hash, 300)


@pytest.mark.slow
def test_past_days_are_let_go(sim):
    days = "\n".join(f"day 2025-03-{day} \n 10:00 SPY 500" for day in (10, 11, 12, 13, 14, 17, 18, 19, 20, 21))
    gc.collect()
    gc.disable()
    try:
        text = plan("WHEN spot > ema(3, 1m) OR spot > 0", "DO buy 1 shares @ ask", "STOP -9%", ttl="+30d")
        assert kestrel.run(sim.write(text, days)).fills
        assert sum(type(each) is Market for each in gc.get_objects()) <= 5
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("kind", "symbol"), [("trend", "SPY"), ("range", "QQQ"), ("fakeout", "SPY"), ("shock", "SPX"), ("gap", "SPY")]
)
def test_a_synthetic_day_is_seeded_labelled_and_tradable(sim, kind, symbol):
    def run(seed):
        source = {"path": None, "timezone": None, "synthetic": kind, "seed": seed, "symbol": symbol}
        spread = plan("USING 7dte", "DO sell 1 30d P, buy 1 wing 5 P @ credit bid", ttl="11:00")
        return sim(spread, CLEAN, source=source, book={"coverage": [symbol]}).result

    first = run(7)
    assert first.synthetic is True
    assert first.complete is True
    assert len(first.fills) == 4
    assert first.notes == []
    assert first.hash == run(7).hash != run(8).hash


def test_an_index_may_carry_zeros_where_its_quote_would_be(sim):
    tape = "10:00 SPX 0 0 0 0 | SPX last 5000 | SPXW:5000C 9.9 10"
    assert sim(PLAN, tape, book={"coverage": ["SPX"]}).fills[0] == "10:00 buy 1 5000C 10.00 entry"
