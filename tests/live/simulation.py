"""The fault simulation: python -m tests.live.simulation SEEDS [FIRST]

A real Gate, Venue and run file trade against an Exchange through a broker that drops, delays, repeats and reorders,
while the process is killed and its disk fills. The checks read the Exchange's own books.
"""

import os
import random
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import trio
import trio.testing

from kestrel_actors.live.broker import Declined, Unanswered, Unsent
from kestrel_actors.store import Failure
from tests.harness import plan
from tests.live.direct import Direct
from tests.live.rig import Rig

STORM, CALM, BUDGET = 130, 100, 1000
PLANS = {
    "calls": plan(
        "DO buy max 500 C @ mid peg esc ask 5s", "TP +4% frac 0.5", "STOP trail 5%", "REPEAT 20 every 5s", ttl="+2m"
    ),
    "puts": plan(
        "DO sell 2 500 P, buy 2 495 P @ credit mid peg esc bid 5s", "TP +5%", "STOP -8%", "REPEAT 20 every 5s"
    ),
    "against": plan("DO sell 1 500 C, buy 1 505 C @ credit mid peg", "EXIT time >= 10:01", "REPEAT 9 every 9s"),
}
OWNERS = {("500C",): "calls", ("495P", "500P"): "puts", ("500C", "505C"): "against"}


class Killed(BaseException):
    """Nothing may catch it and tidy up."""


class Unreliable(Direct):
    def __init__(self, world, amends):
        super().__init__(world.exchange, amends)
        self.world, self.down_until = world, 0

    async def over_the_wire(self, work):
        world, answer, done = self.world, [], trio.Event()

        async def travel():
            """In the world's nursery, so that it arrives even if its sender has been killed."""
            await trio.sleep(world.delay())
            if not world.strikes("request lost", 0.025):
                try:
                    answer.append(await Direct.over_the_wire(self, work))
                except Declined as error:
                    answer.append(error)
                world.audit()
                await trio.sleep(world.delay())
                world.strikes("answer lost", 0.025) or done.set()

        if world.strikes("connection cut", 0.005):
            self.down_until = trio.current_time() + world.chance.uniform(1, 25)
        if trio.current_time() < self.down_until:
            await trio.sleep(0.02)
            raise world.chance.choice([Unsent, Unanswered])("the connection is down")
        self.exchange.faults["late_executions"] = int(world.strikes("late execution", 0.1))
        world.nursery.start_soon(travel)
        await done.wait()
        if isinstance(answer[0], Declined):
            raise answer[0]
        return answer[0]

    async def listen(self, nudge, puzzled):
        async def deliver(name):
            await trio.sleep(self.world.delay())
            nudge(name)

        def hear(ticket, _):
            world = self.world
            for _ in range(
                0 if world.strikes("report dropped", 0.3) else 1 + 2 * world.strikes("report repeated", 0.2)
            ):
                world.nursery.start_soon(deliver, ticket.name)

        self.exchange.listeners[:] = [hear]
        await trio.sleep_forever()


