"""Straight-line programs: the form that kernels and Python modules are generated from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import sympy
from sympy import Expr, Matrix, Symbol

from protodyn.derivations.averages import Use
from protodyn.derivations.odes import derivation, measures
from protodyn.theory.language import alpha
from protodyn.theory.process import Process

Step = tuple[Symbol, Expr | Use]


@dataclass(frozen=True, eq=False)
class Program:
    """A function of (alpha, state, parameters). Each step names a value that later ones may use."""

    state: tuple[Symbol, ...]
    parameters: tuple[Symbol, ...]
    steps: tuple[Step, ...]
    outputs: tuple[Expr, ...]

    @property
    def inputs(self) -> tuple[Symbol, ...]:
        return (alpha, *self.state, *self.parameters)

    def expanded(self) -> list[Expr]:
        """The outputs in terms of the inputs alone."""
        known: dict[Symbol, Expr] = {}
        for symbol, value in self.steps:
            known[symbol] = (value.expression() if isinstance(value, Use) else value).xreplace(known)
        return [output.xreplace(known) for output in self.outputs]

    def substituted(self, values: Mapping[Symbol, Expr], parameters: tuple[Symbol, ...]) -> "Program":
        """The program with formulas, in these new parameters, in place of some old ones."""
        if not values:
            return Program(self.state, parameters, self.steps, self.outputs)
        steps = tuple((symbol, changed(value, lambda e: e.xreplace(values))) for symbol, value in self.steps)
        return Program(self.state, parameters, steps, tuple(e.xreplace(values) for e in self.outputs))


def changed(value: Expr | Use, change: Callable[[Expr], Expr]) -> Expr | Use:
    """A step's value with `change` applied to it, or to the arguments of a use."""
    return (
        Use(value.average, tuple(map(change, value.arguments))) if isinstance(value, Use) else change(value)
    )


def named(matrix: Matrix, letter: str, steps: list[Step]) -> Matrix:
    """The matrix with a symbol for each compound entry, whose definition is added to `steps`."""
    symbols: dict[Expr, Symbol] = {}

    def name(entry: Expr) -> Expr:
        if entry.is_Atom:
            return entry
        if entry not in symbols and -entry in symbols:
            return -symbols[-entry]
        return symbols.setdefault(entry, Symbol(f"{letter}_{len(symbols)}_", real=True))

    result = matrix.applyfunc(name)
    steps += [(symbol, entry) for entry, symbol in symbols.items()]
    return result


def rates_program(process: Process) -> Program:
    """The ODEs in the paper's coordinates, R and Q."""
    derived = derivation(process)
    steps: list[Step] = list(derived.uses.items())
    rates = derived.rates(named(derived.pull, "pull", steps), named(derived.diffusion, "diffusion", steps))
    return Program(process.space.order_parameters, process.parameters, tuple(steps), tuple(rates.values()))


def measures_program(process: Process, names: Sequence[str]) -> Program:
    """Measures such as the error, in R and Q."""
    found = measures(process, tuple(names))
    outputs = tuple(measure.expression for measure in found)
    return Program(process.space.order_parameters, process.parameters, tuple(found[0].uses.items()), outputs)


def formulas_program(formulas: Iterable[Expr], parameters: tuple[Symbol, ...]) -> Program:
    """Functions of alpha and the parameters alone."""
    return Program((), parameters, (), tuple(map(sympy.S, formulas)))
