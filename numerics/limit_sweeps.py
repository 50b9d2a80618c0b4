"""Work that is mostly Python, at each point of a sweep."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import TypeVar

import numpy as np

from protodyn import ProtodynError
from protodyn.numerics.failures import require_no_tie
from protodyn.numerics.limit_charts import Chart
from protodyn.numerics.parallel import cores, map_tasks
from protodyn.numerics.setting import Setting

Result = TypeVar("Result")

MAX_POINTS = 100_000
_WORKERS_START = 3.0  # seconds that other processes need to load and compile


def each_point(
    work: Callable[[Chart], Result], setting: Setting, executor: Executor | None, description: str
) -> list[Result | str]:
    """`work` at each point, or why it failed there. Other processes join in once that would pay."""
    points = len(setting.values)
    if points > MAX_POINTS:
        raise ProtodynError(
            f"this sweep has {points:,} points; the limit for {description} is {MAX_POINTS:,}"
        )
    if not setting.default_start:
        require_no_tie(setting)
    # A list would be turned into an array anew at every point.
    arrays = {name: np.asarray(x) for name, x in setting.arguments.items() if isinstance(x, list | tuple)}
    task = partial(_some_points, work, replace(setting, arguments={**setting.arguments, **arrays}))
    results: list[Result | str] = []
    if executor is None:
        results += task(range(1))
        began = perf_counter()  # the first point pays for compiling, so it says nothing of the rest
        while (done := len(results)) < points:
            if done > 1 and (perf_counter() - began) / (done - 1) * (points - done) > 2 * _WORKERS_START:
                break
            results += task(range(done, done + 1))
    size = max(1, (points - len(results)) // (8 * cores()))
    parts = [range(first, min(first + size, points)) for first in range(len(results), points, size)]
    found = map_tasks(task, parts, executor=executor, processes=True, description=description)
    return results + [result for part in found for result in part]


def _some_points(work: Callable[[Chart], Result], setting: Setting, points: range) -> list[Result | str]:
    results: list[Result | str] = []
    for point in points:
        try:
            with np.errstate(all="ignore"):
                results.append(work(Chart(setting, point)))
        except ProtodynError as error:
            results.append(str(error))
        except (ArithmeticError, np.linalg.LinAlgError):
            results.append("the equations are singular where this run ends; follow it with curve instead")
    return results
