"""Continue a stiff, very long or symmetric run with SciPy's LSODA."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from protodyn.numerics.integrator import FINISHED, STIFF, STUCK
from protodyn.numerics.kernels import Kernel
from protodyn.numerics.symmetry import Subspace

Array = NDArray[np.float64]

_MOST_STEPS = 50_000
_FINEST = 3e-14  # LSODA takes no finer relative tolerance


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

    LSODA's absolute tolerance is fixed, so it is started afresh whenever the scales have moved far.
    """
    from scipy.integrate import LSODA

    basis, chosen = subspace[:2] if subspace else (None, slice(None))

    def full(z: Array) -> Array:
        return z if basis is None else basis @ z

    z = y[chosen]
    states = [y] * int(np.searchsorted(times, alpha, "right"))
    steps, status = 0, FINISHED
    for stop in (*(stop for stop in stops if stop > alpha), times[-1]):
        while alpha < stop and status == FINISHED:
            if stop - alpha <= 2e-15 * stop:
                alpha = stop
                states += [full(z)] * (int(np.searchsorted(times, alpha, "right")) - len(states))
                break
            # Time runs from the restart, so that first steps can be smaller than the rounding of alpha.
            origin, scales = alpha, kernel.scales(alpha, full(z), values)[chosen]
            solver = LSODA(
                lambda s, z: kernel.rates(min(origin + s, stop), full(z), values)[chosen],  # noqa: B023
                0.0,
                z,
                stop - origin,
                rtol=max(tolerance / 8, _FINEST),
                atol=tolerance * np.maximum(scales, 0 if z.any() else 1e-12),
            )
            while solver.status == "running":
                with warnings.catch_warnings(action="ignore"):
                    solver.step()
                steps += 1
                # LSODA can report success with NaN in its result.
                if solver.status == "failed" or not np.abs(solver.y).max() < 1e300:
                    status = STUCK
                    break
                z, alpha = solver.y, stop if solver.status == "finished" else origin + solver.t
                if len(states) < len(times) and times[len(states)] <= alpha:
                    due = times[len(states) : np.searchsorted(times, alpha, "right")]
                    states += list(full(solver.dense_output()(due - origin)).T)
                if steps > _MOST_STEPS + 100 * len(stops):
                    status = STIFF
                    break
                if steps % 8 == 0:
                    change = kernel.scales(alpha, full(z), values)[chosen] / scales
                    if change.min() < 0.2 or change.max() > 1e3:
                        status = STUCK if alpha == origin else status
                        break
    return status, alpha, full(z), np.reshape(states, (len(states), len(y)))
