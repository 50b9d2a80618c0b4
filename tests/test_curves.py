"""Learning curves against the reference values, the paper's figures and exact solutions."""

import json
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.special import ndtr

from protodyn import Clusters, ProtodynError, SweepWarning, derive, load

LVQ, HARD, FIGURES = (
    json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())
    for name in ("lvq", "hard", "figures")
)
LVQ1 = derive("lvq1")


def within(found, expected, tolerance):
    return (np.abs(found - expected) <= tolerance * np.maximum(1, np.abs(expected))).all()


@pytest.mark.parametrize("case", LVQ["curves"], ids=lambda case: case["rule"])
def test_curves_match_the_hand_derivation(case):
    dynamics = derive(case["rule"]).small_rate() if case.get("small_rate") else derive(case["rule"])
    curve = dynamics.curve(case["alpha"], **case["parameters"])
    for name in ("R", "Q", "error"):
        assert within(getattr(curve, name), np.array(case[name]), 1e-8)


@pytest.mark.parametrize(
    "case", [c for c in HARD["cases"] if c["alpha"] != "limit"], ids=lambda c: c["why"][:20]
)
def test_curves_that_mislead_a_plain_solver(case):
    curve = derive(case["rule"]).curve(case["alpha"], **case["parameters"])
    assert curve.error[-1] == pytest.approx(case["error"], rel=case["rtol"])


@pytest.mark.parametrize("name", ["R++", "R+-", "R-+", "R--", "Q++", "Q+-", "Q--"])
def test_order_parameters_match_figure_2(name):
    alpha, drawn = np.transpose(FIGURES[f"fig2L_{name}"])
    curve = LVQ1.curve(alpha, lam=2, v_plus=4, v_minus=9, p_plus=0.8)
    assert curve.table()[f"{name[0]}_{name[1:]}"] == pytest.approx(drawn, abs=0.05)


@pytest.mark.parametrize("eta", [1, 2])
def test_errors_match_figure_3(eta):
    alpha, drawn = np.transpose(FIGURES[f"fig3L_eta{eta}"])
    assert LVQ1.curve(alpha, eta=eta, lam=1.2, p_plus=0.8).error == pytest.approx(drawn, abs=1e-3)


@pytest.mark.parametrize("p_plus", [0.1, 0.9])
def test_the_bounded_prototype_keeps_its_digits_while_the_other_diverges(p_plus):
    """Equation 37, where the overlaps end a hundred orders of magnitude apart."""
    curve = derive("lvq+-").curve(150, p_plus=p_plus, Q0=0)
    b, alpha = 2 * p_plus - 1, curve.alpha
    E, L = np.exp(alpha * b), 1 + b**2
    Q_minus = (2 * (E - 1) ** 2 * L + (E**2 - 1) * b * 2) / (4 * b**2)
    assert within(curve.Q[:, 1, 1], Q_minus, 1e-8)
    assert within(curve.Q[:, 0, 0], Q_minus / E**2, 1e-8)
    assert within(curve.Q[:, 0, 1], -((E - 1) ** 2 * L / E + alpha * b**2 * 2) / (2 * b**2), 1e-8)


def test_class_errors_follow_equation_15_and_are_not_rounded_to_zero():
    curve = LVQ1.curve(30, lam=20, p_plus=0.7, v_minus=2)
    R, Q = curve.R[-1], curve.Q[-1]
    gap = np.sqrt(Q[0, 0] - 2 * Q[0, 1] + Q[1, 1])
    expected = [
        ndtr((Q[s, s] - Q[1 - s, 1 - s] - 40 * (R[s, s] - R[1 - s, s])) / (2 * np.sqrt(1 + s) * gap))
        for s in (0, 1)
    ]
    assert 0 < expected[0] < 1e-30
    assert curve.class_errors[-1] == pytest.approx(expected, rel=1e-9, abs=0)


def test_a_wide_sweep_gives_each_point_its_own_curve():
    etas, priors = np.geomspace(0.1, 3, 21), np.linspace(0, 1, 11)
    sweep = LVQ1.curve(40, eta=etas[:, None], p_plus=priors, lam=1.5)
    assert sweep.R.shape == (21, 11, 201, 2, 2)
    rhs = LVQ1.lambdify(lam=1.5)
    for i, j in [(0, 0), (7, 3), (20, 10), (20, 8)]:
        start, point = [0, 0, 0, 0, 1e-4, 0, 1e-4], {"eta": etas[i], "p_plus": priors[j]}
        plain = solve_ivp(
            lambda a, y, p=point: rhs(a, y, **p),
            (0, 40),
            start,
            "DOP853",
            sweep.alpha,
            rtol=1e-12,
            atol=1e-15,
        )
        assert within(sweep.R[i, j].reshape(-1, 4), plain.y[:4].T, 1e-8)
        assert within(sweep.Q[i, j][:, [0, 0, 1], [0, 1, 1]], plain.y[4:].T, 1e-8)


