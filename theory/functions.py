"""The functions that rules are written in and that their averages reduce to.

Each is a class of its own because sympy's near equivalents mislead: Heaviside(0) is 1/2, erfc(-x) is
rewritten as 2 - erfc(x), which rounds Phi(-9) to zero, and Max tries to order its arguments.
"""

from typing import Any

import mpmath
import sympy
from sympy import Expr, Function, S


class _Real(Function):  # type: ignore[misc]
    """A real function with a LaTeX name."""

    is_real = True
    tex: str

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        arguments = ", ".join(printer._print(argument) for argument in self.args)
        power = f"^{{{exp}}}" if exp else ""
        return rf"{self.tex}{power}\!\left({arguments}\right)"


class Theta(_Real):
    """1 above zero, else 0."""

    tex = r"\Theta"
    is_nonnegative = True

    @classmethod
    def eval(cls, x: Expr) -> Expr | None:
        if x.is_extended_positive:
            return S.One
        return S.Zero if x.is_extended_nonpositive else None

    def _eval_power(self, exponent: Expr) -> Expr | None:
        return self if exponent.is_positive else None

    def fdiff(self, argindex: int = 1) -> Expr:
        """Zero, which holds away from the step. Averages treat the step itself by Stein's lemma."""
        return S.Zero


class Larger(_Real):
    """max(a, b)."""

    tex = r"\max"

    @classmethod
    def eval(cls, a: Expr, b: Expr) -> Expr | None:
        return a if (a - b).is_extended_nonnegative else b if (a - b).is_extended_nonpositive else None

    def fdiff(self, argindex: int = 1) -> Expr:
        first = Theta(self.args[0] - self.args[1])
        return first if argindex == 1 else 1 - first


class Smaller(_Real):
    """min(a, b)."""

    tex = r"\min"

    @classmethod
    def eval(cls, a: Expr, b: Expr) -> Expr | None:
        return b if (a - b).is_extended_nonnegative else a if (a - b).is_extended_nonpositive else None

    def fdiff(self, argindex: int = 1) -> Expr:
        second = Theta(self.args[0] - self.args[1])
        return 1 - second if argindex == 1 else second


KINKS = (Theta, Larger, Smaller, sympy.Abs, sympy.sign, sympy.floor)
"""The functions that are smooth only piece by piece."""


class Phi(_Real):
    """The standard normal distribution function."""

    tex = r"\Phi"
    is_positive = True

    @classmethod
    def eval(cls, x: Expr) -> Expr | None:
        return {S.Zero: S.Half, S.Infinity: S.One, S.NegativeInfinity: S.Zero}.get(x)

    def fdiff(self, argindex: int = 1) -> Expr:
        return phi(self.args[0])

    def _eval_mpmath(self) -> Any:
        return mpmath.ncdf, self.args


class phi(_Real):
    """The standard normal density."""

    tex = r"\varphi"
    is_positive = True

    @classmethod
    def eval(cls, x: Expr) -> Expr | None:
        if x is S.Zero:
            return 1 / sympy.sqrt(2 * sympy.pi)
        return cls(-x) if x.could_extract_minus_sign() else None

    def fdiff(self, argindex: int = 1) -> Expr:
        return -self.args[0] * self

    def _eval_mpmath(self) -> Any:
        return mpmath.npdf, self.args


class softplus(_Real):
    """log(1 + exp(x)), which as written overflows for large x."""

    tex = r"\operatorname{softplus}"
    is_positive = True

    def fdiff(self, argindex: int = 1) -> Expr:
        return 1 / (1 + sympy.exp(-self.args[0]))

    def _eval_mpmath(self) -> Any:
        return (lambda x: mpmath.log1p(mpmath.exp(x))), self.args


class _Orthant(_Real):
    is_number = False  # sympy cannot evaluate it; generated code does


class orthant2(_Orthant):
    """P(x_1 < h_1, x_2 < h_2) for standard normals; the arguments are h_1, h_2, r_12."""

    tex = r"\Phi_2"


class orthant3(_Orthant):
    """As `orthant2`; the arguments are h_1..h_3, r_12, r_13, r_23."""

    tex = r"\Phi_3"


class orthant4(_Orthant):
    """As `orthant2`; the arguments are h_1..h_4, r_12, r_13, r_14, r_23, r_24, r_34."""

    tex = r"\Phi_4"


t = sympy.Symbol("t_", real=True)
"""The variable of every `GaussianIntegral`. No parameter's name may end in an underscore."""


class GaussianIntegral(_Real):
    """The integral of phi(t) g(t) from `lower` to `upper`, or 0 if upper < lower.

    The arguments are g(t), lower and upper.
    """

    is_number = False  # even where g is constant; generated code evaluates it

    @classmethod
    def eval(cls, integrand: Expr, lower: Expr, upper: Expr) -> Expr | None:
        return S.Zero if integrand is S.Zero else None

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return set().union(*(argument.free_symbols for argument in self.args)) - {t}

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        integrand, lower, upper = self.args
        whole = (lower, upper) == (-S.Infinity, S.Infinity)
        limits = "" if whole else f"_{{{printer._print(lower)}}}^{{{printer._print(upper)}}}"
        return rf"\int{limits}\! Dt\, {printer.parenthesize(integrand, 50, strict=True)}"

    def _eval_evalf(self, prec: int) -> Expr | None:
        integrand, lower, upper = self.args
        if self.free_symbols:
            return None
        return sympy.Integral(phi(t) * integrand, (t, lower, Larger(lower, upper)))._eval_evalf(prec)
