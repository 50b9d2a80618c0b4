"""The best linear error, early stopping and tuning."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.optimize import brentq
from scipy.special import ndtr

from protodyn import Clusters, ProtodynError, Student, SweepWarning, best_linear_error, derive
from protodyn.commands import main
from protodyn.numerics.tuning import least

REFERENCE = json.loads((Path(__file__).parent / "reference" / "lvq.json").read_text())
FIGURES = json.loads((Path(__file__).parent / "reference" / "figures.json").read_text())
DATA = {"lam": 1.2, "p_plus": 0.8}


def command(line):
    return CliRunner().invoke(main, line.split())


@pytest.mark.parametrize("case", REFERENCE["best_linear"])
def test_best_linear_errors_match_the_reference(case):
    assert best_linear_error(**case["parameters"]) == pytest.approx(case["error"], abs=1e-13)


def test_no_threshold_beats_the_best_linear_error():
    lam, v = np.array([0, 0.3, -1, 3])[:, None, None], np.array([0.05, 1, 1 + 1e-13, 6])[:, None]
    p = np.array([0, 0.02, 0.5, 0.7, 1])
    t, c = np.linspace(-25, 25, 50_001)[:, None, None, None], np.abs(lam) / np.sqrt(2)
    scanned = (p * ndtr((t - c) / np.sqrt(v)) + (1 - p) * ndtr(-t - c)).min(axis=0)
    np.testing.assert_allclose(best_linear_error(lam=lam, v_plus=v, p_plus=p), scanned, atol=3e-7)


def test_the_best_linear_error_takes_any_two_centres():
    model = Clusters(labels=(-1, 1), centres=[[3, 0, 1], [0, 4, 1]], variances=["s", "s"])
    assert best_linear_error(model, s=4) == pytest.approx(ndtr(-2.5 / 2))
    with pytest.raises(ProtodynError, match="two clusters"):
        best_linear_error(Clusters(labels=(1, 1, -1)))
    with pytest.raises(ProtodynError, match="change with alpha"):
        best_linear_error(lam="1 + alpha")


@pytest.mark.parametrize("case", REFERENCE["early_stopping"])
def test_stopping_points_match_the_reference(case):
    stop = derive(case["rule"]).early_stopping(**case["parameters"])
    assert stop.interior
    assert stop.alpha == pytest.approx(case["alpha"], abs=5e-6)
    assert stop.error == pytest.approx(case["error"], abs=5e-11)


def test_stopped_errors_at_small_rates_are_those_of_the_papers_figure_4():
    priors, drawn = np.array(FIGURES["fig4L_stop"]).T
    stop = derive("lvq+-").small_rate().early_stopping(p_plus=priors[:, None], Q0=0)
    assert stop.R.shape == (len(priors), 1, 2, 2)
    np.testing.assert_allclose(stop.error[:, 0], drawn, atol=2e-3)


def test_without_a_minimum_on_the_way_the_answer_is_the_limit():
    stop = derive("lvq+-").early_stopping(p_plus=0.5)
    assert (stop.alpha, stop.interior) == (math.inf, False)
    assert stop.error == pytest.approx(ndtr(-np.sqrt(0.5)), abs=1e-7)


def test_the_last_time_allowed_or_the_start_can_be_best():
    stop = derive("hebb").early_stopping(math.pi / 2, Q0=0)
    assert (stop.alpha, stop.interior, stop.error) == (math.pi / 2, False, pytest.approx(0.25))
    stop = derive("-sigma", Student()).early_stopping(5, R0=0.5, Q0=1)
    assert (stop.alpha, stop.interior, stop.error) == (0, False, pytest.approx(1 / 3))


def test_a_minimum_at_a_kink_is_found():
    stop = derive("sigma*sign(pi/2 - alpha)").early_stopping(10, Q0=0)
    assert (stop.alpha, stop.error) == pytest.approx((math.pi / 2, 0.25), abs=1e-8)


def test_a_failed_point_costs_no_other():
    with pytest.warns(SweepWarning, match="1 of 2 points"):
        stop = derive("sigma/a").early_stopping(math.pi / 2, a=[0, 1], Q0=0)
    assert list(stop.failures) == [(0,)]
    np.testing.assert_allclose(stop.error, [np.nan, 0.25])


def test_the_search_finds_the_deepest_of_many_wells():
    def wells(x):
        return (
            2
            - np.cos(12 * (x[:, 0] - 2.2)) * np.exp(-((x[:, 0] - 2.2) ** 2) / 9)
            + np.log(x[:, 1] / 0.03) ** 2
        )

    found = least(wells, np.array([[0, 3], [1e-3, 10]]), 1024)
    np.testing.assert_allclose(found.values, [2.2, 0.03], rtol=1e-4)
    assert found.sides == ("", "")


def test_a_search_does_not_linger_on_a_plateau():
    asked = []
    found = least(lambda x: asked.extend(x) or np.maximum(x[:, 0], 0.7), np.array([[0.0, 1]]), 16)
    assert (found.error, found.sides) == (0.7, ("lower",))
    assert len(asked) < 40


def test_the_tuned_rate_is_the_one_that_calculus_gives():
    """For f = b - h, R = 1 - (1 - R0) exp(-eta alpha), and |w - B|^2 falls at the rate eta (2 - eta)."""

    def cosine(eta, alpha):
        R = 1 - np.exp(-eta * alpha)
        return R / np.sqrt(2 * np.exp(-eta * (2 - eta) * alpha) + 2 * R - 1)

    best = brentq(lambda eta: cosine(eta + 1e-5, 2) - cosine(eta - 1e-5, 2), 0.1, 1.9)
    tuned = derive("b - h").tune(2, over={"eta": (0.01, 5)}, Q0=1)
    assert tuned.values["eta"] == pytest.approx(best, rel=1e-4)
    assert tuned.error == pytest.approx(np.arccos(cosine(best, 2)) / np.pi, abs=1e-9)
    assert tuned.on_bound == {"eta": ""}


def test_tuning_says_when_the_best_is_on_a_bound_and_sweeps_the_rest():
    """Hebb's rule gains from any larger rate, unless the start is already perfect."""
    tuned = derive("hebb").tune(1, over={"eta": (0.01, 0.3)}, R0=[[[0]], [[1]]], Q0=1)
    assert tuned.values["eta"].tolist() == [0.3, 0.01]
    assert tuned.on_bound["eta"].tolist() == ["upper", "lower"]


