"""The reduced simulator against the plain one, and the plain one against the theory."""

import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from protodyn import Clusters, ProtodynError, Student, SweepWarning, committee, derive
from protodyn.numerics import simulation_runs, simulation_span

LVQ1 = derive("lvq1")
DATA = {"lam": 1.2, "p_plus": 0.7, "v_plus": 1.0, "v_minus": 1.5}
APART = {"R0": [[0.3, 0.0], [0.1, 0.2]], "Q0": [[0.5, 0.1], [0.1, 0.4]]}
AGEING = Clusters(drift="nu", decay="gamma")
CORRELATED = committee(2, 2, "erf", T=[[1, 0.5], [0.5, 2]], noise=0.2, drift="nu")


def last_overlaps(result):
    return np.concatenate([x[:, -1].reshape(result.runs, -1) for x in (result.R, result.Q)], axis=1)


def largest_z(first, second):
    """The largest differences of means and of variances, in standard errors."""
    x, y = last_overlaps(first), last_overlaps(second)
    squares = [(z - z.mean(axis=0)) ** 2 for z in (x, y)]
    return [np.abs(stats.ttest_ind(*pair, equal_var=False).statistic).max() for pair in ((x, y), squares)]


@pytest.mark.parametrize(
    ("rule", "model", "values"),
    [
        ("lvq1", None, DATA),
        ("lfm", None, DATA | {"eta": 2}),
        ("S*sigma*Theta(gap - abs(u))/(1 + Q[S, -S]^2)", None, DATA | APART),
        ("lvq1", AGEING, DATA | {"nu": 1.5, "gamma": 0.3}),
        (CORRELATED, None, APART | {"nu": 0.5}),
    ],
    ids=["lvq1", "lfm", "a rule that reads Q", "drift", "committee"],
)
def test_reduced_and_plain_agree_at_20_dimensions_and_differ_from_25(rule, model, values):
    def run(dim, method, seed):
        return derive(rule, model).simulate([3], dim=dim, runs=12_000, seed=seed, method=method, **values)

    plain = run(20, "plain", 1)
    assert max(largest_z(run(20, "reduced", 2), plain)) < 3.5
    assert largest_z(run(25, "reduced", 3), plain)[1] > 8


@pytest.mark.parametrize(("model", "dim", "values"), [(None, 4, {}), (AGEING, 6, {"nu": 2, "gamma": 0.1})])
def test_reduced_and_plain_agree_in_the_least_dimension(model, dim, values):
    runs = [
        derive("lvq1", model).simulate([3], dim=dim, runs=12_000, seed=seed, method=method, **values)
        for seed, method in enumerate(["plain", "reduced"])
    ]
    assert max(largest_z(*runs)) < 3.5


@pytest.mark.parametrize("freedom", [1, 3, 4, 16, 10**6])
def test_the_remainder_of_an_example_is_chi_square(freedom):
    rng = np.random.default_rng(freedom)
    batch = simulation_span.batch_of(rng, np.zeros((1, 1, 2)), np.eye(1))

    @simulation_span.jit
    def draws(rng, batches, freedom):
        return np.array([simulation_span.chi_square(rng, batches[0], freedom) for _ in range(500_000)])

    assert stats.kstest(draws(rng, batch, freedom), stats.chi2(freedom).cdf).pvalue > 0.001


def test_the_variance_falls_like_one_over_N_and_the_mean_nears_the_theory():
    data, dims = {"lam": 2, "v_plus": 4, "v_minus": 9, "p_plus": 0.8}, np.array([16, 64, 256, 1024])
    results = [LVQ1.simulate([10], dim=dim, runs=8000, seed=1, **data) for dim in dims]
    variances = [result.R[:, 0, 0, 0].var() for result in results]
    assert np.polyfit(np.log(dims), np.log(variances), 1)[0] == pytest.approx(-1, abs=0.05)
    theory = LVQ1.curve([10], **data).error[0]
    bias = np.abs([result.mean.error[0] - theory for result in results])
    noise = np.array([result.standard_error.error[0] for result in results])
    assert bias[0] > 10 * noise[0]
    assert (bias < 1.5 * bias[0] * dims[0] / dims + 3 * noise).all()


XOR = Clusters(labels=(1, 1, -1, -1), centres=[["lam", 0], ["-lam", 0], [0, "lam"], [0, "-lam"]])
THREE = {"R0": [[0.5, 0], [-0.2, 0.1], [0, 0.4]], "Q0": 0.5}


