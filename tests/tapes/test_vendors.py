"""Vendors' real files. Expected values are rows of those files, and facts that their publishers state."""

import csv
import io
import json
import zipfile
from datetime import datetime
from decimal import Decimal

import pytest

import kestrel
from kestrel.tapes.source import Days, FileSource
from kestrel.tapes.tape import open_tape
from tests.support.harness import NEW_YORK, plan

ET = "America/New_York"
CALL = "AAPL250221C00250000"


def ns(local):
    return round(datetime.fromisoformat(local).replace(tzinfo=NEW_YORK).timestamp() * 1e6) * 1000


def row(folder, path, settings, kind, symbol, known_at):
    """The first row known at or after that New York time, and whether it is within a microsecond of it."""
    with open_tape([FileSource(folder, path, **settings)], Days()) as tape:
        batch = tape.days[datetime.fromisoformat(known_at).date()]()
    track = getattr(batch, kind)[symbol]
    at = track.ts.searchsorted(ns(known_at))
    assert track.ts[at] - ns(known_at) < 1000
    if kind == "quotes":
        return track.bid[at] / 1e6, track.ask[at] / 1e6, track.bid_size[at], track.ask_size[at]
    return *(each[at] / 1e6 for each in (track.open, track.high, track.low, track.last)), track.volume[at]


# fmt: off
QUOTES = [
    ("lean/equity/usa/minute/goog/20151224_quote.zip", {}, "GOOG", "2015-12-24 04:01", (726, 764, 200, 100)),
    ("databento/OPRA.PILLAR/test_data.cbbo-1m.dbn.zst", {}, CALL, "2025-02-20 08:01", (0, 0, 0, 0)),
    ("databento/OPRA.PILLAR/test_data.cbbo-1m.dbn.zst", {}, CALL, "2025-02-20 09:31", (0.32, 0.34, 104, 132)),
    ("databento/EQUS.MINI/test_data.bbo-1m.dbn.zst", {}, "QQQ", "2023-03-28 07:02", (307.96, 308.04, 800, 1500)),
    ("thetadata_v3/option_history_quote.csv", {}, "AAPL241108C00220000", "2024-11-04 09:30", (0, 0, 0, 0)),
    ("thetadata_v3/option_history_quote.csv", {}, "AAPL241108C00220000", "2024-11-04 09:31", (4.55, 4.7, 598, 424)),
    ("thetadata_v3/option_history_quote.json", {}, "AAPL241108C00220000", "2024-11-04 09:31", (4.55, 4.7, 598, 424)),
    ("thetadata_v3/option_history_greeks_first_order.csv", {}, "AAPL241108C00262500", "2024-11-04 09:35",
     (0, 0.02, 0, 1)),
    ("cboe_delayed/rut_quotedata.csv", {}, "RUTW221212C01455000", "2022-12-12 20:30", (352, 374.4, 1, 1)),
    ("cboe_delayed/rut_quotedata.csv", {"size": 9}, "RUTW221212P01455000", "2022-12-12 20:30", (0, 0.05, 0, 9)),
    ("cboe_delayed/rut_quotedata.json", {"timezone": "UTC"}, "RUT231020C01000000", "2023-09-20 23:17:42",
     (809.5, 811.1, 7, 7)),
    ("polygon_rest/stock_quotes_AAPL.json", {"symbol": "AAPL"}, "AAPL", "2022-05-10 10:11:12.800638",
     (155.85, 155.87, 4, 3)),
    ("polygon_rest/option_snapshot_AAPL.json", {}, "AAPL230616C00150000", "2022-04-29 13:44:20.800059",
     (28.9, 29.25, 294, 209)),
]
TRADES = [
    ("lean/index/usa/minute/spx/20210104_trade.zip", {}, "SPX", "2021-01-04 09:31",
     (3764.61, 3769.99, 3764.61, 3766.63, 0)),
    ("databento/EQUS.MINI/test_data.ohlcv-1m.dbn.zst", {}, "QQQ", "2023-03-28 07:09",
     (307.83, 307.83, 307.8, 307.8, 1800)),
    ("databento/OPRA.PILLAR/test_data.ohlcv-1m.dbn.zst", {}, CALL, "2025-02-20 09:31",
     (0.19, 0.38, 0.19, 0.35, 70 + 19 + 20 + 80)),
    ("databento/OPRA.PILLAR/test_data.trades.dbn.zst", {}, CALL, "2025-02-20 09:30:01.631988", (*[0.2] * 4, 2)),
    ("thetadata_v3/option_history_greeks_first_order.csv", {}, "AAPL", "2024-11-04 09:35", (*[220.66] * 4, 0)),
    ("thetadata_v3/option_history_ohlc.csv", {}, "AAPL231103C00170000", "2023-11-03 09:31", (4.48, 7.05, 3.6, 4, 147)),
    ("thetadata_v3/stock_history_ohlc.csv", {"symbol": "AAPL"}, "AAPL", "2024-01-02 09:31",
     (187.15, 188.05, 186.35, 187.83, 3256708)),
    ("thetadata_v3/index_history_price.csv", {"symbol": "SPX", "timezone": ET}, "SPX", "2024-11-04 09:31",
     (*[5728.56] * 4, 0)),
    ("cboe_delayed/rut_quotedata.csv", {}, "RUT", "2022-12-12 20:30", (*[1817.4937] * 4, 0)),
    ("polygon_rest/option_snapshot_AAPL.json", {}, "AAPL", "2022-04-29 13:44:23.172073", (*[159.9606] * 4, 0)),
    ("polygon_rest/aggs_day_AAPL.json", {}, "AAPL", "2005-04-01 16:00", (1.5032, 1.5064, 1.4489, 1.4604, 642646396)),
    ("yfinance/SPY_1m.csv", {"symbol": "SPY", "timezone": ET, "stamp": "start"}, "SPY", "2024-08-23 04:01",
     (557.54, 558.15, 557.54, 558.09, 0)),
    ("end_stamped_bars/SPY_1min.csv", {"symbol": "SPY", "timezone": ET, "stamp": "end"}, "SPY", "2019-02-15 16:00",
     (277.27, 277.4, 277.19, 277.39, 2689895)),
]
# fmt: on


