"""Vendors' files, made up in their own layouts, load as they come."""

import gzip
import json
import os
import shutil
import sqlite3
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

import kestrel
from kestrel.tapes.source import Days, FileSource
from kestrel.tapes.tape import open_tape
from kestrel_runtime.base.refusal import KestrelError
from tests.history.test_daily import bars
from tests.support.harness import clock, moment, plan


def rows(name, text=None, **settings):
    """Each row as its time, its symbol and its prices."""
    if text is not None:
        Path(name).write_text(text)
    with open_tape([FileSource(Path(), name, **settings)], Days()) as tape:
        return sorted(
            f"{clock(int(track.ts[row]))} {symbol} " + " ".join(f"{each[row] / 1e6:g}" for each in prices)
            for batch in tape.as_read()
            for symbol, track in batch.tracks
            for prices in [(track.bid, track.ask) if hasattr(track, "bid") else (track.last,)]
            for row in range(len(track.ts))
        )


AT_THE_CLOSE = ["2025-03-04 16:00 SPY 500", "2025-03-04 16:00 SPY250404C00505000 1.1 1.2"]
TEN = moment("10:00")


@pytest.mark.parametrize(
    "text",
    [
        "underlying,underlying_last,exchange,optionroot,type,expiration,quotedate,strike,last,bid,ask,volume\n"
        "SPY,500,*,SPY250404C00505000,call,04/04/2025,03/04/2025,505,9,1.1,1.2,7",
        "UnderlyingSymbol,UnderlyingPrice,Exchange,OptionSymbol,OptionExt,Type,Expiration,DataDate,Strike,Last,Bid,Ask\n"
        "SPY,500,*,SPY250404C00505000,,call,04/04/2025,03/04/2025 04:00:00 PM,505,9,1.1,1.2",
        "underlying_symbol,underlying_price,option_type,expiration,quote_date,strike,bid,ask,delta\n"
        "SPY,500,call,2025-04-04,2025-03-04,505,1.1,1.2,0.3",
        "symbol,exchange,date,adjusted stock close price,option symbol,expiration,strike,call/put,style,ask,bid,volume,"
        "open interest,unadjusted stock price\nSPY,NYSEArca,03/04/25,250,SYHXD,04/04/25,505,C,A,1.2,1.1,0,0,500",
    ],
)
def test_end_of_day_chains(text):
    assert rows("chain.csv", text) == AT_THE_CLOSE


def test_optionsdx_gives_calls_puts_spot_and_its_symbol_by_its_name():
    text = (
        "[QUOTE_UNIXTIME], [QUOTE_READTIME], [QUOTE_DATE], [UNDERLYING_LAST], [EXPIRE_DATE], [C_LAST], [C_SIZE],"
        f" [C_BID], [C_ASK], [STRIKE], [P_BID], [P_ASK], [P_SIZE]\n{TEN // 10**9}, 2025-03-14 10:00,"
        " 2025-03-14, 500.0, 2025-03-21, 9, 3 x 4, 2.0, 2.1, 499.0, 1.5, 1.6, 5 x 6\n"
    )
    for name in ("SPY", "QQQ"):  # the same bytes, so the cache must not answer for the second
        found = rows(f"{name.lower()}_eod_202503.txt", text)
        assert found == [
            f"10:00 {name} 500",
            f"10:00 {name}250321C00499000 2 2.1",
            f"10:00 {name}250321P00499000 1.5 1.6",
        ]


@pytest.mark.parametrize(("column", "cell", "spot"), [("", "", 5001), (",active_underlying_price", ",5000.5", 5000.5)])
def test_datashop_intervals_keep_their_roots_and_spot(column, cell, spot):
    head = "underlying_symbol,quote_datetime,root,expiration,strike,option_type,open,high,low,close,trade_volume,"
    head += f"bid_size,bid,ask_size,ask,underlying_bid,underlying_ask{column}\n"
    body = "".join(
        f"^SPX,2025-03-14 10:00:00,{x},2025-03-21,5000,C,0,0,0,0,0,9,{p},9,{p + 1},5000,5002{cell}\n"
        for x, p in (("SPXW", 25), ("SPX", 15))
    )
    assert rows("d.csv", head + body) == [
        f"10:00 SPX {spot}",
        "10:00 SPX250321C05000000 15 16",
        "10:00 SPXW250321C05000000 25 26",
    ]


