"""A Pod at a broker, on a simulated clock."""

import pytest
import trio

from kestrel_actors.store import Failure
from tests.harness import occ, plan
from tests.live import simulation
from tests.live.direct import Direct
from tests.live.rig import Rig

CALL = occ("500C")


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    rig.broker, rig.step, rig.exchange.fills_at_once = Direct(rig.exchange, amends=False), 1, True
    return rig


@pytest.mark.parametrize("seed", [*range(8), 34])
def test_the_fault_simulation(seed):
    assert simulation.simulate(seed)["orders"] > 0


async def test_an_overnight_assignment_is_booked_in_one_step_before_any_rule_reacts(autojump_clock, rig):
    short, long = "450C@2025-03-21", "455C@2025-03-21"
    rig.exchange.quote(SPY=(451.99, 452.01), **{short: (5.0, 5.1), long: (1.9, 2.0)})
    text = plan("USING 5dte", "DO sell 5 450 C, buy 5 455 C @ credit bid", "STOP -40%", ttl="+3d")
    rig.write(text, book={"rearm": "once"}, ex_dividend={"SPY": "2025-03-17"})
    async with rig.running():
        await rig.until(lambda: rig.held == {"450C": -5, "455C": 5})
    assert "goes ex-dividend next" in rig.alerts
    rig.exchange.positions.update({occ(short): 2, "SPY": -200})
    rig.exchange.quote(SPY=(457.99, 458.01), **{short: (8.3, 8.4), long: (3.8, 3.9)})
    rig.exchange.fills_at_once = False
    rig.jump("2025-03-17 09:31")
    async with rig.running():
        await rig.until(lambda: rig.exchange.working)
        await trio.sleep(20)
        assert rig.held == {"450C": -3, "455C": 5, "SPY": -200} and not rig.pod.blocks
    assert {each.qty for each in rig.exchange.tickets[1:]} == {3}
    assert "2 assigned" in rig.alerts and rig.pod.books["a"].paused and rig.replays()


async def test_a_halt_and_its_loss_survive_a_restart_and_an_exit_still_passes(autojump_clock, rig):
    rig.write({"a": plan("DO buy 4 500 C @ ask", "STOP -50%"), "b": plan("DO buy 1 495 P @ ask")}, day_loss="0.5R")
    async with rig.running(crash=True):
        await rig.until(lambda: len(rig.held) == 2)
        rig.exchange.fills_at_once = False
        rig.exchange.quote(_500C=(0.3, 0.35))
        rig.exchange.fill((await rig.until(lambda: rig.exchange.working))[0], 4, 0.3)
        await rig.until(lambda: "500C" not in rig.held)
        await rig.act("MANDATE day-loss 0.25R")
        await rig.until(lambda: rig.pod.halted)
    async with rig.running():
        await rig.until(lambda: not rig.pod.blocks)
        await rig.act("a: " + plan("DO buy 1 500 C @ ask", name="q", budget="0.1R"))
        await rig.act("b: CLOSE p")
        rig.exchange.fill((await rig.until(lambda: rig.exchange.working))[0], 1, 0.7)
        await rig.until(lambda: not rig.held)
    assert rig.pod.halted and "halted" in rig.outcome.refusals
    assert rig.outcome.result.pnl == -280 - 10 and len(rig.exchange.positions) == 2


async def test_a_cooldown_survives_a_restart(autojump_clock, rig):
    rig.write(plan("DO buy 1 500 C @ ask", "EXIT position > 0 @ bid", "REPEAT 2 every 1m"))
    async with rig.running(crash=True):
        await rig.until(lambda: len(rig.outcome.fills) == 2)
    async with rig.running():
        await rig.until(lambda: len(rig.outcome.fills) > 2)
    assert rig.outcome.fills[2].startswith("10:01:0")


async def test_what_models_have_cost_survives_a_restart_and_exits_outlast_the_cap(autojump_clock, rig, tmp_path):
    (tmp_path / "loop").write_text("== every\nNEXT 30s")
    watcher = {"model": "script:loop", "prices": {"input": 50, "output": 50}}
    rig.write(plan("DO buy 1 500 C @ ask", "STOP -50%"), book={"watcher": watcher}, spend_cap=1)
    for _ in range(3):
        async with rig.running(crash=True):
            await trio.sleep(200)
    calls = len(rig.outcome.wakes("watcher"))
    async with rig.running():
        await trio.sleep(60)
        rig.exchange.quote(_500C=(0.3, 0.35))
        await rig.until(lambda: not rig.held)
    assert calls == len(rig.outcome.wakes("watcher")) > 1 and "spend_cap" in rig.outcome.notices
    assert 0.3 < rig.outcome.result.model_dollars <= 1 and rig.replays()