@pytest.mark.parametrize(("path", "settings", "symbol", "known_at", "expected"), QUOTES)
def test_a_quote(real_data, path, settings, symbol, known_at, expected):
    assert row(real_data, path, settings, "quotes", symbol, known_at) == expected


@pytest.mark.parametrize(("path", "settings", "symbol", "known_at", "expected"), TRADES)
def test_a_trade_or_bar(real_data, path, settings, symbol, known_at, expected):
    assert row(real_data, path, settings, "trades", symbol, known_at) == expected


def test_a_daily_bar_is_known_at_its_days_close_even_on_a_half_day(real_data):
    path = next(real_data.glob("tradingview/*.csv"))
    day = next(each for each in csv.DictReader(path.read_text().splitlines()) if each["time"] == "2021-11-26")
    found = row(path.parent, path.name, {"symbol": "SPX"}, "trades", "SPX", "2021-11-26 13:00")
    assert found[:4] == tuple(float(day[each]) for each in ("open", "high", "low", "close"))


def lean_rows(path, part=""):
    with zipfile.ZipFile(path) as archive:
        (member,) = (each for each in archive.namelist() if part in each)
        return list(csv.reader(io.TextIOWrapper(archive.open(member))))


def test_a_lean_folder_counts_each_tick_once_and_keeps_the_days_extremes(real_data):
    ticks = [each for each in lean_rows(real_data / "lean/equity/usa/tick/spy/20131007_trade.zip") if each[5] == "0"]
    day = datetime.fromisoformat("2013-10-07").date()
    with open_tape([FileSource(real_data, "lean", "SPY")], Days(day, day)) as tape:
        (batch,) = tape.batches()
    trades, prices = batch.trades["SPY"], [int(each[1]) * 100 for each in ticks]
    assert (trades.volume.sum(), trades.high.max(), trades.low.min(), trades.ts[0]) == (
        sum(int(each[2]) for each in ticks),
        max(prices),
        min(prices),
        ns("2013-10-07 04:00:00.464"),
    )


