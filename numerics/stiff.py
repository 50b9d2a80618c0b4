"""Continue a stiff, very long or symmetric run with SciPy's implicit solvers."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protodyn.numerics.integrator import FINISHED, STIFF, STUCK
from protodyn.numerics.kernels import Kernel, evaluate
from protodyn.numerics.stepping import TICK
from protodyn.numerics.symmetry import Subspace

Array = NDArray[np.float64]

_MOST_STEPS = 50_000
_SLOW_STEP = 8  # how many of LSODA's steps one of BDF's costs
_FINEST = 3e-14  # the solvers take no finer relative tolerance


@dataclass(frozen=True)
class _Flow:
    """One point's ODEs, in the coordinates z of its symmetric subspace, if it has one."""

    kernel: Kernel
    values: Array
    subspace: Subspace | None

    def full(self, z: Array) -> Array:
        return z if self.subspace is None else self.subspace.basis @ z

    def reduced(self, y: Array) -> Array:
        return y if self.subspace is None else y[self.subspace.chosen]

    def rates(self, alpha: float, z: Array) -> Array:
        return self.reduced(self.kernel.rates(alpha, self.full(z), self.values))

    def scales(self, alpha: float, z: Array) -> Array:
        return self.reduced(self.kernel.scales(alpha, self.full(z), self.values))

    def jacobian(self, alpha: float, z: Array) -> Array:
        """By central differences on the system's scales. SciPy's own fail for a coordinate near zero."""
        step = 1e-5 * self.scales(alpha, z) + 1e-12 * np.abs(z)
        states = self.full(z[:, None] + np.hstack([np.diag(step), -np.diag(step)])).T
        inputs = np.column_stack(
            [np.full(len(states), alpha), states, np.tile(self.values, (len(states), 1))]
        )
        above, below = np.hsplit(self.reduced(evaluate(self.kernel.system.rates, inputs).T), 2)
        return np.nan_to_num((above - below) / (2 * step))

    def at_rest(self, z: Array, waits: Array) -> Array | None:
        """The states after these times by the linearized flow, if a stable fixed point is within 1e-9."""
        system = self.kernel.system
        if system.schedules or system.process.uses_alpha:
            return None
        jacobian = self.jacobian(0.0, z)
        decays = -np.linalg.eigvals(jacobian).real
        if decays.min() <= 1e-5 * decays.max():
            return None
        offset = np.linalg.solve(jacobian, self.rates(0.0, z))
        if not (np.abs(offset) < 1e-9 * self.scales(0.0, z)).all():
            return None
        from scipy.linalg import expm

        left = [expm(jacobian * wait) @ offset if wait * decays.min() < 30 else 0 * offset for wait in waits]
        return self.full((z - offset + np.reshape(left, (len(waits), len(z)))).T).T


def follow(
    kernel: Kernel,
    values: Array,
    alpha: float,
    y: Array,
    times: Array,
    stops: Sequence[float],
    tolerance: float,
    subspace: Subspace | None = None,
) -> tuple[int, float, Array, Array]:
    """From y at `alpha`: the status, the time and state reached, and the states at the `times` reached.

    LSODA does the work. It can fail, or never notice that a run is stiff; the slower BDF then takes over.
    Their absolute tolerance is fixed, so they start afresh whenever the scales have moved far.
    """
    flow = _Flow(kernel, values, subspace)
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
                    states += list(flow.full(solver.dense_output()(due - origin)).T)
                if solver.status == "finished":
                    break
                if work > _MOST_STEPS + 100 * len(stops):
                    status = STIFF
                    break
                if steps % 256 == 1 and (rest := flow.at_rest(z, times[len(states) :] - alpha)) is not None:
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
    flow: _Flow, slow: bool, origin: float, z: Array, stop: float, tolerance: float, scales: Array
) -> Any:
    """Its time runs from `origin`, so that first steps can be smaller than the rounding of alpha."""
    from scipy.integrate import BDF, LSODA

    return (BDF if slow else LSODA)(
        lambda s, z: flow.rates(min(origin + s, stop), z),
        0.0,
        z,
        stop - origin,
        jac=lambda s, z: flow.jacobian(min(origin + s, stop), z),
        rtol=max(tolerance / 8, _FINEST),
        atol=tolerance * np.maximum(scales, 0 if z.any() else 1e-12),
    )


def _is_stiff(flow: _Flow, alpha: float, z: Array, solver: Any) -> bool:
    """Whether stability, not accuracy, limits the explicit steps, with far to go."""
    fastest = -np.linalg.eigvals(flow.jacobian(alpha, z)).real.min()
    return bool(solver.step_size * fastest > 0.25 and solver.t_bound - solver.t > 5000 * solver.step_size)
