"""Print one expression, as LaTeX or as plain text, with terms and factors in a physicist's order."""

import re
from collections import Counter
from typing import Any

import sympy
from sympy import Expr, S, Symbol
from sympy.printing.latex import LatexPrinter, greek_letters_set
from sympy.printing.str import StrPrinter

from protodyn.derivations.latex_sheet import Names, Sheet
from protodyn.theory.functions import t
from protodyn.theory.language import alpha, eta, parameter

_GREEK = {name: "\\" + name for name in greek_letters_set - {"omicron"}} | {"lam": r"\lambda"}
_GREEK |= {name: "\\" + name for name in "Gamma Delta Lambda Xi Pi Sigma Psi Omega varepsilon".split()}  # noqa: SIM905
# A parameter that would look like part of the fixed notation is set in typewriter type.
_FIXED = frozenset({"R", "Q", "T", "B", "N", "d", "h", "b", "e", "phi", "alpha"})
_TEXT_NAMES = {"Larger": "max", "Smaller": "min", "Abs": "abs", "asin": "arcsin", "acos": "arccos"}
_TEXT_NAMES |= {f"orthant{n}": f"Phi_{n}" for n in (2, 3, 4)}
_TEXT_FORMS = (
    (r"\\tilde\{(\\?\w+)\}", r"\1~"),
    (r"\\langle\s*", "<"),
    (r"\s*\\rangle", ">"),
    (r"\\partial\s*", "d"),
    (r"\\(mathrm|operatorname)", ""),
    (r"\\varphi", "phi"),
    (r"\\to\b", "->"),
    (r"\s*\\cdot\s*", "."),
    (r"\\,", " "),
    (r"\\ ", "_"),
    (r"[\\{}$]", ""),
)


def untexed(text: str) -> str:
    """A name or a note without its LaTeX."""
    for pattern, replacement in _TEXT_FORMS:
        text = re.sub(pattern, replacement, text)
    return text


def _parameter_tex(name: str) -> str:
    match = re.fullmatch(r"([A-Za-z]+)(?:_([A-Za-z0-9]+)|(\d+))?", name)
    if not match or (len(match[1]) > 1 and match[1] not in _GREEK):
        return _verbatim("mathrm", name)
    if match[1] in _FIXED:
        return _verbatim("mathtt", name)
    index = match[2] or match[3] or ""
    index = {"plus": "+", "minus": "-"}.get(index) or _GREEK.get(index, index)
    if index.isalpha() and len(index) > 1:
        index = _verbatim("mathrm", index)
    return _GREEK.get(match[1], match[1]) + (f"_{{{index}}}" if index else "")


def _verbatim(font: str, name: str) -> str:
    return f"\\{font}{{" + name.replace("_", r"\_") + "}"