def lean_run(sim, real_data, symbol, day, text):
    source = {"path": str(real_data / "lean"), "symbol": symbol, "timezone": None}
    return sim(text, "a,b", source=source, book={"coverage": [symbol]}, start=day, end=day).result


def quote_at(rows, minute):
    """The closing bid and ask of the bar that ends at that minute of the day."""
    (bar,) = (each for each in rows if int(each[0]) == (minute - 1) * 60_000)
    return [float(Decimal(bar[each]) / 10_000) for each in (4, 9)]


def test_goog_on_a_half_day_fills_at_the_files_rows_and_closes_out_before_one(sim, real_data):
    result = lean_run(sim, real_data, "GOOG", "2015-12-24", plan("WHEN time >= 10:00", "DO buy 1 747.5 C @ ask"))
    rows = lean_rows(real_data / "lean/option/usa/minute/goog/20151224_quote_american.zip", "call_7475000_20151224")
    entry, close = result.fills
    left = datetime.fromisoformat(close.ts).astimezone(NEW_YORK)
    assert (entry.symbol, entry.price, left.hour) == ("GOOG151224C00747500", quote_at(rows, 600)[1], 12)
    assert close.price == quote_at(rows, left.hour * 60 + left.minute)[0]
    assert result.complete is True


def test_spxw_settles_on_the_index_value_after_the_close(sim, real_data):
    text = plan("WHEN time >= 15:00", "DO buy 1 3700 C @ ask", ttl="expiry")
    result = lean_run(sim, real_data, "SPX", "2021-01-04", text)
    rows = lean_rows(
        real_data / "lean/indexoption/usa/minute/spxw/20210104_quote_european.zip", "call_37000000_20210104"
    )
    paid = quote_at(rows, 15 * 60)[1]
    assert result.fills[0].price == paid
    assert result.pnl == pytest.approx((0.65 - paid) * 100)
    assert result.complete is True


@pytest.mark.parametrize(
    ("path", "options", "expected"),
    [
        (
            "lean/option/usa/minute/goog/20151224_quote_american.zip",
            [],
            {"quotes": 275_552, "contracts": 2192, "no_bid": 67_766, "no_ask": 45_541, "crossed": 0, "interval_s": 60},
        ),
        ("lean/indexoption/usa/minute/spxw/20210106_quote_european.zip", [], {"crossed": 7, "underlying_rows": 0}),
        ("cboe_delayed/rut_quotedata.csv", [], {"quotes": 2 * 3667, "no_bid": 778}),
        ("spy_0dte_chain/SPY_2026-08-20.csv", ["--symbol", "SPY"], {"quotes": 11_620, "crossed": 4, "no_bid": 3609}),
    ],
)
def test_the_survey_counts_what_is_in_the_file(cli, real_data, path, options, expected):
    (found,) = json.loads(cli("tape", real_data / path, *options, "--json").stdout)["symbols"]
    assert {key: found[key] for key in expected} == expected


def test_a_run_and_its_replay_say_what_the_reader_left_out(sim):
    bars = "ts,open,high,low,close\n2025-03-14 09:30,1,1,1,1\n2025-03-14 09:31,,,,\n2025-03-14 09:32,1,1,1,1"
    result = sim("", bars, source={"symbol": "SPY", "stamp": "start", "bar": "1m"}).result
    assert any(each.startswith("tape.csv: 1 ") and "left out" in each for each in result.notes)
    assert kestrel.replay(result.run).notes == result.notes


def test_databentos_definitions_are_named_for_what_they_are(cli, real_data):
    said = cli("tape", real_data / "databento/OPRA.PILLAR/test_data.definition.dbn.zst")
    assert said.exit_code == 2
    assert "Databento definitions, and no prices" in said.stderr