@pytest.mark.parametrize(
    ("rule", "model", "values"),
    [
        ("rslvq", None, DATA | {"v_soft": 0.5}),
        ("lvq1", None, {"eta": "2/(1 + alpha)", "p_plus": "0.8 - 0.6*Theta(alpha - 3)"}),
        ("lvq1", AGEING, DATA | {"nu": 0.2, "gamma": 0.1}),
        ("lvq1", Clusters(prototypes=(1, 1, -1)), DATA | THREE),
        ("lvq1", XOR, APART | {"lam": 1.5}),
        ("perceptron", Student(noise=0.15), {"Q0": 0.5}),
        (committee(2, 2, "erf"), None, APART | {"eta": 1}),
        (committee(2, 2, "relu"), None, APART | {"eta": 1}),
    ],
    ids=["soft", "schedule", "drift and decay", "three prototypes", "xor", "label noise", "erf", "relu"],
)
def test_training_real_vectors_follows_the_theory(rule, model, values):
    dynamics, times, dim = derive(rule, model), [2, 4, 6], 300
    result = dynamics.simulate(times, dim=dim, runs=80, seed=1, method="plain", **values)
    curve = dynamics.curve(times, **values)
    for name in ("R", "Q", "error"):
        theory, mean, error = (getattr(each, name) for each in (curve, result.mean, result.standard_error))
        assert (np.abs(mean - theory) < 4 * error + np.maximum(np.abs(theory), 0.3) * 2 / dim).all(), name


def test_from_the_default_start_each_student_finds_its_own_teacher():
    R = derive(committee(2, 2, "erf")).simulate([400], dim=200, runs=8, seed=1, eta=1).R[:, 0]
    assert np.sort(R, axis=1) == pytest.approx(np.tile([[0, 0], [1, 1]], (8, 1, 1)), abs=0.01)
    assert np.sort(R, axis=2) == pytest.approx(np.tile([0, 1], (8, 2, 1)), abs=0.01)


def test_a_system_past_the_theory_runs_and_its_sampled_error_is_that_of_its_vectors():
    labels = np.array([1, 1, 1, -1, -1])
    dynamics = derive("lvq1", Clusters(prototypes=tuple(labels)))
    result = dynamics.simulate([8], dim=12, runs=2, seed=1, method="plain", **DATA)
    rng = np.random.default_rng(0)
    for w, B, found in zip(result.w, result.B, result.class_errors[:, 0], strict=True):
        for cluster, (sigma, variance) in enumerate([(1, 1.0), (-1, 1.5)]):
            xi = 1.2 * B[cluster] + np.sqrt(variance) * rng.standard_normal((50_000, 12))
            nearest = ((xi[:, None] - w) ** 2).sum(axis=2).argmin(axis=1)
            assert found[cluster] == pytest.approx(np.mean(labels[nearest] != sigma), abs=0.012)
    with pytest.raises(ProtodynError, match="4 prototypes"):
        result.theory()


def test_the_plain_method_returns_the_vectors_of_its_overlaps():
    result = derive(CORRELATED).simulate(2, dim=30, runs=3, seed=1, method="plain", nu=0.5, **APART)
    assert result.w @ result.B.swapaxes(1, 2) == pytest.approx(result.R[:, -1])
    assert result.w @ result.w.swapaxes(1, 2) == pytest.approx(result.Q[:, -1])
    assert result.B @ result.B.swapaxes(1, 2) == pytest.approx(np.tile([[1, 0.5], [0.5, 2]], (3, 1, 1)))


def test_students_that_start_equal_stay_exactly_equal():
    start = {"R0": [[0.1, 0.2]] * 2, "Q0": np.full((2, 2), 0.3)}
    result = derive(committee(2, 2, "erf")).simulate([300], dim=50, runs=9, seed=1, **start)
    assert (result.R[..., 0, :] == result.R[..., 1, :]).all()


def test_agreement_accepts_the_bias_of_a_small_N_and_rejects_a_theory_two_percent_off():
    result = LVQ1.simulate(10, dim=20, runs=6000, seed=1, **DATA)
    assert np.abs((result.mean.Q - result.theory().Q)[-1] / result.standard_error.Q[-1]).max() > 6
    assert result.agreement()
    result = LVQ1.simulate(10, dim=200, runs=1000, seed=1, **DATA)
    result.theory = lambda times: LVQ1.curve(times, **DATA | {"lam": 1.224})
    assert not result.agreement()


def test_small_rates_count_time_drift_and_decay_in_eta_alpha():
    dynamics, common = derive("lvq1", AGEING), {"dim": 50, "runs": 20, "seed": 1, "eta": 0.125}
    slow = dynamics.small_rate().simulate([1, 2], nu=0.5, gamma=0.25, **common)
    assert pytest.approx(dynamics.simulate([8, 16], nu=0.0625, gamma=0.03125, **common).R) == slow.R
    assert slow.agreement()


