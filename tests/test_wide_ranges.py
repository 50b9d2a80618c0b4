"""Seeded curves over wide ranges of every parameter, against an integration in mpmath.

That integration is in R and Q, at 30 digits, by Richardson extrapolation of the midpoint rule. Longer runs
are checked where they end, by a root of the same equations.
"""

from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from protodyn import Clusters, ProtodynError, committee, derive

RULES = ["lvq1", "lfm", "S*sigma*Theta(3 - abs(u))", "S*sigma*phi(u/2)"]


def drawn(seed):
    draw = np.random.default_rng(seed)
    eta, v_plus, v_minus = 10 ** draw.uniform([-4, -4, -4], [2, 4, 4])
    p_plus = draw.choice([0, 1e-6, 1 - 1e-6, 1, *draw.uniform(size=4)])
    data = {
        "eta": eta,
        "lam": 30 * draw.uniform() ** 3,
        "p_plus": p_plus,
        "v_plus": v_plus,
        "v_minus": v_minus,
    }
    return derive(RULES[seed % len(RULES)]), {name: float(value) for name, value in data.items()}


def extrapolated_step(rhs, y, h):
    """Gragg's midpoint rule with 2, 4, ... substeps, extrapolated to none. None if that does not converge."""
    rows, first = [], rhs(y)
    for n in range(2, 20, 2):
        before, now = y, y + first * (h / n)
        for _ in range(n - 1):
            before, now = now, before + rhs(now) * (2 * h / n)
        row = [now]
        for j, earlier in enumerate(rows[-1] if rows else []):
            row.append(row[j] + (row[j] - earlier) / (mpmath.mpf(n) ** 2 / (n - 2 * j - 2) ** 2 - 1))
        rows.append(row)
        gap = abs(now[4] - 2 * now[5] + now[6])
        if n > 4 and max(abs(row[-1] - row[-2])) < 1e-11 * min(1, gap):
            return row[-1]
    return None


def precise_end(dynamics, data, end):
    function = dynamics.lambdify("mpmath", **{name: mpmath.mpf(repr(x)) for name, x in data.items()})
    y = np.array([0, 0, 0, 0, 1, 0, 1]) * mpmath.mpf("1e-4")
    alpha, h = 0, mpmath.mpf(end) / 1e3
    while alpha < end:
        h = min(h, end - alpha)
        if (new := extrapolated_step(lambda y: np.array(function(0, y)), y, h)) is None:
            h /= 4
        else:
            y, alpha, h = new, alpha + h, 2 * h
    return y


def class_errors(y, data):
    """Equation 15."""
    R, Q, errors = y[:4].reshape(2, 2), [y[4], y[6]], []
    for s, v in enumerate((data["v_plus"], data["v_minus"])):
        excess = Q[s] - Q[1 - s] - 2 * data["lam"] * (R[s, s] - R[1 - s, s])
        errors.append(float(mpmath.ncdf(excess / (2 * mpmath.sqrt(v * (y[4] - 2 * y[5] + y[6]))))))
    return errors


@pytest.mark.parametrize("seed", range(8))
def test_a_curve_is_right_to_its_tolerance_over_wide_ranges(seed):
    dynamics, data = drawn(seed)
    end = 0.3 / data["eta"] / (1 + data["eta"] * max(data["v_plus"], data["v_minus"])) ** 0.5
    curve = dynamics.curve([end], **data)
    with mpmath.workdps(30):
        y = precise_end(dynamics, data, end)
        expected = [*map(float, y), *class_errors(y, data)]
    found = [*curve.R[0].flat, *curve.Q[0][np.triu_indices(2)], *curve.class_errors[0]]
    assert found == pytest.approx(expected, rel=1e-8, abs=1e-8)


@pytest.mark.parametrize("seed", range(100, 148, 4))
def test_lvq1_at_alpha_1e9_is_a_valid_state_or_a_clear_error(seed):
    dynamics, data = drawn(seed)
    try:
        curve = dynamics.curve(np.geomspace(1e-3, 1e9, 25), **data)
    except ProtodynError as error:
        assert "alpha = " in str(error)  # noqa: PT017
        return
    assert ((curve.class_errors >= 0) & (curve.class_errors <= 1)).all()
    remainders = np.linalg.eigvalsh(curve.Q - curve.R @ curve.R.swapaxes(1, 2))
    assert (remainders[:, 0] > -1e-8 * np.abs(curve.Q).max(axis=(1, 2))).all()


@pytest.mark.parametrize("eta", [1e-4, 1, 2])
def test_a_run_to_alpha_1e9_ends_on_the_root_that_mpmath_finds(eta):
    lvq1, data = derive("lvq1"), {"eta": eta, "lam": 1.2, "p_plus": 0.7, "v_plus": 0.5, "v_minus": 1.5}
    curve, rhs = lvq1.curve([1e9], **data), lvq1.lambdify("mpmath", **data)
    found = [*curve.R[0].flat, *curve.Q[0][np.triu_indices(2)]]
    with mpmath.workdps(30):
        root = mpmath.findroot(lambda *y: rhs(0, y), [round(float(x), 2) for x in found])
    assert found == pytest.approx([float(x) for x in root], rel=1e-8, abs=1e-8)


def test_a_run_that_ends_on_a_family_of_fixed_points_stays_where_it_arrived():
    """LFM leaves both prototypes free to shift along the boundary, and has settled by alpha = 1,500."""
    lfm = derive("lfm")
    rhs, curve = lfm.lambdify(p_plus=0.8), lfm.curve([1e9], p_plus=0.8)
    start = [0, 0, 0, 0, 1e-4, 0, 1e-4]
    settled = solve_ivp(rhs, (0, 1500), start, "DOP853", rtol=1e-11, atol=1e-15).y[:, -1]
    assert [*curve.R[0].flat, *curve.Q[0][np.triu_indices(2)]] == pytest.approx(settled, abs=1e-8)


def test_rounding_in_large_rates_does_not_push_a_run_along_its_family():
    lfm, data = drawn(229)  # eta^2 v is near 1e6, and the slowest mode has died by alpha = 2e4
    settled, last = lfm.curve([3e4, 1e9], **data).Q
    assert last == pytest.approx(settled, rel=2e-9)


def test_stiff_runs_can_share_threads():
    lvq1, etas = derive("lvq1"), np.linspace(0.5, 2, 24)
    with ThreadPoolExecutor(4) as threads:
        together = lvq1.curve([1e6], eta="e*(1 + 1/(1 + alpha))", e=etas, executor=threads)
    assert together.error[:, 0] == pytest.approx(lvq1.curve([1e3], eta=etas).error[:, 0], abs=1e-6)


def test_a_drift_below_rounding_is_not_taken_for_rest():
    """Along LFM's final boundary, B_+ + B_-, nothing acts on the prototypes but a faint weight decay."""
    start = {"R0": [[1, 0], [1, 0.5]], "Q0": [[2, 1], [1, 2]], "p_plus": 0.8}
    curve = derive("lfm", Clusters(decay="gamma")).curve([1e4, 1e6], gamma=1e-14, tolerance=1e-10, **start)
    early, late = curve.R.sum(axis=(1, 2))
    assert 1 - late / early == pytest.approx(1e-14 * (1e6 - 1e4), rel=0.05)


def test_a_spare_student_can_die_away():
    curve = derive(committee(3, 2, "erf")).curve([3000])
    assert np.sort(np.diag(curve.Q[0])) == pytest.approx([0, 1, 1], abs=1e-8)
