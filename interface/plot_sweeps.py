"""Results against their swept parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from protodyn import ProtodynError
from protodyn.curves import Curve
from protodyn.plot_series import geometric, quantities, rule_name, swept, symbol, time_label
from protodyn.style import axes_or_new, count_series, legend, look_of, series_drawn, visible


def against_sweep(
    results: Sequence[Any],
    labels: Sequence[str | None],
    show: str,
    at: float | None,
    ax: Axes | None,
    style: Mapping[str, Any],
) -> Axes:
    """The values at one time, or at the end: lines for one parameter, and a heat map for two."""
    shown = [quantities(result.setting.process, show) for result in results]
    sweeps = [_sweep_axes(result.setting) for result in results]
    times = [
        (..., _index_of(at, r.alpha)) if at is not None and isinstance(r, Curve) else ... for r in results
    ]
    title = shown[0][0] + ("" if ... in times else f" at {time_label(results)} = {at:g}")
    if len(results) == len(shown[0][1]) == 1 and len(sweeps[0]) == 2:
        (read,) = shown[0][1].values()
        values = np.asarray(read(getattr(results[0], "mean", results[0])), float)[times[0]]
        return _heat_map(axes_or_new(ax), sweeps[0], np.squeeze(values), title, style)
    if any(len(sweep) != 1 or sweep.keys() != sweeps[0].keys() for sweep in sweeps):
        raise ProtodynError(
            "a plot against parameters needs results that all sweep the same one parameter, or for a heat "
            "map, one quantity of one result that sweeps a grid of two; sweep accordingly"
        )
    ax = axes_or_new(ax)
    for result, label, (_, parts), sweep, time in zip(results, labels, shown, sweeps, times, strict=True):
        ((name, x),) = sweep.items()
        order = np.argsort(x)
        for part, read in parts.items():
            look = look_of(series_drawn(ax)) | dict(style)
            kind = "" if type(result) is Curve else f", {type(result).__name__.lower()}"
            called = rule_name(result.setting.process) + kind
            look["label"] = visible(f"{label or called} {part}".strip())
            y = np.asarray(read(getattr(result, "mean", result)), float)[time].ravel()[order]
            if hasattr(result, "standard_error"):
                errors = np.nan_to_num(read(result.standard_error)[time].ravel()[order])
                line = ax.errorbar(x[order], y, errors, **{"markersize": 4, **look, "linestyle": ""}).lines[0]
            else:
                (line,) = ax.plot(x[order], y, **look | {"marker": style.get("marker", "")})
            count_series(line)
    ax.set(xlabel=symbol(name), ylabel=title, xscale="log" if geometric(x) else "linear")
    return legend(ax)


def _index_of(at: float, alpha: Any) -> int:
    index = int(np.abs(alpha - at).argmin())
    if not np.isclose(alpha[index], at):
        raise ProtodynError(f"the result has no time {at:g}; the nearest is at={alpha[index]:.10g}")
    return index


def _sweep_axes(setting: Any) -> dict[str, Any]:
    """For each axis of the sweep, a parameter that varies along it alone; nothing if an axis has none."""
    axes = {}
    for axis in np.flatnonzero(np.array(setting.shape) > 1):
        for name, values in swept(setting).items():
            rows = np.moveaxis(values, axis, -1).reshape(-1, setting.shape[axis])
            if (rows == rows[0]).all():
                axes[name] = rows[0]
                break
        else:
            return {}
    return axes


def _heat_map(ax: Axes, sweep: Mapping[str, Any], values: Any, title: str, style: Mapping[str, Any]) -> Axes:
    (across, x), (up, y) = sweep.items()
    values = values[np.ix_(np.argsort(x), np.argsort(y))]
    mesh = ax.pcolormesh(_edges(x), _edges(y), values.T, **{"cmap": "viridis", "rasterized": True, **style})
    ax.figure.colorbar(mesh, ax=ax, label=title)
    ax.set(xscale="log" if geometric(x) else "linear", yscale="log" if geometric(y) else "linear")
    ax.set(xlabel=symbol(across), ylabel=symbol(up))
    return ax


def _edges(centres: Any) -> Any:
    """Halfway between neighbours, on the scale that the axis will have."""
    places = np.log(np.sort(centres)) if geometric(centres) else np.sort(centres)
    padded = np.pad(places, 1, mode="reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.exp(edges) if geometric(centres) else edges
