"""Firing, working, adding, repeating and chaining."""

import pytest

import kestrel
from tests.support.harness import CHANGES_ONLY, minutely, plan

QUIET = "10:00 SPY 500 | 500C 0.95 1.00 | 500P 0.95 1.00"


def minutes(*spots, quote="500C 0.95 1.00"):
    return "\n".join(f"10:{minute:02} SPY {spot} | {quote}" for minute, spot in enumerate(spots))


def entries(run):
    return [fill for fill in run.fills if fill.endswith("entry")]


def test_a_plan_fires_once(sim):
    run = sim(plan("WHEN spot > 500.5", "DO buy 1 500 C @ ask", "EXIT spot < 500"), minutes(500, 501, 499, 501))
    assert run.fills == ["10:01 buy 1 500C 1.00 entry", "10:02 sell 1 500C 0.95 exit"]


def test_all_rows_of_an_instant_apply_before_a_trigger_is_read(sim):
    tape = "10:00 SPY 500 | 500C 0.95 1.00 \n 10:01 SPY 505 | SPY 500 \n 10:02 SPY 501 | 500C 1.95 2.00"
    assert entries(sim(plan("WHEN spot > 500.5", "DO buy 1 500 C @ ask"), tape)) == ["10:02 buy 1 500C 2.00 entry"]


def test_also_goes_out_with_do_and_neither_goes_alone(sim):
    tape = "10:00 SPY 500 | 500C 0.95 1.00 \n 10:01 SPY 500 | 500P 1.05 1.10"
    run = sim(plan("DO buy 1 500 C @ ask", "ALSO buy 2 500 P @ ask"), tape, source=CHANGES_ONLY)
    assert entries(run) == ["10:01 buy 1 500C 1.00 entry", "10:01 buy 2 500P 1.10 entry"]


def test_each_reload_adds_once_after_the_first_fill_and_moves_the_tp(sim):
    ladder = plan("DO buy 1 500 C @ 2.00", "RELOAD WHEN spot < 499.5 buy 3 500 C @ basis-50%", "TP +20%")
    tape = """10:00 SPY 499 | 500C 2.10 2.20
              10:01 SPY 500 | 500C 1.90 2.00
              10:02 SPY 499 | 500C 0.95 1.00
              10:03 SPY 498 | 500C 0.50 0.55
              10:04 SPY 500 | 500C 1.60 1.65"""
    assert sim(ladder, tape).fills == [
        "10:01 buy 1 500C 2.00 entry",
        "10:02 buy 3 500C 1.00 entry",
        "10:04 sell 4 500C 1.50 tp",
    ]


def test_a_fixed_order_stays_and_a_pegged_one_follows_up_to_its_cap(sim):
    tape = "10:00 SPY 500 | 500C 1.00 1.10 \n 10:01 500C 1.10 1.20 \n 10:02 500C 1.30 1.40 \n 10:03 500C 1.05 1.12"
    assert entries(sim(plan("DO buy 1 500 C @ bid"), tape)) == []
    pegged = sim(plan("DO buy 1 500 C @ bid peg cap 1.15"), tape)
    assert [each.limit for each in pegged.events("amend_sent")] == [1_100_000, 1_150_000]
    assert entries(pegged) == ["10:03 buy 1 500C 1.15 entry"]


def test_esc_moves_an_unfilled_order_in_steps(sim):
    run = sim(
        plan("DO buy 1 500 C @ bid esc mid 1m esc ask 150s"), "10:00 SPY 500 | 500C 1.00 1.10 \n 10:02 500C 1.10 1.20"
    )
    assert (run.times("amend_sent"), entries(run)) == (["10:01", "10:02:30"], ["10:02:30 buy 1 500C 1.20 entry"])
    assert run.events("amend_sent")[0].limit == 1_050_000


def test_a_credit_is_repriced_as_a_credit(sim):
    tape = "10:00 SPY 501 | 500P 1.45 1.50 | 495P 0.25 0.30"
    run = sim(plan("DO sell 1 500 P, buy 1 495 P @ credit 1.20 esc 1.15 1m"), tape)
    assert (run.events("order_sent")[0].limit, run.events("amend_sent")[0].limit) == (-1_200_000, -1_150_000)
    assert entries(run) == ["10:01 sell 1 500P 1.45 entry", "10:01 buy 1 495P 0.30 entry"]


def test_cancel_if_pulls_what_is_unfilled_and_keeps_what_is_held(sim):
    tape = "10:00 SPY 500 | 500C 0.95 1.00 9 2 \n 10:01 SPY 498 \n 10:02 SPY 500 | 500C 0.95 1.00"
    run = sim(plan("DO buy 5 500 C @ ask", "CANCEL-IF spot < 499"), tape)
    assert run.fills == ["10:00 buy 2 500C 1.00 entry", "15:30 sell 2 500C 0.95 ttl"]


