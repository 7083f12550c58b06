"""A real Gate, Venue and run file, on Trio's clock, with the quotes of an Exchange."""

from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest
import trio

import kestrel
from kestrel.live.resume import resume
from kestrel.live.warm_up import expected
from kestrel.models.connect import connect_all
from kestrel.pods.pod_file import load_pod
from kestrel.results.summary import Summary
from kestrel_actors.door import protocol as r
from kestrel_actors.feed.live import Feed
from kestrel_actors.gate.live import LiveGate, LiveServices
from kestrel_actors.messages import Tick
from kestrel_actors.pod import run_pod
from kestrel_runtime.core.live import LiveCore
from kestrel_runtime.market import calendar
from kestrel_runtime.market.tick_log import Ticks
from kestrel_runtime.oversight.alerts import alert
from tests.support.harness import Outcome, moment, short, stored_records, toml_of
from tests.support.live.direct import DirectSource, micro
from tests.support.live.exchange import Exchange

HANGS_UP = pytest.mark.filterwarnings("ignore::ResourceWarning")
"""The HTTP and websocket libraries leave a socket to the collector when they are cancelled as it connects."""


def write_pod(folder, plans, book=None, **top):
    text = toml_of({"name": "desk", "mode": "paper", "r_usd": 1000, **top}) + "[fills]\nfee = 0\n"
    for name, own in (plans if isinstance(plans, dict) else {"a": plans}).items():
        text += "[[book]]\n" + toml_of({"name": name, "budget": "1R", "coverage": ["SPY"], "text": own, **(book or {})})
    (path := Path(folder, "pod.toml")).write_text(text)
    return path


class Rig:
    step = 0.25

    def __init__(self, folder):
        self.path, self.exchange = Path(folder, "desk.kestrel.db"), Exchange(lambda: self.time)
        self.exchange.quote(SPY=(499.99, 500.01), _500C=(0.9, 1.0), _500P=(2.0, 2.1), _495P=(0.7, 0.8))
        self.time, self._ticked, self.feed = moment("10:00"), None, self
        self.history, self.broker, self.news = Ticks.of(()), None, lambda core: ()
        self.skew, self.witness = 0, None

    def stream(self, source=None, every=None):
        """From here on the real Feed gives the quotes, on a machine whose clock is out by `skew`."""
        source = source or DirectSource(self.exchange, self.step)
        self.feed = lambda now: Feed(
            source, self.file.spec.coverage, self.machine, now, self.history, None, self.witness, every or self.step
        )

    def machine(self):
        return self.now() + self.skew

    def began(self):
        return self.now() if self.witness else self.machine()

    def write(self, plans, **options):
        broker = "ibkr" if not self.broker or self.broker.amends else "alpaca"
        self.file = load_pod(write_pod(self.path.parent, plans, **{"broker": broker, "account": "A1", **options}))
        self.exchange.is_one_sided = self.file.spec.is_one_sided

    def now(self):
        """Other threads read `time`."""
        self.time += 0 if self._ticked is None else round((trio.current_time() - self._ticked) * 1e9)
        self._ticked = trio.current_time()
        return self.time

    def jump(self, when):
        self.time, self._ticked = moment(when), None

    def want(self, interest):
        self.interest = interest

    async def run(self, ticks):
        while True:
            await trio.sleep(self.step)
            now, quotes = self.now(), self.exchange.quotes
            rows = [(n, now, micro(bid), micro(ask), 100, 100) for n, (bid, ask) in enumerate(quotes.values())]
            await ticks.send(Tick(now, Ticks.of(quotes, rows if calendar.session(calendar.local(now).date()) else ())))

    async def host(self, stop, task_status=trio.TASK_STATUS_IGNORED):
        async def overseer(link):
            self.link = link
            task_status.started()

        spec = self.file.live.applied_to(self.file.spec)
        run = self.run_file = resume(self.path, spec, expected(spec, "alpaca", began := self.began()))
        with closing(run.bus):
            self.core, self.records, self.bus = LiveCore(run.spec, run.tape, run.header), list(run.records), run.bus
            now, models = max(began, run.through + 1), {} if run.is_outdated else connect_all(self.file.models)
            feed = self.feed(now) if callable(self.feed) else self.feed
            services = LiveServices(
                feed, self.history, now, getattr(feed, "clock", self.now), self.broker if spec.account else None
            )
            news = [*run.news, *(() if run.records else self.news(self.core))]
            self.gate = LiveGate(self.core, services, run.bus, self.observe, stop, run.records, news)
            await run_pod(self.gate, models, overseer)

    def observe(self, records):
        self.records += records

    @asynccontextmanager
    async def running(self, crash=False):
        """A crash gives it no chance to do anything more."""
        async with trio.open_nursery() as nursery:
            await nursery.start(self.host, stop := trio.Event())
            yield
            nursery.cancel_scope.cancel() if crash else stop.set()

    async def until(self, condition, within=75):
        with trio.move_on_after(within):
            while not (found := condition()):
                await trio.sleep(0.1)
            return found
        raise AssertionError(f"it never happened: {self.exchange.tickets}, {[x.event for x in self.records[-12:]]}")

    async def ticket(self, number):
        """Once the Pod knows that the broker is working it."""
        await self.until(lambda: len(self.exchange.tickets) >= number)
        ticket = self.exchange.tickets[number - 1]
        await self.until(lambda: self.pod.orders[int(ticket.name.split("-")[1])].live_at)
        return ticket

    async def act(self, text, signature=None):
        return [each.text for each in (await self.link(r.Do(text, None, signature))).lines if each.kind == "refusal"]

    async def follow(self, text):
        """The act, and what `kestrel act` would say of its closes a few seconds later."""
        closes = (await self.link(r.Do(text))).closes
        await trio.sleep(3)
        return [(each.state, each.text.partition(": ")[2]) for each in (await self.link(r.Follow(closes))).progress]

    @property
    def pod(self):
        return self.core.pod

    @property
    def held(self):
        held = {}
        for position in self.pod.open_positions.values():
            for leg in position.package.legs:
                held[short(leg.symbol)] = held.get(short(leg.symbol), 0) + leg.ratio * position.held
        return {name: qty for name, qty in held.items() if qty}

    @property
    def alerts(self):
        return " | ".join(filter(None, map(alert, self.records)))

    @property
    def outcome(self):
        summary = Summary(self.records[0].event)
        summary.add(self.records)
        return Outcome(summary.result("", ""), self.records, self.pod)

    def replays(self):
        """It raises an error unless the replay is identical."""
        return kestrel.replay(self.bus.path) and stored_records(self.bus.path) == self.records
