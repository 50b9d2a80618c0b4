"""The plan of a simulation and its limits. `simulation_runs` carries it out."""

import numbers
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protodyn import ProtodynError
from protodyn.numerics import Floats
from protodyn.numerics.failures import require_no_tie
from protodyn.numerics.setting import Setting
from protodyn.numerics.simulation_rules import DECAY, DRIFT, formulas_of, teaching_of, values_of
from protodyn.numerics.stops import stops_of
from protodyn.numerics.systems import system_of

METHODS = ("reduced", "plain")
MAX_DIM = 10**12  # beyond it, rounding spoils the factor 1 - eta f/N
MAX_STEPS = 10**13  # in all runs together: days of work for a core
MAX_NUMBERS = 250_000_000  # in a result: 2 GB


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

    def steps(self, alpha: Floats) -> NDArray[np.int64]:
        """The whole number of examples nearest to each time."""
        return np.rint(alpha / self.tick).astype(np.int64)

    def generator(self, *stream: int) -> np.random.Generator:
        """Random numbers that depend only on the seed and the numbers of the stream."""
        return np.random.Generator(np.random.SFC64(np.random.SeedSequence(self.seed, spawn_key=stream)))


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


def check(setting: Setting, alpha: Floats, plan: Plan) -> None:
    """Refuse a simulation that is too large or is not defined, before any work."""
    process = setting.process
    _check_size(setting, alpha, plan)
    if not setting.default_start:
        require_no_tie(setting)
    if not system_of(setting).autonomous:
        stops_of(setting, alpha[-1])  # for its check of the priors, variances and rates at every time
    if process.drift != 0 or process.decay != 0:
        _check_ageing(setting, alpha, plan)


def _check_size(setting: Setting, alpha: Floats, plan: Plan) -> None:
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


def _check_ageing(setting: Setting, alpha: Floats, plan: Plan) -> None:
    formulas = formulas_of(setting)
    times = np.maximum(alpha if formulas.switches.scheduled else alpha[:1], plan.tick / 2)
    for values, time in product(values_of(setting, plan.eta), times):
        rate = teaching_of(formulas, values, time).conditions[[DRIFT, DECAY], 0].max()
        if rate * plan.tick > 1:
            raise ProtodynError(
                f"dim={plan.dim} is too small for a drift or decay of {rate:g}, which would erase "
                f"everything in one step; give a dim well above {rate * plan.tick * plan.dim:g}"
            )
