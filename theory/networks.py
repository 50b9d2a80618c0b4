"""Students that learn from a teacher network, on inputs xi ~ Normal(0, I)."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass

import sympy
from sympy import Expr, ImmutableMatrix, S, Symbol

from protodyn import ProtodynError
from protodyn.theory.conditions import Condition, ageing
from protodyn.theory.functions import Theta
from protodyn.theory.language import Vocabulary, formula, meaning
from protodyn.theory.overflow import without_overflow
from protodyn.theory.process import Process, Source, Space, as_list, noise, plain, symbol_named
from protodyn.theory.syntax import Text, nearest, read

MAX_UNITS = 10  # students, and teachers
ACTIVATIONS = {"erf": "erf(x/sqrt(2))", "relu": "max(x, 0)", "linear": "x"}

g = sympy.Function("g", real=True)
g_prime = sympy.Function("g'", real=True)


@dataclass(frozen=True)
class Student:
    """One student, and a teacher of unit length whose label sign(b) is flipped with probability `noise`.

    The error is the rate of disagreement with the teacher's true label. Each field may be a formula.
    """

    noise: float | str = 0
    drift: float | str = 0
    decay: float | str = 0

    def process(self, name: str, text: Text) -> Process:
        """This model learning by the rule in `text`."""
        space = Space(("1",), ("1",))
        (h,), (b,) = space.h, space.b
        flipped = formula(self.noise, "noise")
        drift, decay = formula(self.drift, "drift"), formula(self.decay, "decay")

        def rule(sigma: Expr, h: Expr, b: Expr) -> Expr:
            names = {"sigma": lambda: sigma, "h": lambda: h, "b": lambda: b, "T": lambda: S.One}
            names |= {"R": lambda: space.R[0], "Q": lambda: space.Q[0]}
            return meaning(text, Vocabulary(names, setting="a rule for a single student"))

        sources = tuple(
            Source(called, prior, S.One, (S.Zero,), (without_overflow(rule(sigma, h, b)),), (h, b))
            for called, prior, sigma in (("+", 1 - flipped, sympy.sign(b)), ("-", flipped, -sympy.sign(b)))
            if prior != 0
        )
        mistake = Theta(h) * Theta(-b) + Theta(-h) * Theta(b)
        return Process(
            name=name,
            text=text.line,
            shown=rule(*map(symbol_named, ("sigma", "h", "b"))),
            model={"model": "student"} | {key: plain(value) for key, value in vars(self).items()},
            space=space,
            T=ImmutableMatrix([[1]]),
            sources=sources,
            signals={h: h, b: b},
            attracts=False,
            measures={"error": tuple((source.prior, mistake) for source in sources)},
            twins=(),
            drift=drift,
            decay=decay,
            conditions=(Condition(flipped, "between 0 and 1", "the label noise"), *ageing(drift, decay)),
        )


@dataclass(frozen=True)
class Committee:
    """A two-layer network, sum_k g(h_k), that learns sum_n g(b_n) by gradient descent on the squared error.

    `activation` is erf, relu, linear or a formula in x. `T` holds the teachers' overlaps, the identity by
    default, and `noise` is the variance of Gaussian noise on the teacher's output. The error leaves that
    noise out. `T`'s entries, `noise`, `drift` and `decay` may be formulas.
    """

    students: int = 1
    teachers: int = 1
    activation: str = "erf"
    T: Sequence[Sequence[float | str]] | float | str = 1
    noise: float | str = 0
    drift: float | str = 0
    decay: float | str = 0

    def process(self) -> Process:
        """This model learning by the rule that its loss gives."""
        space = Space(_units(self.students, "students"), _units(self.teachers, "teachers"))
        x = Symbol("x", real=True)
        activation = self._activation(x)
        variance = formula(self.noise, "noise")
        drift, decay = formula(self.drift, "drift"), formula(self.decay, "decay")

        residual = sympy.Add(*map(g, space.b)) - sympy.Add(*map(g, space.h))
        seen = residual + sympy.sqrt(variance) * noise
        # f_k = -d/dh_k of the loss seen^2/2, by the chain rule.
        f = tuple(-seen * seen.diff(g(h)) * g_prime(h) for h in space.h)
        # Away from a kink, the derivative of a step or of a sign is zero.
        slope = activation.diff(x).replace(sympy.DiracDelta, lambda *_: S.Zero)
        if slope == 0:
            raise ProtodynError(
                f"the activation {self.activation} is flat, so it gives no gradient to follow"
            )
        signals = (*space.h, *space.b, noise)
        return Process(
            name=f"{self.activation} committee",
            text=str(self.activation),
            shown=activation,
            model={"model": "committee"} | {key: plain(value) for key, value in vars(self).items()},
            space=space,
            T=self._overlaps(),
            sources=(Source("", S.One, S.One, (S.Zero,) * len(space.b), f, signals),),
            signals={signal: signal for signal in signals},
            attracts=False,
            measures={"error": ((S.Half, residual**2),)},
            twins=(tuple(range(len(space.h))),) if len(space.h) > 1 else (),
            drift=drift,
            decay=decay,
            conditions=(Condition(variance, "zero or more", "the noise variance"), *ageing(drift, decay)),
            functions={g: sympy.Lambda(x, activation), g_prime: sympy.Lambda(x, slope)},
        )

    def _activation(self, x: Symbol) -> Expr:
        typed = str(self.activation)
        text = read(ACTIVATIONS.get(typed.strip().lower(), typed))
        if not text.names & {"x", "h"}:
            hint = nearest(typed, ACTIVATIONS) or "try max(x, 0) + a*min(x, 0)"
            raise ProtodynError(f"the activation {typed} is not erf, relu, linear or a formula in x; {hint}")
        return meaning(text, Vocabulary({"x": lambda: x, "h": lambda: x}, setting="an activation"))

    def _overlaps(self) -> ImmutableMatrix:
        M = self.teachers
        if isinstance(self.T, str | numbers.Real):
            return ImmutableMatrix(sympy.eye(M) * formula(self.T, "T"))
        rows = [
            [formula(entry, "T") for entry in as_list(row, "each row of T")] for row in as_list(self.T, "T")
        ]
        if [len(row) for row in rows] != [M] * M or not ImmutableMatrix(rows).is_symmetric():
            raise ProtodynError(f"T must be a symmetric {M} x {M} matrix, with a row for each teacher")
        return ImmutableMatrix(rows)


committee = Committee  # the public name


def _units(count: object, what: str) -> tuple[str, ...]:
    if isinstance(count, bool) or not isinstance(count, numbers.Integral) or not 1 <= int(count) <= MAX_UNITS:
        raise ProtodynError(
            f"{what} must be a whole number from 1 to the limit of {MAX_UNITS}, not {count!r}"
        )
    return tuple(str(k + 1) for k in range(int(count)))
