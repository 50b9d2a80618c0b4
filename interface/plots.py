"""Plots of curves and simulations: against time, against swept parameters, and in the plane of the B_m."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from protodyn import ProtodynError
from protodyn.curves import Curve
from protodyn.plot_lines import against_time, paths
from protodyn.plot_series import quantities, swept
from protodyn.plot_sweeps import against_sweep
from protodyn.style import MAX_LEGEND


def plot(
    *results: Any,
    ax: Axes | None = None,
    show: str = "error",
    at: float | None = None,
    label: str | Sequence[str] | None = None,
    theory: bool = True,
    **style: Any,
) -> Axes:
    """Draw curves as lines, and simulations as means with standard errors. Returns the axes.

    `show` is "error", "class_errors", "quantization_error", "overlaps", "R", "Q", one overlap such as
    "R_++", or "paths" for the plane of the first two B_m. With `at`, the values at that time are drawn
    against the swept parameters, as a line for one and a heat map for two; a large grid gets a heat map
    of its last time unasked. `label` names each result. A simulation brings its theory's curve unless
    `theory` is false. Other keywords go to matplotlib. A sweep of limits or of stopping times has no
    time axis, and is always drawn against its parameters.
    """
    if not results or not all(hasattr(result, "setting") and hasattr(result, "R") for result in results):
        raise ProtodynError("plot takes curves, simulations or sweeps of limits, as in plot(first, second)")
    labels = [label] * len(results) if label is None or isinstance(label, str) else list(label)
    if len(labels) != len(results):
        raise ProtodynError(f"there are {len(results)} results but {len(labels)} labels; give one for each")
    timeless = not all(isinstance(result, Curve) for result in results)
    if timeless and (show in ("paths", "class_errors", "quantization_error") or not results[0].setting.shape):
        raise ProtodynError("a limit or a stop is drawn as its error or overlaps against a swept parameter")
    if timeless and at is None and any(isinstance(result, Curve) for result in results):
        raise ProtodynError("to draw curves beside limits, give at=, the time at which to take the curves")
    style = normalize_kwargs(style, Line2D)  # so that c="k" replaces a default color
    if show == "paths":
        if any(result.setting.process.M < 2 for result in results):
            raise ProtodynError('paths need a plane of two vectors B; try show="overlaps"')
        return paths(results, labels, theory, ax, style)
    if at is None and not timeless and len(results) == 1 and _is_large_grid(results[0], show):
        at = results[0].alpha[-1]
    if at is not None or timeless:
        return against_sweep(results, labels, show, at, ax, style)
    return against_time(results, labels, show, theory, ax, style)


def _is_large_grid(result: Curve, show: str) -> bool:
    """Whether one quantity is shown for more points of a grid of two parameters than a legend can list."""
    setting = result.setting
    grid = [size for size in setting.shape if size > 1]
    large = len(grid) == len(swept(setting)) == 2 and min(grid) > 2 and grid[0] * grid[1] > MAX_LEGEND
    return large and len(quantities(setting.process, show)[1]) == 1
