"""The least error of any plane between two Gaussian clusters; Biehl, Ghosh and Hammer (2007).

The best plane is normal to the line through the centres. With the centres at c and -c on it, a threshold t
has the error p_+ Phi((t - c)/sqrt v_+) + p_- Phi((-t - c)/sqrt v_-), which is least where the two weighted
densities cross, or at infinity.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from protodyn import ProtodynError
from protodyn.numerics.setting import Setting
from protodyn.theory.language import alpha


def best_linear_errors(setting: Setting) -> NDArray[np.float64]:
    """The least error at each point of the setting."""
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
    c = np.linalg.norm(np.subtract(here, there), axis=0) / 2
    with np.errstate(all="ignore"):
        # The crossings solve a t^2 - 2 b t + k = 0, in the form that stays accurate as a -> 0.
        a, b = 1 / v - 1 / w, c * (1 / v + 1 / w)
        k = a * c**2 - 2 * np.log(p / q) - np.log(w / v)
        far = b + np.sqrt(b**2 - a * k)
        t = np.array([k / far, far / a])
        errors = p * ndtr((t - c) / np.sqrt(v)) + q * ndtr((-t - c) / np.sqrt(w))
    least: NDArray[np.float64] = np.fmin(np.fmin(*errors), np.minimum(p, q))
    return least
