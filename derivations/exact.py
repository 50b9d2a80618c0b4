"""The closed-form solution of ODEs that are linear, with constant coefficients.

The system splits into blocks that feed one another in order. Each block is solved by Putzer's form of the
matrix exponential, which needs only the eigenvalues and the response of y' = r y + g to sums of
alpha^n exp(s alpha).
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy
from sympy import Expr, Matrix, S, Symbol

from protodyn import ProtodynError
from protodyn.derivations.latex import as_latex, as_notebook, as_text, finished
from protodyn.derivations.latex_sheet import Block, Line, Names, Sheet
from protodyn.derivations.odes import derivation, measure, unmarked
from protodyn.theory.conditions import Condition
from protodyn.theory.language import alpha, eta, formula
from protodyn.theory.process import Process

MAX_SIZE = 50  # order parameters
MAX_COUPLED = 10  # order parameters that all depend on one another
_MAX_FACTORED = (
    600  # operations times symbols; a larger coefficient takes too long to factor, and stays a sum
)

_Sum = dict[tuple[Expr, int], Expr]  # the coefficient of alpha^n exp(s alpha), by (s, n)


@dataclass(frozen=True, eq=False, repr=False)
class ExactSolution:
    """Each order parameter as a formula in alpha, which `solution["R_++"]` also gives."""

    process: Process
    given: Mapping[Symbol, Expr]  # the parameters that were fixed
    start: Mapping[Symbol, Expr]
    formulas: Mapping[Symbol, Expr]
    nonzero: tuple[Expr, ...]  # what the formulas divide by; where one is zero, solve at that value

    def __getitem__(self, name: str | Symbol) -> Expr:
        return {str(x): value for x, value in self.formulas.items()}[str(name)]

    @cached_property
    def error(self) -> Expr:
        """The generalization error as a formula in alpha."""
        error = measure(self.process).xreplace(self.given).xreplace(self.formulas)
        return S.Half if error.has(S.NaN, S.ComplexInfinity) else error

    def latex(self, standalone: bool = False) -> str:
        """LaTeX to paste, or a whole document."""
        return as_latex(self._sheet, standalone)

    def _repr_latex_(self) -> str:
        return as_notebook(self._sheet)

    def __repr__(self) -> str:
        return as_text(self._sheet)

    @cached_property
    def _sheet(self) -> Sheet:
        values = sympy.Tuple(*self.given.values(), *self.start.values())
        names = Names(self.process, values.free_symbols)
        start = [Line(x, value) for x, value in self.start.items() if value != 0]
        time = r", with $\alpha$ for $\eta\,\alpha$" if self.process.small_rate else ""
        origin = "" if start else " from the origin"
        solution = [Line(*each) for each in self.formulas.items()]
        divisors = [Line(names.symbol("Z", i + 1), value) for i, value in enumerate(self.nonzero)]
        blocks = [
            Block("The parameters are", [Line(*each) for each in self.given.items()]),
            Block(r"At $\alpha = 0$, the overlaps that are not zero are", start),
            Block(f"The exact solution{origin}{time}{',' * bool(time)} is", solution),
            Block(
                "This holds where none of these is zero; solve again at a value that makes one so:", divisors
            ),
        ]
        return finished(self.process, [block for block in blocks if block.lines], names)


def solve(process: Process, arguments: Mapping[str, Any]) -> ExactSolution:
    """The solution from R0 and Q0, which are zero unless given. Other parameters stay symbols."""
    given = _given(process, arguments)
    start = _start(process, arguments, given)
    state = process.space.order_parameters
    A, b = _linear_system(process, given)
    known: dict[int, _Sum] = {}
    for block in A.strongly_connected_components():
        forcing = [
            _combined([(b[i], {(S.Zero, 0): S.One}), *((A[i, j], y) for j, y in known.items())])
            for i in block
        ]
        solved = _solve_block(A.extract(block, block), forcing, [start[state[i]] for i in block])
        known |= dict(zip(block, solved, strict=True))
    formulas = {x: _written(known[i]) for i, x in enumerate(state)}
    powers = sympy.Tuple(*(c for y in known.values() for c in y.values())).atoms(sympy.Pow)
    below = {power.base for power in powers if power.exp.is_negative}
    nonzero = sorted((x for x in below if not x.is_nonzero and x != eta), key=sympy.default_sort_key)
    return ExactSolution(process, given, start, formulas, tuple(nonzero))


def _given(process: Process, arguments: Mapping[str, Any]) -> dict[Symbol, Expr]:
    symbols = {str(x): x for x in process.parameters}
    for name in arguments.keys() - {*symbols, "R0", "Q0"}:
        raise process.unknown(name, (*symbols, "R0", "Q0"))
    given = {x: formula(arguments[name], name) for name, x in symbols.items() if name in arguments}
    if sympy.Tuple(*given.values()).has(*given):
        raise ProtodynError(
            "a formula here names a parameter that is also given; write its value there instead"
        )
    for condition in (Condition(eta, "positive", "eta"), *process.conditions, *process.edge_conditions):
        condition.require(given)
    return given


def _start(
    process: Process, arguments: Mapping[str, Any], given: Mapping[Symbol, Expr]
) -> dict[Symbol, Expr]:
    def matrix(name: str, unit: Matrix) -> Matrix:
        value = arguments.get(name, 0)
        value = value.tolist() if hasattr(value, "tolist") else value
        if not isinstance(value, list | tuple):
            return unit * formula(value, name)
        if [len(row) if isinstance(row, list | tuple) else 0 for row in value] != [unit.cols] * unit.rows:
            raise ProtodynError(f"{name} must be a number or a {unit.rows} x {unit.cols} matrix")
        return Matrix([[formula(entry, name) for entry in row] for row in value])

    R, Q = matrix("R0", sympy.ones(process.K, process.M)), matrix("Q0", sympy.eye(process.K))
    gram = Matrix(sympy.BlockMatrix([[Q, R], [R.T, process.T]])).xreplace(given)
    if R.has(alpha) or Q.has(alpha):
        raise ProtodynError("R0 and Q0 hold at alpha = 0, so they cannot depend on alpha")
    if not Q.is_symmetric() or (not gram.free_symbols and not gram.is_positive_semidefinite):
        raise ProtodynError(
            "no vectors can have these R0 and Q0: Q0 must be symmetric, and Q0 - R0 T^-1 R0' positive "
            "semidefinite, so raise Q0 or shrink R0"
        )
    values = (x.xreplace(given) for x in (*R, *(Q[pair] for pair in process.space.pairs)))
    return dict(zip(process.space.order_parameters, values, strict=True))


def _linear_system(process: Process, given: Mapping[Symbol, Expr]) -> tuple[Matrix, Matrix]:
    """A and b in dy/dalpha = A y + b."""
    state, derived = process.space.order_parameters, derivation(process)
    nonlinear = ProtodynError(
        f"the ODEs of {process.name} are not linear in R and Q, so they have no closed form here; "
        "use curve or limit"
    )
    if not all(
        unmarked(use.expression()).xreplace(given).is_polynomial(*state) for use in derived.uses.values()
    ):
        raise nonlinear
    if len(state) > MAX_SIZE:
        raise ProtodynError(f"solve is limited to {MAX_SIZE} order parameters, not {len(state)}; use curve")
    rates = Matrix([sympy.expand(rate.xreplace(given)) for rate in derived.equations.values()])
    if rates.has(S.NaN, S.ComplexInfinity):
        raise ProtodynError("the ODEs divide by zero at these parameters; give other values")
    A = rates.jacobian(state).applyfunc(sympy.factor)
    if A.has(*state):
        raise nonlinear
    if rates.has(alpha):
        raise ProtodynError("these ODEs depend on alpha, and solve needs constant coefficients; use curve")
    return A, rates.xreplace(dict.fromkeys(state, S.Zero))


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
