"""Watches, and what a sweep finds for each."""

import re
from collections.abc import Sequence

from kestrel_runtime.base.refusal import KestrelError, suggest
from kestrel_runtime.base.units import ONE, Micro, Ns, decimal, millionths, premium
from kestrel_runtime.deck import events as d
from kestrel_runtime.deck.events import Outcome
from kestrel_runtime.deck.state import MAX_WATCHES
from kestrel_runtime.deck.transaction import DeckTransaction
from kestrel_runtime.market import calendar
from kestrel_runtime.spec import RUNTIME

MAX_NOTE = 500
TICKER = re.compile(r"[A-Z]{1,6}(\.[A-Z]{1,2})?")


def ticker(text: str) -> str | None:
    """Brokers write BRK.B with a slash, a dash or a space too."""
    name = re.sub(r"[ /-](?=[A-Z]$)", ".", text.strip().upper())
    return name if TICKER.fullmatch(name) else None


def watch(symbol: str, percent: float, direction: str, note: str) -> d.PriceWatch:
    """It is named for what it watches, so asking for one twice makes one."""
    faults = {
        f"{symbol[:20]} is not a ticker": not ticker(symbol),
        "a move is from 0.01 to 1,000 percent": not 0.01 <= percent <= 1000,
        "a direction is up, down or either": direction not in ("up", "down", "either"),
        f"a note has at most {MAX_NOTE} characters": len(note) > MAX_NOTE,
    }
    for reason in filter(faults.get, faults):
        raise KestrelError("bad_value", reason, "A watch is a symbol, and how far it must move from the last close.")
    name, move = ticker(symbol) or "", millionths(percent)
    note = note.encode(errors="replace").decode()
    return d.PriceWatch(f"{name}-{direction}-{decimal(move)}", name, move, direction, note)  # type: ignore[arg-type]


def create(transaction: DeckTransaction, new: d.PriceWatch) -> None:
    if (was := transaction.deck.watches.get(new.name)) and new.note not in ("", was.watch.note):
        raise KestrelError("conflict", f"{new.name} exists, with another note", "Remove it first, or vary its move.")
    if not was:
        if len(transaction.deck.watches) >= MAX_WATCHES:
            raise KestrelError("too_many", f"a deck has at most {MAX_WATCHES} watches", "Remove one on the web page.")
        transaction.emit(d.WatchSet(new, in_file=False))


def change(transaction: DeckTransaction, name: str, act: str) -> None:
    """`pause`, `resume` or `remove` it."""
    known = transaction.deck.watches
    if not (found := known.get(name)):
        raise KestrelError("unknown_name", f"there is no watch called {name[:64]}", suggest(name, known))
    if act == "remove" and found.in_file:
        raise KestrelError("in_deck_file", f"{name} is in the deck file", "Remove it there, or pause it.")
    if act == "remove":
        transaction.emit(d.WatchRemoved(name))
    elif found.paused != (act == "pause"):
        transaction.emit(d.WatchPaused(name, act == "pause"))


def follow_file(transaction: DeckTransaction, written: Sequence[d.PriceWatch]) -> None:
    names = {each.name for each in written}
    for name in [name for name, each in transaction.deck.watches.items() if each.in_file and name not in names]:
        transaction.emit(d.WatchRemoved(name), RUNTIME)
    for new in written:
        if not (was := transaction.deck.watches.get(new.name)) or (was.watch, was.in_file) != (new, True):
            transaction.emit(d.WatchSet(new, in_file=True), RUNTIME)


def fail_sweep(transaction: DeckTransaction, reason: str) -> None:
    if reason != transaction.deck.sweep_failure:
        transaction.emit(d.SweepFailed(reason), RUNTIME)


def change_of(price: d.Price) -> Micro | None:
    """In percent since the previous close, toward zero."""
    if not price.value or not price.previous_close:
        return None
    gap = price.value - price.previous_close
    return abs(gap) * 100 * ONE // price.previous_close * (1 if gap > 0 else -1)


def cause(price: d.Price) -> str:
    change = change_of(price) or 0
    moved = f"{price.symbol} is {'up' if change > 0 else 'down'} {abs(change) / ONE:.2f}% since the previous close"
    return f"{moved}, at {premium(price.value or 0)}{'' if price.live else ' (not live)'}"


def is_open(now: Ns) -> bool:
    today = calendar.session(calendar.local(now).date())
    return today is not None and today.open <= now < today.close


def look(transaction: DeckTransaction, watch: d.PriceWatch, price: d.Price) -> Outcome | None:
    """None where it has tripped, and a draft is due."""
    if (change := change_of(price)) is None:
        return Outcome.NO_QUOTE
    if {"up": change, "down": -change, "either": abs(change)}[watch.direction] < watch.move:
        return Outcome.HELD
    tripped = transaction.deck.tripped.get(watch.name)
    if tripped is not None and transaction.now < tripped + transaction.settings.cooldown:
        return Outcome.COOLING
    if not (transaction.settings.any_hour or is_open(transaction.now)):
        return Outcome.MARKET_CLOSED
    transaction.emit(d.Tripped(watch.name, price), RUNTIME)
    return None
