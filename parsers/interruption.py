"""Lets a caller stop a long rendering whose result nobody wants any more."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_is_unwanted: ContextVar[Callable[[], bool] | None] = ContextVar("is_unwanted", default=None)


class InterruptedWorkError(Exception):
    pass


@contextlib.contextmanager
def interrupted_when(is_unwanted: Callable[[], bool]) -> Iterator[None]:
    token = _is_unwanted.set(is_unwanted)
    try:
        stop_if_unwanted()
        yield
    finally:
        _is_unwanted.reset(token)


def stop_if_unwanted() -> None:
    """Long work calls this between its parts."""
    is_unwanted = _is_unwanted.get()
    if is_unwanted and is_unwanted():
        raise InterruptedWorkError