class Notation:
    """What the two printers share: the order of terms and factors, and how they are joined."""

    times: str
    doprint: Any

    def _learn(self, sheet: Sheet) -> None:
        self.parameters = {*sheet.parameters, eta, parameter("p_minus")}
        self.state = set(sheet.process.space.order_parameters)
        self.variable = Names(sheet.process, sheet.parameters).letter("t")
        self._sums: dict[Expr, str] = {}  # a rule with steps of parameters repeats a few sums many times

    def terms(self, total: Expr) -> list[tuple[str, Expr]]:
        """The signs and the terms, by powers of eta, with a positive one first if that keeps the order."""

        def power(term: Expr) -> float:
            exponent = term.as_powers_dict().get(eta, S.Zero)
            return float(exponent) if exponent.is_Integer and exponent > 0 else float("inf")

        ordered = sorted(total.as_ordered_terms(), key=lambda x: (power(x), not x.is_number, self._weight(x)))
        signed = [("-", -x) if x.as_coeff_Mul()[0] < 0 else ("+", x) for x in ordered]
        leaders = [i for i, x in enumerate(ordered) if signed[i][0] == "+" and power(x) == power(ordered[0])]
        first = leaders[0] if leaders else 0
        return [signed[first], *signed[:first], *signed[first + 1 :]]

    def _weight(self, term: Expr) -> tuple[bool, bool]:
        """Terms of the class - come after those of +, and terms with brackets after those without."""
        factors = sympy.Mul.make_args(term)
        return parameter("p_minus") in factors, max(map(self._rank, factors)) == 5

    def _rank(self, factor: Expr) -> int:
        base = factor.base if factor.is_Pow else factor
        if factor.is_number:
            return -2 if factor.is_Rational else -1
        if base.is_Symbol:
            if base in self.parameters:
                return 0 if base == eta else 1
            return 3 if base in self.state or "mathrm" in base.name else 2
        return 5 if base.is_Add else 6 if base.func.__name__ in ("GaussianIntegral", "Over") else 4

    def factors(self, product: Expr) -> tuple[list[Expr], list[Expr]]:
        """The factors above the line and below it, with the square roots of each under one sign."""
        number, rest = product.as_coeff_Mul(rational=True)
        sides: tuple[list[Expr], list[Expr]] = ([S(number.p)], [S(number.q)])
        for factor in rest.as_ordered_factors():
            inverse = factor.is_Pow and factor.exp.as_coeff_Mul()[0] < 0
            sides[bool(inverse)].append(sympy.Pow(factor.base, -factor.exp) if inverse else factor)

        def arranged(side: list[Expr]) -> list[Expr]:
            roots, others = sympy.sift(side, lambda x: bool(x.is_Pow and x.exp is S.Half), binary=True)
            if roots:
                under = sympy.Mul(*(root.base for root in roots), evaluate=False)
                others.append(sympy.Pow(under, S.Half, evaluate=False))
            return sorted((x for x in others if x != 1), key=self._rank)

        return arranged(sides[0]), arranged(sides[1])

    def product(self, factors: list[Expr]) -> str:
        return self.times.join(self.enclosed(x) if x.is_Add else self.doprint(x) for x in factors) or "1"

    def enclosed(self, expression: Expr) -> str:
        raise NotImplementedError

    def fraction(self, above: list[Expr], below: list[Expr]) -> str:
        raise NotImplementedError

    def _print_Add(self, total: Expr, order: object = None) -> str:
        if total not in self._sums:
            parts = (f"{sign} {self.product([term])}" for sign, term in self.terms(total))
            self._sums[total] = re.sub(r"^\+ |(?<=^-) ", "", " ".join(parts))
        return self._sums[total]

    def _print_Mul(self, product: Expr) -> str:
        if product.as_coeff_Mul()[0] < 0:
            return "-" + self.product([-product])
        above, below = self.factors(product)
        return self.fraction(above, below) if below else self.product(above)


