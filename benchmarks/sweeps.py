"""A 2,000-point sweep against heyoka's batch mode, on one thread and at equal error.

Both give the seven order parameters at 201 times; protodyn also computes the errors, and heyoka is spared
them. heyoka's error falls in steps as its order rises, so its time is interpolated to protodyn's error from
the tolerances on either side, each at its best batch size.
"""

import os

import heyoka
import numpy as np
import sympy
from timing import duration, heading, row, side_by_side

from protodyn import derive
from protodyn.numerics.curves import on_huge_pages
from protodyn.theory.functions import Phi, phi

ETAS, PRIORS = np.linspace(0.1, 2, 50)[:, None], np.linspace(0.3, 0.7, 40)
TIMES, START = np.linspace(0, 200, 201), [0, 0, 0, 0, 1e-4, 0, 1e-4]
RULES = {"lvq1": {}, "lfm": {}, "lfm-w": {"delta": 5}, "glvq": {"width": 2}}


def taylor_sweep(dynamics, fixed, tolerance, batch):
    """The same equations under heyoka, with all but eta and p_plus compiled in as numbers."""
    constants = {"v_plus": 1, "v_minus": 1} | fixed
    names = {x: sympy.Symbol(f"y{i}") for i, x in enumerate(dynamics.equations)}
    for x in dynamics.process.parameters:
        swept = {"eta": "par[0]", "p_plus": "par[1]"}.get(str(x))
        names[x] = sympy.Symbol(swept) if swept else sympy.Float(constants[str(x)])
    system = []
    for x, rate in dynamics.equations.items():
        rate = rate.xreplace(names).replace(Phi, lambda z: (1 + sympy.erf(z / sympy.sqrt(2))) / 2)
        rate = rate.replace(phi, lambda z: sympy.exp(-(z**2) / 2) / sympy.sqrt(2 * sympy.pi))
        system.append((heyoka.from_sympy(names[x]), heyoka.from_sympy(sympy.nfloat(rate, 17))))
    start = np.tile(START, (batch, 1)).T.copy()
    solver = heyoka.taylor_adaptive_batch(
        system, start, tol=tolerance, pars=np.ones((2, batch)), fast_math=True
    )
    points = np.stack(np.broadcast_arrays(ETAS, PRIORS)).reshape(2, -1)
    grid = np.tile(TIMES, (batch, 1)).T.copy()

    def sweep():
        states = on_huge_pages((points.shape[1] // batch, len(TIMES), 7, batch))
        for i, block in enumerate(states):
            solver.set_time(0.0)
            solver.state[:], solver.pars[:] = start, points[:, i * batch : (i + 1) * batch]
            block[:] = solver.propagate_grid(grid)[1]
        return states

    return sweep


def flat(states):
    return states.transpose(0, 3, 1, 2).reshape(-1, len(TIMES), 7)


def error(found, truth):
    return np.max(np.abs(found - truth) / np.maximum(1, np.abs(truth)))


def bracket(dynamics, fixed, truth, target):
    """heyoka's (tolerance, error) just within the target error, and just outside it."""
    outside = None
    for tolerance in 10.0 ** np.arange(-6, -14, -0.5):
        tried = tolerance, error(flat(taylor_sweep(dynamics, fixed, tolerance, 8)()), truth)
        if tried[1] <= target:
            return tried, outside or tried
        outside = tried
    raise RuntimeError("heyoka does not reach this error")


def main():
    heading("rule", "error", "protodyn", "heyoka", "ratio", "protodyn, all cores")
    for rule, own in RULES.items():
        dynamics, fixed = derive(rule), {"lam": 1.2} | own

        def ours(threads="1", dynamics=dynamics, fixed=fixed):
            os.environ["PROTODYN_THREADS"] = threads
            return dynamics.curve(200, eta=ETAS, p_plus=PRIORS, **fixed)

        truth, curve = flat(taylor_sweep(dynamics, fixed, 1e-15, 8)()), ours()
        mine = error(np.stack(list(curve.columns().values())[:7], axis=-1).reshape(truth.shape), truth)
        tolerances, errors = zip(*bracket(dynamics, fixed, truth, mine), strict=True)
        peers = [taylor_sweep(dynamics, fixed, each, batch) for each in tolerances for batch in (4, 8, 16)]
        one, every, *others = side_by_side(ours, lambda: ours(""), *peers)
        peer = np.interp(np.log(mine), np.log(errors), np.reshape(others, (2, -1)).min(axis=1))
        row(f"`{rule}`", f"{mine:.0e}", duration(one), duration(peer), f"{peer / one:.2f}x", duration(every))


if __name__ == "__main__":
    main()
