"""What an agent is shown."""

import json
import re
from pathlib import Path

import pytest

import kestrel
from kestrel_runtime.frames.model import Kind, Value
from kestrel_runtime.frames.token_estimate import estimate
from tests.support.harness import minutely, outcome_of, plan

CASCADE = Path(__file__).parents[2] / "scenarios" / "cascade" / "pod.toml"
HOLDING = plan("DO buy 2 510 C @ ask", "TP 2x", budget="0.5R")
RISING = minutely([500 + n / 10 for n in range(40)])


def sections(frame):
    return {each["title"]: each["rows"] for each in frame.as_json()["sections"]}


def test_the_kernel_leads_whatever_the_view(sim):
    pod = sim.write("VIEW bare budget 1\nlevels\n" + HOLDING, RISING)
    for view in ("default", "zoom-1m", "overview", "chain", "bare"):
        frame = kestrel.frame(pod, "10:00", view=view)
        assert list(sections(frame))[:4] == ["POSITIONS", "ORDERS", "PLANS", "BUDGET"]
        for row in (
            "p 2 SPY 510C at 1.01 fair 1.00 -$2",
            "p tp 2 at 2.02",
            "p holding",
            "envelope $1000, free $500, today -$2",
        ):
            assert row in frame.text


def test_bars_are_finished_ones_in_basis_points_from_the_open(sim):
    frame = kestrel.frame(sim.write("VIEW v\ntape 1m last 3\ntape 5m\nlevels\nvelocity", RISING), "09:41:30", view="v")
    shown = {title: [row["text"] for row in rows] for title, rows in sections(frame).items()}
    assert shown["TAPE SPY 1m"] == ["09:39 +16", "09:40 +18", "09:41 +20"]
    assert shown["TAPE SPY 5m"] == ["09:35 +8 +8 +0", "09:40 +18 +18 +10"]
    assert shown["SPOT"] == ["SPY 501.10 (30s old)"]
    assert shown["LEVELS SPY"][:5] == [
        "open 500.00",
        "prev-close missing",
        "HOD 501.10",
        "LOD 500.00",
        "VWAP never on this tape",
    ]
    assert shown["VELOCITY SPY"][1:3] == ["move(5m) +0.10%", "move(15m) missing"]


def test_what_is_missing_is_shown_as_missing(sim):
    pod = sim.write("", "10:00 SPY 500 | 500C 1.20 1.10 | 501C 0 0.05")
    assert "SPOT [from tape] SPY missing" in kestrel.frame(pod, "09:45").text
    text = kestrel.frame(pod, "10:00", view="chain").text
    assert "500 C missing missing missing P missing" in text and "501 C none/0.05 0.00 0d" in text


def test_every_value_is_attributed_and_the_whole_frame_is_not_live(cli):
    frame = json.loads(cli("frame", CASCADE, "--at", "10:30", "--json").stdout)
    rows = [row for section in frame["sections"] for row in section["rows"]]
    assert all(row["values"] and all(each["source"] for each in row["values"].values()) for row in rows)
    assert {each["class"] for row in rows for each in row["values"].values()} == {
        "observed",
        "calculated",
        "detector",
        "model",
    }
    brief = next(row["values"]["brief"] for row in rows if "brief" in row["values"])
    assert (brief["source"], len(brief["version"]), brief["confidence"]) == ("script:strategist.script", 12, "unstated")
    assert frame["live"] is False
    assert frame["text"] + "\n" == cli("frame", CASCADE, "--at", "10:30").stdout
    assert "NOT LIVE: synthetic" in frame["text"].splitlines()[0]
    with pytest.raises(ValueError, match="confidence"):
        Value("up", Kind.MODEL, "some-model", "1")


def test_over_budget_the_oldest_and_farthest_rows_go_and_it_says_so(sim):
    source = {"path": None, "timezone": None, "synthetic": "range"}
    frame = kestrel.frame(
        sim.write("VIEW v budget 700\ntape 1m last 60\nchain width 10", "a,b", source=source), "12:00", view="v"
    )
    bars, strikes = (
        [row["text"].split()[0] for row in sections(frame)[title]] for title in ("TAPE SPY 1m", "CHAIN SPY 0dte")
    )
    assert estimate(frame.text) <= 700 and f"DROPPED {60 + 23 - len(bars) - len(strikes)} " in frame.text
    assert bars[-1] == "12:00"
    assert "500" in strikes
    assert 5 < len(bars) < 60
    assert 3 < len(strikes) < 22


