"""Check a simulation, cut it into tasks whose random numbers depend only on the seed, and run them."""

import numbers
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from protodyn import ProtodynError
from protodyn.numerics import simulation_plain as plain
from protodyn.numerics import simulation_reduced as reduced
from protodyn.numerics.failures import require_no_tie
from protodyn.numerics.parallel import map_tasks, report
from protodyn.numerics.setting import Setting
from protodyn.numerics.simulation_reduced import Array
from protodyn.numerics.simulation_rules import (
    ALPHA,
    DECAY,
    DRIFT,
    FIELDS,
    LANES,
    SOURCES,
    Formulas,
    compiled,
    formulas_of,
    score_of,
)
from protodyn.numerics.stops import stops_of
from protodyn.theory.language import eta

METHODS = ("reduced", "plain")
MAX_DIM = 10**12  # beyond it, rounding spoils the factor 1 - eta f/N
MAX_STEPS = 10**13  # in all runs together: days of work for a core
MAX_NUMBERS = 250_000_000  # in a result: 2 GB
TEST_EXAMPLES = 100_000  # of each source, shared among the runs, where an error is sampled
_OVERFLOW = 1e150  # of an overlap, so that its square, in a variance, is finite too
_SLICE = 3_000_000  # roughly how many random numbers are drawn between two looks at Ctrl-C


@dataclass(frozen=True)
class Plan:
    """How to simulate. `eta` is given only for small rates, where it is no parameter of the theory."""

    dim: int
    runs: int
    seed: int
    method: str = "reduced"
    eta: float | None = None

    @property
    def tick(self) -> float:
        """The time that one example takes."""
        return (self.eta or 1.0) / self.dim

    def steps(self, alpha: Array) -> NDArray[np.int64]:
        """The whole number of examples nearest to each time."""
        return np.rint(alpha / self.tick).astype(np.int64)


def plan_for(dim: Any, runs: Any, seed: Any, method: Any, small_rate: bool, rate: Any) -> Plan:
    """The checked plan. Without a seed one is drawn, so that any result can be repeated."""
    if method not in METHODS:
        raise ProtodynError(f"method must be {' or '.join(METHODS)}, not {method!r}")
    if seed is None:
        seed = np.random.default_rng().integers(2**32)
    if small_rate and not (_is_number(rate) and 0 < rate < np.inf):
        raise ProtodynError(
            "no simulation can take eta to 0; give it one small positive eta, such as eta=0.01"
        )
    counts = _whole(dim, "dim", 1), _whole(runs, "runs", 1), _whole(seed, "seed", 0)
    if counts[0] > MAX_DIM:
        raise ProtodynError(f"dim is {dim}; the limit is {MAX_DIM:.0e}")
    return Plan(*counts, method, None if rate is None else float(rate))


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _whole(value: Any, name: str, least: int) -> int:
    if not (_is_number(value) and least <= value < np.inf and value == int(value)):
        kind = "a positive whole number" if least else "a whole number, zero or more"
        raise ProtodynError(f"{name} must be {kind}, not {value!r}")
    return int(value)


class Outcome(NamedTuple):
    """The axes are points, runs and, for the overlaps, time."""

    R: Array
    Q: Array
    w: Array | None  # the last vectors, from the plain method
    B: Array | None
    failures: dict[int, str]  # by point


@dataclass(frozen=True)
class _Block:
    """Some runs of one point of a sweep."""

    formulas: Formulas
    plan: Plan
    first: int  # the number of its first run
    runs: int
    steps: NDArray[np.int64]
    values: Array
    basis: Array
    start: Array
    drifts: bool
    place: Array | None  # for its overlaps, if it shares the caller's memory


