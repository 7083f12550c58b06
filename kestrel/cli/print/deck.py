"""A deck's views, as lines for a terminal."""

from collections.abc import Iterator
from pathlib import Path
from textwrap import wrap

from kestrel.cli.print.output import in_new_york
from kestrel.user.aliases import Json
from kestrel_runtime.base.text import inert
from kestrel_runtime.base.units import decimal, millionths, premium


def _warning(view: Json) -> list[str]:
    return [] if view["live"] else [view["warning"]]


def _unknown(view: Json) -> list[str]:
    return [f"The holdings are not known: {each}." for each in view["unknown"]]


def _price(row: Json) -> str:
    if row["price"] is None:
        return "no price"
    change = "" if row["change"] is None else f" {row['change']:+.2f}%"
    source = f"{row['source']}, {in_new_york(row['time'])}{', not live' if not row['live'] else ''}"
    return f"{premium(millionths(row['price']))}{change} ({source})"


def trade(row: Json) -> str:
    return f"{row['side']} {decimal(millionths(row['shares']))} {row['symbol']} at {premium(millionths(row['price']))}"


def sweep_lines(view: Json, deck: Path) -> Iterator[str]:
    yield from _warning(view)
    if view["quotes_fault"]:
        yield f"{view['quotes_fault']}."
    yield from (f"{each}." for each in view["notes"])
    for each in view["watches"]:
        reason = f": {each['reason']}" if each["reason"] else ""
        yield f"{each['name']:18} {each['outcome']:14}{_price(each)}{reason}"
    if not view["watches"]:
        yield "There is no watch to look at."
    if any(each["outcome"] == "drafted" for each in view["watches"]):
        yield f"Next: kestrel deck review {deck}"


def portfolio_lines(view: Json) -> Iterator[str]:
    def line(name: str, shares: str, row: Json) -> str:
        value = "unknown" if row["value"] is None else f"${row['value']:,.2f}"
        weight = "" if row.get("weight") is None else f"{row['weight']:.2f}%"
        return f"{name:8}{shares:>12}{value:>16}{weight:>9}"

    yield from _warning(view)
    yield from _unknown(view)
    for row in view["holdings"]:
        yield f"{line(row['symbol'], decimal(millionths(row['shares'])), row)}  {_price(row)}"
    yield from (line("cash", "", view["cash"]), line("total", "", view).rstrip())
    since = f", and statements through {view['statements_through']}" if view["statements_through"] else ""
    yield f"From the export of {in_new_york(view['exported'], '%Y-%m-%d %H:%M')} New York time{since}."
    yield from (f"Note: {each}." for each in view["notes"])
    yield from (f"Left out: {each}." for each in view["left_out"])
    if waiting := view["fills_awaiting_a_statement"]:
        yield f"Reported fills that are not in these figures until a statement shows them: {waiting}."


def statement_lines(view: Json) -> Iterator[str]:
    yield from (each["text"] for each in view["findings"])
    yield from (f"Not read: {each}." for each in view["not_read"])
    yield f"Trades in the statement: {view['trades']}."
    yield from _unknown(view)


def proposal_lines(view: Json) -> Iterator[str]:
    """The model's words come first and are set off, so that they cannot pass for the figures by the prompt."""
    yield from _warning(view)
    until = f" until {in_new_york(view['expires'])} New York time" if view["status"] == "pending" else ""
    reason = f": {view['reason']}" if view["reason"] else ""
    yield f"Proposal {view['id']} is {view['status']}{until}{reason}. {view['cause']}."
    yield from ("", f"The argument of {view['model']}, whose words are not checked:")
    for words in (view["title"], view["reasoning"]):
        yield from (f"  | {line}" for line in wrap(inert(" ".join(words.split())), 72))
    yield from ("", f"Computed by Kestrel, on ${view['value']:,.2f}:")
    if view["unverified_fills"]:
        yield f"  counting {view['unverified_fills']} reported fills that no statement has shown"
    traded = {"cash", *(each["symbol"] for each in view["trades"])}
    for row in (each for each in view["allocation"] if each["symbol"] in traded):
        yield f"  {row['symbol']:8}{row['before']:6.2f}% -> {row['after']:6.2f}%"
    yield from (f"  {trade(each)}, ${each['notional']:,.2f}" for each in view["trades"])
    for each in view["fills"]:
        line = f"  reported: {trade(each)}, {each['status']}"
        if each["status"] == "different":
            line += f": the statement has {', '.join(map(trade, each['statement']))}"
        yield line
    if view["signed_by"]:
        yield f"Signed by {' and '.join(view['signed_by'])}; it needs {view['approvers']}."
    if view["rejected_by"]:
        yield f"Rejected by {view['rejected_by']}."


def verified_lines(view: Json) -> Iterator[str]:
    yield from _warning(view)
    yield f"Proposal {view['id']} of deck {view['deck']} is signed, for trading by {view['execute_by']}:"
    yield from (f"  {trade(each)}" for each in view["trades"])


def ledger_lines(view: Json) -> Iterator[str]:
    yield from _warning(view)
    for each in reversed(view["entries"]):
        by = f"{' and '.join(each['signed_by'])} (signed)" if each["signed_by"] else each["by"]
        yield f"{each['seq']:>5} {in_new_york(each['ts'])} {each['type']:<10} {by}: {each['text']}"
    if not view["entries"]:
        yield "There is none."
