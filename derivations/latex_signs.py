"""Print a rule for positive parameters, where the cases for their other signs would bury the equations."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import sympy
from sympy import Expr, Symbol

from protodyn import ProtodynError
from protodyn.derivations.latex_notation import Tex
from protodyn.derivations.latex_sheet import Block, Line, Names, Sheet
from protodyn.derivations.odes import derivation
from protodyn.theory.functions import Theta
from protodyn.theory.process import DEFAULTS, Process


def for_positive_parameters(process: Process) -> tuple[Process, dict[Symbol, Symbol]]:
    """The process to print, and the parameter that each of its positive symbols stands for."""
    steps = _steps(process)
    if len(steps) < 2:
        return process, {}
    own = (x for x in process.parameters if x.name not in DEFAULTS and any(step.has(x) for step in steps))
    positive = {x: Symbol(x.name, positive=True) for x in own}
    shorter = replace(
        process,
        sources=tuple(replace(s, f=tuple(f.xreplace(positive) for f in s.f)) for s in process.sources),
        functions={name: body.xreplace(positive) for name, body in process.functions.items()},
    )
    with suppress(ProtodynError):  # the general form is at hand if this one passes a limit
        if len(_steps(shorter)) < len(steps):
            return shorter, {symbol: x for x, symbol in positive.items()}
    return process, {}


def with_assumption(
    process: Process, blocks: Sequence[Block], names: Names, symbols: Mapping[Symbol, Symbol]
) -> list[Block]:
    """The blocks in the process's own symbols, with the assumption stated after the rule."""

    def restored(line: Line) -> Line:
        return line._replace(right=line.right.xreplace(symbols))

    rule, *others = (Block(note, [*map(restored, [*lines, *names.lines(lines)])]) for note, lines in blocks)
    tex = Tex(Sheet(process, names.parameters, blocks))
    assumed = ", ".join(f"${tex.doprint(x)} > 0$" for x in symbols.values())
    note = f"What follows holds for {assumed}. For a negative value, write its minus sign into the rule."
    return [rule, Block(note), *others]


def _steps(process: Process) -> set[Expr]:
    """The steps of parameters in the derived equations."""
    derived = derivation(process)
    averages = {use.average.expression for use in derived.uses.values()}
    arguments = {argument for use in derived.uses.values() for argument in use.arguments}
    return set(
        sympy.Tuple(*averages, *arguments, *(m for each in derived.sources for m in each)).atoms(Theta)
    )