def test_cboes_history_loses_only_its_bad_bar_and_says_which_cell(cli):
    text = "DATE,OPEN,HIGH,LOW,CLOSE\n03/12/2025,20,21,19,20\n03/13/2025,25,21,19,20\n03/14/2025,20,22,19,21\n"
    assert rows("VIX_History.csv", text) == ["16:00 VIX 21", "2025-03-12 16:00 VIX 20"]
    assert "1 bad row is left out, as at line 3: open is '25'" in cli("tape", "VIX_History.csv").stdout


def test_a_few_unreadable_rows_in_years_are_left_out_and_many_are_an_error():
    lines = bars(*[100] * 400).splitlines()
    assert len(rows("few.csv", "\n".join([*lines[:99], lines[99].replace("100", "#N/A!"), *lines[100:]]))) == 399
    with pytest.raises(KestrelError, match="line 2: open"):
        rows("many.csv", "\n".join([lines[0], *(each.replace("100", "x") for each in lines[1:9]), *lines[9:]]))


MINUTES = [TEN + each * 60 * 10**9 for each in range(3)]
BY_THE_MINUTE = ["10:01 SPY 5", "10:02 SPY 5", "10:03 SPY 5"]
ALPACA = [
    {"t": f"2025-03-14T14:0{each}:00Z", "o": 5, "h": 6, "l": 4, "c": 5, "v": 9, "n": 1, "vw": 5} for each in range(3)
]
MASSIVE = "ticker,volume,open,close,high,low,window_start,transactions\n"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("m.csv", MASSIVE + "".join(f"SPY,9,5,5,6,4,{x},1\nSpY,9,1,1,1,1,{x},1\n" for x in MINUTES), BY_THE_MINUTE),
        ("d.csv", f"{MASSIVE}SPY,9,5,5,6,4,{moment('00:00')},1\n", ["16:00 SPY 5"]),
        (
            "q.csv",
            "ticker,ask_exchange,ask_price,ask_size,bid_exchange,bid_price,bid_size,sequence_number,sip_timestamp\n"
            f"O:SPY250314C00500000,1,1.2,9,1,1.1,9,1,{TEN}\n",
            ["10:00 SPY250314C00500000 1.1 1.2"],
        ),
        (
            "t.csv",
            f"ticker,conditions,correction,exchange,price,sip_timestamp,size\nSPY,1,0,1,5,{TEN},9\n",
            ["10:00 SPY 5"],
        ),
        (
            "a.csv",
            "symbol,timestamp,open,high,low,close,volume,trade_count,vwap\n"
            + "".join(f"SPY,{x['t']},5,6,4,5,9,1,5\n" for x in ALPACA),
            BY_THE_MINUTE,
        ),
        ("one.json", json.dumps({"bars": ALPACA, "symbol": "SPY", "next_page_token": None}), BY_THE_MINUTE),
        ("many.json", json.dumps({"bars": {"SPY": ALPACA}, "next_page_token": None}), BY_THE_MINUTE),
        (
            "spy_daily-nearby_historical-data-03-15-2025.csv",
            "Time,Open,High,Low,Latest,Change,%Chg,Volume\n03/04/2025,5,6,4,5,0,0%,9\n03/03/2025,5,6,4,6,0,0%,9\n"
            '"Downloaded from Barchart.com as of 03-15-2025 09:52am CDT"',
            ["2025-03-03 16:00 SPY 6", "2025-03-04 16:00 SPY 5"],
        ),
    ],
)
def test_massive_alpaca_and_barchart(name, text, expected):
    assert rows(name, text) == expected


