"""Where runs end: against the reference values, known laws, and independent integrations."""

import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import cache
from pathlib import Path

import mpmath
import numpy as np
import pytest
from click.testing import CliRunner
from scipy.integrate import solve_ivp

from protodyn import Clusters, ProtodynError, Student, SweepWarning, committee, derive
from protodyn.commands import main

REFERENCE = Path(__file__).parent / "reference"
LVQ = json.loads((REFERENCE / "lvq.json").read_text())
HARD = [c for c in json.loads((REFERENCE / "hard.json").read_text())["cases"] if c["alpha"] == "limit"]
PAPER = {"lam": 1.2, "p_plus": 0.8}
PAPER_ERROR = LVQ["limits"][0]["error"]

rule = cache(derive)


def units_off(number, expected):
    """How many units of its last printed digit a number is from the expected one."""
    printed = Decimal(str(number))
    return abs(printed - Decimal(str(expected))).scaleb(-printed.as_tuple().exponent)


def claimed_units_off(limit, expected):
    return abs(limit.error - expected) * 10 ** (limit.digits - 1 - math.floor(math.log10(expected)))


@pytest.mark.parametrize("case", LVQ["limits"], ids=lambda case: case["rule"])
def test_limits_match_the_reference_to_their_last_digit(case):
    dynamics = rule(case["rule"]).small_rate() if case.get("small_rate") else rule(case["rule"])
    limit = dynamics.limit(50, **case["parameters"])
    assert (limit.kind, limit.digits, limit.stable) == (case["kind"], 50, True)
    assert units_off(limit.error, case["error"]) <= 1
    if "R_pp" in case:
        assert len(str(limit.R[0, 0])) == len(case["R_pp"])
        assert units_off(limit.R[0, 0], case["R_pp"]) <= 1
    assert limit.eigenvalues.real == pytest.approx(case["eigenvalues_real_parts"], abs=1.5e-9, rel=0)


@pytest.mark.parametrize("case", HARD, ids=lambda case: case["why"][:24])
def test_limits_that_mislead_a_plain_solver(case):
    limit = rule(case["rule"]).limit(**case["parameters"])
    assert limit.kind == case["kind"]
    assert limit.error == pytest.approx(case["error"], rel=case["rtol"])
    assert claimed_units_off(limit, case["error"]) <= 1


def test_lfm_final_error_does_not_depend_on_the_learning_rate():
    limit = rule("lfm").limit(50, eta=[0.5, 1, 2], lam=3, p_plus=0.8, v_plus=4, v_minus=9)
    with mpmath.workdps(60):
        assert max(limit.error) - min(limit.error) < 1e-46
        assert max(abs(4 * plus - minus) for plus, minus in limit.class_errors) < 1e-46


def test_on_a_family_the_place_depends_on_the_start_and_has_only_the_integrations_digits():
    limit, other = (rule("lfm").limit(40, Q0=Q0, **PAPER) for Q0 in (1e-4, [[1, 0], [0, 2]]))
    assert str(limit.error) == str(other.error)
    assert {"R_++", "Q_--"} <= set(limit.depends_on_start)
    assert "error" not in limit.depends_on_start
    assert abs(limit.R[0, 0] - other.R[0, 0]) > 0.01
    assert 6 <= limit.R[0, 0].digits <= 12
    assert limit.R.astype(float) == pytest.approx(rule("lfm").curve([5000], **PAPER).R[0], abs=1e-7)


def test_a_narrow_window_diverges_to_the_best_linear_error():
    limit = rule("lfm-w").limit(lam=1, p_plus=0.6, eta=1, delta=2)
    assert (limit.kind, limit.growth.law) == ("divergent", "power")
    assert limit.digits >= 7
    assert claimed_units_off(limit, LVQ["best_linear"][0]["error"]) <= 1
    assert (limit.growth.rate, limit.decay.exponent) == pytest.approx((1 / 3, -1 / 3), abs=1e-4)


