"""What is admitted happens, or else its author is told why not."""

import json

import pytest

import kestrel
from kestrel.pods.pod_file import load_pod
from kestrel.tapes.tape import open_tape
from kestrel_runtime.core.core import Core, Reply
from kestrel_runtime.core.replay import RecordedAct, drive
from kestrel_runtime.spec import OWNER, Author, Tier
from tests.support.harness import Outcome, minutely, moment, plan

FLAT = minutely([500] * 390)
TWO_DAYS = f"{FLAT}\nday 2025-03-17\n{FLAT}"
SWINGS = minutely([500, 500.2] * 30)
LASTING = "While that lasts it calls nobody, with no further notice"


def wake(name, when, head="", *lines):
    return "\n".join([f"WAKE {name} {head}", f"WHEN {when}", *lines, ""])


def at_the_open(*statements):
    return "== open\n" + "\n".join(statements)


class TestAStrategistsOwnWakes:
    TIMES = ("10:00", "10:15", "11:00", "13:45", "14:40")
    FIVE = at_the_open(*(wake(f"w{n}", f"time >= {time}", "FOR strategist") for n, time in enumerate(TIMES)))

    @pytest.mark.parametrize("watcher", [None, ""])
    def test_they_all_arrive_whatever_the_ration(self, sim, watcher):
        run = sim.scripted("", FLAT, strategist=self.FIVE, watcher=watcher, book={"escalations": {"per_day": 1}})
        assert run.wakes("strategist") == ["09:30 open", *(f"{time} wake" for time in self.TIMES)]
        assert (run.wakes("watcher"), run.notices) == ([], [])
        assert "WAKEs may call the strategist 23 more times today" in run.frames("strategist")[1]

    def test_with_no_watcher_they_need_not_name_it(self, sim):
        run = sim.scripted("", FLAT, strategist=self.FIVE.replace("FOR strategist", ""))
        assert run.wakes("strategist")[1:] == [f"{time} escalation" for time in self.TIMES]

    def test_with_a_watcher_they_call_that_and_both_the_prompt_and_the_kernel_say_so(self, sim):
        run = sim.scripted("", FLAT, strategist=at_the_open(wake("fed", "time >= 13:45")), watcher="")
        assert (run.wakes("strategist"), run.wakes("watcher")) == (["09:30 open"], ["13:45 wake"])
        assert "strategist's WAKE fed FOR watcher WHEN time >= 13:45" in run.frames("watcher")[0]

    def test_past_the_daily_limit_the_author_and_the_result_are_told(self, sim):
        run = sim.scripted("", TWO_DAYS, strategist={"script": self.FIVE, "wakes_per_day": 4})
        assert run.wakes("strategist")[4:6] == ["13:45 wake", "2025-03-17 09:30 open"]
        assert run.result.notices[0].reason == "WAKEs name 5 more times today, and may call at only the first 4"
        told = f"WAKE w4 came true and called nobody: the Strategist's wakes_per_day of 4 are used. {LASTING}"
        assert (run.result.notices[1].code, run.result.notices[1].reason) == ("wake_withheld", told)
        assert f"Fri 14:40 {told}" in run.frames("strategist")[5]
        assert told not in run.frames("strategist")[6]

    def test_one_that_chatters_leaves_the_calls_that_were_set_for_later(self, sim):
        wakes = wake("up", "spot > 500.1", "FOR strategist"), wake("fed", "at 13:45, 14:40", "FOR strategist")
        run = sim.scripted("", SWINGS, strategist={"script": at_the_open(*wakes), "wakes_per_day": 4})
        assert run.wakes("strategist")[1:] == ["09:31 wake", "09:33 wake", "13:45 wake", "14:40 wake"]
        assert ["that read only the clock" in each.reason for each in run.result.notices] == [True]

    def test_one_that_chatters_leaves_a_call_for_an_alert_of_higher_priority(self, sim):
        risk = wake("risk", "time >= 14:00 AND spot > 0", "FOR strategist") + "\nPRIORITY 5"
        script = at_the_open(wake("up", "spot > 500.1", "FOR strategist"), risk)
        run = sim.scripted("", SWINGS + "\n14:10 SPY 500", strategist={"script": script, "wakes_per_day": 4})
        assert run.wakes("strategist")[1:] == ["09:31 wake", "09:33 wake", "09:35 wake", "14:10 wake"]
        assert "3 more times today; 1 of those are kept" in run.frames("strategist")[1]
        assert "WAKEs of a higher PRIORITY" in run.result.notices[0].reason

    @pytest.mark.parametrize("trigger", ["at 14:10", "time >= 14:00 AND spot > 0"])
    def test_and_so_does_a_timetable(self, sim, trigger):
        risk = wake("risk", trigger, "FOR strategist") + "\nPRIORITY 5"
        script = at_the_open(wake("t", "at 09:40, 09:50, 10:00", "FOR strategist"), risk)
        run = sim.scripted("", SWINGS + "\n14:10 SPY 500", strategist={"script": script, "wakes_per_day": 3})
        assert run.wakes("strategist")[1:] == ["09:40 wake", "09:50 wake", "14:10 wake"]

    def test_no_call_is_kept_from_an_alert_for_a_time_of_lower_priority(self, sim):
        risk = wake("up", "spot > 500.1", "FOR strategist") + "\nPRIORITY 5"
        script = at_the_open(risk, wake("fed", "at 13:45", "FOR strategist"))
        run = sim.scripted("", SWINGS, strategist={"script": script, "wakes_per_day": 2})
        assert run.wakes("strategist")[1:] == ["09:31 wake", "09:33 wake"]

    @pytest.mark.parametrize(
        ("trigger", "told"),
        [
            ("move(1m) > 1%", ["move(1m) is too short for a tape that has a price only every 5m"]),
            ("spot > or-high(45m)", []),
            ("spot > was(spot, 10:20) OR spot > was(spot, 40m)", []),
        ],
    )
    def test_a_term_is_told_of_only_once_it_is_overdue(self, sim, trigger, told):
        tape = "\n".join(f"{x // 60:02}:{x % 60:02} SPY 500" for x in range(572, 720, 5))
        run = sim.scripted("", tape, strategist=at_the_open(wake("w", trigger, "FOR strategist")))
        assert [each.reason.partition(": ")[2] for each in run.result.notices] == told

    def test_and_a_long_timetable_leaves_half_for_the_others(self, sim):
        hourly = wake("hourly", "at 11:00, 12:00, 13:00, 14:00, 15:00", "FOR strategist")
        script = at_the_open(wake("up", "spot > 500.1", "FOR strategist"), hourly)
        run = sim.scripted("", SWINGS, strategist={"script": script, "wakes_per_day": 4})
        assert run.wakes("strategist")[1:] == ["09:31 wake", "09:33 wake", "11:00 wake", "12:00 wake"]

    def test_even_when_they_come_late_in_the_day(self, sim):
        hourly = wake("hourly", "at 10:00, 11:00, 14:00, 15:00", "FOR strategist")
        script = at_the_open(wake("up", "spot > 500.1", "FOR strategist"), hourly)
        run = sim.scripted(
            "", f"{minutely([500] * 200)}\n13:05 SPY 501", strategist={"script": script, "wakes_per_day": 4}
        )
        assert run.wakes("strategist")[1:] == ["10:00 wake", "11:00 wake", "13:05 wake", "14:00 wake"]

    @pytest.mark.parametrize("trigger", ["spot > 501", "spot crosses above 501", "at 09:31 AND spot > 1"])
    def test_one_that_came_and_went_while_its_author_was_writing_fires_as_it_lands(self, sim, trigger):
        seat = {"script": at_the_open(wake("up", trigger, "FOR strategist")), "latency": "150s"}
        run = sim.scripted("", minutely([500, 502, *[500] * 20]), strategist=seat)
        assert run.wakes("strategist") == ["09:30 open", "09:32:30 wake"]

    def test_one_that_is_written_with_no_call_left_is_told_of_as_it_lands(self, sim):
        first, second = (wake("next", f"at {x}", "FOR strategist") for x in ("10:00", "13:00"))
        run = sim.scripted("", FLAT, strategist={"script": f"== open\n{first}== wake\n{second}", "wakes_per_day": 1})
        assert run.times("notified") == ["10:00:20", "13:00"]
        assert run.result.notices[0].reason.startswith("WAKE next stands, and can call nobody for now")

    def test_a_notice_is_given_again_of_one_that_was_written_again(self, sim):
        stale = wake("up", "spot > 1", "FOR strategist")
        script = at_the_open(stale, wake("w", "at 10:00", "FOR strategist")) + f"== wake\n{stale}"
        assert sim.scripted("", FLAT, strategist=script).times("notified") == ["09:30:20", "10:00:20"]

    def test_past_the_spend_cap_too(self, sim):
        seat = {"script": at_the_open(wake("w", "time >= 10:00")), "max_tokens": 100}
        watcher = {"prices": {"input": 1000, "output": 1000}}
        run = sim.scripted("", TWO_DAYS, strategist=seat, watcher=watcher, spend_cap=0.01)
        assert "`WAKE w` did not reach the watcher: the call could cost" in run.frames("strategist")[1]
        assert run.notices[:2] == ["spend_cap", "wake_withheld"]

    def test_one_that_is_written_again_has_its_budget_afresh(self, sim):
        first, second = (
            wake("next", f"time >= {x}", "FOR strategist", "BUDGET 1 wakes/day") for x in ("10:00", "13:00")
        )
        run = sim.scripted("", FLAT, strategist=f"== open\n{first}== wake\n{second}")
        assert run.wakes("strategist") == ["09:30 open", "10:00 wake", "13:00 wake"]

    def test_but_not_its_cooldown(self, sim):
        again = wake("up", "spot > 500.1", "FOR strategist", "COOLDOWN 20m")
        run = sim.scripted("", SWINGS, strategist=f"== every\n{again}")
        assert run.wakes("strategist")[1:] == [f"{time} wake" for time in ("09:31", "09:51", "10:11", "10:31")]
        assert "WAKE up, of 09:33 and put off by its COOLDOWN" in run.frames("strategist")[2]

    def test_one_over_its_own_budget_is_told_of_once(self, sim):
        run = sim.scripted("", SWINGS, strategist=at_the_open(wake("up", "spot > 500.1", "", "BUDGET 2 wakes/day")))
        assert [each.reason for each in run.result.notices] == [
            f"WAKE up came true and called nobody: its BUDGET of 2 a day is used. {LASTING}"
        ]

    def test_one_that_came_true_while_its_author_was_writing_fires_as_it_lands(self, sim):
        seat = {"script": at_the_open(wake("up", "spot > 501", "FOR strategist")), "latency": "150s"}
        run = sim.scripted("", minutely([500, *[502] * 20]), strategist=seat)
        assert run.wakes("strategist") == ["09:30 open", "09:32:30 wake"]

    def test_one_that_was_true_already_is_told_of(self, sim):
        run = sim.scripted("", FLAT, strategist=at_the_open(wake("up", "spot > 1", "FOR strategist")))
        assert (run.wakes("strategist"), run.notices) == (["09:30 open"], ["already_true"])

    def test_those_that_share_a_call_use_up_one(self, sim):
        wakes = [wake(f"w{n}", f"at {when}", "FOR strategist") for n, when in enumerate(["10:00"] * 3 + ["10:30"] * 2)]
        run = sim.scripted("", FLAT, strategist={"script": at_the_open(*wakes), "wakes_per_day": 2})
        assert (run.wakes("strategist"), run.notices) == (["09:30 open", "10:00 wake", "10:30 wake"], [])
        assert "WAKE w3" in run.frames("strategist")[2] and "WAKE w4" in run.frames("strategist")[2]

    def test_and_so_do_one_that_was_put_off_and_one_that_falls_then(self, sim):
        wakes = (
            wake("a", "at 09:40, 09:42\n  COOLDOWN 5m", "FOR strategist"),
            wake("b", "at 09:45, 09:55", "FOR strategist"),
        )
        run = sim.scripted("", minutely([500] * 40), strategist={"script": at_the_open(*wakes), "wakes_per_day": 3})
        assert run.wakes("strategist")[1:] == ["09:40 wake", "09:45 wake", "09:55 wake"]

    def test_one_whose_time_has_passed_is_told_of(self, sim):
        run = sim.scripted("", FLAT, strategist=at_the_open(wake("late", "at 09:30", "FOR strategist")))
        assert run.notices == ["no_time_left"]

    def test_one_by_the_clock_comes_on_time_between_prices_and_after_the_last(self, sim):
        wakes = wake("a", "at 10:30, 15:58", "FOR strategist"), wake("b", "T-1 AND day fri", "FOR strategist")
        run = sim.scripted("", "09:30 SPY 500\n10:34 SPY 501\n15:48 SPY 502", strategist=at_the_open(*wakes))
        assert run.wakes("strategist")[1:] == ["10:30 wake", "15:58 wake", "15:59 wake"]

    @pytest.mark.parametrize(
        ("when", "said"), [("at 09:30", "is left in"), ("time >= 16:05", "falls in"), ("day mon", "falls in")]
    )
    def test_one_by_the_clock_that_cannot_come_today_is_told_of(self, sim, when, said):
        run = sim.scripted("", FLAT, strategist=at_the_open(wake("w", when)))
        assert [each.reason for each in run.result.notices] == [f"no time of WAKE w {said} today's market hours"]

    @pytest.mark.parametrize(("failures", "notices"), [(1, []), (2, ["wake_withheld"])])
    def test_one_whose_call_fails_is_sent_once_more(self, sim, failures, notices):
        script = at_the_open(wake("w", "at 10:00", "FOR strategist")) + "== wake\n!fail\n" * failures
        run = sim.scripted("", FLAT, strategist=script)
        assert run.wakes("strategist")[1:] == ["10:00 wake", "10:01:20 wake"]
        assert run.notices == ["turn_failed"] * failures + notices

    def test_unwake_calls_off_one_that_was_put_off(self, sim):
        first = at_the_open(wake("up", "spot > 500.1", "FOR strategist", "COOLDOWN 20m"), wake("w", "at 09:40"))
        run = sim.scripted("", SWINGS, strategist=f"{first}== escalation\nUNWAKE up")
        assert run.wakes("strategist")[1:] == ["09:31 wake", "09:40 escalation"]

    def test_one_that_cannot_be_read_is_told_of(self, sim):
        wakes = wake("w", "spot crosses below prev-low"), wake("warming", "spot > or-high(15m)"), wake("x", "at 11:00")
        run = sim.scripted("", FLAT, strategist=at_the_open(*wakes))
        assert (run.notices, run.times("notified")) == (["unknown_trigger"], ["09:30:20"])
        assert "the trigger of WAKE w cannot be read: prev-low is unknown all day" in run.frames("strategist")[1]

    def test_one_that_is_warming_up_says_how_long_it_takes(self, sim):
        run = sim.scripted("", SWINGS, strategist=at_the_open(wake("w", "rsi(14, 5m) < 25 AND spot > 1")))
        assert run.result.notices[0].reason.endswith("cannot be read: rsi(14, 5m) needs 15 bars")

    def test_yesterdays_leaves_the_open_its_view(self, sim):
        run = sim.scripted("", TWO_DAYS, strategist="== 1\n" + wake("up", "spot > 1", "", "DELIVER zoom-1m"))
        opening = run.frames("strategist")[1]
        assert run.wakes("strategist") == ["09:30 open", "2025-03-17 09:30 open"]
        assert "\nCHAIN" in opening and "WAKE up is true at the open" in opening

    def test_unwake_removes_only_the_authors_own(self, sim):
        text = wake("owners", "time >= 11:00", "FOR strategist")
        turns = at_the_open(wake("mine", "time >= 10:00"), "UNWAKE mine", "UNWAKE owners")
        run = sim.scripted(text, FLAT, strategist={"script": turns, "retries": 0})
        assert (run.wakes("strategist")[1:], run.refusals) == (["11:00 wake"], ["unknown_name"])

    def test_one_for_a_tier_that_the_book_lacks_or_past_fifty_is_refused(self, sim):
        many = [wake(f"w{n}", "spot > 600") for n in range(51)]
        run = sim.scripted("", FLAT, strategist=at_the_open(wake("w", "spot > 600", "FOR watcher"), *many))
        assert run.refusals == ["no_such_tier", "too_large"]


