"""The errors of simulated runs: exact, or from test examples where the theory cannot average the model.

The axes of R and Q are points, runs and time.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from protodyn import ProtodynError
from protodyn.numerics import Floats
from protodyn.numerics.measures import measure
from protodyn.numerics.parallel import map_tasks, slices
from protodyn.numerics.setting import Setting
from protodyn.numerics.simulation import Plan
from protodyn.numerics.simulation_rules import (
    LANES,
    SOURCES,
    Formula,
    formulas_of,
    score_of,
    teaching_of,
    values_of,
)
from protodyn.numerics.simulation_span import (
    basis_of,
    batch_of,
    coordinates,
    draw,
    lean,
    see_example,
    take_source,
)

TEST_EXAMPLES = 100_000  # of each source, shared among the runs
LEAST_GAP = 1e-6  # over the length of a prototype; overlaps of 16 digits then hold 4 of its square
_ROWS = 20_000  # states measured at a time, so that the copies made of them stay in the processor's cache


def measure_runs(setting: Setting, name: str, alpha: Floats, plan: Plan, R: Floats, Q: Floats) -> Floats:
    """A measure of each run at each time."""
    try:
        return _exact(setting, name, alpha, R, Q)
    except ProtodynError:
        if name not in setting.process.measures:
            raise
    return _sampled(setting, name, alpha, plan, R, Q)


def lost_gaps(setting: Setting, Q: Floats) -> NDArray[np.bool_]:
    """Where prototypes of different labels have come so close that rounding would place their border.

    Those that start as one and stay so have an error of 1/2 by convention.
    """
    labels, lost = setting.process.model.get("prototypes", ()), np.zeros(Q.shape[:3], bool)
    for k, l in setting.process.space.pairs if labels else ():
        if labels[k] != labels[l]:
            gap, start = (X[..., k, k] + X[..., l, l] - 2 * X[..., k, l] for X in (Q, setting.Q0))
            moved = np.logical_or.accumulate(gap != start[:, None, None], axis=-1)
            lost |= moved & (gap < LEAST_GAP**2 * Q[..., k, k])
    return lost


def _exact(setting: Setting, name: str, alpha: Floats, R: Floats, Q: Floats) -> Floats:
    found = np.empty(R.shape[:3])
    for first, last in slices(R.shape[1], 1 + _ROWS // (len(R) * len(alpha))):
        swept = (X[:, first:last].reshape(*setting.shape, -1, *X.shape[2:]) for X in (R, Q))
        found[:, first:last] = measure(setting, name, alpha, *swept).reshape(len(R), -1, len(alpha))
    return found


def _sampled(setting: Setting, name: str, alpha: Floats, plan: Plan, R: Floats, Q: Floats) -> Floats:
    formulas, score, values = formulas_of(setting), score_of(setting, name), values_of(setting, plan.eta)
    totals, examples = np.zeros(R.shape[:3]), max(200, TEST_EXAMPLES // plan.runs)

    def sample(task: tuple[int, int]) -> None:
        point, time = task
        rng, basis = plan.generator(time, 0), basis_of(setting.T[point])
        teaching = teaching_of(formulas, values[point], alpha[time])
        terms = np.zeros((len(formulas.rule_of), LANES))
        for first, last in slices(plan.runs, LANES):
            runs, sums = (point, slice(first, last), time), np.zeros(last - first)
            batch = batch_of(rng, coordinates(R[runs], Q[runs], basis), basis)
            _add_scores(rng, score, teaching.conditions, teaching.inputs, terms, batch, examples, sums)
            totals[runs] = sums

    map_tasks(sample, list(np.ndindex(len(R), len(alpha))), description=f"sampling the {name}")
    return np.where(np.isnan(R[..., 0, 0]), np.nan, totals)


@lean
def _add_scores(
    rng: np.random.Generator,
    score: Formula,
    conditions: Floats,
    inputs: Floats,
    terms: Floats,
    batches: Any,
    examples: int,
    totals: Floats,
) -> None:
    """Add to `totals` a measure of each run, from this many test examples of each source."""
    batch = batches[0]
    runs, M = len(totals), len(batch.basis)
    for source in range(len(terms)):
        take_source(batch, runs, conditions[SOURCES + source * (2 + M) + 1 :], 0, 0.0)
        for _ in range(examples):
            draw(rng, batch, runs, batch.w.shape[1])
            see_example(batch, runs, inputs)
            score(inputs.ctypes, terms.ctypes, runs)
            for run in range(runs):
                totals[run] += terms[source, run] / examples