async def test_at_alpaca_what_expires_today_is_closed_before_15_00_and_not_opened_after(autojump_clock, rig):
    late = plan("WHEN time >= 14:56", "DO sell 1 500 P, buy 1 495 P @ credit bid", ttl="15:55")
    rig.write({"a": plan("DO buy 1 500 C @ ask", ttl="15:55"), "b": late}, broker="alpaca")
    rig.jump("14:54")
    async with rig.running():
        await trio.sleep(150)
    assert [each.split()[-1] for each in rig.outcome.fills] == ["entry", "cutoff"]
    assert rig.outcome.refusals == ["past_cutoff"]


async def test_an_exit_goes_first_and_never_meets_another_books_entry(autojump_clock, rig):
    bidding = plan("WHEN time >= 10:01", "DO buy 1 500 C @ 0.95")
    rig.write({"a": plan("DO buy 1 500 C @ ask"), "b": bidding})
    async with rig.running():
        entry, rig.exchange.faults["ignore_cancel"] = await rig.ticket(2), 3
        await rig.act("a: CLOSE p @ bid")
        await rig.until(lambda: not rig.held)
    assert (entry.state, rig.exchange.crossings) == ("cancelled", [])


async def test_repricing_keeps_within_the_rate_limit_and_leaves_room_for_an_exit(autojump_clock, rig):
    pegs = {f"peg{n}": plan("DO buy 1 500 P @ bid peg") for n in range(12)}
    rig.write({"a": plan("DO buy 1 500 C @ ask"), **pegs})
    async with rig.running():
        for second in range(90):
            rig.exchange.quote(_500P=(2 + second % 2 / 100, 2.1))
            await trio.sleep(1)
        asked = rig.now()
        await rig.act("a: CLOSE p @ bid")
        await rig.until(lambda: not rig.held)
    calls, exit = rig.broker.calls, next(each for each in rig.exchange.tickets if each.legs == {CALL: -1})
    assert 95 < max(sum(start <= each < start + 60 for each in calls) for start in calls) <= 190
    assert exit.fills[0][2] - asked < 10**9


async def test_stopping_cancels_entries_leaves_a_resting_exit_and_says_what_is_held(autojump_clock, rig):
    rig.write({"a": plan("DO buy 1 500 C @ ask", "TP 2x"), "b": plan("DO buy 1 495 P @ 0.50")})
    async with rig.running():
        await rig.ticket(3)
    assert [each.legs for each in rig.exchange.working] == [{CALL: -1}]
    (held,) = rig.outcome.result.books[0].open
    assert (held.qty, held.value, "no STOP, EXIT or ttl protects it" in held.reason) == (1, 90, True)


async def test_with_a_full_disk_nothing_is_sent_and_entries_are_cancelled(autojump_clock, rig):
    rig.write({"a": plan("DO buy 1 500 C @ 0.5"), "b": plan("WHEN time >= 10:05", "DO buy 1 495 P @ ask")})
    with pytest.RaisesGroup(pytest.RaisesExc(Failure, match="disk is full"), flatten_subgroups=True):
        async with rig.running():
            await rig.ticket(1)
            with rig.bus.transaction() as db:
                db.execute("PRAGMA max_page_count = 1")
            await trio.sleep(600)
    assert [each.state for each in rig.exchange.tickets] == ["cancelled"]


async def test_a_later_release_takes_the_run_up(autojump_clock, rig, monkeypatch):
    rig.write(plan("DO buy 1 500 C @ ask", "STOP -50%"))
    async with rig.running(crash=True):
        await rig.until(lambda: rig.held)
    for module in ("live", "desk"):
        monkeypatch.setattr(f"kestrel_runtime.{module}.VERSION", "99.0")
    rig.exchange.quote(_500C=(0.3, 0.35))
    async with rig.running():
        await rig.until(lambda: not rig.held)
    assert [each.engine for each in rig.outcome.events("started")][1:] == ["99.0"]
    assert len({each.name.split("-")[0] for each in rig.exchange.tickets}) == 1


async def test_it_runs_through_a_weekend_and_arms_again_on_monday(autojump_clock, rig):
    rig.write(plan("DO buy 1 shares @ ask", ttl="+1m"), account=None)
    async with rig.running():
        await rig.until(lambda: len(rig.outcome.fills) == 2)
        for moment in ("17:00", "2025-03-15 12:00", "2025-03-16 12:00", "2025-03-17 09:29:58"):
            rig.jump(moment)
            await trio.sleep(5)
    assert rig.outcome.result.days == ["2025-03-14", "2025-03-17"] and len(rig.outcome.fills) == 3
    assert rig.replays()
