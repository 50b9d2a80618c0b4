"""The best that can be had: of any plane, of a rule stopped in time, and of a rule with tuned parameters."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from protodyn import ProtodynError, records
from protodyn.numerics.best_linear import best_linear_errors
from protodyn.numerics.curves import solve
from protodyn.numerics.setting import Setting, output_times, settle
from protodyn.numerics.stopping import Stop, best_stop, error_row
from protodyn.numerics.tuning import MAX_TUNED, Optimum, least
from protodyn.theory.models import Model

if TYPE_CHECKING:
    from protodyn.dynamics import Dynamics

Array = NDArray[np.float64]

_LIMIT_DIGITS, _FEWEST_DIGITS = 12, 3  # asked of a limit, and needed to use it
_SAMPLES = (128, 1024, 4096)  # of a scan of one, two, or more parameters; a limit gets an eighth as many


def best_linear_error(
    model: Model | str | os.PathLike[str] | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
    **values: Any,
) -> Any:
    """The least error of any plane between two clusters, by default the paper's. Arrays broadcast."""
    setting = cluster_setting(model, parameters, values)
    return _shaped(best_linear_errors(setting), setting)


def cluster_setting(model: Any, parameters: Mapping[str, Any] | None, values: dict[str, Any]) -> Setting:
    """The model's parameters, checked as for any rule. The rule here is one that has none of its own."""
    from protodyn.dynamics import Dynamics
    from protodyn.theory.clusters import Clusters
    from protodyn.theory.models import bind, read_model

    model = read_model(model) if isinstance(model, str | os.PathLike) else model or Clusters()
    if not isinstance(model, Clusters):
        raise ProtodynError("the best linear error is for a model of clusters; give Clusters(...) or none")
    return Dynamics(bind("S*sigma", model))._settle(parameters, values)


