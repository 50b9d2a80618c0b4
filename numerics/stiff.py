"""Continue a stiff, very long or symmetric run with SciPy's implicit solvers."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from protodyn.numerics import Floats
from protodyn.numerics.flows import Flow
from protodyn.numerics.integrator import FINISHED, STIFF, STUCK
from protodyn.numerics.stepping import TICK

_MOST_STEPS = 50_000
_SLOW_STEP = 8  # how many of LSODA's steps one of BDF's costs
_FINEST = 3e-14  # the solvers take no finer relative tolerance


def follow(
    flow: Flow,
    alpha: float,
    y: Floats,
    times: Floats,
    stops: Sequence[float],
    tolerance: float,
) -> tuple[int, float, Floats, Floats]:
    """From y at `alpha`: the status, the time and state reached, and the states at the `times` reached.

    LSODA does the work. It can fail, or never notice that a run is stiff; the slower BDF then takes over.
    Their absolute tolerance is fixed, so they start afresh whenever the scales have moved far.
    """
    z, states = flow.reduced(y), [y] * int(np.searchsorted(times, alpha, "right"))
    work, status, slow = 0, FINISHED, False
    for stop in (*(stop for stop in stops if stop > alpha), times[-1]):
        while alpha < stop and status == FINISHED:
            if stop - alpha <= TICK * stop:
                alpha = stop
                states += [flow.full(z)] * (int(np.searchsorted(times, alpha, "right")) - len(states))
                break
            origin, scales = alpha, flow.scales(alpha, z)
            solver = _solver(flow, slow, origin, z, stop, tolerance, scales)
            for steps in range(1, _MOST_STEPS):
                with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                    solver.step()
                work += _SLOW_STEP if slow else 1
                # LSODA can report success with NaN in its result.
                if solver.status == "failed" or not np.abs(solver.y).max() < 1e300:
                    status, slow = STUCK if slow else status, True
                    break
                z, alpha = solver.y, stop if solver.status == "finished" else origin + solver.t
                if len(states) < len(times) and times[len(states)] <= alpha:
                    due = times[len(states) : np.searchsorted(times, alpha, "right")]
                    states += list(flow.full(solver.dense_output()(due - origin).T))
                if solver.status == "finished":
                    break
                if work > _MOST_STEPS + 100 * len(stops):
                    status = STIFF
                    break
                if steps % 256 == 1:
                    rest = flow.at_rest(z, times[len(states) :] - alpha, tolerance)
                    if rest is not None:
                        return FINISHED, times[-1], rest[-1], np.array([*states, *rest])
                if steps % 256 == 0 and not slow and not solver.njev and _is_stiff(flow, alpha, z, solver):
                    slow = True
                    break
                if steps % 8 == 0 and not (
                    0.2 < (change := flow.scales(alpha, z) / scales).min() <= change.max() < 1e3
                ):
                    status = STUCK if alpha == origin else status
                    break
    return status, alpha, flow.full(z), np.reshape(states, (len(states), len(y)))


def _solver(
    flow: Flow, slow: bool, origin: float, z: Floats, stop: float, tolerance: float, scales: Floats
) -> Any:
    """Its time runs from `origin`, so that first steps can be smaller than the rounding of alpha."""
    from scipy.integrate import BDF, LSODA

    solver = (BDF if slow else LSODA)(
        lambda s, z: flow.rates(min(origin + s, stop), z),
        0.0,
        z,
        stop - origin,
        jac=lambda s, z: flow.jacobian(min(origin + s, stop), z),
        rtol=max(tolerance / 8, _FINEST),
        atol=tolerance * np.maximum(scales, 0 if z.any() else 1e-12),
    )
    # BDF's own choice asks Newton's method for digits beyond rounding, and then shortens its steps in vain.
    solver.newton_tol = 0.03
    return solver


def _is_stiff(flow: Flow, alpha: float, z: Floats, solver: Any) -> bool:
    """Whether stability, not accuracy, limits the explicit steps, with far to go."""
    fastest = -np.linalg.eigvals(flow.jacobian(alpha, z)).real.min()
    return bool(solver.step_size * fastest > 0.25 and solver.t_bound - solver.t > 5000 * solver.step_size)
