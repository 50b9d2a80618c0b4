"""The parts of the compiled path: the method's weights, the special functions, and the loops over lanes."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from protodyn import Clusters, derive
from protodyn.numerics import special
from protodyn.numerics.tableau import DENSE, ERROR, A


def rooted_trees(order):
    """Each tree is a sorted tuple of its root's subtrees."""
    if order == 1:
        return {()}
    return {
        tuple(sorted((*trunk, branch)))
        for size in range(1, order)
        for trunk, branch in itertools.product(rooted_trees(size), rooted_trees(order - size))
    }


def usual(weights):
    """Weights of the stages themselves, from those of the first and of the differences from it."""
    return np.column_stack([weights[:, 0] - weights[:, 1:].sum(axis=1), weights[:, 1:]])


def butcher(tree):
    """The tree's order, density, and elementary weight at each stage."""
    order, density, weight = 1, 1, np.ones(len(A))
    for branch_order, branch_density, branch_weight in map(butcher, tree):
        order, density, weight = (
            order + branch_order,
            density * branch_density,
            weight * (usual(A) @ branch_weight),
        )
    return order, order * density, weight


@pytest.mark.parametrize(("order", "count"), list(enumerate([1, 2, 4, 9, 20, 48], 2)))
def test_the_method_meets_butchers_order_conditions(order, count):
    trees = rooted_trees(order)
    assert len(trees) == count
    for _, density, weight in map(butcher, trees):
        assert usual(A)[-1] @ weight == pytest.approx(1 / density, abs=1e-14)
        if order <= 5:
            assert usual(ERROR) @ weight == pytest.approx([0], abs=1e-14)
        if order <= 6:
            assert usual(DENSE) @ weight == pytest.approx(np.eye(5)[order - 2] / density, abs=1e-12)


def test_exp_and_the_normal_tail_keep_their_digits_down_to_underflow():
    for x in np.random.default_rng(0).uniform(-1, 1, 200) ** 3 * 37:
        assert special.exp(19 * x) == pytest.approx(math.exp(19 * x), rel=1.5e-15, abs=0)
        # Rounding x^2/2 costs that many rounding errors.
        tail = float(mpmath.ncdf(-abs(x)))
        assert special.tail(x, special.bell(x)) == pytest.approx(tail, rel=5e-15 + 3e-16 * x**2, abs=0)
    assert special.bell(40.0) == special.bell(math.inf) == special.exp(-800.0) == 0
    assert math.isnan(special.bell(math.nan))


@pytest.mark.parametrize(
    ("dynamics", "fixed"),
    [
        (derive("S*sigma*Phi(u - phi(gap))*Phi(1)", Clusters(drift="nu")), {"nu": 0.02}),
        (derive("hebb"), {"eta": "1/(1 + alpha)"}),
    ],
    ids=["a Gaussian inside another", "no Gaussian and no parameter"],
)
def test_a_wide_sweep_of_starts_follows_the_equations(dynamics, fixed):
    lengths, K = np.linspace(0.5, 2, 200), dynamics.process.K
    sweep = dynamics.curve(np.linspace(0, 6, 3001), Q0=np.multiply.outer(lengths, np.eye(K)), **fixed)
    rhs, upper = dynamics.lambdify(), np.triu_indices(K)
    for i in (0, 77, 199):
        found = np.hstack([sweep.R[i].reshape(3001, -1), sweep.Q[i][:, *upper]])
        plain = solve_ivp(
            lambda a, y: rhs(a, y, **fixed if K > 1 else {"eta": 1 / (1 + a)}),
            (0, 6),
            found[0],
            "DOP853",
            sweep.alpha,
            rtol=1e-12,
            atol=1e-13,
        )
        assert found == pytest.approx(plain.y.T, rel=1e-8, abs=1e-8)
        assert sweep.Q[i, 0] == pytest.approx(lengths[i] * np.eye(K))
