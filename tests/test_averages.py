"""The derived right-hand side against numerical integration, and its several forms against each other."""

import mpmath
import numpy as np
import pytest
import sympy
from by_quadrature import FUNCTIONS, along_the_gap, overlaps, quasi_random, rates

from protodyn import Clusters, Student, committee, derive
from protodyn.numerics.kernels import evaluate_at
from protodyn.numerics.setting import settle
from protodyn.numerics.systems import system_of

SIGNS = ["S*sigma", "1", "S", "(1 + sigma/2)"]
POLYNOMIALS = ["1", "u", "(1 - u/3)^2", "(d[S] - d[-S] + a)", "u^3/9", "abs(u - a)", "max(u, b2)", "u/gap"]
STEPS = ["1", "winner", "Theta(u - a)", "Theta(b2 - abs(u))", "sign(a - u)", "(u >= b2)", "Theta(1 - u/a)"]
STEPS += ["Theta(a*u + a*b2)", "Theta(u)*Theta(a - u)", "Theta(a^2 - u^2)", "min(u, a)"]
SOFT = [
    "Phi(u/a)",
    "erf(u - b2)",
    "exp(-(u - a)^2/3)",
    "phi(a*u)*Phi(u)",
    "exp(u/5)",
    "tanh(u/a)",
    "1/(1 + u^2)",
]
SOFT += ["1/(1 + exp(-8*u))", "min(1, exp(u))", "log(1 + exp(u))", "Phi(u)^3", "exp(-abs(u))", "cos(u)"]
SOFT += ["exp(-d[sigma]/9)/(exp(-d[S]/9) + exp(-d[-S]/9))"]


def two_cluster_case(seed, factors):
    draw = np.random.default_rng(seed)
    text = "*".join(draw.choice(options) for options in factors)
    w = draw.normal(size=(2, 4)) * draw.uniform(0.2, 0.8)
    p = dict(zip(("eta", "lam", "v_plus", "v_minus"), draw.uniform(0.3, 2, 4), strict=True))
    p |= {"p_plus": draw.uniform(), "a": draw.uniform(-2, 2), "b2": draw.uniform(-1, 3)}
    clusters = [
        (1, p["p_plus"], p["v_plus"], [p["lam"], 0]),
        (-1, 1 - p["p_plus"], p["v_minus"], [0, p["lam"]]),
    ]
    expected = rates(text, w, (1, -1), clusters, p, along_the_gap(w, [0, p["a"], p["b2"]]))
    dynamics = derive(text, Clusters())
    return dynamics, w, {name: p[name] for name in dynamics.parameters}, expected


def compiled_rates(dynamics, w, M, parameters):
    """The kernel's rates, carried from its own coordinates back to R and Q."""
    setting = settle(dynamics.process, parameters)
    system = system_of(setting)
    y = system.frame.enter(w[:, :M], w @ w.T, np.eye(M))
    (X, _), (dX, dP) = (
        system.frame.unpack(y),
        system.frame.unpack(evaluate_at(system.rates, 0, y, setting.values[0])),
    )
    back = system.frame.inverse
    dQ = back @ (dP + dX @ X.T + X @ dX.T) @ back.T
    return np.concatenate([(back @ dX).ravel(), dQ[np.triu_indices(len(w))]])


@pytest.mark.parametrize("seed", range(40))
def test_random_stepped_rules_match_equation_12(seed):
    dynamics, w, p, expected = two_cluster_case(seed, [SIGNS, POLYNOMIALS, STEPS, STEPS])
    assert dynamics.lambdify()(0, overlaps(w, 2), **p) == pytest.approx(expected, rel=1e-9, abs=1e-10)


@pytest.mark.parametrize("seed", range(2 * len(SOFT)))
def test_random_soft_rules_match_equation_12(seed):
    extras = [POLYNOMIALS[:4], STEPS[:5]] if seed >= len(SOFT) else []
    dynamics, w, p, expected = two_cluster_case(seed, [SIGNS, [SOFT[seed % len(SOFT)]], *extras])
    assert dynamics.lambdify()(0, overlaps(w, 2), **p) == pytest.approx(expected, rel=1e-9, abs=1e-10)


@pytest.mark.parametrize("seed", range(100, 110))
def test_mpmath_the_kernel_and_the_equations_agree_with_equation_12(seed):
    dynamics, w, p, expected = two_cluster_case(
        seed, [SIGNS, POLYNOMIALS, STEPS, SOFT if seed % 2 else ["1"]]
    )
    y, close = overlaps(w, 2), pytest.approx(expected, rel=1e-9, abs=1e-10)
    assert compiled_rates(dynamics, w, 2, p) == close
    with mpmath.workdps(18):
        assert [float(x) for x in dynamics.lambdify("mpmath")(0, list(y), **p)] == close
    if seed % 2 == 0:
        values = dict(zip(dynamics.equations, y, strict=True)) | {
            x: p[str(x)] for x in dynamics.process.parameters
        }
        values = {symbol: sympy.Float(value, 20) for symbol, value in values.items()}
        assert [float(rate.xreplace(values)) for rate in dynamics.equations.values()] == close


@pytest.mark.parametrize("width", [1e-7, 1e-3, 1e3])
def test_a_soft_rule_is_accurate_whether_sharp_or_wide(width):
    """sech^2 is a spike of area 2 width when sharp, and tends to 1 when wide."""
    text, w = (
        "S*sigma/cosh((u - 1)/width)^2/min(width, 1)",
        np.array([[0.9, 0.1, 0.3, 0], [-0.2, 0.7, 0, 0.4]]),
    )
    p = {"eta": 1.0, "width": width}
    edges = [1 + width * k for k in range(-30, 31)] if width < 1 else []
    clusters = [(1, 0.5, 1, [1, 0]), (-1, 0.5, 1, [0, 1])]
    expected = rates(text, w, (1, -1), clusters, p, along_the_gap(w, edges))
    assert compiled_rates(derive(text), w, 2, p) == pytest.approx(expected, rel=1e-7)


