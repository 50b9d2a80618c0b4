"""Formulas of Biehl, Ghosh and Hammer (2007), as printed there. Only `verify` reads them.

Labels are +1 and -1, and x = (h_+, h_-, b_+, b_-).
"""

from collections.abc import Mapping
from typing import NamedTuple

import sympy
from sympy import Expr, Matrix, S, Symbol, sqrt

from protodyn.theory.functions import Phi, phi
from protodyn.theory.language import alpha, eta, parameter
from protodyn.theory.process import Space

LABELS = (1, -1)
_space = Space(("+", "-"), ("+", "-"))
_index = {1: 0, -1: 1}
R = {(l, m): _space.R[_index[l], _index[m]] for l in LABELS for m in LABELS}
Q = {(l, m): _space.Q[_index[l], _index[m]] for l in LABELS for m in LABELS}
lam, delta, p_plus = parameter("lam"), parameter("delta"), parameter("p_plus")
p = {1: p_plus, -1: 1 - p_plus}
v = {1: parameter("v_plus"), -1: parameter("v_minus")}

Formulas = Mapping[Symbol, Expr]
# <G> and then the four <x_n G>, for a function G of the example, by prototype l and cluster k.
Averages = Mapping[tuple[int, int], Matrix]


def mean(k: int) -> Matrix:
    """Eq. 21."""
    return lam * Matrix([R[1, k], R[-1, k], int(k == 1), int(k == -1)])


def covariance(k: int) -> Matrix:
    """Appendix A.1."""
    return v[k] * Matrix(sympy.BlockMatrix([[_space.Q, _space.R], [_space.R.T, sympy.eye(2)]]))


def _step(slopes: Matrix, threshold: Expr, k: int) -> Matrix:
    """<Theta(slopes.x - threshold)> and <x Theta> in cluster k; Eqs. 29, 31 and 32."""
    deviation = sqrt(sympy.factor(slopes.dot(covariance(k) * slopes)))
    score = (slopes.dot(mean(k)) - threshold) / deviation
    return Matrix([Phi(score), *(covariance(k) * slopes * phi(score) / deviation + mean(k) * Phi(score))])


def _winning(s: int, k: int) -> Matrix:
    """Eq. 27."""
    return _step(Matrix([2 * s, -2 * s, 0, 0]), Q[s, s] - Q[-s, -s], k)


def _mistaken(k: int, margin: Expr) -> Matrix:
    """Eq. 33."""
    return _step(Matrix([-2 * k, 2 * k, 0, 0]), -(Q[k, k] - Q[-k, -k] - margin), k)


def _odes(gate: Averages, exclusive: bool) -> Formulas:
    """Eqs. 22 to 25, for f_l = l sigma G_l. The G_l are `exclusive` in LVQ1, and else the same."""

    def signed(l: int, entry: int) -> Expr:
        return sum(k * p[k] * gate[l, k][entry] for k in LABELS)

    def pulled(l: int, m: int) -> Expr:
        return l * (signed(l, 1 + _index[m]) - signed(l, 0) * Q[l, m])

    def noise(l: int, m: int) -> Expr:
        return (int(l == m) if exclusive else l * m) * sum(p[k] * v[k] * gate[l, k][0] for k in LABELS)

    rates = {R[l, m]: eta * l * (signed(l, 3 + _index[m]) - signed(l, 0) * R[l, m]) for l, m in R}
    return rates | {Q[l, m]: eta * (pulled(l, m) + pulled(m, l) + eta * noise(l, m)) for l, m in Q}


def _unequal_priors() -> Formulas:
    b = 2 * p_plus - 1
    E = sympy.exp(alpha * eta * b)
    V, L = v[1] * (1 + b) + v[-1] * (1 - b), lam**2 * (1 + b**2)
    far = (2 * (E - 1) ** 2 * L + (E**2 - 1) * eta * b * V) / (4 * b**2)
    return {
        R[1, 1]: -lam * (1 + b) * (1 / E - 1) / (2 * b),
        R[1, -1]: lam * (1 - b) * (1 / E - 1) / (2 * b),
        R[-1, 1]: -lam * (1 + b) * (E - 1) / (2 * b),
        R[-1, -1]: lam * (1 - b) * (E - 1) / (2 * b),
        Q[1, 1]: far / E**2,
        Q[1, -1]: -((E - 1) ** 2 * L / E + alpha * eta**2 * b**2 * V) / (2 * b**2),
        Q[-1, -1]: far,
    }


class Paper(NamedTuple):
    averages: Mapping[str, Averages]  # by rule
    odes: Mapping[str, Formulas]  # by rule
    error: Expr  # Eqs. 14 and 15
    unequal_priors: Formulas  # Eq. 37
    equal_priors: Formulas  # Eq. 38


def paper() -> Paper:
    averages: dict[str, Averages] = {
        "lvq1": {(l, k): _winning(l, k) for l, k in R},
        "lvq+-": {(l, k): Matrix([1, *mean(k)]) for l, k in R},
        "lfm": {(l, k): _mistaken(k, S.Zero) for l, k in R},
        "lfm-w": {(l, k): _mistaken(k, S.Zero) - _mistaken(k, delta) for l, k in R},
    }
    gap = sqrt(Q[1, 1] - 2 * Q[1, -1] + Q[-1, -1])
    scores = {
        s: (Q[s, s] - Q[-s, -s] - 2 * lam * (R[s, s] - R[-s, s])) / (2 * sqrt(v[s]) * gap) for s in LABELS
    }
    equal = {R[l, m]: l * m * lam * eta * alpha / 2 for l, m in R}
    equal |= {Q[l, m]: l * m * eta**2 * alpha * (alpha * lam**2 + v[1] + v[-1]) / 2 for l, m in Q}
    return Paper(
        averages,
        {rule: _odes(gate, exclusive=rule == "lvq1") for rule, gate in averages.items()},
        sum(p[s] * Phi(scores[s]) for s in LABELS),
        _unequal_priors(),
        equal,
    )
