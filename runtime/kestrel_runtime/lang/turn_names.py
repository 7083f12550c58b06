"""What a turn may name."""

from attrs import frozen


@frozen
class Vocabulary:
    """The names that a turn may use now, for a model whose decoding can be constrained."""

    plans: tuple[str, ...] = ()
    held: tuple[str, ...] = ()
    addable: tuple[str, ...] = ()
    sizable: tuple[tuple[str, int], ...] = ()
    views: tuple[str, ...] = ()
    books: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    may_escalate: bool = False
