"""The nearest documents by cosine."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import safe_sparse_dot

from protodyn.reduction.inputs import Array, Matrix

_BAND = 500_000  # cosines at a time: 4 MB, which stays in the processor's cache


class CosineSearch:
    """Stands in for scikit-learn's NearestNeighbors, which normalizes the training set for every band."""

    def __init__(self, X: Matrix, k: int) -> None:
        self.k, self.columns = k, normalize(X).T
        if sparse.issparse(X):
            self.columns = self.columns.tocsr()

    def kneighbors(self, X: Matrix) -> tuple[Array, Array]:
        """For each row, 1 - cosine with its k nearest training documents, and their numbers."""
        X, shape = normalize(X), (X.shape[0], self.k)
        distances, nearest = np.empty(shape), np.empty(shape, dtype=int)
        for band in gen_batches(X.shape[0], 16 + _BAND // self.columns.shape[1]):
            cosines = safe_sparse_dot(X[band], self.columns, dense_output=True)
            nearest[band] = _largest(cosines, self.k)
            distances[band] = 1 - np.take_along_axis(cosines, nearest[band], axis=1)
        return distances, nearest


def _largest(values: Array, k: int) -> Array:
    """The places of the k largest values in each row. They lie in the k groups with the largest maxima."""
    rows, n = values.shape
    size = max(1, int((n / k) ** 0.5 / 2))
    groups = n // size  # group g holds the places g, g + groups, ...; the few left over are always looked at
    maxima = values[:, : size * groups].reshape(rows, size, groups).max(axis=1)
    best = np.argpartition(maxima, -k)[:, None, -k:] + groups * np.arange(size)[:, None]
    places = np.hstack([best.reshape(rows, -1), np.tile(np.arange(size * groups, n), (rows, 1))])
    return np.take_along_axis(places, np.argpartition(np.take_along_axis(values, places, 1), -k)[:, -k:], 1)