def test_in_the_limit_lvq1_wants_the_smallest_rate():
    case = REFERENCE["limits"][0]
    tuned = derive("lvq1").tune(over={"eta": (1, 2)}, **DATA)
    assert "eta is on its lower bound" in str(tuned)
    assert tuned.error == pytest.approx(float(case["error"]), abs=1e-11)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"over": {}}, "parameters to tune"),
        ({"over": {"eta": (2, 1)}}, "lower bound first"),
        ({"over": {"eta": 1}}, "two numbers"),
        ({"over": {"eta": (0, 1)}}, "eta must be positive"),
        ({"over": {"etta": (1, 2)}}, "did you mean eta"),
        ({"over": {"eta": (1, 2)}, "eta": 1}, "both tuned and given"),
        ({"over": {"eta": (1, 2)}, "alpha": [1, 2]}, "one end time"),
    ],
)
def test_tune_refuses_with_the_cause(arguments, cause):
    with pytest.raises(ProtodynError, match=cause):
        derive("lvq1").tune(**{"alpha": 5} | arguments)


def test_the_commands_print_and_save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "0.2309327462519" in command("best-linear-error p_plus=0.6").output
    assert "0.1910678411 at alpha = 1.87423" in command("early-stopping lvq+- p_plus=0.8 Q0=0").output
    command("early-stopping lvq+- eta=1,0.5 p_plus=0.8 Q0=0 --out stops.csv")
    rows = csv.DictReader(Path("stops.csv").read_text().splitlines())
    assert [round(float(row["alpha"]), 5) for row in rows] == [1.87423, 3.65865]
    assert "upper bound" in command("tune lvq1 --over eta=0.01:0.1 --alpha 5").output
    command("tune lvq1 --over eta=0.01:0.1 --alpha 5 --out best.json")
    record = json.loads(Path("best.json").read_text())
    assert (record["best eta"], record["over"], "eta" in record["parameters"]) == (
        0.1,
        {"eta": [0.01, 0.1]},
        False,
    )
    assert "--over eta=0.01:5" in command("tune lvq1 --over eta=1 --alpha 5").output


def test_a_stop_at_infinity_is_saved_in_either_form(tmp_path):
    stop = derive("hebb").early_stopping()
    stop.save(tmp_path / "stop.json")
    stop.save(tmp_path / "stop.csv")
    record = json.loads((tmp_path / "stop.json").read_text())
    assert (record["alpha"], record["error"], record["interior"]) == (None, 0, False)
    assert (tmp_path / "stop.csv").read_text() == "alpha,error,interior\ninf,0.0,False\n"
