"""Keep a symmetric start exactly symmetric, so that rounding does not choose which twin goes where."""

from collections import defaultdict
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import sympy
from numpy.typing import NDArray

from protodyn.numerics import Floats
from protodyn.numerics.frames import Frame
from protodyn.numerics.kernels import evaluate_at
from protodyn.numerics.setting import Setting
from protodyn.numerics.systems import System

Swap = tuple[NDArray[np.intp], NDArray[np.intp]]  # of the units, and of the reference vectors


class Subspace(NamedTuple):
    """The states y = basis @ z that share the start's symmetry, where z = y[chosen]."""

    basis: Floats
    chosen: list[int]
    copies: NDArray[np.intp]  # for each entry of R and of Q, the first entry that must equal it


def subspaces(system: System, setting: Setting, points: slice | NDArray[np.intp]) -> dict[int, Subspace]:
    """Where runs must stay, for those of these points whose start survives a swap of twins or of B_m."""
    process, values = system.process, setting.values[points]
    if not process.twins:
        return {}
    K, M = process.K, process.M
    R0, Q0, T = setting.R0[points], setting.Q0[points], setting.T[points]

    def kept(matrices: Floats, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> NDArray[np.bool_]:
        return np.asarray((matrices[:, rows][:, :, columns] == matrices).all(axis=(1, 2)))

    twins = [_swapped(K, *pair) for group in process.twins for pair in combinations(group, 2)]
    pairs = [_swapped(M, *pair) for pair in combinations(range(M), 2)]
    units = [(u, fits) for u in (np.arange(K), *twins) if (fits := kept(Q0, u, u)).any()]
    references = [(m, fits) for m in (np.arange(M), *pairs) if (fits := kept(T, m, m)).any()]
    swaps: dict[int, list[Swap]] = defaultdict(list)
    for (u, keeps_Q), (m, keeps_T) in list(product(units, references))[1:]:
        for i in np.flatnonzero(keeps_Q & keeps_T & kept(R0, u, m)).tolist():
            if m is references[0][0] or _respects(system, values[i], (u, m)):
                swaps[i].append((u, m))
    return {i: _fixed_by(system.frame, each) for i, each in swaps.items()}


def _fixed_by(frame: Frame, swaps: list[Swap]) -> Subspace:
    K, M = frame.process.K, frame.process.M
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


def _respects(system: System, values: Floats, swap: Swap) -> bool:
    """Whether the flow commutes with the swap, as for two like teachers or two like clusters."""
    if not system.autonomous:
        return not system.process.attracts
    frame, (u, m) = system.frame, swap
    turn = frame.L @ np.eye(len(u))[u] @ frame.inverse

    def swapped(y: Floats) -> Floats:
        X, P = frame.unpack(y)
        return frame.pack(turn @ X[:, m], turn @ P @ turn.T)

    draw = np.random.default_rng(0).normal
    spread = draw(size=(len(u), len(u)))
    y = frame.pack(draw(size=(len(u), len(m))) / 3, spread @ spread.T + np.eye(len(u)))
    rates, after = evaluate_at(system.rates, 0, np.array([y, swapped(y)]), values)
    before = swapped(rates)
    return bool(np.abs(before - after).max() <= 1e-13 * np.abs(before).max())
