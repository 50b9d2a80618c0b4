"""The data that `protodyn paper` writes, against points read from the paper's own drawings."""

import json
from pathlib import Path

import numpy as np
import pandas
import pytest
from click.testing import CliRunner
from scipy.interpolate import CubicSpline

from protodyn.commands import main

DRAWN = json.loads((Path(__file__).parent / "reference" / "figures.json").read_text())
OVERLAPS = ["R++", "R+-", "R-+", "R--", "Q++", "Q+-", "Q--"]

# The drawn curve, the file, the rows, x, y and the drawing's tolerance.
CURVES = [
    *((f"fig2L_{x}", "2_left", None, "alpha", f"{x[0]}_{x[1:]}", 0.05) for x in OVERLAPS),
    *((f"fig3L_eta{eta}", "3_left", f"eta == {eta}", "alpha", "error", 1e-3) for eta in (1, 2)),
    ("fig4L_lvq1", "4_left", None, "p_plus", "LVQ1", 2e-3),
    ("fig4L_lfm", "4_left", None, "p_plus", "LFM", 2e-3),
    ("fig4L_stop", "4_left", None, "p_plus", "LVQ+/- stopped", 2e-3),
    ("fig6R_a", "6_right", None, "p_plus", "start (a)", 2e-3),
    *((f"fig7R_eta{eta}", "7_right", f"eta == {eta}", "alpha", "error", 1e-3) for eta in (0.5, 1, 2)),
    ("fig8L_lfm", "8_left", None, "p_plus", "delta = infinity", 1e-3),
    ("fig8R_v1_lam1", "8_right_v1_alpha4000", None, "delta", "lam = 1, v = 1, alpha = 4000", 1e-3),
]


def test_every_drawn_curve_is_compared():
    assert {curve[0] for curve in CURVES} == set(DRAWN) - {"about"}


def test_the_figures_match_the_paper(tmp_path):
    result = CliRunner().invoke(main, ["paper", "--out", str(tmp_path)])
    assert result.stdout.split() == [str(tmp_path / f"figure{number}.png") for number in range(1, 9)]
    for name, file, rows, x, y, tolerance in CURVES:
        table, points = pandas.read_csv(tmp_path / f"figure{file}.csv"), np.array(DRAWN[name])
        table = table.query(rows) if rows else table
        if name == "fig4L_lvq1":
            points = points[(points[:, 0] >= 0.09) & (points[:, 0] <= 0.91)]
        assert np.abs(CubicSpline(table[x], table[y])(points[:, 0]) - points[:, 1]).max() < tolerance, name

    limits = pandas.read_csv(tmp_path / "figure8_right_v1_limit.csv").to_numpy()
    drawn = CubicSpline(*np.array(DRAWN["fig8R_v1_lam1"][:-1]).T)
    narrow, wide = limits[limits[:, 0] <= 4], limits[(limits[:, 0] >= 5) & (limits[:, 0] < 11)]
    assert (drawn(narrow[:, 0]) - narrow[:, 1] > 0.009).all()
    assert drawn(wide[:, 0]) == pytest.approx(wide[:, 1], abs=1e-3)


def test_a_folder_that_cannot_be_made_is_refused(tmp_path):
    (tmp_path / "taken").touch()
    result = CliRunner().invoke(main, ["paper", "--out", str(tmp_path / "taken")])
    assert result.exit_code == 1
    assert "cannot make the folder" in result.output
