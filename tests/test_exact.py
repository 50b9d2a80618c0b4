"""Closed-form solutions, and the proofs that `protodyn verify` runs."""

import numpy as np
import pytest
import sympy
from click.testing import CliRunner
from scipy.integrate import solve_ivp
from test_latex import typeset

from protodyn import Clusters, ProtodynError, Student, committee, derive
from protodyn.commands import main
from protodyn.derivations import appendix, proofs
from protodyn.derivations.appendix import Q, R
from protodyn.theory.functions import Phi
from protodyn.theory.language import alpha, eta

START = {"R0": [[0.1, 0.5], [0, 0.7]], "Q0": [[1.8, 0.2], [0.2, 2.9]]}
LINEAR = {
    "drift and decay": (("lvq+-", Clusters(drift="nu", decay="gamma")), START),
    "rates by class": (("S*sigma*(1 + a*S) + c",), START),
    "noisy hebb": (("hebb", Student(noise="rho", decay=0.1)), {"R0": 0.3, "Q0": 1}),
    "regression": (("b - h",), {"R0": 0.3, "Q0": 1}),
    "linear committee": ((committee(2, 2, "linear", noise=0.1),), START),
}


@pytest.mark.parametrize("case", LINEAR)
def test_the_closed_form_agrees_with_a_numerical_integration(case):
    rule, start = LINEAR[case]
    dynamics = derive(*rule)
    solution = dynamics.solve(**start)
    rng = np.random.default_rng(1)
    values = {x: rng.uniform(0.2, 0.45) for x in dynamics.process.parameters}
    rates = sympy.lambdify(
        [list(dynamics.equations)], [x.xreplace(values) for x in dynamics.equations.values()]
    )
    Q0 = np.atleast_2d(start["Q0"])
    y0 = [*np.ravel(start["R0"]), *Q0[np.triu_indices(len(Q0))]]
    expected = solve_ivp(lambda _, y: rates(y), (0, 3), y0, "DOP853", rtol=1e-12, atol=1e-13).y[:, -1]
    found = [float(solution[x].xreplace(values | {alpha: 3})) for x in dynamics.equations]
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-10)


def test_hebbs_overlap_is_the_textbooks():
    solution = derive("hebb").solve()
    assert sympy.simplify(solution["Q"] / solution["R"] ** 2 - 1 - sympy.pi / (2 * alpha)) == 0
    assert float(solution.error.subs({eta: 1, alpha: sympy.pi / 2})) == pytest.approx(0.25)


def test_a_solution_says_where_it_does_not_hold_and_can_be_found_there():
    assert [str(x) for x in derive("lvq+-").solve().nonzero] == ["2*p_plus - 1"]
    solution = derive("lvq+-").small_rate().solve(p_plus=0.5, lam="x")
    assert (str(solution["R_+-"]), solution.nonzero) == ("-alpha*x/2", ())


@pytest.mark.parametrize(
    ("rule", "values", "cause"),
    [
        ("lvq1", {}, "not linear"),
        ("S*sigma*u", {}, "not linear"),
        ("lvq+-", {"eta": "1/(1 + alpha)"}, "constant coefficients"),
        ("lvq+-", {"p_plu": 0.3}, "p_plus"),
        ("lvq+-", {"p_plus": 1.3}, "between 0 and 1"),
        ("lvq+-", {"eta": [1, 2]}, "number or a formula"),
        ("lvq+-", {"R0": 1}, "no vectors"),
        ("lvq+-", {"Q0": [1, 2]}, "2 x 2"),
        ("S*sigma/a", {"a": 0}, "divide by zero"),
    ],
)
def test_solve_refuses_with_the_cause(rule, values, cause):
    with pytest.raises(ProtodynError, match=cause):
        derive(rule).solve(**values)


def test_the_command_prints_and_writes_a_solution(tmp_path):
    assert "R_++ = eta*lam*alpha/2" in CliRunner().invoke(main, ["solve", "lvq+-", "p_plus=0.5"]).output
    CliRunner().invoke(main, ["solve", "lvq+-", "--out", str(tmp_path / "s.tex")])
    assert r"R_{++} &= \frac{\lambda\,p_{+}}{2\,p_{+} - 1}" in (tmp_path / "s.tex").read_text()


@pytest.mark.tex
@pytest.mark.parametrize("case", [*LINEAR, "origin"])
def test_a_solution_fits_the_page(case, tmp_path):
    rule, start = LINEAR.get(case, (("lvq+-",), {}))
    typeset(derive(*rule).solve(**start).latex(standalone=True), tmp_path)


def test_verify_proves_every_claim():
    result = CliRunner().invoke(main, ["verify"])
    assert result.exit_code == 0
    assert result.output.count("proved") == len(proofs.claims(appendix.paper())) > 15


def changed(formulas, key, change):
    return {**formulas, key: change(formulas[key])}


PAPER = appendix.paper()
MISTAKES = {
    "Eqs. 14 and 15": {"error": PAPER.error.replace(Phi, lambda z: Phi(2 * z))},
    "lvq1: the derived averages": {
        "averages": changed(PAPER.averages, "lvq1", lambda gate: changed(gate, (1, -1), lambda x: -x))
    },
    "lfm-w: the derived ODEs": {
        "odes": changed(
            PAPER.odes, "lfm-w", lambda f: changed(f, Q[1, -1], lambda x: x.subs(eta, 2 * eta) / 2)
        )
    },
    "37 leaves no residual": {"unequal_priors": changed(PAPER.unequal_priors, R[1, -1], lambda x: -x)},
    "37 starts": {"unequal_priors": changed(PAPER.unequal_priors, Q[1, 1], lambda x: x + 1)},
    "38 leaves no residual": {"equal_priors": changed(PAPER.equal_priors, Q[1, -1], lambda x: 2 * x)},
    "gives Eq. 38": {"equal_priors": changed(PAPER.equal_priors, R[1, 1], lambda x: -x)},
    "tends to Eq. 38": {"equal_priors": changed(PAPER.equal_priors, Q[1, 1], lambda x: 2 * x)},
    "tends to min": {"unequal_priors": {x: f.subs(eta, -eta) for x, f in PAPER.unequal_priors.items()}},
}


@pytest.mark.parametrize("claim", MISTAKES)
def test_a_wrong_sign_or_factor_fails_its_claim(claim):
    (holds,) = (holds for text, holds in proofs.claims(PAPER._replace(**MISTAKES[claim])) if claim in text)
    assert not holds()


def test_verify_fails_when_the_derivation_has_a_wrong_factor(monkeypatch):
    doubled = derive("2*S*sigma*winner").process
    monkeypatch.setattr(proofs, "bind", lambda rule: doubled if rule == "lvq1" else derive(rule).process)
    result = CliRunner().invoke(main, ["verify"])
    assert result.exit_code == 1
    assert [line.split()[1] for line in result.output.splitlines() if "FAILED" in line] == ["lvq1:"] * 2
