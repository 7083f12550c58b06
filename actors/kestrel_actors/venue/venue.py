"""The Venue: orders out to a broker, and what the broker says back in."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from kestrel_actors.messages import AccountChecked
from kestrel_actors.support.backoff import for_ever
from kestrel_actors.support.recent import RecentDict
from kestrel_actors.venue.broker import Broker, Declined, Unanswered
from kestrel_actors.venue.order_worker import OrderWorker, VenueContext, WantedOrder
from kestrel_actors.venue.rate_limit import RateLimiter, Urgency, answered
from kestrel_runtime.base.units import MINUTE, Ns, Usd
from kestrel_runtime.bus import events as e
from kestrel_runtime.risk.shared_account import could_meet
from kestrel_runtime.state.apply_account import UNREAD, late_news

ORDERS_EVERY, HOLDINGS_EVERY, SUSPECT_EVERY, STATEMENT_EVERY = 3.0, 15.0, 3.0, 60.0
FIRST_CHECK_WITHIN = 15.0
"""Nothing is sent until the account has been checked, or for this long: then exits matter more."""
RESTRICTED, MOST_PUZZLES = "restricted", 20


class Venue:
    def __init__(
        self,
        broker: Broker,
        run: str,
        clock: Callable[[], Ns],
        since: Ns,
        tell: Callable[[e.Event], Awaitable[AccountChecked]],
        is_one_sided: bool,
    ) -> None:
        """`since` is when the run last wrote. `tell` returns once the event is on the Bus."""
        self._broker, self._limiter, self._tell, self._clock = broker, RateLimiter(broker), tell, clock
        self._context = VenueContext(broker, self._limiter, f"k{run}-", clock, tell, self._must_wait)
        self._is_one_sided = is_one_sided
        self._workers: dict[int, OrderWorker] = {}
        self._wanted = RecentDict[int, WantedOrder]()
        """Closed orders too, since one that was given up may yet turn up at the broker."""
        self._new, self._news = list[OrderWorker](), trio.Event()
        self._puzzles, self._puzzled = list[e.Alerted](), 0
        self._agreed_at, self._held_until = since, trio.current_time() + FIRST_CHECK_WITHIN

    def want(self, wanted: WantedOrder, is_inherited: bool = False) -> None:
        """A slot for each order, so the Gate never waits here."""
        self._wanted[wanted.order] = wanted
        if wanted.order in self._workers:
            self._workers[wanted.order].want(wanted)
        elif wanted.is_open:
            self._start(wanted, is_inherited)

    def _start(self, wanted: WantedOrder, is_inherited: bool) -> None:
        self._workers[wanted.order] = worker = OrderWorker(self._context, wanted, is_inherited)
        self._new.append(worker)
        self._news.set()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for task in (self._listen, self._poll_orders, self._check_holdings, self._read_statements):
                nursery.start_soon(task)
            while True:
                self._news = trio.Event()
                for worker in sorted(self._new, key=lambda each: each.wanted.is_entry):
                    nursery.start_soon(self._run_worker, worker)
                self._new.clear()
                if self._puzzles:
                    await self._tell(self._puzzles.pop(0))
                else:
                    await self._news.wait()

    async def abandon(self) -> None:
        """When the Bus cannot be written. A cancel needs no record: the next start finds it."""
        async with trio.open_nursery() as nursery:
            for worker in self._workers.values():
                if worker.wanted.is_entry and worker.exposed is not None:
                    nursery.start_soon(self._cancel, worker)

    async def _cancel(self, worker: OrderWorker) -> None:
        with suppress(Unanswered, Declined):
            await answered(self._broker.cancel, worker.broker_order)

    async def _run_worker(self, worker: OrderWorker) -> None:
        await worker.run()
        del self._workers[worker.wanted.order]

    def _must_wait(self, worker: OrderWorker, limit: Usd) -> bool:
        others = (each for each in self._workers.values() if each is not worker)
        return trio.current_time() < self._held_until or any(
            each.exposed is not None
            and could_meet(worker.wanted.package, limit, each.wanted.package, each.exposed, self._is_one_sided)
            for each in others
        )

    def _order_of(self, order_id: str) -> int | None:
        found = re.fullmatch(rf"{self._context.prefix}(\d{{1,9}})-\d+", order_id)
        return int(found[1]) if found else None

    def _nudge(self, order_id: str | None) -> None:
        if order_id is None:
            for worker in self._workers.values():
                if worker.exposed is not None:
                    worker.nudge(has_news=False)
        elif (order := self._order_of(order_id)) in self._workers:
            self._workers[order].nudge(has_news=True)
        elif order is not None and order in self._wanted:  # it was given up, and has turned up after all
            self._start(self._wanted[order], is_inherited=True)
        elif order is not None:
            self._alert(late_news(order))

    def _puzzle(self, message: str) -> None:
        self._nudge(None)
        reason = f"the broker sent a message that Kestrel could not read: {message[:2000]!a}"
        self._alert(e.Alerted("odd_message", reason))

    def _alert(self, alert: e.Alerted) -> None:
        if self._puzzled < MOST_PUZZLES:
            self._puzzled += 1
            self._puzzles.append(alert)
            self._news.set()

    async def _listen(self) -> None:
        async def attempt() -> None:
            with suppress(Unanswered, Declined):  # the polls go on without it
                await self._broker.listen(self._nudge, self._puzzle)

        await for_ever(attempt)

    async def _poll_orders(self) -> None:
        while True:
            await trio.sleep(ORDERS_EVERY)
            with suppress(Unanswered, Declined):
                working = await self._limiter.ask(Urgency.CHECK, self._broker.working) if self._wanted else {}
                for worker in self._workers.values():
                    if working.get(worker.broker_order.id) != worker.reported:
                        worker.nudge(has_news=worker.reported is not None)
                for order_id in (each for each in working if self._order_of(each) not in self._workers):
                    self._nudge(order_id)

    async def _check_holdings(self) -> None:
        failures, is_suspect = 0, True
        while True:
            try:
                asked_at, forced = self._clock(), list[e.Liquidation]()
                holdings = await self._limiter.ask(Urgency.CHECK, self._broker.positions)
                if is_suspect:
                    forced = await self._limiter.ask(Urgency.CHECK, self._broker.liquidations, self._agreed_at - MINUTE)
            except (Unanswered, Declined) as error:
                if (failures := failures + 1) > 1:
                    await self._tell(e.Blocked(UNREAD, f"the account's positions cannot be read: {error}"))
            else:
                checked, failures = await self._tell(e.HoldingsSeen(holdings, tuple(forced))), 0
                await self._tell(e.Unblocked(UNREAD))
                is_suspect = checked.differs
                self._agreed_at = self._agreed_at if is_suspect else asked_at
                self._held_until = self._held_until if checked.is_starting else 0
            await trio.sleep(SUSPECT_EVERY if is_suspect or failures else HOLDINGS_EVERY)

    async def _read_statements(self) -> None:
        while True:
            with suppress(Unanswered, Declined):
                statement = await self._limiter.ask(Urgency.CHECK, self._broker.statement)
                await self._tell(e.AccountSeen(statement.buying_power, statement.options_level))
                restriction = statement.restriction
                await self._tell(e.Blocked(RESTRICTED, restriction) if restriction else e.Unblocked(RESTRICTED))
            await trio.sleep(STATEMENT_EVERY)
