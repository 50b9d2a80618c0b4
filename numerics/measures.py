"""The error and other measures of given overlaps."""

from functools import lru_cache
from typing import Any

import numpy as np
from sympy import Expr, Symbol

from protodyn import ProtodynError
from protodyn.numerics import Floats
from protodyn.numerics.kernels import evaluate
from protodyn.numerics.programs import Program, measures_program
from protodyn.numerics.setting import Setting
from protodyn.theory.process import Process


def measure(setting: Setting, name: str, alpha: Any, R: Floats, Q: Floats) -> Floats:
    """A measure of overlaps whose axes are the sweep's, then any others, then time, then the matrix."""
    process = setting.process
    if name not in process.measures:
        raise ProtodynError(f"{name} is defined for prototypes only; a network has just its error")
    program = _program(process, name, tuple(setting.schedules.items()), setting.symbols)
    shape, size = R.shape[:-2], len(program.state)
    inputs = np.empty((*shape, len(program.inputs)))
    inputs[..., 0] = alpha
    inputs[..., 1 : 1 + size] = np.concatenate(
        [R.reshape(*shape, -1), Q[..., *np.triu_indices(process.K)]], -1
    )
    between = (1,) * (len(shape) - len(setting.shape))
    inputs[..., 1 + size :] = setting.values.reshape(*setting.shape, *between, len(setting.symbols))
    found = evaluate(program, inputs.reshape(-1, inputs.shape[-1])).reshape(shape)
    return found if name == "quantization_error" else np.maximum(found, 0)


@lru_cache(maxsize=256)
def _program(
    process: Process, name: str, schedules: tuple[tuple[Symbol, Expr], ...], symbols: tuple[Symbol, ...]
) -> Program:
    return measures_program(process, [name]).substituted(dict(schedules), symbols)
