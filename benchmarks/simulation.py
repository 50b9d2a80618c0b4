"""Time a training step of LVQ1 on one thread: protodyn against a hand-written simulator with N-vectors."""

import os
from functools import partial

os.environ["PROTODYN_THREADS"] = "1"

import numba
import numpy as np
from timing import heading, row, side_by_side

from protodyn import derive

ETA, LAM, P_PLUS = 1.0, 1.2, 0.8
RUNS, ALPHA = 100, 50


@numba.njit(fastmath=True)
def by_hand(rng, dim, steps):
    """One run, as a careful user would write it for this one rule. Returns R_++."""
    w = np.zeros((2, dim))
    w[0, 2] = w[1, 3] = 0.01
    xi = np.empty(dim)
    for _ in range(steps):
        label = 0 if rng.random() < P_PLUS else 1
        for j in range(dim):
            xi[j] = rng.standard_normal()
        xi[label] += LAM
        lead = 0.0
        for j in range(dim):
            lead += (xi[j] - w[1, j]) ** 2 - (xi[j] - w[0, j]) ** 2
        winner = 0 if lead > 0 else 1
        pull = ETA / dim if winner == label else -ETA / dim
        moved = w[winner]
        for j in range(dim):
            moved[j] += pull * (xi[j] - moved[j])
    return w[0, 0]


def main():
    lvq1, data = derive("lvq1"), {"eta": ETA, "lam": LAM, "p_plus": P_PLUS, "seed": 1}
    rng = np.random.Generator(np.random.SFC64(1))  # the generator that protodyn uses

    ours = lvq1.simulate([5], dim=100, runs=400, **data).R[:, 0, 0, 0]
    theirs = np.array([by_hand(rng, 100, 500) for _ in range(400)])
    assert abs(ours.mean() - theirs.mean()) < 4 * np.sqrt((ours.var() + theirs.var()) / 400)

    print(f"LVQ1, ns a training step. protodyn: whole calls of `simulate`, {RUNS} runs, 201 outputs.")
    heading("N", "numba by hand, N-vectors", "protodyn", "ratio", "protodyn, a single run", "protodyn, plain")
    for dim in (100, 1000, 10_000, 100_000):
        alpha, few = min(ALPHA, 50_000 / dim), 10_000_000 // dim
        simulate = partial(lvq1.simulate, dim=dim, **data)
        seconds = side_by_side(
            partial(by_hand, rng, dim, few),
            partial(simulate, alpha, runs=RUNS),
            partial(simulate, 1e6 / dim, runs=1),
            partial(simulate, few / dim, runs=1, method="plain"),
        )
        peer, reduced, single, plain = 1e9 * np.divide(seconds, [few, RUNS * alpha * dim, 1e6, few])
        cells = f"{peer:,.0f}", f"{reduced:.1f}", f"{peer / reduced:,.1f}x", f"{single:.1f}", f"{plain:,.0f}"
        row(f"{dim:,}", *cells)


if __name__ == "__main__":
    main()
