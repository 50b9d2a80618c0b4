"""Split a function of Gaussian variables at its steps, into cells on which it is smooth."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import sympy
from sympy import Expr, S, Symbol

from protodyn import ProtodynError
from protodyn.derivations.cells import Cell, pruned
from protodyn.derivations.forms import Affine, affine, degree, forms_in, in_basis, with_forms
from protodyn.theory.functions import KINKS, Larger, Phi, Smaller, Theta, phi, softplus
from protodyn.theory.sizes import require_few_symbols

MAX_PIECES = 400
_MAX_EDGE_DEGREE = 8  # of a polynomial that is worth factoring

# Increasing functions: their inverse, and the ends and a middle of their range.
_INVERSES: Mapping[Any, tuple[Callable[[Expr], Expr], Expr, Expr, Expr]] = {
    sympy.exp: (sympy.log, S.Zero, S.Infinity, S.One),
    sympy.log: (sympy.exp, -S.Infinity, S.Infinity, S.Zero),
    softplus: (lambda y: y + sympy.log(1 - sympy.exp(-y)), S.Zero, S.Infinity, S.One),
    sympy.tanh: (lambda y: sympy.log((1 + y) / (1 - y)) / 2, -S.One, S.One, S.Zero),
    sympy.atan: (lambda y: sympy.sin(y) / sympy.cos(y), -S.Pi / 2, S.Pi / 2, S.Zero),
    sympy.sinh: (lambda y: sympy.log(y + sympy.sqrt(y**2 + 1)), -S.Infinity, S.Infinity, S.Zero),
}


def pieces(function: Expr, variables: tuple[Symbol, ...]) -> list[tuple[Cell, Expr]]:
    """Cells, each with a smooth function on it, that sum to the function."""
    budget = iter(range(8 * MAX_PIECES))

    def split(part: Expr, cell: Cell | None, signs: Mapping[Expr, int]) -> list[tuple[Cell, Expr]]:
        if cell is None or part == 0:
            return []
        if next(budget, None) is None:
            raise ProtodynError(
                f"this rule's steps make more than the limit of {MAX_PIECES} cases; use fewer"
            )
        require_few_symbols([part])
        if part.has(S.ComplexInfinity, S.NaN):
            raise ProtodynError(
                "the average of this rule does not exist: on one side of a step it divides by zero, or takes "
                "the logarithm of zero; add a constant, as in log(1 + max(u, 0))"
            )
        kink = _innermost(part, variables)
        if kink is None:
            return [(cell, part)]
        edge, above, below = _sides(kink)
        form = affine(edge, variables)
        if form is not None and not form.lead.is_number and _is_piecewise_polynomial(part, variables):
            # One case for each sign of the slope, so that an outer kink sees a plain edge.
            size, slope = form.lead.as_content_primitive()
            flip = -1 if slope.could_extract_minus_sign() else 1
            slope, found = flip * slope, []
            vanishes, sign = _vanishing(slope)
            unit = Affine(form.direction, flip * form.offset / size / (slope + vanishes)).of(variables)
            weights = (
                {signs[slope]: S.One} if slope in signs else {1: Theta(sign), -1: Theta(-sign), 0: vanishes}
            )
            for s, weight in weights.items():
                value = below + (above - below) * Theta(s * flip * unit) if s else _flat(kink, form.offset)
                inner = split(part.xreplace({kink: value}), cell, {**signs, slope: s}) if weight != 0 else []
                found += [(region, weight * smooth) for region, smooth in inner]
            return found
        if form is None or not form.lead.is_number or form.lead == 0:
            step = _plain_step(edge, variables)
            on_edge = kink.func(0) if kink.func in (Theta, sympy.sign) else below
            value = on_edge + (above - on_edge) * step
            if below != on_edge:
                value += (below - on_edge) * _plain_step(-edge, variables)
            return split(part.xreplace({kink: value}), cell, signs)
        form = form.times(1 / abs(form.lead))
        sides = pruned(cell | {form}), pruned(cell | {form.times(-1)})
        upper = split(_on_side(part, form, variables), sides[0], signs)
        lower = split(_on_side(part, form.times(-1), variables), sides[1], signs)
        if len(upper) == 1 and (upper, lower) == tuple([(side, upper[0][1])] for side in sides):
            return [(cell, upper[0][1])]
        return upper + lower

    return split(function, frozenset(), {})


def _is_piecewise_polynomial(expression: Expr, variables: tuple[Symbol, ...]) -> bool:
    """If so, a case stays finite for parameters that it does not hold for, so zero times it is zero."""
    if expression.is_Add or expression.is_Mul or isinstance(expression, KINKS):
        return all(_is_piecewise_polynomial(part, variables) for part in expression.args)
    if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
        return _is_piecewise_polynomial(expression.base, variables)
    return expression in variables or not expression.has(*variables)


def _flat(kink: Expr, edge: Expr) -> Expr:
    """The kink where what it tests is the constant `edge`."""
    _, above, below = _sides(kink)
    return kink.func(edge) if len(kink.args) == 1 else below + (above - below) * Theta(edge)


def _innermost(expression: Expr, variables: tuple[Symbol, ...]) -> Expr | None:
    nodes = sympy.postorder_traversal(expression)
    return next((node for node in nodes if isinstance(node, KINKS) and node.has(*variables)), None)


def _sides(kink: Expr) -> tuple[Expr, Expr, Expr]:
    """What the kink tests, and its values where that is positive and negative."""
    a, b = kink.args[0], kink.args[-1]
    if isinstance(kink, sympy.floor):
        raise ProtodynError("floor and % of a field have infinitely many steps; write them out with Theta")
    return {
        Theta: (a, S.One, S.Zero),
        sympy.sign: (a, S.One, -S.One),
        sympy.Abs: (a, a, -a),
        Larger: (a - b, a, b),
        Smaller: (a - b, b, a),
    }[kink.func]


def _on_side(expression: Expr, form: Affine, variables: tuple[Symbol, ...]) -> Expr:
    """The expression where `form` is positive, with every kink on that form resolved."""
    values = {}
    for kink in expression.atoms(*KINKS[:-1]):
        edge, above, below = _sides(kink)
        other = affine(edge, variables)
        if other is not None and other.lead.is_number and other.lead != 0:
            other = other.times(1 / abs(other.lead))
            if form in (other, other.times(-1)):
                values[kink] = above if form == other else below
    return expression.xreplace(values)


@cache
def _plain_step(edge: Expr, variables: tuple[Symbol, ...]) -> Expr:
    """Theta(edge), in steps of simpler arguments, on the way to affine ones with a numerical first slope."""

    def step(inner: Expr) -> Expr:
        plain = affine(inner, variables)
        done = not inner.has(*variables) or (plain and plain.lead.is_number and plain.lead != 0)
        return (
            Theta(inner)
            if done or _innermost(inner, variables) is not None
            else _plain_step(inner, variables)
        )

    if edge.is_positive or edge.is_negative:
        return Theta(edge)
    form = affine(edge, variables)
    if form is not None:
        if form.lead == 0:
            return Theta(form.offset)
        return _by_sign(form.lead, form.offset, lambda c: Affine(form.direction, c).of(variables), step)
    constant, varying = edge.as_independent(*variables, as_Add=True)
    scale, varying = varying.as_independent(*variables, as_Add=False)
    if scale not in (1, -1):
        return _by_sign(scale, constant, lambda c: varying + c, step)
    if constant == 0 and varying.is_Mul:
        first, rest = varying.as_two_terms()
        return step(scale * first) * step(rest) + step(-scale * first) * step(-rest)
    # Below a level is not at or above it. The tie counts where a parameter of zero makes the function flat.
    test = step if scale == 1 else lambda inner: 1 - step(-inner)
    if (inverted := _above(varying, -constant * scale, test)) is not None:
        return inverted if scale == 1 else 1 - inverted
    small = edge.is_polynomial(*variables) and degree(edge, variables) <= _MAX_EDGE_DEGREE
    if small and (factored := _factored(edge, variables)) is not None:
        scale, product = factored.as_independent(*variables, as_Add=False)
        return step(scale) * step(product) + step(-scale) * step(-product)
    raise ProtodynError(
        "cannot average this rule: it has a step, abs, min or max whose edge cannot be solved for; "
        "write the edge as a threshold, such as Theta(delta - abs(u))"
    )


def _vanishing(scale: Expr) -> tuple[Expr, Expr]:
    """1 where the scale is zero, to add before dividing by it, and a plain expression of the scale's sign."""
    # A scale such as 1/width cannot vanish.
    vanishes = S.Zero if sympy.numer(scale).is_nonzero else 1 - Theta(scale) - Theta(-scale)
    return vanishes, 1 / scale if sympy.numer(scale).is_number else scale


