"""One point's ODEs as functions for SciPy's solvers, and where they lead once they have come to rest."""

from dataclasses import dataclass

import mpmath
import numpy as np

from protodyn.numerics import Floats
from protodyn.numerics.kernels import evaluate_at
from protodyn.numerics.modules import python_function
from protodyn.numerics.precision import exclusively
from protodyn.numerics.symmetry import Subspace
from protodyn.numerics.systems import System

_NEUTRAL, _DECAYING = 1e-9, 1e-5  # of the fastest rate; the Jacobian is right to 1e-11 or better


@dataclass(frozen=True)
class Flow:
    """In the coordinates z of the point's symmetric subspace, if it has one."""

    system: System
    values: Floats
    subspace: Subspace | None

    def full(self, z: Floats) -> Floats:
        """The states for these z, which run along the last axis."""
        return z if self.subspace is None else z @ self.subspace.basis.T

    def reduced(self, y: Floats) -> Floats:
        return y if self.subspace is None else y[..., self.subspace.chosen]

    def rates(self, alpha: float, z: Floats) -> Floats:
        return self.reduced(evaluate_at(self.system.rates, alpha, self.full(z), self.values))

    def scales(self, alpha: float, z: Floats) -> Floats:
        return self.reduced(evaluate_at(self.system.scales, alpha, self.full(z), self.values))

    def jacobian(self, alpha: float, z: Floats) -> Floats:
        """By differences of order 4 on the system's scales. SciPy's own fail for a coordinate near zero."""
        step = 3e-4 * self.scales(alpha, z) + 1e-12 * np.abs(z)
        shifts = np.multiply.outer([-2, -1, 1, 2], np.diag(step)).reshape(-1, len(z))
        rates = self.rates(alpha, z + shifts).reshape(4, len(z), len(z))
        slopes: Floats = (8 * (rates[2] - rates[1]) - (rates[3] - rates[0])).T / (12 * step)
        return np.nan_to_num(slopes)

    def at_rest(self, z: Floats, waits: Floats, tolerance: float) -> Floats | None:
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
        newton = scales[:, None] * (np.eye(len(z)) - neutral) @ np.linalg.inv(jacobian) / scales
        rates = self.rates(0.0, z)
        rest: Floats | None = z - newton @ rates
        # This near, the linearized flow is right to a thousandth of the tolerance.
        if not (np.abs(newton @ rates) < min(max(100 * tolerance, 1e-9), 1e-6) * scales).all():
            return None
        if neutral.any():
            still = np.abs(neutral @ (rates / scales)).max() < 1e-12 * fastest
            rest = self._on_family(z, newton, scales * tolerance / (100 * waits[-1])) if still else None
        if rest is None:
            return None
        offset = (z - rest) / scales
        left = [expm(jacobian * wait) @ offset if wait * decays.min() < 30 else 0 * offset for wait in waits]
        return self.full(rest + scales * np.array(left))

    def _on_family(self, z: Floats, newton: Floats, negligible: Floats) -> Floats | None:
        """A nearby state whose rates are negligible. In doubles, rounding would hide a drift or fake one."""
        exact, last = python_function(self.system.exact_rates, "mpmath"), np.inf
        with exclusively(50):
            z, values = z * mpmath.mpf(1), self.values * mpmath.mpf(1)
            while True:
                rates = self.reduced(np.array([float(mpmath.re(x)) for x in exact(0, self.full(z), values)]))
                z, size = z - newton @ rates, (np.abs(rates) / negligible).max()
                if not 1 < size < last / 10:
                    return z.astype(float) if size <= 1 else None
                last = size


def _neutral_part(jacobian: Floats) -> Floats:
    """The projection on the null space, along the other modes."""
    left, sizes, right = np.linalg.svd(jacobian)
    null = sizes < _NEUTRAL * sizes[0]
    left, right = left[:, null].T, right[null].T
    projection: Floats = right @ np.linalg.pinv(left @ right) @ left
    return projection
