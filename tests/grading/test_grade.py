"""The Grade, on tapes small enough to work out by hand."""

import gc
import json
import multiprocessing
import signal
import subprocess
import sys
import time
from datetime import date
from pathlib import Path

import pytest

import kestrel
from kestrel.grading import spill
from kestrel_runtime.grade.play import Playing, _Run
from kestrel_runtime.market import calendar
from tests.support.harness import plan
from tests.support.servers import KEY, api_error, chat, like_anthropic, like_ollama, message, serving

ROOT = Path(__file__).parents[2]
CALL = "600C@2025-12-19"
BUY = plan("WHEN time >= 10:00", "DO buy 1 600 C @ ask", ttl="15:00")


def day_name(index):
    return str(calendar.sessions_later(date(2025, 3, 2), index + 1).day)


def tape(*days):
    """Each day gives the call's price from each hour on, such as {9: 1.00, 12: 2.00}. It has no spread."""
    lines = []
    for index, prices in enumerate(days):
        lines.append(f"day {day_name(index)}")
        for minute in range(570, 961, 30):
            price = prices[max(hour for hour in prices if hour <= minute // 60)]
            lines.append(f"{minute // 60:02}:{minute % 60:02} SPY {500 + index} | {CALL} {price} {price}")
    return "\n".join(lines)


UP, DOWN = {9: 1.0, 12: 2.0}, {9: 1.0, 12: 0.5}


def graded(pod, **options):
    (grade,) = kestrel.grade(pod, **{"workers": 1, "nulls": 3, **options})
    return grade


def against(grade):
    return {each.baseline: each.r for each in grade.cohorts[0].versus}


def test_its_figures_are_those_of_the_days(sim):
    grade = graded(sim.write(BUY, tape(UP, DOWN, DOWN, UP), fills={"fee": 1}), by=["hour", "lineage"])
    (days,) = grade.cohorts
    assert days.daily == [0.098, -0.052, -0.052, 0.098]
    assert (days.r, days.fees, days.drawdown, days.trades, days.hit_rate) == (0.092, 0.008, 0.104, 4, 0.5)
    assert (days.exposure, days.peak_risk) == (round(5 / 6.5, 4), 0.102)
    assert [(each.key, each.trades, each.r) for each in days.cells] == [({"hour": "10:00", "lineage": "p"}, 4, 0.092)]
    assert (grade.verdict, days.a_day.low) == ("too few to tell", None)


def test_slippage_is_what_was_paid_over_fair(sim):
    rows = "\n".join(f"{hour}:00 SPY 499.95 500.05" for hour in range(10, 16))
    (days,) = graded(sim.write(plan("DO buy 10 shares @ ask", budget="9R"), rows, book={"budget": "9R"})).cohorts
    assert (days.slippage, days.fills, days.fills_without_fair) == (0.001, 2, 0)


def test_each_day_has_a_fresh_envelope(sim):
    pod = sim.write(BUY, tape(DOWN, DOWN, DOWN), book={"budget": "0.12R"})
    assert (kestrel.run(pod).r, graded(pod).cohorts[0].daily) == (-0.05, [-0.05] * 3)


def test_plans_that_hold_overnight_keep_their_envelope_and_count_at_each_close(sim):
    text = plan("DO buy 1 600 C @ ask", ttl="+2d")
    pod = sim.write(text, tape({9: 1}, {9: 1, 12: 3}, {9: 2.5}, {9: 2, 12: 1}))
    held, cut_short = graded(pod).cohorts
    assert (held.daily, held.trades, held.hit_rate) == ([0, 0.2, -0.05], 1, 1)
    assert (cut_short.marks, cut_short.daily, held.r + cut_short.r) == (
        ["incomplete"],
        [-0.1],
        pytest.approx(kestrel.run(pod).r),
    )


def test_earlier_days_warm_the_series(sim):
    pod = sim.write(plan("WHEN spot > prev-close", "DO buy 1 600 C @ ask"), tape(UP, UP, UP))
    assert graded(pod).cohorts[0].daily == [0, 0.1, 0.1]
    assert graded(pod, over=day_name(2)).cohorts[0].daily == [0.1]


def test_counterfactuals_change_one_thing_each(sim):
    gated = plan("DO buy 1 600 C @ ask", name="gated", head="regime {day: trend}")
    pod = sim.write(BUY + "TP +50%\n" + gated, tape(UP), book={"budget": "2R"})
    grade = graded(pod, vs=["hold", "ungated"])
    assert (grade.cohorts[0].r, against(grade)) == (0.05, {"hold": 0.1, "ungated": 0.15})
    assert against(graded(pod, plan="gated", vs="hold,ungated")) == {"hold": 0, "ungated": 0.1}


def test_a_null_enters_at_seeded_times_and_trades_as_often_as_the_subject(sim):
    pod = sim.write(plan("WHEN spot < 501.5", "DO buy 1 600 C @ ask"), tape(*[{9: 1}] * 10), fills={"fee": 5})
    grade = graded(pod)
    assert (grade.cohorts[0].r, against(grade)) == (-0.02, {"null": -0.02})
    pod = sim.write(BUY, tape(UP, UP, UP))
    first, again, other = (graded(pod, nulls=40, seed=seed) for seed in (1, 1, 2))
    # It gains if it enters by 11:30, which is 2 of the 5 hours in which it can enter.
    # On average it is then in the market for about 2.25 hours against the subject's 5, and is scaled up for that.
    assert against(first)["null"] == pytest.approx(0.3 * 2 / 5 * 5 / 2.25, abs=0.08)
    assert first == again != other


def test_the_fill_model_is_the_same_for_the_subject_and_its_counterfactuals(sim):
    pod = sim.write(BUY + "TP 2x", tape({9: 1, 12: 2, 13: 1}))
    assert [
        (each.fill_model, each.cohorts[0].r, against(each)["ungated"])
        for each in (graded(pod, fill=model, vs="ungated") for model in ("cross", "strict-cross"))
    ] == [("cross", 0.1, 0.1), ("strict-cross", 0, 0)]


@pytest.mark.parametrize(
    ("days", "verdict"),
    [
        ([{9: 1, 11: 3}] * 30, "edge"),
        ([{9: 1, 15: 3}] * 30, "made money, but not clearly more than random entries"),
        ([UP, DOWN, DOWN] * 5, "no edge shown"),
        ([{9: 1, 12: 0.1}] * 20, "loses money"),
        ([{9: 1, 11: 3}] * 9, "too few to tell"),
    ],
)
def test_verdicts(sim, days, verdict):
    assert graded(sim.write(BUY, tape(*days))).verdict == verdict


def test_losers_that_cannot_be_closed_still_count_against_a_good_verdict(sim):
    rows = tape(*[{9: 1, 11: 2}, {9: 1, 11: 0.1}] * 30).replace("0.1 0.1", "0 0.1")
    grade = graded(sim.write(BUY, rows))
    assert [(each.marks, each.r) for each in grade.cohorts] == [([], 3), (["incomplete"], -3)]
    assert grade.verdict == "no edge shown, once its incomplete days are counted"


def test_one_long_trade_is_too_few_to_tell(sim):
    days = [{9: 1 + n / 10, 12: 1.1 + n / 10} for n in range(31)]
    grade = graded(sim.write(plan("DO buy 1 600 C @ ask", ttl="+30d"), tape(*days)), vs="hold")
    assert (grade.cohorts[0].r, grade.cohorts[0].trades, grade.verdict) == (0.3, 1, "too few to tell")


@pytest.mark.parametrize("more", ["", "EXIT time >= 13:00"])
def test_holding_longer_in_a_market_that_only_rises_is_no_edge(sim, more):
    grade = graded(
        sim.write(BUY + more, tape(*[{hour: hour - 8 for hour in range(9, 17)}] * 30), book={"budget": "9R"})
    )
    assert grade.verdict == "made money, but not clearly more than random entries"


def test_a_files_other_statements_stand_with_its_plans(sim):
    text = "REGIME {day: up}\nMANDATE max-qty 2\n" + plan("DO buy 5 600 C @ ask", head="regime {day: up}")
    assert graded(sim.write(BUY, tape(UP)), text=text).cohorts[0].r == 0.2


def test_each_variant_that_gets_a_verdict_widens_the_next(sim):
    pod = sim.write(BUY, tape(*[UP, DOWN] * 5))
    first, same = graded(pod), graded(pod, text=f"# only a comment\n{BUY}")
    other = graded(pod, text=BUY.replace("PLAN p", "PLAN q") + "STOP -90%", plan="q")
    assert [(each.variants_tried, each.confidence) for each in (first, same, other)] == [
        (1, 0.95),
        (1, 0.95),
        (2, 0.975),
    ]
    assert other.cohorts[0].a_day.low < first.cohorts[0].a_day.low


def test_statements_come_from_a_file_or_the_pods_plans(sim, cli):
    pod = sim.write({"a": BUY + "GRADE book b\nBY day", "b": BUY + "TP +50%"}, tape(UP, UP))
    Path("g.kestrel").write_text(f"GRADE plan p OVER {day_name(1)}..{day_name(1)}\nVS hold\nGRADE book a")
    found = [
        json.loads(cli("grade", pod, *file, "--workers", 1, "--json").stdout)["grades"] for file in ([], ["g.kestrel"])
    ]
    assert [[(each["subject"], each["cohorts"][0]["r"]) for each in grades] for grades in found] == [
        [("book b", 0.1)],
        [("plan p", 0.15), ("book a", 0.2)],
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--plan", "q"], "no plan called q"),
        (["--vs", "nul"], "null"),
        (["--vs", "strategist-only"], "has no Strategist"),
        (["--over", "2024-01"], "no trading day"),
        (["--vary", "TP 2x"], "no list of choices"),
        (["--vary", "STOP -{30,50}%"], "no Plan has the words"),
        (["--vary", "buy {1,lots}"], "lots"),
        (["--over", "2300-01-03"], "between 1990 and 2099"),
        (["--vary", "ttl {15:00,25:00}"], "25:00"),
        (["--holdout", "1"], "between 0 and 1"),
        (["--watcher", "olama:x"], "ollama:"),
    ],
)
def test_a_bad_question_gets_a_clear_answer(sim, cli, options, words):
    said = cli("grade", sim.write(BUY, tape(UP, UP)), *options)
    assert said.exit_code == 2, said.stderr
    assert words in said.stderr, said.stderr


class TestTiers:
    @pytest.fixture
    def cascade(self, sim):
        files = {
            "s": f"== open\n{BUY}\n== escalation\n{plan('DO buy 2 600 C @ ask', name='more', ttl='15:00')}",
            "w": '== 11:00\nESCALATE regime-shift "up"\n== 12:00\nCLOSE p\n== 13:00\nFUND 1R',
        }
        book = {"strategist": "script:s", "watcher": {"model": "script:w", "every": "1h", "retries": 0}}
        return sim.write(
            "", tape({9: 1, 12: 3, 14: 2}), files=files, book={**book, "budget": "2R", "escalations": {"per_day": 1}}
        )

    def test_no_watcher_drops_its_turns_and_those_that_it_caused(self, cascade):
        grade = graded(cascade, by=["lineage", "tier"])
        assert (grade.cohorts[0].r, against(grade)["no-watcher"]) == (kestrel.run(cascade).r, 0.1)
        assert [(*each.key.values(), each.r) for each in grade.cohorts[0].cells] == [
            ("more", "strategist", 0.2),
            ("p", "strategist", 0.2),
        ]

    def test_each_tiers_turns_are_counted(self, cascade):
        turns = [each for each in kestrel.run(cascade).turns if each.tier == "watcher"]
        strategist, watcher = graded(cascade).tiers
        assert (strategist.calls, strategist.valid, watcher.calls) == (2, 1, len(turns))
        assert (watcher.refused, watcher.escalated) == (round(1 / len(turns), 4), round(2 / len(turns), 4))

    def test_the_cascade_scenario_comes_to_what_its_run_does(self):
        pod = ROOT / "scenarios/cascade/pod.toml"
        assert graded(pod, nulls=1).cohorts[0].r == kestrel.run(pod).r

    def test_a_recording_is_played_by_date(self, sim):
        rows, script = tape(UP, DOWN), {"s": f"== open\n{BUY}"}
        run = kestrel.run(sim.write("", tape(UP), files=script, book={"strategist": "script:s"})).run
        grade = graded(sim.write("", rows, book={"strategist": f"recorded:{Path(run).resolve()}"}))
        assert (grade.cohorts[0].daily, list(grade.failed)) == ([0.1], [day_name(1)])


class TestPaidModels:
    @pytest.fixture
    def hosted(self, monkeypatch):
        """Each call costs 10,000 tokens at $4 a million: four cents."""
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)

        def reply(request):
            opening = "the open" in request.json["messages"][-1]["content"][0]["text"]
            return server.fault or message(BUY if opening else "PASS", input_tokens=10_000, output_tokens=0)

        with serving(like_anthropic(reply)) as server:
            server.fault, server.calls = None, lambda: sum("messages" in each.path for each in server.requests)
            server.tier = {"model": "anthropic:claude-opus-5-5", "host": server.url, "max_tokens": 100}
            yield server

    def test_it_shows_the_cost_first_and_a_repeat_costs_nothing(self, sim, hosted):
        pod, shown = sim.write("", tape(UP, DOWN), book={"strategist": hosted.tier}), []
        first = graded(pod, before_paying=lambda *dollars: shown.append((*dollars, hosted.calls())))
        assert shown[0][0] > 0
        assert shown[0][1:] == (5, 0)
        assert hosted.calls() == 2
        assert first.spent == 0.08
        assert (first.cohorts[0].r, first.cohorts[0].r_after_models) == (0.05, 0.04992)
        again, otherwise = graded(pod, before_paying=pytest.fail), graded(pod, seed=9, vs="hold")
        assert (hosted.calls(), again.spent, otherwise.spent, again.cohorts) == (2, 0, 0, first.cohorts)
        assert otherwise.tiers == first.tiers and KEY.encode() not in Path("runs/grades.sqlite").read_bytes()

    def test_the_cap_stops_it_and_a_higher_one_resumes(self, sim, hosted):
        pod = sim.write("", tape(*[UP] * 6), book={"strategist": hosted.tier})
        capped = graded(pod, cap=0.1)
        assert 0 < capped.spent == pytest.approx(0.04 * hosted.calls()) and capped.spent <= 0.1
        assert (len(capped.failed), set(capped.failed.values())) == (
            6 - hosted.calls(),
            {"the cap on model spending was reached"},
        )
        assert (graded(pod).failed, hosted.calls()) == ({}, 6)

    def test_a_day_whose_model_was_not_heard_is_marked_and_tried_again(self, sim, hosted):
        pod, hosted.fault = sim.write("", tape(UP), book={"strategist": hosted.tier}), api_error(400, "no")
        unheard = graded(pod)
        assert "incomplete" in unheard.cohorts[0].marks
        assert "Anthropic answered 400" in unheard.notes[0]
        hosted.fault = None
        assert graded(pod).cohorts[0].daily == [0.1]

    def test_the_cap_takes_the_place_of_the_pods_and_another_server_is_another_model(self, sim, hosted):
        assert graded(sim.write("", tape(UP), book={"strategist": hosted.tier}, spend_cap=0.01), cap=1).cohorts[0].r
        with serving(like_anthropic(lambda _: message())) as other:
            pod = sim.write("", tape(UP), book={"strategist": {**hosted.tier, "host": other.url}})
            assert graded(pod).cohorts[0].trades == 0

    def test_the_cascades_cost_is_a_share_of_strategist_onlys(self, sim, hosted):
        book = {"strategist": hosted.tier, "watcher": "script:w"}
        grade = graded(sim.write("", tape(UP), files={"w": "== every\nPASS"}, book=book), vs="strategist-only")
        alone = kestrel.run(sim.write("", tape(UP), book={"strategist": hosted.tier, "strategist_only": True}))
        assert grade.cost_share == round(1 / len(alone.turns), 4)
        assert len(alone.turns) > 10

    @pytest.mark.parametrize(("until", "expected"), [(None, {"remembered": 3}), (1, {"": 1, "remembered": 2})])
    def test_days_that_a_model_may_remember_are_kept_apart(self, sim, cli, hosted, until, expected):
        trained = {'"anthropic:claude-opus-5-5"': day_name(until)} if until else None
        pod = sim.write("", tape(UP, UP, UP), book={"strategist": hosted.tier}, trained_until=trained)
        assert {"".join(each.marks): len(each.days) for each in graded(pod).cohorts} == expected
        assert "may remember how they ended" in cli("grade", pod, "--workers", 1).stdout


