"""One seed: make a pod, a tape and turns; run them under audit; replay them."""

import json
import random

from attrs import evolve, frozen

from kestrel.results.summary import Summary
from kestrel_runtime.bus import codec
from kestrel_runtime.core.core import Core
from kestrel_runtime.core.replay import RecordedAct, drive, replay_sim
from kestrel_runtime.core.restore import restored_pod
from kestrel_runtime.spec import Action, Author, BookSpec, FillSpec, FloorSlack, PodSpec, Tier
from tests.evidence.hostile import authors, sides, wheels
from tests.evidence.hostile.auditor import ROUNDING, Auditor, Breach, require
from tests.evidence.hostile.tapes import tape
from tests.support.columns import manifest
from tests.support.harness import owner_replies

R = 1000 * 10**6
UNDERLYINGS = ("SPY", "XSP", "QQQ")


@frozen
class World:
    spec: PodSpec
    batches: list
    acts: list
    dividends: dict

    def run(self, batches=None, acts=None):
        tape = manifest(self.batches, UNDERLYINGS, ("SPY", "XSP"))
        days = tuple(evolve(each, actions=self.dividends.get(each.day, ())) for each in tape.days)
        core = Core(self.spec, evolve(tape, days=days))
        return core, list(drive(core, batches or self.batches, owner_replies(self.spec), acts or self.acts))


def world(seed):
    """An odd seed's is longer, and rich enough for shares in hundreds. So is each eighth seed's, which rolls sides."""
    chance, writer = random.Random(seed), wheels if seed % 2 else sides if seed % 8 == 6 else authors
    is_long = writer is not authors
    batches = [day.batch() for day in tape(chance, is_long)]
    books = tuple(
        BookSpec(
            name,
            chance.choice([52 * R, 110 * R, 400 * R] if is_long else [R // 2, 2 * R, 3 * R]),
            UNDERLYINGS[: chance.choice([2, 3, 3, 3, 3])],
            writer.standing_plans(chance),
            day_loss=chance.choice([None, None, R // 10]),
            approval=chance.random() < 0.15,
            compound=bool(is_long) and chance.random() < 0.5,
        )
        for name in authors.BOOKS
    )
    fills = FillSpec(
        model=chance.choice(["cross", "cross", "strict-cross", "next-quote"]),
        latency=chance.choice([0, 10**8, 10**8, 5 * 10**9]),
        fee=chance.choice([0, 650_000, 650_000, 5 * 10**6]),
        stale_after=chance.choice([None, 10**13]),
    )
    if is_long and chance.random() < 0.15:
        fills = evolve(fills, model="mid", slippage=chance.choice([0, 20_000]))
    funding = sum(book.budget for book in books) + chance.choice([0, R])
    slack = chance.choice([FloorSlack(), FloorSlack(0, 0)])
    spec = PodSpec(
        "hostile", R, funding, books, day_loss=chance.choice([None, None, R // 3]), fills=fills, floor_slack=slack
    )
    stamps = [int(ts) for batch in batches for ts in batch.trades["SPY"].ts]
    acts = []
    for ts in sorted(
        chance.choice(stamps) + chance.choice([-(10**9), -1, 0, 5 * 10**7])
        for _ in range(chance.randint(*((4, 14) if is_long else (5, 30))))
    ):
        tier = chance.choice(["strategist", "strategist", "watcher", "pm", "owner"])
        book = chance.choice(authors.BOOKS) if tier in ("strategist", "watcher") else None
        text = authors.turn(chance, tier, book, writer.plan if is_long else None)
        acts.append(RecordedAct(ts, Author(Tier(tier), "hostile"), book, text))
    paying = [each.day for each in batches[1:] if is_long and chance.random() < 0.3]
    return World(spec, batches, acts, {day: (Action("SPY", dividend=1_500_000),) for day in paying})


def simulate(seed):
    """Returns a count of events by kind, or raises at the first promise that is broken."""
    made = world(seed)
    core, records = made.run()
    lines = list(map(codec.encode, records))
    auditor = Auditor(json.loads(lines[0])["pod"])
    for line in lines:
        try:
            auditor.see(json.loads(line))
        except Breach as breach:
            raise Breach(f"{breach}, at {line[:400]}") from None
    summary = Summary(records[0].event)
    summary.add(records)
    result = summary.result("", "")
    for book in (each for each in result.books if each.name not in auditor.outside):
        most = auditor.most_allocated[book.name] + auditor.overrun_of(book.name)
        require(-book.pnl * 10**6 <= most + ROUNDING, "a Book lost more than its envelope")
    most = auditor.funding + auditor.overrun.total()
    require(auditor.outside or -result.pnl * 10**6 <= most + ROUNDING, "the Pod lost more than it was funded with")
    if result.complete and not core.pod.open_positions:
        require(abs(result.pnl * 10**6 - auditor.cash.total()) < ROUNDING, "the result is not the cash that was made")
    stored = list(map(codec.decode, lines))
    require(restored_pod(stored) == core.pod, "the Bus does not rebuild the same Books")
    pieces = (piece for batch in made.batches for piece in batch.split(random.Random(seed).choice([150, 400, 10**6])))
    require(list(replay_sim(stored[0].event, stored, pieces)) == records, "the replay differs")
    return auditor.seen
