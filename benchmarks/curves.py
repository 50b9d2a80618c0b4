"""One curve through the public API, against the same equations under sympy's lambdify and solve_ivp."""

import math
from functools import partial

import numpy as np
import sympy
from scipy.integrate import solve_ivp
from scipy.special import ndtr
from timing import duration, heading, row, side_by_side

from protodyn import Clusters, committee, derive
from protodyn.numerics.orthants import orthant2
from protodyn.theory.functions import GaussianIntegral

DATA = {"eta": 1.0, "lam": 1.2, "p_plus": 0.8, "v_plus": 1.0, "v_minus": 1.0}
CASES = {
    "LVQ1": (lambda: derive("lvq1"), DATA),
    "LFM-W": (lambda: derive("lfm-w"), DATA | {"delta": 5.0}),
    "RSLVQ": (lambda: derive("rslvq"), DATA | {"v_soft": 1.0}),
    "LVQ1, three prototypes": (lambda: derive("lvq1", Clusters((1, 1, -1))), DATA),
    "erf committee, K = M = 2": (lambda: derive(committee(2, 2)), {"eta": 1.0}),
}
SHARED = {"Theta": lambda x: float(x > 0), "orthant2": orthant2}
USUAL = SHARED | {"Phi": ndtr, "phi": lambda x: np.exp(-x * x / 2) / np.sqrt(2 * np.pi)}
TUNED = SHARED | {
    "Phi": lambda x: 0.5 * math.erfc(-x / math.sqrt(2)),
    "phi": lambda x: math.exp(-x * x / 2) / math.sqrt(2 * math.pi),
}


def lambdified(dynamics, data, tuned):
    """sympy's lambdify with its defaults, or tuned with cse and the math module.

    It cannot print an integral, so there both are protodyn's own NumPy form, on SciPy's quad.
    """
    rates = list(dynamics.equations.values())
    if any(rate.has(GaussianIntegral) for rate in rates):
        return dynamics.lambdify(**data)
    arguments = [list(dynamics.equations), dynamics.process.parameters]
    modules = [TUNED, "math"] if tuned else [USUAL, "scipy", "numpy"]
    function = sympy.lambdify(arguments, rates, modules, cse=tuned, dummify=True)
    values = [data[name] for name in dynamics.parameters]
    return lambda alpha, y: function(y.tolist() if tuned else y, values)


def compare(name, dynamics, data):
    """solve_ivp gets the loosest tolerance at which it is right to 1e-8, as protodyn is."""

    def order_parameters(**options):
        return np.array(
            list(dynamics.curve(200, **data, **options).columns().values())[: len(dynamics.equations)]
        )

    truth = order_parameters(tolerance=1e-11)
    usual, tuned = (lambdified(dynamics, data, tuned) for tuned in (False, True))

    def error(found):
        return np.max(np.abs(found - truth) / np.maximum(1, np.abs(truth)))

    def peer(rhs, tolerance):
        times = np.arange(201.0)
        return solve_ivp(rhs, (0, 200), truth[:, 0], "LSODA", times, rtol=tolerance, atol=tolerance / 100).y

    for tolerance in 10.0 ** np.arange(-8, -13.5, -0.5):
        if (theirs := error(peer(tuned, tolerance))) <= 1e-8:
            break
    peers = (partial(peer, rhs, tolerance) for rhs in (usual, tuned))
    ours, *others = side_by_side(partial(dynamics.curve, 200, **data), *peers, rounds=3)
    ratios = (f"{duration(other)} ({other / ours:.0f}x)" for other in others)
    row(name, duration(ours), *ratios, f"{error(order_parameters()):.0e}, {theirs:.0e}")


def main():
    heading("curve to alpha = 200", "protodyn", "lambdify + solve_ivp", "the same, tuned", "errors")
    for name, (make, data) in CASES.items():
        compare(name, make(), data)


if __name__ == "__main__":
    main()
