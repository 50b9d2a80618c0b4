"""The series of the final error in eta, and the rate at which a fixed point loses its stability."""

import math

import mpmath
import pytest
from click.testing import CliRunner
from test_limits import LVQ, PAPER, rule, units_off

from protodyn import Clusters, ProtodynError, committee, derive
from protodyn.commands import main


@pytest.mark.parametrize("small", [False, True])
def test_the_series_matches_the_reference_to_its_last_digit(small):
    (case,) = LVQ["series"]
    series = (rule("lvq1").small_rate() if small else rule("lvq1")).series(3, 30, **case["parameters"])
    assert (series.digits, series.stable) == (30, True)
    for found, expected in zip(series, case["coefficients"], strict=True):
        assert units_off(found, expected) <= 1


def test_the_series_of_a_noisy_linear_student_is_geometric():
    """Its final error is eta noise / (2 (2 - eta))."""
    series = derive(committee(1, 1, "linear", noise="s")).series(5, s=[1, 2])
    assert [list(each) for each in series] == [[0, 0], *([2.0 ** -(k + 1), 2.0**-k] for k in range(1, 6))]


def test_the_series_holds_where_the_flow_at_small_rates_does_not_settle():
    series = rule("lvq1").series(4, p_plus=0.98)
    total = sum(coefficient * 0.1**k for k, coefficient in enumerate(series))
    assert total == pytest.approx(rule("lvq1").limit(eta=0.1, p_plus=0.98).error, abs=1e-9)


def test_drift_and_decay_scale_with_eta_under_small_rate_and_are_refused_without():
    dynamics = derive("lvq1", Clusters(drift="nu", decay="gamma"))
    series = dynamics.small_rate().series(3, nu=0.1, gamma=0.2)
    total = sum(coefficient * 0.01**k for k, coefficient in enumerate(series))
    assert total == pytest.approx(dynamics.limit(eta=0.01, nu=0.001, gamma=0.002).error, abs=1e-8)
    with pytest.raises(ProtodynError, match="small_rate"):
        dynamics.series(nu=0.1, gamma=0.2)


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("lfm", PAPER, "family of fixed points"),
        ("lvq+-", PAPER, "divergent"),
        ("lvq1", {"eta": 1}, "leave it out"),
        ("lvq1", {"order": 21}, "limit of 20"),
        ("lvq1", {"lam": "1 + 1/(1 + alpha)"}, "constant parameters"),
    ],
)
def test_a_degenerate_series_is_refused_with_its_cause(name, arguments, cause):
    with pytest.raises(ProtodynError, match=cause):
        rule(name).series(**arguments)


@pytest.mark.parametrize(("K", "expected"), [(2, "2.30683"), (3, "1.62067")])
def test_the_critical_rates_of_erf_committees(K, expected):
    found = rule(committee(K, K)).critical_rate(8)
    assert found.digits == 8
    assert f"{found.eta:.5f}" == expected


def test_the_critical_rate_of_one_erf_unit_has_all_its_digits():
    found = derive(committee(1, 1)).critical_rate(20)
    with mpmath.workdps(30):
        assert units_off(found.eta, mpmath.pi * mpmath.sqrt(mpmath.mpf(5) / 3)) <= 1
    assert found.digits == 20


def test_lvq1s_fixed_point_vanishes_at_the_rate_above_which_the_minority_escapes():
    data = {"lam": 1, "p_plus": 0.8, "v_plus": 1.44, "v_minus": 0.64}
    found = rule("lvq1").critical_rate(**data)
    assert round(found.eta, 3) == 0.717
    assert "vanishes" in found.how
    kinds = rule("lvq1").limit(eta=[found.eta - 1e-5, found.eta + 1e-5], **data).kind
    assert list(kinds) == ["fixed point", "divergent"]


def test_vq_loses_its_specialization_where_the_symmetric_state_becomes_stable():
    found = rule("vq").critical_rate()
    assert list(rule("vq").limit(eta=[found.eta - 1e-3, found.eta + 1e-3], R0=0).stable) == [False, True]
    assert found.eta == pytest.approx(6 / math.pi, abs=1e-10)


def test_the_critical_rate_can_be_the_onset_of_an_oscillation():
    """In R and P = Q - R^2 the fixed point is R = 0, P = 1 to first order in the rule's strength."""
    dynamics = derive("c*(R*(h - R*b) + (1 - Q + R^2 + R*(eta - 1 - R^2))*b)")
    found = dynamics.critical_rate(6, c=1e-4, eta=0.5, R0=0.1, Q0=0.5)
    assert "complex pair" in found.how
    assert found.eta == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "small", "cause"),
    [("lvq1", True, "small_rate"), ("lfm", False, "family"), ("lvq1", False, "stays stable")],
)
def test_a_critical_rate_that_does_not_exist_is_refused(name, small, cause):
    with pytest.raises(ProtodynError, match=cause):
        (rule(name).small_rate() if small else rule(name)).critical_rate()


def test_the_commands():
    def run(line):
        return CliRunner().invoke(main, line.split())

    coefficient = LVQ["series"][0]["coefficients"][1]
    assert coefficient in run("series lvq1 lam=1.2 p_plus=0.8 --order 1 --digits 30").output
    assert coefficient in run("series lvq1 lam=1.2 p_plus=0.7,0.8 --order 1 --digits 30").output
    assert "eta = 0.717 " in run("critical-rate lvq1 p_plus=0.8 v_plus=1.44 v_minus=0.64 --digits 3").output
    refused = run("series lfm")
    assert refused.exit_code == 1
    assert refused.output.startswith("error: ")
