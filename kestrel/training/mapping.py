"""The breakout map: one grade across Watchers, and the cheapest that holds the teacher's."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from attrs import frozen

from kestrel.grading import grade as grading
from kestrel.grading.intervals import interval
from kestrel.grading.judging import FEWEST_DAYS, LEVEL
from kestrel.grading.paying import Purse
from kestrel.grading.question import Flags, questions
from kestrel.grading.result import MEANINGS, Estimate, Grade
from kestrel.grading.scouting import Scout
from kestrel.grading.store import Store
from kestrel.grading.variants import Given, variants
from kestrel.pods.pod_file import PodFile, load_pod
from kestrel.tiers.settings import Model
from kestrel.training import examining, serving
from kestrel.training.examples import view_version
from kestrel_actors.store import Failure
from kestrel_runtime.refusal import KestrelError
from kestrel_runtime.spec import Tier
from kestrel_runtime.units import ONE, millionths

ALWAYS_PASS = "python:kestrel.training.turns:always_pass"
LEAST_VALID = 0.9
"""Or a model that is down would hold any grade that the Plans hold alone."""


@frozen
class Point:
    name: str
    family: str
    size: str
    training: str
    r_a_day: float
    """After fees and every model's bill."""
    against_teacher: Estimate
    holds: bool
    dollars_a_day: float
    seconds_a_day: float
    """What a local model costs."""
    seconds_a_turn: float
    valid: float
    marks: examining.Marks


@frozen
class Map:
    pod: str
    days: list[str]
    tolerance: float
    points: list[Point]
    """The teacher is first, and the Watcher that always passes is last."""
    cheapest: str | None
    notes: list[str]


def breakout_map(
    path: Path,
    watchers: Sequence[str],
    over: str | None = None,
    tolerance: float = 0.1,
    each_kind: int = 50,
    progress: Callable[[float, str], None] | None = None,
    before_paying: Callable[[float, float], None] = grading.announce_cost,
) -> Map:
    """The teacher is the pod's own Watcher. The others take its settings, so that they are shown as much."""
    if not tolerance >= 0:
        raise KestrelError("bad_value", "a tolerance is 0 or more", "Try 0.1.")
    file = load_pod(path)
    (question,) = questions(file, None, whole := f"GRADE pod {file.spec.name}", Flags(over=over))
    taught = [book for book in question.pod.spec.books if (book.name, Tier.WATCHER) in question.pod.models]
    if len(specs := {question.pod.models[book.name, Tier.WATCHER].spec for book in taught}) != 1:
        hint = "Give each Book that has a watcher the same one." if specs else "Give a Book a watcher to compare with."
        raise KestrelError("mismatch", f"a map needs one teacher, and this pod has {len(specs)}", hint)
    (teacher,), names = specs, [*dict.fromkeys(watchers), ALWAYS_PASS]

    def seated(given: Sequence[Given]) -> tuple[PodFile, Model]:
        pod = variants(question, (), {Tier.WATCHER: given})[0].pod
        if not (model := pod.models.get((taught[0].name, Tier.WATCHER))):
            raise KestrelError("bad_value", "none is not a Watcher", "One that always passes is on every map.")
        return pod, model

    abouts = [_about(seated(each)[1]) for each in ([], *([name] for name in names))]
    entrants: list[list[Given]] = [[]]
    for name, about in zip(names, abouts[1:], strict=True):
        context = min(teacher.context, about.get("context") or teacher.context)
        entrants.append([{"model": name, "context": context, "max_tokens": teacher.max_tokens}])
    pods, models = zip(*map(seated, entrants), strict=True)
    purse, grades = Purse(file.spec.spend_cap), []
    for number, given in enumerate(entrants):
        if progress:
            progress(number / len(entrants) / 2, f"grading {abouts[number]['name']}")
        cap = max(0, purse.cap - purse.spent) / ONE
        (grade,) = grading.grade(path, text=whole, over=over, watchers=given, cap=cap, before_paying=before_paying)
        for day, reason in grade.failed.items():
            raise Failure(
                "day_failed", f"{abouts[number]['name']} did not get through {day}: {reason}", "Run it again."
            )
        purse.spent += millionths(grade.spent)
        grades.append(grade)
    with closing(Store(grading.STORE)) as store:
        exam, in_all = examining.set_exam(question, scout := Scout(store, purse), each_kind)
        sittings = [([kind for _, kind in exam], True)]
        for number, pod in enumerate(pods[1:], 1):
            if progress:
                progress(0.5 + number / len(pods) / 2, f"examining {abouts[number]['name']}")
            sittings.append(examining.sit(pod, exam, scout))
    if purse.refusals:
        raise Failure("spend_cap", "the pod's spend_cap stopped the map", "Run it again. No turn is paid for twice.")
    marks = [examining.mark(exam, each, in_all) for each, _ in sittings]
    points = [_point(*each, grades[0], tolerance) for each in zip(abouts, grades, marks, strict=True)]
    holding = (each for each in points[1:-1] if each.holds)
    cheapest = min(holding, key=lambda each: (each.dollars_a_day, each.seconds_a_day), default=None)
    days = sorted(_daily(grades[0]))
    notes = list(_notes(abouts, grades, days, view_version(taught[0]), models[0]))
    unheard = (about["name"] for about, (_, is_whole) in zip(abouts, sittings, strict=True) if not is_whole)
    notes += [f"Some calls to {name} failed, and count as disagreeing." for name in unheard]
    notes += ["Always passing holds it too, so these days do not show that a Watcher is needed."] * points[-1].holds
    return Map(question.pod.spec.name, days, tolerance, points, cheapest.name if cheapest else None, notes)


