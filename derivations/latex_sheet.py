"""A sheet of equations, apart from how it is printed, and the names that it gives to things.

A symbol that is not a parameter has its LaTeX for a name. Notes are prose with LaTeX between dollars.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import sympy
from sympy import Expr, Function, Symbol

from protodyn.derivations.averages import Average
from protodyn.derivations.stein import Minor
from protodyn.theory.functions import GaussianIntegral, Phi, Theta, orthant2, orthant3, orthant4, phi, t
from protodyn.theory.language import alpha, parameter
from protodyn.theory.process import Process

ORTHANTS = (orthant2, orthant3, orthant4)
_MAX_SWITCH = 4  # operations in a formula of steps that is written where it is used
_INTERNAL_LETTERS = {"m": r"\mu", "z": "x", "C": "C", "c": "c", "t": "t"}


class Rate(Function):  # type: ignore[misc]
    """The derivative of an order parameter by alpha."""


class Mean(Function):  # type: ignore[misc]
    """The average of the first argument, or of its derivative by the second."""


class Over(Function):  # type: ignore[misc]
    """The sum of the first argument over the indices that follow."""


class Named(Function):  # type: ignore[misc]
    """The function whose symbol is the first argument, applied to the others."""


class Line(NamedTuple):
    """left = meaning = right."""

    left: Expr
    right: Expr
    meaning: Expr | None = None


class Block(NamedTuple):
    note: str
    lines: Sequence[Line] = ()


class Sheet(NamedTuple):
    process: Process
    parameters: frozenset[Symbol]  # the names that the user chose
    blocks: Sequence[Block]


class Names:
    """Gives out names that none of the user's parameters has, and remembers what they stand for."""

    def __init__(self, process: Process, further: Iterable[Symbol] = ()) -> None:
        self.parameters = frozenset({*process.parameters, *further} - {alpha})
        self._taken = {re.split(r"[_\d]", symbol.name)[0] for symbol in self.parameters}
        self._counts: Counter[str] = Counter()
        self._known: dict[Expr, Symbol] = {}
        self.definitions: dict[Symbol, Expr] = {}

    def letter(self, letter: str) -> str:
        """The letter, with a tilde if a parameter has it."""
        return rf"\tilde{{{letter}}}" if letter.lstrip("\\") in self._taken else letter

    def symbol(self, letter: str, *indices: object, positive: bool | None = None) -> Symbol:
        parts = list(map(str, indices))
        index = (
            "," if any(len(part) > 1 for part in parts) or re.match(r"[-+]\d", "".join(parts)) else ""
        ).join(parts)
        return Symbol(self.letter(letter) + (f"_{{{index}}}" if index else ""), real=True, positive=positive)

    def define(self, symbol: Symbol, value: Expr) -> Expr:
        """Name the value, unless it or its negative has a name already. Returns what to write for it."""
        if value not in self._known and -value in self._known:
            return -self._known[-value]
        if value not in self._known:
            self._known[value], self.definitions[symbol] = symbol, value
        return self._known[value]

    def numbered(self, letter: str, value: Expr, *indices: str, positive: bool | None = None) -> Expr:
        """As `define`, with the next free number for an index."""
        key = letter + "".join(indices)
        self._counts[key] += value not in self._known and -value not in self._known
        return self.define(self.symbol(letter, *indices, self._counts[key], positive=positive), value)

    def with_minority_prior(self, expression: Expr) -> Expr:
        """The expression with p_- for 1 - p_+."""
        rest = 1 - parameter("p_plus")
        if parameter("p_minus") in self.parameters:
            return expression
        return expression.xreplace({rest: self.define(parameter("p_minus"), rest)})

    def lines(self, used_by: Iterable[Line]) -> list[Line]:
        """The definitions that these lines need and that were not given yet, each before its own parts."""
        found: list[Line] = []
        wave = list(used_by)
        while wave:
            needed = set().union(*(line.right.free_symbols for line in wave))
            wave = [Line(x, self.definitions.pop(x)) for x in list(self.definitions) if x in needed]
            found += wave
        kinds: dict[str, list[Line]] = defaultdict(list)
        for line in found:
            kinds[line.left.name.partition("_")[0]].append(line)
        order = list(self._known.values())
        return [line for kind in kinds.values() for line in sorted(kind, key=lambda x: order.index(x.left))]

    def formal(self, expression: Expr) -> Expr:
        """The expression with printable names for the variables of a named average."""
        internal = (x for x in expression.atoms(Symbol) if x.name.endswith("_") and x != t)
        parts = {x: x.name.split("_") for x in internal}
        return expression.xreplace(
            {
                x: self.symbol(_INTERNAL_LETTERS[letter], *index, positive=x.is_positive)
                for x, (letter, index, _) in parts.items()
            }
        )

    def with_switches(self, expression: Expr) -> Expr:
        """The expression with a name k for each long formula in steps of the parameters."""
        if not (expression.is_Add or expression.is_Mul or expression.is_Pow) or not expression.has(Theta):
            return expression
        switches, others = sympy.sift(expression.args, self._is_switch, binary=True)
        if expression.is_Pow or sympy.count_ops(switch := expression.func(*switches)) <= _MAX_SWITCH:
            return expression.func(*map(self.with_switches, expression.args))
        return expression.func(self.numbered("k", switch), *map(self.with_switches, others))

    def _is_switch(self, expression: Expr) -> bool:
        chosen = {symbol.name for symbol in self.parameters}
        return bool(expression.has(Theta)) and all(x.name in chosen for x in expression.free_symbols)

    def with_minors(self, expression: Expr) -> Expr:
        """The expression with a name for each determinant."""

        def named(value: Expr, _: Expr) -> Expr:
            return value if value.is_Atom else self.numbered(r"\Lambda", value, positive=True)

        return expression.replace(Minor, named)

    def with_arguments(self, expression: Expr, sources: dict[Symbol, str] | None = None) -> Expr:
        """The expression with a name z for each Gaussian argument and r for each correlation.

        An argument that has one of the symbols in `sources` takes that symbol's index.
        """

        def named(letter: str, value: Expr) -> Expr:
            if value.is_number or value.has(t) or (-value).is_Atom or value.is_Atom:
                return value
            if value.could_extract_minus_sign():
                return -named(letter, -value)
            index = sorted({name for symbol, name in (sources or {}).items() if value.has(symbol)})
            if len(index) == 1 and self.symbol(letter, *index) not in self._known.values():
                return self.define(self.symbol(letter, *index), value)
            return self.numbered(letter, value, *index)

        def call(function: Any) -> Expr:
            count = ORTHANTS.index(function.func) + 2 if function.func in ORTHANTS else 1
            return function.func(*(named("z" if i < count else "r", x) for i, x in enumerate(function.args)))

        return expression.replace(lambda e: isinstance(e, (Phi, phi, *ORTHANTS)), call)

    def defined(self, left: Expr, average: Average, right: Expr | None = None) -> Line:
        """The line that defines a named average."""
        slope = () if average.slope is None else (Symbol(f"z_{average.slope + 1}_", real=True),)
        body = self.with_arguments(
            self.with_minors(self.formal(average.expression if right is None else right))
        )
        return Line(self.formal(left), body, self.formal(Mean(average.integrand, *slope)))


def glossary(blocks: Iterable[Block], names: Names) -> list[Block]:
    """A sentence on the special functions that the blocks use, if any."""
    used = sympy.Tuple(*(line.right for block in blocks for line in block.lines))
    variable = names.letter("t")
    parts = []
    if used.has(Phi, phi, GaussianIntegral):
        parts.append(r"$\Phi$ is the standard normal distribution function and $\varphi$ its density")
    if used.has(*ORTHANTS):
        parts.append(
            r"$\Phi_n$ is the joint distribution function of $n$ standard normal variables, whose arguments "
            "are the upper limits and then the correlations 12, 13, ..., 23, ..."
        )
    if used.has(GaussianIntegral):
        parts.append(
            rf"$D{variable} = \varphi({variable})\,d{variable}$, over the real line unless limits are given, "
            "and an integral whose upper limit is below its lower one is zero"
        )
    return [Block("; ".join(parts).removesuffix(".") + ".")] if parts else []