def simulate(setting: Setting, alpha: Array, plan: Plan, executor: Executor | None = None) -> Outcome:
    """Every run of every point. From where a run overflows, its overlaps are NaN."""
    process, points = setting.process, len(setting.values)
    K, M, drifts = process.K, process.M, process.drift != 0
    _check_size(setting, alpha, plan)
    if not setting.default_start:
        require_no_tie(setting)
    if setting.schedules or process.uses_alpha:
        stops_of(setting, alpha[-1])  # for its check of the priors, variances and rates at every time
    formulas = formulas_of(process, *_symbols(setting))
    values, steps = _values(setting, plan), plan.steps(alpha)
    firsts = range(0, plan.runs, _block_size(plan, int(steps[-1])))
    blocks, overlaps = [], np.zeros((points, plan.runs, len(alpha), K * (M + K)))
    for point in range(points):
        _check_ageing(setting, formulas, values[point], plan, alpha)
        basis = reduced.basis_of(setting.T[point])
        start = reduced.coordinates(setting.R0[point], setting.Q0[point], basis)
        for first, last in pairwise([*firsts, plan.runs]):
            place = overlaps[point, first:last] if executor is None else None
            blocks.append(
                _Block(formulas, plan, first, last - first, steps, values[point], basis, start, drifts, place)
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


def _mark_failures(overlaps: Array, alpha: Array) -> dict[int, str]:
    """Set each run to NaN from where it leaves the range of numbers, and say where that is."""
    if overlaps.max() < _OVERFLOW:
        return {}
    spoilt = np.logical_or.accumulate(~(overlaps < _OVERFLOW).all(axis=-1), axis=-1)
    overlaps[spoilt] = np.nan
    return {
        int(
            point
        ): f"{spoilt[point, :, -1].sum()} of {spoilt.shape[1]} runs overflow or meet a value where the "
        f"rule is undefined, the first by alpha = {alpha[spoilt[point].any(axis=0).argmax()]:.6g}; "
        "end earlier, lower eta or raise dim"
        for point in np.flatnonzero(spoilt.any(axis=(1, 2)))
    }


def _symbols(setting: Setting) -> tuple[Any, Any]:
    """The numeric parameters, with the eta of small rates last, and the schedules."""
    extra = (eta,) if setting.process.small_rate else ()
    return (*setting.symbols, *extra), tuple(setting.schedules.items())


def _values(setting: Setting, plan: Plan) -> Array:
    return np.pad(setting.values, ((0, 0), (0, 1)), constant_values=plan.eta or 0.0)


def _check_size(setting: Setting, alpha: Array, plan: Plan) -> None:
    process, runs = setting.process, len(setting.values) * plan.runs
    K, M = process.K, process.M
    least = K + M + M * (process.drift != 0)
    if plan.dim < least:
        needs = f"{K} learning vectors and {M} {'drifting' if process.drift != 0 else 'fixed'} ones"
        raise ProtodynError(f"dim={plan.dim} is too small for {needs}; give dim={least} or more")
    numbers = runs * (len(alpha) * K * (K + M) + (plan.method == "plain") * plan.dim * (K + M))
    if numbers > MAX_NUMBERS:
        raise ProtodynError(
            f"the result would hold {numbers:,} numbers, and the limit is {MAX_NUMBERS:,}; "
            f"ask for fewer runs, times or points{', or use the reduced method' * (plan.method == 'plain')}"
        )
    steps = float(alpha[-1]) / plan.tick
    if runs * steps > MAX_STEPS:
        raise ProtodynError(
            f"that is {runs * steps:.1e} training steps, and the limit is {MAX_STEPS:.0e}; "
            "lower dim, runs or alpha"
        )
    if 0 < steps <= 0.5:
        raise ProtodynError(f"at dim={plan.dim}, alpha={alpha[-1]:g} is less than one example; raise either")


def _inputs(values: Array, K: int, M: int) -> Array:
    return np.concatenate([np.zeros(FIELDS + (K + 1) * (K + M)), values]).repeat(LANES).reshape(-1, LANES)


def _conditions(formulas: Formulas, inputs: Array, M: int, alpha: float) -> Array:
    refresh, conditions = (
        compiled(formulas.conditions),
        np.zeros((SOURCES + len(formulas.rule_of) * (2 + M), LANES)),
    )
    inputs[ALPHA] = alpha
    refresh(*(array.ctypes.data_as(refresh.argtypes[0]) for array in (inputs, conditions)), 1)
    return conditions


def _check_ageing(setting: Setting, formulas: Formulas, values: Array, plan: Plan, alpha: Array) -> None:
    process = setting.process
    if process.drift == process.decay == 0:
        return
    inputs = _inputs(values, process.K, process.M)
    for time in alpha if formulas.scheduled else alpha[:1]:
        rate = _conditions(formulas, inputs, process.M, max(time, plan.tick / 2))[[DRIFT, DECAY], 0].max()
        if rate * plan.tick > 1:
            raise ProtodynError(
                f"dim={plan.dim} is too small for a drift or decay of {rate:g}, which would erase "
                f"everything in one step; give a dim well above {rate * plan.tick * plan.dim:g}"
            )


def _block_size(plan: Plan, steps: int) -> int:
    """Full lanes are quickest, but past about 0.2 s a task it pays to make tasks for more cores."""
    if steps * _draws(plan) * LANES <= 20 * _SLICE:
        return LANES
    return 1 if plan.method == "plain" else min(LANES, 1 << max(2, plan.runs.bit_length() - 3))


def _draws(plan: Plan) -> int:
    return plan.dim if plan.method == "plain" else 8


def _generator(seed: int, *stream: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=stream)))


