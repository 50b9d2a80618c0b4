"""Keep a symmetric start exactly symmetric, so that rounding does not choose which twin goes where."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import sympy
from numpy.typing import NDArray

from protodyn.numerics.kernels import evaluate_at
from protodyn.numerics.setting import Setting
from protodyn.numerics.systems import System

Array = NDArray[np.float64]
Swap = tuple[NDArray[np.intp], NDArray[np.intp]]  # of the units, and of the reference vectors


class Subspace(NamedTuple):
    """The states y = basis @ z that share the start's symmetry, where z = y[chosen]."""

    basis: Array
    chosen: list[int]
    copies: NDArray[np.intp]  # for each entry of R and of Q, the first entry that must equal it


def subspace(system: System, setting: Setting, point: int) -> Subspace | None:
    """Where this point's run must stay, if swapping twins or reference vectors leaves its start as it is."""
    process, frame = system.process, system.frame
    if not process.twins:
        return None
    K, M = process.K, process.M
    R0, Q0, T = setting.R0[point], setting.Q0[point], setting.T[point]
    twins = [_swapped(K, *pair) for group in process.twins for pair in combinations(group, 2)]
    units = [u for u in (np.arange(K), *twins) if (Q0[u][:, u] == Q0).all()]
    references = [np.arange(M), *(_swapped(M, *pair) for pair in combinations(range(M), 2))]
    references = [m for m in references if (T[m][:, m] == T).all()]
    swaps = [(u, m) for u in units for m in references if (R0[u][:, m] == R0).all()][1:]
    swaps = [s for s in swaps if s[1] is references[0] or _respects(system, setting.values[point], s)]
    if not swaps:
        return None

    R, Q = np.arange(K * M).reshape(K, M), K * M + np.arange(K * K).reshape(K, K)
    R, Q = R, np.minimum(Q, Q.T)
    for _ in range(2 * (K + M)):
        for u, m in swaps:
            R, Q = np.minimum(R, R[u][:, m]), np.minimum(Q, Q[u][:, u])
    copies = np.concatenate([R.ravel(), Q.ravel()])
    orbits = [frame.pack(frame.L @ (R == i), frame.L @ (Q == i) @ frame.L.T) for i in np.unique(copies)]  # noqa: SIM300
    echelon, chosen = sympy.Matrix(np.array(orbits).tolist()).rref()
    return Subspace(np.array(echelon, float).T, list(chosen), copies)


def _swapped(count: int, i: int, j: int) -> NDArray[np.intp]:
    order = np.arange(count)
    order[[i, j]] = j, i
    return order


def _respects(system: System, values: Array, swap: Swap) -> bool:
    """Whether the flow commutes with the swap, as for two like teachers or two like clusters."""
    if not system.autonomous:
        return not system.process.attracts
    frame, (u, m) = system.frame, swap
    turn = frame.L @ np.eye(len(u))[u] @ frame.inverse

    def swapped(y: Array) -> Array:
        X, P = frame.unpack(y)
        return frame.pack(turn @ X[:, m], turn @ P @ turn.T)

    draw = np.random.default_rng(0).normal
    spread = draw(size=(len(u), len(u)))
    y = frame.pack(draw(size=(len(u), len(m))) / 3, spread @ spread.T + np.eye(len(u)))
    rates, after = evaluate_at(system.rates, 0, np.array([y, swapped(y)]), values)
    before = swapped(rates)
    return bool(np.abs(before - after).max() <= 1e-13 * np.abs(before).max())
