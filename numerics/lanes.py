"""Write a small program for many points at once, as loops over lanes that compile to vector instructions.

Input i of a lane is x[i*lanes + lane], and likewise for the outputs.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import sympy
from sympy import Expr, Symbol

from protodyn.numerics.printing import bell, code, for_kernel, shared, tail
from protodyn.numerics.programs import Program

LANES = 32  # points, whose steps' data then fit the processor's first cache
TIMES = 72  # the lanes of the outputs, which are times of one point; fewer spend longer on starting loops


class Wide(NamedTuple):
    source: str
    rows: int  # of `out`: the outputs, then room for values that pass from one loop to the next


def hoisted(programs: Sequence[Program]) -> tuple[Program, list[Program]]:
    """What the programs compute from their parameters alone, and them with that as their parameters."""
    parameters = set(programs[0].parameters)
    constants: dict[Expr, Symbol] = {}

    def is_fixed(part: Expr) -> bool:
        return not part.is_number and part.free_symbols <= parameters

    @cache
    def hoist(part: Expr) -> Expr:
        if not part.args and part not in parameters:
            return part
        if is_fixed(part) and not (part.is_Mul and part.args[0].is_number):
            return constants.setdefault(part, Symbol(f"fixed_{len(constants)}_", real=True))
        if not (part.is_Add or part.is_Mul):
            return part.func(*map(hoist, part.args))
        fixed, rest = sympy.sift(part.args, is_fixed, binary=True)
        return part.func(hoist(part.func(*fixed)), *map(hoist, rest))

    outputs = [tuple(map(hoist, program.expanded())) for program in programs]
    symbols = tuple(constants.values())
    rewritten = [Program(old.state, symbols, (), new) for old, new in zip(programs, outputs, strict=True)]
    return Program((), programs[0].parameters, (), tuple(constants)), rewritten


def widened(program: Program, lanes: int) -> Wide:
    """Loops for the arguments of the Gaussian functions, for all their values, and for the outputs.

    One loop for everything takes twice as long: it has more constants than the processor has registers, and
    its chain of dependent operations is too long to overlap with the next lanes'.
    """
    outputs = sympy.Tuple(*map(for_kernel, program.expanded()))
    tailed = {each.args[0] for each in outputs.atoms(tail)}
    found = (each.args[0] for each in sympy.ordered(outputs.atoms(bell)))
    arguments = sorted((a for a in found if not (a.is_number or a.has(bell))), key=lambda a: a not in tailed)
    count, tails = len(arguments), len(tailed.intersection(arguments))
    z, heights, smaller = _symbols("z", count), _symbols("height", count), _symbols("smaller", tails)
    named = dict(zip(arguments, z, strict=True)) | dict(zip(map(bell, arguments), heights, strict=True))
    named |= {tail(a, bell(a)): symbol for a, symbol in zip(arguments, smaller, strict=False)}

    steps, values = shared([*arguments, *outputs.xreplace(named)])
    early, late = values[:count], values[count:]
    before = _needed(steps, early)
    after = _needed(steps, late, before)
    used_after = sympy.Tuple(*late, *after.values()).free_symbols
    carried = [symbol for symbol in before if symbol in used_after]

    results = _symbols("result", len(late))
    rows = {symbol: i for i, symbol in enumerate([*results, *z, *heights, *smaller, *carried])}
    places = {symbol: f"x[{i * lanes} + lane]" for i, symbol in enumerate(program.inputs)}
    places |= {symbol: f"out[{i * lanes} + lane]" for symbol, i in rows.items()}
    names = {symbol: f"s{i}" for i, symbol in enumerate(places | steps)}

    def loop(span: int, assignments: dict[Symbol, Expr]) -> list[str]:
        """Over `span` rows, from those that the assignments name."""
        read = sympy.Tuple(*assignments.values()).free_symbols - assignments.keys()
        body = [f"{names[symbol]} = {places[symbol]}" for symbol in places if symbol in read]
        body += [f"{names[symbol]} = {code(value, names)}" for symbol, value in assignments.items()]
        body += [f"{places[symbol]} = {names[symbol]}" for symbol in places if symbol in assignments]
        return [f"    for lane in range({span * lanes}):", *(" " * 8 + line for line in body)]

    lines = ["def program(x, out):"]
    if count:
        lines += loop(1, before | dict(zip(z, early, strict=True)))
        lines += loop(count, {heights[0]: bell(z[0])})
    if tails:
        lines += loop(tails, {smaller[0]: tail(z[0], heights[0])})
    lines += loop(1, after | dict(zip(results, late, strict=True)))
    return Wide("\n".join(lines), len(rows))


def _symbols(name: str, count: int) -> list[Symbol]:
    return [Symbol(f"{name}_{i}_", real=True) for i in range(count)]


def _needed(
    steps: dict[Symbol, Expr], values: list[Expr], known: Iterable[Symbol] = ()
) -> dict[Symbol, Expr]:
    """The steps that the values depend on, in order, apart from those already `known`."""
    wanted, known = sympy.Tuple(*values).free_symbols, set(known)
    for symbol, value in reversed(steps.items()):
        if symbol in wanted and symbol not in known:
            wanted |= value.free_symbols
    return {symbol: value for symbol, value in steps.items() if symbol in wanted and symbol not in known}