def _about(model: Model) -> dict[str, Any]:
    if model.spec.model == ALWAYS_PASS:
        return {"name": "always PASS", "training": "none"}
    found = serving.describe(model.name, model.host) if model.kind == "ollama" else None
    if model.kind == "ollama" and not found:
        raise Failure("tier_unreachable", f"Ollama has no model called {model.name}", "`ollama list` shows them.")
    how = "a program" if model.kind in ("python", "script", "recorded") else "prompted"
    return {"training": how, **(found or {}), "name": model.spec.model}


def _daily(grade: Grade) -> dict[str, float]:
    return {day: made for each in grade.cohorts for day, made in zip(each.days, each.daily_after_models, strict=True)}


def _point(about: dict[str, Any], grade: Grade, marks: examining.Marks, teacher: Grade, tolerance: float) -> Point:
    own, theirs = _daily(grade), _daily(teacher)
    gaps, extreme = [own[day] - theirs[day] for day in theirs], max(map(abs, [*own.values(), *theirs.values()]))
    low, high = interval(gaps, -extreme, extreme, LEVEL, 0) if len(gaps) >= FEWEST_DAYS else (None, None)
    turns = [each for each in grade.tiers if each.tier == Tier.WATCHER]
    calls = max(1, sum(each.calls for each in turns))
    valid = sum(each.valid * each.calls for each in turns) / calls
    seconds = sum(each.seconds for each in turns)
    return Point(
        **{key: str(about.get(key) or "") for key in ("name", "family", "size", "training")},
        r_a_day=sum(each.r_after_models for each in grade.cohorts) / len(own),
        against_teacher=Estimate(sum(gaps) / len(gaps), low, high),
        holds=low is not None and low >= -tolerance and valid >= LEAST_VALID,
        dollars_a_day=sum(each.dollars for each in grade.tiers) / len(own),
        seconds_a_day=seconds / len(own),
        seconds_a_turn=seconds / calls,
        valid=valid,
        marks=marks,
    )


def _notes(
    abouts: list[dict[str, Any]], grades: list[Grade], days: list[str], view: str, teacher: Model
) -> Iterator[str]:
    if teacher.kind in ("script", "python"):
        yield "The teacher is a program, and not a model."
    if len(days) < FEWEST_DAYS:
        yield f"{len(days)} days are too few to tell. It takes {FEWEST_DAYS}."
    for mark, meaning in MEANINGS.items():
        if marked := [
            x["name"] for x, grade in zip(abouts, grades, strict=True) if any(mark in c.marks for c in grade.cohorts)
        ]:
            yield f"Some days are {mark}{'' if len(marked) == len(abouts) else ' for ' + ', '.join(marked)}: {meaning}."
    for about in abouts:
        if seen := set(about.get("days", ())) & set(days):
            yield f"{about['name']} was trained on {len(seen)} of these dates, which flatters it."
        if about.get("view", view) != view:
            yield f"{about['name']} was trained under the View {about['view']}, and this pod has {view}."
