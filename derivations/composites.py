"""Averages of products of a committee's activations, each pattern of which is derived once."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import combinations_with_replacement

import sympy
from sympy import Expr, S, Symbol

from protodyn.derivations.averages import Average, Part, Use, gradient_of, parts_of
from protodyn.derivations.cells import independent_cells
from protodyn.derivations.fields import Fields
from protodyn.derivations.forms import Affine
from protodyn.derivations.pieces import pieces
from protodyn.derivations.stein import covariance, moments, z
from protodyn.theory.functions import KINKS, Theta
from protodyn.theory.process import noise, written_out
from protodyn.theory.sizes import MAX_SUMMANDS, length, require_short_closed_forms, summands

Functions = tuple[tuple[sympy.FunctionClass, Expr], ...]


def is_stepped(functions: Functions) -> bool:
    return any(body.has(*KINKS) for _, body in functions)


def named_parts(function: Expr, fields: Fields, functions: Functions) -> Iterator[Part]:
    """Products of named functions of centred fields, each pattern of which is one average."""
    stepped = is_stepped(functions)
    order = [name for name, _ in reversed(functions)]
    place = {x: i for i, x in enumerate(fields.variables)}
    axes = [Affine(tuple(S(int(i == j)) for j in place.values())) for i in place.values()]
    for product in sympy.Add.make_args(sympy.expand(function)):
        coefficient = S.One
        applied: dict[int, list[int]] = defaultdict(list)
        for base, power in product.as_powers_dict().items():
            if base == noise:
                coefficient *= 0 if power % 2 else sympy.factorial2(power - 1)
            elif base.func in order:
                applied[place[base.args[0]]] += [order.index(base.func)] * int(power)
            else:
                coefficient *= base**power
        # Steps of one field must be merged, as their joint density is singular. Smooth factors need not be.
        groups = [(tuple(sorted(kinds)), i) for i, kinds in applied.items()]
        groups = sorted(groups if stepped else [((kind,), i) for kinds, i in groups for kind in kinds])
        integrand = _pattern(tuple(tuple(order[kind] for kind in kinds) for kinds, _ in groups))
        indices = [i for _, i in groups]
        values = tuple(fields.overlaps[i][j] for i, j in combinations_with_replacement(indices, 2))

        def use(slope: int | None, integrand: Expr = integrand, values: tuple[Expr, ...] = values) -> Use:
            average = composite(integrand, functions, slope)
            return Use(average, values + average.arguments[len(values) :])

        if coefficient != 0:
            yield coefficient, [axes[i] for i in indices], use


@cache
def _pattern(groups: tuple[tuple[sympy.FunctionClass, ...], ...]) -> Expr:
    return sympy.Mul(*(name(z(i)) for i, names in enumerate(groups) for name in names))


@cache
def composite(integrand: Expr, functions: Functions, slope: int | None = None) -> Average:
    """The average of a product of named functions of centred z_1, z_2, ..., in their covariances."""
    span = range(len(integrand.free_symbols))
    overlaps = tuple(tuple(covariance(i, j) for j in span) for i in span)
    fields = Fields(tuple(map(z, span)), (S.Zero,) * len(span), S.One, overlaps)
    factors = (integrand.as_independent(x, as_Add=False)[1] for x in fields.variables)
    ramps = (
        _ramps(written_out(factor, functions), x) for factor, x in zip(factors, fields.variables, strict=True)
    )
    parts = (part for each in itertools.product(*ramps) for part in parts_of(sympy.Mul(*each), fields))
    written = 0

    def value(use: Use) -> Expr:
        nonlocal written
        require_short_closed_forms(written := written + length(use.average.expression))
        return use.expression()

    if slope is None:
        total = _collected(sympy.Add(*(coefficient * value(use(None)) for coefficient, _, use in parts)))
    else:
        total = _collected(gradient_of(parts, fields, value)[slope])
    names = moments(len(span), centred=True)
    return Average(integrand, slope, (*names, *sorted(total.free_symbols - set(names), key=str)), total)


def _ramps(function: Expr, x: Symbol) -> list[Expr]:
    """Summands of a piecewise polynomial, each with at most one step, a rising one. Any other stays whole.

    x^3 + max(x, 0) then keeps its cube out of the orthants, where piece by piece it would be in all 16.
    """
    found = pieces(function, (x,))
    if not all(part.is_polynomial(x) for _, part in found):
        return [function]
    behind: dict[Expr, Expr] = defaultdict(lambda: S.Zero)
    for cell, part in found:
        for steps, weight in independent_cells(cell).items():
            (form,) = steps or [Affine((S.Zero,), S.One)]
            if form.lead < 0:
                behind[S.One] += weight * part
                form, weight = form.times(-1), -weight
            behind[Theta(form.of([x]))] += weight * part
    return [
        step * total
        for step, part in behind.items()
        if (total := sympy.factor_terms(sympy.expand(part))) != 0
    ]


def _collected(total: Expr) -> Expr:
    """The sum with its constants cancelled, and its terms gathered by their arcsines, orthants and roots."""
    opaque = [power for power in total.atoms(sympy.Pow) if power.exp.is_negative or not power.exp.is_Integer]
    hidden = {e: sympy.Dummy() for e in [*opaque, *total.atoms(sympy.Function)] if not e.is_number}
    shown = {dummy: e for e, dummy in hidden.items()}
    plain = total.xreplace(hidden)
    if summands(plain) > MAX_SUMMANDS:  # gathering would only lengthen it
        return total
    gathered: dict[Expr, list[Expr]] = defaultdict(list)
    for term in sympy.Add.make_args(sympy.expand(plain)):
        factors = sympy.Mul.make_args(term.xreplace(shown))
        kernel, rest = sympy.sift(factors, lambda f: not (f.is_number or f.is_polynomial()), binary=True)
        gathered[sympy.Mul(*kernel)].append(sympy.Mul(*rest))
    return sympy.Add(*(kernel * sympy.factor_terms(sympy.Add(*rest)) for kernel, rest in gathered.items()))
