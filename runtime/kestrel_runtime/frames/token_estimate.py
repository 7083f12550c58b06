"""Counting tokens without a tokenizer."""

import re
from functools import lru_cache

_PIECES = re.compile(rb"[a-z]{1,4}|[A-Z][a-z]{1,3}|[A-Z]{1,2}| (?=\d)|[^ ]| {2,}")


@lru_cache(maxsize=64)  # each wake counts its system prompt, and its Frame more than once
def estimate(text: str) -> int:
    """On the high side for Kestrel's text: each digit and mark counts alone, as in the least thrifty tokenizers."""
    return len(_PIECES.findall(text.encode(errors="replace")))


def at_most(text: str) -> int:
    """No tokenizer makes more tokens than there are bytes."""
    return len(text.encode(errors="replace"))
