"""The nearest documents, by comparing with all of them."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import safe_sparse_dot

from protodyn.reduction.inputs import Array, Matrix, squared_lengths

_BAND = 500_000  # products at a time: 4 MB, which stays in the processor's cache


class Search:
    """Stands in for scikit-learn's NearestNeighbors, which prepares the training set anew for every band."""

    def __init__(self, X: Matrix, k: int, cosine: bool) -> None:
        self.k, self.halves = k, None if cosine else squared_lengths(X) / 2
        columns = (normalize(X) if cosine else X).T
        self.columns = columns.tocsr() if sparse.issparse(X) else columns

    def kneighbors(self, X: Matrix) -> tuple[Array, Array]:
        """For each row, the distance or 1 - cosine to its k nearest documents, and their numbers."""
        X, shape = normalize(X) if self.halves is None else X, (X.shape[0], self.k)
        best, nearest = np.empty(shape), np.empty(shape, dtype=int)
        for band in gen_batches(X.shape[0], 16 + _BAND // self.columns.shape[1]):
            products = safe_sparse_dot(X[band], self.columns, dense_output=True)
            if self.halves is not None:  # |x - z|^2 = |x|^2 - 2 (x.z - |z|^2 / 2)
                products -= self.halves
            nearest[band] = _largest(products, self.k)
            best[band] = np.take_along_axis(products, nearest[band], axis=1)
        if self.halves is None:
            return 1 - best, nearest
        return np.sqrt(np.maximum(squared_lengths(X)[:, None] - 2 * best, 0)), nearest


def _largest(values: Array, k: int) -> Array:
    """The places of the k largest values in each row. They lie in the k groups with the largest maxima."""
    rows, n = values.shape
    size = max(1, int((n / k) ** 0.5 / 2))
    groups = n // size  # group g holds the places g, g + groups, ...; the few left over are always looked at
    maxima = values[:, : size * groups].reshape(rows, size, groups).max(axis=1)
    best = np.argpartition(maxima, -k)[:, None, -k:] + groups * np.arange(size)[:, None]
    places = np.hstack([best.reshape(rows, -1), np.tile(np.arange(size * groups, n), (rows, 1))])
    return np.take_along_axis(places, np.argpartition(np.take_along_axis(values, places, 1), -k)[:, -k:], 1)
