"""An event as one line for a person. It reads the stored JSON, so it shows a Bus of any version."""

import json
from functools import lru_cache
from typing import Any

from kestrel.user.aliases import Json
from kestrel_runtime.base.units import MILLISECOND, SECOND, Ns, premium, span
from kestrel_runtime.market import calendar

PLACE = {"seq", "ts", "kind", "book", "plan", "authored_by"}
PRICES = {"limit", "net", "prices", "price", "spot", "fair", "best", "peak", "trough", "against"}
AMOUNTS = {"fee", "amount", "result", "value", "cost", "paid", "lost", "today"}
LIMITS = {"budget", "at_risk", "day_loss", "reserve", "buying_power"}
MONEY = PRICES | AMOUNTS | LIMITS
MOMENTS = {"deadline", "lands", "start", "end"}


def describe(event: Json) -> str:
    when, author = _when(event["ts"]), event["authored_by"]
    where = "/".join(filter(None, (event["book"], event["plan"]))) or "pod"
    who = author["tier"] + (f":{author['model']}" if author["model"] else "")
    return f"{event['seq']:>5} {when} {who:<8} {where}  {event['kind']}  {_details(event)}".rstrip()


@lru_cache(maxsize=1)  # events come in order, many to a moment
def _when(ts: Ns) -> str:
    return f"{calendar.local(ts):%Y-%m-%d %H:%M:%S}.{ts % SECOND // MILLISECOND:03}"


def _details(event: Json) -> str:
    if event["kind"] == "run_started":
        pod, tape = event["pod"], event["tape"]
        counts = f"engine={event['engine']} books={len(pod['books'])} days={len(tape['days'])}"
        return f"name={pod['name']} mode={pod['mode']} {counts}{' SYNTHETIC' if tape['synthetic'] else ''}"
    money = MONEY | {"asked", "given"} if event.get("what") == "budget" else MONEY
    return _fields({name: value for name, value in event.items() if name not in PLACE}, money)


def _fields(fields: Json, money: set[str]) -> str:
    return " ".join(f"{name}={_value(name, value, money)}" for name, value in fields.items() if value not in (None, []))


def _value(name: str, value: Any, money: set[str]) -> str:
    if name == "package":
        return ",".join(f"{leg['ratio']:+}x{leg['symbol']}" for leg in value["legs"])
    if isinstance(value, dict):
        return f"({_fields(value, money)})"
    if isinstance(value, list):
        return ",".join(_value(name, each, money) for each in value)
    if isinstance(value, str):
        return value if value.isidentifier() else json.dumps(value, ensure_ascii=False)
    if name in MOMENTS:
        return f"{calendar.local(value):%m-%dT%H:%M:%S}"
    if name == "volatility":
        return f"{premium(value)}%"
    return premium(value) if name in money else span(value).replace(" ", "") if name == "quote_age" else str(value)
