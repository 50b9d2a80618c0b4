"""The overlaps at alpha = 0."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protodyn import ProtodynError
from protodyn.numerics import Floats
from protodyn.theory.process import Process

_Q0 = 1e-4


@lru_cache(maxsize=256)
def default_start(process: Process) -> tuple[Floats, Floats]:
    """Q0 = 1e-4 and R0 = 0, except that a twin w_k has the overlap k/10,000 with B_k, counted cyclically."""
    R0 = np.zeros((process.K, process.M))
    for k in (k for group in process.twins for k in group):
        R0[k, k % process.M] = (k + 1) / 10_000
    return R0, _Q0 * np.eye(process.K)


def fitted_to_teachers(R0: Floats, T: Floats) -> Floats:
    """The default R0, except for teachers so alike or so short that no vectors have those overlaps.

    There its entries are the twins' components along the teachers' directions.
    """
    if not R0.any() or (possible := is_possible(R0, _Q0 * np.eye(len(R0)), T)).all():
        return R0
    return np.where(possible[..., None, None], R0, R0 @ (T / _lengths(T)[..., None]))


def start_matrix(value: Any, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """R0 or Q0 with its matrix in the last two axes. A number fills R0, or the diagonal of Q0."""
    given = np.asarray(value)
    given = given if given.dtype.kind in "fiu" else given.astype(object)
    if given.ndim == 0:
        return np.where(np.eye(shape[0], dtype=bool) if name == "Q0" else np.ones(shape, bool), given, 0)
    if given.shape[-2:] != shape:
        raise ProtodynError(
            f"{name} must be a number, or have a {shape[0]} x {shape[1]} matrix in its last two axes, "
            f"but has the shape {given.shape}"
        )
    return given


def require_possible(R0: Floats, Q0: Floats, T: Floats, chosen_R0: bool) -> None:
    """Refuse overlaps that no vectors can have."""
    if not any(each.strides[0] for each in (R0, Q0, T)):
        R0, Q0, T = R0[:1], Q0[:1], T[:1]
    if not _is_gram(T).all():
        raise ProtodynError("no teachers can have the overlaps T; it must be positive semidefinite")
    if np.abs(Q0 - Q0.swapaxes(1, 2)).max() > 1e-14 * np.abs(Q0).max():
        raise ProtodynError("Q0 must be symmetric, as Q0[k, l] is the overlap of w_k and w_l")
    if not is_possible(R0, Q0, T).all():
        default = "" if chosen_R0 or not R0.any() else " (the default R0 is not zero here, so give R0 too)"
        raise ProtodynError(
            f"no vectors can have these R0 and Q0{default}: Q0 - R0 T^-1 R0' must be positive semidefinite, "
            "so raise Q0 or shrink R0"
        )


def is_possible(R: Floats, Q: Floats, T: Floats) -> Any:
    """Whether vectors can have these overlaps, for any axes in front."""
    front = np.broadcast_shapes(R.shape[:-2], Q.shape[:-2], T.shape[:-2])
    R, Q, T = (np.broadcast_to(each, front + each.shape[-2:]) for each in (R, Q, T))
    return _is_gram(np.block([[Q, R], [R.mT, T]]))


def _is_gram(matrix: Floats) -> Any:
    """Positive semidefinite, judged on the cosines so that a short vector counts as much as a long one."""
    squares, lengths = np.einsum("...ii->...i", matrix), _lengths(matrix)
    sound = (np.isfinite(matrix) & ((squares > 0)[..., None] | (matrix == 0))).all(axis=(-2, -1))
    cosines = np.where(sound[..., None, None], matrix, 0) / lengths[..., None] / lengths[..., None, :]
    return sound & (np.linalg.eigvalsh(cosines)[..., 0] > -1e-12)


def _lengths(gram: Floats) -> Floats:
    """Of the vectors, with 1 for any that has none."""
    squares = np.einsum("...ii->...i", gram)
    return np.sqrt(np.where((squares > 0) & (squares < np.inf), squares, 1))
