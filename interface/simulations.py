"""The runs of a simulation, their statistics, and their agreement with the theory."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from protodyn import ProtodynError, records
from protodyn.curves import Curve, curve_of
from protodyn.numerics import Floats, agreement
from protodyn.numerics.setting import Setting, output_times
from protodyn.numerics.simulation import Plan
from protodyn.numerics.simulation_measures import LEAST_GAP, lost_gaps, measure_runs
from protodyn.numerics.simulation_runs import simulate

MIN_RUNS = 10  # for a test of agreement
_COMPARED_TIMES = 20


@dataclass(frozen=True)
class Agreement:
    """The verdict of `Simulation.agreement`, which is true or false, and its worst comparison."""

    agrees: bool
    deviation: float  # in standard errors, beyond the bias of finite N
    threshold: float
    quantity: str
    alpha: float
    where: str  # the point of a sweep
    twins: bool  # whether the rule treats some units alike

    def __bool__(self) -> bool:
        return self.agrees

    def __str__(self) -> str:
        hint = (
            ". Units that start almost alike part sooner in a simulation, where noise of order 1/sqrt(N) "
            "pushes them; to compare, give an R0 that sets them apart"
        )
        return (
            f"theory and simulation {'agree' if self.agrees else 'disagree'}: allowing for bias, the "
            f"largest deviation is {self.deviation:.1f} standard errors ({self.quantity} at alpha = "
            f"{self.alpha:g}{self.where}), and noise explains up to {self.threshold:.1f}"
        ) + hint * (self.twins and not self.agrees)


class Simulation(Curve):
    """A curve for every run: the axes are the sweep's, then runs, then time.

    `mean` and `standard_error` are curves without the axis of runs. The plain method also gives the last
    vectors, `w` (..., runs, K, N) and `B` (..., runs, M, N).
    """

    failures: dict[tuple[int, ...], str]

    def __init__(self, setting: Setting, alpha: Floats, plan: Plan, executor: Executor | None = None) -> None:
        self.setting, self.alpha, self.plan = setting, alpha, plan
        self.dim, self.runs, self.seed = plan.dim, plan.runs, plan.seed
        outcome = simulate(setting, alpha, plan, executor)
        self.steps = plan.steps(alpha)  # how many examples each time stands for
        self.R, self.Q = self._swept(outcome.R), self._swept(outcome.Q)
        self.w, self.B = (None if x is None else self._swept(x) for x in (outcome.w, outcome.B))
        self.failures = records.report_failures(setting, outcome.failures)

    def _swept(self, values: Floats) -> Floats:
        return values.reshape(*self.setting.shape, *values.shape[1:])

    @cached_property
    def error(self) -> Floats:  # type: ignore[override]
        """The generalization error of each run's vectors."""
        return self._measure("error")

    @cached_property
    def class_errors(self) -> Floats | None:  # type: ignore[override]
        if not self.setting.process.attracts:
            return None
        return np.stack([self._measure("error_plus"), self._measure("error_minus")], axis=-1)

    @cached_property
    def quantization_error(self) -> Floats:
        return self._measure("quantization_error")

    def _measure(self, name: str) -> Floats:
        R, Q = (x.reshape(-1, *x.shape[-4:]) for x in (self.R, self.Q))
        values = measure_runs(self.setting, name, self.alpha, self.plan, R, Q)
        if name != "quantization_error":
            values[self._unresolved] = np.nan
        return self._swept(values)

    @cached_property
    def _unresolved(self) -> Any:
        """Where the overlaps are right but no longer determine the error."""
        lost = lost_gaps(self.setting, self.Q.reshape(-1, *self.Q.shape[-4:]))
        causes = {
            point: f"by alpha = {self.alpha[runs.any(axis=0).argmax()]:.6g} two prototypes are nearer "
            f"than {LEAST_GAP:g} of their length, so rounding would decide the error; end earlier"
            for point, runs in enumerate(lost)
            if runs.any()
        }
        self.failures |= records.report_failures(self.setting, causes)
        return lost

    @cached_property
    def mean(self) -> Curve:
        """The mean over the runs."""
        return _Statistic(self, partial(np.mean, axis=len(self.setting.shape)))

    @cached_property
    def standard_error(self) -> Curve:
        """The standard error of `mean`; NaN for a single run."""
        return _Statistic(self, partial(_standard_error, axis=len(self.setting.shape)))

    def theory(self, alpha: Any = None) -> Curve:
        """The theory's curve for the same setting, by default at the same times."""
        return curve_of(self.setting, self.alpha if alpha is None else output_times(alpha))

    def agreement(self, executor: Executor | None = None) -> Agreement:
        """Whether the order parameters and errors tend to the theory's as N grows.

        It measures the bias of finite N by a second simulation at four times the dimension; or for small
        rates, that of finite eta by one at a quarter of it.
        """
        if self.runs < MIN_RUNS or self.failures or not self.steps[-1]:
            raise ProtodynError(
                f"a test of agreement needs {MIN_RUNS} runs or more, a time past zero and no failed point; "
                "simulate again with those"
            )
        # The first few steps are too far from normal to test, if later ones can stand in for them.
        steps, chosen = np.unique(self.steps, return_index=True)
        chosen = chosen[steps >= min(20, steps[-1])][::-1]
        chosen = chosen[:: -(-len(chosen) // _COMPARED_TIMES)][::-1]
        times = self.steps[chosen].astype(np.float64) * self.plan.tick
        theory = self.theory(times)
        if theory.failures:
            raise ProtodynError(f"there is no theory to compare with: {next(iter(theory.failures.values()))}")
        plan = replace(self.plan, seed=self.seed + 2**64, method="reduced")
        if plan.eta is None:
            plan = replace(plan, dim=plan.dim * agreement.GROWTH)
        else:
            plan = replace(plan, eta=plan.eta / agreement.GROWTH)
        larger = Simulation(self.setting, times, plan, executor)

        def stacked(curve: Curve, at: Any = slice(None)) -> Floats:
            return np.stack([column[..., at] for column in curve.columns().values()])

        deviations = agreement.deviations(
            stacked(theory),
            agreement.Moments(stacked(self.mean, chosen), stacked(self.standard_error, chosen)),
            agreement.Moments(stacked(larger.mean), stacked(larger.standard_error)),
        ).reshape(-1, len(self.setting.values), len(times))
        if failures := self.failures | larger.failures:
            raise ProtodynError(f"agreement cannot be tested: {next(iter(failures.values()))}")
        column, point, time = np.unravel_index(deviations.argmax(), deviations.shape)
        worst, limit = float(deviations.max()), agreement.threshold(deviations.size, self.runs)
        where = f", {self.setting.label(int(point))}" if self.setting.shape else ""
        return Agreement(
            worst <= limit,
            worst,
            limit,
            list(theory.columns())[column],
            float(times[time]),
            where,
            bool(self.setting.process.twins),
        )

    def table(self, each_run: bool = False) -> records.Table:
        """Flat columns of means, each followed by its standard error; or with `each_run`, of every run."""
        if each_run:
            columns = {"run": np.arange(self.runs)[:, None], "alpha": self.alpha, **self.columns()}
            return records.swept_table(self.setting, columns, (self.runs, len(self.alpha)))
        columns, errors = {"alpha": self.alpha}, self.standard_error.columns()
        for name, mean in self.mean.columns().items():
            columns |= {name: mean, f"{name}_se": errors[name]}
        return records.swept_table(self.setting, columns, self.alpha.shape)

    def record(self) -> dict[str, Any]:
        """What the JSON file holds: every run, and all that is needed to repeat them."""
        return super().record() | {"kind": "simulation", "simulation": vars(self.plan)}

    def __repr__(self) -> str:
        sweep = f"; a sweep of shape {self.setting.shape}" if self.setting.shape else ""
        return (
            f"<Simulation of {self.setting.process.name} to alpha = {self.alpha[-1]:g}; "
            f"dim={self.dim}, runs={self.runs}, seed={self.seed}{sweep}>"
        )


def _standard_error(values: Floats, axis: int) -> Floats:
    runs = values.shape[axis]
    return np.asarray(values.std(axis=axis) * ((runs - 1) ** -0.5 if runs > 1 else np.nan))


class _Statistic(Curve):
    """A statistic over the runs. Errors are worked out only when asked for, as they may need sampling."""

    def __init__(self, simulation: Simulation, statistic: Callable[[Floats], Any]) -> None:
        self.setting, self.alpha, self.failures = simulation.setting, simulation.alpha, simulation.failures
        self._simulation = simulation
        self._statistic: Callable[[Floats], Floats] = statistic
        self.R, self.Q = statistic(simulation.R), statistic(simulation.Q)

    @cached_property
    def error(self) -> Floats:  # type: ignore[override]
        return self._statistic(self._simulation.error)

    @cached_property
    def class_errors(self) -> Floats | None:  # type: ignore[override]
        errors = self._simulation.class_errors
        return None if errors is None else self._statistic(errors)

    @cached_property
    def quantization_error(self) -> Floats:
        return self._statistic(self._simulation.quantization_error)
