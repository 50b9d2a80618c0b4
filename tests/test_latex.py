"""What is printed must be what was derived, and must fit the page."""

import dataclasses
import itertools
import re
import subprocess

import numpy as np
import pytest
import sympy
from scipy.integrate import quad
from scipy.special import ndtr

from protodyn.derivations.latex import COLUMNS, latex, notebook, plain_text, sheet
from protodyn.derivations.latex_sheet import Named, Over, Rate
from protodyn.derivations.odes import derivation, measure
from protodyn.theory.catalogue import CATALOGUE
from protodyn.theory.clusters import Clusters
from protodyn.theory.functions import GaussianIntegral, Phi, orthant2, orthant3, orthant4, phi, t
from protodyn.theory.models import bind
from protodyn.theory.networks import Committee, Student

AWKWARD_NAMES = "S*sigma*my_rate_2*(E + F*m)*Phi(u/(Delta*gap) + z_1 + beta + p_minus + a1*a_1 + R_x)"
XOR = Clusters(labels=(1, 1, -1, -1), centres=[["lam", 0], ["-lam", 0], [0, "lam"], [0, "-lam"]])
SYSTEMS = {name: (name,) for name in CATALOGUE} | {
    "awkward names": (AWKWARD_NAMES,),
    "polynomial in a window": ("S*sigma*(1 + a*u + u^2)*Theta(w - abs(u))",),
    "soft in a window": ("S*sigma*tanh(u/t)*Theta(delta - abs(u))/(1 + alpha)",),
    "clipped": ("S*sigma*max(-c, min(c, a*u))",),
    "two thresholds": ("S*sigma*max(Theta(u - a), c*Theta(u - e))",),
    "drift": ("lvq1", Clusters(drift="nu", decay="gamma")),
    "xor": ("lfm", XOR),
    "three prototypes": ("lvq1", Clusters(prototypes=(1, 1, -1))),
    "noisy student": ("sigma*Theta(kappa - sigma*h/sqrt(Q))", Student(noise="rho", decay=0.1)),
}
COMMITTEES = {
    "erf": Committee(2, 2, "erf", T=[[1, 0.3], [0.3, 2]], noise="s", decay="gamma", drift="nu"),
    "relu": Committee(2, 2, "relu", noise=0.1),
    "square": Committee(2, 1, "x^2"),
}
ONLY_TYPESET = {
    "four prototypes": ("lvq1", Clusters(prototypes=(1, 1, -1, -1))),
    "three in a window": ("lfm-w", Clusters(prototypes=(1, 1, -1))),
    "long rule": ("S*sigma*Phi(u/(a*gap) + b0)*(1 + c*u + u^2)*Theta(delta - abs(u))*1e-40",),
    "long argument": ("S*sigma*Theta(u + " + " + ".join(f"exp(offset{i}/scale{i})" for i in range(9)) + ")",),
    "leaky relu": (Committee(2, 1, "max(x, 0) + k*min(x, 0)"),),
}


def value_of(expression, point):
    """The number, with any smooth stand-in for the orthants, which both sides pass through unchanged."""

    def integral(integrand, lower, upper):
        function = sympy.lambdify(t, integrand * phi(t), [{"Phi": ndtr, "phi": density}, "math"])
        ends = np.clip([float(lower), float(upper)], -12, 12)
        return sympy.Float(quad(function, ends[0], max(ends), epsabs=1e-13)[0])

    def density(x):
        return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)

    value = expression.xreplace(point).replace(GaussianIntegral, integral)
    value = value.replace(
        lambda e: isinstance(e, orthant2 | orthant3 | orthant4), lambda e: sympy.Mul(*map(Phi, e.args))
    )
    return float(value.evalf(20))


def random_point(process):
    rng = np.random.default_rng(5)
    point = {
        x: sympy.Float(rng.uniform(0.3, 0.9)) for x in (*process.parameters, sympy.Symbol("alpha", real=True))
    }
    teachers = np.linalg.cholesky(np.array(process.T, dtype=float))
    w = rng.normal(size=(process.K, process.M + process.K)) * 0.6
    point |= dict(zip(process.space.R, map(sympy.Float, (w[:, : process.M] @ teachers.T).flat), strict=True))
    return point | dict(zip(process.space.Q, map(sympy.Float, (w @ w.T).flat), strict=True))