def test_one_message_names_every_setting_and_a_last_column_is_a_bars_close():
    text = "Time,Open,High,Low,Last,Volume\n" + "".join(f"2025-03-14 10:0{x},5,6,4,5,9\n" for x in range(3))
    with pytest.raises(KestrelError) as raised:
        rows("b.csv", text)
    assert all(f"{each} = " in raised.value.hint for each in ("symbol", "timezone", "stamp"))
    assert rows("b.csv", symbol="SPY", timezone="America/New_York", stamp="start") == BY_THE_MINUTE


def test_no_hint_offers_a_calls_column_for_every_row():
    with pytest.raises(KestrelError) as raised:
        rows(
            "w.csv", "ts,symbol,strike,expiry,c_bid,c_ask,p_bid,p_ask\n2025-03-14T14:00:00Z,SPY,500,2025-03-14,1,2,3,4"
        )
    assert "c_bid" not in raised.value.hint


@pytest.mark.parametrize(
    ("member", "text", "expected"),
    [
        (
            "spy.csv",
            "20250314 09:00,50000,60000,40000,50000,9\n20250314 15:00,50000,60000,40000,60000,9",
            ["10:00 SPY 5", "16:00 SPY 6"],
        ),
        ("spx.csv", "20250314 00:00,5000,5001,4999,5000.5,0", ["16:00 SPX 5000.5"]),
        (
            "spy_quote_american_call_5050000_20250404.csv",
            "20250304 00:00,1,1,1,11000,9,1,1,1,12000,9",
            AT_THE_CLOSE[1:],
        ),
        (
            "spy_quote_american_call_5050000_20250404.csv",
            "20250304 15:00,1,1,1,11000,9,1,1,1,12000,9",
            AT_THE_CLOSE[1:],
        ),
    ],
)
def test_leans_hours_and_days(member, text, expected):
    with ZipFile("lean.zip", "w") as archive:
        archive.writestr(member, text)
    assert rows("lean.zip") == expected


class TestLimits:
    def refused(self, action):
        with pytest.raises(KestrelError) as raised:
            action()
        return raised.value.code

    def test_files_that_unpack_to_far_more_than_market_data_would(self):
        Path("b.json.gz").write_bytes(gzip.compress(b"[" + b"{}," * 10_000_000 + b"{}]", 6))
        Path("b.json").write_bytes(b"[" + b"{}," * 3_000_000 + b"{}]")
        with ZipFile("b.zip", "w", ZIP_DEFLATED) as archive:
            archive.writestr("20250314_spy_minute_trade.csv", b"1\n" * 15_000_000)
        assert {self.refused(lambda name=name: rows(name)) for name in ("b.json.gz", "b.json", "b.zip")} == {
            "too_large"
        }

    @pytest.mark.parametrize("part", ["a", '"a"', " 'a' "])
    def test_a_pod_with_one_long_key(self, part):
        Path("pod.toml").write_text(".".join([part] * 40_000) + " = 1")
        assert self.refused(lambda: kestrel.run("pod.toml")) == "too_large"

    def test_a_pipe(self):
        os.mkfifo("pipe.csv")
        assert self.refused(lambda: rows("pipe.csv")) == self.refused(lambda: kestrel.run("pipe.csv")) == "unreadable"

    def test_a_crashed_run_in_a_folder_that_cannot_be_written_is_read_whole(self, sim, cli, monkeypatch):
        run = sim(plan("DO buy 1 shares @ ask"), "10:00 SPY 500").result.run
        Path("kept").mkdir()
        with sqlite3.connect(run) as finished, sqlite3.connect("open.kestrel.db") as db:
            db.execute("PRAGMA journal_mode = WAL")
            finished.backup(db)
            for suffix in ("", "-wal"):  # as a crash leaves them: all of it is still in the log
                shutil.copy(f"open.kestrel.db{suffix}", f"kept/crashed.kestrel.db{suffix}")
        monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # root may write anywhere
        assert cli("log", "kept/crashed.kestrel.db").stdout == cli("log", run).stdout != ""
        assert len(list(Path("kept").iterdir())) == 2
