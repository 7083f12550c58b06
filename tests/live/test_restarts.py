"""Risk belongs to the account, and no restart forgets it."""

import shutil
from contextlib import AsyncExitStack
from pathlib import Path

import numpy as np
import pytest
import trio

import kestrel
from kestrel_actors.runfile import recording
from kestrel_actors.runfile.bus_file import read_bus
from kestrel_runtime import ENGINE
from kestrel_runtime.bus.events import Filled, OrderSeen
from kestrel_runtime.market.signal import Instants
from tests.support.harness import moment, occ, plan
from tests.support.live.direct import Direct
from tests.support.live.rig import Rig

CALL = occ("500C")


def text(stop=50, qty=9):
    return plan(f"DO buy {qty} 500 C @ ask", f"STOP -{stop}%")


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    rig.broker, rig.step, rig.exchange.fills_at_once = Direct(rig.exchange, amends=False), 1, True
    return rig


def move(rig, place):
    rig.path = Path(place, "other.kestrel.db").resolve()
    rig.path.parent.mkdir(exist_ok=True)


async def lose_630(rig, **settings):
    rig.write(text(), **settings)
    async with rig.running():
        await rig.until(lambda: rig.held)
        rig.exchange.quote(_500C=(0.3, 0.35))
        await rig.until(lambda: not rig.held)
    rig.exchange.quote(_500C=(0.9, 1.0))


async def refused_start(rig):
    rig.news = lambda core: 1 / 0  # as when its signature is refused
    with pytest.raises(ZeroDivisionError):
        await rig.host(trio.Event())
    rig.news = lambda core: ()


async def run_a_while(rig, *acts):
    async with rig.running():
        await trio.sleep(5)
        for act in acts:
            assert await rig.act(act) == []
        await trio.sleep(5)


@pytest.mark.parametrize("place", [".", "elsewhere"])
async def test_a_renamed_pod_takes_up_what_the_account_holds_and_buys_no_more(autojump_clock, rig, place):
    rig.write(text())
    await run_a_while(rig)
    first = rig.path
    move(rig, place)
    rig.write(text(), name="other")
    async with rig.running():
        await trio.sleep(20)
        assert rig.exchange.positions[CALL] == 9 and "the pod file has changed (name)" in rig.alerts
        rig.exchange.quote(_500C=(0.3, 0.35))
        await rig.until(lambda: not rig.held)
    assert str(first) in rig.run_file.notes[0] and not rig.path.exists() and rig.replays()


async def test_a_run_from_before_accounts_were_noted_is_found_beside_the_new_one(autojump_clock, rig):
    rig.write(text())
    await run_a_while(rig)
    shutil.rmtree("state")
    move(rig, ".")
    rig.write(text(), name="other")
    await run_a_while(rig)
    assert rig.exchange.positions[CALL] == 9 and rig.held == {"500C": 9}


@pytest.mark.parametrize("account", ["A1", None])
@pytest.mark.parametrize("whose", ["the Pod", "a", "b"])
async def test_a_halt_outlasts_edits_until_the_owner_resumes(autojump_clock, rig, account, whose):
    settings = {"account": account, **({"day_loss": "0.3R"} if whose == "the Pod" else {"book": {"day_loss": "0.3R"}})}
    await lose_630(rig, **settings)
    book = "b" if whose == "b" else "a"
    for stop in (49, 48):
        rig.write({book: text(stop, 1)}, **settings)
        await run_a_while(rig)
        assert not rig.held and rig.outcome.refusals == ["halted"] and rig.replays()
        assert f"the day's result is -$630.00; the halt of {whose} stands" in rig.alerts
    began, kept = rig.run_file.notes
    assert "A new run begins" in began and f"has changed (Book {book})" in began and kept.endswith("desk-2.kestrel.db.")
    await run_a_while(rig, "RESUME", f"{book}: ARM p")
    assert rig.held == {"500C": 1}


async def test_the_days_loss_counts_toward_a_halt_in_the_next_run_and_not_on_the_next_day(autojump_clock, rig):
    await lose_630(rig, day_loss="0.7R")
    rig.write(text(90, 3), day_loss="0.7R")
    async with rig.running():
        await rig.until(lambda: rig.held)
        rig.exchange.quote(_500C=(0.65, 0.75))
        await rig.until(lambda: rig.pod.halted)
        await rig.follow("FLATTEN")
    rig.jump("2025-03-17 10:00")
    rig.exchange.quote(**{"500C@2025-03-17": (0.9, 1.0)})
    rig.write(text(80, 9), day_loss="0.7R")
    await run_a_while(rig)
    assert rig.held == {"500C": 2} and "$735.00 of a's envelope is used up" in rig.alerts and "day's" not in rig.alerts


