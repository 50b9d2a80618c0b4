"""Solve dy/dalpha = A y + b in closed form.

The system splits into blocks that feed one another in order. Each block is solved by Putzer's form of the
matrix exponential, which needs only the eigenvalues and the response of y' = r y + g to sums of
alpha^n exp(s alpha).
"""

from collections import defaultdict
from collections.abc import Sequence

import sympy
from sympy import Expr, Matrix, S

from protodyn import ProtodynError
from protodyn.theory.language import alpha, eta

MAX_COUPLED = 10  # order parameters that all depend on one another
_MAX_FACTORED = 600  # operations times symbols; a larger coefficient would take too long, and stays a sum

_Sum = dict[tuple[Expr, int], Expr]  # the coefficient of alpha^n exp(s alpha), by (s, n)


def solved(A: Matrix, b: Matrix, start: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
    """Each y as a formula in alpha, and the coefficients of their terms."""
    known: dict[int, _Sum] = {}
    for block in A.strongly_connected_components():
        forcing = [
            _combined([(b[i], {(S.Zero, 0): S.One}), *((A[i, j], y) for j, y in known.items())])
            for i in block
        ]
        found = _solve_block(A.extract(block, block), forcing, [start[i] for i in block])
        known |= dict(zip(block, found, strict=True))
    return [_written(known[i]) for i in range(A.rows)], [c for y in known.values() for c in y.values()]


def _solve_block(A: Matrix, forcing: Sequence[_Sum], start: Sequence[Expr]) -> list[_Sum]:
    """exp(A alpha) = sum_j (e^{r_1 alpha} * ... * e^{r_j alpha}) (A - r_1)...(A - r_{j-1}); * convolves."""
    size, x = A.rows, sympy.Dummy()
    if size > MAX_COUPLED:
        raise ProtodynError(f"{size} order parameters are coupled, and the limit is {MAX_COUPLED}; use curve")
    factors = sympy.factor_list(A.charpoly(x).as_expr(x), x)[1] if size > 1 else [(x - A[0], 1)]
    if any(sympy.degree(factor, x) > 2 for factor, _ in factors):
        raise ProtodynError("the rates of these linear ODEs are roots of a cubic or worse; use curve")
    rates = [root for factor, times in factors for root in sympy.roots(factor, x, multiple=True) * times]
    parts: list[list[tuple[Expr, _Sum]]] = [[] for _ in range(size)]
    weights = sympy.eye(size)
    for rate in map(sympy.factor, rates):
        forcing = [_response(rate, g, y0) for g, y0 in zip(forcing, start, strict=True)]
        for i, part in enumerate(parts):
            part += zip(weights.row(i), forcing, strict=True)
        start, weights = [S.Zero] * size, (weights * (A - rate * sympy.eye(size))).applyfunc(sympy.expand)
        if weights == sympy.zeros(size):
            break
    return list(map(_combined, parts))


def _response(rate: Expr, forcing: _Sum, start: Expr) -> _Sum:
    """The solution of y' = rate y + forcing from y(0) = start."""
    parts: list[tuple[Expr, _Sum]] = [(start, {(rate, 0): S.One})]
    for (s, n), c in forcing.items():
        excess = sympy.factor(s - rate)
        if excess == 0:
            parts.append((c / (n + 1), {(rate, n + 1): S.One}))
            continue
        # Integration by parts, n times.
        powers = {(s, n - j): (-1) ** j * sympy.ff(n, j) / excess ** (j + 1) for j in range(n + 1)}
        parts += [(c, powers), (-c, {(rate, 0): powers[s, 0]})]
    return _combined(parts)


def _combined(parts: Sequence[tuple[Expr, _Sum]]) -> _Sum:
    total: _Sum = defaultdict(lambda: S.Zero)
    for weight, y in parts:
        for key, c in y.items() if weight != 0 else ():
            total[key] += weight * c
    return {key: factored for key, c in total.items() if (factored := _factored(c)) != 0}


def _is_small(c: Expr) -> bool:
    return bool(sympy.count_ops(c) * len(c.free_symbols) <= _MAX_FACTORED)


def _factored(c: Expr) -> Expr:
    return sympy.factor(c) if _is_small(c) else c


def _by_rate(total: Expr) -> Expr:
    return sympy.collect(total, eta, _factored) if total.is_polynomial(eta) else total


def _written(y: _Sum) -> Expr:
    """The sum, with the exponentials that share a coefficient gathered behind it."""
    shared: dict[Expr, Expr] = defaultdict(lambda: S.Zero)
    for (s, n), c in y.items():
        number, rest = c.as_coeff_Mul()
        shared[rest] += number * alpha**n * sympy.exp(s * alpha)
    tidied = (c.replace(lambda e: e.is_Add, _by_rate) if _is_small(c) else c for c in shared)
    return sympy.Add(
        *(c * sympy.factor_terms(total) for c, total in zip(tidied, shared.values(), strict=True))
    )
