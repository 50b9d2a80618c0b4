"""The rule language: give a syntax tree its meaning, in a vocabulary that a model supplies."""

import ast
import math
import numbers
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from functools import reduce
from typing import Any, NamedTuple

import sympy
from sympy import Expr, PrecisionExhausted, S, Symbol

from protodyn import ProtodynError
from protodyn.theory.functions import Larger, Phi, Smaller, Theta, phi, softplus
from protodyn.theory.growth import DISTANCE, FINITE, Growth, growth_of
from protodyn.theory.overflow import without_overflow
from protodyn.theory.syntax import Text, nearest, read

MAX_EXPONENT = 64
MAX_ARGUMENTS = 16  # of min and max
MAX_DIGITS = 300  # of a number's size, and ten times as many of a fraction's numerator and denominator

PROTOTYPE_NAMES = frozenset({"S", "d", "d_own", "u", "gap", "winner", "class_winner", "rank", "K"})
STUDENT_NAMES = frozenset({"h", "b", "R"})
RESERVED = PROTOTYPE_NAMES | STUDENT_NAMES | {"sigma", "Q", "N", "T"}
_ORDER_PARAMETER = re.compile(r"[RQ](0|_[0-9]{2})")

FUNCTIONS: Mapping[str, Callable[..., Expr]] = {
    "Theta": Theta,
    "Phi": Phi,
    "phi": phi,
    "abs": sympy.Abs,
    "min": lambda *values: reduce(Smaller, values),
    "max": lambda *values: reduce(Larger, values),
    "relu": lambda x: Larger(x, S.Zero),
    "logistic": lambda x: 1 / (1 + sympy.exp(-x)),
    "sigmoid": lambda x: 1 / (1 + sympy.exp(-x)),
    "softplus": softplus,
    "erfc": lambda x: 2 * Phi(-sympy.sqrt(2) * x),
    "sech": lambda x: 1 / sympy.cosh(x),
    "arctan": sympy.atan,
    "ln": sympy.log,
} | {
    name: getattr(sympy, name)
    for name in ("sign", "floor", "sqrt", "exp", "log", "erf", "sin", "cos", "atan", "sinh", "cosh", "tanh")
}

alpha = Symbol("alpha", real=True)


def parameter(name: str) -> Symbol:
    """The one symbol that stands for the parameter of this name."""
    return Symbol(name, positive=True) if name in ("v_plus", "v_minus") else Symbol(name, real=True)


eta = parameter("eta")


@dataclass(frozen=True)
class Vocabulary:
    """What the reserved names mean. A lookup that makes no sense raises LookupError with the reason."""

    names: Mapping[str, Callable[[], Expr]] = field(default_factory=dict)
    tables: Mapping[str, Callable[..., Expr]] = field(default_factory=dict)
    distances: frozenset[str] = frozenset()  # the names and tables that contain |xi|^2
    setting: str = "a parameter's formula"


def meaning(text: Text, vocabulary: Vocabulary) -> Expr:
    """The text as a sympy expression. Names outside the vocabulary become parameters."""
    for name, node in text.definitions.items():
        if name in RESERVED or name in FUNCTIONS or name in ("alpha", "eta", "pi"):
            raise text.refusal(node, f"{name} already has a meaning", "give the definition another name")
    reader = _Reader(text, vocabulary)
    value = reader.value(text.body)
    if value.growth != FINITE:
        raise reader.no_limit(value)
    return value.expression


def formula(value: object, what: str) -> Expr:
    """A number, or a formula in alpha and parameters. A decimal means what was typed: 0.1 is one tenth."""
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real | Decimal | Expr):
        raise ProtodynError(f"{what} must be a number or a formula in quotes, not {value!r}")
    typed = str(value)
    if typed.strip().lstrip("+-").lower() in ("nan", "inf", "infinity", "oo"):
        raise ProtodynError(f"{what} is {typed}; give a finite number")
    try:
        return without_overflow(meaning(read(typed), Vocabulary()))
    except ProtodynError as error:
        raise ProtodynError(f"in {what}: {error}") from None


class _Value(NamedTuple):
    expression: Expr
    growth: Growth = FINITE
    distance: ast.expr | None = None  # the term that it grows through


