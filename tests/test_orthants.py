"""Orthant probabilities against closed forms and integrals that do not use Plackett's identity."""

import inspect
import math
from itertools import combinations, pairwise, permutations

import numba
import numpy as np
import pytest
from mpmath import mp
from numba.extending import register_jitable
from scipy.integrate import quad
from scipy.special import log_ndtr, ndtr

from protodyn.numerics import orthants, precise_orthants

both_modules = pytest.mark.parametrize("module", [orthants, precise_orthants], ids=["floats", "mpmath"])
all_sizes = pytest.mark.parametrize("n", [2, 3, 4])


@pytest.fixture(autouse=True)
def _thirteen_digits():
    with mp.workdps(13):
        yield


def orthant(module, h, R):
    n = len(h)
    return getattr(module, f"orthant{n}")(*h, *(R[i][j] for i, j in combinations(range(n), 2)))


def close(expected, tolerance=1e-12):
    return pytest.approx(expected, abs=tolerance, rel=0)


def repeats(module, n):
    return 25 if module is orthants else {2: 25, 3: 4, 4: 1}[n]


def correlations(vectors):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit @ unit.T


def gaussian_average(f, breaks=(), top=9.0):
    """int f(z) phi(z) dz up to `top`, split where f is not smooth."""
    points = sorted({-9.0, top, *(b for b in breaks if -9 < b < top)})
    pieces = (
        quad(lambda z: f(z) * math.exp(-z * z / 2), a, b, epsabs=5e-14, epsrel=0)[0]
        for a, b in pairwise(points)
    )
    return sum(pieces) / math.sqrt(math.tau)


def one_factor(h, loadings, noise):
    """P for x_i = loadings_i z + noise_i e_i: given z, the variables are independent."""
    breaks = [(h + k * noise) / loadings for k in (-9, 0, 9)]
    return gaussian_average(lambda z: ndtr((h - loadings * z) / noise).prod(), np.concatenate(breaks))


def polygon(h, angles):
    """P for x_i = cos(angle_i) z + sin(angle_i) e: given z, e lies in an interval."""
    c, s = np.cos(angles), np.sin(angles)

    def interval(z):
        ends = (h - c * z) / s
        return max(ndtr(ends[s > 0].min(initial=np.inf)) - ndtr(ends[s < 0].max(initial=-np.inf)), 0)

    pairs = combinations(range(len(h)), 2)
    corners = [(h[i] * s[j] - h[j] * s[i]) / (c[i] * s[j] - c[j] * s[i]) for i, j in pairs]
    return gaussian_average(interval, corners)


@both_modules
@all_sizes
def test_one_factor_models_match_the_integral_over_the_factor(module, n):
    rng = np.random.default_rng(n)
    for _ in range(repeats(module, n)):
        # With 26 bits in each loading, their products are exact.
        loadings = rng.choice([-1, 1], n) * (1 - np.ceil(2 ** rng.uniform(0, 25.9, n)) / 2**26)
        loadings[0] = rng.integers(1, 64) / 64 if rng.random() < 0.5 else loadings[0]
        noise = np.sqrt(1 - loadings**2)
        h = loadings * rng.normal() + noise * rng.normal(size=n)
        assert float(orthant(module, h, np.outer(loadings, loadings))) == close(
            one_factor(h, loadings, noise)
        )


@all_sizes
@pytest.mark.parametrize("gap", [0.9, 0.34, 0.33, 1e-2, 1e-6, 1e-11, 2**-53])
def test_accuracy_holds_as_all_correlations_approach_plus_or_minus_one(n, gap):
    rng = np.random.default_rng(n)
    r = 1 - gap
    for signs in (np.ones(n), rng.choice([-1, 1], n), np.resize([1, -1], n)):
        noise = np.full(n, math.sqrt(1 - r))
        for h in (np.zeros(n), 0.7 * signs + noise * rng.normal(size=n), rng.normal(size=n)):
            expected = one_factor(h, signs * math.sqrt(r), noise)
            assert orthant(orthants, h, r * np.outer(signs, signs)) == close(expected)


