"""The look that every plot shares."""

import os
from typing import Any
from weakref import WeakSet

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from protodyn.files import replacing

# Okabe and Ito's palette for colour-blind readers, the darker colours first.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DASHES = ("-", "--", ":", "-.", (0, (7, 3)), (0, (1, 3)), (0, (5, 1.5, 1, 1.5, 1, 1.5)), (0, (4, 5)))
MARKERS = "osD^v<>P"
MAX_LEGEND = 16  # entries

_counted: WeakSet[Line2D] = WeakSet()


def axes_or_new(ax: Axes | None) -> Axes:
    """The axes given, or new ones of a single column's size."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(5.2, 3.6), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def look_of(index: int) -> dict[str, Any]:
    """A colour and a marker; and dashes, once the colours have run out."""
    cycle, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": DASHES[cycle % len(DASHES)], "marker": MARKERS[colour]}


def count_series(line: Line2D) -> None:
    """Note one line of a series, so that a later plot on the same axes continues the colours."""
    _counted.add(line)


def series_drawn(ax: Axes) -> int:
    return sum(line in _counted for line in ax.lines)


def legend(ax: Axes) -> Axes:
    """A legend inside the axes, or beside them if it is long, or none if it is too long."""
    entries = len(ax.get_legend_handles_labels()[1])
    if 0 < entries <= MAX_LEGEND:
        beside: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if entries > 6 else {}
        ax.legend(frameon=False, fontsize="small", **beside)
    return ax


def visible(label: str) -> str:
    """matplotlib leaves a label that starts with an underscore out of the legend."""
    return f" {label}" if label.startswith("_") else label


def literal(text: str) -> str:
    """A user's text as a label that matplotlib does not read as mathematics."""
    return text.replace("$", r"\$")


def save_picture(ax: Axes, path: str | os.PathLike[str]) -> None:
    """Write the figure that holds `ax`, in the format of the path's suffix, and close it."""
    from matplotlib import pyplot

    figure = ax.get_figure(root=True)
    assert figure is not None
    try:
        with replacing(path) as draft:
            figure.savefig(draft, dpi=200)
    finally:
        pyplot.close(figure)
