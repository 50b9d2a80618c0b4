"""Values that leave a rule undefined, values given as text, and the start for awkward teachers."""

import mpmath
import numpy as np
import pytest

from protodyn import Clusters, ProtodynError, committee, derive, load

Y = [0.3, 0.1, -0.2, 0.4, 1, 0.1, 0.8]


@pytest.mark.parametrize("library", ["numpy", "mpmath"])
@pytest.mark.parametrize(
    ("rule", "values", "cause"),
    [
        ("glvq", {}, "width has no default"),
        ("glvq", {"widht": 1}, "did you mean width"),
        ("glvq", {"width": None}, "width must be a"),
        ("glvq", {"width": float("nan")}, "finite number"),
        ("glvq", {"width": "1 + alpha"}, "not a number"),
        ("glvq", {"width": 0}, "divisor width must be other than zero"),
        ("S*Theta(u/a)", {"a": 0}, "divisor a must be other than zero"),
        ("S*Theta(u - log(a))", {"a": -1}, "logarithm is taken, must be positive"),
        ("S*sqrt(a)", {"a": -1}, "root is taken, must be zero or more"),
        ("lvq1", {"v_plus": -1}, "v_plus must be positive"),
        ("S/(a + u^2)", {"a": -1}, "not finite here"),
        ("S/alpha", {}, "not finite here"),
    ],
)
def test_lambdify_refuses_values_that_leave_the_rates_undefined(rule, values, cause, library):
    with pytest.raises(ProtodynError, match=cause):
        derive(rule).lambdify(library)(0, Y, **values)


def test_a_solvers_trial_step_to_impossible_overlaps_is_left_for_it_to_reject():
    with pytest.warns(UserWarning, match="no vectors have these overlaps"):
        assert np.isnan(derive("sigma*sqrt(Q - R^2)").lambdify()(0, [2, 1])).all()


def test_a_step_does_not_hide_a_division_by_zero_from_a_curve():
    with pytest.raises(ProtodynError, match="divisor a"):
        derive("S*sigma*Theta(u/a)").curve(1, a=[1, 0])


def test_text_for_a_number_means_that_number_in_a_list_a_start_and_lambdify():
    """For Hebb's rule, dR/dalpha = eta sqrt(2/pi)."""
    hebb = derive("hebb")
    curve = hebb.curve([0, 3], eta=["0.1", "1/3", 2], Q0="1/8")
    assert curve.R[:, 1, 0, 0] == pytest.approx(np.sqrt(2 / np.pi) * np.array([0.3, 1, 6]))
    assert curve.Q[:, 0, 0, 0] == pytest.approx([0.125] * 3)
    with mpmath.workdps(40):
        assert abs(hebb.lambdify("mpmath", eta="1/3")(0, [0, 1])[0] - mpmath.sqrt(2 / mpmath.pi) / 3) < 1e-39
    with pytest.raises(ProtodynError, match="1/alpha is not a number"):
        hebb.curve(1, eta=["0.1", "1/alpha"])


def test_the_default_start_suits_identical_teachers_and_a_model_of_arrays_is_saved(tmp_path):
    """Two linear students close in on the sum of the teachers, 2 B, at the rate 2 eta."""
    dynamics = derive(committee(np.int64(2), 2, "linear", T=np.ones((2, 2))))
    dynamics.curve([0, 1], eta=0.1).save(tmp_path / "run.json")
    R = load(tmp_path / "run.json").R
    assert R[0] == pytest.approx(np.array([[1e-4, 1e-4], [2e-4, 2e-4]]))
    assert R[1].sum(axis=0) == pytest.approx([2 - (2 - 3e-4) * np.exp(-0.2)] * 2)


def test_priors_that_do_not_sum_to_one_give_no_equations():
    with pytest.raises(ProtodynError, match=r"must be 1, but is 0\.9"):
        derive("lvq1", Clusters(priors=[0.3, 0.6]))