@both_modules
@pytest.mark.parametrize("n", [3, 4])
@pytest.mark.parametrize("spread", [0, 1])
def test_rank_two_covariances_give_the_measure_of_a_polygon(module, n, spread):
    rng = np.random.default_rng(n)
    for _ in range(repeats(module, n)):
        angles, h = rng.uniform(-1.5, 1.5, n), spread * rng.normal(0.5, 1, n)
        assert float(orthant(module, h, np.cos(angles[:, None] - angles))) == close(polygon(h, angles))


@pytest.mark.parametrize("n", [3, 4])
def test_general_covariances_match_conditioning_on_the_first_variable(n):
    rng = np.random.default_rng(n)
    for spread in (0, 1, 1):
        R, h = correlations(rng.normal(size=(n, n + 2))), spread * rng.normal(0.5, 1, n)
        r, s = R[0, 1:], np.sqrt(1 - R[0, 1:] ** 2)
        partial = ((R[1:, 1:] - np.outer(r, r)) / np.outer(s, s)).tolist()

        def given(z, h=h, r=r, s=s, partial=partial):
            return orthant(orthants, (h[1:] - r * z) / s, partial)

        assert orthant(orthants, h, R) == close(gaussian_average(given, top=h[0]))


def test_rank_three_covariance_counts_orderings_in_any_order_of_the_variables():
    # z1 < z2 < z3 < z4 is one ordering in 24, and implies the fourth inequality z1 < z4.
    differences = np.array([[1, -1, 0, 0], [0, 1, -1, 0], [0, 0, 1, -1], [1, 0, 0, -1]])
    for order in permutations(differences):
        assert orthant(orthants, np.zeros(4), correlations(np.array(order))) == close(1 / 24)


def test_two_converging_pairs_match_the_precise_module():
    rng = np.random.default_rng(0)
    for distance in (1e-1, 1e-3, 1e-5, 1e-7):
        R = correlations(np.tile(rng.normal(size=(2, 6)), (2, 1)) + distance * rng.normal(size=(4, 6)))
        assert orthant(orthants, [0] * 4, R) == close(float(orthant(precise_orthants, [0] * 4, R)))


@both_modules
@all_sizes
@pytest.mark.parametrize("size", [1, 1 + 4e-16])
def test_correlations_of_plus_or_minus_one_leave_an_interval(module, n, size):
    h = np.array([0.9, 0.4, 0.2, 1.3])[:n]
    for signs in (np.ones(n), np.resize([1, -1], n)):
        expected = ndtr(h[signs > 0].min()) - ndtr(-h[signs < 0].min(initial=np.inf))
        assert float(orthant(module, h, size * np.outer(signs, signs))) == close(expected)
    assert orthant(module, -h, size * np.outer(signs, signs)) == 0


@both_modules
def test_a_slightly_indefinite_matrix_counts_as_singular(module):
    # The three variables sum to zero, so they cannot all be negative.
    for h in ([0, 0, 0], [0.3, -0.1, -0.2]):
        assert 0 <= orthant(module, h, np.full((3, 3), -0.5 - 2e-16)) < 1e-12
    assert 0 <= orthant(module, [0] * 4, np.full((4, 4), -1 / 3 - 2e-16)) < 1e-12


@both_modules
@all_sizes
@pytest.mark.parametrize("far", [1e150, math.inf])
def test_a_huge_limit_removes_its_variable_or_all_probability(module, n, far):
    loadings, h = np.array([0.5, -0.75, 0.875, 0.25])[:n], np.array([0.3, 0.8, -0.2, 1.1])[:n]
    R = np.outer(loadings, loadings)
    for chosen in np.eye(n, dtype=bool):
        expected = one_factor(h[~chosen], loadings[~chosen], np.sqrt(1 - loadings[~chosen] ** 2))
        assert float(orthant(module, np.where(chosen, far, h), R)) == close(expected)
        assert float(orthant(module, np.where(chosen, -far, h), R)) == close(0, 1e-300)
    assert orthant(module, [far] * n, R) == 1


