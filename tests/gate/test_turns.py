"""Turns and the owner's acts."""

import pytest

from kestrel_runtime.core.restore import restored_pod
from tests.support.harness import plan

TAPE = "\n".join(f"10:0{minute} SPY 499 | QQQ 400 | IWM 200 | 500C 0.95 1.00" for minute in range(10))
BUY = "DO buy 1 500 C @ ask"
HOLDING = plan("DO buy 4 500 C @ ask", "RELOAD buy 1 500 C @ ask", "RELOAD buy 2 500 C @ ask", "TP 2x", budget="0.8R")
RESTING = plan("DO buy 4 500 C @ 0.50", budget="0.8R")
LATER = plan("WHEN time >= 10:05", "DO buy 4 500 C @ ask", budget="0.8R")

WHO_MAY_SAY = {
    "PASS": "WSP",
    'NOTE "x"': "WSP",
    "CONFIDENCE 0.8": "WSP",
    "SHOW default": "WSPO",
    "CLOSE p frac 0.5": "WSPO",
    "CLOSE p @ mid": "WSO",
    "DISARM p": "WSPO",
    "STAND DOWN": "WSPO",
    "ADD p": "WS",
    "SIZE p 1": "WS",
    "NEXT 2m": "W",
    "WAKE w\nWHEN shock\nDELIVER default": "WSO",
    'ESCALATE shock "x"': "W",
    plan(BUY, name="q", budget="0.1R"): "SPO",
    "ARM p": "SPO",
    "VIEW v\nlevels": "SO",
    'BRIEF "x" FLAG fill': "SPO",
    "REGIME {trend: up}": "SO",
    "MANDATE max-qty 9": "SPO",
    "COVERAGE SPY": "SPO",
    "ALLOCATE a 0.9R": "PO",
    "PAUSE": "PO",
    "FUND 1R": "O",
    "WITHDRAW 0.1R": "O",
    "RESUME": "O",
    "FLATTEN": "O",
    "APPROVE 1": "O",
    "VETO 1": "O",
    "IMPORT p FROM ./other.kestrel": "",
    "GRADE plan p": "",
}


@pytest.mark.parametrize("statement", WHO_MAY_SAY)
def test_who_may_say_what(sim, statement):
    proposal = ("10:00:10", "pm@a", plan(BUY, name="proposed", budget="0.1R"))
    for tier in ("watcher", "strategist", "pm", "owner"):
        run = sim(HOLDING, TAPE, [proposal, ("10:01", f"{tier}@a", statement)], budget="2R")
        assert run.refusals == ([] if tier[0].upper() in WHO_MAY_SAY[statement] else ["not_permitted"]), tier


def test_a_turn_that_does_not_parse_is_discarded_whole(sim):
    run = sim(HOLDING, TAPE, [("10:01", "watcher", "CLOSE p\nI think we should sell"), ("10:02", "watcher", "# hm")])
    assert ([each.code for each in run.events("turn_discarded")], run.times("close_started")) == (
        ["syntax", "empty"],
        ["15:30"],
    )


def test_a_turn_past_its_size_limit_is_discarded(sim):
    run = sim(HOLDING, TAPE, [("10:01", "watcher", "PASS\n" * 100_000)])
    assert (run.refusals, len(run.events("turn_landed")[-1].text)) == (["too_large"], 32_001)


def test_statements_that_parse_are_admitted_one_by_one(sim):
    run = sim(HOLDING, TAPE, [("10:01", "watcher", "FUND 9R\nCLOSE pp\nCLOSE p frac 0.25")])
    assert (run.refusals, run.fills[1]) == (["not_permitted", "unknown_name"], "10:01 sell 1 500C 0.95 close")
    assert run.result.refusals[1].hint == "Did you mean p?"


def test_every_action_names_its_author(sim):
    run = sim(
        HOLDING, TAPE, [("10:01", "watcher", "ADD p"), ("10:02", "pm", "a: CLOSE p frac 0.2")], expiry_cutoff="2h"
    )
    assert [(f.reason, f.authored_by["tier"], f.authored_by["model"]) for f in run.result.fills] == [
        ("entry", "owner", None),
        ("entry", "watcher", "watcher-model"),
        ("close", "pm", "pm-model"),
        ("cutoff", "runtime", None),
    ]


