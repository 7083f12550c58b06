"""A sweep's grid: the pod with other values in its Plans, and other models in its tiers."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import Any

from attrs import frozen

from kestrel.grading.request import Question, with_statements
from kestrel.models.settings import read_model
from kestrel.pods.pod_file import PodFile
from kestrel.user.toml_table import TomlTable
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.parse import parse
from kestrel_runtime.lang.printer import show
from kestrel_runtime.spec import Tier

MAX_VARIANTS = 2000
FORM = "Copy words from the Plan, and put the choices in braces: --vary 'STOP -{30,50,70}%'"
OF_THE_TIER = ("latency", "retries", "view", "every", "timeout")
"""Settings that stay when another model takes the tier."""

Given = str | Mapping[str, Any]
"""A model, as a pod file names it."""

_VARIED = re.compile(r"([^{}]*)\{([^{},]*,[^{}]*)\}([^{}]*)")


@frozen
class Variant:
    choices: tuple[str, ...]
    pod: PodFile


def variants(question: Question, vary: Sequence[str], models: Mapping[Tier, Sequence[Given]]) -> list[Variant]:
    pod, subject = question.pod, question.subject
    texts: dict[s.Statement, str]
    texts = {plan: show(plan) for book in pod.statements for plan in pod.plans_of(book) if subject.includes(plan.name)}
    spans = [_find(each, texts) for each in vary]
    axes: list[list[tuple[str, Callable[[PodFile], PodFile]]]] = [
        [(f"{tier}={_name(each)}", partial(_with_model, tier, each)) for each in given]
        for tier, given in models.items()
        if given
    ]
    if (count := prod(len(each.values) for each in spans) * prod(map(len, axes))) > MAX_VARIANTS:
        raise KestrelError("too_large", f"the grid has {count:,} variants", f"The limit is {MAX_VARIANTS:,}.")
    found = []
    for swaps in product(*axes):
        swapped = pod
        for _, swap in swaps:
            swapped = swap(swapped)
        for values in product(*(each.values for each in spans)):
            chosen = list(zip(spans, values, strict=True))
            changed = {plan: _edited(plan, text, chosen) for plan, text in texts.items()}
            statements = {book: [changed.get(each, each) for each in own] for book, own in pod.statements.items()}
            labels = (*(f"{span.before}{value}{span.after}" for span, value in chosen), *(name for name, _ in swaps))
            found.append(Variant(labels, with_statements(swapped, statements)))
    return found


@frozen
class _Span:
    before: str
    values: tuple[str, ...]
    after: str
    places: dict[s.Statement, list[tuple[int, int]]]


def _find(written: str, texts: Mapping[s.Statement, str]) -> _Span:
    """Where the Plans have these words around one of the choices, or else around any one value."""
    if not (parts := _VARIED.fullmatch(" ".join(written.split()))):
        raise KestrelError("bad_value", f"`{written}` has no list of choices", FORM)
    before, values, after = parts[1], tuple(dict.fromkeys(each.strip() for each in parts[2].split(","))), parts[3]
    for value in ("|".join(map(re.escape, values)), r"[^\s(),]+?"):
        pattern = re.compile(rf"(?i)(?<![\w.+-]){re.escape(before)}({value}){re.escape(after)}(?![\w.%:-])")
        found = {plan: list(pattern.finditer(_uncommented(text))) for plan, text in texts.items()}
        if len(now := {each[1] for matches in found.values() for each in matches}) == 1:
            return _Span(before, values, after, {plan: [each.span(1) for each in own] for plan, own in found.items()})
        if now:
            reason = f"`{written}` fits more than one value: {', '.join(sorted(now)[:8])}"
            raise KestrelError("ambiguous", reason, "Copy more of the line, or grade one Plan with --plan.")
    raise KestrelError("bad_value", f"no Plan has the words of `{written}`", f"{FORM}. `kestrel fmt` shows its words.")


def _uncommented(text: str) -> str:
    return re.sub(r"#.*", lambda comment: " " * len(comment[0]), text)


def _edited(plan: s.Statement, text: str, chosen: Sequence[tuple[_Span, str]]) -> s.Statement:
    edits = sorted(((place, value) for span, value in chosen for place in span.places[plan]), reverse=True)
    reach = len(text)
    for (start, end), value in edits:
        if end > reach:
            raise KestrelError("ambiguous", "two lists of choices are for the same value", "Join them into one.")
        text, reach = text[:start] + value + text[end:], start
    return parse(text, "variant").statements[0] if edits else plan


def _name(given: Given) -> str:
    return given if isinstance(given, str) else str(given.get("model"))


def _with_model(tier: Tier, given: Given, pod: PodFile) -> PodFile:
    """In each Book that has this tier, or in every Book if none has."""
    models = dict(pod.models)
    books = [book for book, each in models if book and each == tier] or [book.name for book in pod.spec.books]
    for book in books:
        models.pop((book, tier), None)
        was = pod.tables[book].values.get(tier.value)
        was = was if isinstance(was, dict) else {"model": was}
        alike = str(was["model"]).partition(":")[0] == _name(given).partition(":")[0]
        kept = {key: was[key] for key in was if key in OF_THE_TIER or (alike and key != "prices")}
        settings = {**kept, **({"model": given} if isinstance(given, str) else given)}
        option = TomlTable({tier.value: was if was["model"] == given else settings}, f"--{tier}")
        if given != "none":
            models[book, tier] = read_model(option.setting(tier.value), tier, book, pod.path.parent)
    return pod.with_models(models)