@both_modules
@all_sizes
def test_nan_in_any_argument_gives_nan(module, n):
    for chosen in np.eye(n * (n + 1) // 2, dtype=bool):
        assert math.isnan(getattr(module, f"orthant{n}")(*np.where(chosen, math.nan, 1.0)))


@both_modules
@pytest.mark.parametrize(
    ("h", "k", "r"),
    [(-6, -7, 0.5), (-20, -20, 0.99), (-3, -3, -0.9), (-9, 8, -0.99), (-25, 3, -0.3), (-0.1, 0, -0.9999)],
)
def test_orthant2_keeps_relative_accuracy_in_the_lower_tail(module, h, k, r):
    def integrand(x):
        return math.exp(log_ndtr((k - r * x) / math.sqrt(1 - r * r)) - x * x / 2) / math.sqrt(math.tau)

    expected = quad(integrand, h - 5, h, points=[h - 0.1, h - 0.01], epsabs=0, epsrel=1e-11)[0]
    assert float(module.orthant2(h, k, r)) == pytest.approx(expected, rel=1e-9, abs=0)


def test_orthant2_keeps_relative_accuracy_on_a_thin_interval():
    expected = 2**-40 * math.exp(-2) / math.sqrt(math.tau)
    assert orthants.orthant2(2 + 2**-40, -2, -1) == pytest.approx(expected, rel=1e-9, abs=0)


def test_orthant3_keeps_relative_accuracy_in_the_tail_for_positive_correlations():
    def integrand(z):
        return ndtr(-8 * math.sqrt(2) - z) ** 3 * math.exp(-z * z / 2) / math.sqrt(math.tau)

    expected = quad(integrand, -16, 0, epsabs=0, epsrel=1e-11)[0]
    assert orthants.orthant3(-8, -8, -8, 0.5, 0.5, 0.5) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("digits", [20, 100])
def test_precise_functions_reach_the_working_precision(digits):
    with mp.workdps(digits):
        h, r = mp.mpf(-7) / 3, 1 / mp.sqrt(2)
        # P(x < h, (x + e) / sqrt(2) < 0) = int_{-inf}^h phi(x) Phi(-x) dx.
        assert abs(precise_orthants.orthant2(h, 0, r) / (mp.ncdf(h) - mp.ncdf(h) ** 2 / 2) - 1) < 16 * mp.eps
        # With two such variables the integrand has Phi(-x)^2.
        assert abs(precise_orthants.orthant3(h, 0, 0, r, r, 0.5) - (1 - mp.ncdf(-h) ** 3) / 3) < mp.eps
        # Each of five independent variables is equally likely to be the largest.
        assert abs(precise_orthants.orthant4(0, 0, 0, 0, *[0.5] * 6) - mp.mpf(1) / 5) < mp.eps


def test_precise_orthant4_reaches_the_working_precision_away_from_the_origin():
    with mp.workdps(25):
        h, r = mp.mpf(2) / 3, 1 / mp.sqrt(2)
        p = precise_orthants.orthant4(h, 0, 0, 0, r, r, r, 0.5, 0.5, 0.5)
        assert abs(p - (1 - mp.ncdf(-h) ** 4) / 4) < mp.eps


def test_the_source_compiles_on_its_own_and_keeps_its_accuracy():
    namespace = {}
    exec(inspect.getsource(orthants), namespace)
    for function in filter(inspect.isfunction, list(namespace.values())):
        register_jitable(function)
    # orthant4 calls every other function, and ends in orthant2 when variables coincide.
    compiled = numba.njit(namespace["orthant4"])
    rng = np.random.default_rng(0)
    for spread in (0, 1, 1, 1):
        angles, h = rng.uniform(-1.5, 1.5, 4), spread * rng.normal(size=4)
        r = [math.cos(a - b) for a, b in combinations(angles, 2)]
        assert compiled(*h, *r) == close(polygon(h, angles))
    assert compiled(0.0, 0.0, 0.0, 1.0, 0.5, 0.5, 0.5, 1.0, 1.0, 1.0) == close(1 / 3)
    assert math.isnan(compiled(0.0, 0.0, 0.0, 0.0, 0.5, 0.5, math.nan, 0.5, 0.5, 0.5))
