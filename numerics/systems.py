"""A process's ODEs as programs in a frame's coordinates, with any schedules written in."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, reduce

import sympy
from sympy import Expr, Matrix, S, Symbol

from protodyn.derivations.averages import Use
from protodyn.derivations.odes import derivation, flow, unmarked
from protodyn.derivations.stein import Minor
from protodyn.numerics.frames import Frame
from protodyn.numerics.programs import Program, Step, changed, measures_program, named
from protodyn.numerics.setting import Setting
from protodyn.theory.functions import Larger, Smaller
from protodyn.theory.language import alpha
from protodyn.theory.process import Process

ERRORS = ("error", "error_plus", "error_minus")

_atan2 = sympy.Function("atan2", real=True)  # sympy's own turns into atan when it can


@dataclass(frozen=True, eq=False)
class System:
    frame: Frame
    schedules: tuple[tuple[Symbol, Expr], ...]
    symbols: tuple[Symbol, ...]  # the numerical parameters

    @property
    def process(self) -> Process:
        return self.frame.process

    @property
    def autonomous(self) -> bool:
        return not (self.process.uses_alpha or any(each.has(alpha) for _, each in self.schedules))

    @cached_property
    def rates(self) -> Program:
        """The derivative of the state, for floats."""
        return self._rates(apart=True) if self._kinked else self.exact_rates

    @cached_property
    def exact_rates(self) -> Program:
        """The same with no floor under any angle, for work in high precision."""
        return self._rates(apart=False)

    @property
    def _kinked(self) -> bool:
        process = self.process
        return bool(derivation(process).edges) and not process.attracts and process.K + process.M > 2

    def _rates(self, apart: bool) -> Program:
        frame, K, M = self.frame, self.process.K, self.process.M
        derived = derivation(self.process)
        L = Matrix(frame.L)
        pull = L * derived.pull * sympy.diag(Matrix(frame.inverse), sympy.eye(M))
        diffusion = L * derived.diffusion * L.T
        steps = self._in_frame(derived.uses.items())
        if apart:
            steps = self._kept_apart(steps)
        if self.process.attracts or K == 1:
            # The large and opposite pulls of two close prototypes cancel here, exactly.
            uses = set(derived.uses)
            pull, diffusion = (each.applyfunc(lambda e: _gathered(e, uses)) for each in (pull, diffusion))
        pull = named(pull.applyfunc(self._expression), "pull", steps)
        diffusion = named(diffusion.applyfunc(self._expression), "diffusion", steps)
        dX, _ = flow(pull, diffusion, frame.X, frame.P, sympy.eye(M))
        _, dP = flow(pull, diffusion, sympy.zeros(K, M), frame.P, sympy.eye(M))
        drift = self.process.drift
        return self._program(steps, frame.flat(dX - drift * frame.X, dP + 2 * drift * frame.planar))

    @cached_property
    def outputs(self) -> Program:
        """R and all of Q, row by row, then the error and, for prototypes, the two class errors."""
        errors = measures_program(self.process, [name for name in ERRORS if name in self.process.measures])
        overlaps = [self.frame.overlaps[x] for x in (*self.process.space.R, *self.process.space.Q)]
        # A committee's error is a sum of either sign, which rounding can take below zero.
        measured = [Larger(self._expression(error), S.Zero) for error in errors.outputs]
        return self._program(self._in_frame(errors.steps), (*overlaps, *measured))

    @cached_property
    def scales(self) -> Program:
        """What an error in each coordinate is measured against.

        That is the product of the lengths involved, so that a short vector keeps its direction, but at most
        1 + |value|/8, so that overlaps much smaller than the lengths stay accurate too.
        """
        frame, K = self.frame, self.process.K
        squares = [frame.P[i, i] + frame.planar[i, i] for i in range(K)]
        if self.process.attracts and frame.anchor is not None:
            squares[frame.anchor] = sympy.Add(*squares)
        elif not self.process.attracts and K > 1:  # a spare unit dies away, until its rates are all rounding
            squares = [square + sympy.Add(*squares) / 100 for square in squares]
        steps: list[Step] = []
        lengths = named(Matrix([sympy.sqrt(Minor(square, 0)) for square in squares]), "length", steps)
        products = lengths * lengths.T
        if K == 1:  # the angle to the teacher is sqrt(P)/length
            products[0] = lengths[0] * sympy.sqrt(Minor(frame.P[0], squares[0] / 10**8))
        natural = frame.flat(lengths * sympy.ones(1, self.process.M), products)
        # An error rate sees the boundary in a cluster's deviations, and its tilt from as far as the centre.
        blurs = (
            9 * source.variance / Larger(S.One, sum(c**2 for c in source.centre) / S(4))
            for source in self.process.sources
        )
        sharpness, share = sympy.sqrt(reduce(Smaller, dict.fromkeys(blurs), S.One)), S.One / 8
        if self.process.attracts and frame.anchor is not None and K > 1:
            # A prototype much shorter than the anchor is a small difference of large coordinates.
            Q = [frame.overlaps[x] for x in self.process.space.Q.diagonal()]
            share *= Larger(S.One / 8, (2 + reduce(Smaller, Q)) / (2 + Q[frame.anchor]))
        sharpness, share = named(Matrix([sharpness, share]), "factor", steps)
        sizes = zip(natural, frame.state, strict=True)
        return self._program(steps, (sharpness * Smaller(size, 1 + share * abs(x)) for size, x in sizes))

    def _kept_apart(self, steps: list[Step]) -> list[Step]:
        """The averages as if no unit came within an angle of 1e-5 of the teachers' plane.

        Any nearer, rounding swamps the averages of a kinked activation. This floors the error near 1e-10.
        """
        P, planar = self.frame.P, self.frame.planar
        first: list[Step] = []
        floored = [sympy.sqrt(P[k, k] ** 2 + (planar[k, k] / 10**10) ** 2) for k in range(self.process.K)]
        apart = dict(zip(P.diagonal(), named(Matrix(floored), "apart", first), strict=True))
        change = cache(lambda expression: expression.xreplace(apart))
        return first + [(symbol, changed(value, change)) for symbol, value in steps]

    def _program(self, steps: Iterable[Step], outputs: Iterable[Expr]) -> Program:
        program = Program(self.frame.state, self.process.parameters, tuple(steps), tuple(outputs))
        return program.substituted(dict(self.schedules), self.symbols)

    def _in_frame(self, steps: Iterable[Step]) -> list[Step]:
        moved = [(symbol, changed(value, self._expression)) for symbol, value in steps]
        if self.process.K == self.process.M == 1:
            return [(symbol, _small_angle(value)) for symbol, value in moved]
        return moved

    @cached_property
    def _expression(self) -> Callable[[Expr], Expr]:
        """Writes R and Q in the frame's coordinates, multiplying out each sum so that its terms cancel."""
        overlaps = self.frame.overlaps

        @cache
        def moved(expression: Expr) -> Expr:
            if expression.is_Atom or overlaps.keys().isdisjoint(expression.free_symbols):
                return overlaps.get(expression, expression)
            parts = [moved(part) for part in expression.args]
            if expression.is_Add:
                parts = [sympy.expand_mul(part, deep=False) for part in parts]
            return expression.func(*parts)

        return moved


