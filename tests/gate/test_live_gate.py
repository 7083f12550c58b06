"""The Gate's rules that hold only outside a sim."""

import pytest
import trio

from kestrel.user import owners
from kestrel_runtime.bus import events as e
from kestrel_runtime.core.live import live_message
from tests.support.harness import occ, plan
from tests.support.live.direct import Direct
from tests.support.live.rig import Rig


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(owners, "COST", 2**8)
    rig = Rig(tmp_path)
    rig.key = owners.create("owner", "a long passphrase")
    rig.broker, rig.step, rig.exchange.fills_at_once = Direct(rig.exchange, amends=True), 1, True
    rig.news = lambda core: [e.Authorised(rig.key.sign(live_message(core.header)))]
    return rig


async def test_on_a_live_pod_only_a_fresh_signature_of_its_owner_adds_risk(autojump_clock, rig):
    rig.write(plan("DO buy 1 500 C @ ask", budget="0.5R"), mode="live")
    stranger = owners.create("stranger", "a long passphrase")
    async with rig.running():
        await rig.until(lambda: rig.held)
        for text in ("PAUSE", "a: DISARM p", "FLATTEN", "ALLOCATE a 0.9R", "WITHDRAW 0.1R"):
            assert await rig.act(text) == []
        good = rig.key.sign(rig.core.to_sign("FUND 1R"))
        adding = [
            "RESUME",
            "FUND 1R",
            "ALLOCATE a 1R",
            "a: ARM p",
            'a: BRIEF "Buy."',
            "a: " + plan("DO buy 1 500 C @ ask", name="q"),
        ]
        attempts = [*((each, None) for each in adding), ("FUND 2R", good)]
        for text, signature in [*attempts, ("FUND 1R", stranger.sign(rig.core.to_sign("FUND 1R")))]:
            assert "has not signed" in (await rig.act(text, signature))[0]
        assert await rig.act("FUND 1R", good) == []
        assert "has not signed" in (await rig.act("FUND 1R", good))[0]
    assert rig.pod.budget == 1_900_000_000 and rig.replays()


async def test_a_live_envelope_is_never_funded_past_the_buying_power(autojump_clock, rig):
    rig.write("", mode="live")
    rig.exchange.buying_power = 2500
    async with rig.running():
        await rig.until(lambda: rig.pod.buying_power)
        assert "buying power" in (await rig.act("FUND 2R", rig.key.sign(rig.core.to_sign("FUND 2R"))))[0]
        assert await rig.act("FUND 1.5R", rig.key.sign(rig.core.to_sign("FUND 1.5R"))) == []


async def test_a_block_cancels_the_entries_that_are_working(autojump_clock, rig):
    rig.write(plan("DO buy 1 500 C @ 0.50"))
    async with rig.running():
        ticket, rig.exchange.faults["no_positions"] = await rig.ticket(1), -1
        await rig.until(lambda: ticket.state == "cancelled")
        assert list(rig.pod.blocks) == ["account"]


@pytest.mark.parametrize("holder", ["another Book", "the owner"])
async def test_no_book_sells_what_the_account_already_holds(autojump_clock, rig, holder):
    selling = plan("WHEN time >= 10:01", "DO sell 1 500 P, buy 1 495 P @ credit bid")
    rig.write({"a": plan("DO buy 1 500 P @ ask") * (holder == "another Book"), "b": selling})
    rig.exchange.positions[occ("500P")] = int(holder == "the owner")
    async with rig.running():
        await trio.sleep(70)
    assert rig.outcome.refusals == ["self_trade"] and +rig.exchange.positions == {occ("500P"): 1}


async def test_a_spread_is_not_sent_where_the_accounts_options_level_is_too_low(autojump_clock, rig):
    late = "WHEN time >= 10:01"
    rig.write({"a": plan(late, "DO sell 1 500 P, buy 1 495 P @ credit bid"), "b": plan(late, "DO buy 1 500 C @ ask")})
    rig.exchange.options_level = 2
    async with rig.running():
        await trio.sleep(70)
    assert (rig.outcome.refusals, rig.held) == (["options_level"], {"500C": 1})
