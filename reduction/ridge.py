"""Solve (Xc' Xc + ridge I) B = Xc' E for centred data Xc, which is never formed because it is dense.

The same B is Xc' (Xc Xc' + ridge I)^+ E, so each route works over the terms or over the documents.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from protodyn.reduction.inputs import Array, Matrix, squared_lengths
from protodyn.reduction.matrices import LARGEST_SQUARE, Semidefinite, gram, refuse_large_square

TOLERANCE = 1e-8  # a bound on the relative error of conjugate gradients
SMALL_SIDE = 300  # up to here, factoring a square matrix is quicker than iterating
WEAK_RIDGE = 1e-4  # of the mean squared row of Xc; a weaker ridge leaves the system as good as singular
BLOCK = 128  # right-hand sides iterated together; the dense work grows with the square of this


@dataclass(frozen=True)
class Centred:
    """Xc = (I - u u') X for a unit vector u. Rows of X and u scaled by sqrt(w) weight the mean by w."""

    X: Matrix
    u: Array

    def centre(self, V: Array) -> Array:
        """(I - u u') V, in the memory of V where its layout allows."""
        return np.asarray(linalg.blas.dger(-1.0, self.u @ V, self.u, a=V.T, overwrite_a=True).T)

    def times(self, B: Array) -> Array:
        return self.centre(self.X @ B)

    def transposed_times(self, A: Array) -> Array:
        return np.asarray(self.X.T @ self.centre(A.copy()))

    def scatter(self) -> float:
        """The trace of Xc' Xc."""
        return float(squared_lengths(self.X).sum() - np.square(self.X.T @ self.u).sum())


def scaled_rows(X: Matrix, factors: Array) -> Matrix:
    return sparse.diags_array(factors) @ X


def solve_ridge(data: Centred, E: Array, ridge: float) -> Array:
    """B, of least norm if the ridge is zero."""
    side = min(data.X.shape)
    weak = ridge < WEAK_RIDGE * data.scatter() / len(E)
    if not weak and side > SMALL_SIDE:
        try:
            return _iterate(data, E, ridge, steps=500 if side <= LARGEST_SQUARE else 5000)
        except _Unconverged:
            pass
    refuse_large_square(side, f"LDA/GSVD with ridge={ridge:g}", "use ridge='auto', which needs none")
    return _factor(data, E, ridge, weak)


def _factor(data: Centred, E: Array, ridge: float, weak: bool) -> Array:
    X, u = data.X, data.u
    n, m = X.shape
    mean = X.T @ u

    def factored(shift: float) -> Semidefinite:
        if m <= n:  # Xc' Xc = X' X - mean mean'
            M, a, b = gram(X.T), mean, mean / 2
            magnitudes = M.diagonal() + shift
        else:  # Xc Xc' = X X' - u b' - b u'
            M, a, b = gram(X), u, X @ mean - u * (mean @ mean) / 2
            magnitudes = M.diagonal() + u**2 * (mean @ mean) + shift
        M = linalg.blas.dger(-1.0, a, b, a=M.T, overwrite_a=True)
        M = linalg.blas.dger(-1.0, b, a, a=M, overwrite_a=True).T
        M[np.diag_indices_from(M)] += shift
        return Semidefinite.of(M, magnitudes, roundings=max(n, m))

    # A weak ridge would magnify whatever lies in the null space, so that is found and removed first.
    first = factored(0 if weak else ridge)
    system = factored(ridge) if weak and ridge else first
    solution = first.project(system.solve(first.project(data.transposed_times(E) if m <= n else E)))
    return solution if m <= n else data.transposed_times(solution)


def _iterate(data: Centred, E: Array, ridge: float, steps: int) -> Array:
    """Conjugate gradients, after the terms that only one document has are eliminated.

    They are half of a vocabulary. Their rows of B follow from the residual of their one document. What
    remains is the same problem, with each row shrunk by sqrt(ridge / (ridge + |its lone terms|^2)).
    """
    X = data.X
    if not sparse.issparse(X):
        return _iterate_blocks(data, E, ridge, steps)
    lone = np.bincount(X.indices, minlength=X.shape[1]) <= 1
    shrink = np.sqrt(ridge / (ridge + squared_lengths(X[:, lone])))
    u = data.u * shrink
    rest = Centred(scaled_rows(X[:, ~lone], shrink), u / np.linalg.norm(u))
    E = rest.centre(E * shrink[:, None])
    shared = _iterate_blocks(rest, E, ridge, steps)
    E -= rest.times(shared)
    E *= shrink[:, None] / ridge
    B = np.asarray(X.T @ E)
    B[~lone] = shared
    return B


def _iterate_blocks(data: Centred, E: Array, ridge: float, steps: int) -> Array:
    X = data.X
    n, m = X.shape

    def solve(block: Array) -> Array:
        # Over the terms, a diagonal preconditioner keeps the number of steps level as documents are added.
        # Over the documents there is none as good, so that side pays only when it is much the smaller.
        if m > 3 * n:
            A = _block_cg(lambda P: data.times(X.T @ P), ridge, block.copy(), np.ones(n), steps)
            return data.transposed_times(A)
        # Half the diagonal: the block removes the large eigenvalues, which carry the other half.
        diagonal = squared_lengths(X.T) / 2 + ridge
        return _block_cg(lambda P: X.T @ data.times(P), ridge, data.transposed_times(block), diagonal, steps)

    return np.hstack([solve(block) for block in np.array_split(E, -(-E.shape[1] // BLOCK), axis=1)])


class _Unconverged(Exception):
    pass


def _block_cg(M: Callable[[Array], Array], ridge: float, R: Array, diagonal: Array, steps: int) -> Array:
    """Solve (M + ridge I) S = R by block conjugate gradients, overwriting R with the residual.

    All columns share their search directions P, so many classes take fewer steps than few.
    """
    S, P = np.zeros_like(R), R / diagonal[:, None]
    for _ in range(steps):
        if np.linalg.norm(R) <= TOLERANCE * ridge * np.linalg.norm(S):  # the error is at most |R| / ridge
            return S
        Q = M(P)
        Q += ridge * P
        inverse = _pseudo_inverse(P.T @ Q)
        step = inverse @ (P.T @ R)
        S += P @ step
        R -= Q @ step
        Z = R / diagonal[:, None]
        Z -= P @ (inverse @ (Q.T @ Z))
        P = Z
    raise _Unconverged


def _pseudo_inverse(M: Array) -> Array:
    """Invert P' M P on the directions that are still independent, however short they have become."""
    lengths = np.sqrt(np.where(M.diagonal() > 0, M.diagonal(), 1))
    scale = np.outer(lengths, lengths)
    return np.asarray(np.linalg.pinv(M / scale, rtol=1e-12, hermitian=True) / scale)
