"""Gaussian averages of polynomial x steps x smooth factors, by Stein's lemma.

For jointly Gaussian z with means m and covariances C, <z_i G> = m_i <G> + sum_j C_ij <dG/dz_j>. The
derivative of a step is a delta function, which conditions the Gaussian. Phi(z) and phi(z) are a step and a
delta function of z plus independent unit noise. What remains are densities and orthant probabilities.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import combinations, combinations_with_replacement
from typing import Any, Literal, NamedTuple

import sympy
from sympy import Expr, S, Symbol, sqrt

from protodyn.theory.functions import GaussianIntegral, Phi, Theta, orthant2, orthant3, orthant4, phi, t

MAX_STEPS = 4  # steps and factors Phi in one product

Gate = Literal["weight", "Theta", "Phi", "phi", "exp", "1"]
_GATES: dict[str, Any] = {"Theta": Theta, "Phi": Phi, "phi": phi, "exp": sympy.exp, "1": lambda z: S.One}


class Minor(sympy.Function):  # type: ignore[misc]
    """A principal minor of a covariance matrix, and the product of its diagonal. It stands for the minor.

    The mark tells sympy that it is positive, and numerical code how far rounding can take it below zero.
    """

    is_positive = True
    is_number = False

    @classmethod
    def eval(cls, value: Expr, size: Expr) -> Expr | None:
        return value if value.is_number and value.is_positive else None


def z(i: int) -> Symbol:
    return Symbol(f"z_{i + 1}_", real=True)


def mean(i: int) -> Symbol:
    return Symbol(f"m_{i + 1}_", real=True)


def covariance(i: int, j: int) -> Symbol:
    return Symbol(f"C_{min(i, j) + 1}{max(i, j) + 1}_", real=True, positive=(i == j) or None)


def moments(count: int, centred: bool) -> tuple[Symbol, ...]:
    """The means, unless they are zero, and then the upper triangle of the covariance."""
    pairs = combinations_with_replacement(range(count), 2)
    return (*(() if centred else map(mean, range(count))), *(covariance(*pair) for pair in pairs))


class Shape(NamedTuple):
    """prod_i gate_i(z_i) z_i^power_i. The gate "weight", for z_1 alone, is `weight` between the `bounds`."""

    gates: tuple[Gate, ...]
    powers: tuple[int, ...]
    weight: Expr = S.One
    bounds: tuple[Expr, Expr] = (-S.Infinity, S.Infinity)

    def integrand(self) -> Expr:
        factors = [_GATES.get(gate, _GATES["1"])(z(i)) for i, gate in enumerate(self.gates)]
        window = [Theta(sign * (z(0) - end)) for sign, end in zip((1, -1), self.bounds, strict=True)]
        return sympy.Mul(self.weight, *window, *factors, *(z(i) ** n for i, n in enumerate(self.powers)))


@cache
def closed_form(shape: Shape, centred: bool, slope: int | None = None) -> Expr:
    """<shape> in the symbols of `moments`, or with `slope`, the average of its derivative by that z."""
    n = len(shape.gates)
    means = tuple(S.Zero if centred else mean(i) for i in range(n))
    gaussian = _Gaussian(means, tuple(tuple(covariance(i, j) for j in range(n)) for i in range(n)))
    if shape.gates[:1] != ("weight",):
        return _smooth_or_stepped(shape, gaussian, slope)

    deviation, C = sqrt(covariance(0, 0)), gaussian.covariances
    rest = Shape(shape.gates[1:], shape.powers[1:])
    given_t = _Gaussian(
        tuple(means[i] + C[0][i] * t / deviation for i in range(1, n)),
        tuple(tuple(gaussian.given(i, j, (0,)) for j in range(1, n)) for i in range(1, n)),
    )
    if slope == 0:
        # Stein's lemma read backwards, which spares differentiating a weight that may be nearly a step.
        inner = t / deviation * _smooth_or_stepped(rest, given_t, None)
        inner -= sum(C[0][j] / C[0][0] * _smooth_or_stepped(rest, given_t, j - 1) for j in range(1, n))
    else:
        inner = _smooth_or_stepped(rest, given_t, None if slope is None else slope - 1)
    outside, inside = inner.as_independent(t, as_Add=False)
    bounds = ((end - means[0]) / deviation if end.is_finite else end for end in shape.bounds)
    return outside * GaussianIntegral(
        shape.weight.xreplace({z(0): means[0] + deviation * t}) * inside, *bounds
    )


def _smooth_or_stepped(shape: Shape, gaussian: "_Gaussian", slope: int | None) -> Expr:
    n, m, C = len(shape.gates), gaussian.means, gaussian.covariances
    factor = S.One
    for i in (i for i, gate in enumerate(shape.gates) if gate == "exp"):
        factor *= sympy.exp(m[i] + C[i][i] / 2)
        m = tuple(m[j] + C[i][j] for j in range(n))
    # Variable n + i is z_i plus unit noise.
    both = range(2 * n)
    noisy = _Gaussian(m + m, tuple(tuple(C[i % n][j % n] + int(n <= i == j) for j in both) for i in both))
    gated = [i if gate == "Theta" else n + i for i, gate in enumerate(shape.gates)]
    steps = tuple(gated[i] for i, gate in enumerate(shape.gates) if gate in ("Theta", "Phi"))
    deltas = tuple(gated[i] for i, gate in enumerate(shape.gates) if gate == "phi")
    powers = shape.powers + (0,) * n

    parts: list[tuple[int, tuple[int, ...], tuple[int, ...]]] = []
    if slope is None or shape.gates[slope] == "exp":
        parts.append((1, powers, deltas))
    elif shape.gates[slope] == "phi":
        parts.append((-1, _raised(powers, slope, 1), deltas))
    elif gated[slope] in steps:
        parts.append((1, powers, tuple(sorted((*deltas, gated[slope])))))
    if slope is not None and powers[slope]:
        parts.append((powers[slope], _raised(powers, slope, -1), deltas))

    total: dict[tuple[int, ...], Expr] = defaultdict(lambda: S.Zero)
    for weight, monomial, conditions in parts:
        for given, coefficient in _stein(noisy, monomial, steps, conditions).items():
            total[given] += weight * coefficient
    return factor * sympy.Add(
        *(
            coefficient * noisy.density(given) * noisy.orthant([i for i in steps if i not in given], given)
            for given, coefficient in total.items()
        )
    )


def _raised(powers: tuple[int, ...], i: int, by: int) -> tuple[int, ...]:
    return (*powers[:i], powers[i] + by, *powers[i + 1 :])


@cache
def _stein(
    gaussian: "_Gaussian", powers: tuple[int, ...], steps: tuple[int, ...], given: tuple[int, ...]
) -> dict[tuple[int, ...], Expr]:
    """<monomial x steps x deltas of `given`>, as the factor of density x orthant for each set of deltas."""
    if any(powers[i] for i in given):
        return {}
    i = next((i for i, power in enumerate(powers) if power), None)
    if i is None:
        return {given: S.One}
    lower = _raised(powers, i, -1)
    parts = [(gaussian.mean(i, given), lower, given)]
    parts += [
        (n * gaussian.given(i, j, given), _raised(lower, j, -1), given) for j, n in enumerate(lower) if n
    ]
    parts += [
        (gaussian.given(i, j, given), lower, tuple(sorted((*given, j)))) for j in steps if j not in given
    ]
    total: dict[tuple[int, ...], Expr] = defaultdict(lambda: S.Zero)
    for weight, monomial, conditions in parts:
        for deltas, coefficient in _stein(gaussian, monomial, steps, conditions).items():
            total[deltas] += sympy.Add(*(weight * term for term in sympy.Add.make_args(coefficient)))
    return total


@dataclass(frozen=True)
class _Gaussian:
    """Moments given that some variables are zero, as ratios of minors (Sylvester's identity)."""

    means: tuple[Expr, ...]
    covariances: tuple[tuple[Expr, ...], ...]

    def volume(self, indices: tuple[int, ...]) -> Expr:
        indices = tuple(sorted(indices))
        rows = tuple(tuple(self.covariances[i][j] for j in indices) for i in indices)
        diagonal = sympy.Mul(*(self.covariances[i][i] for i in indices))
        return Minor(_determinant(rows), diagonal) if len(indices) > 1 else diagonal

    def bordered(self, i: int, column: tuple[Expr, ...], given: tuple[int, ...]) -> Expr:
        rows = (*given, i)
        return _determinant(tuple((*(self.covariances[k][j] for j in given), column[k]) for k in rows))

    def given(self, i: int, j: int, given: tuple[int, ...]) -> Expr:
        """The conditional covariance."""
        minor = (
            self.volume((*given, i))
            if i == j
            else self.bordered(min(i, j), self.covariances[max(i, j)], given)
        )
        return minor / self.volume(given)

    def mean(self, i: int, given: tuple[int, ...]) -> Expr:
        return self.bordered(i, self.means, given) / self.volume(given)

    def score(self, i: int, given: tuple[int, ...]) -> Expr:
        """The conditional mean in units of the conditional deviation."""
        return self.bordered(i, self.means, given) / sqrt(self.volume(given)) / sqrt(self.volume((*given, i)))

    def density(self, given: tuple[int, ...]) -> Expr:
        bells = (phi(self.score(i, given[:count])) for count, i in enumerate(given))
        return sympy.Mul(*bells) / sqrt(self.volume(given))

    def orthant(self, steps: list[int], given: tuple[int, ...]) -> Expr:
        scores = [self.score(i, given) for i in steps]
        correlations = [
            self.bordered(i, self.covariances[j], given)
            / sqrt(self.volume((*given, i)))
            / sqrt(self.volume((*given, j)))
            for i, j in combinations(sorted(steps), 2)
        ]
        if len(steps) < 2:
            return sympy.Mul(*map(Phi, scores))
        if len(steps) < 4 and not any(score != 0 for score in scores):
            return (1 + 2 / S.Pi * sympy.Add(*map(sympy.asin, correlations))) / 2 ** len(steps)
        return (orthant2, orthant3, orthant4)[len(steps) - 2](*scores, *correlations)


@cache
def _determinant(rows: tuple[tuple[Expr, ...], ...]) -> Expr:
    """Laplace's expansion along the last column, left unexpanded."""
    last = len(rows) - 1
    if last == 0:
        return rows[0][0]
    cofactors = (_determinant(tuple(row[:-1] for row in rows[:k] + rows[k + 1 :])) for k in range(last + 1))
    return sympy.Add(*((-1) ** (k + last) * rows[k][-1] * cofactor for k, cofactor in enumerate(cofactors)))