@dataclass(eq=False, repr=False)
class _Result:
    """Numbers for one point, or arrays with the axes of a sweep."""

    kind: ClassVar[str]
    setting: Setting
    failures: Mapping[tuple[int, ...], str] = field(kw_only=True)  # why, by index in the sweep

    def columns(self) -> dict[str, Any]:
        raise NotImplementedError

    def table(self) -> records.Table:
        """Flat columns with a row for each point, ready for `pandas.DataFrame`."""
        return records.swept_table(self.setting, self.columns())

    def record(self) -> dict[str, Any]:
        """What the JSON file holds."""
        return records.header(self.kind, self.setting, self.failures) | self.columns()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .csv table or a .json record."""
        records.save(path, self.table, self.record)

    def __repr__(self) -> str:
        shown = f"a sweep of shape {self.setting.shape}" if self.setting.shape else str(self)
        return f"<{type(self).__name__} of {self.setting.process.name}: {shown}>"


@dataclass(eq=False, repr=False)
class Stopping(_Result):
    """When to stop, and the error then.

    Where `interior` is false, stopping on the way gains nothing: `alpha` is 0 if the start is best, and else
    the last time allowed. If that is infinity, `error` is the limit, and R and Q are NaN.
    """

    kind = "early stopping"
    alpha: Any
    error: Any
    interior: Any
    R: Array
    Q: Array

    def columns(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "error": self.error, "interior": self.interior}

    def __str__(self) -> str:
        if self.setting.shape:
            return repr(self)
        remark = "" if self.interior else "; there is no minimum on the way"
        return f"least error {self.error:.10g} at alpha = {self.alpha:.6g}{remark}"


@dataclass(eq=False, repr=False)
class Tuning(_Result):
    """The best `values` by name and their `error`. `on_bound` has "lower", "upper" or "" for each name."""

    kind = "tuning"
    alpha: float
    over: Mapping[str, tuple[float, float]]
    values: dict[str, Any]
    error: Any
    on_bound: dict[str, Any]

    def columns(self) -> dict[str, Any]:
        best = {f"best {name}": value for name, value in self.values.items()}
        return best | {"error": self.error} | {f"bound of {name}": x for name, x in self.on_bound.items()}

    def record(self) -> dict[str, Any]:
        record = super().record()
        fixed = {name: value for name, value in record["parameters"].items() if name not in self.over}
        return record | {
            "parameters": fixed,
            "over": self.over,
            "alpha": self.alpha if self.alpha < math.inf else "inf",
        }

    def __str__(self) -> str:
        if self.setting.shape:
            return repr(self)
        best = ", ".join(f"{name}={value:.5g}" for name, value in self.values.items())
        bounds = (f"; {name} is on its {side} bound" for name, side in self.on_bound.items() if side)
        return f"least error {self.error:.8g} at {best}{''.join(bounds)}"


def early_stopping(dynamics: Dynamics, setting: Setting, alpha: float) -> Stopping:
    end = _end_time(alpha)
    stops = [best_stop(setting.part(slice(i, i + 1)), end) for i in range(len(setting.values))]
    row, failures = error_row(setting), {}
    for i, stop in enumerate(stops):
        try:
            stops[i] = _with_the_end(dynamics, setting, i, stop, end)
        except ProtodynError as error:
            stops[i], failures[i] = Stop(np.nan, stop.outputs * np.nan, True, False), str(error)
    times, outputs = np.array([stop.alpha for stop in stops]), np.array([stop.outputs for stop in stops])
    K, M = setting.process.K, setting.process.M
    return Stopping(
        setting,
        _shaped(times, setting),
        _shaped(outputs[:, row], setting),
        _shaped(np.array([stop.alpha > 0 and not stop.at_end for stop in stops]), setting),
        outputs[:, : K * M].reshape(*setting.shape, K, M),
        outputs[:, K * M : row].reshape(*setting.shape, K, K),
        failures=records.report_failures(setting, failures),
    )


def _with_the_end(dynamics: Dynamics, setting: Setting, point: int, stop: Stop, end: float) -> Stop:
    """The stop, or the limit if that is better. The last value of a long run is never taken for the limit."""
    if stop.failure:
        raise ProtodynError(f"{stop.failure} (alpha sets the latest time to stop at)")
    if stop.at_end and stop.alpha < end < math.inf:
        raise ProtodynError(f"the curve overflows after alpha = {stop.alpha:.6g}; give an earlier alpha")
    if end < math.inf or not (stop.at_end or stop.falling):
        return stop
    row = error_row(setting)
    try:
        final = _limit_error(dynamics, _arguments(setting, point))
    except ProtodynError as error:
        if not stop.at_end:
            return stop
        raise ProtodynError(
            f"the error has no minimum up to alpha = {stop.alpha:.6g}, and {error}; "
            "give alpha, the latest time to stop at"
        ) from None
    if not stop.at_end and final >= stop.outputs[row]:
        return stop
    if final > stop.outputs[row] * (1 + 10 ** (1 - _FEWEST_DIGITS)) + 1e-7:
        raise ProtodynError(
            f"the error falls until alpha = {stop.alpha:.6g} at least, and ends higher, at {final:.6g}; "
            "give a later alpha, the latest time to stop at"
        )
    return Stop(math.inf, np.where(np.arange(len(stop.outputs)) == row, final, np.nan), True, False)


def tune(dynamics: Dynamics, given: Mapping[str, Any], alpha: float, over: Any) -> Tuning:
    end, bounds = _end_time(alpha), _bounds(over)
    for name in bounds.keys() & given.keys():
        raise ProtodynError(f"{name} is both tuned and given a value; drop one")
    # The lower bounds go last, so that the setting that is kept has them.
    for side in (1, 0):
        setting = settle(dynamics.process, {**given, **{name: pair[side] for name, pair in bounds.items()}})
    optima, failures = [], {}
    for point in range(len(setting.values)):
        optimum, cause = _optimum(dynamics, _arguments(setting, point), end, bounds)
        optima.append(optimum)
        if math.isnan(optimum.error):
            failures[point] = f"every value tried fails; at one, {cause}"
    values, errors, sides = (np.array(part) for part in zip(*optima, strict=True))
    return Tuning(
        setting,
        end,
        bounds,
        {name: _shaped(column, setting) for name, column in zip(bounds, values.T, strict=True)},
        _shaped(errors, setting),
        {name: _shaped(column, setting) for name, column in zip(bounds, sides.T, strict=True)},
        failures=records.report_failures(setting, failures),
    )


def _optimum(
    dynamics: Dynamics, given: Mapping[str, Any], end: float, bounds: Mapping[str, tuple[float, float]]
) -> tuple[Optimum, str]:
    """The optimum for one point of the other parameters, and why the last failure failed."""
    causes = [""]

    def errors(rows: Array) -> Array:
        if end == math.inf and len(rows) > 1:
            return np.concatenate([errors(row[None]) for row in rows])
        trial = {**given, **dict(zip(bounds, rows.T if len(rows) > 1 else rows[0].tolist(), strict=True))}
        try:
            if end == math.inf:
                return np.array([_limit_error(dynamics, trial)])
            setting = settle(dynamics.process, trial)
            outputs, failures = solve(setting, np.array([end]), 1e-8 if len(rows) > 1 else 1e-10)
        except ProtodynError as error:
            # Values that the model cannot have spoil their whole batch, so try its halves.
            causes.append(str(error))
            return (
                np.concatenate(list(map(errors, np.array_split(rows, 2))))
                if len(rows) > 1
                else np.array([np.nan])
            )
        causes.extend(failures.values())
        return outputs[:, error_row(setting), 0]

    samples = _SAMPLES[min(len(bounds), len(_SAMPLES)) - 1] // (8 if end == math.inf else 1)
    return least(errors, np.array(list(bounds.values())), samples), causes[-1]


def _bounds(over: Any) -> dict[str, tuple[float, float]]:
    example = 'as in over={"eta": (0.01, 5)}'
    if not isinstance(over, Mapping) or not 0 < len(over) <= MAX_TUNED:
        raise ProtodynError(f"give from 1 to {MAX_TUNED} parameters to tune, each with its range, {example}")
    bounds = {}
    for name, pair in over.items():
        try:
            low, high = map(float, () if isinstance(pair, str) else pair)
        except (TypeError, ValueError):
            raise ProtodynError(f"the range of {name} must be two numbers, {example}") from None
        if not -math.inf < low < high < math.inf:
            raise ProtodynError(f"the range of {name} must be finite, with its lower bound first, {example}")
        if name in ("R0", "Q0"):
            raise ProtodynError(f"{name} is a matrix and cannot be tuned; sweep it with curve instead")
        bounds[str(name)] = (low, high)
    return bounds


def _end_time(alpha: Any) -> float:
    if isinstance(alpha, bool) or not isinstance(alpha, numbers.Real):
        raise ProtodynError(f"alpha must be one end time, or math.inf for no end, not {alpha!r}")
    return math.inf if float(alpha) == math.inf else float(output_times(alpha)[-1])


def _limit_error(dynamics: Dynamics, arguments: Mapping[str, Any]) -> float:
    limit = dynamics.limit(digits=_LIMIT_DIGITS, parameters=arguments)
    if limit.digits < _FEWEST_DIGITS:
        raise ProtodynError(
            f"the limit of the error could not be established (the run's end is {limit.kind})"
        )
    return float(limit.error)


def _arguments(setting: Setting, point: int) -> dict[str, Any]:
    """The arguments of one point of a sweep, with no axes of the sweep left."""
    starts = {name: getattr(setting, name)[point] for name in ("R0", "Q0") if name in setting.arguments}
    values = dict(zip(map(str, setting.symbols), setting.values[point].tolist(), strict=True))
    return {**setting.arguments, **values, **starts}


def _shaped(values: NDArray[Any], setting: Setting) -> Any:
    return values.reshape(setting.shape) if setting.shape else values.item()