@pytest.mark.parametrize("delta", [4.00001, 4 + 1e-14])
def test_a_law_that_holds_only_for_a_time_is_not_taken_for_the_end(delta):
    """Just above delta = 4 eta v the gap grows as at the threshold for twenty decades, and then stops."""
    assert rule("lfm-w").limit(lam=1, p_plus=0.6, delta=delta).kind in ("family", "undetermined")


def test_just_below_the_threshold_the_growth_is_that_of_any_narrower_window():
    limit = rule("lfm-w").limit(lam=1, p_plus=0.6, delta=4 - 1e-8)
    assert (limit.kind, limit.digits, limit.growth.rate) == ("divergent", 12, 0.33333333)
    assert claimed_units_off(limit, LVQ["best_linear"][0]["error"]) <= 1


@pytest.mark.parametrize(
    ("name", "model", "values", "kind"),
    [
        ("hebb", Student(decay=1e-30), {}, "fixed point"),
        ("perceptron", Student(noise=1e-20), {}, "fixed point"),
        ("adatron", Student(noise=1e-20), {}, "fixed point"),
        ("lvq1", None, HARD[0]["parameters"] | {"eta": 0.7166544232226}, "divergent"),  # 1e-13 past the fold
    ],
)
def test_a_tiny_term_that_wins_in_the_end_is_not_overlooked(name, model, values, kind):
    assert rule(name, model).limit(**values).kind in (kind, "undetermined")


def test_a_rate_of_growth_has_no_digits_that_rounding_a_parameter_changes():
    """Eq. 37: the rate is eta |2 p_+ - 1|."""
    columns = rule("lvq+-").limit(p_plus=0.5000000001).table(as_text=True)
    assert units_off(columns["growth_rate"][0], "2e-10") <= 1


def test_pure_weight_decay_keeps_the_angle_of_the_start():
    limit = derive("0*sigma", Student(decay=0.1)).limit(R0=0.5, Q0=1)
    assert (limit.kind, limit.Q[0, 0]) == ("family", 0)
    assert limit.error == pytest.approx(1 / 3, abs=1e-7)


def test_lvq_plus_minus_diverges_as_the_papers_solution_does():
    """Eqs. 37 and 38: lengths grow as exp(eta |2 p_+ - 1| alpha), or as alpha for equal priors."""
    limit = rule("lvq+-").limit(30, p_plus=[0.3, 0.5, 0.8], eta=0.5)
    assert list(limit.kind) == ["divergent"] * 3
    assert list(limit.growth.law) == ["exponential", "power", "exponential"]
    assert limit.growth.rate == pytest.approx([0.2, 1, 0.3], abs=1e-7)
    assert [str(limit.error[i]) for i in (0, 2)] == ["0.3" + "0" * 29, "0.2" + "0" * 29]
    assert units_off(limit.error[1], mpmath.ncdf(-(0.5**0.5))) <= 1
    assert np.isnan(limit.R.astype(float)).all()


def test_an_escape_through_a_gaussian_tail_is_logarithmic():
    limit = rule("lvq1").limit(**HARD[0]["parameters"])
    assert limit.growth.law == "logarithmic"
    assert limit.growth.rate == pytest.approx(0.5, abs=0.01)


def test_an_escape_that_turns_back_beyond_any_float_is_not_called_divergent():
    """With equal variances the minority's tail wins far enough out, however close the clusters are."""
    limit = rule("lvq1").limit(lam=0.03, p_plus=0.8)
    assert (limit.kind, limit.digits) == ("undetermined", 0)
    assert math.isnan(limit.error)
    assert "longest vector" in limit.note


def test_a_saturated_phi_is_not_a_root():
    far, lost = (rule("lvq1").limit(Q0=[[1, 0], [0, Q]], **PAPER) for Q in (1e3, 1e5))
    assert far.kind == "fixed point"
    assert far.error == pytest.approx(float(PAPER_ERROR), abs=1e-12)
    assert lost.kind == "undetermined"


