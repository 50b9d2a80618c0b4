"""Affine forms of Gaussian variables, and their linear algebra."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import sympy
from sympy import Expr, S, Symbol

Direction = tuple[Expr, ...]


class Affine(NamedTuple):
    """sum_i slopes_i x_i + offset."""

    slopes: Direction
    offset: Expr = S.Zero

    def times(self, factor: Expr | int) -> "Affine":
        return Affine(tuple(slope * factor for slope in self.slopes), self.offset * factor)

    def of(self, variables: Sequence[Expr]) -> Expr:
        return sympy.Add(*(a * x for a, x in zip(self.slopes, variables, strict=True)), self.offset)

    @property
    def lead(self) -> Expr:
        """The first slope that is not zero."""
        return next((slope for slope in self.slopes if slope != 0), S.Zero)

    @property
    def direction(self) -> Direction:
        """The slopes, scaled so that the first is 1."""
        return _scaled(self.slopes, self.lead)

    def scale_and_direction(self) -> tuple[Expr, Direction]:
        """Factors of the slopes, without dividing by a parameter or an overlap that may be zero."""
        if all(slope.is_number for slope in self.direction):
            return self.lead, self.direction
        return S.One, self.slopes

    def numerical_axes(self) -> list["Affine"]:
        """Forms with numerical slopes that span this one: differences, if it is one of differences."""
        if all(slope.is_number for slope in self.direction):
            return [Affine(self.direction)]
        units = sympy.eye(len(self.slopes))
        first, *others = (units.row(i) for i, slope in enumerate(self.slopes) if slope != 0)
        balanced = sympy.expand(sum(self.slopes)) == 0
        return [Affine(tuple(row)) for row in ([first - x for x in others] if balanced else [first, *others])]


@cache
def _scaled(slopes: Direction, lead: Expr) -> Direction:
    return tuple(sympy.cancel(slope / lead) for slope in slopes)


def ordered(forms: Sequence[Affine] | frozenset[Affine]) -> list[Affine]:
    """The forms in an order that does not depend on hashing."""
    return sorted(forms, key=lambda form: sympy.default_sort_key((*form.slopes, form.offset)))


def degree(expression: Expr, variables: Sequence[Symbol]) -> int:
    """A bound on the degree, without expanding. Any other function of the variables counts as degree 1."""
    if not expression.has(*variables):
        return 0
    if expression.is_Add:
        return max(degree(term, variables) for term in expression.args)
    if expression.is_Mul:
        return sum(degree(factor, variables) for factor in expression.args)
    if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
        return degree(expression.base, variables) * int(expression.exp)
    return 1


@cache
def affine(expression: Expr, variables: tuple[Symbol, ...]) -> Affine | None:
    """The expression as an affine form, if it is one."""
    if degree(expression, variables) > 1 or not expression.is_polynomial(*variables):
        return None
    slopes = tuple(sympy.factor_terms(expression.diff(x)) for x in variables)
    return Affine(slopes, expression.xreplace(dict.fromkeys(variables, S.Zero)))


def with_forms(expression: Expr, variables: tuple[Symbol, ...], change: Callable[[Affine], Expr]) -> Expr:
    """The expression with `change` applied to each of its largest affine parts."""
    if not expression.has(*variables):
        return expression
    if (form := affine(expression, variables)) is not None:
        return change(form)
    parts = expression.args
    if expression.is_Add:
        straight, curved = sympy.sift(parts, lambda term: affine(term, variables) is not None, binary=True)
        parts = (sympy.Add(*straight), *curved)
    return expression.func(*(with_forms(part, variables, change) for part in parts))


def forms_in(expression: Expr, variables: tuple[Symbol, ...]) -> list[Affine]:
    """The largest affine parts of the expression that depend on the variables."""
    found: list[Affine] = []

    def note(form: Affine) -> Expr:
        found.append(form)
        return form.of(variables)

    with_forms(expression, variables, note)
    return [form for form in dict.fromkeys(found) if form.lead != 0]


@cache
def relations(directions: tuple[Direction, ...]) -> tuple[Direction, ...]:
    """A basis of the weights a with sum_i a_i directions_i = 0."""
    return tuple(tuple(weights) for weights in sympy.Matrix(directions).T.nullspace(simplify=sympy.cancel))


def independent(forms: Sequence[Affine]) -> list[Affine]:
    """The forms, without those whose slopes are combinations of earlier ones."""
    kept: list[Affine] = []
    for form in forms:
        if len(kept) < len(form.slopes) and not relations(tuple(each.slopes for each in (*kept, form))):
            kept.append(form)
    return kept


def in_basis(form: Affine, basis: Sequence[Affine]) -> Affine:
    """The same form, as an affine form of independent forms that span it."""
    if form.lead == 0:
        return Affine((S.Zero,) * len(basis), form.offset)
    (weights,) = relations(tuple(each.slopes for each in (*basis, form)))
    slopes = tuple(-weight / weights[-1] for weight in weights[:-1])
    return Affine(slopes, form.offset - sum(a * each.offset for a, each in zip(slopes, basis, strict=True)))