class TestWhatABriefFlagged:
    def test_it_arrives_in_a_cooldown_and_with_the_ration_used(self, sim):
        stopped = plan("DO buy 1 510 C @ ask", "STOP -20%")
        tape = minutely([500] * 10) + "\n09:40 SPY 500 | 510C 0.50 0.52\n09:41 SPY 500 | 510C 0.50 0.52"
        watcher, book = '== 1\nESCALATE flagged "look"', {"escalations": {"per_day": 1}}
        run = sim.scripted(stopped, tape, strategist='== open\nBRIEF "x" FLAG stop', watcher=watcher, book=book)
        assert run.wakes("strategist")[1:] == ["09:30:20 escalation", "09:40 escalation"]
        assert "p stop filled 1 at 0.50" in run.frames("strategist")[2]

    def test_each_of_several_at_one_instant_is_shown(self, sim):
        plans = "".join(plan("WHEN time >= 10:00", "DO buy 1 510 C @ ask", name=x, budget="0.2R") for x in "abc")
        frame = sim.scripted(plans, FLAT, strategist='== open\nBRIEF "x" FLAG fill').frames("strategist")[1]
        assert [f"(flagged): {name} entry filled" in frame for name in "abc"] == [True] * 3

    def test_a_loop_of_flags_is_slowed_and_none_is_lost(self, sim):
        refused = '== every\nBRIEF "x" FLAG refusal\n' + plan("DO buy 1 510 C @ 9", budget="0.1R", ttl="16:00")
        run = sim.scripted("", minutely([500] * 70), strategist={"script": refused, "wakes_per_day": 2})
        assert [each[:5] for each in run.wakes("strategist")] == ["09:30", "09:31", "09:32", "10:02", "10:32", "11:02"]


