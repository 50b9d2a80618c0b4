"""`derive`, and the object that it returns: everything that can be asked of one rule in one model."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sympy import Expr, Symbol

from protodyn.curves import Curve, curve_of
from protodyn.derivations import latex
from protodyn.derivations.odes import MAX_PROTOTYPES, derivation, measure
from protodyn.numerics.arguments import merged
from protodyn.numerics.lambdified import right_hand_side
from protodyn.numerics.setting import Setting, output_times, settle
from protodyn.numerics.standalone import module_source
from protodyn.theory.models import Model, bind
from protodyn.theory.process import Process

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from protodyn.analysis import Stopping, Tuning
    from protodyn.derivations.exact import ExactSolution
    from protodyn.expansions import CriticalRate, Series
    from protodyn.limits import Limit
    from protodyn.simulations import Simulation


def derive(rule: str | Model | None = None, model: Model | str | os.PathLike[str] | None = None) -> Dynamics:
    """The dynamics of a rule, given as text or as a catalogue name.

    `model` is `Clusters(...)`, `Student(...)` or the path of a TOML file. Without it, a rule in h, b and
    sigma is for a single student, and any other for the paper's clusters. A `committee(...)` needs no rule.
    """
    process = bind(rule, model)
    if not process.attracts or process.K <= MAX_PROTOTYPES:  # a larger system can still be simulated
        process = derivation(process).process  # an equal one may be known, and is quicker to look up
    return Dynamics(process)


class Equations(dict[Symbol, Expr]):
    """{order parameter: its derivative}. A key may also be given by name, as "R_+-"."""

    process: Process

    def __missing__(self, name: object) -> Expr:
        return {str(symbol): rate for symbol, rate in self.items()}[str(name)]

    def _repr_latex_(self) -> str:
        return latex.notebook(self.process)


@dataclass(frozen=True, repr=False)
class Dynamics:
    """A rule's learning dynamics for large N.

    Methods take parameters as keywords, or in `parameters`, which is safe from clashes with option names.
    Each is a number, an array (arrays broadcast into a sweep) or a formula in alpha. R0 and Q0 set the start.
    """

    process: Process

    @property
    def rule(self) -> str:
        return self.process.text

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(map(str, self.process.parameters))

    @cached_property
    def equations(self) -> Equations:
        """The ODEs: R row by row, then the upper triangle of Q."""
        equations = Equations(derivation(self.process).equations)
        equations.process = self.process
        return equations

    @cached_property
    def error(self) -> Expr:
        """The generalization error, in the order parameters."""
        return measure(self.process)

    def latex(self, standalone: bool = False) -> str:
        """The equations for pasting into a paper, or with `standalone`, as a whole document."""
        return latex.latex(self.process, standalone)

    def python(self) -> str:
        """The source of a module that holds the equations and needs only NumPy and SciPy."""
        return module_source(self.process)

    def lambdify(self, library: str = "numpy", **bound: Any) -> Callable[..., Any]:
        """rhs(alpha, y, **parameters) for "numpy" or "mpmath", with y in the order of `equations`.

        Parameters may be bound here, named in the call, or given in the order of `parameters`.
        """
        return right_hand_side(self.process, library, bound)

    def small_rate(self) -> Dynamics:
        """The limit eta -> 0. There `alpha` means eta*alpha, and drift and decay are rates in that time."""
        return self if self.process.small_rate else self._small_rate

    def curve(
        self,
        alpha: ArrayLike,
        *,
        tolerance: float = 1e-8,
        executor: Executor | None = None,
        parameters: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> Curve:
        """The learning curve to an end time (201 even points from 0), or at a list of times."""
        return curve_of(self._settle(parameters, values), output_times(alpha), tolerance, executor)

    def simulate(
        self,
        alpha: ArrayLike,
        *,
        dim: int = 1000,
        runs: int = 100,
        seed: int | None = None,
        method: str = "reduced",
        executor: Executor | None = None,
        parameters: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> Simulation:
        """Independent runs of learning in `dim` dimensions, with times and parameters as for `curve`.

        Both methods are exact: "reduced" costs the same at any dim, and "plain" trains real vectors. Under
        `small_rate()`, give the small eta to simulate with.
        """
        from protodyn.numerics.simulation import plan_for
        from protodyn.simulations import Simulation

        given, small = merged(parameters, values), self.process.small_rate
        plan = plan_for(dim, runs, seed, method, small, given.pop("eta", None) if small else None)
        return Simulation(settle(self.process, given), output_times(alpha), plan, executor)

    def limit(
        self,
        digits: int = 12,
        *,
        executor: Executor | None = None,
        parameters: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> Limit:
        """Where this start ends as alpha -> infinity, to as many of `digits` as are confirmed."""
        from protodyn.limits import limit_of

        return limit_of(self._settle(parameters, values), digits, executor)

    def series(
        self,
        order: int = 3,
        digits: int = 12,
        *,
        executor: Executor | None = None,
        parameters: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> Series:
        """The error at the fixed point in powers of eta: a list of the coefficients of eta^0 to eta^order."""
        from protodyn.expansions import series_of

        return series_of(self.process, merged(parameters, values), order, digits, executor)

    def critical_rate(
        self,
        digits: int = 12,
        *,
        executor: Executor | None = None,
        parameters: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> CriticalRate:
        """The eta at which the fixed point that the run reaches at a smaller eta loses its stability."""
        from protodyn.expansions import critical_rate_of

        return critical_rate_of(self._settle(parameters, values), digits, executor)

    def solve(self, *, parameters: Mapping[str, Any] | None = None, **values: Any) -> ExactSolution:
        """The closed-form solution of linear ODEs. Parameters without a value stay symbols.

        The start is the origin, unless R0 or Q0 is given.
        """
        from protodyn.derivations.exact import solve

        return solve(self.process, merged(parameters, values))

    def early_stopping(
        self, alpha: float = math.inf, *, parameters: Mapping[str, Any] | None = None, **values: Any
    ) -> Stopping:
        """The time, up to `alpha`, at which the error is least, and that error."""
        from protodyn.analysis import early_stopping

        return early_stopping(self._settle(parameters, values), alpha)

    def tune(
        self,
        alpha: float = math.inf,
        *,
        over: Mapping[str, tuple[float, float]],
        parameters: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> Tuning:
        """The values within the ranges `over` that give the least error at `alpha`, or in the limit."""
        from protodyn.analysis import tune

        return tune(self.process, merged(parameters, values), alpha, over)

    def _settle(self, parameters: Mapping[str, Any] | None, values: dict[str, Any]) -> Setting:
        return settle(self.process, merged(parameters, values))

    @cached_property
    def _small_rate(self) -> Dynamics:
        return Dynamics(replace(self.process, small_rate=True))

    def __repr__(self) -> str:
        limit = ", eta -> 0" if self.process.small_rate else ""
        return f"<Dynamics of {self.process.name}{limit}; parameters: {', '.join(self.parameters)}>"

    def __str__(self) -> str:
        return latex.plain_text(self.process)

    def _repr_latex_(self) -> str:
        return latex.notebook(self.process)
