"""What the parameters must satisfy for a model or a rule to have a meaning."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import sympy
from sympy import Expr, Symbol

from protodyn import ProtodynError

# Each test takes a float, an array or a sympy number.
_TESTS: Mapping[str, Callable[[Any], Any]] = {
    "positive": lambda x: (x > 0) & (x < math.inf),
    "zero or more": lambda x: (x >= 0) & (x < math.inf),
    "other than zero": lambda x: abs(x) > 0,
    "between 0 and 1": lambda x: (x >= 0) & (x <= 1),
    "1": lambda x: abs(x - 1) < 1e-12,
}


class Condition(NamedTuple):
    """What a function of the parameters must satisfy, and what to call it if it does not."""

    expression: Expr
    must_be: str
    what: str

    def holds(self, value: Any) -> Any:
        return _TESTS[self.must_be](value)

    def require(self, values: Mapping[Symbol, Expr]) -> None:
        """Refuse exact values that break the condition. One that they leave open passes."""
        x = self.expression.xreplace(values)
        if x.is_number and not (x.is_comparable and self.holds(x)):
            raise self.refusal(f"{float(x):.15g}" if x.is_comparable else "undefined")

    def refusal(self, found: object) -> ProtodynError:
        return ProtodynError(f"{self.what} must be {self.must_be}, but is {found}")


def ageing(drift: Expr, decay: Expr) -> tuple[Condition, ...]:
    """Drift and decay cannot be negative."""
    return Condition(drift, "zero or more", "the drift"), Condition(decay, "zero or more", "the decay")


def domain(expressions: Iterable[Expr], parameters: Collection[Symbol]) -> tuple[Condition, ...]:
    """What the divisors, roots and logarithms that hold only these parameters need, the innermost first."""
    found = []
    for part in sympy.postorder_traversal(sympy.Tuple(*sympy.ordered(expressions))):
        if not isinstance(part, sympy.Pow | sympy.log):
            continue
        x = part.args[0]
        if x.is_number or not x.free_symbols.issubset(parameters):
            continue
        if isinstance(part, sympy.log):
            found.append(Condition(x, "positive", f"{x}, whose logarithm is taken,"))
        elif part.exp.is_Rational:
            found += [Condition(x, "zero or more", f"{x}, whose root is taken,")] * (part.exp.q > 1)
            found += [Condition(x, "other than zero", f"the divisor {x}")] * (part.exp.p < 0)
    return tuple(dict.fromkeys(found))
