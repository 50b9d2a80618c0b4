"""Refuse a weight whose Gaussian average does not exist."""

from itertools import pairwise

import sympy
from sympy import Expr, Float, Symbol

from protodyn import ProtodynError

_EXPONENTIALS = (sympy.exp, sympy.cosh, sympy.sinh)
_GRID = sorted({0.0, *(sign * 1.37 ** (k - 12) for k in range(27) for sign in (1, -1))})


def require_average(weight: Expr, z: Symbol, bounds: tuple[Expr, Expr]) -> None:
    """Refuse a pole, a value that is not real, or growth like exp(z^2), if it is there for all parameters.

    Parameters for which only some values fail are caught when the integral is computed.
    """
    weight = weight.replace(
        lambda e: e.is_Pow and e.exp.has(z) and e.base.is_positive,
        lambda e: sympy.exp(e.exp * sympy.log(e.base), evaluate=False),
    )
    for outer in weight.atoms(*_EXPONENTIALS):
        if any(inner.args[0].has(*_EXPONENTIALS) for inner in outer.args[0].atoms(*_EXPONENTIALS)):
            raise ProtodynError("this rule nests exponentials past the limit of two levels")
    names = sorted(sympy.Tuple(weight, *bounds).free_symbols - {z}, key=str)
    faults = []
    for sizes in ((1.1, 0.9), (5.3, 0.21), (0.19, 4.7)):
        values = {name: Float(sizes[k % 2] * (1 + k / 7), 40) for k, name in enumerate(names)}
        low, high = (end.xreplace(values).evalf(40) for end in bounds)
        if low.is_comparable and high.is_comparable and low < high:
            faults.append(_fault(weight.xreplace(values), z, low, high))
            if not faults[-1]:
                return
    if faults:
        raise ProtodynError(f"the average of this rule does not exist: {faults[0]}")


def _fault(weight: Expr, z: Symbol, low: Expr, high: Expr) -> str:
    def at(expression: Expr, x: Expr) -> Expr:
        return expression.xreplace({z: Float(x, 40)}).evalf(40)

    for factor in (f for term in sympy.Add.make_args(weight) for f in sympy.Mul.make_args(term)):
        base, power = factor.as_base_exp()
        if isinstance(factor, _EXPONENTIALS) or (isinstance(base, _EXPONENTIALS) and power.is_positive):
            exponent = factor.args[0] if isinstance(factor, sympy.exp) else abs(base.args[0])
            far = [at(exponent, sympy.sign(end) * 1e6) for end in (low, high) if end.is_infinite]
            if any(value.is_real and value > 1e9 for value in far):
                return "it grows too fast for a Gaussian to hold it; use a bounded function"

    if any(p.exp.has(z) and p.base.is_nonpositive for p in weight.atoms(sympy.Pow)):
        return "it raises zero or a negative number to a varying power; use a positive base"
    bases = [p.base for p in weight.atoms(sympy.Pow) if not (p.exp.is_Integer and p.exp > 0)]
    bases += [logarithm.args[0] for logarithm in weight.atoms(sympy.log)]
    nudge = Float("1e-24", 40)
    ends = [end + sign * nudge for sign, end in ((1, low), (-1, high)) if end.is_finite]
    grid = sorted([*ends, *(Float(x, 40) + nudge for x in _GRID if low < x < high)])
    for base in (base for base in bases if base.has(z) and not base.is_positive):
        points = list(grid)
        for (a, left), (b, right) in pairwise((x, at(base, x)) for x in grid):
            if left.is_real and right.is_real and left * right < 0:
                for _ in range(70):
                    a, b = ((a + b) / 2, b) if at(base, (a + b) / 2) * left > 0 else (a, (a + b) / 2)
                points.append(a)
        for x in points:
            value = at(weight, x)
            if not value.is_extended_real and value is not sympy.zoo:
                return "it takes a root or a logarithm of something that can be negative; use abs or a step"
            # The eta^2 term averages the square, which rules out even 1/sqrt|z|.
            if abs(at(base, x)) < 1e-15 and abs(value) > 1e9:
                return "it divides by something that can be zero; add a constant, as in 1/(1 + u^2)"
    return ""
