"""Follow |xi|^2, which grows like N and is part of every distance, through a rule.

Adding X to every distance turns a quantity q into q + shift X, or into q exp(rate X). Anything else has no
limit, and a rule has one if its shift and rate are zero: differences qualify, and so does a softmax.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy
from sympy import Expr, S

from protodyn.theory.sizes import require_few_summands


@dataclass(frozen=True)
class Growth:
    shift: Expr = S.Zero
    rate: Expr = S.Zero


FINITE = Growth()
DISTANCE = Growth(shift=S.One)


def _growth(shift: Expr = S.Zero, rate: Expr = S.Zero) -> Growth | None:
    require_few_summands(shift + rate)
    shift, rate = sympy.expand(shift), sympy.expand(rate)
    return None if shift != 0 and rate != 0 else Growth(shift, rate)


def growth_of(operation: str, values: Sequence[Expr], growths: Sequence[Growth]) -> Growth | None:
    """How the result of an operation grows, or None if |xi|^2 can no longer cancel."""
    if all(growth == FINITE for growth in growths):
        return FINITE
    a, b = growths[0], growths[-1]
    match operation:
        case "+" if a.rate == b.rate:
            return _growth(a.shift + b.shift, a.rate)
        case "*" if a.shift == 0 or b.shift == 0:
            return _growth(a.shift * values[1] + b.shift * values[0], a.rate + b.rate)
        case "**" if b == FINITE and values[1] == 1:
            return a
        case "**" if b == FINITE and a.shift == 0:
            return _growth(rate=a.rate * values[1])
        case "**" if a == FINITE and b.rate == 0:
            return _growth(rate=b.shift * sympy.log(values[0]))
        case "exp" if a.rate == 0:
            return _growth(rate=a.shift)
        case "log" if a.shift == 0:
            return _growth(shift=a.rate)
        case "min" | "max" if all(growth == a for growth in growths):
            return a
    return None
