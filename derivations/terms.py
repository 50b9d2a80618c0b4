"""Write any function of Gaussian variables as a sum of the shapes that `stein` can average."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, reduce
from typing import NamedTuple

import sympy
from sympy import Expr, S, Symbol

from protodyn import ProtodynError
from protodyn.derivations.cells import Cell, independent_cells
from protodyn.derivations.existence import require_average
from protodyn.derivations.forms import (
    Affine,
    Direction,
    affine,
    degree,
    forms_in,
    in_basis,
    independent,
    ordered,
    with_forms,
)
from protodyn.derivations.pieces import pieces
from protodyn.derivations.stein import MAX_STEPS, Gate, Shape, z
from protodyn.theory.functions import Larger, Phi, Smaller, Theta, phi
from protodyn.theory.sizes import require_few_summands, require_few_symbols

Variables = tuple[Symbol, ...]

_TOO_MANY_STEPS = (
    f"this rule or its square needs a product of more than the limit of {MAX_STEPS} steps and factors Phi or "
    "erf; use fewer"
)


class Term(NamedTuple):
    """A shape, the forms that stand for its z_i, and the values of the constants in its weight."""

    shape: Shape
    forms: tuple[Affine, ...]
    constants: tuple[Expr, ...] = ()


def constant(i: int) -> Symbol:
    return Symbol(f"c_{i + 1}_", real=True)


def require_low_degree(function: Expr, variables: Variables, what: str, limit: int) -> None:
    found = max((degree(part, variables) for _, part in pieces(function, variables)), default=0)
    if found > limit:
        raise ProtodynError(
            f"this {what} has degree {found} in its fields; the limit is {limit}, and a factor such as "
            "Phi(x) or exp(x) counts as 1"
        )


@cache
def terms(function: Expr, variables: Variables) -> dict[Term, Expr]:
    """The terms of the function, each with its coefficient."""
    total: dict[Term, Expr] = defaultdict(lambda: S.Zero)
    for cell, part in pieces(function, variables):
        require_few_summands(part)
        for coefficient, term in _terms_on(cell, part, variables):
            total[term] += coefficient
        require_few_symbols(total.values())
    for coefficient in total.values():
        require_few_summands(coefficient)
    tidied = {
        term: sympy.factor_terms(_consistent(sympy.expand_mul(c, deep=False))) for term, c in total.items()
    }
    return {term: coefficient for term, coefficient in tidied.items() if coefficient != 0}


def _consistent(coefficient: Expr, known: Mapping[Expr, Expr] | None = None) -> Expr:
    """The coefficient where each factor Theta(x) settles Theta(x) and Theta(-x) in the factors beside it.

    Divisors stay as they are, since their steps keep them finite where the product is zero.
    """
    known = known or {}
    if not (coefficient.is_Add or coefficient.is_Mul):
        return known.get(coefficient, coefficient)
    if coefficient.is_Add:
        return sympy.Add(*(_consistent(term, known) for term in coefficient.args))
    known, factors = dict(known), []
    for factor in sorted(coefficient.args, key=lambda x: not isinstance(x, Theta)):
        factors.append(_consistent(factor, known))
        if isinstance(factors[-1], Theta):
            known |= {factors[-1]: S.One, Theta(-factors[-1].args[0]): S.Zero}
    return sympy.Mul(*factors)


def _terms_on(cell: Cell, part: Expr, variables: Variables) -> Iterator[tuple[Expr, Term]]:
    with_phi = part.replace(sympy.erf, lambda x: 2 * Phi(sympy.sqrt(2) * x) - 1)
    products = [_Product.of(product, variables) for product in _products(with_phi, variables)]
    if not all(product.is_closed(cell) for product in products) and len(_directions(part, variables)) == 1:
        # One integral of the whole, so that 1 - tanh(z)^2 is not taken as a difference.
        coefficient, weight = part.as_independent(*variables, as_Add=False)
        products = [_Product(coefficient, S.One, (), weight, weight)]
    for product in products:
        if product.is_closed(cell):
            for steps, weight in independent_cells(cell).items():
                yield from product.terms(weight, ordered(steps), variables)
        else:
            yield from _integrated(cell, product, variables)


def _products(expression: Expr, variables: Variables) -> list[Expr]:
    """The expression multiplied out, but for its polynomial factors and its constants."""
    if expression.is_polynomial(*variables):
        return [expression]
    if expression.is_Add:
        plain, other = sympy.sift(expression.args, lambda e: bool(e.is_polynomial(*variables)), binary=True)
        return [sympy.Add(*plain), *(product for term in other for product in _products(term, variables))]
    base, power = expression.as_base_exp()
    repeated = base.is_Add and power.is_Integer and power > 0
    if not (expression.is_Mul or repeated):
        return [expression]
    products = [S.One]
    for factor in [base] * int(power) if repeated else expression.args:
        products = [a * b for a in products for b in _products(factor, variables) if b != 0]
        products = list(sympy.Add.make_args(sympy.Add(*products))) if repeated else products
    return products


def _directions(expression: Expr, variables: Variables) -> set[Direction]:
    return {form.direction for form in forms_in(expression, variables)}


class _Product(NamedTuple):
    """coefficient x polynomial x gates x weight. `smooth` is the gates and the weight as written."""

    coefficient: Expr
    polynomial: Expr
    gates: tuple[tuple[Gate, Affine], ...]
    weight: Expr
    smooth: Expr

    @classmethod
    def of(cls, product: Expr, variables: Variables) -> "_Product":
        coefficient, varying = product.as_independent(*variables, as_Add=False)
        polynomial, weight, smooth, exponent = S.One, S.One, S.One, S.Zero
        gates: list[tuple[Gate, Affine]] = []
        for factor in sympy.Mul.make_args(varying):
            if factor.is_polynomial(*variables):
                polynomial *= factor
                continue
            smooth *= factor
            base, power = factor.as_base_exp()
            form = affine(base.args[0], variables) if isinstance(base, Phi | phi) else None
            if form is not None and power.is_Integer and power > 0:
                if isinstance(base, Phi):
                    gates += [("Phi", form)] * int(power)
                else:
                    coefficient *= (2 * S.Pi) ** ((1 - power) / 2)
                    gates.append(("phi", form.times(sympy.sqrt(power))))
            elif base is S.Exp1 and (bump := _bump(power, variables)) is not None:
                coefficient *= sympy.sqrt(2 * S.Pi) ** len(bump[0])
                gates += [("phi", each) for each in bump[0]]
                exponent += bump[1]
            else:
                weight *= factor
        tilt = affine(exponent, variables)
        assert tilt is not None
        if tilt.lead != 0:
            gates.append(("exp", tilt))
        else:
            coefficient *= sympy.exp(tilt.offset)
        return cls(coefficient, polynomial, tuple(gates), weight, smooth)

    def is_closed(self, cell: Cell) -> bool:
        """A tilt beside a gate is left to the integral, as its closed form is huge times tiny."""
        kinds = [gate for gate, _ in self.gates]
        if "Phi" in kinds and len(independent(ordered(cell))) + kinds.count("Phi") > MAX_STEPS:
            return False
        return self.weight == 1 and ("exp" not in kinds or (len(kinds) == 1 and not cell))

    def terms(
        self, scale: Expr, steps: list[Affine], variables: Variables, axis: Affine | None = None
    ) -> Iterator[tuple[Expr, Term]]:
        """One term for each monomial. An `axis` comes first, as the variable of a weight."""
        if len(steps) + sum(gate == "Phi" for gate, _ in self.gates) > MAX_STEPS:
            raise ProtodynError(_TOO_MANY_STEPS)
        gated: list[tuple[Gate, Affine]] = [("weight", axis)] if axis else []
        gated += [("Theta", step) for step in steps]
        parts = [each for form in forms_in(self.polynomial, variables) for each in form.numerical_axes()]
        basis = independent([form for _, form in gated] + ordered(parts))
        names = [z(i) for i in range(len(basis))]
        polynomial = with_forms(self.polynomial, variables, lambda form: in_basis(form, basis).of(names))
        monomials = sympy.Poly(polynomial, *names, domain="EX").terms() if names else [((), polynomial)]
        for powers, coefficient in monomials:
            factors = [(gate, form, power) for (gate, form), power in zip(gated, powers, strict=False)]
            factors += [(gate, form, 0) for gate, form in sorted(self.gates, key=lambda pair: pair[0])]
            factors += [
                ("1", f, n) for f, n in zip(basis[len(gated) :], powers[len(gated) :], strict=True) if n
            ]
            gates, forms, exponents = zip(*factors, strict=True) if factors else ((), (), ())
            yield scale * self.coefficient * coefficient, Term(Shape(gates, exponents), forms)


def _bump(exponent: Expr, variables: Variables) -> tuple[list[Affine], Expr] | None:
    """Forms y_i and an affine rest, with exponent = rest - sum_i y_i^2/2, if the signs show there are any."""
    forms, rest = [], S.Zero
    for summand in sympy.Add.make_args(exponent):
        scale, varying = summand.as_independent(*variables, as_Add=False)
        base, power = varying.as_base_exp()
        form = affine(base, variables) if power == 2 else None
        if form is not None and _is_bump(scale):
            forms.append(form.times(sympy.sqrt(-2 * scale)))
        elif affine(summand, variables) is not None:
            rest += summand
        else:
            return None
    return forms, rest


def _is_bump(scale: Expr) -> bool:
    """Whether `scale` is negative for positive parameters. For others, its root fails as not real."""
    return bool(sympy.posify(scale)[0].is_negative)


def _integrated(cell: Cell, product: _Product, variables: Variables) -> Iterator[tuple[Expr, Term]]:
    """A product with a weight: an integral along the weight's direction, of a closed form across it."""
    tilts = [form.direction for gate, form in product.gates if gate == "exp"]
    directions = _directions(product.weight, variables) | set(tilts) or _directions(product.smooth, variables)
    axis = Affine(next(iter(directions)))
    factors = sympy.Mul.make_args(product.smooth)
    along, across = sympy.sift(factors, lambda f: _directions(f, variables) == {axis.slopes}, binary=True)
    rest = _Product.of(product.coefficient * product.polynomial * sympy.Mul(*across), variables)
    edges, others = sympy.sift(ordered(cell), lambda form: form.direction == axis.slopes, binary=True)
    parts = independent_cells(frozenset(others))
    if not rest.is_closed(cell) or any(len(independent([axis, *steps])) <= len(steps) for steps in parts):
        if product.weight == 1 and not tilts:
            raise ProtodynError(_TOO_MANY_STEPS)
        raise ProtodynError(
            "cannot average this rule: beyond polynomials, steps, Phi, erf and Gaussian bumps, a product may "
            "hold functions of only one field or difference of distances, and this needs more"
        )
    weight = with_forms(sympy.Mul(*along), variables, lambda form: in_basis(form, [axis]).of([z(0)]))
    lows = [-edge.offset for edge in edges if edge.lead > 0]
    highs = [edge.offset for edge in edges if edge.lead < 0]
    bounds = (reduce(Larger, lows) if lows else -S.Infinity, reduce(Smaller, highs) if highs else S.Infinity)
    require_average(weight, z(0), bounds)
    weight = _real_to_the_ends(weight, lows, highs)

    constants: dict[Expr, Symbol] = {}
    weight, low, high = (_abstracted(each, constants) for each in (weight, *bounds))
    for steps, scale in parts.items():
        for coefficient, (shape, forms, _) in rest.terms(scale, ordered(steps), variables, axis):
            shape = Shape(shape.gates, (0, *shape.powers[1:]), weight * z(0) ** shape.powers[0], (low, high))
            yield coefficient, Term(shape, forms, tuple(constants))


def _real_to_the_ends(weight: Expr, lows: list[Expr], highs: list[Expr]) -> Expr:
    """sqrt(z - end) as sqrt|z - end|, and a logarithm too, since rounding can take z past its end."""
    roots = [power for power in weight.atoms(sympy.Pow) if not power.exp.is_integer]
    safe = {}
    for outer in (*roots, *weight.atoms(sympy.log)):
        inner, *others = outer.args
        form = affine(inner, (z(0),))
        for side, end in [(1, low) for low in lows] + [(-1, high) for high in highs]:
            if form is not None and form.lead != 0 and sympy.cancel(form.of([end])) == 0:
                safe[outer] = outer.func(side * form.lead * sympy.Abs(z(0) - end), *others)
    return weight.xreplace(safe)


def _abstracted(expression: Expr, constants: dict[Expr, Symbol]) -> Expr:
    """The expression with a symbol for each part that holds parameters or overlaps but no z."""
    if expression.is_number or expression == z(0):
        return expression
    if not expression.has(z(0)):
        return constants.setdefault(expression, constant(len(constants)))
    return expression.func(*(_abstracted(part, constants) for part in expression.args))