def test_nothing_is_sent_while_a_cancel_if_is_true(sim):
    assert entries(sim(plan("DO buy 1 500 C @ ask", "CANCEL-IF spot < 499"), minutes(498, 498, 500))) == [
        "10:02 buy 1 500C 1.00 entry"
    ]


def test_invalidate_ends_entries_and_leaves_the_exits(sim):
    lines = (
        "DO buy 1 500 C @ ask",
        "RELOAD WHEN spot > 501 buy 1 500 C @ ask",
        "INVALIDATE spot < 499",
        "EXIT spot > 502",
    )
    run = sim(plan(*lines), minutes(500, 498, 501.5, 503, quote="500C 3.05 3.10"))
    assert (run.fills, run.times("plan_invalidated")) == (
        ["10:00 buy 1 500C 3.10 entry", "10:03 sell 1 500C 3.05 exit"],
        ["10:01"],
    )
    before = sim(plan("WHEN spot > 501", *lines), minutes(500, 498, 502))
    assert before.fills == []
    assert "invalidated at 10:01:00" in before.idle[0]


@pytest.mark.parametrize(
    ("repeat", "times"), [("", ["10:00"]), ("REPEAT 2", ["10:00", "10:02"]), ("REPEAT 9", ["10:00", "10:02", "10:05"])]
)
def test_repeat_enters_again_once_flat(sim, repeat, times):
    run = sim(
        plan("WHEN spot > 499.5", "DO buy 1 500 C @ ask", "EXIT spot < 499.5", repeat),
        minutes(500, 499, 500, 500, 499, 500),
    )
    assert run.times("plan_fired") == times


def test_repeat_after_stop_goes_on_only_after_a_stop(sim):
    tape = "\n".join(
        f"10:0{n} SPY 499 | 500C {bid} {bid + 0.02:.2f}" for n, bid in enumerate([0.98, 0.40, 0.48, 1.20, 1.20])
    )
    run = sim(plan("DO buy 1 500 C @ ask", "STOP -50%", "TP 2x", "REPEAT 5 after stop"), tape)
    assert [fill.split()[0] + fill.split()[-1] for fill in run.fills] == [
        "10:00entry",
        "10:01stop",
        "10:02entry",
        "10:03tp",
    ]


def test_repeat_every_gives_each_entry_its_own_exits_on_the_one_budget(sim):
    lines = ("DO buy 1 500 C @ ask", "EXIT spot < entry - 0.5", "REPEAT 4 every 2m")
    run = sim(plan(*lines, budget="0.25R"), minutes(498, 498, 499, 499, 499, 498.4, 499))
    assert run.fills[:4] == [
        "10:00 buy 1 500C 1.00 entry",
        "10:02 buy 1 500C 1.00 entry",
        "10:05 sell 1 500C 0.95 exit",
        "10:06 buy 1 500C 1.00 entry",
    ]
    assert run.refusals == ["over_budget"]


class TestThen:
    PLANS = plan("DO buy 1 500 P @ ask", name="hedge", budget="0.4R", ttl="+10m") + plan(
        "WHEN spot > 500.5", "DO buy 1 500 C @ ask", "THEN hedge", budget="0.5R", ttl="11:00"
    )

    def test_it_lies_dormant_with_its_budget_reserved_and_counts_its_ttl_from_the_fill(self, sim):
        run = sim(
            self.PLANS + plan("WHEN spot > 600", "DO buy 1 500 C @ ask", name="last"),
            QUIET + "\n10:30 SPY 500.6",
            source=CHANGES_ONLY,
        )
        assert run.fills[:3] == [
            "10:30 buy 1 500C 1.00 entry",
            "10:30 buy 1 500P 1.00 entry",
            "10:40 sell 1 500P 0.95 ttl",
        ]
        assert run.events("plan_armed")[-1].budget == 100_000000

    def test_it_ends_with_a_leader_that_never_fills(self, sim):
        run = sim(self.PLANS, QUIET)
        assert (run.times("plan_ended"), run.idle[1]) == (["11:00", "11:00"], "p ended without a fill")


def test_a_regime_that_nobody_has_set_is_unknown(sim):
    gated = plan("DO buy 1 500 C @ ask", head="regime {trend: up}")
    assert "needs the regime {trend: up}, which is not set" in sim(gated, QUIET).idle[0]
    turns = [
        ("10:00:30", "strategist", "REGIME {trend: down}"),
        ("10:01:30", "strategist", "REGIME {Trend: UP, vol: low}"),
    ]
    assert entries(sim(gated, minutes(500, 500, 500), turns)) == ["10:02 buy 1 500C 1.00 entry"]


@pytest.mark.parametrize(("head", "winner"), [("", "a"), ("priority 1", "b")])
def test_priority_then_arming_order_decides_who_goes_first(sim, head, winner):
    books = {"a": plan("DO buy 1 500 C @ ask"), "b": plan("DO buy 1 500 C @ ask", head=head)}
    assert sim(books, "10:00 SPY 500 | 500C 0.95 1.00 9 1").result.fills[0].book == winner