def test_a_model_speaks_only_for_its_own_book(sim):
    run = sim(
        {"a": "", "b": HOLDING},
        TAPE,
        [("10:01", "strategist", "b: CLOSE p"), ("10:02", "pm", "CLOSE p"), ("10:03", "pm", "c: CLOSE p")],
    )
    assert (run.refusals, len(run.fills)) == (["not_permitted", "which_book", "unknown_book"], 2)


def test_add_takes_the_next_reload_until_none_is_left(sim):
    run = sim(HOLDING, TAPE, [("09:45", "watcher", "ADD p"), ("10:01", "watcher", "ADD p\nADD p\nADD p")])
    assert ([f.qty for f in run.result.fills], run.refusals) == ([4, 1, 2, 7], ["nothing_to_add_to", "no_reload"])


def test_size_lowers_a_waiting_or_working_entry_and_never_raises_it(sim):
    assert sim(LATER, TAPE, [("10:01", "watcher", "SIZE p 2")]).fills[0] == "10:05 buy 2 500C 1.00 entry"
    assert sim(LATER, TAPE, [("10:01", "watcher", "SIZE p 5")]).refusals == ["beyond_plan"]
    assert (
        sim(LATER, TAPE, [("10:01", "strategist", "SIZE p 1"), ("10:02", "watcher", "SIZE p 3")]).result.fills[0].qty
        == 1
    )
    assert [each.qty for each in sim(RESTING, TAPE, [("10:01", "watcher", "SIZE p 2")]).events("amend_sent")] == [2]


@pytest.mark.parametrize("statement", ["DISARM p", "STAND DOWN"])
def test_disarming_cancels_entries_and_no_more(sim, statement):
    held = sim(HOLDING, TAPE + "\n11:00 500C 2.00 2.05", [("10:01", "watcher", f"{statement}\nADD p")])
    assert (held.fills[1:], held.refusals) == (["11:00 sell 4 500C 2.00 tp"], ["disarmed"])
    assert sim(RESTING, TAPE, [("10:01", "watcher", statement)]).times("plan_ended") == ["10:01"]


def test_closing_a_repeating_plan_does_not_send_it_straight_back_in(sim):
    assert len(sim(plan(BUY, "REPEAT 5"), TAPE, [("10:01", "watcher", "CLOSE p")]).fills) == 2


def test_arm_gives_an_ended_plan_another_life(sim):
    run = sim(plan(BUY, ttl="+31m", budget="0.5R"), TAPE, [("10:04:30", "strategist", "ARM p")])
    assert run.times("order_filled") == ["10:00", "10:01", "10:05", "10:35:30"]


@pytest.mark.parametrize(
    "act",
    [
        "PAUSE",
        "PAUSE a",
        "a: MANDATE max-qty 1",
        "MANDATE allow shares",
        "a: COVERAGE QQQ",
        "ALLOCATE a 0.1R",
        "a: MANDATE hours 09:30-10:01",
        "MANDATE budget 0.1R",
    ],
)
def test_a_narrower_limit_pulls_working_entries_and_never_blocks_a_close(sim, act):
    assert sim(RESTING, TAPE, [("10:01", "owner", act)]).times("cancel_sent") == ["10:01"]
    held = sim(HOLDING, TAPE, [("10:01", "owner", act), ("10:02", "watcher", "ADD p\nCLOSE p")])
    assert (held.fills[1:], len(held.refusals)) == (["10:02 sell 4 500C 0.95 close"], 1)


def test_a_paused_plan_waits_and_fires_after_resume(sim):
    assert sim(LATER, TAPE, [("10:01", "pm", "PAUSE a"), ("10:06:30", "owner", "RESUME")]).times("plan_fired") == [
        "10:07"
    ]


