"""The best that can be had: of any plane, of a rule stopped in time, and of a rule with tuned parameters."""

import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protodyn import ProtodynError, records
from protodyn.numerics import Floats
from protodyn.numerics.arguments import merged
from protodyn.numerics.best_linear import best_linear_errors
from protodyn.numerics.limit_sweeps import each_point
from protodyn.numerics.outputs import error_index, output_names, overlaps_in
from protodyn.numerics.setting import Setting, output_times, settle
from protodyn.numerics.stopping import Stop, best_stop
from protodyn.numerics.tuning import MAX_TUNED, Optimum, best_values
from protodyn.theory.clusters import Clusters
from protodyn.theory.models import Model, bind, read_model
from protodyn.theory.process import Process


def best_linear_error(
    model: Model | str | os.PathLike[str] | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
    **values: Any,
) -> Any:
    """The least error of any plane between two clusters, by default the paper's. Arrays broadcast."""
    setting = cluster_setting(model, merged(parameters, values))
    return _shaped(best_linear_errors(setting), setting)


def cluster_setting(model: Any, values: Mapping[str, Any]) -> Setting:
    """The model's parameters, checked as for any rule. The rule here is one that has none of its own."""
    model = read_model(model) if isinstance(model, str | os.PathLike) else model or Clusters()
    if not isinstance(model, Clusters):
        raise ProtodynError("the best linear error is for a model of clusters; give Clusters(...) or none")
    return settle(bind("S*sigma", model), values)


@dataclass(eq=False, repr=False)
class Stopping(records.Result):
    """When to stop, and the error then.

    Where `interior` is false, stopping on the way gains nothing: `alpha` is 0 if the start is best, and else
    the last time allowed. If that is infinity, `error` is the limit, and R and Q are NaN.
    """

    record_kind = "early stopping"
    setting: Setting
    failures: Mapping[tuple[int, ...], str]
    alpha: Any
    error: Any
    interior: Any
    R: Floats
    Q: Floats

    def columns(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "error": self.error, "interior": self.interior}

    def _summary(self) -> str:
        remark = "" if self.interior else "; there is no minimum on the way"
        return f"least error {self.error:.10g} at alpha = {self.alpha:.6g}{remark}"


@dataclass(eq=False, repr=False)
class Tuning(records.Result):
    """The best `values` by name and their `error`. `on_bound` has "lower", "upper" or "" for each name."""

    record_kind = "tuning"
    setting: Setting
    failures: Mapping[tuple[int, ...], str]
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

    def _summary(self) -> str:
        best = ", ".join(f"{name}={value:.5g}" for name, value in self.values.items())
        bounds = (f"; {name} is on its {side} bound" for name, side in self.on_bound.items() if side)
        return f"least error {self.error:.8g} at {best}{''.join(bounds)}"


def early_stopping(setting: Setting, alpha: float) -> Stopping:
    process = setting.process
    found = each_point(partial(best_stop, end=_end_time(alpha)), setting, None, "early stopping")
    failed = Stop(math.nan, np.full(len(output_names(process)), np.nan))
    stops, failures = records.separated(setting, found, failed)
    times, outputs, interior = map(np.array, zip(*stops, strict=True))
    return Stopping(
        setting,
        failures,
        _shaped(times, setting),
        _shaped(outputs[:, error_index(process)], setting),
        _shaped(interior, setting),
        *overlaps_in(outputs, process, setting.shape),
    )


def tune(process: Process, given: Mapping[str, Any], alpha: float, over: Any) -> Tuning:
    end, bounds = _end_time(alpha), _bounds(over)
    for name in bounds.keys() & given.keys():
        raise ProtodynError(f"{name} is both tuned and given a value; drop one")
    # The lower bounds go last, so that the setting that is kept has them.
    for side in (1, 0):
        setting = settle(process, {**given, **{name: pair[side] for name, pair in bounds.items()}})
    found = each_point(partial(best_values, end=end, bounds=bounds), setting, None, "tuning")
    failed = Optimum(np.full(len(bounds), np.nan), math.nan, ("",) * len(bounds))
    optima, failures = records.separated(setting, found, failed)
    values, errors, sides = map(np.array, zip(*optima, strict=True))
    return Tuning(
        setting,
        failures,
        end,
        bounds,
        {name: _shaped(column, setting) for name, column in zip(bounds, values.T, strict=True)},
        _shaped(errors, setting),
        {name: _shaped(column, setting) for name, column in zip(bounds, sides.T, strict=True)},
    )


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


def _shaped(values: NDArray[Any], setting: Setting) -> Any:
    return values.reshape(setting.shape) if setting.shape else values.item()
