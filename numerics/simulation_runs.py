"""Cut a simulation into tasks whose random numbers depend only on the seed, and run them."""

from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from protodyn.numerics import Floats, simulation_plain, simulation_reduced
from protodyn.numerics.parallel import map_tasks, slices
from protodyn.numerics.setting import Setting
from protodyn.numerics.simulation import Plan, check
from protodyn.numerics.simulation_rules import LANES, Formulas, Stretch, formulas_of, teaching_of, values_of
from protodyn.numerics.simulation_span import basis_of, batch_of, coordinates

_OVERFLOW = 1e150  # of an overlap, so that its square, in a variance, is finite too
_SLICE = 3_000_000  # roughly how many random numbers are drawn between two looks at Ctrl-C


class Outcome(NamedTuple):
    """The axes are points, runs and, for the overlaps, time."""

    R: Floats
    Q: Floats
    w: Floats | None  # the last vectors, from the plain method
    B: Floats | None
    failures: dict[int, str]  # by point


@dataclass(frozen=True)
class _Block:
    """Some runs of one point of a sweep."""

    formulas: Formulas
    plan: Plan
    first: int  # the number of its first run
    runs: int
    steps: NDArray[np.int64]
    values: Floats
    basis: Floats
    start: Floats
    drifts: bool
    place: Floats | None  # for its overlaps, if it shares the caller's memory


def simulate(setting: Setting, alpha: Floats, plan: Plan, executor: Executor | None = None) -> Outcome:
    """Every run of every point. From where a run overflows, its overlaps are NaN."""
    check(setting, alpha, plan)
    process, points = setting.process, len(setting.values)
    K, M, drifts = process.K, process.M, process.drift != 0
    formulas, steps = formulas_of(setting), plan.steps(alpha)
    firsts = range(0, plan.runs, _block_size(plan, int(steps[-1])))
    blocks, overlaps = [], np.zeros((points, plan.runs, len(alpha), K * (M + K)))
    for point, values in enumerate(values_of(setting, plan.eta)):
        basis = basis_of(setting.T[point])
        start = coordinates(setting.R0[point], setting.Q0[point], basis)
        for first, last in pairwise([*firsts, plan.runs]):
            place = overlaps[point, first:last] if executor is None else None
            blocks.append(
                _Block(formulas, plan, first, last - first, steps, values, basis, start, drifts, place)
            )
    results = map_tasks(_train, blocks, executor=executor, description="simulating")
    if executor is not None:
        np.concatenate([noted for noted, _ in results], out=overlaps.reshape(-1, *overlaps.shape[2:]))
    failures = _mark_failures(overlaps, alpha)
    R = overlaps[..., : K * M].reshape(points, plan.runs, -1, K, M)
    Q = overlaps[..., K * M :].reshape(points, plan.runs, -1, K, K)
    R[:, :, steps == 0], Q[:, :, steps == 0] = setting.R0[:, None, None], setting.Q0[:, None, None]
    if plan.method == "reduced":
        return Outcome(R, Q, None, None, failures)
    vectors = np.concatenate([vectors for _, vectors in results]).reshape(points, plan.runs, K + M, plan.dim)
    return Outcome(R, Q, vectors[:, :, :K], vectors[:, :, K:], failures)


def _mark_failures(overlaps: Floats, alpha: Floats) -> dict[int, str]:
    """Set each run to NaN from where it leaves the range of numbers, and say where that is."""
    if overlaps.max() < _OVERFLOW:
        return {}
    spoilt = np.logical_or.accumulate(~(overlaps < _OVERFLOW).all(axis=-1), axis=-1)
    overlaps[spoilt] = np.nan
    return {
        point: f"{runs[:, -1].sum()} of {len(runs)} runs overflow or meet a value where the rule is "
        f"undefined, the first by alpha = {alpha[runs.any(axis=0).argmax()]:.6g}; "
        "end earlier, lower eta or raise dim"
        for point, runs in enumerate(spoilt)
        if runs.any()
    }


def _block_size(plan: Plan, steps: int) -> int:
    """Full lanes are quickest, but past about 0.2 s a task it pays to make tasks for more cores."""
    if steps * _draws(plan) * LANES <= 20 * _SLICE:
        return LANES
    return 1 if plan.method == "plain" else min(LANES, 1 << max(2, plan.runs.bit_length() - 3))


def _draws(plan: Plan) -> int:
    return plan.dim if plan.method == "plain" else 8


def _train(block: _Block) -> tuple[Floats, Floats]:
    """The overlaps of a block, and from the plain method its last vectors."""
    plan, steps, basis = block.plan, block.steps, block.basis
    K, M = block.formulas.K, block.formulas.M
    rng, teaching = plan.generator(block.first), teaching_of(block.formulas, block.values)
    start = np.tile(block.start, (block.runs, 1, 1))
    overlaps = np.zeros((block.runs, len(steps), K * (M + K))) if block.place is None else block.place
    length = 1 + _SLICE // (block.runs * _draws(plan) * (1 + K // 4) ** 2)
    stretches = (
        Stretch(plan.dim, plan.tick, first, last, steps, overlaps, int(steps.searchsorted(first, "right")))
        for first, last in slices(int(steps[-1]), length)
    )
    if plan.method == "reduced":
        batch = batch_of(rng, start, basis)
        for stretch in stretches:
            simulation_reduced.train(rng, teaching, stretch, batch, block.drifts or None)
        return overlaps, np.empty(0)
    units = simulation_plain.runs_from(start, plan.dim)
    for stretch in stretches:
        simulation_plain.train(rng, teaching, stretch, units, basis)
    return overlaps, np.concatenate([units[:, :K], basis @ units[:, K:]], axis=1)
