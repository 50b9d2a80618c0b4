"""Programs as plain Python functions, for NumPy and mpmath."""

import importlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import sympy
from sympy import Expr, Symbol

from protodyn.derivations.averages import Average, Use
from protodyn.numerics import orthants
from protodyn.numerics.printing import code, shared
from protodyn.numerics.programs import Program
from protodyn.theory.functions import GaussianIntegral


@lru_cache(maxsize=256)
def python_function(program: Program, library: str) -> Callable[[Any, Any, Any], list[Any]]:
    """f(alpha, y, p), which returns the outputs as a list, for "numpy" or "mpmath"."""
    scope = vars(orthants) | vars(importlib.import_module(f"protodyn.numerics.prelude_{library}"))
    exec(source_of(program, "program", exact=library == "mpmath"), scope)
    function: Callable[[Any, Any, Any], list[Any]] = scope["program"]
    return function


def source_of(program: Program, name: str, exact: bool = False) -> str:
    """A function for each average, then one that uses them."""
    names = {symbol: f"y{i}" for i, symbol in enumerate(program.state)}
    names |= {symbol: f"p{i}" for i, symbol in enumerate(program.parameters)} | {program.inputs[0]: "alpha"}
    lines = [f"def {name}(alpha, y, p):"]
    for letter, symbols in (("y", program.state), ("p", program.parameters)):
        lines += [f"    {', '.join(names[symbol] for symbol in symbols)}, = {letter}"] if symbols else []

    # A small program is written out, which lets its averages share work. A large one calls them.
    averages: dict[Average, Any] = {}
    large = len(program.steps) > 60
    for i, (symbol, value) in enumerate(program.steps if large else ()):
        if isinstance(value, Use):
            function = averages.setdefault(value.average, sympy.Function(f"{name}_average{len(averages)}"))
            value = function(*value.arguments)
        lines.append(f"    v{i} = {code(value, names, exact)}")
        names[symbol] = f"v{i}"
    lines += _returning(list(program.outputs) if large else program.expanded(), names, exact, "[{}]")
    for average, function in averages.items():
        arguments = {symbol: f"a{i}" for i, symbol in enumerate(average.arguments)}
        lines += ["", "", f"def {function}({', '.join(arguments.values())}):"]
        lines += _returning([average.expression], arguments, exact, "{}")
    return "\n".join(lines)


def _returning(outputs: list[Expr], names: dict[Symbol, str], exact: bool, layout: str) -> list[str]:
    integrals = {each: sympy.Dummy() for each in sympy.ordered(sympy.Tuple(*outputs).atoms(GaussianIntegral))}
    steps, reduced = shared([output.xreplace(integrals) for output in outputs])
    steps = {symbol: integral for integral, symbol in integrals.items()} | steps
    names = names | {symbol: f"s{i}" for i, symbol in enumerate(steps)}
    lines = [f"    {names[symbol]} = {code(value, names, exact)}" for symbol, value in steps.items()]
    return [*lines, "    return " + layout.format(", ".join(code(each, names, exact) for each in reduced))]
