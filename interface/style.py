"""The look that every plot shares."""

import os

from matplotlib.axes import Axes

from protodyn.files import replacing

# Okabe and Ito's palette for colour-blind readers, the darker colours first.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")


def axes_or_new(ax: Axes | None) -> Axes:
    """The axes given, or new ones of a single column's size."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(5.2, 3.6), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: str) -> str:
    """A user's text as a label that matplotlib does not read as mathematics."""
    return text.replace("$", r"\$")


def save_picture(ax: Axes, path: str | os.PathLike[str]) -> None:
    """Write the figure that holds `ax`, in the format of the path's suffix, and close it."""
    from matplotlib import pyplot

    figure = ax.get_figure(root=True)
    assert figure is not None
    with replacing(path) as draft:
        figure.savefig(draft, dpi=200)
    pyplot.close(figure)
