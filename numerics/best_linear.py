"""The least error of any plane between two Gaussian clusters; Biehl, Ghosh and Hammer (2007).

The best plane is normal to the line through the centres. With the centres at c and -c on it, a threshold t
has the error p_+ Phi((t - c)/sqrt v_+) + p_- Phi((-t - c)/sqrt v_-), which is least where the two weighted
densities cross, or at infinity.
"""

from typing import Any

import mpmath
import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, logsumexp, ndtr

from protodyn import ProtodynError
from protodyn.numerics.limit_digits import FLOAT_DIGITS, SMALLEST, Estimate
from protodyn.numerics.modules import python_function
from protodyn.numerics.precision import exclusively
from protodyn.numerics.programs import formulas_program
from protodyn.numerics.setting import Setting
from protodyn.theory.language import alpha

_RARE = 1e-3  # a prior above this is right to 1e-13 as a difference of floats
_FARTHEST = 1e6  # deviations from the midpoint; beyond, no digit of the error is known
_ROUNDING = 1e-15  # of the error's logarithm, relative


def best_linear_errors(setting: Setting) -> NDArray[Any]:
    """The least error at each point of the setting: a float, or an mpf where that would underflow."""
    process = setting.process
    if sorted(process.model.get("labels", ())) != [-1, 1]:
        raise ProtodynError(
            "the best linear error is known for two clusters, one of each label; give such a model"
        )
    formulas = [x for source in process.sources for x in (source.prior, source.variance, *source.centre)]
    if any(x.xreplace(setting.schedules).has(alpha) for x in formulas):
        raise ProtodynError(
            "the best linear error needs clusters that do not change with alpha; give numbers"
        )
    (p, v, *here), (q, w, *there) = np.split(setting.evaluate(formulas, 0.0).T, 2)
    priors = np.array([p, q])
    rare = priors.min(axis=0) < _RARE
    priors[:, rare] = _typed_priors(setting, rare)
    with np.errstate(all="ignore"):
        c = np.linalg.norm(np.subtract(here, there), axis=0) / 2
        if not ((c < _FARTHEST * np.sqrt(np.maximum(v, w))) & (np.abs(np.log10([v, w])) < 100)).all():
            raise ProtodynError(
                f"the best linear error needs centres less than {2 * _FARTHEST:g} deviations apart, and "
                "variances from 1e-100 to 1e100"
            )
        # The crossings solve a t^2 - 2 b t + k = 0, in the form that stays accurate as a -> 0.
        a, b = 1 / v - 1 / w, c * (1 / v + 1 / w)
        k = a * c**2 - 2 * np.log(priors[0] / priors[1]) - np.log(w / v)
        far = b + np.sqrt(b**2 - a * k)
        t = np.array([[k / far], [far / a]])
        z = np.hstack([(t - c) / np.sqrt(v), (-t - c) / np.sqrt(w)])  # (crossing, cluster, point)
        least = np.fmin(np.fmin(*(priors * ndtr(z)).sum(axis=1)), priors.min(axis=0))
        if not (tiny := np.flatnonzero((least < SMALLEST) & priors.all(axis=0))).size:
            return np.asarray(least)
        logs = np.log(priors[:, tiny])
        logs = np.fmin(np.fmin(*logsumexp(logs + log_ndtr(z[..., tiny]), axis=1)), logs.min(axis=0))
    least = least.astype(object)
    with exclusively(2 * FLOAT_DIGITS):
        for point, log in zip(tiny, logs, strict=True):
            error = mpmath.exp(log)
            least[point] = Estimate(error, error * -log * _ROUNDING).number(FLOAT_DIGITS)
    return np.asarray(least)


def shown(error: Any) -> str:
    """Up to 13 digits, and fewer far out in a tail."""
    if not isinstance(error, float):
        return str(error)
    return f"{error:.{13 if error > 1e-10 else 11}g}"


def _typed_priors(setting: Setting, points: NDArray[np.bool_]) -> Any:
    """(cluster, point), from the decimals as typed, since 1 - p_plus cancels in floats."""
    if not points.any():
        return 0
    priors = [source.prior.xreplace(setting.schedules) for source in setting.process.sources]
    function = python_function(formulas_program(priors, setting.symbols), "mpmath")
    with exclusively(2 * FLOAT_DIGITS):
        rows = [function(0, (), [mpmath.mpf(str(x)) for x in row]) for row in setting.values[points].tolist()]
    return np.maximum(np.array(rows, float).T, 0)
