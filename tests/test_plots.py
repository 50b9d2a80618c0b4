"""Plots hold the results' numbers, under labels that tell them apart."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from protodyn import ProtodynError, derive, plot

LVQ1 = derive("lvq1")


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_legend_names_what_differs_and_nothing_else(ax):
    sweep, other = LVQ1.curve(5, eta=[0.5, 2], lam=1.2), LVQ1.curve(5, eta="1/(1 + alpha)", lam=1.2)
    assert plot(sweep, other, ax=ax) is ax
    assert legend(ax) == [r"$\eta$ = 0.5", r"$\eta$ = 2", r"$\eta$ = 1/(1 + alpha)"]
    assert np.array_equal([line.get_ydata() for line in ax.lines], [*sweep.error, other.error])


def test_a_second_plot_on_the_same_axes_takes_the_next_colour(ax):
    for name in ("lvq1", "lfm"):
        derive(name).curve(5).plot(ax)
    assert legend(ax) == ["LVQ1", "LFM"]
    assert ax.lines[0].get_color() != ax.lines[1].get_color()


def test_matplotlibs_own_keywords_replace_the_defaults(ax):
    (line,) = LVQ1.curve([1, 2, 3]).plot(ax, c="g", ls=":", marker="x").lines
    assert (line.get_color(), line.get_linestyle(), line.get_marker()) == ("g", ":", "x")


def test_geometric_times_get_a_logarithmic_axis_and_a_single_time_a_dot(ax):
    assert LVQ1.curve([0.1, 1, 10]).plot(ax).get_xscale() == "log"
    single = LVQ1.curve([10]).plot(Figure().subplots())
    assert (single.get_xscale(), single.lines[0].get_marker()) == ("linear", ".")


def test_the_paths_of_many_rates_take_their_colours_from_a_bar(ax):
    LVQ1.curve(5, eta=np.linspace(0.1, 2, 9)).plot(ax, show="paths")
    assert len({tuple(line.get_color()) for line in ax.lines if len(line.get_xdata()) > 1}) == 9
    assert legend(ax) == ["$w_{+}$", "$w_{-}$", "cluster centres"]


def test_a_simulation_is_drawn_over_its_theory_with_standard_errors(ax):
    result = LVQ1.simulate([1, 2, 3], dim=50, runs=10, seed=1)
    result.plot(ax, show="R_+-")
    assert ax.lines[0].get_ydata() == pytest.approx(LVQ1.curve(3).R[:, 0, 1])
    bars = np.array(ax.containers[0].lines[2][0].get_segments())[::-1, :, 1]
    assert bars.mean(axis=1) == pytest.approx(result.R[..., 0, 1].mean(axis=0))
    assert np.ptp(bars, axis=1) == pytest.approx(2 * result.R[..., 0, 1].std(axis=0, ddof=1) / 10**0.5)


def test_paths_are_the_rows_of_R_beside_the_cluster_centres(ax):
    curve = LVQ1.curve(5, lam=1.5)
    drawn = [line.get_xydata().tolist() for line in curve.plot(ax, show="paths").lines]
    for expected in (curve.R[:, 0].tolist(), curve.R[:, 1].tolist(), [[1.5, 0]], [[0, 1.5]]):
        assert expected in drawn


def test_a_grid_becomes_a_heat_map_with_each_parameter_on_its_own_axis(ax):
    curve = LVQ1.curve(5, eta=np.geomspace(3, 0.03, 5)[:, None], p_plus=[0.2, 0.4, 0.6, 0.7])
    curve.plot(ax)
    assert (ax.get_xlabel(), ax.get_xscale(), ax.get_ylabel()) == (r"$\eta$", "log", "$p_+$")
    assert np.array_equal(ax.collections[0].get_array(), curve.error[::-1, :, -1].T)


def test_limits_and_curves_are_drawn_against_their_swept_parameter(ax):
    limit, curve = LVQ1.limit(digits=5, eta=[1, 0.5]), LVQ1.curve(5, eta=[1, 0.5])
    plot(limit, curve, ax=ax, at=2.5)
    assert legend(ax) == ["LVQ1, limit", "LVQ1"]
    assert ax.lines[0].get_xydata().tolist() == [[0.5, limit.error[1]], [1, limit.error[0]]]
    assert ax.lines[1].get_ydata().tolist() == curve.error[::-1, 100].tolist()


@pytest.mark.parametrize("suffix", ["pdf", "svg", "png"])
def test_odd_names_stay_text_in_every_format(tmp_path, suffix):
    curve = derive("S*sigma*winner*a_b_c*alpha_dot").curve(1, a_b_c=[1, 2], alpha_dot=[1, 3])
    curve.save(tmp_path / f"odd.{suffix}")
    start = {"pdf": b"%PDF", "svg": b"<?xml", "png": b"\x89PNG"}[suffix]
    assert (tmp_path / f"odd.{suffix}").read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"show": "eror"}, "error"), ({"at": 0.123}, "nearest is at=0.125"), ({"at": 5}, "sweep")],
)
def test_what_cannot_be_drawn_is_refused(ax, options, message):
    with pytest.raises(ProtodynError, match=message):
        LVQ1.curve(5).plot(ax, **options)