def test_a_sweep_on_other_processes_gives_the_same_numbers():
    arguments = {"eta": [0.5, 1, 2], "Q0": np.multiply.outer([1, 2, 3], np.eye(2))}
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert (LVQ1.curve(5, executor=executor, **arguments).Q == LVQ1.curve(5, **arguments).Q).all()


def test_a_failed_point_is_marked_reported_once_and_costs_no_other():
    """Q_-- grows like exp(1.6 alpha), and so passes 1e300 near alpha = 432."""
    with pytest.warns(SweepWarning, match="1 of 2 points.*p_plus=0.9.*overflows at alpha = 43") as caught:
        sweep = derive("lvq+-").curve(1000, p_plus=[0.5, 0.9], Q0=0)
    assert len(caught) == 1
    assert sweep.failed.tolist() == [False, True]
    assert sweep.R[0, -1, 0, 0] == pytest.approx(500)
    assert np.isfinite(sweep.error[1, :80]).all()
    assert np.isnan(sweep.error[1, -1])


def test_colliding_prototypes_are_reported_with_the_time():
    with pytest.raises(ProtodynError, match=r"collide at alpha = \d"):
        derive("lfm").small_rate().curve(100, p_plus=0.8, Q0=1)


def test_a_symmetric_start_stays_exactly_symmetric_and_the_default_does_not():
    data = {"lam": 3, "p_plus": 0.8, "v_plus": 0.25, "v_minus": 0.81}
    symmetric = derive("vq").curve(2000, R0=0, **data)
    assert (symmetric.R[:, 0] == symmetric.R[:, 1]).all()
    assert (symmetric.Q[:, 0, 0] == symmetric.Q[:, 1, 1]).all()
    assert np.ptp(derive("vq").curve(2000, **data).R[-1, :, 0]) > 2


def test_quantization_error_matches_sampling():
    w = np.array([[1.0, 0, 0.5], [0, 0.8, 0], [0.3, 0.3, -1]])
    curve = derive("vq", Clusters((1, 1, -1))).curve([0], R0=w[:, :2], Q0=w @ w.T, p_plus=1, v_plus=2)
    xi = [1, 0, 0] + np.sqrt(2) * np.random.default_rng(0).normal(size=(10**6, 3))
    assert curve.quantization_error[0] == pytest.approx(
        ((w**2).sum(1) / 2 - xi @ w.T).min(1).mean(), abs=4e-3
    )


@pytest.mark.parametrize(
    ("eta", "area"),
    [
        ("1000*(alpha > 37.2)*(alpha < 37.201)", 1.0),
        ("exp(-((alpha - 61.7)/0.001)^2)*1000", np.sqrt(np.pi)),
        ("max(0, 1 - 1000*abs(alpha - 12.3))*1000", 1.0),
        ("100*(alpha % 10 < 0.001)*(alpha > 5)*(alpha < 95)", 0.9),
        ("Theta(sin(pi*alpha) - cos(pi/1000))*10", 1.0),
        ("2/(1 + alpha/10)", 20 * np.log(11)),
    ],
)
def test_no_jump_or_pulse_is_stepped_over(eta, area):
    """Under Hebb's rule R is sqrt(2/pi) times the integral of eta."""
    assert derive("hebb").curve([100], eta=eta).R[0, 0, 0] == pytest.approx(
        np.sqrt(2 / np.pi) * area, abs=3e-8
    )


def test_a_switched_prior_equals_two_runs_joined_and_its_time_can_be_swept():
    sweep = LVQ1.curve([3e4], p_plus="0.3 + 0.4*(alpha > when)", when=[29_990, 29_995])
    for found, when in zip(sweep.R[:, 0], [29_990, 29_995], strict=True):
        before = LVQ1.curve([when], p_plus=0.3)
        after = LVQ1.curve([3e4 - when], p_plus=0.7, R0=before.R[0], Q0=before.Q[0])
        assert found == pytest.approx(after.R[0], abs=3e-8)


