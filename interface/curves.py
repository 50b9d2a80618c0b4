"""A learning curve, or a sweep of them."""

import json
import os
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protodyn import ProtodynError, records
from protodyn.files import PICTURE_SUFFIXES
from protodyn.numerics import Floats
from protodyn.numerics.outputs import error_index, overlaps_in
from protodyn.numerics.setting import Setting


@dataclass(eq=False, repr=False)
class Curve(records.Result):
    """Order parameters and errors against time. A sweep's axes come first, and index 0 is +."""

    record_kind = "curve"
    setting: Setting
    alpha: Floats  # (time,)
    R: Floats  # (..., time, K, M)
    Q: Floats  # (..., time, K, K)
    error: Floats  # (..., time)
    class_errors: Floats | None  # (..., time, 2), for prototypes
    failures: Mapping[tuple[int, ...], str] = field(default_factory=dict)  # why, by index in the sweep

    @property
    def failed(self) -> NDArray[np.bool_]:
        """Which points of the sweep failed. They hold NaN from the time of failure on."""
        marked = np.zeros(self.setting.shape, bool)
        for index in self.failures:
            marked[index] = True
        return marked

    @cached_property
    def quantization_error(self) -> Floats:
        """Half the mean squared distance to the nearest prototype, less the constant <|xi|^2>/2."""
        from protodyn.numerics.measures import measure

        return measure(self.setting, "quantization_error", self.alpha, self.R, self.Q)

    def columns(self) -> dict[str, Floats]:
        """The order parameters and errors by name, each with the axes of `error`."""
        space = self.setting.process.space
        columns = {str(space.R[i]): self.R[..., *i] for i in np.ndindex(space.R.shape)}
        columns |= {str(space.Q[pair]): self.Q[..., *pair] for pair in space.pairs} | {"error": self.error}
        if self.class_errors is not None:
            columns |= {"error_+": self.class_errors[..., 0], "error_-": self.class_errors[..., 1]}
        return columns

    def table(self) -> records.Table:
        """Flat columns with a row for each point and time, ready for `pandas.DataFrame`."""
        return records.swept_table(self.setting, {"alpha": self.alpha, **self.columns()}, self.alpha.shape)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .csv table, a .json record that `load` reads, or a .png, .pdf or .svg plot."""
        if Path(path).suffix.lower() in (".csv", ".json"):
            super().save(path)
            return
        from protodyn.style import save_picture

        if Path(path).suffix.lower() not in PICTURE_SUFFIXES:
            raise ProtodynError(f"cannot save {path}: its name must end in .csv, .json, .png, .pdf or .svg")
        save_picture(self.plot(), path)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw it, and return the axes. The options are those of `protodyn.plot`."""
        from protodyn.plots import plot

        return plot(self, ax=ax, **options)

    def __repr__(self) -> str:
        shape = self.setting.shape
        end = f"a sweep of shape {shape}" if shape else f"final error {self.error[-1]:.8g}"
        return f"<Curve of {self.setting.process.name} to alpha = {self.alpha[-1]:g}; {end}>"

    def _recorded(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("alpha", "R", "Q", "error", "class_errors")}

    def _summary(self) -> str:
        return repr(self)


def curve_of(
    setting: Setting, times: Floats, tolerance: float = 1e-8, executor: Executor | None = None
) -> Curve:
    from protodyn.numerics.curves import solve

    outputs, failures = solve(setting, times, tolerance, executor)
    shape = (*setting.shape, len(times))
    outputs, errors = outputs.swapaxes(1, 2), error_index(setting.process)
    return Curve(
        setting,
        times,
        *overlaps_in(outputs, setting.process, shape),
        outputs[..., errors].reshape(shape),
        outputs[..., errors + 1 :].reshape(*shape, 2) if setting.process.attracts else None,
        records.report_failures(setting, failures),
    )


def load(path: str | os.PathLike[str]) -> Curve:
    """A curve that `save` wrote as JSON."""
    try:
        record = json.loads(Path(path).read_bytes())
        if record["format"] > records.FORMAT:
            raise ProtodynError(f"it was saved by protodyn {record['version']}; upgrade to read it")
        if record["kind"] != "curve":
            raise ProtodynError(f"it holds a {record['kind']}, not a curve; read it with the json module")
        alpha, R, Q, error = (np.array(record[name], float) for name in ("alpha", "R", "Q", "error"))
        by_class = None if record["class_errors"] is None else np.array(record["class_errors"], float)
        failures = {tuple(each["index"]): each["cause"] for each in record["failures"]}
        return Curve(records.setting_from(record), alpha, R, Q, error, by_class, failures)
    except (OSError, ProtodynError) as cause:
        raise ProtodynError(f"cannot load {path}: {getattr(cause, 'strerror', cause)}") from None
    except (ValueError, KeyError, TypeError):
        raise ProtodynError(f"cannot load {path}: it is not the JSON that Curve.save writes") from None
