"""Programs as plain Python: functions for NumPy and mpmath, and a stand-alone module."""

import importlib
import inspect
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import sympy
from sympy import Expr, Symbol

from protodyn import __version__
from protodyn.derivations.averages import Average, Use
from protodyn.numerics import orthants, panels
from protodyn.numerics.printing import code
from protodyn.numerics.programs import Program, measures_program, rates_program
from protodyn.theory.functions import GaussianIntegral
from protodyn.theory.process import DEFAULTS, Process


@lru_cache(maxsize=256)
def python_function(program: Program, library: str) -> Callable[[Any, Any, Any], list[Any]]:
    """f(alpha, y, p), which returns the outputs as a list, for "numpy" or "mpmath"."""
    scope = vars(orthants) | vars(importlib.import_module(f"protodyn.numerics.prelude_{library}"))
    exec(_source(program, "program", exact=library == "mpmath"), scope)
    function: Callable[[Any, Any, Any], list[Any]] = scope["program"]
    return function


def _source(program: Program, name: str, exact: bool = False) -> str:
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
    shared, reduced = sympy.cse(
        [output.xreplace(integrals) for output in outputs],
        sympy.numbered_symbols(cls=sympy.Dummy),
        order="none",
    )
    shared = [(symbol, integral) for integral, symbol in integrals.items()] + shared
    names = names | {symbol: f"s{i}" for i, (symbol, _) in enumerate(shared)}
    lines = [f"    {names[symbol]} = {code(value, names, exact)}" for symbol, value in shared]
    return [
        *lines,
        "    return " + layout.format(", ".join(code(output, names, exact) for output in reduced)),
    ]


def module_source(process: Process) -> str:
    """A module that needs only NumPy and SciPy, with `rhs`, `error` and `start`."""
    prelude = importlib.import_module("protodyn.numerics.prelude_numpy")
    functions = _source(rates_program(process), "_rates") + "\n\n\n"
    error = measures_program(process, ["error"])
    functions += _source(error, "_error")
    parts = (value.arguments if isinstance(value, Use) else value for _, value in error.steps)
    needed = sympy.Tuple(*error.outputs, *parts).free_symbols
    pasted = [prelude] + [panels] * ("GaussianIntegral" in functions) + [orthants] * ("orthant" in functions)
    support = [
        re.sub(r'(?s)^""".*?"""\n|from protodyn[^\n]*\n', "", inspect.getsource(each)) for each in pasted
    ]
    return _TEMPLATE.format(
        version=__version__,
        rule=process.text,
        model=dict(process.model),
        time="eta*alpha, for eta -> 0" if process.small_rate else "examples per dimension",
        state=tuple(map(str, process.space.order_parameters)),
        parameters={str(symbol): DEFAULTS.get(str(symbol)) for symbol in process.parameters},
        unused=tuple(str(symbol) for symbol in process.parameters if symbol not in needed),
        support="\n".join(support).strip(),
        functions=functions,
    )


_TEMPLATE = '''"""Order-parameter ODEs, derived by protodyn {version}. The time alpha is {time}.

    solution = scipy.integrate.solve_ivp(lambda alpha, y: rhs(alpha, y, eta=1), (0, 50), start(R0, Q0))
    error(solution.y[:, -1])
"""

{support}


RULE = {rule!r}
MODEL = {model!r}
ORDER_PARAMETERS = {state!r}
PARAMETERS = {parameters!r}  # with their defaults


def start(R, Q):
    """The vector y for the matrices R and Q."""
    return np.concatenate([np.ravel(R), np.asarray(Q, float)[np.triu_indices(len(Q))]])


def rhs(alpha, y, /, *values, **parameters):
    """dy/dalpha. Parameters go by name, or in the order of PARAMETERS."""
    return np.array(_rates(alpha, y, _values(values, parameters)), float)


def error(y, /, *values, alpha=0.0, **parameters):
    """The generalization error at y."""
    return _error(alpha, y, _values(values, parameters, unused={unused!r}))[0]


def _values(values, named, unused=()):
    if len(values) > len(PARAMETERS):
        raise TypeError("more values than PARAMETERS")
    given = PARAMETERS | dict.fromkeys(unused, nan) | dict(zip(PARAMETERS, values)) | named
    if wrong := [name for name, value in given.items() if value is None or name not in PARAMETERS]:
        raise TypeError(f"missing or unknown: {{', '.join(wrong)}}; see PARAMETERS")
    return [np.float64(value) for value in given.values()]


{functions}
'''