class TestSuperseding:
    def test_the_old_position_stays_under_its_own_exits_and_its_unused_budget_is_released(self, sim):
        new = plan("WHEN spot > 600", "DO buy 1 500 C @ ask")
        old = plan("DO buy 2 500 C @ ask", "RELOAD WHEN spot < 499.5 buy 1 500 C @ ask", "EXIT spot < 498.5")
        run = sim(old, minutes(500, 499, 498), [("10:00:30", "strategist", new)])
        assert run.fills == ["10:00 buy 2 500C 1.00 entry", "10:02 sell 2 500C 0.95 exit"]
        assert run.events("plan_armed")[1].budget == 800_000000

    def test_a_working_entry_gives_its_budget_to_the_new_plan_once_it_is_cancelled(self, sim):
        turns = [("10:01", "strategist", plan("DO buy 10 500 C @ ask"))]
        run = sim(plan("DO buy 10 500 C @ 0.90"), minutes(500, 500, 500), turns, fills={"latency": "1s"})
        assert (entries(run), run.notices) == (["10:02:01 buy 10 500C 1.00 entry"], [])

    def test_a_refused_plan_leaves_the_old_one_armed(self, sim):
        run = sim(
            plan("WHEN spot > 501", "DO buy 1 500 C @ ask"),
            minutes(500, 502),
            [("10:00", "strategist", plan("DO sell 1 500 C @ bid"))],
        )
        assert (run.refusals, len(entries(run))) == (["naked"], 1)


def test_plans_read_each_others_facts(sim):
    first = plan("WHEN spot > 500.5", "DO buy 1 500 C @ 0.90", "EXIT spot < 499", name="first", budget="0.2R")
    facts = {
        "fired": "plan(first).fired",
        "filled": "plan(first).filled",
        "done": "plan(first).done",
        "lost": "plan(first).pnl < -0.03",
    }
    others = "".join(
        plan(f"WHEN {trigger}", "DO buy 1 500 C @ 0.01", name=name, budget="0.1R") for name, trigger in facts.items()
    )
    tape = """10:00 SPY 500 | 500C 0.95 1.00 \n 10:01 SPY 501 \n 10:02 SPY 500 | 500C 0.85 0.90
              10:03 SPY 499.5 | 500C 0.55 0.60 \n 10:04 SPY 498"""
    fired = {
        record.plan: record.ts
        for record in sim(first + others, tape, source=CHANGES_ONLY).records
        if record.event.kind == "plan_fired"
    }
    assert [(fired[name] - fired["first"]) // 60e9 for name in facts] == [0, 1, 3, 2]


def test_pnl_is_the_books_result_today_at_fair(sim):
    tape = "10:00 SPY 499 | 500C 0.98 1.00 \n 10:01 SPY 499 | 500C 0.40 0.60 \n 10:02 SPY 499 | 500C 0.48 0.50"
    assert (
        sim(plan("DO buy 2 500 C @ ask", "EXIT pnl < -0.1R AND position > 1"), tape).fills[1]
        == "10:02 sell 2 500C 0.48 exit"
    )


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        (["WHEN spot > 510", "DO buy 1 500 C @ ask"], "`spot > 510` was never true (spot ran from 499.00 to 501.00)"),
        (["WHEN spot > prev-close", "DO buy 1 500 C @ ask"], "prev-close was never known"),
        (["DO buy 1 500 C @ 0.50"], "at 0.50 never filled: its ttl (15:30) ran out"),
        (["DO buy 1 510 C @ ask"], "shows no strike for 510 C"),
        (["DO buy 1 500 C @ 11"], "its entry was refused: each one risks $1,100.00"),
        (["DO buy 1 500 C @ ask", "CANCEL-IF spot > 1"], "only while a CANCEL-IF"),
    ],
)
def test_a_plan_that_ends_without_a_fill_says_why(sim, lines, why):
    assert why in sim(plan(*lines), minutes(500, 501, 499)).idle[0]


def test_the_instant_that_invalidates_a_plan_counts_in_why_it_was_idle(sim):
    text = plan("WHEN spot < or-low(2m)", "DO buy 1 510 C @ ask", "INVALIDATE spot > or-high(2m)")
    assert "to 505.00; or-low(2m) was 500.00" in sim(text, minutely([500, 501, 505, 505])).idle[0]


@pytest.mark.parametrize(("spread", "at"), [("3c", "10:02"), ("0.10", "10:01"), ("10%", "10:01"), ("9%", "10:02")])
def test_a_ticket_waits_until_no_leg_is_wider_than_its_spread(sim, spread, at):
    far = {"10:00": "0.80 1.20", "10:01": "0.95 1.05", "10:02": "0.98 1.01"}
    tape = "\n".join(f"{time} SPY 500 | 500C 2.00 2.02 | 502C {quote}" for time, quote in far.items())
    text = plan(f"DO buy 1 500 C, sell 1 502 C @ debit ask spread {spread}")
    assert sim(text, tape).times("plan_fired") == [at]
    assert f"ask spread {spread}" in kestrel.format(kestrel.parse(text))
