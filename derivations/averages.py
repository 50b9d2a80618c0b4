"""Named averages, and the table of where each is used."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import sympy
from sympy import Expr, S, Symbol

from protodyn.derivations.cells import independent_cells
from protodyn.derivations.forms import Affine, Direction, affine
from protodyn.derivations.pieces import pieces
from protodyn.derivations.stein import Minor, closed_form, covariance, moments, z
from protodyn.derivations.terms import Term, constant, terms
from protodyn.theory.functions import KINKS, Theta
from protodyn.theory.process import Process, Source, noise, written_out
from protodyn.theory.sizes import MAX_SUMMANDS, length, require_short_closed_forms, summands


class Average(NamedTuple):
    """<integrand(z_1, z_2, ...)>, or with a `slope`, the average of its derivative by that z."""

    integrand: Expr
    slope: int | None
    arguments: tuple[Symbol, ...]  # the means, unless they are zero; the covariances; any constants
    expression: Expr


class Use(NamedTuple):
    average: Average
    arguments: tuple[Expr, ...]

    def expression(self) -> Expr:
        return self.average.expression.xreplace(
            dict(zip(self.average.arguments, self.arguments, strict=True))
        )


@dataclass(frozen=True)
class Fields:
    """The Gaussian law of some variables: their means, and their covariance as `variance` x `overlaps`."""

    variables: tuple[Symbol, ...]
    means: tuple[Expr, ...]
    variance: Expr
    overlaps: tuple[tuple[Expr, ...], ...]
    _known: dict[tuple[Direction, Direction], Expr] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, process: Process, source: Source) -> "Fields":
        """The signals of one source: means R mu and T mu, and covariance v [[Q, R], [R', T]], for h and b."""
        space = process.space
        gram = sympy.Matrix(sympy.BlockMatrix([[space.Q, space.R], [space.R.T, process.T]]))
        variables = tuple(x for x in source.variables if x != noise)
        forms = [loading(process, x) for x in variables]
        means = list(gram[:, process.K :] * sympy.Matrix(source.centre))
        L = sympy.Matrix([form.slopes for form in forms])
        overlaps = tuple(map(tuple, (L * gram * L.T).tolist()))
        return cls(variables, tuple(form.of(means) for form in forms), source.variance, overlaps)

    def mean(self, form: Affine) -> Expr:
        scale, direction = form.scale_and_direction()
        return scale * sympy.expand_mul(Affine(direction).of(self.means)) + form.offset

    def covariance(self, x: Affine, y: Affine) -> Expr:
        (x_scale, a), (y_scale, b) = x.scale_and_direction(), y.scale_and_direction()
        key = a, b
        if key not in self._known:
            rows = (
                Affine(b).of(row) if slope != 0 else S.Zero
                for slope, row in zip(a, self.overlaps, strict=True)
            )
            overlap = sympy.expand_mul(Affine(a).of(list(rows)))
            if a == b and not overlap.is_positive:
                content, overlap = overlap.as_content_primitive()
                overlap = content * Minor(overlap, 0)
            self._known[key] = overlap
        return x_scale * y_scale * self.variance * self._known[key]


@cache
def loading(process: Process, signal: Symbol) -> Affine:
    """A signal as an affine form of the fields h and b."""
    form = affine(process.signals[signal], process.space.h + process.space.b)
    assert form is not None
    return form


class Table:
    """Gives each distinct use of an average a symbol, and averages functions in those symbols."""

    def __init__(self, functions: Mapping[sympy.FunctionClass, Expr]) -> None:
        self.functions = tuple(functions.items())
        self.uses: dict[Use, Symbol] = {}
        self._kinds: dict[Average, int] = {}  # with their lengths
        self.edges: dict[tuple[Expr, Expr], None] = {}  # the mean and the variance of each step's argument

    def average(self, function: Expr, fields: Fields) -> Expr:
        """<function>."""
        return sympy.Add(*(c * self._named(use(None)) for c, _, use in self._parts(function, fields)))

    def gradient(self, function: Expr, fields: Fields) -> list[Expr]:
        """<d function / d x> for each variable x."""
        return _gradient(self._parts(function, fields), fields, self._named)

    def _named(self, use: Use) -> Expr:
        if not use.average.arguments or use.average.expression.is_number:
            return use.average.expression
        if use.average not in self._kinds and not self.functions:  # `composite` has its own count
            self._kinds[use.average] = length(use.average.expression)
            require_short_closed_forms(sum(self._kinds.values()))
        if use not in self.uses:
            self.uses[use] = Symbol(f"I_{len(self.uses)}_", real=True)
        return self.uses[use]

    def _parts(self, function: Expr, fields: Fields) -> list["_Part"]:
        if self.functions:
            if _stepped(self.functions):
                squares = (row[i] for i, row in enumerate(fields.overlaps))
                self.edges |= dict.fromkeys((S.Zero, square) for square in squares)
            return list(_named_parts(function, fields, self.functions))
        for term in terms(function, fields.variables):
            steps = (form for gate, form in zip(term.shape.gates, term.forms, strict=True) if gate == "Theta")
            self.edges |= dict.fromkeys((fields.mean(form), fields.covariance(form, form)) for form in steps)
        return _parts(function, fields)


# A coefficient, the forms z_i, and the use of the average or of its derivative by one of them.
_Part = tuple[Expr, Sequence[Affine], Callable[[int | None], Use]]


def _parts(function: Expr, fields: Fields) -> list[_Part]:
    def part(term: Term, coefficient: Expr) -> _Part:
        means = [fields.mean(form) for form in term.forms]
        centred = all(m == 0 for m in means)
        pairs = combinations_with_replacement(term.forms, 2)
        values = (*([] if centred else means), *(fields.covariance(*pair) for pair in pairs), *term.constants)
        names = (*moments(len(means), centred), *map(constant, range(len(term.constants))))
        integrand = term.shape.integrand()

        def use(slope: int | None) -> Use:
            return Use(Average(integrand, slope, names, closed_form(term.shape, centred, slope)), values)

        return coefficient, term.forms, use

    return [part(*each) for each in terms(function, fields.variables).items()]


def _gradient(parts: Iterable[_Part], fields: Fields, value: Callable[[Use], Expr]) -> list[Expr]:
    total: list[list[Expr]] = [[] for _ in fields.variables]
    for coefficient, forms, use in parts:
        for i, form in enumerate(forms):
            derivative = coefficient * value(use(i))
            for row, slope in zip(total, form.slopes, strict=True):
                row += [slope * derivative] if slope != 0 else []
    return [sympy.Add(*row) for row in total]


_Functions = tuple[tuple[sympy.FunctionClass, Expr], ...]


def _stepped(functions: _Functions) -> bool:
    return any(body.has(*KINKS) for _, body in functions)


def _named_parts(function: Expr, fields: Fields, functions: _Functions) -> Iterator[_Part]:
    """Products of named functions of centred fields, each pattern of which is one average."""
    stepped = _stepped(functions)
    order = [name for name, _ in reversed(functions)]
    place = {x: i for i, x in enumerate(fields.variables)}
    axes = [Affine(tuple(S(int(i == j)) for j in place.values())) for i in place.values()]
    for product in sympy.Add.make_args(sympy.expand(function)):
        coefficient = S.One
        applied: dict[int, list[int]] = defaultdict(list)
        for base, power in product.as_powers_dict().items():
            if base == noise:
                coefficient *= 0 if power % 2 else sympy.factorial2(power - 1)
            elif base.func in order:
                applied[place[base.args[0]]] += [order.index(base.func)] * int(power)
            else:
                coefficient *= base**power
        # Steps of one field must be merged, as their joint density is singular. Smooth factors need not be.
        groups = [(tuple(sorted(kinds)), i) for i, kinds in applied.items()]
        groups = sorted(groups if stepped else [((kind,), i) for kinds, i in groups for kind in kinds])
        integrand = _pattern(tuple(tuple(order[kind] for kind in kinds) for kinds, _ in groups))
        indices = [i for _, i in groups]
        values = tuple(fields.overlaps[i][j] for i, j in combinations_with_replacement(indices, 2))

        def use(slope: int | None, integrand: Expr = integrand, values: tuple[Expr, ...] = values) -> Use:
            average = composite(integrand, functions, slope)
            return Use(average, values + average.arguments[len(values) :])

        if coefficient != 0:
            yield coefficient, [axes[i] for i in indices], use


@cache
def _pattern(groups: tuple[tuple[sympy.FunctionClass, ...], ...]) -> Expr:
    return sympy.Mul(*(name(z(i)) for i, names in enumerate(groups) for name in names))


@cache
def composite(integrand: Expr, functions: _Functions, slope: int | None = None) -> Average:
    """The average of a product of named functions of centred z_1, z_2, ..., in their covariances."""
    span = range(len(integrand.free_symbols))
    overlaps = tuple(tuple(covariance(i, j) for j in span) for i in span)
    fields = Fields(tuple(map(z, span)), (S.Zero,) * len(span), S.One, overlaps)
    factors = (integrand.as_independent(x, as_Add=False)[1] for x in fields.variables)
    ramps = (
        _ramps(written_out(factor, functions), x) for factor, x in zip(factors, fields.variables, strict=True)
    )
    parts = (part for each in itertools.product(*ramps) for part in _parts(sympy.Mul(*each), fields))
    written = 0

    def value(use: Use) -> Expr:
        nonlocal written
        require_short_closed_forms(written := written + length(use.average.expression))
        return use.expression()

    if slope is None:
        total = _collected(sympy.Add(*(coefficient * value(use(None)) for coefficient, _, use in parts)))
    else:
        total = _collected(_gradient(parts, fields, value)[slope])
    names = moments(len(span), centred=True)
    return Average(integrand, slope, (*names, *sorted(total.free_symbols - set(names), key=str)), total)


def _ramps(function: Expr, x: Symbol) -> list[Expr]:
    """Summands of a piecewise polynomial, each with at most one step, a rising one. Any other stays whole.

    x^3 + max(x, 0) then keeps its cube out of the orthants, where piece by piece it would be in all 16.
    """
    found = pieces(function, (x,))
    if not all(part.is_polynomial(x) for _, part in found):
        return [function]
    behind: dict[Expr, Expr] = defaultdict(lambda: S.Zero)
    for cell, part in found:
        for steps, weight in independent_cells(cell).items():
            (form,) = steps or [Affine((S.Zero,), S.One)]
            if form.lead < 0:
                behind[S.One] += weight * part
                form, weight = form.times(-1), -weight
            behind[Theta(form.of([x]))] += weight * part
    return [
        step * total
        for step, part in behind.items()
        if (total := sympy.factor_terms(sympy.expand(part))) != 0
    ]


def _collected(total: Expr) -> Expr:
    """The sum with its constants cancelled, and its terms gathered by their arcsines, orthants and roots."""
    opaque = [power for power in total.atoms(sympy.Pow) if power.exp.is_negative or not power.exp.is_Integer]
    hidden = {e: sympy.Dummy() for e in [*opaque, *total.atoms(sympy.Function)] if not e.is_number}
    shown = {dummy: e for e, dummy in hidden.items()}
    plain = total.xreplace(hidden)
    if summands(plain) > MAX_SUMMANDS:  # gathering would only lengthen it
        return total
    gathered: dict[Expr, list[Expr]] = defaultdict(list)
    for term in sympy.Add.make_args(sympy.expand(plain)):
        factors = sympy.Mul.make_args(term.xreplace(shown))
        kernel, rest = sympy.sift(factors, lambda f: not (f.is_number or f.is_polynomial()), binary=True)
        gathered[sympy.Mul(*kernel)].append(sympy.Mul(*rest))
    return sympy.Add(*(kernel * sympy.factor_terms(sympy.Add(*rest)) for kernel, rest in gathered.items()))
