"""Run independent tasks on all cores, or on any `concurrent.futures.Executor`."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_EXCEPTION,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from protodyn import ProtodynError

Task = TypeVar("Task")
Result = TypeVar("Result")

QUIET_SECONDS = 1.0  # shorter work shows no progress bar
_POLL_SECONDS = 0.1


@dataclass
class _Watch:
    """What the tasks of one call, in this process, share with their caller."""

    advance: Callable[[float], None]  # by a number of tasks
    abandoned: bool = False


_running = threading.local()  # .watch of the task on this thread, and the fraction of it that is .done


def cores() -> int:
    """How many cores to use: PROTODYN_THREADS, or else all that this process may run on."""
    if chosen := os.environ.get("PROTODYN_THREADS"):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise ProtodynError(f"PROTODYN_THREADS is {chosen}; set it to a positive whole number")
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_tasks(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    executor: Executor | None = None,
    processes: bool = False,
    description: str = "",
) -> list[Result]:
    """`function` of each task, in order. The first failure, or Ctrl-C, cancels the rest.

    Without an executor the tasks share a pool of threads, which suits compiled code, or with `processes`
    a pool of processes, which suits pure Python. For processes and executors, all must be picklable.
    """
    if executor is not None and not isinstance(executor, Executor):
        raise ProtodynError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}; "
            "for Dask, pass client.get_executor()"
        )
    if executor is None and getattr(_running, "watch", None):  # the outer call has the cores and the bar
        return [function(task) for task in tasks]
    alone = executor is None and (len(tasks) <= 1 or cores() == 1)
    if executor is None and processes and not alone:
        with in_processes(function, tasks, cores(), description) as results:
            return list(results)
    with _progress(len(tasks), description) as advance:
        watch = _Watch(advance)
        if alone:
            return [_watched(function, task, watch) for task in tasks]
        return _gather(executor or _threads(cores()), function, tasks, watch)


@contextmanager
def in_processes(
    function: Callable[[Task], Result], tasks: Sequence[Task], workers: int, description: str
) -> Iterator[Iterator[Result]]:
    """Yield an iterator over `function` of each task, in order, so that not all need be kept at once."""
    # joblib's workers do not import the user's script, so it needs no __main__ guard.
    from joblib import Parallel, delayed

    def counted(result: Result) -> Result:
        advance(1)
        return result

    calls = (delayed(_alone)(function, task) for task in tasks)
    try:
        with _progress(len(tasks), description) as advance:
            results = map(counted, Parallel(workers, return_as="generator")(calls))
            yield results
            next(results, None)  # joblib stops its workers unless its generator comes to the end
    except BrokenExecutor as error:
        raise ProtodynError(
            "a worker process died, perhaps for lack of memory; set PROTODYN_THREADS=1"
        ) from error


def report(done: float) -> None:
    """From within a long task: this fraction of it is done. Raises if its result is no longer wanted."""
    if watch := getattr(_running, "watch", None):
        if watch.abandoned:
            raise CancelledError
        watch.advance(max(0.0, done - _running.done))
        _running.done = max(done, _running.done)


def slices(total: int, length: int) -> Iterator[tuple[int, int]]:
    """Parts of range(total), with a `report` before each."""
    for start in range(0, total, length):
        report(start / total)
        yield start, min(start + length, total)


def _watched(function: Callable[[Task], Result], task: Task, watch: _Watch) -> Result:
    _running.watch, _running.done = watch, 0.0
    try:
        result = function(task)
        report(1.0)
        return result
    finally:
        _running.watch = None


def _gather(
    executor: Executor, function: Callable[[Task], Result], tasks: Sequence[Task], watch: _Watch
) -> list[Result]:
    futures: list[Future[Result]] = []
    local = isinstance(executor, ThreadPoolExecutor)
    try:
        for task in tasks:
            if local:
                futures.append(executor.submit(_watched, function, task, watch))
            else:
                futures.append(executor.submit(_alone, function, task))
        pending = set(futures)
        while pending:
            finished, pending = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
            for future in finished:
                future.result()
            watch.advance(0 if local else len(finished))
        return [future.result() for future in futures]
    except (BrokenExecutor, CancelledError) as error:
        cause = str(error) or "its tasks were cancelled"
        raise ProtodynError(f"the executor failed: {cause}; check its workers and try again") from error
    finally:
        watch.abandoned = True
        for future in futures:
            future.cancel()


def _alone(function: Callable[[Task], Result], task: Task) -> Result:
    """Run a task in a worker, whose siblings have the other cores."""
    return _watched(function, task, _Watch(lambda tasks: None))


@cache
def _threads(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, thread_name_prefix="protodyn")


if hasattr(os, "register_at_fork"):  # a forked child has the pool but none of its threads
    os.register_at_fork(after_in_child=_threads.cache_clear)


@contextmanager
def _progress(total: int, description: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that moves a bar on the terminal by a number of tasks."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda tasks: None
        return
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    bar: Any = tqdm(total=total, desc=description, delay=QUIET_SECONDS, leave=False, bar_format=layout)
    lock = threading.Lock()

    def advance(tasks: float) -> None:
        with lock:
            bar.update(min(tasks, total - bar.n))

    with bar:
        yield advance
