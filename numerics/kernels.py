"""Compile programs to machine code, as `void(double *x, double *out)`."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
from numba import types
from numpy.typing import ArrayLike

from protodyn.derivations.averages import Use
from protodyn.numerics import Floats
from protodyn.numerics.compiling import FAST, jit, pointer_to
from protodyn.numerics.printing import straight_line
from protodyn.numerics.programs import Program
from protodyn.numerics.special import NAMESPACE
from protodyn.numerics.tables import tabled
from protodyn.theory.functions import GaussianIntegral

_MOST_UNROLLED = 4000  # operations; beyond it, compiling takes longer than it saves

_SIGNATURE = types.void(types.CPointer(types.float64), types.CPointer(types.float64))
ADDRESS = types.ExternalFunctionPointer(_SIGNATURE, get_pointer=int)
"""The numba type by which a compiled program's address is passed."""


@lru_cache(maxsize=1024)
def unrolls(program: Program) -> bool:
    """Whether the program is small and plain enough to be written out, and so to fill several lanes."""
    if len(program.state) > 12 or len(program.steps) > 100:
        return False
    values = [value.average.expression if isinstance(value, Use) else value for _, value in program.steps]
    nodes = [node for value in values for node in sympy.preorder_traversal(value) if node.args]
    return len(nodes) <= _MOST_UNROLLED and not any(isinstance(node, GaussianIntegral) for node in nodes)


@lru_cache(maxsize=1024)
def address(program: Program) -> int:
    """Where the compiled program is."""
    return address_of(_unrolled(program)) if unrolls(program) else address_of(*tabled(program))


def address_of(source: str, constants: Mapping[str, Any] | None = None) -> int:
    """Where the machine code is for this source of `program(x, out)`."""
    namespace = {**NAMESPACE, **(constants or {})}
    return int(pointer_to(source, "program", namespace, _SIGNATURE, fastmath=FAST).address)


def _unrolled(program: Program) -> str:
    names = {symbol: f"x{i}" for i, symbol in enumerate(program.inputs)}
    body = [f"{name} = x[{i}]" for i, name in enumerate(names.values())]
    body += straight_line({f"out[{i}]": output for i, output in enumerate(program.expanded())}, names)
    return "\n    ".join(["def program(x, out):", *body])


def _each_row(program: Any, inputs: Floats, outputs: Floats) -> None:
    for row in range(len(inputs)):
        program(inputs[row].ctypes, outputs[row].ctypes)


@lru_cache
def _rows() -> Any:
    return jit(_each_row).compile((ADDRESS, types.float64[:, ::1], types.float64[:, ::1]))


def evaluate(program: Program, inputs: ArrayLike) -> Floats:
    """The outputs for each row of inputs (alpha, state, parameters)."""
    rows = np.ascontiguousarray(inputs, np.float64)
    assert rows.shape[1:] == (len(program.inputs),)
    outputs = np.empty((len(rows), len(program.outputs)))
    _rows()(address(program), rows, outputs)
    return outputs


def evaluate_at(program: Program, alpha: ArrayLike, y: Floats, p: Floats) -> Floats:
    """The outputs at one state or at rows of states, for one set of parameters."""
    n = len(program.state)
    inputs = np.empty((*y.shape[:-1], 1 + n + len(p)))
    inputs[..., 0], inputs[..., 1 : 1 + n], inputs[..., 1 + n :] = alpha, y, p
    return evaluate(program, inputs) if y.ndim > 1 else evaluate(program, inputs[None])[0]