def _by_sign(scale: Expr, constant: Expr, unit: Callable[[Expr], Expr], step: Callable[[Expr], Expr]) -> Expr:
    """Theta(scale x + constant), where unit(c) is x + c."""
    vanishes, sign = _vanishing(scale)
    edge = unit(constant / (scale + vanishes))
    sloping = sum(Theta(s * sign) * step(s * edge) for s in (1, -1) if Theta(s * sign) != 0)
    return sloping + vanishes * Theta(constant)


def _above(function: Expr, level: Expr, step: Callable[[Expr], Expr]) -> Expr | None:
    """step(function - level), by inverting the outermost operation if that can be done."""
    x = function.args[0]
    if function.is_Pow and function.exp.is_Rational:
        power = function.exp
        if power < 0:
            # 1/y > level if y (1 - level y) > 0.
            y = x**-power
            return step(y) * step(1 - level * y) + step(-y) * step(level * y - 1)
        root = sympy.Abs(level) ** (1 / power)
        if power.is_odd:
            return step(x - sympy.sign(level) * root)
        beyond = step(x - root) + (step(-x - root) if power.is_even else 0)
        return step(-level) + (1 - step(-level)) * beyond
    if isinstance(function, phi):
        return step(sympy.exp(-(x**2) / 2, evaluate=False) - sympy.sqrt(2 * S.Pi) * level)
    if (function.func, level) in ((Phi, S.Half), (sympy.erf, S.Zero)):
        return step(x)
    if function.func not in _INVERSES:
        return None
    inverse, low, high, middle = _INVERSES[function.func]
    past_low = Theta(level - low) if low.is_finite else S.One
    inside = past_low * (Theta(high - level) if high.is_finite else S.One)
    return 1 - past_low + inside * step(x - inverse(inside * level + (1 - inside) * middle))


def _factored(edge: Expr, variables: tuple[Symbol, ...]) -> Expr | None:
    """The polynomial's factors. A quadratic in a single form z that has none becomes a (z - centre)^2 + c."""
    directions = {form.direction for form in forms_in(edge, variables)}
    axis, z = Affine(next(iter(directions))), sympy.Dummy(real=True)
    if len(directions) > 1:
        factored = sympy.factor(edge)
    else:
        factored = sympy.factor(with_forms(edge, variables, lambda form: in_basis(form, [axis]).of([z])))
    if not factored.as_independent(*variables, z, as_Add=False)[1].is_Add:
        return factored.xreplace({z: axis.of(variables)})
    if sympy.degree(factored, z) != 2:
        return None
    a, b, c = sympy.Poly(factored, z).all_coeffs()
    return a * (axis.of(variables) + b / (2 * a)) ** 2 + c - b**2 / (4 * a)
