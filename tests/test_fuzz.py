"""Random text gives a right result or a refusal, and nothing else."""

import random
from contextlib import suppress

import numpy as np
import pytest
from by_quadrature import along_the_gap, overlaps, quasi_random, rates
from scipy.special import ndtr

from protodyn import Clusters, ProtodynError, committee, derive
from protodyn.commands.values import assignments
from protodyn.numerics.setting import settle
from protodyn.theory.catalogue import CATALOGUE

SLIPS = [
    *"()[],;=+-*/^.:<>%!'\\{}_ \n#09eΘσ−²é\0",
    " if ",
    "lambda",
    "d[",
    "Q[",
    "N",
    "R_11",
    "1e400",
    "9" * 30,
]
VALUES = ["eta=0.2,1,2", "eta=0.1:2:5:log", "Q0=[[1,.1],[.1,1]]", "eta=2/(1+alpha/10)", "p_plus=1e-3"]
FORMS = ["({} + {})", "({} - {})", "({}*{})", "min({}, {})", "max({}, {})", "(1.0*({} >= {}))", "({})^2"]
FORMS += ["Theta({})", "sign({})", "abs({})"]

W = np.array([[0.5, 0.1, 0.3, 0], [-0.2, 0.4, 0, 0.2]])
CLUSTERS = [(1, 0.5, 1, [1, 0]), (-1, 0.5, 1, [0, 1])]


def mistyped(text, draw):
    for _ in range(draw.randint(1, 3)):
        at = draw.randint(0, len(text))
        text = text[:at] + draw.choice(SLIPS) * (draw.random() < 0.7) + text[at + draw.choice((0, 1, 3)) :]
    return text


def grown(leaves, depth, draw):
    if depth == 0:
        return draw.choice(leaves)
    return draw.choice(FORMS).format(*(grown(leaves, depth - 1, draw) for _ in range(2)))


def derived(text, w, labels, **parameters):
    dynamics = derive(text, Clusters(labels))
    return dynamics.lambdify()(0, overlaps(w, 2), **{x: parameters[x] for x in dynamics.parameters[5:]})


def test_a_mistyped_rule_is_derived_or_refused():
    draw, accepted = random.Random(0), 0
    for _ in range(80):
        with suppress(ProtodynError):
            dynamics = derive(mistyped(draw.choice(list(CATALOGUE.values())).text, draw), Clusters())
            values = dict.fromkeys(dynamics.parameters, 0.7)
            assert np.isfinite(dynamics.lambdify()(1, overlaps(W, 2), **values)).all(), dynamics.rule
            accepted += 1
    assert accepted > 3


def test_a_mistyped_value_is_finite_or_refused():
    draw, accepted, process = random.Random(0), 0, derive("lvq1").process
    for _ in range(3000):
        word = mistyped(draw.choice(VALUES), draw)
        with suppress(ProtodynError):
            assert np.isfinite(settle(process, assignments([word])).values).all(), word
            accepted += 1
    assert accepted > 100


@pytest.mark.parametrize("seed", range(12))
def test_nested_kinks_match_equation_12_for_a_parameter_of_any_sign(seed):
    draw = random.Random(seed)
    labels = (1, 1, -1) if seed % 4 == 0 else (1, -1)
    text = grown(["u", "u", "u", "a", "S", "1"], 2, draw)
    w = np.random.default_rng(seed).normal(size=(len(labels), 5)) / 3
    nodes = quasi_random(5, 17 if len(labels) == 3 else 15)
    for a in (-0.7, 0, 1):
        expected = rates(text, w, labels, CLUSTERS, {"eta": 1, "a": a}, nodes)
        assert derived(text, w, labels, a=a) == pytest.approx(expected, abs=0.01 * max(1, *abs(expected)))


@pytest.mark.parametrize(
    "text",
    ["sign(tanh(a*u))", "Theta(1 - exp(a*u))", "(exp(a*u) >= 1)", "sign((a*u + 1)^2 - 1)", "sign(-a*u^3)"],
)
def test_a_curved_step_keeps_its_tie_where_a_parameter_flattens_it(text):
    for a in (-2, 0, 2):
        expected = rates(text, W, (1, -1), CLUSTERS, {"eta": 1, "a": a}, along_the_gap(W, [0, 1]))
        assert derived(text, W, (1, -1), a=a) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("max(0, 1 - abs(u/2)^3)", [0, 2]),
        ("Theta(u^3 - 2*u - 1)", [1, (1 + 5**0.5) / 2, (1 - 5**0.5) / 2]),
        ("min(1, softplus(u))", [np.log(np.e - 1)]),
    ],
)
def test_a_curved_edge_is_solved_for(text, edges):
    softplus = {"eta": 1, "softplus": lambda x: np.logaddexp(x, 0)}
    expected = rates(text, W, (1, -1), CLUSTERS, softplus, along_the_gap(W, edges))
    assert derived(text, W, (1, -1)) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(
    ("soft", "sharp"),
    [
        ("-a*log(sigmoid(-u/a))", "max(u, 0)"),
        ("a*log(cosh(u/a))", "abs(u)"),
        ("(exp(u/a) - exp(-u/a))/(exp(u/a) + exp(-u/a))", "sign(u)"),
        ("(exp(u/a) - 1)/(exp(u/a) + 1)", "sign(u)"),
    ],
)
def test_a_soft_rule_tends_to_its_sharp_one_without_overflow(soft, sharp):
    expected = rates(sharp, W, (1, -1), CLUSTERS, {"eta": 1}, along_the_gap(W, [0]))
    assert derived(soft, W, (1, -1), a=1e-6) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("text", ["sqrt(max(u, 0))", "sqrt(abs(u - a))", "max(a - 3*u, 0)^1.5"])
def test_a_root_that_ends_at_a_step_is_not_lost_to_rounding(text):
    for seed in range(4):
        w = np.random.default_rng(seed).normal(size=(2, 4)) / 2
        expected = rates(text, w, (1, -1), CLUSTERS, {"eta": 1, "a": 0.9}, along_the_gap(w, [0, 0.3, 0.9]))
        assert derived(text, w, (1, -1), a=0.9) == pytest.approx(expected, abs=1e-4)


def test_a_gelu_committee_is_derived_though_it_is_too_long_to_multiply_out():
    w = np.array([0.6, 0.9])
    xi, weights = quasi_random(2, 16)(0, 1)
    h, b = xi @ w, xi[:, 0]
    f = (b * ndtr(b) - h * ndtr(h)) * (ndtr(h) + h * np.exp(-h * h / 2) / np.sqrt(2 * np.pi))
    expected = np.array([b * f, 2 * h * f + f * f]) @ weights
    assert derive(committee(1, 1, "x*Phi(x)")).lambdify()(0, [0.6, 1.17]) == pytest.approx(expected, abs=1e-3)


def test_a_quotient_that_cancels_is_averaged_as_a_constant():
    expected = rates("0.5", W, (1, -1), CLUSTERS, {"eta": 1}, along_the_gap(W, [0]))
    assert derived("u/(u + u)", W, (1, -1)) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("text", ["S*max(0, min(1, a*u + 0.5))", "abs(max(-2*a*u, a - 1)) + sign(a*u)"])
def test_nested_kinks_with_a_parameter_for_a_slope_hold_for_each_of_its_signs(text):
    for a in (-0.5, 0, 0.5):
        expected = rates(text, W, (1, -1), CLUSTERS, {"eta": 1, "a": a}, along_the_gap(W, [0, 0.5, 1, 1.5]))
        assert derived(text, W, (1, -1), a=a) == pytest.approx(expected, abs=1e-10)
