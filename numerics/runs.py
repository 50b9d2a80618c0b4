"""One pass over some points at one step tolerance: the compiled integrator, then LSODA where it gives up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from protodyn.numerics import Floats
from protodyn.numerics.flows import Flow
from protodyn.numerics.integrator import ALPHA, PEAK, REPORT, STATUS, STEPS, STIFF, WRITTEN, integrator
from protodyn.numerics.kernels import address, address_of, evaluate, evaluate_at, unrolls
from protodyn.numerics.lanes import LANES, TIMES, hoisted, widened
from protodyn.numerics.precision import exclusively
from protodyn.numerics.programs import Program
from protodyn.numerics.setting import Setting
from protodyn.numerics.starts import default_start
from protodyn.numerics.stiff import follow
from protodyn.numerics.symmetry import subspaces
from protodyn.numerics.systems import System

_FEWEST_FOR_LANES = 200  # points; for fewer, compiling the wide programs takes longer than it ever saves


@dataclass(frozen=True)
class Job:
    """What every pass over a setting shares."""

    setting: Setting
    times: Floats
    stops: Floats
    spans: NDArray[np.int64]


class Pass(NamedTuple):
    results: Floats  # (point, output, time)
    report: Floats  # (point, the integrator's columns)
    states: Floats  # the last reached


def lanes_for(system: System, points: int) -> int:
    return LANES if points >= _FEWEST_FOR_LANES and unrolls(system.rates) and unrolls(system.outputs) else 1


class Compiled(NamedTuple):
    integrate: Callable[..., None]  # the integrator, given the programs
    constants: Program | None  # what wide programs take in place of the parameters


@lru_cache(maxsize=256)
def compiled(system: System, lanes: int) -> Compiled:
    programs = (system.rates, system.scales, system.outputs)
    if lanes == 1:
        return Compiled(partial(integrator(1), *map(address, programs), len(system.outputs.outputs)), None)
    constants, rewritten = hoisted(programs)
    sources, rows = zip(*map(widened, rewritten, (lanes, lanes, TIMES)), strict=True)
    return Compiled(partial(integrator(lanes), *map(address_of, sources), max(rows)), constants)


def run(
    job: Job,
    system: System,
    points: slice | NDArray[np.intp],
    tolerance: float,
    lanes: int,
    results: Floats | None = None,
) -> Pass:
    """Integrate these points of the job, into `results` if given."""
    setting, times = job.setting, job.times
    values, spans = setting.values[points], job.spans[points]
    if setting.default_start and setting.process.attracts:
        states = _default_state(system).repeat(len(values), axis=0)
    else:
        states = np.ascontiguousarray(
            system.frame.enter(setting.R0[points], setting.Q0[points], setting.T[points])
        )
    if results is None:
        results = np.empty((len(values), len(system.outputs.outputs), len(times)))
    report = np.empty((len(values), REPORT))
    done = Pass(results, report, states)

    symmetric = {} if setting.default_start else subspaces(system, setting, points)
    if len(symmetric) < len(values):
        starts = states[list(symmetric)] if symmetric else None
        integrate, constants = compiled(system, lanes)
        given = evaluate(constants, np.insert(values, 0, 0.0, axis=1)) if constants else values
        integrate(states, given, times, job.stops, spans, tolerance, results, report)
        if symmetric:
            states[list(symmetric)] = starts
    for i in symmetric:
        results[i], report[i] = np.nan, 0
        report[i, STATUS] = STIFF
    if not report[:, STATUS].any():
        return done

    for i in np.flatnonzero(report[:, STATUS] == STIFF).tolist():
        first, stops = int(report[i, WRITTEN]), job.stops[slice(*spans[i])]
        space = symmetric.get(i)
        with exclusively():
            status, alpha, states[i], found = follow(
                Flow(system, values[i], space),
                report[i, ALPHA],
                states[i],
                times[first:],
                list(stops),
                tolerance,
            )
        span = slice(first, first + len(found))
        results[i, :, span] = evaluate_at(system.outputs, times[span], found, values[i]).T
        if space:
            results[i, : len(space.copies)] = results[i, space.copies]
        report[i, [STATUS, ALPHA, STEPS, WRITTEN]] = status, alpha, np.inf, span.stop
        report[i, PEAK] = np.abs(found).max(initial=report[i, PEAK])
    return done


@lru_cache(maxsize=256)
def _default_state(system: System) -> Floats:
    return system.frame.enter(*default_start(system.process), np.eye(system.process.M))[None]
