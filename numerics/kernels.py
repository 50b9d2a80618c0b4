"""Compile programs to machine code, as `void(double *x, double *out)`."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy
from numba import types
from numpy.typing import ArrayLike, NDArray

from protodyn.derivations.averages import Use
from protodyn.numerics.compiling import FAST, define, jit, pointer_to
from protodyn.numerics.printing import straight_line
from protodyn.numerics.programs import Program
from protodyn.numerics.special import NAMESPACE
from protodyn.numerics.systems import System
from protodyn.numerics.tables import tabled
from protodyn.theory.functions import GaussianIntegral

_MOST_UNROLLED = 4000  # operations; beyond it, compiling takes longer than it saves

_SIGNATURE = types.void(types.CPointer(types.float64), types.CPointer(types.float64))
ADDRESS = types.ExternalFunctionPointer(_SIGNATURE, get_pointer=int)
"""The numba type by which a compiled program's address is passed."""

_compiled: dict[str, Any] = {}
_lock = threading.Lock()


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
    with _lock:
        if source not in _compiled:
            function = define(source, "program", {**NAMESPACE, **(constants or {})})
            _compiled[source] = pointer_to(function, _SIGNATURE, fastmath=FAST)
    return int(_compiled[source].address)


def _unrolled(program: Program) -> str:
    names = {symbol: f"x{i}" for i, symbol in enumerate(program.inputs)}
    body = [f"{name} = x[{i}]" for i, name in enumerate(names.values())]
    body += straight_line({f"out[{i}]": output for i, output in enumerate(program.expanded())}, names)
    return "\n    ".join(["def program(x, out):", *body])


def _each_row(program: Any, inputs: NDArray[np.float64], outputs: NDArray[np.float64]) -> None:
    for row in range(len(inputs)):
        program(inputs[row].ctypes, outputs[row].ctypes)


@lru_cache
def _rows() -> Any:
    return jit(_each_row).compile((ADDRESS, types.float64[:, ::1], types.float64[:, ::1]))


def evaluate(program: Program, inputs: ArrayLike) -> NDArray[np.float64]:
    """The outputs for each row of inputs (alpha, state, parameters)."""
    rows = np.ascontiguousarray(inputs, np.float64)
    assert rows.shape[1:] == (len(program.inputs),)
    outputs = np.empty((len(rows), len(program.outputs)))
    _rows()(address(program), rows, outputs)
    return outputs


@dataclass(frozen=True)
class _Function:
    """A compiled program, called as f(alpha, y, p)."""

    program: Program

    def __call__(self, alpha: float, y: NDArray[np.float64], p: NDArray[np.float64]) -> NDArray[np.float64]:
        result: NDArray[np.float64] = evaluate(self.program, np.concatenate(([alpha], y, p))[None])[0]
        return result


@dataclass(frozen=True)
class Kernel:
    """A system's programs in double precision."""

    system: System

    @cached_property
    def rates(self) -> _Function:
        return _Function(self.system.rates)

    @cached_property
    def scales(self) -> _Function:
        return _Function(self.system.scales)


def kernel(system: System) -> Kernel:
    return Kernel(system)
