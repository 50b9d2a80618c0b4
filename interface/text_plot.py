"""A scatter plot of reduced documents, by class."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from scipy import linalg

from protodyn.reduction.inputs import Array
from protodyn.reduction.matrices import fixed_signs
from protodyn.style import COLOURS, axes_or_new, literal

# A colour and a shape for each of the largest classes; more cannot be told apart. Grey is kept for the rest.
_FURTHER_COLOURS = ("#8C510A", "#6A3D9A", "#B2DF3A", "#E7298A", "#004D40", "#FDBF9F", "#A50F15")
_STYLES = [(colour, "o") for colour in COLOURS[:-1]] + [(colour, "^") for colour in _FURTHER_COLOURS]


def principal_plane(coordinates: Array) -> Array:
    """The coordinates along the two axes of their greatest spread."""
    centred = coordinates - coordinates.mean(axis=0)
    return np.asarray(centred @ fixed_signs(linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :2]))


def scatter(points: Array, labels: list[tuple[str, ...]], axis_name: str, title: str) -> Axes:
    """The first two coordinates, or a strip for each class if there is only one.

    The largest classes have a colour each, and a document in several of them takes the smallest.
    """
    sizes = Counter(label for own in labels for label in own)
    ranked = sorted(sizes, key=lambda name: (-sizes[name], name))[: len(_STYLES)]
    rank = {name: k for k, name in enumerate(ranked)}
    groups = np.array([max((rank.get(label, -1) for label in own), default=-1) for own in labels])
    names = dict(enumerate(ranked)) | {-1: "other" if sizes else "unlabelled"}

    ax = axes_or_new(None)
    strips = points.shape[1] == 1
    heights = np.random.default_rng(0).uniform(-0.3, 0.3, len(groups)) - groups if strips else points[:, 1]
    size = float(np.clip(15_000 / len(groups), 4, 24))
    shown = np.unique(groups).tolist()
    dots = {}
    for k in shown:  # the large classes first, so that they do not hide the small
        colour, marker = _STYLES[k] if k >= 0 else (COLOURS[-1], "o")
        x, y = points[groups == k, 0], heights[groups == k]
        dots[k] = ax.scatter(x, y, s=size, color=colour, marker=marker, alpha=0.75, linewidths=0)
    captions = {k: literal(names[k] if len(names[k]) <= 24 else names[k][:23] + "…") for k in shown}
    if strips:
        ax.set_yticks([-k for k in shown], list(captions.values()))
    else:
        ax.set_ylabel(f"{axis_name} 2")
        order = sorted(shown, key=lambda k: k < 0)
        ax.legend(
            [dots[k] for k in order],
            [captions[k] for k in order],
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            frameon=False,
            fontsize="small",
            handletextpad=0.1,
            markerscale=(30 / size) ** 0.5,
        )
    ax.locator_params(axis="x", nbins=6)
    ax.set_xlabel(f"{axis_name} 1")
    ax.set_title(literal(title), fontsize="medium")
    return ax
