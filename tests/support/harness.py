"""Run small hand-written tapes through real pod files.

A tape is one row a line, in New York time:

    day 2025-03-17                 later rows are on this day (the first is 2025-03-14)
    10:00 SPY 500.00               a quote one cent either side
    10:00 SPY 500.10 499.90        a bid and an ask
    10:00 SPX last 5000 [300]      a trade, and its volume
    10:00 500C 1.00 1.10 [5 3]     today's SPY option, and its sizes
    10:00 SPXW:5000P@2025-03-21 .. another root and expiry

`|` continues a row's time: `10:00 SPY 500 | 500C 1.00 1.10`.
"""

import json
import re
from datetime import datetime
from itertools import count
from pathlib import Path
from zoneinfo import ZoneInfo

from attrs import evolve

import kestrel
from kestrel.pods.pod_file import load_pod
from kestrel.results.summary import Summary
from kestrel.tapes.tape import open_tape
from kestrel_actors.runfile.bus_file import read_bus
from kestrel_runtime.bus import codec
from kestrel_runtime.core.core import Core, Reply
from kestrel_runtime.core.replay import RecordedAct, drive
from kestrel_runtime.spec import OWNER, Author, Tier
from kestrel_runtime.turns.opening_turn import opening_turn

DAY = "2025-03-14"
NEW_YORK = ZoneInfo("America/New_York")
CHANGES_ONLY = {"changes_only": True}
PLAIN_FILLS = {"latency": "0s", "fee": 0, "stale_after": "6h"}


def moment(text):
    when = datetime.fromisoformat(text if " " in text else f"{DAY} {text}").replace(tzinfo=NEW_YORK)
    return int(when.timestamp()) * 10**9 + when.microsecond * 1000


def clock(ts):
    """`10:00`, with only as much more as the moment needs, and its date unless it is the first day."""
    when = datetime.fromisoformat(ts) if isinstance(ts, str) else datetime.fromtimestamp(ts / 1e9, NEW_YORK)
    text = f"{when.astimezone(NEW_YORK):%Y-%m-%d %H:%M:%S.%f}".rstrip("0").rstrip(".")
    return re.sub(r"(\d\d:\d\d):00$", r"\1", text).removeprefix(f"{DAY} ")


def occ(name, day=DAY):
    if not (parts := re.fullmatch(r"(?:(\w+):)?([\d.]+)([CP])(?:@(.+))?", name)):
        return name
    expiry = (parts[4] or day).replace("-", "")[2:]
    return f"{parts[1] or 'SPY'}{expiry}{parts[3]}{round(float(parts[2]) * 1000):08}"


def short(symbol):
    parts = re.fullmatch(r"\w+?\d{6}([CP])(\d{8})", symbol)
    return f"{int(parts[2]) / 1000:g}{parts[1]}" if parts else symbol


def csv_of(tape):
    rows, day = ["ts,symbol,bid,ask,bid_size,ask_size,last,volume"], DAY
    for line in filter(None, map(str.strip, tape.splitlines())):
        time, rest = line.split(maxsplit=1)
        if time == "day":
            day = rest
            continue
        for name, *values in map(str.split, rest.split("|")):
            if values[0] == "last":
                cells = ["", "", "", "", *[*values[1:], ""][:2]]
            else:
                sides = [f"{float(values[0]) + step:.4f}" for step in (-0.01, 0.01)] if len(values) == 1 else values
                cells = [*[*sides, "1000", "1000"][:4], "", ""]
            rows.append(",".join([f"{day} {time}", occ(name, day), *cells]))
    return "\n".join(rows) + "\n"


def toml_of(values):
    def written(value):
        if isinstance(value, dict):
            return "{ " + ", ".join(f"{key} = {written(each)}" for key, each in value.items()) + " }"
        return json.dumps(value)

    return "".join(f"{key} = {written(value)}\n" for key, value in values.items() if value is not None)


def owner_replies(spec):
    books = {book.name: book for book in spec.books}
    return lambda book, wake: Reply(wake.wake, OWNER, opening_turn(books[book], wake))


class Outcome:
    def __init__(self, result, records, pod=None):
        self.result, self.records, self.pod = result, records, pod

    @property
    def fills(self):
        return [f"{clock(f.ts)} {f.side} {f.qty} {short(f.symbol)} {f.price:.2f} {f.reason}" for f in self.result.fills]

    @property
    def refusals(self):
        return [each.code for each in self.result.refusals]

    @property
    def notices(self):
        return [each.code for each in self.result.notices]

    @property
    def idle(self):
        return [each.reason for book in self.result.books for each in book.idle]

    def events(self, kind):
        return [record.event for record in self.records if record.event.kind == kind]

    def wakes(self, tier):
        return [
            f"{clock(r.ts)} {'+'.join(r.event.causes)}"
            for r in self.records
            if r.event.kind == "woke" and r.event.tier == tier
        ]

    def frames(self, tier):
        return [each.frame for each in self.events("woke") if each.tier == tier]

    @property
    def escalations(self):
        return [f"{clock(each.ts)} {each.cause}{' withheld' * bool(each.withheld)}" for each in self.result.escalations]

    def times(self, kind):
        return [clock(record.ts) for record in self.records if record.event.kind == kind]


