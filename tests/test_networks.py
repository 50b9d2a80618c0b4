"""Teacher-student networks against values that public programs computed."""

import json
from pathlib import Path

import numpy as np
import pytest

from protodyn import ProtodynError, committee, derive
from protodyn.derivations.odes import derivation

CASES = json.loads((Path(__file__).parent / "reference" / "teacher_student.json").read_text())
AT_A_STATE = [name for name, case in CASES.items() if name != "about" and "R" in case["inputs"]]


@pytest.mark.parametrize("name", AT_A_STATE)
def test_rates_and_error_match_public_programs(name):
    case = CASES[name]
    R, Q, T = (np.atleast_2d(case["inputs"][key]) for key in "RQT")
    kind, eta, outputs = case["model"].removeprefix("committee_"), case["inputs"]["eta"], case["outputs"]
    dynamics = derive("perceptron" if kind == "perceptron" else committee(*R.shape, kind, T=T.tolist()))
    upper = np.triu_indices(len(Q))
    y = [*R.flat, *Q[upper]]
    rates = dynamics.lambdify()(0, y, eta=eta)
    close = {"abs": case["tolerance"], "rel": 0}
    assert rates[: R.size] == pytest.approx(np.ravel(outputs["dR"]), **close)
    assert dynamics.curve([0], eta=eta, R0=R, Q0=Q).error[0] == pytest.approx(outputs["eg"], **close)
    if "dQ" in outputs:
        assert rates[R.size :] == pytest.approx(np.atleast_2d(outputs["dQ"])[upper], **close)
    else:
        first_order = eta * dynamics.small_rate().lambdify()(0, y)[R.size :]
        assert first_order == pytest.approx(np.array(outputs["dQ_order_eta_only"])[upper], **close)
        sampled = {
            key: np.array(value)[upper] for key, value in case["eta_squared_term_by_monte_carlo"].items()
        }
        assert (abs(rates[R.size :] - first_order - sampled["mean"]) < 4 * sampled["stderr"]).all()


def test_the_perceptron_curve_matches_a_public_program():
    case = CASES["perceptron_curve"]
    curve = derive("perceptron").curve(100, R0=0, Q0=1)
    found = {"R": curve.R[-1, 0, 0], "Q": curve.Q[-1, 0, 0], "eg": curve.error[-1]}
    assert found == pytest.approx(case["outputs"], abs=case["tolerance"])


def test_hebb_from_the_origin_follows_its_exact_solution_to_tiny_errors():
    alpha = np.array([1e-3, 1, 1e3, 1e9, 1e18])
    curve = derive("hebb").curve([0, *alpha], Q0=0)
    assert curve.error[0] == 0.5
    assert curve.error[1:] == pytest.approx(np.arctan(np.sqrt(np.pi / (2 * alpha))) / np.pi, rel=1e-7)


@pytest.mark.parametrize("activation", ["erf", "relu"])
def test_units_specialize_from_the_default_start(activation):
    curve = derive(committee(2, 2, activation)).curve(1500, eta=0.8)
    assert np.sort(curve.R[-1], axis=1) == pytest.approx(np.array([[0, 1], [0, 1]]), abs=1e-5)
    assert 0 <= curve.error[-1] < 1e-8


def test_a_symmetric_committee_stays_on_its_plateau():
    curve = derive(committee(2, 2)).small_rate().curve(1e4, R0=0, Q0=1e-4)
    assert np.ptp(curve.R[-1]) == 0
    assert curve.error[-1] == pytest.approx(2 / np.pi * (np.pi / 6 - 2 * np.arcsin(1 / 4)), abs=1e-9)


def test_each_kind_of_average_is_derived_once_whatever_the_size():
    small, large = (derivation(derive(committee(K, K)).process) for K in (2, 5))
    assert len(large.uses) > 10 * len(small.uses)
    assert {use.average for use in large.uses.values()} == {use.average for use in small.uses.values()}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: derive(committee(11, 2)), "limit of 10"),
        (lambda: derive(committee(2.5, 2)), "whole number"),
        (lambda: derive(committee(2, 2, "rleu")), "did you mean relu"),
        (lambda: derive(committee(2, 2, "tanh(x)")), "only one field"),
        (lambda: derive(committee(2, 2, T=[[1, 2], [2, 1]])).curve(1), "no teachers"),
        (lambda: derive(committee(2, 2, T=[[1, 0.1], [0, 1]])), "symmetric"),
        (lambda: derive("lvq1", committee(2, 2)), "comes from its loss"),
        (lambda: derive("perceptron").curve(1, Q0=0), "no length"),
    ],
)
def test_a_bad_network_is_refused_with_the_cause(make, cause):
    with pytest.raises(ProtodynError, match=cause):
        make()


def test_a_slope_that_is_an_overlap_may_be_zero():
    """At R = 0 the rule is b, so dR = <b^2> = 1 and dQ = <b^2> = 1."""
    assert derive("R*h + b").lambdify()(0, [0, 2]) == pytest.approx([1, 1])
    assert derive("Phi(R*h + b)").lambdify()(0, [0, 2]) == pytest.approx([1 / np.sqrt(4 * np.pi), 1 / 3])