class Reader:
    """Reads a sheet as a person would, by looking up each name."""

    def __init__(self, process):
        self.lines = [line for block in sheet(process).blocks for line in block.lines]
        self.names = {line.left: line.right for line in self.lines if line.left.is_Symbol}
        self.rates = {line.left.args[0]: line.right for line in self.lines if isinstance(line.left, Rate)}
        self.error = next(right for left, right in self.names.items() if "epsilon" in left.name)

    def spelt_out(self, expression):
        while expression.free_symbols & set(self.names):
            expression = expression.xreplace(self.names)
        return expression

    def definitions(self, name):
        return [line for line in self.lines if isinstance(line.left, Named) and line.left.args[0] == name]

    def applied(self, name, *arguments):
        (line,) = self.definitions(name)
        return self.spelt_out(line.right).xreplace(dict(zip(line.left.args[1:], arguments, strict=True)))


@pytest.mark.parametrize("case", [*SYSTEMS, "small rate"])
def test_the_abbreviated_equations_are_the_derived_ones(case):
    process = bind(*SYSTEMS.get(case, SYSTEMS["drift"]))
    process = dataclasses.replace(process, small_rate=case == "small rate")
    reader, point = Reader(process), random_point(process)
    expected = derivation(process).equations
    assert list(reader.rates) == list(expected)
    for printed, derived in [
        *zip(reader.rates.values(), expected.values(), strict=True),
        (reader.error, measure(process)),
    ]:
        printed = reader.spelt_out(printed).xreplace(point).replace(Named, reader.applied)
        assert value_of(printed, point) == pytest.approx(value_of(derived, point), abs=1e-10)


@pytest.mark.parametrize("case", COMMITTEES)
def test_a_committees_indexed_equations_are_the_derived_ones(case):
    process = bind(COMMITTEES[case])
    reader, point, K = Reader(process), random_point(process), process.K
    space = process.space
    gram = sympy.Matrix(sympy.BlockMatrix([[space.Q, space.R], [space.R.T, process.T]])).xreplace(point)
    ranges = {x: range(K) for x in "ijkl"} | {x: range(K, K + process.M) for x in "nm"}

    def average(name, *fields):
        # The definition whose pattern of equal arguments fits best, in any order that the average allows.
        orders = [fields]
        if name.name == "I_{4}":
            orders = [a + b for a in (fields[:2], fields[1::-1]) for b in (fields[2:], fields[:1:-1])]
        fits = [
            (len(set(line.left.args)), line.right, dict(zip(line.left.args[1:], order, strict=True)))
            for line in reader.definitions(name)
            for order in orders
            if len(set(zip(line.left.args[1:], order, strict=True))) == len(set(line.left.args[1:]))
        ]
        _, body, field = min(fits, key=lambda fit: fit[0])
        body = reader.spelt_out(body)
        entries = {x: re.fullmatch(r"C_\{(\d)(\d)\}", x.name) for x in body.free_symbols}
        return body.xreplace({x: gram[field[int(m[1])], field[int(m[2])]] for x, m in entries.items() if m})

    def summed(term, *indices):
        values = itertools.product(*(ranges[x.name] for x in indices))
        return sum(term.xreplace(dict(zip(indices, map(sympy.Integer, v), strict=True))) for v in values)

    def read(expression, **indices):
        known = {x: sympy.Integer(indices[x.name]) for x in expression.free_symbols if x.name in indices}
        return expression.xreplace(known).replace(Over, summed).replace(Named, average)

    def exact(expression):
        """With the true four-dimensional orthant, since the two sides may order its variables differently."""
        return value_of(expression.xreplace(point).replace(orthant4, centred_orthant), point)

    (R, dR), (Q, dQ) = reader.rates.items()
    printed = [read(dR.subs(R, space.R[i, n]), i=i, n=K + n) for i in range(K) for n in range(process.M)]
    printed += [read(dQ.subs(Q, space.Q[i, k]), i=i, k=k) for i, k in space.pairs]
    expected = [*derivation(process).equations.values(), measure(process)]
    for ours, derived in zip([*printed, read(reader.error)], expected, strict=True):
        assert exact(ours) == pytest.approx(exact(derived), abs=1e-7)