class Sim:
    def __init__(self, folder):
        self.folder, self._numbers = folder, count()

    def write(self, plans, tape, *, fills=None, book=None, source=None, files=None, **top):
        """`plans` is one Book's text, or a dict of Books' texts. `tape` is rows as above, or a CSV."""
        folder = self.folder / f"pod-{next(self._numbers)}"
        folder.mkdir()
        (folder / "tape.csv").write_text(tape if "," in tape else csv_of(tape))
        for name, content in (files or {}).items():
            (folder / name).write_text(content)
        text = toml_of({"r_usd": 1000, **top})
        text += "[[tape]]\n" + toml_of({"path": "tape.csv", "timezone": "America/New_York", **(source or {})})
        text += "[fills]\n" + toml_of({**PLAIN_FILLS, **(fills or {})})
        for name, own in (plans if isinstance(plans, dict) else {"a": plans}).items():
            text += "[[book]]\n" + toml_of(
                {"name": name, "budget": "1R", "coverage": ["SPY"], "text": own, **(book or {})}
            )
        (folder / "pod.toml").write_text(text)
        return folder / "pod.toml"

    def __call__(self, plans, tape, turns=None, approval=False, **options):
        """`turns` are (time, who, text), where who is a tier or `tier@book`. Models speak for Book `a`."""
        path = self.write(plans, tape, **options)
        if turns is None:
            return outcome_of(path, path.with_name("run.kestrel.db"))
        return with_turns(path, turns, approval)

    def scripted(self, plans, tape, book=None, **options):
        """`watcher`, `strategist` and `pm` are each a script's text, or a table with one under `script`."""
        files, tiers = {}, {}
        for tier in ("watcher", "strategist", "pm"):
            if (given := options.pop(tier, None)) is not None:
                table = dict(given) if isinstance(given, dict) else {"script": given}
                files[tier], tiers[tier] = (
                    table.pop("script", "") or "== every\nPASS",
                    {"model": f"script:{tier}", **table},
                )
        return self(plans, tape, files=files, pm=tiers.pop("pm", None), book={**tiers, **(book or {})}, **options)


def outcome_of(pod, out=None):
    result = kestrel.run(pod, out)
    return Outcome(result, stored_records(result.run))


def stored_records(run):
    return [codec.decode(line) for line in read_bus(Path(run)).lines]


def minutely(spots, quotes="510C 0.99 1.01"):
    """A row a minute from the open."""
    return "\n".join(f"{(570 + n) // 60:02}:{(570 + n) % 60:02} SPY {spot} | {quotes}" for n, spot in enumerate(spots))


def with_turns(path, turns, approval):
    acts = []
    for when, who, text in turns:
        tier, _, book = who.partition("@")
        home = book or ("a" if tier in ("watcher", "strategist") else None)
        acts.append(
            RecordedAct(moment(when), Author(Tier(tier), None if tier == "owner" else f"{tier}-model"), home, text)
        )
    file = load_pod(path)
    spec = evolve(file.spec, books=tuple(evolve(book, approval=approval) for book in file.spec.books))
    with open_tape(file.sources, file.days) as tape:
        core = Core(spec, tape.manifest)
        records = list(drive(core, tape.batches(), owner_replies(spec), acts))
    summary = Summary(records[0].event)
    summary.add(records)
    return Outcome(summary.result("", ""), records, core.pod)


def paused_context(path, text):
    """The core's Context at 10:00, after the owner has armed this text in Book `a`."""
    file = load_pod(path)
    with open_tape(file.sources, file.days) as tape:
        core = Core(file.spec, tape.manifest)
        core.feed(next(tape.batches()))
    core.advance(moment("09:45"))
    core.act(OWNER, "a", text)
    core.advance(moment("10:00"))
    return core._ctx


def plan(*lines, name="p", budget="1R", ttl="15:30", head=""):
    """A Plan that fires at once unless it is given a WHEN."""
    when = [] if any(line.startswith("WHEN") for line in lines) else ["WHEN spot > 0"]
    return "\n".join([f"PLAN {name} budget {budget} ttl {ttl} {head}", *when, *lines, ""])