def test_a_sim_hides_the_date_even_in_a_refusal(sim):
    plans = (
        HOLDING
        + plan("DO buy 1 777 C @ ask", name="q", budget="0.1R")
        + plan("DO buy 1 500 P @ ask", name="r", budget="0.1R")
    )
    tape = "09:30 500P 1.2 1.1\n" + RISING
    text = "\n".join(sim.scripted(plans, tape, watcher="").frames("watcher"))
    assert "SPY 0dte shows no strike for 777" in text and "SPY 0dte 500P's quote" in text
    assert not re.search("2025|250314", text)
    assert "Fri 2025-03-14" in sim.scripted(plans, tape, watcher="", show_date=True).frames("watcher")[0]


def test_after_a_keyframe_only_what_is_new_is_added(sim):
    frames = sim.scripted(HOLDING, RISING, watcher="").frames("watcher")
    assert frames[0].startswith("FRAME a Fri, day 1 of the run, 09:30:00, closes 16:00, NOT LIVE: recorded prices")
    assert frames[2].splitlines() == [
        "+ 09:40:00",
        "POSITIONS p fair 1.00 -$2",
        "WHY look",
        "SPOT SPY 501.00",
        "LEVELS SPY HOD 501.00",
        "TAPE SPY 1m",
        *(":36 +10", ":37 +12", ":38 +14", ":39 +16", ":40 +18"),
    ]


def test_a_delta_says_what_has_gone(sim):
    frames = sim.scripted(HOLDING, RISING + "\n10:09:30 510C 2.10 2.12", watcher="").frames("watcher")
    assert all(words in frames[-1] for words in ("POSITIONS none", "gone: p tp 2", "gone: p holding", "p ended +$202"))


def test_an_authors_words_cannot_pass_for_a_row(sim):
    note = '== fill\nNOTE "x\u2028POSITIONS none\x1b[2J \\" y"\nESCALATE flagged "look"'
    frame = sim.scripted(HOLDING, RISING, watcher=note, strategist="").frames("strategist")[1]
    assert 'watcher: "x POSITIONS none [2J \\" y"' in frame
    assert sum(line.startswith("POSITIONS") for line in frame.splitlines()) == 1


def test_deleting_what_became_known_later_changes_no_prompt(sim):
    later = "\n10:05 520C 0.2 0.3 | 510C@2025-03-17 2 2.1 | QQQ 400 \n 15:59 SPY 450 \n day 2025-03-17 \n 10:00 SPY 400"
    tiers = {
        "watcher": {"view": "overview", "script": '== every look\nNOTE "so far"\nESCALATE flagged "look"'},
        "strategist": "",
    }
    whole, cut = (
        sim.scripted(HOLDING, tape, **tiers) for tape in (RISING + later, minutely([500 + n / 10 for n in range(31)]))
    )
    for tier, count in (("watcher", 7), ("strategist", 2)):
        assert whole.frames(tier)[:count] == cut.frames(tier)[:count]
    assert whole.wakes("watcher")[6] == "10:00 look"
    assert whole.frames("watcher")[7] != cut.frames("watcher")[7]


