"""The order of a system's outputs: R, Q, the error, and then any errors by class."""

from protodyn.numerics import Floats
from protodyn.theory.process import Process


def error_index(process: Process) -> int:
    """Where the error is among a system's outputs."""
    return process.K * (process.M + process.K)


def output_names(process: Process) -> list[str]:
    classes = [name for name in ("error_plus", "error_minus") if name in process.measures]
    return [*map(str, process.space.R), *map(str, process.space.Q), "error", *classes]


def overlaps_in(outputs: Floats, process: Process, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """R and Q with this leading shape, from outputs along the last axis."""
    K, M = process.K, process.M
    R, Q = outputs[..., : K * M], outputs[..., K * M : error_index(process)]
    return R.reshape(*shape, K, M), Q.reshape(*shape, K, K)
