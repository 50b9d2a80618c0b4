"""A learning process: a rule bound to a model, in the one form that theory and simulation both read.

An example xi comes from one of several Gaussian sources, and moves each of K units by

    w_k += (eta/N) (f_k xi - g_k w_k) - (decay/N) w_k,

with g = f for prototypes and g = 0 for networks. The f_k are functions of the fields h_k = w_k.xi and
b_m = B_m.xi, and of the overlaps R_km = w_k.B_m and Q_kl = w_k.w_l. The overlaps of the B_m are T.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import sympy
from sympy import Expr, ImmutableMatrix, S, Symbol

from protodyn import ProtodynError
from protodyn.theory.conditions import Condition, domain
from protodyn.theory.functions import KINKS
from protodyn.theory.language import alpha, eta, parameter
from protodyn.theory.syntax import nearest

DEFAULTS = {"eta": 1.0, "lam": 1.0, "p_plus": 0.5, "v_plus": 1.0, "v_minus": 1.0}

noise = Symbol("zeta_", real=True)
"""A standard normal variable, drawn anew for each example and independent of it."""


@dataclass(frozen=True)
class Source:
    """With probability `prior`, xi ~ Normal(sum_m centre_m B_m, variance I), and the rule is `f`."""

    name: str
    prior: Expr
    variance: Expr
    centre: tuple[Expr, ...]
    f: tuple[Expr, ...]
    variables: tuple[Symbol, ...]  # the signals, in the order that makes a mistake a positive difference


@dataclass(frozen=True)
class Space:
    """The symbols of K units and M reference vectors."""

    units: tuple[str, ...]
    references: tuple[str, ...]

    @cached_property
    def h(self) -> tuple[Symbol, ...]:
        return tuple(Symbol(f"h_{k}_", real=True) for k in self.units)

    @cached_property
    def b(self) -> tuple[Symbol, ...]:
        return tuple(Symbol(f"b_{m}_", real=True) for m in self.references)

    @cached_property
    def R(self) -> ImmutableMatrix:
        return ImmutableMatrix([[self._overlap("R", k, m) for m in self.references] for k in self.units])

    @cached_property
    def Q(self) -> ImmutableMatrix:
        K = len(self.units)
        return ImmutableMatrix(
            K, K, lambda k, l: self._overlap("Q", self.units[min(k, l)], self.units[max(k, l)])
        )

    @cached_property
    def pairs(self) -> tuple[tuple[int, int], ...]:
        """The indices k <= l of Q."""
        return tuple((k, l) for k in range(len(self.units)) for l in range(k, len(self.units)))

    @cached_property
    def order_parameters(self) -> tuple[Symbol, ...]:
        """R row by row, then the upper triangle of Q."""
        return (*self.R, *(self.Q[pair] for pair in self.pairs))

    def _overlap(self, letter: str, i: str, j: str) -> Symbol:
        if len(self.units) == len(self.references) == 1:
            return Symbol(letter, real=True)
        return Symbol(f"{letter}_{i}{',' if len(i + j) > 2 else ''}{j}", real=True)


@dataclass(frozen=True)
class Process:
    """Equal processes share all that is derived and compiled, as when a worker gets one with each task."""

    name: str  # the catalogue's name, or else the text
    text: str
    shown: Expr  # f_k as it is printed, with labels and distances as symbols
    model: Mapping[str, Any]  # the model's fields as plain data, as in a model file
    space: Space
    T: ImmutableMatrix
    sources: tuple[Source, ...]
    signals: Mapping[Symbol, Expr]  # what the f_k are written in: affine in the fields and `noise`
    attracts: bool  # whether g = f
    # A measure is the sum over the sources of weight * <function of the signals>.
    measures: Mapping[str, tuple[tuple[Expr, Expr], ...]]
    twins: tuple[tuple[int, ...], ...]  # sets of two or more units that the rule cannot tell apart
    drift: Expr = S.Zero
    decay: Expr = S.Zero
    conditions: tuple[Condition, ...] = ()
    # Named functions of one signal in the f_k and the measures, each with its sympy.Lambda.
    functions: Mapping[Any, Expr] = field(default_factory=dict)
    small_rate: bool = False  # the limit eta -> 0, in the time eta*alpha

    def __post_init__(self) -> None:
        for condition in self.conditions:
            condition.require({})

    def __hash__(self) -> int:
        return hash((self.text, self.small_rate))

    @property
    def K(self) -> int:
        return len(self.space.units)

    @property
    def M(self) -> int:
        return len(self.space.references)

    @cached_property
    def _symbols(self) -> set[Symbol]:
        parts = [self.T, self.drift, self.decay, *self.functions.values()]
        for source in self.sources:
            parts += [source.prior, source.variance, *source.centre, *source.f]
        symbols = set().union(*(part.free_symbols for part in parts))
        return symbols - {*self.signals, *self.space.order_parameters}

    @cached_property
    def parameters(self) -> tuple[Symbol, ...]:
        """The model's usual parameters first, then the others by name."""
        symbols = (self._symbols | {eta}) - ({alpha, eta} if self.small_rate else {alpha})
        usual = [symbol for symbol in map(parameter, DEFAULTS) if symbol in symbols]
        return (*usual, *sorted(symbols - set(usual), key=str))

    @property
    def uses_alpha(self) -> bool:
        return alpha in self._symbols

    @cached_property
    def edge_conditions(self) -> tuple[Condition, ...]:
        """What the rule's steps need. Anywhere else an undefined number shows as NaN, but a step hides it."""
        rules = sympy.Tuple(*self.functions.values(), *(f for source in self.sources for f in source.f))
        return domain(rules.atoms(*KINKS), self.parameters)

    def unknown(self, name: str, known: Sequence[str]) -> ProtodynError:
        """The refusal of a name that is none of the known parameters."""
        if name == "eta" and self.small_rate:
            return ProtodynError(
                "eta has no value in the limit of small rates, where time is eta*alpha; leave it out"
            )
        if name == "p_minus" and "p_plus" in known:
            return ProtodynError("there is no parameter p_minus; it is 1 - p_plus, so give p_plus")
        hint = nearest(name, known) or f"the parameters are {', '.join(known)}"
        return ProtodynError(f"there is no parameter {name}; {hint}")

    def missing(self, name: str) -> ProtodynError:
        return ProtodynError(f"the parameter {name} has no default; give it a value, as in {name}=1")

    def written_out(self, expression: Expr) -> Expr:
        """The expression with the named functions replaced by their formulas."""
        return written_out(expression, self.functions.items())


def written_out(expression: Expr, functions: Iterable[tuple[Any, Expr]]) -> Expr:
    for function, definition in functions:
        expression = expression.replace(function, definition)
    return expression


def as_list(given: Any, what: str) -> list[Any]:
    """A model's field that holds a list, a tuple or an array."""
    entries = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(entries, str) or not isinstance(entries, Sequence):
        raise ProtodynError(f"{what} must be a list, not {given!r}")
    return list(entries)


def plain(value: Any) -> Any:
    """Nested formulas as nested lists of text, for a model's record."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [plain(entry) for entry in value]
    return value if isinstance(value, int) else str(value)


def symbol_named(name: str) -> Symbol:
    """A symbol that is only ever printed, as its name's LaTeX."""
    return sympy.Symbol(name, real=True)
