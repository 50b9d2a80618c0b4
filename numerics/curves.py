"""Learning curves to a stated accuracy, for one point or a sweep.

A short run whose lengths stay small, and never shrink far, is accurate once its steps are, with a margin. Any
other run can gather or amplify error, so it is repeated with finer steps until two passes agree.
"""

import math
import numbers
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from protodyn import ProtodynError
from protodyn.numerics import Floats
from protodyn.numerics.compiling import jit
from protodyn.numerics.failures import diagnosis, require_no_tie
from protodyn.numerics.integrator import ALPHA, PEAK, REPORT, SHRUNK, STATUS, STEPS, WRITTEN
from protodyn.numerics.parallel import cores, map_tasks
from protodyn.numerics.runs import Job, Pass, compiled, lanes_for, run
from protodyn.numerics.setting import Setting
from protodyn.numerics.stops import stops_of
from protodyn.numerics.systems import System, system_of

MAX_NUMBERS = 10**9  # in a result: points x times x outputs
_MARGIN = 7  # between the accuracy asked for and the tolerance of a step
_SMALL = 100.0  # the largest coordinate that costs no digits
_TRUSTED = np.full(REPORT, np.inf)  # the most that the report of a run with no second pass may say
_TRUSTED[[STATUS, STEPS, PEAK, SHRUNK]] = 0, 240, _SMALL, 0
_FINER, _FINEST = 30, 1e-15
_HUGE_PAGE = 2**21  # bytes; NumPy asks Linux for such pages from twice this size on
_NO_STOPS = np.empty(0)


class Solution(NamedTuple):
    outputs: Floats  # (point, output, time), in the order of `System.outputs`; NaN after a failure
    failures: dict[int, str]  # by point