@dataclass(frozen=True)
class _Reader:
    text: Text
    vocabulary: Vocabulary

    def value(self, node: ast.expr) -> _Value:
        match node:
            case ast.Constant(value=int() | float()) if not isinstance(node.value, bool):
                return self.number(node)
            case ast.Name(id=name):
                return self.name(node, name)
            case ast.Subscript(value=ast.Name(id=name), slice=index) if name in self.vocabulary.tables:
                indices = index.elts if isinstance(index, ast.Tuple) else [index]
                labels = [self.value(each).expression for each in indices]
                return self.lookup(node, name, lambda: self.vocabulary.tables[name](*labels))
            case ast.Subscript(value=ast.Name(id=name)):
                self.name(node, name)
                raise self.text.refusal(node, f"{name} takes no index")
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.value(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self.negative(node, self.value(operand))
            case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.Pow() | ast.Mod()):
                return self.arithmetic(node, node.op, self.value(node.left), self.value(node.right))
            case ast.Compare(left=left, ops=operators, comparators=others):
                sides = [self.value(side) for side in (left, *others)]
                links = zip(operators, sides, sides[1:], strict=False)
                return _Value(sympy.Mul(*(self.comparison(node, *link) for link in links)))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _Value(1 - self.truth(operand))
            case ast.BoolOp(op=ast.And(), values=operands):
                return _Value(sympy.Mul(*map(self.truth, operands)))
            case ast.BoolOp(op=ast.Or(), values=operands):
                return _Value(1 - sympy.Mul(*(1 - self.truth(operand) for operand in operands)))
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                holds = self.truth(test)
                first = self.arithmetic(node, ast.Mult(), _Value(holds), self.value(body))
                second = self.arithmetic(node, ast.Mult(), _Value(1 - holds), self.value(otherwise))
                return self.arithmetic(node, ast.Add(), first, second)
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self.call(node, name)
        remedy = (
            "use numbers, names, + - * / ^, comparisons and the listed functions, with * for every product"
        )
        raise self.text.refusal(node, "this is not part of the rule language", remedy)

    def number(self, node: ast.Constant) -> _Value:
        too_large = self.text.refusal(node, f"this number passes the limit of 1e±{MAX_DIGITS}")
        try:
            typed = Decimal(node.value if isinstance(node.value, int) else self.text.quote(node))
        except InvalidOperation:
            raise too_large from None
        if typed and abs(typed.adjusted()) > MAX_DIGITS:
            raise too_large
        return _Value(sympy.Rational(*typed.as_integer_ratio()) if typed else S.Zero)

    def name(self, node: ast.expr, name: str) -> _Value:
        if name in self.text.definitions:
            return self.value(self.text.definitions[name])
        if name in self.vocabulary.names:
            return self.lookup(node, name, self.vocabulary.names[name])
        if name in self.vocabulary.tables:
            raise self.text.refusal(node, f"{name} needs labels in square brackets, as in d[S] or Q[S, -S]")
        if name in RESERVED:
            cause = f"{name} is a reserved name, and has no meaning in {self.vocabulary.setting}"
            raise self.text.refusal(node, cause, "if it is a parameter, give it another name")
        if _ORDER_PARAMETER.fullmatch(name):
            cause = f"{name} names an order parameter or its start, so it cannot be a parameter"
            raise self.text.refusal(node, cause, "give it another name; a rule reads an overlap as Q[S, -S]")
        if name in FUNCTIONS:
            raise self.text.refusal(node, f"{name} is a function", f"give it an argument: {name}(...)")
        if name[0] == "_" or name[-1] == "_" or name.lower() in ("nan", "inf"):
            raise self.text.refusal(node, f"{name} cannot be a parameter", "give it a plain name")
        return _Value(sympy.pi if name == "pi" else parameter(name))

    def lookup(self, node: ast.expr, name: str, find: Callable[[], Expr]) -> _Value:
        try:
            expression = find()
        except LookupError as error:
            raise self.text.refusal(node, str(error)) from None
        return _Value(expression, DISTANCE, node) if name in self.vocabulary.distances else _Value(expression)

    def call(self, node: ast.Call, name: str) -> _Value:
        if name not in FUNCTIONS:
            remedy = nearest(name, FUNCTIONS) or f"the functions are {', '.join(sorted(FUNCTIONS))}"
            if name in RESERVED:
                remedy = "write * for a product, and square brackets for an index, as in d[S]"
            raise self.text.refusal(node.func, f"unknown function {name}", remedy)
        several = name in ("min", "max")
        if not (2 <= len(node.args) <= MAX_ARGUMENTS if several else len(node.args) == 1):
            count = f"from 2 to the limit of {MAX_ARGUMENTS} arguments" if several else "one argument"
            raise self.text.refusal(node, f"{name} takes {count}")
        return self.apply(node, name, FUNCTIONS[name], *map(self.value, node.args))

    def arithmetic(self, node: ast.expr, operator: ast.operator, a: _Value, b: _Value) -> _Value:
        match operator:
            case ast.Add():
                return self.apply(node, "+", sympy.Add, a, b)
            case ast.Sub():
                return self.apply(node, "+", sympy.Add, a, self.negative(node, b))
            case ast.Mult():
                return self.apply(node, "*", sympy.Mul, a, b)
            case ast.Div():
                inverse = self.apply(node, "**", sympy.Pow, b, _Value(S.NegativeOne))
                return self.apply(node, "*", sympy.Mul, a, inverse)
            case ast.Mod():
                return self.apply(node, "%", lambda x, y: x - y * sympy.floor(x / y), a, b)
        if _exceeds(b.expression, MAX_EXPONENT):
            raise self.text.refusal(node, f"this power passes the limit of {MAX_EXPONENT} for an exponent")
        return self.apply(node, "**", sympy.Pow, a, b)

    def negative(self, node: ast.expr, a: _Value) -> _Value:
        return self.apply(node, "*", sympy.Mul, _Value(S.NegativeOne), a)

    def comparison(self, node: ast.expr, operator: ast.cmpop, a: _Value, b: _Value) -> Expr:
        excess = self.apply(node, "Theta", sympy.Add, self.arithmetic(node, ast.Sub(), a, b)).expression
        above, below = Theta(excess), Theta(-excess)
        outcomes: dict[type, Expr] = {ast.Gt: above, ast.Lt: below, ast.GtE: 1 - below, ast.LtE: 1 - above}
        outcomes |= {ast.Eq: 1 - above - below, ast.NotEq: above + below}
        if type(operator) not in outcomes:
            raise self.text.refusal(node, "this is not part of the rule language", "compare with < or >")
        return outcomes[type(operator)]

    def truth(self, node: ast.expr) -> Expr:
        if isinstance(node, ast.Compare | ast.BoolOp):
            return self.value(node).expression
        return self.comparison(node, ast.NotEq(), self.value(node), _Value(S.Zero))

    def apply(self, node: ast.expr, operation: str, function: Callable[..., Any], *parts: _Value) -> _Value:
        values = [part.expression for part in parts]
        growth = growth_of(operation, values, [part.growth for part in parts])
        growing = next((part for part in parts if part.growth != FINITE), parts[0])
        if growth is None:
            raise self.no_limit(growing)
        try:
            result = function(*values)
            too_large = _too_large(result)
        except PrecisionExhausted:
            raise self.text.refusal(
                node, "this takes too many digits to work out", "type its value"
            ) from None
        if result.has(S.ComplexInfinity, S.NaN, S.ImaginaryUnit) or (result.is_number and not result.is_real):
            raise self.text.refusal(node, "this is not a finite real number")
        if too_large:
            raise self.text.refusal(node, f"this passes the limits on numbers (1e±{MAX_DIGITS}) or powers")
        return _Value(result, growth, growing.distance)

    def no_limit(self, value: _Value) -> ProtodynError:
        assert value.distance is not None
        cause = (
            f"this rule has no limit for large N: {self.text.quote(value.distance)} grows with N, "
            "and only differences of distances stay finite"
        )
        remedy = (
            "try a difference, such as exp(d[-S] - d[S]); a ratio window rescales to Theta(delta - abs(u)), "
            "and GLVQ's quotient to u/width"
        )
        return self.text.refusal(value.distance, cause, remedy)


def _too_large(value: Expr) -> bool:
    """Whether the newest operation has made a number or a power that later ones could not afford."""
    for factor in sympy.Mul.make_args(value):
        if factor.is_Rational and math.log10(max(abs(factor.p), factor.q)) > 10 * MAX_DIGITS:
            return True
        if factor.is_Pow and _exceeds(factor.exp, MAX_EXPONENT):
            return True
        if _exceeds(factor, 10 ** (MAX_DIGITS + 1)):
            return True
    return False


def _exceeds(value: Expr, limit: int) -> bool:
    if not value.is_number:
        return False
    size = abs(value.evalf())
    if not size.is_comparable and size.has(Theta, Larger, Smaller, sympy.sign):
        raise PrecisionExhausted  # two numbers agree to more digits than sympy will compute
    return bool(size.is_comparable and size > limit)
