"""The command line's names for reductions and classifiers, such as `lsi:200` or `svm-rbf:0.5`."""

import math
from typing import Any

from protodyn import ProtodynError

# Each name's estimator, its fixed parameters, and the parameter that a number after a colon sets.
Catalogue = dict[str, tuple[str | None, dict[str, str], str | None]]
REDUCTIONS: Catalogue = {
    "full": (None, {}, None),
    "lsi": ("LSI", {}, "n_components"),
    "centroid": ("Centroid", {}, None),
    "orthogonal-centroid": ("OrthogonalCentroid", {}, None),
    "lda": ("LDAGSVD", {}, "ridge"),
}
CLASSIFIERS: Catalogue = {
    "centroid-l2": ("CentroidClassifier", {"metric": "euclidean"}, None),
    "centroid-cosine": ("CentroidClassifier", {"metric": "cosine"}, None),
    "knn-l2": ("NeighborsClassifier", {"metric": "euclidean"}, "n_neighbors"),
    "knn-cosine": ("NeighborsClassifier", {"metric": "cosine"}, "n_neighbors"),
    "svm-linear": ("SupportVectors", {"kernel": "linear"}, "C"),
    "svm-poly": ("SupportVectors", {"kernel": "poly"}, "degree"),
    "svm-rbf": ("SupportVectors", {"kernel": "rbf"}, "gamma"),
}


def methods(names: str, catalogue: Catalogue, C: float = 1.0) -> dict[str, Any]:
    """An estimator for each name in a comma-separated list; None stands for the full space."""
    return {name: _method(name, catalogue, C) for name in (part.strip().lower() for part in names.split(","))}


def one_method(name: str, catalogue: Catalogue, C: float = 1.0) -> Any:
    if "," in name:
        raise ProtodynError(f"give one method, not {name!r}; `protodyn text compare` takes several")
    return _method(name.strip().lower(), catalogue, C)


def _method(spec: str, catalogue: Catalogue, C: float) -> Any:
    name, colon, number = spec.partition(":")
    if name not in catalogue:
        raise ProtodynError(f"there is no method {name!r}; choose from {', '.join(catalogue)}")
    estimator, fixed, tunable = catalogue[name]
    parameters: dict[str, Any] = {**fixed, "C": _number("C", str(C))} if "kernel" in fixed else dict(fixed)
    if colon and tunable is None:
        raise ProtodynError(f"{name} takes no number; write {name} alone")
    if colon and tunable:
        parameters[tunable] = _number(tunable, number)

    from protodyn import reduction
    from protodyn.reduction.svm import SupportVectors

    if estimator is None:
        return None
    return (SupportVectors if "kernel" in fixed else getattr(reduction, estimator))(**parameters)


def _number(parameter: str, text: str) -> float:
    whole = parameter in ("n_components", "n_neighbors", "degree")
    try:
        value = int(text) if whole else float(text)
    except ValueError:
        value = math.nan
    # With a far larger or smaller C, the SVM solvers overflow and never end.
    least = 1 if whole else 0 if parameter == "ridge" else 1e-6
    if not least <= value <= 1e6:
        raise ProtodynError(
            f"{parameter} must be a {'whole ' * whole}number from {least} to 1e6, not {text!r}"
        )
    return value
