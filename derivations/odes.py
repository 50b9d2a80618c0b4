"""The ODEs of any process; Biehl, Ghosh and Hammer (2007), Eq. 12.

By Stein's lemma the mean step of each unit is a combination of the vectors u = (w, B),

    <f_k xi - g_k w_k> = <f_k> mu - <g_k> w_k + v sum_j <df_k/dx_j> u_j,    x_j = u_j.xi,

so a derivation is two matrices: `pull`, the coefficients of that combination, and `diffusion`,
eta^2 sum_sources p v <f_k f_l>. They give the ODEs in any coordinates that are linear in the vectors.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import sympy
from sympy import Expr, ImmutableMatrix, Matrix, S, Symbol

from protodyn import ProtodynError
from protodyn.derivations.averages import Average, Use
from protodyn.derivations.fields import Fields, loading
from protodyn.derivations.stein import Minor
from protodyn.derivations.table import Table
from protodyn.derivations.terms import require_low_degree
from protodyn.theory.language import eta
from protodyn.theory.process import Process

MAX_PROTOTYPES = 4
MAX_DEGREE = 6  # of a rule; its eta^2 term has twice that
MAX_ACTIVATION_DEGREE = 4  # the eta^2 term is a product of four activations and slopes


class SourceAverages(NamedTuple):
    """For one source: <f_k>, <df_k/dx_j> and <f_k f_l>."""

    f: ImmutableMatrix
    gradient: ImmutableMatrix
    products: ImmutableMatrix


class Measure(NamedTuple):
    """A quantity such as the error, in the symbols of the averages that it uses."""

    expression: Expr
    uses: Mapping[Symbol, Use]


@dataclass(frozen=True, eq=False)
class Derivation:
    process: Process
    uses: Mapping[Symbol, Use]
    sources: tuple[SourceAverages, ...]
    edges: tuple[tuple[Expr, Expr], ...]  # the mean and the variance of each step's argument

    @cached_property
    def pull(self) -> ImmutableMatrix:
        """K x (K + M): the mean of dw_k/dalpha, in the vectors w and B."""
        process, K = self.process, self.process.K
        pull = sympy.zeros(K, K + process.M)
        for source, averages in zip(process.sources, self.sources, strict=True):
            step = source.variance * Matrix(averages.gradient)
            step[:, K:] += averages.f * Matrix([source.centre])
            if process.attracts:
                step[:, :K] -= sympy.diag(*averages.f)
            pull += source.prior * step
        rate = S.One if process.small_rate else eta
        return ImmutableMatrix(rate * pull - process.decay * sympy.eye(K, K + process.M))

    @cached_property
    def diffusion(self) -> ImmutableMatrix:
        total = sympy.zeros(self.process.K)
        for source, averages in zip(self.process.sources, self.sources, strict=True):
            total += source.prior * source.variance * averages.products
        return ImmutableMatrix(eta**2 * total)

    def rates(self, pull: Matrix, diffusion: Matrix) -> dict[Symbol, Expr]:
        """The ODEs for R and Q, given these two matrices or symbols for their entries."""
        space = self.process.space
        dR, dQ = flow(pull, diffusion, space.R, space.Q, self.process.T)
        dR -= self.process.drift * space.R
        return dict(zip(space.order_parameters, (*dR, *(dQ[pair] for pair in space.pairs)), strict=True))

    @cached_property
    def equations(self) -> dict[Symbol, Expr]:
        """The ODEs with every average written out."""
        rates = self.rates(self.pull, self.diffusion)
        values = values_of(self.uses)
        return {symbol: rate.xreplace(values) for symbol, rate in rates.items()}


def flow(pull: Matrix, diffusion: Matrix, R: Matrix, Q: Matrix, T: Matrix) -> tuple[Matrix, Matrix]:
    """dR/dalpha and dQ/dalpha."""
    half = pull * Matrix.vstack(Matrix(Q), Matrix(R.T))
    return pull * Matrix.vstack(Matrix(R), Matrix(T)), half + half.T + diffusion


@lru_cache(maxsize=64)
def derivation(process: Process) -> Derivation:
    """The averages that the process's ODEs need."""
    _require_small(process)
    table, K = Table(process.functions), process.K
    for body in process.functions.values():
        require_low_degree(body.expr, body.variables, "activation", MAX_ACTIVATION_DEGREE)
    sources = []
    for source in process.sources:
        fields = Fields.of(process, source)
        f = [_at_small_rate(each) if process.small_rate else each for each in source.f]
        for each in f if not process.functions else ():
            require_low_degree(each, fields.variables, "rule", MAX_DEGREE)
        loadings = Matrix([loading(process, x).slopes for x in fields.variables])
        # <f_k> multiplies the centre and w_k, so a centred network does without it.
        needed = process.attracts or any(x != 0 for x in source.centre)
        means = [table.average(each, fields) if needed else S.Zero for each in f]
        gradient = Matrix([table.gradient(each, fields) for each in f]) * loadings
        products = sympy.zeros(K)
        for k, l in () if process.small_rate else process.space.pairs:
            products[k, l] = products[l, k] = table.average(f[k] * f[l], fields)
        sources.append(SourceAverages(*map(ImmutableMatrix, (means, gradient, products))))
    uses = {symbol: use for use, symbol in table.uses.items()}
    return Derivation(process, uses, tuple(sources), tuple(table.edges))