def centred_orthant(*arguments):
    """Plackett's formula, along the straight line from the identity."""
    C = np.eye(4)
    C[np.triu_indices(4, 1)] = np.array(arguments[4:], dtype=float)
    C = C + C.T - np.eye(4)

    def slope(s):
        P = np.linalg.inv(s * C + (1 - s) * np.eye(4))
        total = 0
        for i, j in itertools.combinations(range(4), 2):
            k, l = sorted({0, 1, 2, 3} - {i, j})
            rest = 1 / 4 - np.arcsin(P[k, l] / np.sqrt(P[k, k] * P[l, l])) / (2 * np.pi)
            total += C[i, j] * rest / (2 * np.pi * np.sqrt(1 - (s * C[i, j]) ** 2))
        return total

    return sympy.Float(1 / 16 + quad(slope, 0, 1, epsabs=1e-12)[0])


def test_the_notation_is_the_papers():
    text = latex(bind("lvq1"))
    for part in (
        r"\frac{dR_{++}}{d\alpha}",
        r"\frac{dQ_{+-}}{d\alpha}",
        r"\lambda",
        "p_{+}",
        "p_{-}",
        "v_{+}",
    ):
        assert part in text
    assert r"\Delta &= \sqrt{Q_{++} - 2\,Q_{+-} + Q_{--}}" in text
    assert r"\documentclass" not in text


def test_a_rule_with_cases_for_each_sign_is_printed_for_positive_parameters_and_says_so():
    text = plain_text(bind("S*sigma*max(0, 1 - abs(u)/width)"))
    assert "holds for width > 0" in text
    assert "Theta" not in text
    assert "holds for" not in plain_text(bind("lfm-w"))


def test_a_closed_form_of_many_pages_is_left_out_and_says_so():
    text = plain_text(bind(Committee(2, 2, "max(-1, min(1, x))")))
    assert re.search(r"I_4\(1, 2, 3, 4\) = <[^=]*>\n", text)
    assert "left out" in text


def test_a_committee_is_as_long_for_eight_units_as_for_two():
    assert latex(bind(Committee(8, 8))) == latex(bind(Committee(2, 2))).replace("1 to 2", "1 to 8")


def test_no_abbreviation_looks_like_a_parameter():
    process = bind(AWKWARD_NAMES)
    defined = re.findall(r"^  (\S+) = ", plain_text(process), re.MULTILINE)
    assert "Delta~" in defined
    assert not set(defined) & {x.name for x in process.parameters}
    text = latex(process)
    for part in (r"\mathrm{my\_rate\_2}", r"\tilde{\Delta} &=", r"\mathtt{a1}", r"\mathtt{R\_x}"):
        assert part in text


@pytest.mark.parametrize("rule", ["lvq1", "rslvq", "lfm-w", "perceptron"])
def test_plain_text_fits_a_terminal_and_lists_the_parameters(rule):
    process = bind(rule)
    text = plain_text(process)
    assert max(map(len, text.splitlines())) <= COLUMNS
    assert not re.search(r"[\\{}$]|\w_(?![-+\w])", text)
    assert all(x.name in text.partition("Parameters:")[2] for x in process.parameters)


def test_a_notebook_gets_one_formula():
    text = notebook(bind("rslvq"))
    assert text.startswith("$$")
    assert text.endswith("$$")
    assert "$" not in text[2:-2]
    assert "align*" not in text


def typeset(document, folder):
    """The number of pages, if there is no error and no overfull line."""
    (folder / "page.tex").write_text(document)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "page.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, check=False)
    assert run.returncode == 0, run.stdout[-1500:]
    assert not re.findall(r"Overfull.*", run.stdout)
    return int(re.search(r"\((\d+) pages?", run.stdout)[1])


EVERYTHING = SYSTEMS | ONLY_TYPESET | {name: (model,) for name, model in COMMITTEES.items()}


@pytest.mark.tex
@pytest.mark.parametrize("small_rate", [False, True])
@pytest.mark.parametrize("case", EVERYTHING)
def test_every_line_fits_the_page(case, small_rate, tmp_path):
    process = dataclasses.replace(bind(*EVERYTHING[case]), small_rate=small_rate)
    pages = typeset(latex(process, standalone=True), tmp_path)
    assert pages == 1 or case != "lvq1"


@pytest.mark.tex
def test_lvq1_pasted_into_a_plain_article_takes_one_page(tmp_path):
    document = r"\documentclass[a4paper]{article}\usepackage{amsmath}\begin{document}" + "\n"
    assert typeset(document + latex(bind("lvq1")) + r"\end{document}", tmp_path) == 1
