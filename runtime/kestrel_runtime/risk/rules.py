"""Running rules so that the Gate fails closed."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from kestrel_runtime.base.refusal import Refusal

Request = TypeVar("Request")
Verdict = TypeVar("Verdict")


def ask(rule: Callable[[Request], Verdict], request: Request) -> Verdict | Refusal:
    try:
        return rule(request)
    except Exception as error:
        reason = f"the check `{rule.__name__}` could not tell: {type(error).__name__}"
        return Refusal("check_failed", reason, "This is a fault in Kestrel. Please report it with the run file.")


def first_refusal(rules: Iterable[Callable[[Request], Refusal | None]], request: Request) -> Refusal | None:
    for rule in rules:
        if refusal := ask(rule, request):
            return refusal
    return None
