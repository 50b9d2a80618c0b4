"""The leading eigenvectors of X X', which is formed only if it is small."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from protodyn import ProtodynError
from protodyn.reduction.inputs import Array, Matrix, squared_lengths
from protodyn.reduction.matrices import gram, refuse_large_square

_SHIFT = 1e-3  # of the mean eigenvalue; ARPACK cannot start on a zero matrix, nor converge to a zero


def leading_eigenvectors(X: Matrix, k: int) -> tuple[Array, Array]:
    """The k largest eigenvalues of X X', in falling order, and their vectors as columns."""
    side = X.shape[0]
    if side <= max(10 * k, 200):  # where Lanczos iteration is the slower
        refuse_large_square(side, f"LSI with {k} dimensions", "ask for fewer")
        values, U = linalg.eigh(gram(X), subset_by_index=(side - k, side - 1), overwrite_a=True)
        return values[::-1], U[:, ::-1]
    rng, transposed = np.random.default_rng(0), X.T
    scale = squared_lengths(X).mean() or 1.0  # for small eigenvalues, ARPACK's tolerance is absolute

    def beyond(U: Array, count: int, tolerance: float) -> tuple[Array, Array]:
        """The leading eigenpairs among those orthogonal to the eigenvectors U."""

        def times(v: Array) -> Array:
            product = X @ (transposed @ v) / scale + _SHIFT * v
            return np.asarray(product - U @ (U.T @ product))

        operator, start = LinearOperator((side, side), times, dtype=float), rng.normal(size=side)
        try:
            values, vectors = eigsh(operator, count, v0=start, ncv=count + max(30, count // 2), tol=tolerance)
        except ArpackError as error:
            raise ProtodynError(f"LSI with {k} dimensions does not converge; try another number") from error
        return values, vectors

    # Duplicates give repeated eigenvalues, which one start vector finds only once. So search what is left.
    values, U = np.empty(0), np.empty((side, 0))
    while not len(values) or beyond(U, 1, 1e-3)[0] > values[-1] + 1e-9 * values[0]:
        values, U = map(np.hstack, zip((values, U), beyond(U, k, 1e-10), strict=True))
        largest = np.argsort(-values, kind="stable")[:k]
        values, U = values[largest], U[:, largest]
    return (values - _SHIFT) * scale, U
