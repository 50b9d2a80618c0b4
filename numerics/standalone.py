"""A process's equations as a module that needs only NumPy and SciPy."""

import importlib
import inspect
import re

import sympy

from protodyn import __version__
from protodyn.derivations.averages import Use
from protodyn.numerics import orthants, panels
from protodyn.numerics.modules import source_of
from protodyn.numerics.programs import measures_program, rates_program
from protodyn.theory.process import DEFAULTS, Process


def module_source(process: Process) -> str:
    """A module that needs only NumPy and SciPy, with `rhs`, `error` and `start`."""
    prelude = importlib.import_module("protodyn.numerics.prelude_numpy")
    functions = source_of(rates_program(process), "_rates") + "\n\n\n"
    error = measures_program(process, ["error"])
    functions += source_of(error, "_error")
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