class TestLimits:
    def test_the_tightest_applies_and_each_author_loosens_only_their_own(self, sim):
        def filled(*turns):
            return sim(LATER, TAPE, [("10:01", *turn) for turn in turns])

        assert filled(("owner@a", "MANDATE max-qty 3"), ("strategist", "MANDATE max-qty 2")).result.fills[0].qty == 2
        assert filled(("strategist", "MANDATE max-qty 1"), ("owner@a", "MANDATE max-qty 3")).result.fills[0].qty == 1
        assert (
            filled(("strategist", "MANDATE max-qty 1\nMANDATE max-dte 5\nMANDATE max-qty 3")).result.fills[0].qty == 3
        )

    @pytest.mark.parametrize(
        "wider", ["budget 2R", "day-loss 0.6R", "max-qty 4", "max-dte 2", "allow long, shares", "hours 09:30-15:00"]
    )
    @pytest.mark.parametrize("tier", ["strategist", "pm@a"])
    def test_no_agent_can_loosen_the_owners(self, sim, tier, wider):
        owner = ("10:00", "owner@a", "MANDATE day-loss 0.5R max-qty 3 max-dte 1 allow long hours 09:45-15:30")
        run = sim(LATER, TAPE, [owner, ("10:01", tier, f"MANDATE {wider}")])
        assert (run.refusals, run.result.fills[0].qty) == (["beyond_mandate"], 3)

    def test_the_pm_moves_coverage_only_within_the_pods(self, sim):
        shares = plan("USING signal QQQ exec QQQ", "DO buy 1 shares @ ask")
        turns = [
            ("10:00", "owner", "b: COVERAGE QQQ"),
            ("10:01", "strategist", "COVERAGE SPY QQQ"),
            ("10:02", "pm", "a: COVERAGE IWM"),
        ]
        turns += [("10:03", "pm", "a: COVERAGE QQQ\nb: COVERAGE SPY"), ("10:04", "strategist", shares)]
        run = sim({"a": "", "b": ""}, TAPE, turns)
        assert (run.refusals, run.fills[0]) == (
            ["beyond_mandate", "not_covered", "not_covered"],
            "10:04 buy 1 QQQ 400.01 entry",
        )

    def test_only_what_is_really_free_can_go_elsewhere(self, sim):
        turns = [
            ("10:01", "pm", "ALLOCATE a 0R\nALLOCATE b 1.7R\nALLOCATE b 1.6R"),  # a still holds $400
            ("10:02", "owner", "WITHDRAW 0.1R\na: CLOSE p"),  # and then has lost $20
            ("10:03", "owner", "WITHDRAW 0.39R\nWITHDRAW 0.38R\nFUND 1R\nALLOCATE b 2.6R"),
        ]
        run = sim({"a": HOLDING, "b": ""}, TAPE, turns)
        assert (run.refusals, run.times("refused")) == (["over_envelope"] * 3, ["10:01", "10:02", "10:03"])
        assert (run.pod.budget, run.pod.books["b"].budget) == (2620_000000, 2600_000000)

    def test_a_lower_allocation_disarms_waiting_plans_first(self, sim):
        plans = plan(BUY, name="held", budget="0.4R") + plan("WHEN time >= 10:05", BUY, name="waiting", budget="0.4R")
        run = sim(plans, TAPE, [("10:01", "pm", "ALLOCATE a 0.5R")])
        assert [record.plan for record in run.records if record.event.kind == "plan_disarmed"][:1] == ["waiting"]
        assert run.times("plan_disarmed") == ["10:01", "15:30"]


class TestApproval:
    @pytest.mark.parametrize(("tier", "approval"), [("pm@a", False), ("strategist", True)])
    def test_a_proposal_waits_for_the_owner_and_fires_once(self, sim, tier, approval):
        turns = [("10:01", tier, plan(BUY)), ("10:03:30", "owner", "APPROVE 1\nAPPROVE 1")]
        run = sim("", TAPE, turns, approval=approval)
        assert (run.times("plan_fired"), run.refusals) == (["10:04"], ["unknown_proposal"])
        assert run.result.fills[0].authored_by["tier"] == tier.partition("@")[0]

    def test_a_proposal_expires_and_a_repeat_of_it_is_the_same_draft(self, sim):
        turns = [("10:00", "pm@a", plan(BUY)), ("10:01", "pm@a", plan(BUY)), ("10:07", "owner", "APPROVE 1")]
        run = sim("", TAPE, turns, approval_window="2m")
        assert (run.times("proposed"), run.times("decided"), run.fills) == (["10:00"], ["10:02"], [])
        assert run.refusals == ["already_proposed", "unknown_proposal"]

    @pytest.mark.parametrize(("answer", "outcome"), [("VETO 1", "rejected"), ("SHOW default", "expired")])
    def test_a_veto_or_silence_means_no(self, sim, answer, outcome):
        run = sim("", TAPE, [("10:01", "pm@a", plan(BUY)), ("10:02", "owner", answer)])
        assert (run.fills, run.events("decided")[0].outcome) == ([], outcome)

    def test_the_gate_runs_again_at_approval(self, sim):
        turns = [("10:01", "pm@a", plan(BUY)), ("10:02", "owner", "MANDATE allow shares\nAPPROVE 1")]
        assert sim("", TAPE, turns).refusals == ["not_allowed"]