def solve(
    setting: Setting, times: Floats, tolerance: float = 1e-8, executor: Executor | None = None
) -> Solution:
    """The outputs at `times`, right to `tolerance` relative to max(1, |value|)."""
    if not (isinstance(tolerance, float | numbers.Real) and 1e-13 <= tolerance <= 1e-2):
        raise ProtodynError(f"tolerance must be a number from 1e-13 to 1e-2, not {tolerance!r}")
    system, points = system_of(setting), len(setting.values)
    shape = (points, len(system.outputs.outputs), len(times))
    if shape[0] * shape[1] * shape[2] > MAX_NUMBERS:
        raise ProtodynError(
            f"{points:,} points x {len(times):,} times x {shape[1]} outputs is past the limit of "
            f"{MAX_NUMBERS:,} numbers; ask for fewer times, or split the sweep"
        )
    if not setting.default_start:
        require_no_tie(setting)
    if system.autonomous:
        job = Job(setting, times, _NO_STOPS, np.zeros((points, 2), np.int64))
    else:
        job = Job(setting, times, *stops_of(setting, times[-1]))

    lanes = lanes_for(system, points)
    outputs = on_huge_pages(shape) if lanes > 1 else np.empty(shape)
    if points == 1 and executor is None:
        return _solve_part(job, float(tolerance), lanes, slice(0, 1), outputs)
    workers = cores() if executor is None else 8
    size = max(1, min(-(-points // workers), 2048) if lanes > 1 else min(points // (4 * workers), 16))
    parts = [slice(first, min(first + size, points)) for first in range(0, points, size)]
    if executor is None or isinstance(executor, ThreadPoolExecutor):
        compiled(system, lanes)
        work = partial(_solve_part, job, float(tolerance), lanes, outputs=outputs)
        solved = map_tasks(work, parts, executor=executor, description="curves")
    else:
        jobs = [replace(job, setting=setting.part(part), spans=job.spans[part]) for part in parts]
        work = partial(_solve_part, tolerance=float(tolerance), lanes=lanes, part=slice(0, None))
        solved = map_tasks(work, jobs, executor=executor, description="curves")
        for part, solution in zip(parts, solved, strict=True):
            outputs[part] = solution.outputs
    failures = {p.start + i: why for p, s in zip(parts, solved, strict=True) for i, why in s.failures.items()}
    return Solution(outputs, failures)


def on_huge_pages(shape: tuple[int, ...]) -> Floats:
    """An empty array that fills whole huge pages. Its ends would otherwise cost hundreds of page faults."""
    pool = np.empty(math.prod(shape) + 2 * _HUGE_PAGE // 8)
    return pool[-pool.ctypes.data % _HUGE_PAGE // 8 :][: math.prod(shape)].reshape(shape)


def _solve_part(
    job: Job, tolerance: float, lanes: int, part: slice, outputs: Floats | None = None
) -> Solution:
    """Some consecutive points, written into their rows of `outputs`. Failures count from the first."""
    setting = job.setting
    system = system_of(setting)
    # Twins part from a near tie, which amplifies error, so their first pass only serves to check the second.
    step = tolerance if setting.process.twins else tolerance / _MARGIN
    done = run(job, system, part, step, lanes, None if outputs is None else outputs[part])
    doubtful = done.report > _TRUSTED
    if not (setting.process.twins or doubtful.any()):
        return Solution(done.results, {})

    rows = np.flatnonzero(doubtful.any(axis=1) | bool(setting.process.twins))
    anchors = _anchors(system, done, rows)
    failures: dict[int, str] = {}
    for anchor in np.unique(anchors):
        chosen = rows[anchors == anchor]
        other = system_of(setting, int(anchor))
        failures |= _confirm(job, other, part.start, chosen, done.results, tolerance, step, lanes)
    return Solution(done.results, failures)


def _anchors(system: System, done: Pass, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """The first prototype, unless it grows so much longer than another that the other loses digits."""
    K, M = system.process.K, system.process.M
    if not system.process.attracts:
        return np.zeros_like(rows)
    squares = done.results[rows[:, None], K * M + (K + 1) * np.arange(K)]
    # A length that is lost in the rounding of the first prototype's counts as short.
    excess = squares[:, :1] / np.maximum(1, np.abs(squares) - 1e-6 * squares[:, :1])
    excess = np.nan_to_num(excess).max(axis=2)
    return np.where(excess.max(axis=1) > _SMALL, excess.argmax(axis=1), 0)


def _confirm(
    job: Job,
    system: System,
    first: int,
    rows: NDArray[np.intp],
    results: Floats,
    tolerance: float,
    step: float,
    lanes: int,
) -> dict[int, str]:
    """Improve these rows of `results`, made at the tolerance `step`, until a finer pass leaves them be."""
    failures = {}
    while len(rows):
        # A finer pass is up to 30 times nearer the truth than to the last, but often much less.
        allowed, step = max(tolerance, 2 * step), max(step / _FINER, _FINEST)
        finer = run(job, system, first + rows, step, lanes)
        change = np.zeros((len(rows), len(job.times)))
        _adopt(finer.results, rows, results, change)
        unsure, spoilt = change > allowed, ~(change <= allowed)
        hopeless = (finer.report[:, STATUS] > 0) & np.isinf(finer.report[:, STEPS])  # LSODA failed too
        again = unsure.any(axis=1) & ~hopeless & (step > _FINEST)
        for i in np.flatnonzero(~again & spoilt.any(axis=1)):
            report, values = finer.report[i], job.setting.values[first + rows[i]]
            at = int(spoilt[i].argmax())
            results[rows[i], :, at:] = np.nan
            if unsure[i, at] and not report[STATUS]:
                most = change[i].max(where=np.isfinite(change[i]), initial=0)
                failures[int(rows[i])] = (
                    f"from alpha = {job.times[at]:.6g} this curve is too sensitive to confirm "
                    f"(two passes differ by up to {most:.1g}); "
                    "pass a looser tolerance, or end it earlier"
                )
            else:
                alpha = report[ALPHA] if report[STATUS] or at >= report[WRITTEN] else job.times[at]
                failures[int(rows[i])] = diagnosis(system, values, report[STATUS], alpha, finer.states[i])
        rows = rows[again]
    return failures


@jit
def _adopt(finer: Floats, rows: NDArray[np.intp], results: Floats, change: Floats) -> None:
    """Copy a finer pass into its rows, and raise change[row, time] to the most that any output moves.

    That is infinite where only the old pass has failed, and NaN where the finer one has.
    """
    for i in range(len(rows)):
        for output in range(finer.shape[1]):
            new, old, most = finer[i, output], results[rows[i], output], change[i]
            for time in range(len(new)):
                moved = abs(new[time] - old[time]) / max(1.0, abs(new[time]))
                moved = math.nan if not math.isfinite(new[time]) else math.inf if math.isnan(moved) else moved
                most[time] = moved if (moved > most[time]) | math.isnan(moved) else most[time]
                old[time] = new[time]