def _slices(total: int, length: int) -> Iterator[tuple[int, int]]:
    """Parts of range(total), with a report of progress before each."""
    for start in range(0, total, length):
        report(start / total)
        yield start, min(start + length, total)


def _train(block: _Block) -> tuple[Array, Array]:
    formulas, plan, steps, basis = block.formulas, block.plan, block.steps, block.basis
    K, M = len(block.start), len(basis)
    rng, start = _generator(plan.seed, block.first), np.tile(block.start, (block.runs, 1, 1))
    if plan.method == "plain":
        train, state = plain.train, (plain.runs_from(start, plan.dim), basis)
    else:
        train, state = reduced.train, (reduced.batch_of(rng, start, basis), block.drifts or None)  # type: ignore[assignment]
    fixed = (
        rng,
        compiled(formulas.rule),
        compiled(formulas.conditions),
        np.array(formulas.rule_of, np.uint32),
        (formulas.attracts, formulas.scheduled, formulas.noisy, formulas.watchful),
        _inputs(block.values, K, M),
        np.zeros((SOURCES + len(formulas.rule_of) * (2 + M), LANES)),
        np.zeros(((1 + max(formulas.rule_of)) * K, LANES)),
        plan.dim,
        plan.tick,
    )
    overlaps = np.zeros((block.runs, len(steps), K * (M + K))) if block.place is None else block.place
    for span in _slices(int(steps[-1]), 1 + _SLICE // (block.runs * _draws(plan) * (1 + K // 4) ** 2)):
        train(*fixed, (*span, int(steps.searchsorted(span[0], "right"))), steps, overlaps, *state)
    if plan.method == "reduced":
        return overlaps, np.empty(0)
    return overlaps, np.concatenate([state[0][:, :K], basis @ state[0][:, K:]], axis=1)


def sampled_measure(setting: Setting, name: str, alpha: Array, plan: Plan, R: Array, Q: Array) -> Array:
    """An unbiased estimate of a measure from test examples, for models that the theory cannot average.

    The axes of R and Q are points, runs and time.
    """
    process, symbols = setting.process, _symbols(setting)
    formulas, score = formulas_of(process, *symbols), compiled(score_of(process, *symbols, name))
    values, examples = _values(setting, plan), max(200, TEST_EXAMPLES // plan.runs)
    totals = np.zeros(R.shape[:3])

    def sample(task: tuple[int, int]) -> None:
        point, time = task
        basis, inputs = reduced.basis_of(setting.T[point]), _inputs(values[point], process.K, process.M)
        rng, conditions = (
            _generator(plan.seed, time, 0),
            _conditions(formulas, inputs, process.M, alpha[time]),
        )
        terms = np.zeros((len(process.sources), LANES))
        for first, last in _slices(plan.runs, LANES):
            runs = point, slice(first, last), time
            batch = reduced.batch_of(rng, reduced.coordinates(R[runs], Q[runs], basis), basis)
            sums = np.zeros(last - first)
            reduced.sample_score(rng, score, conditions, inputs, terms, batch, examples, sums)
            totals[runs] = sums

    map_tasks(sample, list(np.ndindex(len(R), len(alpha))), description=f"sampling the {name}")
    return np.where(np.isnan(R[..., 0, 0]), np.nan, totals)
