"""The commands rules, derive and curve, as someone at a terminal uses and mistypes them."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from by_quadrature import overlaps, quasi_random, rates
from click.testing import CliRunner
from scipy.special import ndtr

from protodyn.commands import main
from protodyn.commands.values import assignments

LVQ, NETWORKS = (
    json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())
    for name in ("lvq", "teacher_student")
)
LVQ1 = LVQ["curves"][0]
LVQ1_WORDS = "lvq1 lam=2 p_plus=0.8 v_plus=4 v_minus=9 --alpha 0.5,2,10,50"

ALONE = """
import json, sys
sys.modules.update(protodyn=None, sympy=None, numba=None, mpmath=None)
import odes
from scipy.integrate import solve_ivp
print(json.dumps({}))
"""


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(words, status=0):
    result = CliRunner().invoke(main, words.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def columns(words):
    run(f"curve {words} --out run.csv")
    rows = list(csv.DictReader(Path("run.csv").read_text().splitlines()))
    return {name: [float(row[name]) for row in rows] for name in rows[0]}


def alone(words, expression):
    """The value of an expression in the derived module, where only NumPy and SciPy can be imported."""
    run(f"derive {words} --out odes.py")
    done = subprocess.run([sys.executable, "-c", ALONE.format(expression)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return np.array(json.loads(done.stdout))


def test_rules_lists_each_name_with_its_text():
    listed = dict(line.split()[:2] for line in run("rules").stdout.splitlines())
    assert listed["lvq1"] == "S*sigma*winner"
    assert {"vq", "lvq+-", "lfm", "lfm-w", "lvq2.1", "rslvq", "perceptron"} < listed.keys()


def test_derive_prints_every_equation_and_the_parameters_of_a_rule_that_starts_with_a_minus():
    shown = run("derive -S*sigma*kappa").stdout
    assert all(name in shown for name in ("R_++", "R_+-", "R_-+", "R_--", "Q_++", "Q_+-", "Q_--", "kappa"))


def test_latex_is_a_fragment_on_the_terminal_and_a_document_in_a_file():
    fragment = run("derive lvq1 --format latex").stdout
    run("derive lvq1 --out lvq1.tex")
    assert r"\Phi" in fragment
    assert r"\documentclass" not in fragment
    assert Path("lvq1.tex").read_text().endswith("\\end{document}\n")


@pytest.mark.parametrize("rule", ["lvq1", "rslvq"])
def test_the_python_module_alone_gives_the_reference_curve(rule):
    case = next(case for case in LVQ["curves"] if case["rule"] == rule)
    given = f"**{case['parameters']}"
    end = f"""solve_ivp(
        lambda alpha, y: odes.rhs(alpha, y, {given}), (0, 0.5), odes.start([0] * 4, [[1e-4, 0], [0, 1e-4]]),
        method="DOP853", rtol=1e-8, atol=1e-10).y[:, -1]"""
    found = alone(rule, f"[*(y := {end}), odes.error(y, {given})]")
    expected = [*np.ravel(case["R"][0]), *np.array(case["Q"][0])[np.triu_indices(2)], case["error"][0]]
    assert found == pytest.approx(expected, abs=1e-7)


def test_the_python_module_alone_matches_equation_12_for_three_prototypes():
    Path("three.toml").write_text("prototypes = [1, 1, -1]")
    w = np.random.default_rng(0).normal(size=(3, 5)) / 2
    clusters = [(1, 0.5, 1, [1, 0]), (-1, 0.5, 1, [0, 1])]
    expected = rates("S*sigma*winner", w, (1, 1, -1), clusters, {"eta": 1}, quasi_random(5, 16))
    found = alone("lvq1 --model three.toml", f"odes.rhs(0, {overlaps(w, 2).tolist()}).tolist()")
    assert found == pytest.approx(expected, abs=3e-3)


def test_the_python_module_alone_matches_a_public_program_for_a_relu_committee():
    case = next(case for name, case in NETWORKS.items() if name.startswith("relu"))
    R, Q, T, eta = (case["inputs"][key] for key in ("R", "Q", "T", "eta"))
    Path("relu.toml").write_text(f"students = {len(Q)}\nteachers = {len(T)}\nactivation = 'relu'\nT = {T}")
    found = alone("--model relu.toml", f"[odes.error(y := odes.start({R}, {Q})), *odes.rhs(0, y, eta={eta})]")
    expected = [case["outputs"]["eg"], *np.ravel(case["outputs"]["dR"])]
    assert found[: len(expected)] == pytest.approx(expected, abs=case["tolerance"])


def test_the_python_modules_error_asks_for_just_the_parameters_that_it_needs():
    Path("model.toml").write_text('variances = ["spread", "spread"]')
    module, y = {}, [1, 0, 0, 1, 1, 0, 1]
    exec(run("derive lfm-w --model model.toml --format python").stdout, module)
    assert module["error"](y, spread=0.5) == pytest.approx(ndtr(-1))
    with pytest.raises(TypeError, match="spread"):
        module["error"](y)


@pytest.mark.parametrize(
    ("word", "values"),
    [
        ("x=0.2,1,2", [0.2, 1, 2]),
        ("x=[1/4, -2]", [0.25, -2]),
        ("x=1/3,0.1000000000000000000001", ["1/3", "0.1000000000000000000001"]),
        ("x=sqrt(4),max(1,3)", [2, 3]),
        ("x=0.1:0.5:5", [0.1, 0.2, 0.3, 0.4, 0.5]),
        ("x=0.01:100:5:log", [0.01, 0.1, 1, 10, 100]),
        ("x=min(1,1/alpha)", "min(1,1/alpha)"),
        ("x=0.1000000000000000000001", "0.1000000000000000000001"),
        ("x=[3]", [3]),
        ("R0=[[1/4, −1]]", [[0.25, -1]]),
        ("Q0=[[1., .5], [+.5, 1]]", [[1, 0.5], [0.5, 1]]),
    ],
)
def test_values_mean_what_was_typed(word, values):
    (found,) = assignments([word]).values()
    assert np.asarray(found).tolist() == values


def test_curve_prints_the_reference_errors():
    header, *rows = (line.split() for line in run(f"curve {LVQ1_WORDS}").stdout.splitlines())
    assert [row[header.index("error")] for row in rows] == [f"{error:.6g}" for error in LVQ1["error"]]


def test_a_list_and_a_range_make_a_grid_in_their_order():
    table = columns("lvq1 η=1,2 p_plus=0.6:0.8:2 lambda=2 v_plus=4 v_minus=9 --alpha 2,10")
    assert table["eta"] == [1] * 4 + [2] * 4
    assert table["p_plus"] == [0.6, 0.6, 0.8, 0.8] * 2
    assert table["error"][2:4] == pytest.approx(LVQ1["error"][1:3], abs=1e-8)


def test_a_formula_is_a_schedule_whose_names_can_be_swept():
    """For Hebb's rule, dR/dalpha = eta sqrt(2/pi)."""
    table = columns("hebb eta=c/(1+alpha) c=1,2 --alpha 0,3")
    assert table["R"] == pytest.approx(np.sqrt(2 / np.pi) * np.log(4) * np.array([0, 1, 0, 2]), abs=1e-7)


