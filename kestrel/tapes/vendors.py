"""What each vendor's files leave unsaid. A `[[tape]]`'s own settings come before these."""

import re
from collections.abc import Callable, Collection

import polars as pl
from attrs import field, frozen

from kestrel_runtime.base.units import DAY, HOUR, MINUTE, SECOND, Ns

NEW_YORK = "America/New_York"
FOOTER = "Downloaded from"
"""How Barchart's last line starts. It is no row."""
_DBN_BARS = {"32": SECOND, "33": MINUTE, "34": HOUR, "35": DAY}


@frozen
class Vendor:
    name: str
    marks: str = ""
    """Columns that, together, only these files have."""
    columns: dict[str, str] = field(factory=dict)
    """Kestrel's name and the vendor's, where it is not a usual one."""
    timezone: str | None = None
    stamp: str | None = None
    bar: Ns | None = None
    size: int | None = None
    """For quotes that show no size: the least that was surely there."""
    names_roots: bool = False
    """Whether SPX beside a strike means the monthly options, and not any options on the index."""
    tidy: Callable[[pl.LazyFrame], pl.LazyFrame] | None = None
    """For the whole file at once."""
    reshape: Callable[[pl.LazyFrame], pl.LazyFrame] = lambda table: table
    """For any of its rows. Columns that it does not know must stay."""
    dates: str | None = None
    changes_only: bool = False
    regular_hours: bool = False
    """Whether its bars hold nothing from before the open."""
    file_names: str | None = None
    """A pattern for the names that give the symbol, before their first mark."""
    lacks: str | None = None
    """For files that come with a vendor's tapes, and are not one."""


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().strip("[]").lower())


def _named(prefix: str, **columns: str) -> dict[str, str]:
    return {ours: f"{prefix}{theirs}" for ours, theirs in columns.items()}


def _in_dollars(*names: str) -> Callable[[pl.LazyFrame], pl.LazyFrame]:
    """Databento writes billionths of a dollar unless asked for decimals, and the largest integer for no price."""

    def dollars(cell: pl.Expr) -> pl.Expr:
        whole = cell.cast(pl.String).cast(pl.Int64, strict=False)
        scaled = pl.when(whole < 2**63 - 1).then(whole / 1e9).cast(pl.String)
        # A spreadsheet saves 500.00 as 500, and nothing trades at a hundredth of a cent.
        return pl.when(whole.is_null() | (whole < 100_000)).then(cell.cast(pl.String)).otherwise(scaled)

    return lambda table: table.with_columns(dollars(pl.col(name)).alias(name) for name in names)


def _across_exchanges(table: pl.LazyFrame) -> pl.LazyFrame:
    """One bar from each exchange's. Nothing says which traded first or last, so the busiest opens and closes it."""
    prices = pl.col("open", "high", "low", "close").cast(pl.Float64)
    table = _in_dollars("open", "high", "low", "close")(table).with_columns(prices, pl.col("volume").cast(pl.Int64))
    busiest = pl.col("open", "close").get(pl.col("volume").arg_max())
    length = pl.col("rtype").cast(pl.String).replace_strict(_DBN_BARS, default=None).alias("bar")
    bars = table.unique(maintain_order=True).group_by("ts_event", "symbol", length, maintain_order=True)
    return bars.agg(busiest, pl.max("high"), pl.min("low"), pl.sum("volume"))


def _calls_and_puts(table: pl.LazyFrame) -> pl.LazyFrame:
    """optionsDX has a call and a put in each row, and sizes such as `30 x 40`."""

    def side(right: str) -> pl.Expr:
        sizes = pl.col(f"{right}_size").cast(pl.String).str.extract_groups(r"(\d+) *x *(\d+)")
        bid_size, ask_size = (sizes.struct[each].fill_null("0") for each in range(2))
        bid, ask = f"{right}_bid", f"{right}_ask"
        return pl.struct(type=pl.lit(right), bid=bid, ask=ask, bid_size=bid_size, ask_size=ask_size)

    both = table.with_columns(side=pl.concat_list(side("c"), side("p"))).drop("quote_date", strict=False)
    return both.explode("side").unnest("side")


def _datashop(table: pl.LazyFrame) -> pl.LazyFrame:
    """Its bars are the options' trades, which fill nothing. Only files with calculations have the active price."""
    bid, ask = (pl.col(f"underlying_{side}").cast(pl.Float64, strict=False) for side in ("bid", "ask"))
    spot: pl.Expr = pl.when((bid > 0) & (ask >= bid)).then((bid + ask) / 2)
    if "active_underlying_price" in table.collect_schema():
        active = pl.col("active_underlying_price").cast(pl.Float64, strict=False)
        spot = pl.when(active > 0).then(active).otherwise(spot)
    return table.drop("open", "high", "low", "close", strict=False).with_columns(spot=spot)


def _without_a_footer(table: pl.LazyFrame) -> pl.LazyFrame:
    return table.filter(~pl.any_horizontal(pl.col(pl.String).str.starts_with(FOOTER)).fill_null(False))


def _common_shares(table: pl.LazyFrame) -> pl.LazyFrame:
    """Massive writes a preferred share as BCpC, and BCPC is another company."""
    return table.filter(~pl.col("ticker").str.contains(r"[A-Z][a-z]").fill_null(False))


