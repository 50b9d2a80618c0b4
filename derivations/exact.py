"""The closed-form solution of ODEs that are linear, with constant coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy
from sympy import Expr, Matrix, S, Symbol

from protodyn import ProtodynError
from protodyn.derivations.latex import as_latex, as_notebook, as_text, finished
from protodyn.derivations.latex_sheet import Block, Line, Names, Sheet
from protodyn.derivations.linear import solved
from protodyn.derivations.odes import derivation, measure, unmarked
from protodyn.theory.conditions import Condition
from protodyn.theory.language import alpha, eta, formula
from protodyn.theory.process import Process

MAX_SIZE = 50  # order parameters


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
    solution, coefficients = solved(A, b, [start[x] for x in state])
    formulas = dict(zip(state, solution, strict=True))
    powers = sympy.Tuple(*coefficients).atoms(sympy.Pow)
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
