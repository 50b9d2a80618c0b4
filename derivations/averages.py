"""Named averages, and a function of Gaussian fields as a sum of their uses."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import sympy
from sympy import Expr, Symbol

from protodyn.derivations.fields import Fields
from protodyn.derivations.forms import Affine
from protodyn.derivations.stein import closed_form, moments
from protodyn.derivations.terms import Term, constant, terms


class Average(NamedTuple):
    """<integrand(z_1, z_2, ...)>, or with a `slope`, the average of its derivative by that z."""

    integrand: Expr
    slope: int | None
    arguments: tuple[Symbol, ...]  # the means, unless they are zero; the covariances; any constants
    expression: Expr


class Use(NamedTuple):
    average: Average
    arguments: tuple[Expr, ...]

    def expression(self) -> Expr:
        return self.average.expression.xreplace(
            dict(zip(self.average.arguments, self.arguments, strict=True))
        )


# A coefficient, the forms z_i, and the use of the average or of its derivative by one of them.
Part = tuple[Expr, Sequence[Affine], Callable[[int | None], Use]]


def parts_of(function: Expr, fields: Fields) -> list[Part]:
    """The parts whose sum is <function>."""

    def part(term: Term, coefficient: Expr) -> Part:
        means = [fields.mean(form) for form in term.forms]
        centred = all(m == 0 for m in means)
        pairs = combinations_with_replacement(term.forms, 2)
        values = (*([] if centred else means), *(fields.covariance(*pair) for pair in pairs), *term.constants)
        names = (*moments(len(means), centred), *map(constant, range(len(term.constants))))
        integrand = term.shape.integrand()

        def use(slope: int | None) -> Use:
            return Use(Average(integrand, slope, names, closed_form(term.shape, centred, slope)), values)

        return coefficient, term.forms, use

    return [part(*each) for each in terms(function, fields.variables).items()]


def gradient_of(parts: Iterable[Part], fields: Fields, value: Callable[[Use], Expr]) -> list[Expr]:
    """<d/dx> of the sum of the parts, for each variable x, with `value` standing for each use."""
    total: list[list[Expr]] = [[] for _ in fields.variables]
    for coefficient, forms, use in parts:
        for i, form in enumerate(forms):
            derivative = coefficient * value(use(i))
            for row, slope in zip(total, form.slopes, strict=True):
                row += [slope * derivative] if slope != 0 else []
    return [sympy.Add(*row) for row in total]
