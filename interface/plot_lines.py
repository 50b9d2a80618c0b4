"""Curves as lines and simulations as symbols: against time, and in the plane of the B_m."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D

from protodyn import ProtodynError
from protodyn.plot_series import (
    Quantity,
    Series,
    entry_of,
    geometric,
    quantities,
    series_of,
    symbol,
    time_label,
)
from protodyn.style import COLOURS, DASHES, axes_or_new, count_series, legend, look_of, series_drawn, visible

SYMBOLS_DRAWN = 20  # of a simulation, along one curve
_SYMBOL: dict[str, Any] = {"markersize": 4, "markerfacecolor": "white"}
_GREY = "0.3"

Parts = Mapping[str, tuple[Quantity | None, Quantity]]  # x and y of each line of a series; None is time
Labels = Sequence[str | None]


def against_time(
    results: Sequence[Any], labels: Labels, show: str, theory: bool, ax: Axes | None, style: Mapping[str, Any]
) -> Axes:
    """The quantities that `show` names. Times in geometric progression get a logarithmic axis."""
    found = _series(results, labels, theory)
    shown = [quantities(series.source[0].setting.process, show) for series in found]
    ax = axes_or_new(ax)
    if not ax.has_data() and all(geometric(result.alpha) for result in results):
        ax.set_xscale("log")
    _draw_all(ax, found, [{name: (None, y) for name, y in parts.items()} for _, parts in shown], style)
    ax.margins(x=0.01)
    ax.set(xlabel=time_label(results), ylabel=shown[0][0])
    return _finish(ax, found)


def paths(
    results: Sequence[Any], labels: Labels, theory: bool, ax: Axes | None, style: Mapping[str, Any]
) -> Axes:
    """Each w_k in the plane of the first two B_m."""
    found, ax = _series(results, labels, theory), axes_or_new(ax)
    spaces = [series.source[0].setting.process.space for series in found]
    parts = [
        {f"$w_{{{unit}}}$": (entry_of("R", k, 0), entry_of("R", k, 1)) for k, unit in enumerate(space.units)}
        for space in spaces
    ]
    _draw_all(ax, found, parts, style)
    _mark_centres(ax, found)
    across, up = (rf"$w \cdot B_{{{name}}}$" for name in spaces[0].references[:2])
    ax.set(xlabel=across, ylabel=up)
    ax.set_aspect("equal", adjustable="datalim")
    return _finish(ax, found)


def _series(results: Sequence[Any], labels: Labels, theory: bool) -> list[Series]:
    @cache
    def theory_of(simulation: Any) -> Any:
        times = simulation.alpha
        with suppress(ProtodynError):  # a system too large for the theory is drawn without it
            return simulation.theory(
                np.geomspace(times[0], times[-1], 201) if geometric(times) else times[-1]
            )

    found = series_of(results, labels)
    for series in found:
        if theory and series.simulation and not series.curve and (curve := theory_of(series.simulation[0])):
            series.curve = curve, series.simulation[1]
    return found


def _draw_all(ax: Axes, found: Sequence[Series], parts: Sequence[Parts], style: Mapping[str, Any]) -> None:
    """Colours tell the series apart; or if each has several parts and no colour bar serves, dashes do."""
    shades = _shades(found, ax) if len(parts[0]) <= len(DASHES) else None
    first = series_drawn(ax)
    for number, (series, own) in enumerate(zip(found, parts, strict=True)):
        dashes = {"linestyle": DASHES[(first + number) % len(DASHES)]} if len(own) <= len(COLOURS) else {}
        for index, (name, (x, y)) in enumerate(own.items()):
            if shades:
                key = look_of(index) | {"color": _GREY, "linestyle": DASHES[index]}
                look = key | {"color": shades[number]}
            else:
                key = look_of(index)
                look = key | dashes if len(own) > 1 else look_of(first + number)
            line = _draw(ax, series, x, y, look, style)
            if len(own) > 1:
                _key(ax, name, **key | ({} if series.simulation else {"marker": ""}))
        count_series(line)
        if not shades and len(own) == 1:
            line.set_label(visible(series.label))
        elif not shades and len(found) > 1:
            _key(ax, visible(series.label), color=_GREY, **dashes)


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
    scale = ScalarMappable((LogNorm if geometric(values) else Normalize)(), colormaps["viridis"])
    shades = scale.to_rgba(np.array(values))
    ax.figure.colorbar(scale, ax=ax, label=symbol(names[0]))
    return list(shades)


def _draw(
    ax: Axes,
    series: Series,
    x: Quantity | None,
    y: Quantity,
    look: Mapping[str, Any],
    style: Mapping[str, Any],
) -> Line2D:
    """The series as a line, symbols or both."""
    lines = []
    if series.curve:
        curve, point = series.curve
        # A dot ends a path, and stands for a curve of a single time.
        dot = {"marker": ".", "markevery": [-1]} if x or len(curve.alpha) == 1 else {"marker": ""}
        marked = "marker" in style and not series.simulation
        chosen = {**look, **style, **({} if marked else dot)}
        lines += ax.plot(x(curve)[point] if x else curve.alpha, y(curve)[point], **chosen)
    if series.simulation:
        simulation, point = series.simulation
        last, mean, error = len(simulation.alpha) - 1, simulation.mean, simulation.standard_error
        times = np.arange(last, -1, -max(1, last // SYMBOLS_DRAWN))
        bars = ax.errorbar(
            x(mean)[point][times] if x else simulation.alpha[times],
            y(mean)[point][times],
            np.nan_to_num(y(error)[point][times]),
            np.nan_to_num(x(error)[point][times]) if x else None,
            **{**_SYMBOL, "elinewidth": 0.8, **look, **style, "linestyle": ""},
        )
        lines.append(bars.lines[0])
    return lines[0]


def _key(ax: Axes, label: str, **look: Any) -> None:
    """An entry in the legend, unless it has this one."""
    if label not in ax.get_legend_handles_labels()[1]:
        ax.plot([], [], **_SYMBOL | look, label=label)


def _finish(ax: Axes, found: Sequence[Series]) -> Axes:
    simulations = [series.simulation[0] for series in found if series.simulation]
    sizes = {(simulation.dim, simulation.runs) for simulation in simulations}
    if len(sizes) == 1:
        dim, runs = sizes.pop()
        _key(ax, f"$N$ = {dim:,}, {runs:,} run{'s' * (runs > 1)}", color=_GREY, marker="o", linestyle="")
    return legend(ax)


def _mark_centres(ax: Axes, found: Sequence[Series]) -> None:
    """The centres of the clusters, unless a schedule moves them."""
    centres = set()
    for series in found:
        process = series.source[0].setting.process
        for source in process.sources if process.attracts else ():
            numbers = {
                x: series.traits.get(str(x)) for entry in source.centre[:2] for x in entry.free_symbols
            }
            if all(isinstance(number, float) for number in numbers.values()):
                centres.add(tuple(float(entry.subs(numbers)) for entry in source.centre[:2]))
    star: dict[str, Any] = {
        "color": "k",
        "marker": "*",
        "markerfacecolor": "k",
        "markersize": 8,
        "linestyle": "",
    }
    for centre in sorted(centres):
        ax.plot(*centre, **star)
        _key(ax, "cluster centres", **star)
