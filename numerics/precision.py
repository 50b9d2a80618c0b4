"""Keep threads from changing each other's working precision."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import mpmath

_lock = threading.RLock()


@contextmanager
def exclusively(digits: int = 15) -> Iterator[None]:
    """Work at this precision while no other thread uses mpmath or LSODA. The work must not wait for a thread.

    mpmath has one precision for all threads, and LSODA one state before SciPy 1.17.
    """
    with _lock, mpmath.workdps(digits):
        yield
