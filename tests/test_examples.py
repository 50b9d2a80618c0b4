"""Each example runs, draws its plot, and finds what its docstring says."""

import runpy
from pathlib import Path

import matplotlib
import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def ran(name):
        matplotlib.use("agg")
        monkeypatch.chdir(tmp_path)
        found = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        return found

    return ran


def test_annealing_beats_every_constant_rate(run):
    found = run("annealing")
    constant, annealed = found["constant"].error, found["annealed"].error
    assert found["floor"] < annealed < constant
    assert all(f"{error:.5f}" in found["__doc__"] for error in (constant, annealed, found["floor"]))


def test_decay_helps_under_fast_drift_but_no_more_than_a_tuned_rate(run):
    found = run("decay_under_drift")
    plain, decayed, tuned = found["plain"], found["decayed"], found["tuned"]
    assert decayed.on_bound["gamma"][0] == "lower"
    assert all(f"{error:.3f}" in found["__doc__"] for error in (plain[-1], decayed.error[-1]))
    helps = decayed.values["gamma"] > 0
    assert helps[-1]
    np.testing.assert_allclose(tuned.error[helps], decayed.error[helps], atol=1e-7)


def test_a_third_prototype_helps_only_in_a_wide_enough_class(run):
    found = run("third_prototype")
    two, wide, narrow, plane = found["errors"].values()
    assert list(wide < two) == list(found["ratios"] > 1.4)
    assert list(wide < plane) == list(found["ratios"] > 1.6)
    assert (narrow > two).all()
    assert all(f"{error:.3f}" in found["__doc__"] for error in (two[-1], wide[-1]))