def test_a_halt_and_its_loss_survive_a_rebuild_from_the_bus(sim):
    tape = "10:00 SPY 499 | 500C 0.98 1.00 \n 10:01 SPY 497 | 500C 0.35 0.37"
    run = sim(plan("DO buy 8 500 C @ ask", "STOP -50%"), tape, book={"day_loss": "0.5R"})
    book = restored_pod(run.records).books["a"]
    assert book.halted is True
    assert book.tally.now.cash == -520_000000
    assert book.realised == -520_000000


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("SHOW zoom", "unknown_name"),
        ("NEXT 5s", "too_soon"),
        ("WAKE w\nWHEN VXN.spot > 1\nDELIVER default", "unknown_symbol"),
    ],
)
def test_looks_and_wakes_are_checked(sim, text, code):
    assert sim("", TAPE, [("10:01", "watcher", text)]).refusals == [code]


def test_a_working_entry_is_pulled_and_add_is_refused_once_the_regime_has_gone(sim):
    gated = plan(BUY, "ALSO buy 1 500 C @ 0.50", "RELOAD buy 1 500 C @ ask", head="regime {trend: up}")
    turns = [("09:45", "strategist", "REGIME {trend: up}"), ("10:01", "strategist", "REGIME {trend: down}\nADD p")]
    run = sim(gated, TAPE, turns)
    assert (run.times("cancel_sent"), run.refusals) == (["10:01"], ["wrong_regime"])


def test_add_obeys_cancel_if_between_instants(sim):
    assert sim(HOLDING + "CANCEL-IF time >= 10:01", TAPE, [("10:01:30", "watcher", "ADD p")]).refusals == ["cancel_if"]


def test_a_plan_does_not_trade_without_the_plan_that_should_follow_it(sim):
    run = sim(plan(BUY, "THEN hedge") + plan(BUY, name="hedge"), TAPE)
    assert run.fills == []
    assert run.refusals == ["over_budget"]
    assert "hedge was refused" in run.idle[0]


@pytest.mark.parametrize(
    ("tier", "text", "code"),
    [
        ("owner", "PAUSE\nRESUME a", "pod_paused"),
        ("watcher", "CLOSE p frac 0.01 @ 9\n" * 17 + "CLOSE p", "too_many_closes"),
        ("pm@a", "".join(plan(BUY, name=f"p{n}") for n in range(201)), "too_many_proposals"),
        ("watcher", f"CLOSE p @ max(1{',1' * 1000})", "too_large"),
        ("watcher", f"WAKE w\nWHEN {' OR '.join(['spot>1'] * 380)}\nDELIVER default", "too_large"),
        ("watcher", f"CLOSE p @ max(1{',1' * 660})", None),
        ("watcher", f"CLOSE p @ ask{'+999999999%' * 60}", None),
        ("strategist", "USING 0dte\n" + plan(BUY, *["STOP -90%"] * 62, name="q", budget="0.2R"), None),
        ("owner", "#\n" * 120_000 + plan(BUY, name="q", budget="0.2R").replace("DO", "#\n" * 7000 + "DO"), None),
    ],
    ids=range(9),
)
def test_turns_at_and_past_the_limits(sim, tier, text, code):
    assert sim(HOLDING, TAPE, [("10:01", tier, text)]).refusals == ([code] if code else [])
