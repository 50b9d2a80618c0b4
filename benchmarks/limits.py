"""Limits: many digits against mpmath.findroot, the first limit of a new rule, and a sweep."""

import os
import subprocess
import sys
import tempfile

import mpmath
import numpy as np
from timing import duration, heading, row, side_by_side

from protodyn import derive

DATA = {"eta": 1, "lam": 1.2, "p_plus": 0.8}
DIGITS = 1000

FIRST_LIMIT = """
import time
began = time.perf_counter()
from protodyn import derive
limit = derive("S*sigma*winner*(1 + S*sigma/4)").limit(50, lam=1.2, p_plus=0.8)
assert limit.digits == 50
print(time.perf_counter() - began)
"""


def many_digits():
    """findroot is given the guess; `limit` also follows the run and confirms its digits."""
    lvq1 = derive("lvq1")
    rough, rhs = lvq1.limit(15, **DATA), lvq1.lambdify("mpmath", **DATA)
    guess = [*rough.R.flat, *rough.Q[np.triu_indices(2)]]

    def findroot():
        with mpmath.workdps(DIGITS):
            return mpmath.findroot(lambda *y: rhs(0, y), guess)[0]

    def limit():
        return lvq1.limit(DIGITS, **DATA).R[0, 0]

    with mpmath.workdps(DIGITS + 10):
        assert abs(findroot() - limit()) < mpmath.mpf(10) ** (2 - DIGITS)
    ours, theirs = side_by_side(limit, findroot, rounds=5)
    against = f"{theirs / ours:.1f}x as fast as mpmath.findroot ({duration(theirs)})"
    row(f"{DIGITS:,} digits of LVQ1's fixed point", duration(ours), against)


def first_limit():
    """In a new process with an empty cache."""
    seconds = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"PROTODYN_CACHE": cache}
            seconds.append(
                float(subprocess.check_output([sys.executable, "-c", FIRST_LIMIT], env=environment))
            )
    row(
        "first 50-digit limit of a new rule", duration(min(seconds)), "with importing, deriving and compiling"
    )


def sweep(name):
    dynamics, priors = derive(name), np.linspace(0.1, 0.9, 100)
    (seconds,) = side_by_side(lambda: dynamics.limit(12, lam=1.2, p_plus=priors), rounds=2)
    least = dynamics.limit(12, lam=1.2, p_plus=priors).digits.min()
    row(
        f"{name}, 100 priors at 12 digits",
        duration(seconds),
        f"one thread; at least {least} digits confirmed",
    )


if __name__ == "__main__":
    os.environ["PROTODYN_THREADS"] = "1"
    heading("limit", "time", "remark")
    many_digits()
    first_limit()
    sweep("lvq1")
    sweep("lfm")
