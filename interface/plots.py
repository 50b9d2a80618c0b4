"""Plots of curves and simulations: against time, against swept parameters, and in the plane of the B_m."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D

from protodyn import ProtodynError
from protodyn.curves import Curve
from protodyn.plot_series import Quantity, Series, entry_of, quantities, rule_name, series_of, swept, symbol
from protodyn.style import COLOURS, axes_or_new

DASHES = ("-", "--", ":", "-.")
MARKERS = "osD^v<>P"
MAX_LEGEND = 16  # entries
SYMBOLS_DRAWN = 20  # of a simulation, along one curve
_SERIES = "protodyn series"  # marks one line of each series, so that a later plot continues the colours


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
    if show == "paths":
        if any(result.setting.process.M < 2 for result in results):
            raise ProtodynError('paths need a plane of two vectors B; try show="overlaps"')
        return _paths(_series(results, labels, theory), axes_or_new(ax), style)
    shown = [quantities(result.setting.process, show) for result in results]
    grid = [size for size in results[0].setting.shape if size > 1]
    large = len(grid) == 2 and min(grid) > 2 and grid[0] * grid[1] > MAX_LEGEND
    large = large and not timeless
    if at is None and large and len(results) == len(shown[0][1]) == 1 and len(swept(results[0].setting)) == 2:
        at = results[0].alpha[-1]
    if at is not None or timeless:
        return _against_sweep(results, labels, shown, at, ax, style)
    ax = _against_time(_series(results, labels, theory), show, axes_or_new(ax), style)
    ax.set(xlabel=_time_label(results), ylabel=shown[0][0])
    return ax


def _series(results: Sequence[Any], labels: Sequence[str | None], theory: bool) -> list[Series]:
    found = series_of(results, labels)
    curves: dict[int, Any] = {}
    for series in found:
        if theory and series.simulation and not series.curve:
            simulation, point = series.simulation
            if id(simulation) not in curves:
                curves[id(simulation)] = None
                with suppress(ProtodynError):  # a system too large for the theory is drawn without it
                    curves[id(simulation)] = simulation.theory(simulation.alpha[-1])
            if (curve := curves[id(simulation)]) is not None:
                series.curve = curve, point
    return found


def _time_label(results: Sequence[Any]) -> str:
    small = {result.setting.process.small_rate for result in results}
    if len(small) == 2:
        return r"$\alpha$, or $\eta\alpha$ for $\eta \to 0$"
    return r"$\tilde\alpha = \eta\alpha$" if small.pop() else r"$\alpha$"


def _drawn(ax: Axes) -> int:
    return sum(line.get_gid() == _SERIES for line in ax.lines)


def _look(index: int) -> dict[str, Any]:
    colour, cycle = index % len(COLOURS), index // len(COLOURS)
    return {"color": COLOURS[colour], "linestyle": DASHES[cycle % len(DASHES)], "marker": MARKERS[colour]}


def _shades(found: Sequence[Series], ax: Axes) -> list[Any] | None:
    """Colours from a colour bar, for more values of one parameter than there are distinct colours."""
    names = [
        name for name, value in found[0].traits.items() if any(s.traits.get(name) != value for s in found)
    ]
    if len(found) <= len(COLOURS) or len(names) != 1 or len({series.rule for series in found}) > 1:
        return None
    values = [series.traits.get(names[0]) for series in found]
    if not all(isinstance(value, float) for value in values):
        return None
    scale = ScalarMappable((LogNorm if _geometric(values) else Normalize)(), colormaps["viridis"])
    shades = scale.to_rgba(np.array(values))
    ax.figure.colorbar(scale, ax=ax, label=symbol(names[0]))
    return list(shades)


def _geometric(values: Any) -> bool:
    """Whether the values are spaced evenly on a logarithmic scale, over a decade or more."""
    values = np.sort(values)
    if len(values) < 3 or values[0] <= 0 or values[-1] < 10 * values[0]:
        return False
    return bool(np.allclose(values[1:] / values[:-1], values[1] / values[0], rtol=0.05))


def _draw(ax: Axes, series: Series, x: Quantity | None, y: Quantity, look: Mapping[str, Any]) -> Line2D:
    """The series as a line, symbols or both. Without `x`, against time."""
    lines = []
    if series.curve:
        curve, point = series.curve
        lines += ax.plot(x(curve)[point] if x else curve.alpha, y(curve)[point], **{**look, "marker": ""})
    if series.simulation:
        simulation, point = series.simulation
        last, mean, error = len(simulation.alpha) - 1, simulation.mean, simulation.standard_error
        times = np.arange(last, -1, -max(1, last // SYMBOLS_DRAWN))
        symbols = {"markersize": 4, "markerfacecolor": "white", "elinewidth": 0.8, **look, "linestyle": ""}
        bars = ax.errorbar(
            x(mean)[point][times] if x else simulation.alpha[times],
            y(mean)[point][times],
            np.nan_to_num(y(error)[point][times]),
            np.nan_to_num(x(error)[point][times]) if x else None,
            **symbols,
        )
        lines.append(bars.lines[0])
    return lines[0]


def _key(ax: Axes, label: str, **look: Any) -> None:
    """An entry in the legend, unless it has this one."""
    if label not in ax.get_legend_handles_labels()[1]:
        ax.plot([], [], **{"markersize": 4, "markerfacecolor": "white", **look}, label=label)


def _finish(ax: Axes, found: Sequence[Series]) -> Axes:
    simulations = [series.simulation[0] for series in found if series.simulation]
    sizes = {(simulation.dim, simulation.runs) for simulation in simulations}
    if len(sizes) == 1:
        dim, runs = sizes.pop()
        _key(ax, f"$N$ = {dim:,}, {runs:,} run{'s' * (runs > 1)}", color="0.3", marker="o", linestyle="")
    return _legend(ax)


def _legend(ax: Axes) -> Axes:
    entries = len(ax.get_legend_handles_labels()[1])
    if 0 < entries <= MAX_LEGEND:
        beside: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if entries > 6 else {}
        ax.legend(frameon=False, fontsize="small", **beside)
    return ax


def _against_time(found: Sequence[Series], show: str, ax: Axes, style: Mapping[str, Any]) -> Axes:
    first, shades = _drawn(ax), None
    for number, series in enumerate(found):
        parts = quantities(series.source[0].setting.process, show)[1]
        if len(parts) == 1:
            shades = _shades(found, ax) if number == 0 else shades
            look = _look(first + number) | ({"color": shades[number], "linestyle": "-"} if shades else {})
            line = _draw(ax, series, None, next(iter(parts.values())), look | dict(style))
            line.set_label(None if shades else _visible(series.label))
        else:  # colours tell the quantities apart, and dashes the series
            dashes = (
                {"linestyle": DASHES[(first + number) % len(DASHES)]} if len(parts) <= len(COLOURS) else {}
            )
            for index, (name, part) in enumerate(parts.items()):
                line = _draw(ax, series, None, part, _look(index) | dashes | dict(style))
                _key(ax, name, **_look(index) | ({} if series.simulation else {"marker": ""}))
            if len(found) > 1:
                _key(ax, _visible(series.label), color="0.3", **dashes)
        line.set_gid(_SERIES)
    ax.margins(x=0.01)
    return _finish(ax, found)


def _visible(label: str) -> str:
    """matplotlib leaves a label that starts with an underscore out of the legend."""
    return f" {label}" if label.startswith("_") else label


def _paths(found: Sequence[Series], ax: Axes, style: Mapping[str, Any]) -> Axes:
    first = _drawn(ax)
    for number, series in enumerate(found):
        result, point = series.source
        space = result.setting.process.space
        dashes = {"linestyle": DASHES[(first + number) % len(DASHES)]}
        for k, unit in enumerate(space.units):
            x, y = (entry_of("R", k, m) for m in range(2))
            look = _look(k) | dashes | dict(style)
            line = _draw(ax, series, x, y, look)
            if series.curve:
                ax.plot(x(result)[point][-1], y(result)[point][-1], ".", color=look["color"])
            _key(ax, f"$w_{{{unit}}}$", color=look["color"])
        line.set_gid(_SERIES)
        if len(found) > 1:
            _key(ax, _visible(series.label), color="0.3", **dashes)
    for series in found:
        _centres(ax, series.source[0].setting.process, series.traits)
    ax.set(xlabel=rf"$w \cdot B_{{{space.references[0]}}}$", ylabel=rf"$w \cdot B_{{{space.references[1]}}}$")
    ax.set_aspect("equal", adjustable="datalim")
    return _finish(ax, found)


def _centres(ax: Axes, process: Any, values: Mapping[str, Any]) -> None:
    """Mark the centres of the clusters, unless a schedule moves them."""
    for source in process.sources if process.attracts else ():
        numbers = {x: values.get(str(x)) for entry in source.centre[:2] for x in entry.free_symbols}
        if all(isinstance(number, float) for number in numbers.values()):
            ax.plot(*(float(entry.subs(numbers)) for entry in source.centre[:2]), "k*", markersize=8)
            _key(
                ax, "cluster centres", color="k", marker="*", markerfacecolor="k", markersize=8, linestyle=""
            )


def _against_sweep(
    results: Sequence[Any],
    labels: Sequence[str | None],
    shown: Sequence[tuple[str, dict[str, Quantity]]],
    at: float | None,
    ax: Axes | None,
    style: Mapping[str, Any],
) -> Axes:
    sweeps = [_sweep_axes(result.setting) for result in results]
    times = [
        (..., _index_of(at, r.alpha)) if at is not None and isinstance(r, Curve) else ... for r in results
    ]
    title = shown[0][0] + ("" if ... in times else f" at {_time_label(results)} = {at:g}")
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
            look = _look(_drawn(ax)) | dict(style)
            kind = "" if type(result) is Curve else f", {type(result).__name__.lower()}"
            called = rule_name(result.setting.process) + kind
            look["label"] = _visible(f"{label or called} {part}".strip())
            y = np.asarray(read(getattr(result, "mean", result)), float)[time].ravel()[order]
            if hasattr(result, "standard_error"):
                errors = np.nan_to_num(read(result.standard_error)[time].ravel()[order])
                line = ax.errorbar(x[order], y, errors, **{"markersize": 4, **look, "linestyle": ""}).lines[0]
            else:
                (line,) = ax.plot(x[order], y, **{**look, "marker": style.get("marker", "")})
            line.set_gid(_SERIES)
    ax.set(xlabel=symbol(name), ylabel=title, xscale="log" if _geometric(x) else "linear")
    return _legend(ax)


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
    ax.set(xscale="log" if _geometric(x) else "linear", yscale="log" if _geometric(y) else "linear")
    ax.set(xlabel=symbol(across), ylabel=symbol(up))
    return ax


def _edges(centres: Any) -> Any:
    """Halfway between neighbours, on the scale that the axis will have."""
    places = np.log(np.sort(centres)) if _geometric(centres) else np.sort(centres)
    padded = np.pad(places, 1, mode="reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.exp(edges) if _geometric(centres) else edges
