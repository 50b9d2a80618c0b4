"""Print sympy expressions as Python. Every symbol is renamed, so no user's text becomes code."""

import math
from collections.abc import Mapping
from typing import Any

import sympy
from sympy import Expr, S, Symbol
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from protodyn.theory.functions import GaussianIntegral, Phi, phi, t

bell, tail, side, inverse_root = (
    sympy.Function(name, real=True) for name in ("bell", "tail", "side", "inverse_root")
)


class _Printer(StrPrinter):  # type: ignore[misc]
    """Functions keep their names, which a namespace then defines."""

    def __init__(self, names: Mapping[Symbol, str], exact: bool) -> None:
        super().__init__({"order": "none"})
        self.names, self.exact = names, exact

    def _print(self, expression: Any, **settings: Any) -> str:
        if isinstance(expression, Symbol):
            return "t" if expression == t else self.names[expression]
        if expression in (S.Infinity, S.NegativeInfinity):
            return "inf" if expression > 0 else "-inf"
        if self.exact and expression.is_Rational:
            return str(expression) if expression.is_Integer else f"(mpf({expression.p})/{expression.q})"
        if not self.exact and expression.is_number:
            value = expression.evalf(20)
            return repr(float(value) if value.is_extended_real else math.nan)
        return str(super()._print(expression, **settings))

    def _print_Exp1(self, _: Expr) -> str:
        return "exp(1)"

    def _print_Mul(self, product: Expr) -> str:
        number, rest = sympy.sift(product.args, lambda factor: bool(factor.is_number), binary=True)
        scale = sympy.Mul(*number)
        factors = [self.parenthesize(factor, PRECEDENCE["Mul"], strict=True) for factor in rest]
        size = -scale if scale.could_extract_minus_sign() else scale
        front = [self.parenthesize(each, PRECEDENCE["Mul"]) for each in sympy.Mul.make_args(size)]
        front = [] if size == 1 and rest else front if self.exact else [self._print(size)]
        return ("" if size == scale else "-") + "*".join(front + factors)

    def _print_Pow(self, power: Expr, rational: bool = False) -> str:
        base, exponent = self._print(power.base), power.exp
        if not (2 * exponent).is_Integer:
            return f"power({base}, {self._print(exponent)})"
        # Reciprocals and roots are spelt alike in every power, so that the compiler computes each once.
        unit = f"({base})" if exponent.is_Integer else f"sqrt({base})"
        unit = f"({'mpf(1)' if self.exact else 1}/{unit})" if exponent < 0 else unit
        return unit if abs(exponent.p) == 1 else f"{unit}**{abs(exponent.p)}"

    def _print_GaussianIntegral(self, integral: GaussianIntegral) -> str:
        integrand, lower, upper = map(self._print, integral.args)
        marks = "".join(f"({self._print(a)}, {self._print(b)}), " for a, b in features(integral.args[0]))
        return f"GaussianIntegral(lambda t: {integrand}, {lower}, {upper}, ({marks}))"


def code(expression: Expr, names: Mapping[Symbol, str], exact: bool = False) -> str:
    """The expression as Python. With `exact`, numbers are left to mpmath and not rounded to doubles."""
    return _Printer(names, exact)._print(sympy.sympify(expression, strict=True))


def for_kernel(expression: Expr) -> Expr:
    """In the terms of `special`: Phi(x), Phi(-x) and phi(x) share a `bell`, and powers share a root."""

    def distribution(x: Expr) -> Expr:
        sign, size = _signed(x)
        return side(sign, size, tail(size, bell(size)))

    height = sympy.Float(1 / math.sqrt(2 * math.pi), 17)
    expression = expression.replace(Phi, distribution).replace(phi, lambda x: height * bell(_signed(x)[1]))
    return expression.replace(_is_inverse_root, lambda e: inverse_root(e.base) ** (-2 * e.exp))


def _is_inverse_root(part: Expr) -> bool:
    return bool(
        part.is_Pow and part.exp.is_Rational and part.exp.q == 2 and part.exp < 0 and part.free_symbols
    )


def _signed(x: Expr) -> tuple[int, Expr]:
    """A sign, and the one form that x and -x share."""
    flipped = [f.could_extract_minus_sign() for f in sympy.Mul.make_args(x)]
    factors = (-f if flip else f for f, flip in zip(sympy.Mul.make_args(x), flipped, strict=True))
    return (-1) ** sum(flipped), sympy.Mul(*factors)


def shared(expressions: list[Expr]) -> tuple[dict[Symbol, Expr], list[Expr]]:
    """A name for each subexpression that recurs, and the expressions in terms of those names."""
    steps, reduced = sympy.cse(expressions, sympy.numbered_symbols(cls=sympy.Dummy), order="none")
    return dict(steps), reduced


def straight_line(outputs: Mapping[str, Expr], names: Mapping[Symbol, str], prefix: str = "s") -> list[str]:
    """Assignments of the outputs for a numba kernel, with each shared subexpression computed once."""
    steps, reduced = shared([for_kernel(sympy.sympify(each, strict=True)) for each in outputs.values()])
    known = {**names, **{symbol: f"{prefix}{i}" for i, symbol in enumerate(steps)}}
    targets, values = [*map(known.get, steps), *outputs], [*steps.values(), *reduced]
    return [f"{target} = {code(value, known)}" for target, value in zip(targets, values, strict=True)]


def features(integrand: Expr) -> list[tuple[Expr, Expr]]:
    """(a, b) for each a t + b that a function is applied to: it may change sharply where that is near 0."""
    found: list[tuple[Expr, Expr]] = []

    def visit(part: Expr, inside: bool) -> None:
        if not part.has(t):
            return
        scale, varying = part.as_independent(t, as_Add=False)
        base, power = varying.as_base_exp()
        if power.is_Rational and base.is_polynomial(t) and not base.diff(t).has(t):
            if inside or not (power.is_Integer and power > 0):
                size = sympy.Abs(scale) ** (1 / power) if inside else S.One
                found.append((size * base.diff(t), size * base.xreplace({t: S.Zero})))
            return
        for argument in part.args:
            visit(argument, inside or not (part.is_Add or part.is_Mul))

    visit(integrand, inside=False)
    return list(dict.fromkeys(found))