def test_a_symmetric_start_of_vq_ends_on_a_saddle_and_any_other_leaves_it():
    data = {"lam": 3, "p_plus": 0.8, "v_plus": 0.25, "v_minus": 0.81}
    saddle = rule("vq").limit(R0=0, **data)
    assert (saddle.kind, saddle.stable, saddle.error) == ("fixed point", False, 0.5)
    assert pytest.approx(np.array([[2.4, 0.6]] * 2)) == saddle.R  # both at the mean of the data
    assert "R0" in saddle.note
    left = rule("vq").limit(R0=[[1e-12, 0], [0, 0]], **data)
    assert left.stable
    assert left.error < 0.01


def test_the_root_is_the_one_that_the_start_reaches():
    one, mirrored = rule("vq").limit(lam=3, R0=[[[1e-3, 0], [0, 0]], [[0, 0], [1e-3, 0]]]).error
    assert one < 0.1
    assert one + mirrored == pytest.approx(1, abs=1e-11)


@pytest.mark.parametrize(
    ("name", "kind", "exponent", "prefactor"),
    [
        ("hebb", "divergent", -1 / 2, (2 * math.pi) ** -0.5),
        ("perceptron", "divergent", -1 / 3, (2 / 3) ** (1 / 3) / math.pi),
        ("adatron", "family", -1, 3 / 2),
    ],
)
def test_a_students_error_decays_by_the_known_power_law(name, kind, exponent, prefactor):
    limit = rule(name).limit()
    assert (limit.kind, limit.error) == (kind, 0)
    assert limit.decay == pytest.approx((exponent, prefactor), rel=1e-4)
    columns = limit.table(as_text=True)
    assert units_off(columns["decay_exponent"][0], exponent) <= 1
    assert units_off(columns["decay_prefactor"][0], prefactor) <= 1


def test_the_symmetric_plateau_of_a_committee():
    limit = rule(committee(2, 2)).small_rate().limit(R0=0)
    assert limit.stable is False
    assert limit.digits >= 8
    assert claimed_units_off(limit, 2 / math.pi * (math.pi / 6 - 2 * math.asin(1 / 4))) <= 1


@pytest.mark.parametrize("activation", ["erf", "relu"])
def test_a_committee_learns_its_teacher(activation):
    limit = rule(committee(2, 2, activation)).limit(eta=0.5)
    assert (limit.kind, limit.stable, limit.error) == ("fixed point", True, 0)
    assert np.array_equal(limit.R, np.eye(2))


def test_a_linear_student_past_its_critical_rate_has_an_infinite_error():
    """The squared distance to the teacher grows at the rate eta^2 - 2 eta."""
    limit = rule(committee(1, 1, "linear")).limit(eta=3)
    assert (limit.kind, limit.error, *limit.growth) == ("divergent", math.inf, "exponential", 1.5)


def test_a_limit_cycle_is_oscillating_with_its_period():
    """The rule makes R and P = Q - R^2 an oscillator of van der Pol's kind."""
    limit = derive("R*(h - R*b) + (1 - Q + R^2 + R*(1 - R^2))*b").small_rate().limit(Q0=0.5)

    def crossing(_, y):
        return y[0]

    crossing.direction = 1
    run = solve_ivp(
        lambda _, y: [1 - y[1] + y[0] * (1 - y[0] ** 2), 2 * y[0] * y[1]],
        (0, 80),
        [0, 0.5],
        "DOP853",
        events=crossing,
        dense_output=True,
        rtol=1e-11,
        atol=1e-13,
    )
    R, P = run.sol(np.linspace(60, 80, 100_000))
    errors = np.arctan2(np.sqrt(P), R) / np.pi
    assert (limit.kind, limit.digits) == ("oscillating", 0)
    assert limit.period == pytest.approx(np.diff(run.t_events[0])[-1], abs=1e-3)
    assert limit.error_range == pytest.approx([errors.min(), errors.max()], abs=1e-4)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ({"p_plus": "0.5 + 0.3*Theta(alpha - 1e6)"}, PAPER_ERROR),
        ({"eta": "20/(10 + alpha)"}, LVQ["series"][0]["coefficients"][0]),
    ],
)
def test_a_schedule_that_settles_ends_where_its_last_value_does(schedule, expected):
    limit = rule("lvq1").limit(25, **PAPER | schedule)
    assert (limit.kind, limit.digits) == ("fixed point", 25)
    assert units_off(limit.error, expected) <= 1