class World(Rig):
    step = 1.0

    def __init__(self, folder, seed):
        super().__init__(folder)
        self.chance, self.counts, self.is_stormy = random.Random(seed), Counter(), True
        self.broker = Unreliable(self, amends=seed % 2)
        Path(folder, "look").write_text("== every\nNEXT 30s")
        self.write(PLANS, book={"watcher": "script:look"} if seed % 5 == 0 else None)
        self.spot = 500.0

    def strikes(self, fault, odds):
        strikes = self.is_stormy and self.chance.random() < odds
        self.counts[fault] += strikes
        return strikes

    def delay(self):
        return self.chance.uniform(0.5, 12) if self.strikes("delay", 0.03) else self.chance.uniform(0, 0.2)

    def observe(self, records):
        """Just after a commit. The next may be killed halfway, or find the disk full."""
        super().observe(records)
        if self.strikes("killed after a commit", 0.007):
            raise Killed
        if self.strikes("disk full", 0.006):
            with self.bus.transaction() as db:
                db.execute("PRAGMA max_page_count = 1")
        elif self.strikes("killed inside a commit", 0.007):
            self.bus.transaction = self.dying(self.bus.transaction)

    def dying(self, transaction):
        @contextmanager
        def dies():
            with transaction() as db:
                yield db
                raise Killed

        return dies

    async def market(self):
        exchange, chance = self.exchange, self.chance
        while True:
            self.spot = min(max(self.spot + chance.gauss(0, 0.15), 498.8), 501.5)
            up = self.spot - 500
            middles = {
                "SPY": self.spot,
                "_500C": 2 + up / 2,
                "_505C": 0.6 + up / 9,
                "_500P": 2 - up / 2,
                "_495P": 0.6 - up / 9,
            }
            exchange.quote(**{name: (round(mid - 0.02, 2), round(mid + 0.02, 2)) for name, mid in middles.items()})
            exchange.faults |= Counter(
                {each: int(self.strikes(each, 0.03)) for each in ("refuse", "refuse_amend", "ignore_cancel")}
            )
            for ticket in exchange.working:
                if exchange.price(ticket) <= ticket.limit + 1e-9 and chance.random() < 0.7:
                    exchange.fill(ticket, chance.randint(1, ticket.qty - ticket.filled))
            self.audit()
            await trio.sleep(0.7)

    def audit(self):
        """No order is doubled, no close sells what is not held, and no Book can lose more than its budget."""
        at_stake, held, slips = Counter(), Counter(), defaultdict(list)
        for ticket in self.exchange.tickets:
            book = OWNERS[tuple(sorted(symbol[-6:-3] + symbol[-9] for symbol in ticket.legs))]
            opens, width = (next(iter(ticket.legs.values())) > 0) == (book == "calls"), 5 * (book != "calls")
            paid = sum(
                qty * ratio * price
                for qty, prices, _ in ticket.fills
                for ratio, price in zip(ticket.legs.values(), prices, strict=True)
            )
            unfilled = (ticket.qty - ticket.filled) * (ticket.state == "working")
            at_stake[book] += 100 * (
                paid + width * ticket.filled * (1 if opens else -1) + opens * unfilled * (width + ticket.limit)
            )
            held[book] += ticket.filled if opens else -ticket.filled - unfilled
            slips[ticket.name.split("-")[1]].append(ticket)
        assert all(each <= BUDGET + 0.01 for each in at_stake.values()), f"an envelope is passed: {at_stake}"
        assert all(each >= 0 for each in held.values()), f"a close is for more than is held: {held}"
        assert not self.exchange.crossings, f"its orders could meet: {self.exchange.crossings}"
        for own in slips.values():
            assert len({each.name for each in own}) == len(own), f"an order is doubled: {own}"
            assert sum(each.state == "working" for each in own) <= 1, f"an order is doubled: {own}"
        return slips

    async def live(self):
        async with trio.open_nursery() as self.nursery:
            self.nursery.start_soon(self.market)
            while trio.current_time() < STORM:
                with trio.move_on_after(self.chance.expovariate(1 / 40)), suppress(Killed, Failure):
                    try:
                        await self.host(trio.Event())
                    except BaseExceptionGroup as group:
                        if unexpected := group.split((Killed, Failure, trio.Cancelled))[1]:
                            raise unexpected from None
                self.counts["starts"] += 1
                await trio.sleep(self.chance.uniform(0, 8))
            self.is_stormy, self.step = False, 2.0
            self.exchange.faults.clear()
            async with self.running():
                await self.act("PAUSE\nFLATTEN")
                await self.until(
                    lambda: not (self.pod.open_positions or self.pod.blocks or self.exchange.working), CALM
                )
                await trio.sleep(16)
                self.settle_up()
            self.nursery.cancel_scope.cancel()

    def settle_up(self):
        """No fill is lost, and the Bus agrees with the broker."""
        slips, booked = self.audit(), defaultdict(Counter)
        for fill in self.outcome.events("order_filled"):
            booked[str(fill.order)] += Counter(
                qty=fill.qty, **{f"leg {n}": fill.qty * x / 1e6 for n, x in enumerate(fill.prices)}
            )
        for order in {*slips, *booked}:
            made = Counter()
            for qty, prices, _ in (each for ticket in slips[order] for each in ticket.fills):
                made += Counter(qty=qty, **{f"leg {n}": qty * x for n, x in enumerate(prices)})
            assert all(abs(made[key] - booked[order][key]) < 1e-4 for key in {*made, *booked[order]}), (
                order,
                made,
                booked[order],
            )
        assert not any(self.exchange.positions.values()) and not self.pod.blocks
        self.counts.update(orders=len(self.exchange.tickets), fills=sum(len(x.fills) for x in self.exchange.tickets))


def simulate(seed):
    # Trio shuffles the tasks that are ready together. These two make it do so by the seed.
    trio._core._run._ALLOW_DETERMINISTIC_SCHEDULING = True
    trio._core._run._r.seed(seed)
    with TemporaryDirectory() as folder:
        world = World(folder, seed)
        try:
            trio.run(world.live, clock=trio.testing.MockClock(autojump_threshold=0))
            assert world.replays()
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
        finally:
            trio._core._run._ALLOW_DETERMINISTIC_SCHEDULING = False
    return world.counts


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], "0"][:2])
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        totals = sum(pool.map(simulate, range(first, first + count)), Counter())
    print(f"{count:,} seeds, and no violation:", ", ".join(f"{n:,} {what}" for what, n in totals.most_common()))
