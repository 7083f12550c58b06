"""What a file's header says it holds."""

import re
from functools import partial

from attrs import evolve, frozen

from kestrel.tapes.source import COLUMNS, OTHER_NAMES, FileSource, NeedsSetting
from kestrel.tapes.vendors import CONVERTED, Vendor, plain
from kestrel_runtime.base.refusal import KestrelError, nearest, suggest
from kestrel_runtime.base.units import Ns

QUOTE = ("bid", "ask", "bid_size", "ask_size")
BAR = ("open", "high", "low", "close")
CONTRACT = ("expiry", "type", "strike")
ANOTHER_THING = r"^(c|p|call|put|underlying)_(bid|ask|size)|adj|prev|(^|_)iv|implied"
"""Columns that are never offered for one with a like name."""


@frozen
class Layout:
    file: str
    columns: dict[str, str]
    """Kestrel's name for each column that it reads, and the file's."""
    settings: FileSource
    """The `[[tape]]`, with what the vendor is known to do filled in."""
    vendor: Vendor
    names_roots: bool = False
    delay: Ns = 0
    """For quotes or prices that close a bar and are stamped at its start."""


def layout(file: str, header: list[str], source: FileSource, vendor: Vendor) -> Layout:
    if vendor is CONVERTED:
        return Layout(file, {name: name for name in header}, source, vendor)
    stamped_early = source.stamp == "start" and not vendor.stamp
    source = evolve(
        source,
        columns={ours: theirs for ours, theirs in vendor.columns.items() if theirs in header} | source.columns,
        timezone=source.timezone or vendor.timezone,
        stamp=source.stamp or vendor.stamp,
        bar=source.bar or vendor.bar,
        size=source.size or vendor.size,
        dates=source.dates or vendor.dates,
    )
    found = _find_columns(file, header, source)
    if "ts" not in found and "date" in found:
        found["ts"] = found.pop("date")
    if {"open", "high", "low", "last"} <= found.keys() and not {"close", "bid"} & found.keys():
        found["close"] = found.pop("last")
    if "root" in found and not ("strike" in found and ("symbol" in found or source.symbol)):
        found["symbol"] = found.pop("root")
    if plain(found.get("dividend", "")) == "dividends" and "adj_close" not in map(plain, header):
        del found["dividend"]  # yfinance has then taken them out of the prices
    if "strike" not in found and "symbol" not in found and any("strike" in plain(each) for each in header):
        raise _missing(file, "strike", [])
    if "bid" in found:  # beside a quote, a bare price and size may be an order's or an old trade's
        found = {ours: x for ours, x in found.items() if plain(x) not in ("price", "size") or ours in source.columns}
    found |= {ours: theirs for ours, theirs in vendor.columns.items() if ours not in COLUMNS}
    needed, optional = _wanted(set(found), source)
    for name in [*needed, *([] if source.symbol else ["symbol"])]:
        if name == "open" and not {"open", "high", "low"} & found.keys():
            hint = f'If each is a price that was known at its stamp, add columns = {{ last = "{found["close"]}" }}'
            reason = f"{file} has a close, and no open, high or low"
            raise NeedsSetting("missing_column", reason, f"{hint} to its [[tape]].", last=found["close"])
        if name not in found:
            raise _missing(file, name, [each for each in header if each not in found.values()])
    if (stamped_early := stamped_early and "close" not in needed) and not source.bar:
        reason = f"{file} has no open, high, low and close to show how long after its stamp a row is known"
        raise NeedsSetting("bar_stamp", reason, 'Add bar = "1m", or whatever it is, to its [[tape]].', "bar")
    columns = {name: found[name] for name in (*needed, *optional, "symbol", "root", "date") if name in found}
    names_roots = "symbol" in found and (vendor.names_roots or plain(found["symbol"]) in COLUMNS["root"])
    return Layout(file, columns, source, vendor, names_roots, (source.bar or 0) if stamped_early else 0)


def _wanted(found: set[str], source: FileSource) -> tuple[list[str], list[str]]:
    """The columns that a file of this shape needs, and those that it may have."""
    is_chain = "strike" in found and bool({"expiry", "type", "spot"} & found or "symbol" not in found)
    row = ["ts", *(CONTRACT if is_chain else ())]
    quote = QUOTE[:2] if source.size and not set(QUOTE[2:]) & found else QUOTE
    is_quoted = bool({"bid", "ask"} & found)
    # Without a strike, these only show that rows are of options.
    hints = ["expiry", "type"] if {"expiry", "type"} <= found and not is_chain else []
    if set(BAR) <= found or ("close" in found and not is_quoted):
        return [*row, *BAR, *(quote if is_quoted else ()), *hints], ["volume", "bar", "split", "dividend"]
    if "last" in found and not set(QUOTE) & found:
        return [*row, "last", *hints], ["volume"]
    # A chain's last and volume are the day's so far, and not a trade.
    return [*row, *quote, *hints], ["spot", "spot_ts"] if is_chain or "spot" in found else ["last", "volume"]


def _find_columns(file: str, header: list[str], source: FileSource) -> dict[str, str]:
    found = {}
    claimed = {plain(each) for each in source.columns.values()}
    for name, aliases in COLUMNS.items():
        given = source.columns.get(name)
        wanted = {plain(given)} if given else set(aliases) - claimed
        matches = [each for each in header if plain(re.sub(r"_duplicated_\d+$", "", each)) in wanted]
        if not (matches or given):
            others = (other for other in OTHER_NAMES.get(name, ()) if other not in claimed)
            matches = [each for other in others for each in header if plain(each) == other][:1]
        if given and not matches:
            raise KestrelError("missing_column", f"{file} has no column called {given}", suggest(given, header))
        exact = [each for each in matches if plain(each).startswith(name)] if name != "ts" else matches
        if len(matches := exact or matches) > 1:
            reason = f"{file} has more than one column that could be {name}: {', '.join(matches)}"
            hint = f'Choose one with columns = {{ {name} = "{matches[0]}" }}.'
            raise NeedsSetting("ambiguous_column", reason, hint, **{name: matches[0]})
        if matches:
            found[name] = matches[0]
    return found


def _missing(file: str, name: str, unused: list[str]) -> KestrelError:
    error = partial(NeedsSetting, "missing_column", f"{file} has no {name} column")
    if guess := nearest(name, [each for each in unused if not re.search(ANOTHER_THING, plain(each))]):
        return error(f'If it is {guess}, add columns = {{ {name} = "{guess}" }} to its [[tape]].', **{name: guess})
    if name == "bid_size":
        hint = "If it shows no sizes, add size = 10, or as many as you trust each quote for, to its [[tape]]."
        return error(hint, "size")
    if name == "symbol":
        return error('Add symbol = "SPY", or whatever it holds, to its [[tape]].', "symbol")
    return error(f'The plain tape is ts,symbol,{",".join(QUOTE)}. Name others with columns = {{ {name} = "..." }}.')