@pytest.mark.parametrize(("when", "refused"), [(0, True), (3.5, True), (9.9995, True), (11, False)])
def test_a_schedule_is_checked_in_the_shortest_stretch_of_any_point(when, refused):
    # So many points have more stretches than are checked at a time.
    given = {"when": [*np.linspace(1, 9, 5000), when], "rise": [0.1] * 5000 + [0.6]}
    prior = "0.5 + rise*(when < alpha < when + 0.001)"
    with pytest.raises(ProtodynError, match=r"but is 1\.1 at alpha") if refused else nullcontext():
        assert not LVQ1.curve([10], p_plus=prior, **given).failures


def test_a_rule_derived_again_shares_its_work_only_with_the_same_model():
    assert derive("lvq1").process is derive("LVQ1", Clusters()).process
    decaying = derive("lvq1", Clusters(decay=50)).curve([10])
    assert decaying.Q[0, 0, 0] < 0.01 < LVQ1.curve([10]).Q[0, 0, 0]


def test_a_file_saved_by_version_0_1_opens_whole(tmp_path):
    path = Path(__file__).parent / "saved" / "format1.json"
    curve = load(path)
    assert curve.failed.tolist() == [False, True]
    curve.save(tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    assert again | {"version": "0.1.0"} == json.loads(path.read_text())


def test_saved_json_loads_whole_and_records_how_it_was_made(tmp_path):
    curve = derive("lfm-w", Clusters(decay="gamma")).curve(
        5, eta="2/(1 + alpha/t0)", t0=[1, 9], delta=3, gamma=0.1
    )
    curve.save(tmp_path / "run.json")
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["format"] == 1
    assert "Theta(u - delta)" in record["rule"]
    assert record["parameters"]["t0"] == [1, 9]
    assert record["parameters"]["lam"] == 1
    assert pd.DataFrame(load(tmp_path / "run.json").table()).equals(pd.DataFrame(curve.table()))


def test_csv_has_a_row_for_each_point_and_time(tmp_path):
    curve = LVQ1.curve([1, 2, 3], eta=[0.5, 2])
    curve.save(tmp_path / "run.csv")
    table = pd.read_csv(tmp_path / "run.csv")
    assert table[["eta", "alpha"]].values.tolist() == [
        [eta, alpha] for eta in (0.5, 2) for alpha in (1, 2, 3)
    ]
    assert table["error"].values == pytest.approx(curve.error.ravel(), rel=1e-14)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"p_pluss": 0.3}, "did you mean p_plus"),
        ({"p_plus": 1.2}, "between 0 and 1, but is 1.2"),
        ({"p_plus": [0.5, -0.1]}, "between 0 and 1, but is -0.1"),
        ({"p_plus": "0.5 + alpha/10"}, "between 0 and 1.*at alpha"),
        ({"v_minus": 0}, "v_minus must be positive"),
        ({"eta": -1}, "eta must be positive"),
        ({"eta": float("nan")}, "NaN"),
        ({"eta": None}, "real number"),
        ({"eta": "eta/alpha"}, "refer to themselves"),
        ({"eta": "a/(1 + alpha)"}, "a has no default"),
        ({"eta": [1, 2], "lam": [1, 2, 3]}, "do not broadcast"),
        ({"eta": np.ones((10**4, 1)), "lam": np.ones(10**4)}, "limit"),
        ({"R0": [[1, 0], [0, 1]]}, "no vectors"),
        ({"Q0": [[1, 2], [2, 1]]}, "no vectors"),
        ({"Q0": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"Q0": [1, 1]}, "2 x 2"),
        ({"Q0": 0}, "coincide"),
        ({"Q0": [[2, 2], [2, 2]], "R0": [[1, 0], [1, 0]]}, "coincide"),
        ({"tolerance": 0}, "tolerance"),
        ({"alpha": -1}, "positive"),
        ({"alpha": [2, 1]}, "rising"),
    ],
)
def test_bad_input_is_refused_with_the_cause(arguments, cause):
    with pytest.raises(ProtodynError, match=cause):
        LVQ1.curve(**{"alpha": 10} | arguments)


def test_a_parameter_that_makes_the_rule_infinite_gives_no_number():
    with pytest.raises(ProtodynError, match="not finite at the start"):
        derive("glvq").curve(1, width=0)


def test_a_long_csv_keeps_every_digit_and_marks_a_failure_as_nan(tmp_path):
    with pytest.warns(SweepWarning):
        curve = derive("lvq+-").curve(np.geomspace(1e-9, 2000, 6000), eta=[0.01, 2], p_plus=0.8)
    curve.save(tmp_path / "run.csv")
    table = np.loadtxt(tmp_path / "run.csv", delimiter=",", skiprows=1)
    assert np.isnan(table[-1, -1])
    np.testing.assert_array_equal(table.T, list(curve.table().values()))