def test_a_pasted_rule_and_its_greek_parameter_work_together():
    words = ["curve", "f = γ₀·σ", "γ₀=3", "--alpha", "0,1"]
    header, _, last = (line.split() for line in CliRunner().invoke(main, words).stdout.splitlines())
    assert float(last[header.index("R")]) == pytest.approx(3 * np.sqrt(2 / np.pi), abs=1e-5)


def test_a_model_file_gives_the_model():
    Path("model.toml").write_text("priors = [0.8, 0.2]\nvariances = [4, 9]\ncentres = [[2, 0], [0, 2]]")
    assert columns("lvq1 --model model.toml --alpha 0.5,2,10,50")["error"] == pytest.approx(
        LVQ1["error"], abs=1e-8
    )


def test_json_records_the_rule_and_the_parameters():
    run(f"curve {LVQ1_WORDS} --out run.json")
    record = json.loads(Path("run.json").read_text())
    assert (record["rule"], record["parameters"]["v_minus"]) == ("S*sigma*winner", 9)
    assert record["error"] == pytest.approx(LVQ1["error"], abs=1e-8)


def test_a_png_is_written():
    run(f"curve {LVQ1_WORDS} --out run.PNG")
    assert Path("run.PNG").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("derive", "give a rule"),
        ("derive lqv1", "did you mean lvq1"),
        ("derive lvq1 eta=1", "leave out eta"),
        ("curve lvq1 etta=1", "did you mean eta"),
        ("curve lvq1 p_minus=0.2", "give p_plus"),
        ("curve three.toml", "--model three.toml"),
        ("curve lfm-w", "delta has no default"),
        ("curve lvq1 eta = 1", "no spaces"),
        ("curve lvq1 eta=", "has no value"),
        ("curve lvq1 eta=1 eta=2", "given twice"),
        ("curve lvq1 eta=1,,2", "an empty entry"),
        ("curve lvq1 eta=1:2", "from:to:count"),
        ("curve lvq1 eta=1:2:9999999", "limit of 1,000,000"),
        ("curve lvq1 eta=0:1:5:log", "positive ends"),
        ("curve lvq1 eta=1:2:9999 lam=1:2:9999", "the limit is 10,000,000"),
        ("curve lvq1 eta=1e-99999999999999999999", "1e±300"),
        ("curve lvq1 eta=nan", "finite number"),
        ("curve lvq1 eta=0", "eta must be positive"),
        ("curve lvq1 v_plus=-1", "must be positive"),
        ("curve lvq1 p_plus=1.2", "between 0 and 1"),
        ("curve lvq1 Q0=[[1,0],[0", "write a matrix"),
        ("curve lvq1 R0=1", "no vectors can have"),
        ("curve lvq1 --alpha ten", "ten is not a number"),
        ("curve lvq1 --alpah 10", "see --help"),
        ("curve lvq1 --model absent.toml", "cannot read the model file"),
        ("curve lvq1 --out run.xlsx", "must end in"),
        ("curve lvq1 --out absent/run.csv", "no folder"),
    ],
)
def test_a_mistake_gets_its_cause_on_stderr_and_no_number(words, cause):
    result = run(words, status=1)
    assert result.stdout == ""
    assert result.stderr.startswith("error: ")
    assert cause in result.stderr


@pytest.mark.parametrize("name", ["run.csv", "run.json", "run.png"])
def test_a_failed_run_leaves_an_existing_file_as_it_was(name):
    Path(name).write_text("last week's results")
    run(f"curve lvq1 Q0=0 --out {name}", status=1)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "last week's results")]