def test_the_look_that_a_watcher_asked_for_outlasts_another_wake_and_its_plans(sim):
    late = plan("WHEN time >= 10:04", "DO buy 1 510 C @ ask", ttl="10:06")
    run = sim.scripted(late, FLAT, watcher={"script": "== look\nNEXT 10m", "every": "30m"})
    assert run.wakes("watcher") == ["10:00 look", "10:04 fill", "10:06 fill", "10:10:02 look"]


def test_a_watcher_with_no_strategist_is_called_by_its_own_wake(sim):
    run = sim.scripted(plan("DO buy 1 510 C @ ask", ttl="09:32"), FLAT, watcher="== 1\n" + wake("w", "at 11:00"))
    assert run.wakes("watcher")[-1] == "11:00 wake"


@pytest.mark.parametrize(("tier", "book"), [("watcher", {}), ("strategist", {"strategist_only": True})])
def test_a_free_model_cannot_call_itself_at_every_tick(sim, tier, book):
    ticks = "\n".join(f"09:{30 + n // 60}:{n % 60:02} SPY {500 + n % 2 / 100}" for n in range(900))
    eager = "== 1\n" + wake("up", "spot > 500.005", "", "BUDGET 9999 wakes/day COOLDOWN 1s")
    seat = (
        {"script": eager, "latency": "1ms", "every": "30s"}
        if tier == "watcher"
        else {"script": eager, "latency": "1ms"}
    )
    run = sim.scripted(plan("WHEN spot > 600", "DO buy 1 shares @ ask"), ticks, book=book, **{tier: seat})
    assert sum("wake" in each for each in run.wakes(tier)) == 400
    assert f"have called the {tier} 400 times today" in run.result.notices[0].reason


