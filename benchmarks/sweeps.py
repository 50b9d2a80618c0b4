"""A 2,000-point sweep against heyoka's batch mode, on one thread and at equal error.

Both give the seven order parameters at 201 times; protodyn also computes the errors, and heyoka is spared
them. heyoka gets the loosest tolerance at which it is as accurate as protodyn, and its best batch size.
"""

import os

import heyoka
import numpy as np
import sympy
from timing import duration, heading, row, side_by_side

from protodyn import derive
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
        states = np.empty((points.shape[1] // batch, len(TIMES), 7, batch))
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


def main():
    heading("rule", "protodyn", "its error", "heyoka", "its error", "ratio", "protodyn, all cores")
    for rule, own in RULES.items():
        dynamics, fixed = derive(rule), {"lam": 1.2} | own

        def ours(threads="1", dynamics=dynamics, fixed=fixed):
            os.environ["PROTODYN_THREADS"] = threads
            return dynamics.curve(200, eta=ETAS, p_plus=PRIORS, **fixed)

        truth, curve = flat(taylor_sweep(dynamics, fixed, 1e-15, 8)()), ours()
        found = np.stack(list(curve.columns().values())[:7], axis=-1).reshape(truth.shape)
        mine = error(found, truth)
        for tolerance in 10.0 ** np.arange(-6, -14, -0.5):
            peer = taylor_sweep(dynamics, fixed, tolerance, 8)
            if (theirs := error(flat(peer()), truth)) <= mine:
                break
        peers = [peer, *(taylor_sweep(dynamics, fixed, tolerance, batch) for batch in (4, 16))]
        one, every, *others = side_by_side(ours, lambda: ours(""), *peers)
        ratio = f"{min(others) / one:.1f}x"
        row(
            f"`{rule}`",
            duration(one),
            f"{mine:.0e}",
            duration(min(others)),
            f"{theirs:.0e}",
            ratio,
            duration(every),
        )


if __name__ == "__main__":
    main()
