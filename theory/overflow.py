"""Rewrite the usual soft steps and losses in forms that hold for any argument."""

import sympy
from sympy import Expr

from protodyn.theory.functions import softplus


def without_overflow(expression: Expr) -> Expr:
    """The same function, without a quotient or a logarithm of exponentials that may overflow."""
    if not expression.has(sympy.exp, sympy.cosh):
        return expression
    expression = expression.replace(lambda e: isinstance(e, sympy.log), _softened)
    return expression.replace(lambda e: e.is_Mul, _divided)


def _softened(logarithm: Expr) -> Expr:
    """The logarithm of cosh(x), or of a power of 1 + exp(x)."""
    inner = logarithm.args[0]
    if isinstance(inner, sympy.cosh):
        return softplus(2 * inner.args[0]) - inner.args[0] - sympy.log(2)
    base, power = inner.as_base_exp()
    return power * softplus((base - 1).args[0]) if isinstance(base - 1, sympy.exp) else logarithm


def _is_positive(total: Expr) -> bool:
    """sympy doubts that exp(x/a) is positive, as a may be zero."""
    return bool(total.replace(sympy.exp, lambda _: sympy.Dummy(positive=True)).is_positive)


def _divided(product: Expr) -> Expr:
    """exp(x)/(1 + exp(x)) as 1/(exp(-x) + 1), term by term for a sum above the line."""
    factors = product.args
    totals = [f.base for f in factors if f.is_Pow and f.exp.is_negative and f.base.is_Add]
    rivals = {total: [rival.args[0] for rival in total.atoms(sympy.exp)] for total in totals}
    sums = [f for f in factors if f.is_Add and f.has(sympy.exp)]
    # A positive divisor has no zero for the sum to cancel, and one sum cannot multiply out to many terms.
    if len(sums) == 1 and any(rivals.values()) and all(map(_is_positive, totals)):
        others = product / sums[0]
        return sympy.Add(*(_divided(x) if (x := term * others).is_Mul else x for term in sums[0].args))
    exponent = sympy.Add(*(factor.args[0] for factor in factors if isinstance(factor, sympy.exp)))
    rest = sympy.Mul(*(factor for factor in factors if not isinstance(factor, sympy.exp)))
    for total in totals:
        ratios = (sympy.cancel(exponent / rival) for rival in rivals[total])
        if any(ratio.is_number and ratio > 0 for ratio in ratios):
            terms = (sympy.powsimp(term * sympy.exp(-exponent)) for term in total.args)
            return rest * total / sympy.Add(*terms)
    return product