def test_what_the_close_overtakes_is_told_to_its_author_the_next_day(sim):
    late = '== 15:40\nESCALATE flagged "first"\n== 15:50\nESCALATE flagged "second"'
    waiting = plan("WHEN spot > 600", "DO buy 1 510 C @ ask", ttl="16:00")
    run = sim.scripted(waiting, TWO_DAYS, strategist="", watcher=late, book={"escalations": {"cooldown": "2h"}})
    assert run.wakes("strategist")[1:3] == ["15:40:02 escalation", "2025-03-17 09:30 open"]
    assert run.notices[0] == "wake_withheld"
    told = [frame for frame in run.frames("watcher") if "the market closed before this could call" in frame]
    assert len(told) == 1 and "Mon, day 2" in told[0] and ": second" in told[0]


class TestThePm:
    @pytest.mark.parametrize(
        ("turn", "wakes"),
        [
            ('a: BRIEF "The Fed speaks at two."', ["10:30:20 pm"]),
            ("ALLOCATE a 0.5R", ["10:30:20 pm"]),
            ("ALLOCATE a 1R", []),
            ('NOTE "quiet"', []),
        ],
    )
    def test_a_change_wakes_the_books_strategist_once(self, sim, turn, wakes):
        run = sim.scripted("", FLAT, strategist="", pm=f"== every look\n{turn}")
        assert run.wakes("strategist")[1:] == wakes

    def test_one_that_keeps_changing_its_mind_is_bounded_and_told(self, sim):
        turns = "".join(f'== look\na: BRIEF "take {n}"\n' for n in range(40))
        run = sim.scripted("", FLAT, strategist={"wakes_per_day": 3}, pm={"script": turns, "every": "2m"})
        assert run.wakes("strategist")[1:] == ["09:32:20 pm", "09:37:20 pm", "09:42:20 pm"]
        assert "`pm` has woken a's strategist its wakes_per_day of 3" in "".join(run.frames("pm"))