def test_a_switch_long_after_the_run_has_come_to_rest_is_not_missed():
    limit = rule("lfm").limit(p_plus="0.6 + 0.2*Theta(alpha - 1e14)")
    after = next(case["error"] for case in HARD if case["rule"] == "lfm")
    assert limit.kind == "undetermined" or limit.error == pytest.approx(after, abs=1e-9)


def test_an_error_has_a_limit_where_the_weights_shrink_to_nothing():
    dynamics = derive("adatron", Student(noise=0.1))
    limit = dynamics.limit()
    assert (limit.kind, limit.Q[0, 0]) == ("fixed point", 0)
    assert limit.error == pytest.approx(dynamics.curve([200], Q0=1e8).error[0], abs=1e-6)


def test_a_rate_that_falls_too_fast_freezes_the_run_short_of_the_fixed_point():
    limit = rule("lvq1").limit(eta="exp(-alpha/10)", **PAPER)
    assert limit.kind == "family"
    assert "error" in limit.depends_on_start
    assert limit.error == pytest.approx(rule("lvq1").curve([500], eta="exp(-alpha/10)", **PAPER).error[0])


@pytest.mark.parametrize(
    ("text", "schedule"),
    [
        ("lvq1", {"p_plus": "0.5 + 0.3*sin(alpha)"}),
        ("lvq1", {"p_plus": "0.3 + 0.4*Theta(sin(alpha/1000))"}),
        ("lvq1", {"eta": "1 + log(1 + alpha)"}),
        ("S*sigma*winner*(2 + sin(alpha))", {}),
    ],
)
def test_a_schedule_that_never_settles_is_refused(text, schedule):
    with pytest.raises(ProtodynError, match="never settles"):
        rule(text).limit(**schedule)


@pytest.mark.parametrize(
    ("text", "model", "values"),
    [
        ("lvq1", Clusters(drift="nu", decay="gamma"), {"nu": 0.1, "gamma": 0.05, "p_plus": 0.7}),
        ("lvq1", Clusters(prototypes=(1, 1, -1)), {"v_plus": 2, "v_minus": 0.5, "eta": 0.3}),
        ("S*sigma*Phi(u)", Clusters(decay=0.05), {"p_plus": 0.7}),
    ],
)
def test_other_models_end_where_a_long_curve_does(text, model, values):
    dynamics = derive(text, model)
    limit, curve = dynamics.limit(**values), dynamics.curve([2e4], **values)
    assert (limit.kind, limit.stable, limit.digits) == ("fixed point", True, 12)
    assert limit.error == pytest.approx(curve.error[0], abs=1e-8)
    assert pytest.approx(curve.Q[0], abs=1e-7) == limit.Q


@pytest.mark.parametrize("seed", range(16))
def test_every_claimed_digit_survives_twice_the_precision_and_a_long_integration_agrees(seed):
    draw = np.random.default_rng(seed)
    dynamics = rule(["lvq1", "lfm", "vq", "lvq+-", "S*sigma*winner*(1 + S*sigma/2)", "lfm-w"][seed % 6])
    ranges = {"eta": (0.2, 1.2), "lam": (1, 3), "p_plus": (0.25, 0.75), "delta": (8, 12)}
    values = {name: round(draw.uniform(*ranges.get(name, (0.4, 1.2))), 2) for name in dynamics.parameters}
    limit, finer = (dynamics.limit(digits, **values) for digits in (20, 40))
    assert limit.kind == finer.kind != "undetermined"
    assert limit.digits >= 8
    for number, better in zip(
        *([each.error, *each.R.flat, *each.Q.flat] for each in (limit, finer)), strict=True
    ):
        assert mpmath.isnan(number) or units_off(number, better) <= 1
    end = 15 / limit.growth.rate if limit.growth.law == "exponential" else 1e6
    rhs = dynamics.lambdify("numpy", **values)
    start = dynamics.curve([0], **values)
    y = [*start.R[0].flat, *start.Q[0][np.triu_indices(2)]]
    y = solve_ivp(rhs, (0, float(end)), y, "LSODA", rtol=1e-10, atol=1e-14).y[:, -1]
    symbols = dict(zip(dynamics.equations, y, strict=True))
    error = dynamics.error.subs(symbols | {x: values[str(x)] for x in dynamics.process.parameters})
    assert float(limit.error) == pytest.approx(float(error), abs=1e-6)


