"""`kestrel check`: what is wrong with a Plan, or else what it means."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from kestrel.check.as_written import as_written
from kestrel.check.result import Checked, CheckedPlan
from kestrel.check.wakes import check_wakes
from kestrel.pods.imports import Linker, plans_in
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.lang.errors import LanguageError
from kestrel_runtime.lang.explain import explain
from kestrel_runtime.lang.parse import parse
from kestrel_runtime.lang.series_names import check_series
from kestrel_runtime.lang.statements import Statement
from kestrel_runtime.risk.plan_faults import faults, idle_keepers


def check(files: Sequence[Path], pod: Path | None, book: str | None, at: str | None) -> Checked:
    pods = [*(each for each in files if each.suffix.lower() == ".toml"), *filter(None, [pod])]
    linker = Linker()
    texts = [linker.file(path) for path in files if path.suffix.lower() != ".toml"]
    if len(pods) > 1:
        raise KestrelError("usage", "this names more than one pod", "Check them one at a time.")
    return _check(texts, pods[0] if pods else None, book, at)


def check_text(text: str, folder: Path, pod: Path | None, book: str | None, at: str | None) -> Checked:
    return _check([Linker().program(parse(text, "text"), folder)], pod, book, at)


def _check(texts: list[list[Statement]], pod: Path | None, book: str | None, at: str | None) -> Checked:
    if pod:
        from kestrel.check.preview import check_in_pod  # a tape takes numpy and polars, which a lone file does not

        return check_in_pod(pod, texts, book, at)
    if at or book:
        raise KestrelError("usage", "--at and --book need a pod", "Add --pod pod.toml.")
    plans = [each for statements in texts for each in _check_alone(statements)]
    return Checked(plans, wakes=[each for statements in texts for each in check_wakes(statements, None)])


def _check_alone(statements: list[Statement]) -> list[CheckedPlan]:
    check_series(statements, None)
    plans = plans_in(statements)
    names = [each.name for each in plans]
    for line, refusal in chain(*(faults(plan, names) for plan in plans), idle_keepers(plans)):
        raise LanguageError(refusal.code, refusal.reason, refusal.hint, line.place)
    said = (as_written(plan, [each for each in plans if each.book == plan.book]) for plan in plans)
    return [CheckedPlan(x.book, x.name, explain(x), warnings=own) for x, own in zip(plans, said, strict=True)]
