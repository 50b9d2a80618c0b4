"""Symbolic proofs that the derived equations and solutions are those of Biehl, Ghosh and Hammer (2007).

A claim holds when a difference reduces to exactly zero. Nothing is evaluated at a sample point.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import NamedTuple

import sympy
from sympy import Expr, Matrix, S, Symbol

from protodyn.derivations.appendix import LABELS, Formulas, Paper, Q, covariance, delta, lam, mean, p, p_plus
from protodyn.derivations.exact import solve
from protodyn.derivations.odes import derivation, measure, values_of
from protodyn.theory.functions import Phi, phi
from protodyn.theory.language import alpha, eta
from protodyn.theory.models import bind

_EQUATIONS = {  # of the averages, and of the ODEs
    "lvq1": ("31 and 32", "22"),
    "lvq+-": ("26", "23"),
    "lfm": ("33", "24"),
    "lfm-w": ("33", "25"),
}


class Claim(NamedTuple):
    statement: str
    holds: Callable[[], bool]


def claims(paper: Paper) -> list[Claim]:
    """What can be proved about these formulas, each with its proof still to be run."""
    found = [Claim("the derived error is Eqs. 14 and 15", lambda: _vanish([_error() - paper.error]))]
    for rule, (averages, odes) in _EQUATIONS.items():
        plural = "s" * (" " in averages)
        found += [
            Claim(
                f"{rule}: the derived averages are Eq{plural}. {averages}", partial(_averages, paper, rule)
            ),
            Claim(
                f"{rule}: the derived ODEs are Eq. {odes} with those averages",
                lambda rule=rule: _same(derivation(bind(rule)).equations, paper.odes[rule]),  # type: ignore[misc]
            ),
        ]
    for number, formulas, given in (
        (37, paper.unequal_priors, {}),
        (38, paper.equal_priors, {p_plus: S.Half}),
    ):
        found += [
            Claim(
                f"lvq+-: Eq. {number} leaves no residual in the derived ODEs",
                partial(_solves, formulas, given),
            ),
            Claim(f"lvq+-: Eq. {number} starts at the origin", partial(_starts_at_origin, formulas)),
            Claim(f"lvq+-: solving the derived ODEs gives Eq. {number}", partial(_is_found, formulas, given)),
        ]
    return [
        *found,
        Claim("lvq+-: Eq. 37 tends to Eq. 38 as p_plus -> 1/2", partial(_joins, paper)),
        Claim("lvq+-: under Eq. 37 the error tends to min(p_plus, p_minus)", partial(_ends_at_prior, paper)),
    ]


def _error() -> Expr:
    return measure(bind("lvq+-"))


def _vanish(differences: Iterable[Expr]) -> bool:
    """Whether all are zero for any positive gap and window, given the symmetries of Phi and phi."""
    gap, window = sympy.Dummy(positive=True), sympy.Dummy(positive=True)
    positive = {Q[1, -1]: (Q[1, 1] + Q[-1, -1] - gap**2) / 2, delta: window}

    @cache
    def standard(call: Expr) -> Expr:
        z = sympy.cancel(call.args[0])
        if not sympy.numer(z).could_extract_minus_sign():
            return Symbol(f"{call.func}({z})")
        mirrored = Symbol(f"{call.func}({sympy.cancel(-z)})")
        return 1 - mirrored if call.func is Phi else mirrored

    def reduced(difference: Expr) -> Expr:
        difference = difference.xreplace(positive).replace(lambda e: isinstance(e, Phi | phi), standard)
        return sympy.expand(sympy.numer(sympy.together(sympy.expand(difference))))

    return all(reduced(difference) == 0 for difference in differences)


def _same(ours: Formulas, theirs: Formulas) -> bool:
    return ours.keys() == theirs.keys() and _vanish(ours[x] - theirs[x] for x in ours)


def _averages(paper: Paper, rule: str) -> bool:
    """The engine gives <f> and <grad f>, and <x f> = mean <f> + C <grad f>."""
    derived = derivation(bind(rule))
    values = values_of(derived.uses)
    differences = []
    for k, source in zip(LABELS, derived.sources, strict=True):
        for unit, l in enumerate(LABELS):
            f, gradient = source.f[unit], source.gradient[unit, :].T
            ours = Matrix([f, *(mean(k) * f + covariance(k) * gradient)]).xreplace(values)
            differences += list(ours - l * k * paper.averages[rule][l, k])
    return _vanish(differences)


def _solves(formulas: Formulas, given: Formulas) -> bool:
    rates = derivation(bind("lvq+-")).equations.items()
    return _vanish(formulas[x].diff(alpha) - rate.xreplace(given).xreplace(formulas) for x, rate in rates)


def _starts_at_origin(formulas: Formulas) -> bool:
    return _vanish(formula.subs(alpha, 0) for formula in formulas.values())


def _is_found(formulas: Formulas, given: Formulas) -> bool:
    return _same(solve(bind("lvq+-"), {str(x): value for x, value in given.items()}).formulas, formulas)


def _joins(paper: Paper) -> bool:
    """By l'Hopital's rule, for a formula over (p_plus - 1/2)^2, which holds from either side."""

    def limit(formula: Expr) -> Expr:
        top = sympy.factor_terms(sympy.together(formula * (2 * p_plus - 1) ** 2)) / 4
        *lower, leading = (top.diff(p_plus, n).subs(p_plus, S.Half) for n in range(3))
        return leading / 2 if _vanish(lower) else S.NaN

    return _same({x: limit(formula) for x, formula in paper.unequal_priors.items()}, paper.equal_priors)


def _ends_at_prior(paper: Paper) -> bool:
    """For either sign of the bias, in the variable E = exp(alpha eta |bias|) -> infinity."""
    odds, rate, offset, E = (sympy.Dummy(positive=True) for _ in range(4))
    bias = 1 / (1 + odds)  # any number between 0 and 1
    for majority in LABELS:
        given = {
            p_plus: (1 + majority * bias) / 2,
            eta: rate,
            lam: offset,
            alpha: sympy.log(E) / (rate * bias),
        }
        formulas = {x: formula.xreplace(given) for x, formula in paper.unequal_priors.items()}
        error = _error().xreplace(given).xreplace(formulas)
        ends = {call: _end(call.args[0], E) for call in error.atoms(Phi)}
        if not _vanish([error.xreplace(ends) - p[-majority].xreplace(given)]):
            return False
    return True


def _end(score: Expr, E: Symbol) -> Expr:
    """The limit of Phi(score), for a polynomial in E, 1/E and log E over the root of another."""
    logarithm = sympy.Dummy(positive=True)

    def leading(expression: Expr) -> tuple[Expr, Expr]:
        """The leading coefficient and its power of E. A coefficient may hold log E, which is positive."""
        powers = sympy.collect(
            sympy.expand(expression).xreplace({sympy.log(E): logarithm}), E, evaluate=False
        )
        power = max(powers, key=lambda x: x.as_coeff_exponent(E)[1])
        return sympy.factor(powers[power]), power.as_coeff_exponent(E)[1]

    (root,) = (x for x in sympy.Mul.make_args(score) if x.is_Pow and x.exp == -S.Half and x.has(E))
    (top, above), (_, below) = leading(score / root), leading(root.base)
    if 2 * above <= below:
        return S.NaN
    return S.One if top.is_positive else S.Zero if top.is_negative else S.NaN
