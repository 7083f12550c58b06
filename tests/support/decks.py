"""A demo deck in a folder, with a clock that the test sets."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import trio

from kestrel.cli.supervise import with_deck
from kestrel.user import owners
from kestrel_runtime.spec import Author, Tier
from tests.support.harness import moment

PASSPHRASE = "a long enough passphrase"
AGENT = Author(Tier.CALLER, "test")
TARGET = {"BND": 25, "NVDA": 24, "VTI": 45.01, "cash": 5.99}
TRADES = [("NVDA", "sell", 40, 200), ("BND", "buy", 82, 73)]


def draft(title="Trim", reasoning="It rose.", **allocation):
    return json.dumps({"title": title, "reasoning": reasoning, "allocation": allocation or TARGET})


def statement(*rows, day="03/14/2025"):
    lines = [
        f"{day},{side},{symbol},{qty},${price},{fees[0] if fees else ''}" for symbol, side, qty, price, *fees in rows
    ]
    Path("statement.csv").write_text("\n".join(["Date,Action,Symbol,Quantity,Price,Fees & Comm", *lines]))
    return Path("statement.csv")


class Demo:
    """Each call opens the deck afresh, as each command does."""

    path = Path("deck.toml")

    def __init__(self):
        self.now = moment("10:00")

    def __getattr__(self, name):
        return lambda *arguments: self.run(lambda service: getattr(service, name)(*arguments))

    def run(self, work):
        try:
            return with_deck(self.path, work)
        except BaseExceptionGroup as group:
            raise group.exceptions[0] from None

    def at(self, time):
        self.now = moment(time)

    def edit(self, old, new, file="deck.toml"):
        text = Path(file).read_text()
        assert old in text
        Path(file).write_text(text.replace(old, new))

    def own_prices(self):
        """The demo's are never used for other holdings."""
        Path("quotes.csv").write_text(Path("quotes.csv").read_text().replace("Previous Close", "Prev Close"))

    def export(self, held, title=""):
        """As of now, whatever the machine's own clock says."""
        self.own_prices()
        rows = "".join(f"{name},{qty}\n" for name, qty in held.items())
        Path("holdings.csv").write_text(f"{title}\nSymbol,Quantity\n{rows}")
        os.utime("holdings.csv", ns=(self.now, self.now))

    def replies(self, text):
        Path("drafts.script").write_text(f"== every\n{text}")

    def outcomes(self):
        return {each["symbol"]: each["outcome"] for each in self.sweep()["watches"]}

    def statuses(self):
        return [each["status"] for each in reversed(self.proposals()["proposals"])]

    def add_owner(self, name, *signers):
        key, was = owners.create(name, PASSPHRASE), self.owners()
        pinned = {each: found["key"] for each, found in was["owners"].items()}
        self.set_owners(was, {**pinned, name: key.public}, was["approvers"], [*signers, key])
        return key

    def approved(self):
        key = self.add_owner("first")
        self.sweep()
        assert self.sign(key, "approve", 1)["status"] == "approved"
        return key

    def fill(self, name, *trade, number=1):
        return self.report(AGENT, number, name, *trade)

    def unknown(self):
        return " | ".join(self.portfolio()["unknown"])

    def shares(self):
        view = self.portfolio()
        return {each["symbol"]: each["shares"] for each in view["holdings"]} | {"cash": view["cash"]["value"]}


def in_thread(function):
    """For Trio code in a test whose own thread belongs to the browser."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(trio.run, function).result()