def test_a_reply_to_chat_cannot_gain_authority_through_a_wake(sim):
    file = load_pod(sim.write("", FLAT, files={"s": "== every\nPASS"}, book={"strategist": "script:s"}))
    turns = {"open": "PASS", "chat": wake("again", "at 10:05", "FOR strategist"), "wake": plan("DO buy 1 510 C @ ask")}

    def reply(_, woke):
        return Reply(woke.wake, Author(Tier.STRATEGIST, "model"), turns[woke.causes[0]])

    with open_tape(file.sources, file.days) as tape:
        chat = RecordedAct(moment("10:00"), OWNER, "a", "Buy a call.", to=Tier.STRATEGIST)
        run = Outcome(None, list(drive(Core(file.spec, tape.manifest), tape.batches(), reply, [chat])))
    assert (run.times("proposed"), run.events("plan_armed")) == (["10:05:20"], [])


@pytest.mark.parametrize(("statement", "most"), [("NOTE", 300), ("BRIEF", 1000)])
def test_the_author_of_text_that_is_cut_is_told_the_limit(sim, statement, most):
    fits, over = (f'{statement} "{"x" * length}"' for length in (most, most + 1))
    run = sim.scripted("", FLAT, strategist=at_the_open(fits, over, wake("w", "time >= 11:00")))
    told = (
        f"the strategist's {statement} has {most + 1:,} characters, and its readers are shown only the first {most:,}"
    )
    assert [each.reason for each in run.result.notices] == [told]
    assert told in run.frames("strategist")[1]


