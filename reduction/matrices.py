"""Square matrices over the documents or the terms: building them, and solving singular systems with them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse
from sklearn.utils import gen_batches
from sklearn.utils.extmath import safe_sparse_dot

from protodyn import ProtodynError
from protodyn.reduction.inputs import Array, Matrix

EPSILON = float(np.finfo(float).eps)
LARGEST_SQUARE = 20_000  # rows of a dense square matrix: 3.2 GB


def refuse_large_square(side: int, purpose: str, remedy: str) -> None:
    if side > LARGEST_SQUARE:
        raise ProtodynError(
            f"{purpose} needs a dense {side:,} x {side:,} matrix, and the limit is {LARGEST_SQUARE:,} rows; "
            f"{remedy}"
        )


def gram(X: Matrix, Z: Matrix | None = None) -> Array:
    """X Z', or X X', as a dense matrix; a band of rows at a time, since a sparse result would be larger."""
    Z = X if Z is None else Z
    if not sparse.issparse(X) and not sparse.issparse(Z):
        return np.asarray(X @ Z.T)
    rows, columns = sparse.csr_array(X), sparse.csr_array(Z.T)
    result = np.empty((X.shape[0], Z.shape[0]))
    for band in gen_batches(X.shape[0], 256):
        result[band] = safe_sparse_dot(rows[band], columns, dense_output=True)
    return result


def fixed_signs(G: Array) -> Array:
    """G with the largest entry of each column positive, so that the solver does not choose the signs."""
    return np.asarray(G * np.where(G.max(axis=0) >= -G.min(axis=0), 1.0, -1.0))


@dataclass(frozen=True)
class Semidefinite:
    """A positive semidefinite matrix M, factored in its own memory by Cholesky's method with pivots."""

    factor: Array  # lower triangle L: L L' = (M / scale / scale')[order, order] on the first `rank` pivots
    order: Array
    rank: int
    scale: Array
    null_space: Array  # orthonormal columns

    @classmethod
    def of(cls, M: Array, magnitudes: Array, roundings: int) -> Self:
        """Factor and overwrite M, in which entry i, j sums `roundings` terms to sqrt(magnitudes i, j)."""
        side = len(M)
        scale = np.sqrt(np.where(magnitudes > 0, magnitudes, 1))[:, None]
        M /= scale
        M /= scale.T
        noise = 10 * max(side, roundings, 100) * EPSILON  # a smaller pivot is rounding error
        L, pivots, rank, _ = linalg.lapack.dpstrf(M.T, tol=noise, lower=True, overwrite_a=True)
        order = pivots - 1
        # With L = [L1 0; L2 I], the last columns of the inverse of L' span the null space.
        L[rank:, rank:] = np.eye(side - rank)
        null = np.empty((side, side - rank))
        null[order] = _triangular(L, np.eye(side, side - rank, -rank), transposed=True)
        return cls(L, order, rank, scale, np.linalg.qr(null / scale)[0])

    def project(self, V: Array) -> Array:
        """The part of each column of V that lies in the range of M."""
        return np.asarray(V - self.null_space @ (self.null_space.T @ V))

    def solve(self, V: Array) -> Array:
        """A solution of M A = V, for V in the range of M."""
        half = _triangular(self.factor, (V / self.scale)[self.order], transposed=False)
        half[self.rank :] = 0
        A = np.empty_like(V)
        A[self.order] = _triangular(self.factor, half, transposed=True)
        return np.asarray(A / self.scale)


def _triangular(L: Array, V: Array, *, transposed: bool) -> Array:
    return np.asarray(linalg.solve_triangular(L, V, trans=int(transposed), lower=True, check_finite=False))
