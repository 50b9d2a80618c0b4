"""Linear discriminant analysis for data with more terms than documents; Kim et al. (2005), Algorithm 3."""

from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse

from protodyn import ProtodynError
from protodyn.reduction.inputs import labelled_documents, squared_lengths
from protodyn.reduction.matrices import fixed_signs
from protodyn.reduction.projections import SupervisedProjection
from protodyn.reduction.ridge import Centred, scaled_rows, solve_ridge


class LDAGSVD(SupervisedProjection):
    """At most p - 1 directions G with G'(Sb + Sw + ridge I) G = I and G' Sb G diagonal, the largest first.

    With Sb = Hb Hb', they span B = (Sb + Sw + ridge I)^+ Hb. If Hb' B = U diag(alpha^2) U', then
    G = B U / alpha, where alpha are the paper's generalized singular values. A document with several labels
    counts once for each. The output is not centred.

    `ridge=0` is the paper's algorithm, which overfits badly unless terms far outnumber documents.
    `"auto"` is the mean squared distance of a document from the mean: about 1 for rows of unit length.
    Fitted: `components_`, `classes_`, `ridge_`, and `separations_` (alpha^2: the share of each direction's
    scatter that lies between classes).
    """

    def __init__(self, ridge: float | str = "auto"):
        self.ridge = ridge

    def fit(self, X: Any, y: Any) -> Self:
        if self.ridge != "auto" and not (isinstance(self.ridge, Real) and 0 <= float(self.ridge) < np.inf):
            raise ProtodynError(f"ridge must be 'auto' or a finite number of at least 0, not {self.ridge!r}")
        X, members = labelled_documents(self, X, y)
        self.classes_ = members.classes
        copies = np.diff(members.indicator.indptr)
        root = np.sqrt(copies)
        if not sparse.issparse(X):
            X = X - X[copies.argmax()]  # scatter ignores a shift, and a large mean would cost digits
        data = Centred(scaled_rows(X, root), root / np.sqrt(copies.sum()))
        self.ridge_ = max(0.0, data.scatter() / copies.sum()) if self.ridge == "auto" else float(self.ridge)

        present = members.sizes > 0
        E = scaled_rows(members.indicator[:, present], 1 / np.maximum(root, 1)).toarray()
        E /= np.sqrt(members.sizes[present])
        E = data.centre(E)
        Hb = data.X.T @ E
        if np.square(Hb).sum() <= 1e-26 * squared_lengths(data.X).sum():
            raise ProtodynError("all classes have the same centroid, so no direction separates them")

        B = solve_ridge(data, E, self.ridge_)
        squares, U = np.linalg.eigh(Hb.T @ B)
        # Dependent centroids leave fewer than p - 1 directions; the others are rounding error.
        kept = np.flatnonzero(squares > 1e-12 * squares[-1])[::-1][: len(squares) - 1]
        self.separations_ = squares[kept]
        return self._keep(fixed_signs(B @ (U[:, kept] / np.sqrt(self.separations_))))
