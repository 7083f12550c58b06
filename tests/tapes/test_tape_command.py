"""`kestrel tape`."""

import json
import tomllib
import zipfile
from pathlib import Path

import pytest

from kestrel.tapes.containers import delimited
from kestrel.tapes.source import Days, FileSource
from kestrel.tapes.tape import open_tape

FAULTY = """ts,symbol,bid,ask,bid_size,ask_size,last,volume
2025-03-14 09:30,SPY,500,500.02,1,1,500.01,7
2025-03-14 09:31,SPY,500.05,500.02,1,1,,
2025-03-14 09:32,SPY,NaN,500.02,1,1,,9
2025-03-14 09:32,SPY250321P00495500,,0.05,0,3,,
2025-03-14 09:33,SPY,500,500.02,1,1,,
2025-03-14 15:59,SPY,500,500.02,1,1,,
2025-03-15 10:00,SPY,500,500.02,1,1,,
"""
BARS = "".join(f"2025-03-14 09:{minute}:00-04:00,2,3,1,1.5,10\n" for minute in (30, 35, 40, 50))
YFINANCE = "Price,Close,High,Low,Open,Volume\nTicker,SPY,SPY,SPY,SPY,SPY\nDatetime,,,,,\n" + BARS
ZONE = ("--timezone", "America/New_York")


def pinned(path, **settings):
    with open_tape([FileSource(Path(), path, **settings)], Days()) as tape:
        return tape.manifest.days


def test_it_says_what_a_file_holds(cli):
    Path("day.csv").write_text(FAULTY)
    found = json.loads(cli("tape", "day.csv", *ZONE, "--json").stdout)
    assert found["symbols"] == [
        {
            **{
                "symbol": "SPY",
                "days": ["2025-03-14"],
                "underlying_rows": 7,
                "days_without_spot": [],
                "contracts": 1,
                "interval_s": 60,
            },
            **{"expiries": ["2025-03-21"], "quotes": 6, "trades": 2, "crossed": 1, "stale": 2, "invalid": 1},
            **{"no_bid": 1, "no_ask": 0, "gaps": 1, "has_volume": True},
            "longest_gaps": [["2025-03-14T09:33:00-04:00", "2025-03-14T15:59:00-04:00"]],
        }
    ]
    assert "2025-03-15" in found["notes"][0]
    assert tomllib.loads(found["block"]) == {"tape": [{"path": "day.csv", "timezone": "America/New_York"}]}
    assert "1 crossed, 2 stale" in cli("tape", "day.csv", *ZONE).stdout


def test_a_hint_names_the_option_that_decides(cli):
    Path("day.csv").write_text(FAULTY.replace("ask_size", "ask_sz"))
    assert '--column ask_size="ask_sz"' in cli("tape", "day.csv").stderr
    assert '--timezone "America/New_York"' in cli("tape", "day.csv", "--column", "ask_size=ask_sz").stderr


@pytest.mark.parametrize("content", [FAULTY, YFINANCE])
def test_a_converted_file_is_the_same_tape_and_nothing_is_overwritten(cli, content):
    Path("day.csv").write_text(content)
    assert 'path = "day.parquet"' in cli("tape", "day.csv", *ZONE, "--to", "day.parquet").stdout
    assert pinned("day.parquet") == pinned("day.csv", timezone="America/New_York")
    assert "already there" in cli("tape", "day.csv", *ZONE, "--to", "day.parquet").stderr


def test_yfinances_three_line_header_needs_no_settings():
    Path("yahoo.csv").write_text(YFINANCE)
    Path("plain.csv").write_text("ts,close,high,low,open,volume\n" + BARS)
    assert pinned("yahoo.csv") == pinned("plain.csv", symbol="SPY", stamp="start", bar=300 * 10**9)


@pytest.mark.parametrize("block", [*range(180, 380, 20), 4_000_000])
def test_in_a_newest_first_file_the_first_of_a_stamps_rows_stands(monkeypatch, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    header, *rows = FAULTY.replace("09:31", "09:30").splitlines()
    Path("old.csv").write_text("\n".join([header, *rows]))
    Path("new.csv").write_text("\n".join([header, *reversed(rows)]))
    assert pinned("new.csv", timezone="UTC") == pinned("old.csv", timezone="UTC")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", b'{"results": [{"t": 1', "could not be read"),
        ("a.json", b"[" * 100_000, "could not be read"),
        ("a.json", b'{"results": []}', "has no rows"),
        ("a.zip", b"PK not one", "could not be read"),
        ("a.dbn", b"DBN", "could not be read"),
        ("a.dbn.zst", b"not compressed", "could not be read"),
        ("a.csv.gz", b"\x1f\x8b\x08\x00", "could not be read"),
        ("a.csv", b"date,symbol,open,high,low,close\n2025-03-03,SPY,1,1,1,1\n2025-03-10,SPY,1,1,1,1", "a day or less"),
        ("a.csv", YFINANCE.replace("Volume", "Close").replace("SPY\n", "QQQ\n").encode(), "more than one column"),
    ],
)
def test_a_broken_file_gets_a_clear_error(cli, name, content, words):
    Path(name).write_bytes(content)
    result = cli("tape", name)
    assert result.exit_code == 2
    assert words in result.stderr


def test_a_zip_that_is_not_leans_is_refused(cli):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("day.csv", FAULTY)
    assert "Unpack" in cli("tape", "a.zip").stderr


@pytest.mark.parametrize(("time", "interval"), [("15:45", 86_400), ("17:30", 86_400), ("19:00", None)])
def test_it_calls_a_lone_quote_daily_only_where_a_run_would(cli, time, interval):
    Path("day.csv").write_text(f"ts,symbol,bid,ask,bid_size,ask_size\n2025-03-14 {time},SPY,500,500.02,1,1\n")
    (found,) = json.loads(cli("tape", "day.csv", *ZONE, "--json").stdout)["symbols"]
    assert found["interval_s"] == interval
    assert bool(pinned("day.csv", timezone=ZONE[1])[0].daily) == bool(interval)