def _gathered(combination: Expr, unknowns: set[Expr]) -> Expr:
    """A linear combination of the unknowns with each written once, so that opposite terms cancel."""
    weights: dict[Expr, Expr] = defaultdict(lambda: S.Zero)

    def add(part: Expr, weight: Expr) -> None:
        if part.is_Add and part.has_xfree(unknowns):
            for term in part.args:
                add(term, weight)
            return
        inner, outer = sympy.sift(sympy.Mul.make_args(part), lambda f: f.has_xfree(unknowns), binary=True)
        if len(inner) == 1 and inner[0].is_Add:
            add(inner[0], weight * sympy.Mul(*outer))
        else:
            weights[sympy.Mul(*inner)] += weight * sympy.Mul(*outer)

    add(combination, S.One)
    return sympy.Add(*(weight * x for x, weight in weights.items() if sympy.expand_mul(weight) != 0))


def _small_angle(value: Expr | Use) -> Expr:
    """A single student's average, with QT - R^2 and its arcsines in terms of P."""

    def minor(size: Expr, _: Expr = S.Zero) -> Expr:
        return Minor(sympy.expand(unmarked(size)), 0)

    def arccosine(x: Expr) -> Expr:
        top, bottom = x.as_numer_denom()
        return _atan2(sympy.sqrt(minor(bottom**2 - top**2)), top)

    expression = (value.expression() if isinstance(value, Use) else value).replace(Minor, minor)
    angles = {arcsine: arccosine(arcsine.args[0]) for arcsine in expression.atoms(sympy.asin)}
    expression = expression.xreplace({arcsine: S.Pi / 2 - angle for arcsine, angle in angles.items()})
    return _gathered(expression, set(angles.values())) if angles else expression


def system_of(setting: Setting, anchor: int | None = 0) -> System:
    return _system(setting.process, anchor, tuple(setting.schedules.items()), setting.symbols)


@lru_cache(maxsize=256)
def _system(
    process: Process,
    anchor: int | None,
    schedules: tuple[tuple[Symbol, Expr], ...],
    symbols: tuple[Symbol, ...],
) -> System:
    return System(Frame(process, anchor), schedules, symbols)