class TestSweeps:
    DAYS = (*[{9: 1, 11: 2, 12: 4}] * 7, *[{9: 1, 11: 2, 12: 1}] * 3)
    GRID = ("TP {2,4}x", "buy {1,3} 600")

    def test_the_winner_is_judged_on_days_that_did_not_choose_it(self, sim, cli):
        pod = sim.write(BUY + "TP 2x", tape(*self.DAYS))
        grade = graded(pod, vary=self.GRID)
        assert [(each.choices, each.r) for each in grade.sweep.leaderboard] == [
            (["TP 4x", "buy 3 600"], 6.3),
            (["TP 2x", "buy 3 600"], 2.1),
            (["TP 4x", "buy 1 600"], 2.1),
            (["TP 2x", "buy 1 600"], 0.7),
        ]
        assert (grade.cohorts[0].days, grade.cohorts[0].r) == ([day_name(each) for each in (7, 8, 9)], 0)
        (lineage,) = grade.sweep.lineages
        assert (lineage.name, lineage.versions, lineage.best_r, lineage.median_r) == ("p", 4, 6.3, 2.1)
        assert (grade.variants_tried, grade.variants_judged) == (4, 1)
        assert "winner, TP 4x" in cli("grade", pod, "--vary", self.GRID[0], "--workers", 1).stdout

    def test_models_are_swept_and_a_retrained_one_is_asked_again(self, sim, monkeypatch):
        pod = sim.write(BUY, tape(DOWN, DOWN, DOWN), book={"watcher": {"model": "ollama:tiny", "every": "1h"}})
        closes = like_ollama(lambda asked: chat("CLOSE p" if asked.json["model"] == "qwen3:4b" else "PASS"))
        retrained = []
        with serving(lambda asked: retrained[0] if retrained and "tags" in asked.path else closes(asked)) as server:
            monkeypatch.setenv("OLLAMA_HOST", server.url)
            board = graded(pod, watchers=["none", "ollama:tiny", "ollama:qwen3:4b"]).sweep.leaderboard
            assert [(*each.choices, each.r) for each in board] == [
                ("watcher=ollama:qwen3:4b", 0),
                ("watcher=none", -0.1),
                ("watcher=ollama:tiny", -0.1),
            ]
            calls = []
            for _ in range(2):
                before = len(server.requests)
                graded(pod, over=day_name(0))
                calls.append(any("chat" in each.path for each in server.requests[before:]))
                retrained.append({"models": [{"model": "tiny", "digest": "f" * 16}]})
        assert calls == [False, True]

    def test_variants_that_share_a_market_each_read_their_own_book(self, sim):
        pod = sim.write(BUY + "EXIT pnl > 0.15R", tape(*[{9: 1, 11: 2, 12: 5, 13: 1}] * 30))
        board = graded(pod, vary=["buy {1,3} 600"], holdout=1 / 3).sweep.leaderboard
        assert [(each.choices, each.r) for each in board] == [(["buy 1 600"], 20 * 0.4), (["buy 3 600"], 20 * 0.3)]

    def test_a_null_reads_its_own_plans_facts_whenever_garbage_is_collected(self, sim, monkeypatch):
        follower = plan("WHEN plan(p).filled held 30m", "DO buy 1 600 C @ ask", name="q", ttl="15:00")
        pod = sim.write(f"{BUY}THEN q\n{follower}", tape({9: 1, 11: 2, 12: 3, 13: 4}), book={"budget": "2R"})
        cores, end = [], _Run.end
        monkeypatch.setattr(_Run, "end", lambda self: (cores.append(self), end(self))[1])
        kept = graded(pod, nulls=20).cohorts[0].nulls
        Path("runs/grades.sqlite").unlink()
        monkeypatch.setattr(_Run, "end", lambda self: (gc.collect(), end(self))[1])
        assert graded(pod, nulls=20).cohorts[0].nulls == kept
        assert len({tuple(each) for each in kept}) > 2

    def test_yesterday_is_known_though_it_has_waited_on_disk(self, sim, monkeypatch):
        monkeypatch.setattr(spill, "IN_MEMORY", 20)
        above_yesterdays_average = BUY.replace("time >= 10:00", "time >= 10:00 AND spot > ema(12, 30m)")
        assert graded(sim.write(above_yesterdays_average, tape(*[UP] * 5))).cohorts[0].daily == [0] + [0.1] * 4

    def test_one_bad_day_does_not_sink_the_rest(self, sim, monkeypatch):
        play = Playing.day
        monkeypatch.setattr(Playing, "day", lambda self, on, *rest: play(self, "bad" if on.day.day == 4 else on, *rest))
        grade = graded(sim.write(BUY, tape(UP, UP, UP)))
        assert (list(grade.failed), grade.cohorts[0].daily) == (["2025-03-04"], [0.1, 0.1])

    def test_a_stopped_grade_resumes_where_it_was(self, sim, monkeypatch):
        pod, played, play = sim.write(BUY, tape(*self.DAYS)), [], Playing.day
        monkeypatch.setattr(Playing, "day", lambda self, on, *rest: (played.append(on.day), play(self, on, *rest))[1])
        with pytest.raises(KeyboardInterrupt):
            graded(pod, progress=lambda done, _: done > 0.35 and signal.raise_signal(signal.SIGINT))
        assert (len(played), len(graded(pod).cohorts[0].days), len(played)) == (4, 10, 10)

    @pytest.mark.slow
    def test_cores_and_a_dask_cluster_that_loses_a_worker_give_the_serial_result(self, sim, tmp_path):
        from distributed import Client

        pod, store = sim.write(BUY + "TP 2x", tape(*self.DAYS * 2)), Path("runs/grades.sqlite")

        def afresh(**options):
            store.unlink(missing_ok=True)
            return graded(pod, vary=self.GRID, **options)

        def start(program, *options):
            common = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", "dask.json"]
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *common, *options]
            return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

        one = (
            "--no-nanny",
            "--nthreads",
            "1",
            "--local-directory",
            str(tmp_path),
            "--dashboard-address",
            "127.0.0.1:0",
        )
        cluster = [start("scheduler", "--port", "0", *one[-2:]), start("worker", *one), start("worker", *one)]
        try:
            serial = afresh()
            assert afresh(workers=2) == serial
            with Client(scheduler_file="dask.json", set_as_default=False) as client:
                client.wait_for_workers(2, timeout=60)
                address = client.scheduler.address
            assert afresh(cluster=address) == serial
            assert afresh(cluster=address, progress=lambda done, _: done > 0.2 and cluster[1].kill()) == serial
            assert cluster[1].wait(10) == -signal.SIGKILL
        finally:
            for each in cluster:
                each.kill()
                each.wait()

    @pytest.mark.slow
    def test_a_local_worker_that_is_killed_costs_nothing(self, sim):
        pod, killed = sim.write(BUY, tape(*self.DAYS)), []

        def kill_one(done, _):
            if not killed and (children := multiprocessing.active_children()):
                killed.append(children[0].terminate())
                time.sleep(0.2)

        grade = graded(pod, workers=2, progress=kill_one)
        assert (len(killed), grade.failed, grade.cohorts[0].r) == (1, {}, 2.1)


@pytest.mark.parametrize("scenario", ["opening-range/breakout", "iron-condor/condor"])
def test_the_scenarios_over_real_days_keep_the_broken_ones_apart(sim, spy_days, scenario):
    source = {"path": f"{spy_days}/*.csv", "symbol": "SPY", "timezone": None}
    fills, text = dict.fromkeys(["latency", "fee", "stale_after"]), (ROOT / f"scenarios/{scenario}.kestrel").read_text()
    grade = graded(sim.write(text, "a,b", source=source, fills=fills), vs="null,hold")
    whole, broken = grade.cohorts
    assert (broken.marks, broken.days) == (["incomplete"], ["2026-07-07", "2026-07-23", "2026-08-06"])
    assert len(whole.days) == 6
    assert whole.trades >= 5
    assert grade.verdict == "too few to tell"
    assert grade.failed == {}
    alone = (kestrel.run(sim.write(text, "a,b", source=source, fills=fills, start=day, end=day)) for day in whole.days)
    assert whole.daily == [each.r for each in alone]
