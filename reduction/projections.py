"""Reductions by one linear map: LSI, and the two centroid methods of Kim et al. (2005)."""

from typing import Any, Self

import numpy as np
from scipy import linalg

from protodyn import ProtodynError
from protodyn.reduction.inputs import Array, Transformer, documents, labelled_documents, whole_number
from protodyn.reduction.matrices import EPSILON, fixed_signs
from protodyn.reduction.spectrum import leading_eigenvectors


class Projection(Transformer):
    """The map q -> q G from m terms to a few dimensions, where `components_` is G transposed."""

    components_: Array

    def transform(self, X: Any) -> Array:
        return np.asarray(documents(self, X) @ self.components_.T)

    def _keep(self, G: Array) -> Self:
        self.components_ = np.ascontiguousarray(G).T  # a sparse product would copy any other layout
        self._n_features_out = G.shape[1]
        return self


class SupervisedProjection(Projection):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class LSI(Projection):
    """Latent semantic indexing: project on the leading right singular vectors, uncentred and unscaled.

    `n_components="auto"` is 100, or all there are. Coordinates beyond the rank of the data are zero.
    Fitted: `components_`, `singular_values_`.
    """

    def __init__(self, n_components: int | str = "auto"):
        self.n_components = n_components

    def fit(self, X: Any, y: Any = None) -> Self:
        X = documents(self, X, fitting=True)
        n, m = X.shape
        k = min(100, n, m) if self.n_components == "auto" else whole_number("n_components", self.n_components)
        if k > min(n, m):
            raise ProtodynError(
                f"LSI of {n} documents and {m} terms has at most {min(n, m)} dimensions, not {k}"
            )
        wide = X if n <= m else X.T
        squares, U = leading_eigenvectors(wide, k)
        if squares[-1] > 1e-4 * squares[0]:
            self.singular_values_ = np.sqrt(squares)
            return self._keep(fixed_signs(X.T @ (U / self.singular_values_) if n <= m else U))
        # Small singular values lose digits as squares; a thin SVD within their subspace restores them.
        V, values, rotation = linalg.svd(wide.T @ U, full_matrices=False, check_finite=False)
        present = values > values[0] * max(n, m) * EPSILON
        self.singular_values_ = values * present
        return self._keep(fixed_signs(V if n <= m else U @ rotation.T) * present)


class Centroid(SupervisedProjection):
    """Algorithm 1: the coefficients z that minimize |z C - q|, where the rows of C are the p centroids.

    If the centroids are linearly dependent, z is the shortest such vector.
    Fitted: `components_`, and `classes_` in the order of the coordinates.
    """

    def fit(self, X: Any, y: Any) -> Self:
        X, members = labelled_documents(self, X, y)
        self.classes_ = members.classes
        Q, R = _factor_centroids(members.centroids(X))
        return self._keep(Q @ linalg.pinv(R, rtol=0).T)


class OrthogonalCentroid(SupervisedProjection):
    """Algorithm 2: project on an orthonormal basis of the centroids, which keeps their distances and angles.

    There is one dimension a class, or fewer if the centroids are linearly dependent.
    Fitted: `components_`, `classes_`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        X, members = labelled_documents(self, X, y)
        self.classes_ = members.classes
        return self._keep(_factor_centroids(members.centroids(X))[0])


def _factor_centroids(centroids: Array) -> tuple[Array, Array]:
    """C' = Q R, where Q has orthonormal columns, as many as C has independent rows."""
    Q, R = linalg.qr(centroids.T, mode="economic", overwrite_a=True, check_finite=False)
    U, values, _ = linalg.svd(R, full_matrices=False)
    rank = np.count_nonzero(values > values[0] * max(centroids.shape) * EPSILON)
    if rank == 0:
        raise ProtodynError("every class centroid is zero; the documents need terms that some others lack")
    # A positive diagonal makes the QR decomposition unique.
    turn = np.diag(np.sign(R.diagonal())) if rank == len(centroids) else fixed_signs(U[:, :rank])
    return Q @ turn, turn.T @ R