def test_a_seed_fixes_the_runs_whatever_the_threads_times_slices_or_sweep(monkeypatch):
    common = {"dim": 100, "runs": 70, "seed": 5}
    first = LVQ1.simulate([10], eta=2, **common)
    for threads in (1, 3):
        with ThreadPoolExecutor(threads) as pool:
            again = LVQ1.simulate(10, eta=[1, 2], executor=pool, **common)
        assert (again.R[1, :, -1] == first.R[:, 0]).all()
    monkeypatch.setattr(simulation_runs, "slices", lambda total, _: ((i, i + 1) for i in range(total)))
    assert (again.R[1] == LVQ1.simulate(10, eta=2, **common).R).all()
    assert len(np.unique(first.R[:, 0, 0, 0])) == 70
    assert (LVQ1.simulate([10], eta=2, **common | {"seed": 6}).R != first.R).all()


def test_without_a_seed_the_result_tells_how_to_repeat_it():
    first = LVQ1.simulate(1, dim=50, runs=2)
    assert (LVQ1.simulate(1, dim=50, runs=2, seed=first.seed).Q == first.Q).all()


def test_memory_does_not_grow_with_steps_or_dimension():
    LVQ1.simulate(1, dim=100, runs=2)
    tracemalloc.start()
    LVQ1.simulate(1, dim=2_000_000, runs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_tables_and_files_hold_the_statistics_and_every_run(tmp_path):
    result = LVQ1.simulate([1, 2], dim=50, runs=5, seed=2**100 + 1, eta=[0.5, 1, 2])
    table = result.table()
    assert table["eta"].tolist() == [0.5, 0.5, 1, 1, 2, 2]
    assert table["error_se"] == pytest.approx(stats.sem(result.error, axis=1).ravel())
    assert result.table(each_run=True)["run"][:6].tolist() == [0, 0, 1, 1, 2, 2]
    result.save(tmp_path / "runs.json")
    record = json.loads((tmp_path / "runs.json").read_text())
    assert (np.array(record["R"]) == result.R).all()
    assert replace(result.plan, **record["simulation"]) == result.plan


def test_an_overflow_fails_its_own_point_only():
    options = {"dim": 50, "runs": 3, "seed": 1, "eta": 3}
    with pytest.raises(ProtodynError, match=r"overflow.* by alpha = "):
        derive("lvq+-").simulate(400, p_plus=0.9, **options)
    with pytest.warns(SweepWarning, match="1 of 2 points"):
        result = derive("lvq+-").simulate(100, p_plus=[0.5, 0.9], **options)
    assert result.failed.tolist() == [False, True]
    assert np.isfinite(result.mean.error[0]).all()
    assert np.isnan(result.mean.error[1, -1])


def test_an_error_that_rounding_would_decide_is_refused():
    # With f = 1 the gap shrinks by 1 - eta/N at each step, and keeps its direction B_+ - B_-.
    options = {"dim": 100, "runs": 5, "seed": 1, "R0": [[0.5, 0], [0, 0.5]], "Q0": np.eye(2) / 4}
    result = derive("1").simulate([10, 30], **options)
    assert np.isfinite(result.Q).all()
    with pytest.raises(ProtodynError, match="by alpha = 30 two prototypes are nearer"):
        result.table()
    result = derive("1").simulate([10, 30], eta=[0.3, 1], **options)
    with pytest.warns(SweepWarning, match="1 of 2 points"):
        assert np.isnan(result.mean.error).tolist() == [[False, False], [False, True]]
    assert result.failed.tolist() == [False, True]
    border = (result.R[0, :, 1, 0] @ [1, -1]) / np.sqrt(2)
    assert result.class_errors[0, :, 1, 0] == pytest.approx(stats.norm.cdf(border - 0.5**0.5), abs=1e-3)
    assert (derive("1").simulate(30, dim=100, runs=5, R0=0, Q0=0).error == 0.5).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 3}, "dim=4 or more"),
        ({"dim": 10.5}, "dim must be a positive whole number"),
        ({"dim": float("nan")}, "dim must be"),
        ({"runs": 0}, "runs must be a positive whole number"),
        ({"runs": True}, "runs must be"),
        ({"seed": -1}, "seed must be"),
        ({"method": "fast"}, "reduced or plain"),
        ({"runs": 10**9}, "limit is 250,000,000"),
        ({"dim": 10**9, "method": "plain"}, "use the reduced method"),
        ({"dim": 10**12}, "training steps"),
        ({"Q0": 0}, "coincide"),
        ({"p_plus": "alpha/5"}, "between 0 and 1"),
        ({"etta": 1}, "eta"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ProtodynError, match=message):
        LVQ1.simulate(10, **options)


def test_small_rates_need_an_eta_and_drift_needs_room():
    with pytest.raises(ProtodynError, match=r"eta=0\.01"):
        LVQ1.small_rate().simulate(1)
    for options in ({"dim": 5, "nu": 1}, {"dim": 10, "nu": 11}):
        with pytest.raises(ProtodynError, match="too small"):
            derive("lvq1", AGEING).simulate(1, gamma=0, **options)