class Tex(Notation, LatexPrinter):  # type: ignore[misc]
    times = r"\,"

    def __init__(self, sheet: Sheet) -> None:
        super().__init__({"inv_trig_style": "full", "ln_notation": True})
        self._learn(sheet)
        names = {x: _parameter_tex(x.name) for x in self.parameters}
        counts = Counter(names.values())
        self.names = {x: tex if counts[tex] == 1 else _verbatim("mathtt", x.name) for x, tex in names.items()}
        self.names |= {x: re.sub("_(.*)", r"_{\1}", x.name) for x in self.state}
        self.names |= {alpha: r"\alpha", t: self.variable, Symbol("sigma", real=True): r"\sigma"}

    def enclosed(self, expression: Expr) -> str:
        inner = self.doprint(expression)
        return rf"\left[{inner}\right]" if r"\left(" in inner else rf"\left({inner}\right)"

    def product(self, factors: list[Expr]) -> str:
        return re.sub(r"\\,(?=\\left)|(?<=\\right[)\]])\\,", " ", super().product(factors))

    def fraction(self, above: list[Expr], below: list[Expr]) -> str:
        # A sum or an integral that is not a mere numerator reads better beside the fraction.
        beside = [x for x in above if self._rank(x) == 6 or (self._rank(x) > 3 and x.has(sympy.Function))]
        upper, lower = (
            self.doprint(side[0]) if len(side) == 1 else self.product(side)
            for side in ([x for x in above if x not in beside], below)
        )
        return rf"\frac{{{upper}}}{{{lower}}}" + (self.times + self.product(beside) if beside else "")

    def _print_Symbol(self, symbol: Symbol, style: str = "plain") -> str:
        return str(self.names.get(symbol, symbol.name))

    def _print_Integer(self, number: Expr) -> str:
        return re.sub(
            r"^1 \\cdot ", "", re.sub("0{6,}$", lambda z: rf" \cdot 10^{{{len(z[0])}}}", str(number))
        )

    def _print_ExpBase(self, power: Expr, exp: str | None = None) -> str:
        exponent = self.doprint(power.args[0])
        text = rf"\exp\!\left({exponent}\right)" if r"\frac" in exponent else f"e^{{{exponent}}}"
        return rf"\left({text}\right)^{{{exp}}}" if exp else text

    def _print_Rate(self, rate: Expr) -> str:
        return rf"\frac{{d{self.doprint(rate.args[0])}}}{{d\alpha}}"

    def _print_Mean(self, mean: Expr) -> str:
        inner, *by = mean.args
        text = rf"\partial_{{{self.doprint(by[0])}}}{self.enclosed(inner)}" if by else self.doprint(inner)
        return rf"\left\langle {text}\right\rangle"

    def _print_Over(self, total: Expr) -> str:
        return rf"\sum_{{{','.join(map(self.doprint, total.args[1:]))}}} {self.doprint(total.args[0])}"

    def _print_Named(self, call: Expr, exp: str | None = None) -> str:
        name, *arguments = map(self.doprint, call.args)
        return rf"{name}{f'^{{{exp}}}' if exp else ''}\!\left({', '.join(arguments)}\right)"

    def _print(self, expression: Any, **settings: Any) -> str:
        if type(expression).__name__ != "GaussianIntegral":
            return str(super()._print(expression, **settings))
        integrand, lower, upper = expression.args
        whole = (lower, upper) == (-S.Infinity, S.Infinity)
        limits = "" if whole else f"_{{{self.doprint(lower)}}}^{{{self.doprint(upper)}}}"
        text = rf"\int{limits}\! D{self.variable}\, {self.product([integrand])}"
        return rf"\left({text}\right)^{{{settings['exp']}}}" if settings.get("exp") else text


class Text(Notation, StrPrinter):  # type: ignore[misc]
    times = "*"

    def __init__(self, sheet: Sheet) -> None:
        super().__init__()
        self._learn(sheet)

    def enclosed(self, expression: Expr) -> str:
        return f"({self.doprint(expression)})"

    def fraction(self, above: list[Expr], below: list[Expr]) -> str:
        return f"{self.product(above)}/" + (f"({self.product(below)})" if below[1:] else self.product(below))

    def _print_Symbol(self, symbol: Symbol) -> str:
        return untexed(self.variable if symbol == t else symbol.name)

    def _print_Pow(self, power: Expr, rational: bool = False) -> str:
        return str(super()._print_Pow(power)).replace("**", "^")

    def _print_Function(self, call: Expr) -> str:
        return f"{_TEXT_NAMES.get(call.func.__name__, call.func.__name__)}({self.stringify(call.args, ', ')})"

    def _print_Rate(self, rate: Expr) -> str:
        return f"d{self.doprint(rate.args[0])}/dalpha"

    def _print_Mean(self, mean: Expr) -> str:
        inner, *by = mean.args
        return f"<d{self.enclosed(inner)}/d{self.doprint(by[0])}>" if by else f"<{self.doprint(inner)}>"

    def _print_Over(self, total: Expr) -> str:
        return f"sum_{self.stringify(total.args[1:], ',')} {self.doprint(total.args[0])}"

    def _print_Named(self, call: Expr) -> str:
        return f"{self.doprint(call.args[0])}({self.stringify(call.args[1:], ', ')})"

    def _print_GaussianIntegral(self, integral: Expr) -> str:
        integrand, *limits = integral.args
        ends = (
            ""
            if limits == [-S.Infinity, S.Infinity]
            else ", from {}, to {}".format(*map(self.doprint, limits))
        )
        return f"integral(D{untexed(self.variable)} {self.product([integrand])}{ends})"