def test_a_failed_point_of_a_sweep_is_marked_and_costs_no_other():
    """In the limit of small rates the prototypes of LFM collide; with a wide margin they stay apart."""
    dynamics = derive("S*sigma*Theta(u + margin)", Clusters(decay=0.1)).small_rate()
    with pytest.warns(SweepWarning, match="1 of 2 points") as caught:
        limit = dynamics.limit(margin=[0, 1], p_plus=0.6)
    assert len(caught) == 1
    assert "collide" in limit.failures[0,]
    assert math.isnan(limit.error[0])
    assert limit.error[1] == dynamics.limit(margin=1, p_plus=0.6).error
    with pytest.raises(ProtodynError, match="collide"):
        dynamics.limit(margin=0, p_plus=0.6)


def test_sweeps_broadcast_and_an_executor_changes_nothing():
    values = {"eta": np.array([[0.5], [1]]), "p_plus": [0.6, 0.7, 0.8], "lam": 1.2}
    limit = rule("lvq1").limit(30, **values)
    assert (limit.error.shape, limit.R.shape, limit.eigenvalues.shape) == ((2, 3), (2, 3, 2, 2), (2, 3, 7))
    assert units_off(limit.error[1, 2], PAPER_ERROR) <= 1
    with ThreadPoolExecutor(3) as executor:
        shared = rule("lvq1").limit(30, executor=executor, **values)
    assert str(pickle.loads(pickle.dumps(shared.error))) == str(limit.error)
    assert mpmath.mp.dps == 15


@pytest.mark.parametrize("digits", [0, 2001, 1.5, True, "12"])
def test_impossible_digits_are_refused(digits):
    with pytest.raises(ProtodynError, match="digits must be"):
        rule("lvq1").limit(digits)


def test_the_command_prints_and_saves_only_confirmed_digits(tmp_path):
    def run(line):
        result = CliRunner().invoke(main, line.split())
        assert result.exit_code == 0, result.output
        return result.output

    assert PAPER_ERROR + " (50 digits" in run("limit lvq1 lam=1.2 p_plus=0.8 --digits 50")
    assert PAPER_ERROR in run("limit lvq1 lam=1.2 p_plus=0.7,0.8 --digits 50")
    run(f"limit lvq1 lam=1.2 p_plus=0.7,0.8 --digits 50 --out {tmp_path}/a.csv")
    assert f"0.8,fixed point,{PAPER_ERROR},50,True" in (tmp_path / "a.csv").read_text()
    run(f"limit lvq+- p_plus=0.5,0.8 --digits 50 --out {tmp_path}/a.json")
    results = json.loads((tmp_path / "a.json").read_text())["results"]
    assert [len(error) - 2 for error in results["error"]] == results["digits"]
    assert results["digits"][0] <= 15


def test_an_escape_that_would_turn_back_is_not_taken_for_a_small_power():
    """The minority prototype returns at lam = 0.18, and ever later as lam falls."""
    limit = rule("lvq1").limit(5, lam=[0.18, 0.17], p_plus=0.8)
    assert limit.kind[0] == "fixed point"
    assert limit.kind[1] in ("fixed point", "undetermined")


def test_a_slow_escape_is_followed_through_the_solvers_stalls():
    priors = [0.065, 0.08, 0.085]
    limit = rule("lvq1").small_rate().limit(5, p_plus=priors, v_plus=0.25, v_minus=0.81)
    assert list(limit.kind) == ["divergent"] * 3
    assert limit.error.astype(float) == pytest.approx(priors, abs=1e-6)
