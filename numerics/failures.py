"""Say why a run cannot start or could not go on."""

import numpy as np
from sympy import Expr

from protodyn import ProtodynError
from protodyn.derivations.odes import derivation, unmarked
from protodyn.numerics import Floats
from protodyn.numerics.integrator import STIFF
from protodyn.numerics.kernels import evaluate_at
from protodyn.numerics.modules import python_function
from protodyn.numerics.programs import Program
from protodyn.numerics.setting import Setting
from protodyn.numerics.systems import System


def require_no_tie(setting: Setting) -> None:
    """Refuse a start at which every example lies exactly on one of the rule's steps."""
    process, Q0 = setting.process, setting.Q0
    squares = np.einsum("pkk->pk", Q0)
    sizes = squares[:, :, None] + squares[:, None, :]
    apart = sizes - 2 * Q0 + np.eye(process.K) * (1 + sizes) > 4e-16 * sizes
    degenerate = ~apart.all(axis=(1, 2)) if process.attracts else ~squares.all(axis=1)
    if not degenerate.any():
        return
    edges: list[Expr] = [unmarked(moment) for edge in derivation(process).edges for moment in edge]
    program = Program(process.space.order_parameters, process.parameters, (), tuple(edges))
    moments = python_function(program.substituted(setting.schedules, setting.symbols), "numpy")
    for point in np.flatnonzero(degenerate):
        y = [*setting.R0[point].flat, *(Q0[point][pair] for pair in process.space.pairs)]
        with np.errstate(all="ignore"):
            found = np.reshape(moments(0.0, y, setting.values[point]), (-1, 2))
        tied = ~(np.abs(found) > 1e-14 * squares[point].max()).any(axis=1)
        if tied.any():
            cause = "prototypes coincide" if process.attracts else "student has no length"
            raise ProtodynError(
                f"the {cause} at the start, so this rule cannot tell which side of its step an example is "
                "on; start them apart, as with the default Q0=1e-4"
            )


def diagnosis(system: System, values: Floats, status: float, alpha: float, y: Floats) -> str:
    """What stopped a run at the state y."""
    where = f"alpha = {alpha:.6g}"
    if not np.abs(y).max() < 1e40:
        return f"the curve overflows at {where}; end it earlier, or ask limit() how it diverges"
    if alpha == 0 and not np.isfinite(evaluate_at(system.rates, 0.0, y, values)).all():
        return "the equations are not finite at the start; look for a parameter that is zero or negative"
    frame = system.frame
    X, P = frame.unpack(y)
    gram = P + X @ X.T
    if system.process.attracts:
        rows = frame.inverse[:, None] - frame.inverse[None, :]
        gaps = np.einsum("kli,ij,klj->kl", rows, gram, rows)[np.triu_indices(system.process.K, 1)]
        if (gaps < 1e-14 * np.clip(np.trace(gram), 1, 100)).any():
            remedy = "a finite eta keeps them apart" if system.process.small_rate else "end the curve earlier"
            return f"the prototypes collide at {where}; {remedy}"
    if status == STIFF and np.abs(y).max() < 1e12:
        return f"the run needs too many steps: it reached {where}; end it earlier, or loosen the tolerance"
    if np.abs(y).max() > 1e6:
        return f"the curve overflows or diverges too fast to follow at {where}; end it earlier, or lower eta"
    if np.trace(gram) < 1e-14:
        return f"the weights shrink to nothing at {where}; end the curve earlier"
    return f"the equations become singular at {where}; end the curve earlier, or check the schedules there"