@lru_cache(maxsize=256)
def measures(process: Process, names: tuple[str, ...]) -> tuple[Measure, ...]:
    """The process's measures of these names, over one table of uses."""
    _require_small(process)
    table = Table(process.functions)
    fields = [Fields.of(process, source) for source in process.sources]
    totals = []
    for name in names:
        parts = zip(process.measures[name], fields, strict=True)
        totals.append(sympy.Add(*(w * table.average(f, law) for (w, f), law in parts if w != 0)))
    uses = {symbol: use for use, symbol in table.uses.items()}
    return tuple(Measure(total, uses) for total in totals)


def measure(process: Process, name: str = "error") -> Expr:
    """A measure with every average written out."""
    ((expression, uses),) = measures(process, (name,))
    return expression.xreplace(values_of(uses))


def values_of(uses: Mapping[Symbol, Use]) -> dict[Symbol, Expr]:
    """Each use written out, unmarked. A committee's thousands of uses share their parts, each built once."""

    @cache
    def built(function: type, *arguments: Expr) -> Expr:
        if function is sympy.asin and not arguments[0].is_number:  # sympy would spend milliseconds on it
            sign = -1 if arguments[0].could_extract_minus_sign() else 1
            return sign * sympy.asin(sign * arguments[0], evaluate=False)
        return function(*arguments)

    def written(part: Expr, known: dict[Expr, Expr]) -> Expr:
        if isinstance(part, Minor):
            return written(part.args[0], known)
        if part.args and part not in known:
            known[part] = built(part.func, *(written(each, known) for each in part.args))
        return known.get(part, part)

    def value(average: Average, arguments: tuple[Expr, ...]) -> Expr:
        return written(
            average.expression, dict(zip(average.arguments, map(unmarked, arguments), strict=True))
        )

    return {symbol: value(*use) for symbol, use in uses.items()}


def unmarked(expression: Expr) -> Expr:
    """The expression without the marks on its minors."""
    return expression.replace(Minor, lambda value, _: value)


def _require_small(process: Process) -> None:
    if process.attracts and process.K > MAX_PROTOTYPES:
        raise ProtodynError(
            f"the theory is limited to {MAX_PROTOTYPES} prototypes and this model has {process.K}; "
            "simulate still runs it"
        )


def _at_small_rate(f: Expr) -> Expr:
    limit = f.xreplace({eta: S.Zero})
    if limit.has(S.ComplexInfinity, S.NaN, S.Infinity):
        raise ProtodynError("this rule divides by eta, so it has no limit for small rates; rescale the rule")
    return limit
