"""The breakout map: one grade across Watchers, and the cheapest that holds the teacher's."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from attrs import frozen

from kestrel.grading.grade import STORE, announce_cost, grade
from kestrel.grading.intervals import interval
from kestrel.grading.model_cache import SpendCap
from kestrel.grading.model_runs import ModelRunner
from kestrel.grading.request import Flags, Question, questions
from kestrel.grading.result import MEANINGS, Estimate, Grade
from kestrel.grading.store import Store
from kestrel.grading.variants import Given, variants
from kestrel.grading.verdicts import FEWEST_DAYS, LEVEL
from kestrel.models.providers import Model
from kestrel.pods.pod_file import PodFile, load_pod
from kestrel.training import agreement, ollama_import
from kestrel.training.export import view_version
from kestrel.user.aliases import Json, Progress
from kestrel_actors.runfile.bus_file import Failure
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import ONE, millionths
from kestrel_runtime.spec import BookSpec, Tier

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
    marks: agreement.Marks


@frozen
class Map:
    pod: str
    days: list[str]
    tolerance: float
    points: list[Point]
    """The teacher is first, and the Watcher that always passes is last."""
    cheapest: str | None
    notes: list[str]


@frozen
class _Candidate:
    given: list[Given]
    """What takes the teacher's place. For the teacher, nothing."""
    about: Json

    @property
    def name(self) -> str:
        return str(self.about["name"])


def breakout_map(
    path: Path,
    watchers: Sequence[str],
    over: str | None = None,
    tolerance: float = 0.1,
    each_kind: int = 50,
    progress: Progress | None = None,
    before_paying: Callable[[float, float], None] = announce_cost,
) -> Map:
    """The teacher is the pod's own Watcher."""
    if not tolerance >= 0:
        raise KestrelError("bad_value", "a tolerance is 0 or more", "Try 0.1.")
    file = load_pod(path)
    (question,) = questions(file, None, whole := f"GRADE pod {file.spec.name}", Flags(over=over))
    book, teacher = _teacher(question.pod)
    candidates = [_Candidate([], _about(teacher))]
    candidates += [_candidate(question, book, name) for name in (*dict.fromkeys(watchers), ALWAYS_PASS)]

    spend_cap, grades, progress = SpendCap(file.spec.spend_cap), [], progress or (lambda done, doing: None)
    for number, each in enumerate(candidates):
        progress(number / len(candidates) / 2, f"grading {each.name}")
        cap = max(0, spend_cap.cap - spend_cap.spent) / ONE
        (graded,) = grade(path, text=whole, over=over, watchers=each.given, cap=cap, before_paying=before_paying)
        for day, reason in graded.failed.items():
            raise Failure("day_failed", f"{each.name} did not get through {day}: {reason}", "Run it again.")
        spend_cap.spent += millionths(graded.spent)
        grades.append(graded)
    marks, unheard = _examine(question, candidates, each_kind, spend_cap, progress)

    abouts, days = [each.about for each in candidates], sorted(_daily(grades[0]))
    points = [_point(*each, grades[0], tolerance) for each in zip(abouts, grades, marks, strict=True)]
    holding = (each for each in points[1:-1] if each.holds)
    cheapest = min(holding, key=lambda each: (each.dollars_a_day, each.seconds_a_day), default=None)
    notes = list(_notes(abouts, grades, days, view_version(book), teacher))
    notes += [f"Some calls to {name} failed, and count as disagreeing." for name in unheard]
    if points[-1].holds:
        notes.append("Always passing holds it too, so these days do not show that a Watcher is needed.")
    return Map(question.pod.spec.name, days, tolerance, points, cheapest.name if cheapest else None, notes)


def _teacher(pod: PodFile) -> tuple[BookSpec, Model]:
    taught = [(book, model) for book in pod.spec.books if (model := pod.models.get((book.name, Tier.WATCHER)))]
    if len(specs := {model.spec for _, model in taught}) != 1:
        hint = "Give each Book that has a watcher the same one." if specs else "Give a Book a watcher to compare with."
        raise KestrelError("mismatch", f"a map needs one teacher, and this pod has {len(specs)}", hint)
    return taught[0]


def _candidate(question: Question, book: BookSpec, name: str) -> _Candidate:
    """It takes the teacher's settings, so that it is shown as much, unless it cannot read that much."""
    if not (model := _with_watchers(question, [name]).models.get(place := (book.name, Tier.WATCHER))):
        raise KestrelError("bad_value", "none is not a Watcher", "One that always passes is on every map.")
    about, teacher = _about(model), question.pod.models[place].spec
    context = min(teacher.context, about.get("context") or teacher.context)
    return _Candidate([{"model": name, "context": context, "max_tokens": teacher.max_tokens}], about)


def _with_watchers(question: Question, given: Sequence[Given]) -> PodFile:
    return variants(question, (), {Tier.WATCHER: given})[0].pod


def _examine(
    question: Question, candidates: list[_Candidate], each_kind: int, spend_cap: SpendCap, progress: Progress
) -> tuple[list[agreement.Marks], list[str]]:
    """Each one's marks, and the names of those that some calls did not reach."""
    with closing(Store(STORE)) as store:
        exam, in_all = agreement.set_exam(question, runner := ModelRunner(store, spend_cap), each_kind)
        marks, unheard = [agreement.mark(exam, [kind for _, kind in exam], in_all)], list[str]()
        for number, each in enumerate(candidates[1:], 1):
            progress(0.5 + number / len(candidates) / 2, f"examining {each.name}")
            answers, is_whole = agreement.sit(_with_watchers(question, each.given), exam, runner)
            marks.append(agreement.mark(exam, answers, in_all))
            if not is_whole:
                unheard.append(each.name)
    if spend_cap.refusals:
        raise Failure("spend_cap", "the pod's spend_cap stopped the map", "Run it again. No turn is paid for twice.")
    return marks, unheard


def _about(model: Model) -> Json:
    if model.spec.model == ALWAYS_PASS:
        return {"name": "always PASS", "training": "none"}
    found = ollama_import.describe(model.name, model.host) if model.kind == "ollama" else None
    if model.kind == "ollama" and not found:
        raise Failure("tier_unreachable", f"Ollama has no model called {model.name}", "`ollama list` shows them.")
    how = "a program" if model.provider.answered_by != "server" else "prompted"
    return {"training": how, **(found or {}), "name": model.spec.model}


def _daily(grade: Grade) -> dict[str, float]:
    return {day: made for each in grade.cohorts for day, made in zip(each.days, each.daily_after_models, strict=True)}


def _point(about: Json, grade: Grade, marks: agreement.Marks, teacher: Grade, tolerance: float) -> Point:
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


def _notes(abouts: list[Json], grades: list[Grade], days: list[str], view: str, teacher: Model) -> Iterator[str]:
    if teacher.provider.is_program:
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