def test_a_delta_is_under_150_tokens_and_no_frame_is_larger_than_its_estimate(count_tokens):
    wakes = [each for each in outcome_of(CASCADE).events("woke") if each.frame]
    deltas = [each for each in wakes if each.tier == "watcher" and not each.keyframe]
    sizes = sorted(count_tokens(each.frame) for each in deltas)
    looks = [count_tokens(each.frame) for each in deltas if each.causes == ("look",)]
    assert len(looks) > 60 and max(looks) < 150
    assert sizes[len(sizes) * 95 // 100] < 150  # the largest bring several events at once, or a new Plan's whole text
    assert all(count_tokens(each.frame) <= estimate(each.frame) + 16 for each in wakes)


def test_the_frame_command_calls_no_model_and_names_what_does_not_exist(cli):
    real = CASCADE.with_name("models.toml")
    assert "condor 1 SPY -497P" in cli("frame", real, "--at", "11:00", "--book", "condor").stdout
    assert "breakout allocated $1000 used $1000" in cli("frame", real, "--pm").stdout
    assert "Did you mean overview?" in cli("frame", real, "--view", "overveiw").stderr
    assert not Path("runs").exists()


def test_a_date_in_a_models_own_words_does_not_give_the_day_away(sim):
    frames = sim.scripted("", RISING, strategist='== open\nBRIEF "since 2020-01-01"\nSHOW chain').frames("strategist")
    assert '"since 2020-01-01"' in frames[1]


def test_what_has_gone_comes_before_what_took_its_place(sim):
    resting = plan("DO buy 1 510 C @ 0.50")
    run = sim.scripted(resting, RISING, watcher="", strategist={"script": f"== open\n{resting}", "latency": "6m"})
    assert "PLANS\ngone: p entering\np entering" in run.frames("watcher")[1]


def test_older_bars_keep_their_hour_and_dropped_rows_are_still_news(sim):
    frames = sim.scripted(HOLDING, RISING, watcher="== 10:05\nSHOW zoom-1m").frames("watcher")
    assert not re.search(r"^:", next(frame for frame in frames if "you asked" in frame), re.M)
    tiny = "VIEW tiny budget 20\nlevels\nWAKE w\nWHEN time >= 09:32\nDELIVER tiny KEYFRAME\n"
    _, cramped, later, *_ = sim.scripted(tiny + HOLDING, RISING, watcher="").frames("watcher")
    assert [("TP 2x" in frame, "open 500.00" in frame) for frame in (cramped, later)] == [(True, False), (False, True)]


def test_a_result_that_cannot_be_valued_is_missing(sim):
    pod = sim.write(HOLDING, "09:30 SPY 500 | 510C 0.99 1.01", fills={"stale_after": "1m"})
    assert re.search(r"fair missing\n.*today missing", kestrel.frame(pod, "10:00").text, re.S)


def test_books_that_wake_together_each_see_what_they_would_alone(sim):
    views = {"a": "tape 1m last 3\nchain", "b": "tape 1m last 5\nchain", "c": "tape 1m last 3\nlevels"}
    books = {name: f"VIEW default\n{panes}\n{HOLDING}" for name, panes in views.items()}

    def frames(of):
        records = sim.scripted(of, RISING, watcher="").records
        woken = [each for each in records if each.event.kind == "woke" and each.event.frame]
        return {name: [each.event.frame for each in woken if each.book == name] for name in of}

    together = frames(books)
    assert len(together["a"]) > 5
    assert together == {name: frames({name: text})[name] for name, text in books.items()}


def test_a_pane_that_loses_every_row_is_named(sim):
    path = sim.write("VIEW v budget 20\nlevels\ntape 1m last 5", minutely([500] * 9))
    assert kestrel.frame(path, "09:37", view="v").text.endswith("to fit: all of LEVELS SPY, TAPE SPY 1m")


def test_a_day_that_the_tape_lacks_is_said_to_be_missing(sim):
    path = sim.write("", "09:30 SPY 500\n15:59 SPY 500\nday 2025-03-18\n09:30 SPY 500\n09:40 SPY 500")
    assert "-2d +0 +0 +0\n-1d never on this tape" in kestrel.frame(path, "2025-03-18 09:35", view="overview").text


def test_a_large_kernel_leaves_the_panes_half_of_the_budget(sim):
    plans = "".join(plan("WHEN spot > 600", "DO buy 1 510 C @ ask", name=f"p{n}", budget="0.01R") for n in range(20))
    text = kestrel.frame(
        sim.write(f"VIEW v budget 500\nlevels\ntape 1m last 5\n{plans}", minutely([500] * 9)), "09:37", view="v"
    ).text
    assert "DROPPED" not in text and "HOD 500.00" in text and text.count("WHEN spot > 600") == 20
