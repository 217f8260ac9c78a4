"""The lab's one clock, which is the host's, so that times compare between guests."""

import time
from typing import Callable, TypeVar

from .errors import Timeout

T = TypeVar("T")

POLL_SECONDS = 0.05


def now() -> float:
    return time.monotonic()


def wait_until(predicate: Callable[[], T], timeout: float, what: str) -> T:
    """Poll until the predicate returns something true, and return that."""
    __tracebackhide__ = True
    deadline = now() + timeout
    while not (value := predicate()):
        if now() >= deadline:
            raise Timeout(f"waited {timeout:g} s for {what}")
        time.sleep(POLL_SECONDS)
    return value
