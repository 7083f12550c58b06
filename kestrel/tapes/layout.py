"""What a file's header says it holds."""

import re

from attrs import frozen

from kestrel.tapes.source import COLUMNS, FileSource
from kestrel_runtime.refusal import KestrelError, nearest, suggest

QUOTE = ("bid", "ask", "bid_size", "ask_size")
BAR = ("open", "high", "low", "close")
CONTRACT = ("expiry", "type", "strike")


@frozen
class Layout:
    columns: dict[str, str]
    """Kestrel's name for each column that it reads, and the file's."""
    timezone: str | None


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def layout(file: str, header: list[str], source: FileSource) -> Layout:
    found = _find_columns(file, header, source)
    if "strike" in found and ("spot" in found or "symbol" not in found):
        needed, optional = ["ts", *QUOTE, *CONTRACT, "spot"], ["symbol"]
    elif "close" in found and "bid" not in found and "ask" not in found:
        needed, optional = ["ts", *BAR], ["symbol", "volume"]
        if not source.bar or not source.stamp:
            hint = 'Add bar = "1m", and stamp = "start" or stamp = "end", to its [[tape]].'
            raise KestrelError("bar_stamp", f"{file} holds bars, which are only known once they end", hint)
    elif "last" in found and not any(name in found for name in QUOTE):
        needed, optional = ["ts", "last"], ["symbol", "volume"]
    else:
        needed, optional = ["ts", *QUOTE], ["symbol", "last", "volume"]
    for name in [*needed, *([] if source.symbol else ["symbol"])]:
        if name not in found:
            raise _missing(file, name, [each for each in header if each not in found.values()])
    # The zero-dte-lab snapshots say their zone in the name of their other time column.
    zone = source.timezone or ("America/New_York" if "fetched_at_et" in map(plain, header) else None)
    return Layout({name: found[name] for name in (*needed, *optional) if name in found}, zone)


def _find_columns(file: str, header: list[str], source: FileSource) -> dict[str, str]:
    found = {}
    claimed = {plain(each) for each in source.columns.values()}
    for name, aliases in COLUMNS.items():
        given = source.columns.get(name)
        wanted = {plain(given)} if given else set(aliases) - claimed
        matches = [each for each in header if plain(re.sub(r"_duplicated_\d+$", "", each)) in wanted]
        if given and not matches:
            raise KestrelError("missing_column", f"{file} has no column called {given}", suggest(given, header))
        exact = [each for each in matches if plain(each).startswith(name)] if name != "ts" else matches
        if len(matches := exact or matches) > 1:
            reason = f"{file} has more than one column that could be {name}: {', '.join(matches)}"
            raise KestrelError("ambiguous_column", reason, f'Choose one with columns = {{ {name} = "{matches[0]}" }}.')
        if matches:
            found[name] = matches[0]
    return found


def _missing(file: str, name: str, unused: list[str]) -> KestrelError:
    if guess := nearest(name, unused):
        hint = f'If it is {guess}, add columns = {{ {name} = "{guess}" }} to its [[tape]].'
    elif name == "symbol":
        hint = 'Add symbol = "SPY", or whatever it holds, to its [[tape]].'
    else:
        hint = f'The plain tape is ts,symbol,{",".join(QUOTE)}. Name others with columns = {{ {name} = "..." }}.'
    return KestrelError("missing_column", f"{file} has no {name} column", hint)