def test_the_owner_is_told_too_and_a_pod_file_may_have_any_number_of_full_stops(sim):
    run = sim.scripted(f'BRIEF "{"Context. " * 120}"', FLAT, strategist={"instructions": "Be calm. " * 100})
    assert (run.notices, run.result.notices[0].hint) == (["text_cut"], "Put more in a tier's `instructions`.")


class TestACodeFence:
    PLAN = plan("DO buy 1 510 C @ ask")

    @pytest.mark.parametrize("form", ["```kestrel\n{}```", "\n```\r\n{}\r\n```\n\n", "```text \n{}\n  ```"])
    def test_a_turn_that_is_wholly_one_is_read(self, sim, form):
        run = sim.scripted("", FLAT, strategist=at_the_open(form.format(self.PLAN)))
        assert (run.refusals, run.fills[0]) == ([], "09:31 buy 1 510C 1.01 entry")
        assert kestrel.replay(run.result.run).hash == run.result.hash

    @pytest.mark.parametrize("form", ["Here:\n```\n{}```", "```\n{}```\nor\n```\nPASS\n```", "```\n{}"])
    def test_anything_else_is_discarded(self, sim, form):
        run = sim.scripted("", FLAT, strategist={"script": at_the_open(form.format(self.PLAN)), "retries": 0})
        assert (run.refusals, run.fills) == (["syntax"], [])


