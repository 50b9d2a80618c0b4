"""Seeded limits, series and optima over wide ranges of every parameter, against mpmath.

Roots are found in R and Q by `mpmath.findroot`, and errors come from the paper's formulas, written out here.
"""

import warnings

import mpmath
import numpy as np
import pytest
from mpmath import mpf
from test_limits import PAPER, rule, units_off
from test_wide_ranges import drawn

from protodyn import Clusters, ProtodynError, SweepWarning, best_linear_error, committee
from protodyn.numerics.limit_charts import Chart
from protodyn.numerics.limit_paths import FINE, Path
from protodyn.numerics.setting import settle

SEPARATE = {"lam": 30, "p_plus": 0.7, "v_plus": 1e-3, "v_minus": 1e-3}


def typed(data):
    return {name: mpf(repr(x)) for name, x in data.items()}


def error_at_the_root(dynamics, data, near):
    """Equation 15, at the root that is next to a limit."""
    rhs = dynamics.lambdify("mpmath", **data)
    guess = [*near.R.flat, *near.Q[np.triu_indices(2)]]
    y = mpmath.findroot(lambda *y: [x / data["eta"] for x in rhs(0, y)], guess)
    excess = [y[4] - y[6] - 2 * data["lam"] * (y[0] - y[2]), y[6] - y[4] - 2 * data["lam"] * (y[3] - y[1])]
    gap = mpmath.sqrt(y[4] - 2 * y[5] + y[6])
    plus, minus = (
        mpmath.ncdf(x / (2 * gap * mpmath.sqrt(data[v])))
        for x, v in zip(excess, ("v_plus", "v_minus"), strict=True)
    )
    return data["p_plus"] * plus + (1 - data["p_plus"]) * minus


def best_threshold_error(data):
    """The least error at infinity and where the weighted densities cross."""
    p, v, w, c = data["p_plus"], data["v_plus"], data["v_minus"], data["lam"] / mpmath.sqrt(2)
    if p in (0, 1):
        return 0
    constant = (1 / v - 1 / w) * c**2 - mpmath.log((p / (1 - p)) ** 2 * w / v)
    quadratic = [1 / v - 1 / w, -2 * c * (1 / v + 1 / w), constant]
    crossings = [t for t in mpmath.polyroots(quadratic[v == w :], 200, extraprec=200) if not t.imag]
    errors = (p * mpmath.ncdf(t, c, v**0.5) + (1 - p) * mpmath.ncdf(-t, c, w**0.5) for t in crossings)
    return min(p, 1 - p, *errors)


def test_final_errors_are_right_to_their_digits_over_wide_ranges():
    checked = 0
    for seed in range(200, 212):
        dynamics = rule("S*sigma*winner*(1 + S*sigma/2)" if seed % 2 else "vq")
        data = drawn(seed)[1]
        limit = dynamics.limit(20, **data)
        if limit.kind == "fixed point":
            with mpmath.workdps(50):
                assert units_off(limit.error, error_at_the_root(dynamics, typed(data), limit)) <= 1
            checked += 1
    assert checked >= 8


def test_glvq_reaches_the_best_plane_after_a_transient_of_seventy_decades():
    data = {"eta": 2.5e-4, "lam": 2.45, "p_plus": 0.48, "v_plus": 0.0027, "v_minus": 0.021, "width": 2.82}
    limit = rule("glvq").limit(16, **data)
    assert limit.kind == "divergent"
    assert limit.digits >= 12
    with mpmath.workdps(40):
        assert units_off(limit.error, best_threshold_error(typed(data))) <= 1


def test_the_best_linear_error_has_twelve_digits_over_wide_ranges():
    for seed in range(24):
        data = {name: x for name, x in drawn(seed)[1].items() if name != "eta"}
        found = best_linear_error(**data)
        with mpmath.workdps(40):
            expected = best_threshold_error(typed(data))
            if isinstance(found, float):
                assert abs(found - expected) <= 1e-12 * expected
            else:
                assert units_off(found, expected) <= 1


def test_an_error_too_small_for_a_float_is_not_zero():
    lvq1 = rule("lvq1")
    limit, series, best = lvq1.limit(**SEPARATE), lvq1.series(1, **SEPARATE), best_linear_error(**SEPARATE)
    with mpmath.workdps(60):
        at = [error_at_the_root(lvq1, typed(SEPARATE | {"eta": x}), limit) for x in (1, 1e-20, 2e-20)]
        assert (limit.digits, series.digits) == (12, 12)
        assert units_off(limit.error, at[0]) <= 1
        assert units_off(series[0], at[1]) <= 1
        assert units_off(series[1], (at[2] - at[1]) * 10**20) <= 1
        assert units_off(best, best_threshold_error(typed(SEPARATE))) <= 1
    assert f"{limit.error:.3g}" == mpmath.nstr(at[0], 3)
    with pytest.raises(ProtodynError, match="falls below"):
        lvq1.early_stopping(**SEPARATE)
    with pytest.raises(ProtodynError, match="falls below"):
        lvq1.tune(20, over={"eta": (0.1, 1)}, **SEPARATE)
    with pytest.raises(ProtodynError, match="deviations apart"):
        best_linear_error(lam=1e200)


def test_a_pause_in_learning_is_not_taken_for_weights_that_shrink_to_nothing():
    """From a perfect start LFM makes no mistakes, until decay has left its weights at the mercy of one."""
    dynamics = rule("lfm", Clusters(decay=0.01))
    data = {"lam": 3, "v_plus": 0.01, "v_minus": 0.01}
    limit = dynamics.limit(R0=np.eye(2), Q0=2, **data)
    assert limit.kind == "undetermined" or limit.error == dynamics.limit(**data).error


def test_a_runaway_within_the_first_instant_has_its_rate():
    """For f = b - h the squared distance to the teacher grows at the rate eta^2 - 2 eta."""
    assert tuple(rule("b - h").limit(eta=100).growth) == ("exponential", 4900)


def test_the_noise_in_a_vanishing_error_is_no_time_to_stop():
    stop = rule(committee(1, 1, "linear")).early_stopping(eta=0.5)
    assert (stop.alpha, stop.error, stop.interior) == (np.inf, 0, False)


def test_a_sweeps_warning_points_at_the_caller():
    with warnings.catch_warnings(record=True, action="always", category=SweepWarning) as caught:
        rule("lvq1").early_stopping(5, **PAPER | {"lam": [1.2, 1000]})
    assert [each.filename for each in caught] == [__file__]


def test_a_run_can_be_followed_to_a_time_that_is_no_power_of_two():
    """A family that is found where the first run stalls is confirmed by a second run to that same time."""
    hebb = rule("hebb")
    path = Path(Chart(settle(hebb.process, {}), 0), FINE, np.empty(0)).reach(11.5)
    assert path.now.alpha == 11.5
    assert path.now.y[0] == pytest.approx(11.5 * (2 / np.pi) ** 0.5)
