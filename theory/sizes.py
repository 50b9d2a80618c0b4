"""Measure an expression before working on it, so that a short text cannot ask for hours of algebra."""

import math
from collections.abc import Iterable
from functools import lru_cache

from sympy import Basic, Expr

from protodyn import ProtodynError

MAX_SUMMANDS = 5000  # of anything that is multiplied out
MAX_SYMBOLS = 20_000  # of the cases of a rule, and of the coefficients of one average
MAX_CLOSED_FORMS = 1_000_000  # symbols in all the averages of a rule, or in one of a committee


def require_few_summands(expression: Expr) -> None:
    if summands(expression) > MAX_SUMMANDS:
        raise ProtodynError(
            f"multiplied out, this rule or its square passes the limit of {MAX_SUMMANDS} terms; "
            "use fewer sums and parameters"
        )


def require_few_symbols(expressions: Iterable[Expr]) -> None:
    if sum(map(length, expressions)) > MAX_SYMBOLS:
        raise ProtodynError(
            f"written out case by case, this rule passes the limit of {MAX_SYMBOLS} symbols; "
            "use fewer steps, or numbers in place of their parameters"
        )


def require_short_closed_forms(symbols: int) -> None:
    if symbols > MAX_CLOSED_FORMS:
        raise ProtodynError(
            f"in closed form, the averages pass the limit of {MAX_CLOSED_FORMS:,} symbols; lower the degree, "
            "or use fewer steps or prototypes"
        )


@lru_cache(maxsize=2**16)
def length(expression: Basic) -> int:
    """The number of symbols and operations, written out."""
    return 1 + sum(map(length, expression.args))


@lru_cache(maxsize=2**16)
def summands(expression: Expr) -> int:
    """A bound on the number of terms that expanding gives, in the expression or in any part of it."""
    counts = [summands(part) for part in expression.args]
    if expression.is_Add:
        return sum(counts)
    if expression.is_Mul:
        return math.prod(counts)
    if expression.is_Pow and expression.exp.is_Rational:
        power = int(abs(expression.exp))
        counts = [counts[0], math.comb(counts[0] + power - 1, power)]
        if expression.exp > 0:
            return max(counts)
    # A function or a denominator is one term, whatever it holds.
    return max(counts) if max(counts, default=1) > MAX_SUMMANDS else 1
