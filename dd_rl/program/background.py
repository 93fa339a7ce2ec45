"""Waiting for XLA in another thread, so that this one can still take signals."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def in_background(function: Callable[..., T], *arguments: Any) -> "Future[T]":
    """Start `function(*arguments)` in a thread of its own."""
    executor = ThreadPoolExecutor(1)
    future = executor.submit(function, *arguments)
    executor.shutdown(wait=False)  # leaving its `with` would wait, even after Ctrl-C
    return future
