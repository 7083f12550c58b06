"""A Plan with no WHEN and no DO, which only manages the shares that it is passed."""

import pytest

import kestrel
from tests.support.weeks import MON, PUT, RICH, SHARES, TUE, WED, big, day, friday

WRITER = big(PUT, "ON assigned THEN keep")
ASSIGNED = friday(501, "500P 2 2.1", close=495) + day(MON, 490) + day(TUE, 440) + day(WED, 560)


def keeper(*lines, budget="55R", ttl="+9d"):
    return "\n".join([f"PLAN keep budget {budget} ttl {ttl}", *lines, ""])


@pytest.mark.parametrize(
    ("keep", "sale", "pnl"),
    [
        (keeper("EXIT spot < cost - 10%"), f"{TUE} 09:30 sell 100 SPY 440.00 exit", 200 - 6000),
        (keeper("STOP -10%"), f"{TUE} 09:30 sell 100 SPY 440.00 stop", 200 - 6000),
        (keeper("TP +10%"), f"{WED} 09:30 sell 100 SPY 560.00 tp", 200 + 6000),
        (keeper(ttl="+1d"), f"{TUE} 09:30 sell 100 SPY 440.00 ttl", 200 - 6000),
    ],
)
def test_it_keeps_assigned_shares_until_its_own_exit(run, keep, sale, pnl):
    found = run(WRITER + keep, ASSIGNED)
    assert (found.fills[2:], found.result.pnl, found.refusals, found.idle) == ([sale], pnl, [], [])
    assert len(found.events("plan_ended")) == 2


def test_it_keeps_cover_whose_call_has_lapsed(run):
    tape = friday(500, "505C 2 2.1") + day(MON, 490) + day(TUE, 440)
    found = run(big(*SHARES, "ON expired THEN keep") + keeper("STOP -10%"), tape)
    assert found.fills[2:] == [f"{TUE} 09:30 sell 100 SPY 440.00 stop"]


def test_shares_that_its_budget_cannot_take_are_sold(run):
    found = run(WRITER + keeper(budget="49R"), ASSIGNED)
    assert (found.fills[2:], found.refusals) == ([f"{MON} 09:30 sell 100 SPY 490.00 expiry"], ["over_budget"])


def test_it_never_starts_a_circle(run):
    found = run(keeper("STOP -10%", "ON stop THEN p") + WRITER, ASSIGNED)
    assert [each.plan for each in found.records if each.event.kind == "plan_armed"] == ["p", "keep", "p"]


def test_a_cue_that_brings_no_shares_does_not_arm_it(run):
    found = run(big(PUT, "ON expired THEN keep") + keeper(), friday(501, "500P 2 2.1") + day(MON, 500))
    assert found.refusals == ["nothing_to_keep"]


def test_alone_it_is_refused_in_a_turn_and_in_a_pod(run):
    assert run("", ASSIGNED, [("10:00", "strategist", keeper())]).refusals == ["nothing_to_keep"]
    with pytest.raises(kestrel.KestrelError, match="has no WHEN and no DO"):
        run(keeper(), ASSIGNED)


def test_models_can_see_it_and_close_it(sim):
    found = sim.scripted(WRITER + keeper(), ASSIGNED, book=RICH, watcher="== every\nSIZE keep 1\nCLOSE keep")
    assert found.fills[-1].endswith("sell 100 SPY 490.00 close") and "beyond_plan" in found.refusals


def test_check_explains_it(sim, cli):
    said = cli("check", sim.write(WRITER + keeper("STOP -10%"), ASSIGNED, book=RICH), "--at", "10:00").stdout
    assert "It buys nothing." in said and "a loss of 10% on the average entry price" in said
