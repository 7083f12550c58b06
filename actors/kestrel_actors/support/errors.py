"""Faults: what caused one, and keeping another's code from stopping the Pod."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


def first_cause(error: BaseException) -> BaseException:
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def described(error: BaseException) -> str:
    cause = first_cause(error)
    return f"{type(cause).__name__}: {cause}".removesuffix(": ")


@contextmanager
def contained(instead: Callable[[str], Exception], *expected: type[Exception]) -> Iterator[None]:
    """Whatever is raised inside becomes an ordinary error, as even asyncio's CancelledError must.

    Only Trio's own cancellation and Ctrl-C pass as they are.
    """
    import trio  # the command starts without it

    passing: tuple[type[BaseException], ...] = (trio.Cancelled, KeyboardInterrupt, *expected)
    try:
        yield
    except passing:
        raise
    except BaseException as error:
        if isinstance(error, BaseExceptionGroup) and (ours := error.subgroup((trio.Cancelled, KeyboardInterrupt))):
            raise ours from None
        raise instead(described(error)) from None