XOR = [(1, 0.3, 0.5, [1, 1]), (1, 0.2, 1, [-1, -1]), (-1, 0.4, 0.7, [1, -1]), (-1, 0.1, 0.4, [-1, 1])]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("S*sigma*winner", (1, 1, -1)),
        ("S*sigma*winner", (1, -1, 1, -1)),
        ("exp(-rank/a)", (1, 1, 1, -1)),
        ("S*sigma*class_winner*Theta(a - abs(u))", (1, -1, -1)),
        ("(K - rank)*Theta(u - a)/3", (1, 1, -1)),
        ("S*sigma*class_winner*phi(u/a)", (1, 1, -1, -1)),
        ("S*sigma*winner*tanh(u)", (1, 1, -1)),
        ("S*sigma*max(1 + d[-S] - d_own, 0)/4", (1, 1, -1)),
    ],
)
def test_more_prototypes_on_the_xor_mixture_match_equation_12(text, labels):
    w = np.random.default_rng(len(text)).normal(size=(len(labels), 2 + len(labels))) / 2
    dynamics = derive(text, Clusters(labels, *zip(*XOR, strict=True)))
    p = {name: {"eta": 0.7, "a": 1.3}[name] for name in dynamics.parameters}
    expected = rates(text, w, labels, XOR, p, quasi_random(w.shape[1], 17))
    derived = dynamics.lambdify()(0, overlaps(w, 2), **p)
    assert derived == pytest.approx(expected, abs=2e-3 * max(1, np.abs(expected).max()))
    assert compiled_rates(dynamics, w, 2, p) == pytest.approx(derived, rel=1e-10, abs=1e-11)


def test_drift_decay_and_a_schedule_enter_as_the_theory_says():
    w = np.array([[0.9, 0.1, 0.3, 0], [-0.2, 0.7, 0, 0.4]])
    clusters = [(1, 0.5, 1, [1, 0]), (-1, 0.5, 1, [0, 1])]
    text, y = "S*sigma*Theta(u)/(1 + alpha)", overlaps(w, 2)
    expected = rates(text, w, (1, -1), clusters, {"eta": 1, "alpha": 0}, along_the_gap(w, [0]))
    ageing = -y * np.array([0.3 + 0.2] * 4 + [2 * 0.2] * 3)
    dynamics = derive(text, Clusters(drift="nu", decay="gamma"))
    assert compiled_rates(dynamics, w, 2, {"nu": 0.3, "gamma": 0.2}) == pytest.approx(expected + ageing)
    later = rates(text, w, (1, -1), clusters, {"eta": 1, "alpha": 3}, along_the_gap(w, [0]))
    assert dynamics.lambdify()(3, y, nu=0.3, gamma=0.2) == pytest.approx(later + ageing)


@pytest.mark.parametrize(
    "text",
    [
        "sigma",
        "sigma*Theta(-sigma*h)",
        "-h*Theta(-h*b)",
        "(b - h)*Theta(1 - abs(h))",
        "sigma*Phi(-sigma*h/sqrt(Q))",
        "sigma*(1 - tanh(sigma*h))",
        "sigma*Theta(1/2 - sigma*h)*(1 - R/sqrt(Q))",
    ],
)
def test_a_student_with_label_noise_matches_sampled_averages(text):
    w, flipped, eta = np.array([[0.6, 0.9]]), 0.2, 0.8
    xi, weights = quasi_random(2)(0, 1)
    h, b, expected = xi @ w[0], xi[:, 0], np.zeros(2)
    for share, sigma in ((1 - flipped, np.sign(b)), (flipped, -np.sign(b))):
        f = eval(text, FUNCTIONS | {"sigma": sigma, "h": h, "b": b, "R": 0.6, "Q": 1.17})
        expected += share * np.array([eta * b * f, 2 * eta * h * f + eta**2 * f * f]) @ weights
    dynamics = derive(text, Student(noise="rho"))
    derived = dynamics.lambdify()(0, [0.6, 1.17], eta=eta, rho=flipped)
    assert derived == pytest.approx(expected, abs=3e-4)
    assert compiled_rates(dynamics, w, 1, {"eta": eta, "rho": flipped}) == pytest.approx(derived, abs=1e-11)


@pytest.mark.parametrize(
    "activation", ["max(x, 0) + min(x, 0)/5", "x^2/2", "x + exp(-x^2/2)", "abs(x)", "x^2/4 + min(x, 0)"]
)
def test_typed_activations_with_output_noise_match_sampled_averages(activation):
    w, eta, variance = np.random.default_rng(3).normal(size=(2, 4)) / 2, 0.6, 0.3
    xi, weights = quasi_random(4)(0, 1)

    def g(x):
        return eval(activation.replace("^", "**"), FUNCTIONS | {"x": x})

    h = w @ xi.T
    slope, residual = (g(h + 1e-7) - g(h - 1e-7)) / 2e-7, g(xi[:, :2].T).sum(axis=0) - g(h).sum(axis=0)
    step = eta * (slope * residual * weights) @ xi
    dQ = step @ w.T + w @ step.T + eta**2 * (slope * (residual**2 + variance) * weights) @ slope.T
    expected = np.concatenate([step[:, :2].ravel(), dQ[np.triu_indices(2)]])
    dynamics = derive(committee(2, 2, activation, noise=variance))
    assert dynamics.lambdify()(0, overlaps(w, 2), eta=eta) == pytest.approx(expected, rel=5e-3, abs=1e-3)
