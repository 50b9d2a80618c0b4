"""Where to cut the range of a Gaussian integral, so that no sharp feature falls between nodes."""

import math

REACH = 38.0  # the normal density underflows beyond it


def panel_edges(
    lower: float, upper: float, features: tuple[tuple[float, float], ...], reach: float = REACH
) -> list[float]:
    """Edges that resolve the density, and close in geometrically on the zero of each feature a t + b."""
    lower, upper = max(lower, -reach), min(upper, reach)
    edges = [-9.0, -4.5, 0.0, 4.5, 9.0]
    for a, b in features:
        if math.isfinite(a) and abs(b) < reach * abs(a):
            edges.append(-b / a)
            width = max(3 / abs(a), 1e-15)
            while width < 3:
                edges.append(-b / a - width)
                edges.append(-b / a + width)
                width *= 3
    # Sorted by insertion, as numba takes seconds to compile `sorted`.
    kept = [lower, upper] if lower < upper else [lower]
    for edge in edges:
        if lower + 1e-14 * abs(edge) < edge < upper - 1e-14 * abs(edge):  # not an end itself, rounded
            place = 1
            while kept[place] < edge:
                place += 1
            kept.insert(place, edge)
    return kept
