"""One point's ODEs as functions for SciPy's solvers, and where they lead once they have come to rest."""

from dataclasses import dataclass

import mpmath
import numpy as np
from numpy.typing import NDArray

from protodyn.numerics.kernels import evaluate_at
from protodyn.numerics.limit_digits import precision_lock
from protodyn.numerics.modules import python_function
from protodyn.numerics.symmetry import Subspace
from protodyn.numerics.systems import System

Array = NDArray[np.float64]

_NEAR = 1e-9  # scales: the linearized flow is exact to rounding this near a fixed point
_NEUTRAL, _DECAYING = 1e-9, 1e-5  # of the fastest rate; the Jacobian is right to about 1e-10


@dataclass(frozen=True)
class Flow:
    """In the coordinates z of the point's symmetric subspace, if it has one."""

    system: System
    values: Array
    subspace: Subspace | None

    def full(self, z: Array) -> Array:
        """The states for these z, which run along the last axis."""
        return z if self.subspace is None else z @ self.subspace.basis.T

    def reduced(self, y: Array) -> Array:
        return y if self.subspace is None else y[..., self.subspace.chosen]

    def rates(self, alpha: float, z: Array) -> Array:
        return self.reduced(evaluate_at(self.system.rates, alpha, self.full(z), self.values))

    def scales(self, alpha: float, z: Array) -> Array:
        return self.reduced(evaluate_at(self.system.scales, alpha, self.full(z), self.values))

    def jacobian(self, alpha: float, z: Array) -> Array:
        """By central differences on the system's scales. SciPy's own fail for a coordinate near zero."""
        step = 1e-5 * self.scales(alpha, z) + 1e-12 * np.abs(z)
        above, below = (self.rates(alpha, z + np.diag(shift)) for shift in (step, -step))
        return np.nan_to_num((above - below).T / (2 * step))

    def at_rest(self, z: Array, waits: Array) -> Array | None:
        """The states after these times, if z is very near a stable fixed point or a stable family of them."""
        if not self.system.autonomous:
            return None
        from scipy.linalg import expm

        scales = self.scales(0.0, z)
        jacobian = self.jacobian(0.0, z) * scales / scales[:, None]
        if not np.isfinite(jacobian).all():
            return None
        decays = -np.linalg.eigvals(jacobian).real
        fastest, neutral = decays.max(), _neutral_part(jacobian)
        decays = decays[decays > _DECAYING * fastest]
        if fastest <= 0 or len(decays) + round(neutral.trace()) != len(z):
            return None
        # Shifted so that the neutral modes decay too, the Jacobian has an inverse.
        jacobian -= fastest * neutral
        offset = np.linalg.solve(jacobian, self.rates(0.0, z) / scales)
        if not (np.abs(offset) < _NEAR).all():
            return None
        slip, offset = neutral @ offset, offset - neutral @ offset
        rest = z - scales * offset
        if neutral.any() and (
            np.abs(slip).max() > 1e-13
            or np.abs(neutral @ (self._precise_rates(rest) / scales)).max() * waits[-1] > 1e-14
        ):
            return None
        left = [expm(jacobian * wait) @ offset if wait * decays.min() < 30 else 0 * offset for wait in waits]
        return self.full(rest + scales * np.array(left))

    def _precise_rates(self, z: Array) -> Array:
        """Along a family the rates are pure rounding in double precision, which would hide a slow drift."""
        rates = python_function(self.system.exact_rates, "mpmath")
        with precision_lock, mpmath.workdps(30):
            y, values = ([mpmath.mpf(x) for x in each.tolist()] for each in (self.full(z), self.values))
            return self.reduced(np.array([float(mpmath.re(rate)) for rate in rates(0, y, values)]))


def _neutral_part(jacobian: Array) -> Array:
    """The projection on the null space, along the other modes."""
    left, sizes, right = np.linalg.svd(jacobian)
    null = sizes < _NEUTRAL * sizes[0]
    left, right = left[:, null].T, right[null].T
    projection: Array = right @ np.linalg.pinv(left @ right) @ left
    return projection