def _end_of_day(name: str, marks: str) -> Vendor:
    return Vendor(name, marks, timezone=NEW_YORK, size=END_OF_DAY_SIZE, dates="month-first")


END_OF_DAY_SIZE = 10
_QUOTE = {name: name for name in ("bid", "ask", "bid_size", "ask_size")}

_BAR = {"ts": "t", "open": "o", "high": "h", "low": "l", "close": "c", "volume": "v"}
CONVERTED = Vendor("Kestrel", "ts symbol bar_start average last bid ask")
VENDORS = (
    CONVERTED,
    Vendor("zero-dte-lab snapshots", "fetched_at_et", timezone=NEW_YORK),
    Vendor("ThetaData quotes", "timestamp bid_exchange bid_condition", timezone=NEW_YORK, names_roots=True),
    Vendor("ThetaData greeks", "timestamp iv_error underlying_timestamp", timezone=NEW_YORK, names_roots=True, size=1),
    Vendor("ThetaData bars", "timestamp close count vwap", timezone=NEW_YORK, names_roots=True, stamp="start"),
    Vendor(
        "ThetaData quotes",
        "response.contract.strike response.data.bid_condition",
        _named("response.contract.", symbol="symbol", expiry="expiration", type="right", strike="strike")
        | _named("response.data.", ts="timestamp", **_QUOTE),
        NEW_YORK,
        names_roots=True,
    ),
    Vendor(
        "Polygon quotes",
        "results.sip_timestamp results.bid_price",
        _named(
            "results.", ts="sip_timestamp", bid="bid_price", ask="ask_price", bid_size="bid_size", ask_size="ask_size"
        ),
        changes_only=True,
    ),
    Vendor(
        "Polygon option snapshots",
        "results.details.ticker results.last_quote.last_updated",
        _named("results.last_quote.", ts="last_updated", **_QUOTE)
        | _named("results.", symbol="details.ticker")
        | _named("results.underlying_asset.", spot="price", spot_ts="last_updated"),
    ),
    Vendor("Polygon bars", "ticker results.t results.c", _named("results.", **_BAR), stamp="start"),
    Vendor(
        "Cboe chain",
        "data.options.option data.current_price",
        _named("data.options.", symbol="option", **_QUOTE) | {"spot": "data.current_price"},
    ),
    Vendor(
        "Massive quotes",
        "ticker sip_timestamp bid_price",
        {"ts": "sip_timestamp"},
        changes_only=True,
        reshape=_common_shares,
    ),
    Vendor("Massive trades", "ticker sip_timestamp price", {"ts": "sip_timestamp"}, reshape=_common_shares),
    Vendor(
        "Massive bars",
        "ticker window_start transactions",
        {"ts": "window_start"},
        stamp="start",
        reshape=_common_shares,
    ),
    Vendor("Alpaca bars", "timestamp close trade_count vwap", stamp="start"),
    Vendor("Alpaca bars", "bars.t bars.c", _named("bars.", **_BAR, symbol="symbol"), stamp="start"),
    Vendor(
        "Barchart",
        "time open high low change",
        dates="month-first",
        reshape=_without_a_footer,
        file_names=r"_(intraday|daily|price)-",
    ),
    Vendor(
        "optionsDX",
        "quote_unixtime c_bid p_bid c_size",
        {"ts": "quote_unixtime"},
        reshape=_calls_and_puts,
        file_names=r"[_.]",
    ),
    Vendor("Cboe DataShop", "quote_datetime root underlying_bid underlying_ask", timezone=NEW_YORK, reshape=_datashop),
    _end_of_day("DeltaNeutral", "underlying_last optionroot quotedate"),
    _end_of_day("DeltaNeutral", "underlyingprice optionsymbol datadate"),
    _end_of_day("IVolatility", "option_symbol style call/put"),
    _end_of_day("IVolatility", "option_symbol style call_put"),
    Vendor("optopsy", "underlying_symbol option_type expiration quote_date", timezone=NEW_YORK, size=END_OF_DAY_SIZE),
    Vendor("Databento definitions", "rtype raw_symbol instrument_class", lacks="prices"),
    Vendor(
        "Databento quotes",
        "ts_recv rtype bid_px_00",
        {"ts": "ts_recv", "bid": "bid_px_00", "ask": "ask_px_00", "bid_size": "bid_sz_00", "ask_size": "ask_sz_00"},
        tidy=_in_dollars("bid_px_00", "ask_px_00"),
        changes_only=True,
    ),
    Vendor(
        "Databento trades",
        "ts_recv rtype action depth price",
        {"ts": "ts_recv", "last": "price", "volume": "size"},
        tidy=lambda table: _in_dollars("price")(table.filter(pl.col("action") == "T")),
    ),
    Vendor(
        "Databento bars", "ts_event rtype open", {"ts": "ts_event", "bar": "bar"}, stamp="start", tidy=_across_exchanges
    ),
)
PLAIN = Vendor("plain", file_names=r"_history\b")  # as Cboe names each index's


def recognise(header: Collection[str]) -> Vendor:
    return next((each for each in VENDORS if set(each.marks.split()) <= set(map(plain, header))), PLAIN)