def test_a_blind_stop_wakes_the_strategist_of_a_book_with_no_watcher(sim):
    run = sim.scripted(plan("DO buy 1 510 C @ ask", "STOP -50%"), FLAT + "\n09:40:30 510C 1.2 1.1", strategist="")
    assert run.wakes("strategist")[1:] == ["09:40:30 blind"]


def test_a_model_that_writes_a_holding_plan_again_is_told_what_that_does(sim):
    text = plan("DO buy 1 510 C @ ask", budget="0.2R")
    run = sim.scripted("", FLAT, strategist=at_the_open(text, wake("w", "at 10:00")) + f"== escalation\n{text}")
    assert run.notices == ["still_held"]


@pytest.mark.parametrize(("bound", "fills"), [("most 0", 0), ("most 0.50", 4)])
def test_a_net_ticket_may_ask_for_even_money(sim, bound, fills):
    text = plan(f"DO buy 1 510 C, sell 1 511 C @ net ask {bound}")
    run = sim(text, minutely([500] * 3, "510C 0.99 1.01 | 511C 0.79 0.81") + "\n15:30 SPY 500 | 510C 1 | 511C 0.8")
    assert len(run.fills) == fills


def test_a_wake_that_can_never_be_read_is_warned_of(sim, cli):
    tape = "\n".join(f"10:{minute:02} SPY 500" for minute in range(0, 60, 5))
    path = sim.write(
        "WAKE fast\nWHEN velocity(1m) > 1%\nWAKE slow\nWHEN velocity(5m) > 1%", tape, book={"strategist": "mcp"}
    )
    assert [each["warnings"] for each in json.loads(cli("check", path, "--json").stdout)["wakes"]] == [
        ["`velocity(1m)` is never known, since the tape has a price only every 5m"],
        [],
    ]


def test_a_plans_text_that_was_dropped_comes_later_under_its_name(sim):
    text = "".join(
        plan(f"WHEN spot > 6{n:02}", "DO buy 1 510 C @ ask", name=f"p{n}", budget="0.01R") for n in range(50)
    )
    script = {"script": at_the_open(wake("w", "at 09:33", "FOR strategist")), "view": "default"}
    first, second = sim.scripted(text, minutely([500] * 5), strategist=script).frames("strategist")
    assert "spot > 600" not in first and "p0 waiting\n  budget 0.01R ttl 15:30; WHEN spot > 600" in second