@pytest.mark.parametrize(("name", "book"), [("desk", "a"), ("other", "a"), ("other", "b")])
async def test_the_envelope_stays_used_until_it_is_funded(autojump_clock, rig, name, book):
    await lose_630(rig)
    name == "desk" or move(rig, "elsewhere")
    rig.write({book: text(49)}, name=name)
    await run_a_while(rig)
    assert rig.held == {"500C": 3}
    await run_a_while(rig, "FLATTEN", "FUND 0.5R")
    assert rig.pod.books[book].budget == 1500 * 10**6
    rig.write({book: text(48)}, name=name)
    await run_a_while(rig)
    assert rig.held == {"500C": 8} and f"$160.00 of {book}'s envelope is used up" in rig.alerts


async def test_the_loss_of_a_book_that_was_removed_falls_to_the_pod(autojump_clock, rig):
    await lose_630(rig)
    rig.write({"a": "", "b": ""})
    await run_a_while(rig)
    rig.write({"b": text(49)})
    await run_a_while(rig)
    assert rig.held == {"500C": 3}


async def test_a_start_that_never_began_forgets_nothing(autojump_clock, rig):
    await lose_630(rig)
    rig.write(text(49))
    await refused_start(rig)
    await run_a_while(rig)
    assert rig.held == {"500C": 3}


async def test_with_the_accounts_last_run_gone_the_pod_starts_paused(autojump_clock, rig):
    rig.write(text())
    await run_a_while(rig)
    rig.path.unlink()
    await run_a_while(rig)
    assert rig.exchange.positions[CALL] == 9 and "last run cannot be found" in rig.alerts and rig.replays()


async def test_a_run_that_moves_with_its_folder_goes_on(autojump_clock, rig):
    await lose_630(rig)
    Path("moved").mkdir()
    rig.path = rig.path.rename(Path("moved", rig.path.name).resolve())
    await run_a_while(rig)
    assert len(rig.outcome.events("started")) == 2 and not rig.pod.paused


async def test_a_restart_that_reads_only_the_days_outline_has_its_levels_and_its_best(autojump_clock, rig, monkeypatch):
    monkeypatch.setattr(recording, "RECALLED_ROWS", 10)
    rig.write(plan("DO buy 1 505 C @ ask", "STOP trail 30%"))
    rig.exchange.quote(_505C=(0.98, 1.0))
    rig.step = 0.05
    rig.stream()
    spots = np.random.default_rng(0).integers(49_900, 50_100, 400) / 100

    def levels():
        rows = Instants._make(column[~np.isnan(signal().rows.spot)] for column in signal().rows)
        return rows.spot[0], rows.high.max(), rows.low.min(), rows.volume.sum(), (rows.price * rows.volume).sum()

    def signal():
        return rig.core.market.signal("SPY")

    async with rig.running():
        await rig.until(lambda: rig.held)
        for number, spot in enumerate(spots):
            rig.exchange.quote(SPY=(spot - 0.01, spot + 0.01), _505C=(2.9, 3.1) if number == 100 else (2.4, 2.6))
            await trio.sleep(0.05)
        await trio.sleep(2)
        rig.exchange.faults["silence"] = -1
        await trio.sleep(2)
        before, instants = levels(), len(signal().rows.ts)
        best = rig.pod.positions[1].best
    rig.exchange.faults["no_snapshots"] = -1
    async with rig.running():
        assert levels() == pytest.approx(before, rel=1e-9) and len(signal().rows.ts) < instants / 2
        rig.exchange.faults.clear()
        rig.exchange.quote(_505C=(1.95, 2.05))
        await rig.until(lambda: not rig.held, within=5)
    assert best >= 3_000_000 and rig.replays()


async def test_a_trailing_stop_remembers_its_best_through_a_crash(autojump_clock, rig, monkeypatch):
    monkeypatch.setattr(recording, "RECALLED_ROWS", 10)
    rig.write(plan("DO buy 1 500 C @ ask", "STOP trail 30%"))
    async with rig.running(crash=True):
        for bid in (0.9, 2.9, 2.4):
            rig.exchange.quote(_500C=(bid, bid + 0.1))
            await trio.sleep(10)
    rig.exchange.quote(_500C=(1.9, 2.0))
    async with rig.running():
        await rig.until(lambda: not rig.held, within=5)
    assert rig.outcome.fills[1].endswith("1.90 stop") and rig.records[-1].ts < moment("10:01")


async def test_each_engine_audits_the_stretches_that_it_wrote(autojump_clock, rig, monkeypatch, cli):
    def engine(name):
        for module in ("kestrel_runtime.core.live", "kestrel.audit.replay"):
            monkeypatch.setattr(f"{module}.ENGINE", name)

    rig.write(text())
    await run_a_while(rig)
    first, length = ENGINE, len(rig.records)
    engine("99")
    await run_a_while(rig, "FLATTEN")
    assert f"events 2 to {length} are engine {first}'s" in " ".join(cli("replay", rig.path).stdout.split())
    assert cli("replay", rig.path, "--cut", first, "--out", "cut.kestrel.db").exit_code == 0
    engine(first)
    assert f"events {length + 1} to {len(rig.records)} are engine 99's" in kestrel.replay(rig.path).notes[0]
    assert kestrel.replay("cut.kestrel.db").hash == read_bus(rig.path).hashes[length - 1]

    monkeypatch.setattr("kestrel_runtime.turns.manage.stand_down", lambda *_: None)  # so FLATTEN decides otherwise
    assert kestrel.replay(rig.path)
    engine("99")
    assert "replay_differs" in cli("replay", rig.path).output


