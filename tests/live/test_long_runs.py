"""What a live Pod's actors remember does not grow with the length of the run."""

import trio
from attrs import evolve

from kestrel.live import alerts
from kestrel_actors.messages import tell_gate
from kestrel_actors.support import recent
from tests.support.harness import plan
from tests.support.live.direct import Direct
from tests.support.live.rig import Rig


def test_a_recent_dict_keeps_the_keys_that_were_set_last(monkeypatch):
    monkeypatch.setattr(recent, "MOST", 2)
    kept = recent.RecentDict(a=1, b=2)
    kept["a"] = 3
    kept.update(c=4)
    assert kept == {"a": 3, "c": 4}


async def test_many_trades_leave_no_workers_and_few_orders_at_the_venue(autojump_clock, tmp_path, monkeypatch):
    monkeypatch.setattr(recent, "MOST", 4)
    rig = Rig(tmp_path)
    rig.broker, rig.step, rig.exchange.fills_at_once = Direct(rig.exchange, amends=False), 1, True
    rig.write(plan("DO buy 1 500 C @ ask", "EXIT spot > 0", "REPEAT 6"))
    async with rig.running():
        await rig.until(lambda: len(rig.exchange.tickets) >= 12 and not rig.pod.books["a"].plans, within=900)
        await trio.sleep(300)
        assert not rig.held
        assert not rig.gate.venue._workers
        assert len(rig.gate.venue._wanted) == 4
        assert not rig.gate.wake_router.unanswered
        assert not rig.core.calls
        assert not rig.core._landings
        assert not rig.core._replies
    assert rig.replays()


async def test_weeks_later_a_restart_and_news_of_the_first_order_disturb_nothing(autojump_clock, tmp_path):
    rig = Rig(tmp_path)
    rig.broker, rig.step, rig.exchange.fills_at_once = Direct(rig.exchange, amends=False), 1, True
    rig.write(plan("DO buy 1 shares @ ask", "EXIT spot > 0"))
    for count, day in enumerate((17, 18, 19, 20, 21, 24, 25, 26), 1):
        rig.jump(f"2025-03-{day} 10:00")
        async with rig.running():
            await rig.until(lambda count=count: len(rig.exchange.tickets) == 2 * count and not rig.held)
            if day == 26:
                await tell_gate(rig.gate.mailbox, evolve(first_seen(rig), reason="it was corrected"))
            await trio.sleep(5)
    assert len(rig.outcome.fills) == 16
    assert rig.replays()


def first_seen(rig):
    return next(each for each in reversed(rig.outcome.events("order_seen")) if each.order == 1)


async def test_alerts_that_cannot_wait_are_counted(autojump_clock, monkeypatch):
    async def announce(url, text):
        sent.extend(text.split("\n"))

    sent = []
    monkeypatch.setattr(alerts, "announce", announce)
    monkeypatch.setattr(alerts, "MOST_WAITING", 2)
    queue = alerts.Alerts("the webhook", "pod", sent.append)
    for words in "abcde":
        queue.say(words)
    await queue.flush()
    assert sent == ["pod: a", "pod: b", "pod: 3 more alerts could not wait. `kestrel log` has them"]