def test_an_alarm_that_was_withheld_is_not_said_to_come_true_again(sim):
    flat = wake("flat", "time >= 11:00 AND position < 1", "FOR strategist")
    script = at_the_open(wake("up", "spot > 500.1", "FOR strategist"), flat, wake("fed", "at 13:45", "FOR strategist"))
    run = sim.scripted("", SWINGS, strategist={"script": script, "wakes_per_day": 2})
    assert sum("WAKE flat came true" in each.reason for each in run.result.notices) == 1


def test_a_plan_that_ended_yesterday_is_not_news_at_the_open(sim):
    text = plan("WHEN spot > 600", "DO buy 1 510 C @ ask", ttl="10:00") + wake("w", "plan(p).done", "FOR strategist")
    run = sim.scripted(text, TWO_DAYS, strategist="", book={"rearm": "once"})
    assert run.wakes("strategist") == ["09:30 open", "10:00 wake", "2025-03-17 09:30 open"]
    assert "true at the open" not in run.frames("strategist")[2]


def test_no_call_is_kept_for_an_alert_on_a_plan_that_has_ended(sim):
    text = plan("WHEN spot > 600", "DO buy 1 510 C @ ask", ttl="09:31")
    risk = wake("risk", "plan(p).loss > 1", "FOR strategist") + "\nPRIORITY 5"
    script = at_the_open(text, risk, wake("t", "at 09:40, 09:50", "FOR strategist"))
    run = sim.scripted("", SWINGS, strategist={"script": script, "wakes_per_day": 2})
    assert run.wakes("strategist")[1:] == ["09:40 wake", "09:50 wake"]


def test_an_alert_that_takes_a_call_from_a_timetable_says_so(sim):
    risk = wake("risk", "spot > 600", "FOR strategist") + "\nPRIORITY 5"
    script = at_the_open(wake("t", "at 09:40, 09:50", "FOR strategist"), risk)
    run = sim.scripted("", SWINGS, strategist={"script": script, "wakes_per_day": 2})
    assert any("leave 1 for the 2 times" in each.reason for each in run.result.notices)


def test_a_term_that_the_tape_lacks_is_told_of_while_the_clock_keeps_the_trigger_false(sim):
    run = sim.scripted("", FLAT, strategist=at_the_open(wake("w", "time > 14:00 AND spot < prev-low")))
    assert "prev-low is unknown all day" in run.result.notices[0].reason


def test_a_time_of_high_priority_keeps_its_call_once_the_timetables_half_is_used(sim):
    late = wake("late", "at 15:00", "FOR strategist") + "\nPRIORITY 9"
    wakes = (
        wake("t", "at 09:31, 09:32", "FOR strategist"),
        wake("up", "time > 09:32 AND spot > 500.1", "FOR strategist"),
    )
    run = sim.scripted("", SWINGS, strategist={"script": at_the_open(*wakes, late), "wakes_per_day": 4})
    assert run.wakes("strategist")[1:] == ["09:31 wake", "09:32 wake", "09:33 wake", "15:00 wake"]


def test_times_that_are_a_minute_apart_each_call(sim):
    run = sim.scripted("", FLAT, strategist=at_the_open(wake("w", "at 13:59, 14:00, 14:01", "FOR strategist")))
    assert run.wakes("strategist")[1:] == ["13:59 wake", "14:00 wake", "14:01 wake"]


@pytest.mark.parametrize(
    ("trigger", "times"),
    [
        ("at 10:00, 10:05, 10:10 AND spot > 1", ["10:02", "10:07", "10:12"]),
        ("time > 09:50 AND (at 10:05 OR spot > 1)", ["09:52"]),
    ],
)
def test_and_so_do_times_at_one_snapshot_and_the_next(sim, trigger, times):
    tape = "\n".join(f"{x // 60:02}:{x % 60:02} SPY 500" for x in range(572, 720, 5))
    run = sim.scripted("", tape, strategist=at_the_open(wake("w", trigger, "FOR strategist")))
    assert run.wakes("strategist")[1:] == [f"{time} wake" for time in times]