async def test_the_pause_for_a_missing_run_outlasts_refused_starts_and_edits(autojump_clock, rig):
    await lose_630(rig)
    rig.path.unlink()
    for _ in range(2):
        await refused_start(rig)
    await run_a_while(rig)
    rig.write(text(49))
    await run_a_while(rig)
    assert not rig.held and "the pause of the Pod stands" in rig.alerts
    await run_a_while(rig, "RESUME")
    assert rig.held


async def test_an_older_pod_is_paused_too_when_the_accounts_last_run_is_missing(autojump_clock, rig):
    rig.write("")
    await run_a_while(rig)
    older = rig.path, rig.file
    move(rig, "elsewhere")
    rig.write(text(), name="other")
    await run_a_while(rig)
    shutil.move("elsewhere", "moved")
    rig.path, rig.file = older
    await run_a_while(rig)
    assert rig.pod.paused and "last run cannot be found" in rig.alerts


async def test_a_second_run_that_holds_positions_in_the_account_is_named(autojump_clock, rig):
    rig.write(text())
    await run_a_while(rig)
    shutil.rmtree("state")
    first, hidden = rig.path, rig.path.rename("hidden")
    move(rig, ".")
    rig.write(text(), name="other")
    await run_a_while(rig)
    hidden.rename(first)
    await run_a_while(rig)
    assert "desk.kestrel.db, is not running. Still held, with no STOP" in rig.alerts and rig.replays()


@pytest.mark.parametrize("budget", ["1R", "0.2R"])
async def test_a_withdrawal_outlasts_an_edit_and_counts_once(autojump_clock, rig, budget):
    rig.write("")
    await run_a_while(rig, "ALLOCATE a 0.2R", "WITHDRAW 0.8R")
    rig.write(text(), book={"budget": budget})
    await run_a_while(rig)
    assert rig.held == {"500C": 2}


async def test_a_book_that_is_removed_and_put_back_has_its_halt_and_its_loss(autojump_clock, rig):
    settings = {"book": {"day_loss": "0.3R"}}
    await lose_630(rig, **settings)
    for books in ({"a": "", "b": ""}, {"b": ""}, {"a": text(), "b": ""}):
        rig.write(books, **settings)
        await run_a_while(rig)
    assert rig.held == {}
    assert rig.pod.books["a"].halted is True
    assert rig.pod.plans[1].budget == 370 * 10**6


async def test_books_that_are_all_renamed_and_reordered_keep_their_own_losses(autojump_clock, rig):
    await lose_630(rig)
    idle = plan("WHEN spot < 1", "DO buy 1 500 C @ ask")
    for books in ({"a": text(1, 1).replace("> 0", "< 1"), "b": idle}, {"y": idle, "x": text()}):
        rig.write(books)
        await run_a_while(rig)
    assert (rig.held, rig.pod.books["y"].realised) == ({"500C": 3}, 0)


async def test_shares_from_an_expiry_just_before_an_edit_are_not_taken_for_the_owners(autojump_clock, rig):
    rig.write(text(qty=4))
    await run_a_while(rig)
    rig.jump("17:00")
    await run_a_while(rig)
    rig.write(text(49))
    await run_a_while(rig)
    rig.exchange.positions.update({CALL: -4, "SPY": 400})
    rig.jump("2025-03-17 09:31")
    await run_a_while(rig)
    assert "the broker shows 400 SPY and not 0" in rig.alerts and len(rig.exchange.tickets) == 1 and rig.replays()


async def test_a_run_is_taken_up_after_its_old_orders_have_been_dropped(autojump_clock, rig):
    await lose_630(rig)
    for day in (17, 18, 19, 20, 21, 24, 25):
        rig.jump(f"2025-03-{day} 10:00")
        await run_a_while(rig)
    assert rig.pod.last_order == 2
    assert not rig.pod.orders
    assert not rig.core.is_news(OrderSeen(1, None, 0, Filled(), 0))
    assert rig.outcome.result.pnl == -630


@pytest.mark.parametrize("restarts", [True, False])
async def test_a_fill_of_an_order_that_was_dropped_long_ago_is_an_alert(autojump_clock, rig, restarts):
    rig.exchange.fills_at_once = False
    rig.write(plan("DO buy 1 shares @ 499", "STOP -1%"), book={"rearm": "once"})
    async with AsyncExitStack() as running:
        await running.enter_async_context(rig.running())
        rig.exchange.end(ticket := await rig.ticket(1), "cancelled")
        for day in (17, 18, 19, 20, 21, 24, 25):
            await trio.sleep(20)
            if restarts:
                await running.aclose()
            rig.jump(f"2025-03-{day} 10:00")
            if restarts:
                await running.enter_async_context(rig.running())
        await trio.sleep(20)
        assert not rig.pod.orders
        rig.exchange.fill(ticket, 1, 499)
        await rig.until(lambda: "has news of order 1" in rig.alerts)
    assert rig.replays()
