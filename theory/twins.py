"""Find the prototypes that a rule cannot tell apart."""

import random
from collections.abc import Sequence
from itertools import combinations

import sympy
from sympy import Expr, Symbol

from protodyn.theory.process import Space


def twins(
    rules: Sequence[Sequence[Expr]], labels: Sequence[int], d: Sequence[Symbol], space: Space
) -> tuple[tuple[int, ...], ...]:
    """Prototypes of one label are twins. So are all, if the rule treats two of either label alike."""
    K = len(d)
    if len(set(labels)) == 2 and _swappable(rules, labels.index(1), labels.index(-1), d, space):
        return (tuple(range(K)),)
    groups = (tuple(k for k in range(K) if labels[k] == label) for label in (1, -1))
    return tuple(group for group in groups if len(group) > 1)


def _swappable(rules: Sequence[Sequence[Expr]], k: int, l: int, d: Sequence[Symbol], space: Space) -> bool:
    """Whether swapping units k and l swaps f_k and f_l, by a comparison at random points."""
    K = len(d)
    other = [{k: l, l: k}.get(j, j) for j in range(K)]
    swap = {d[j]: d[other[j]] for j in range(K)}
    swap |= {space.Q[i, j]: space.Q[other[i], other[j]] for i, j in space.pairs}
    off_diagonal = {space.Q[pair] for pair in combinations(range(K), 2)}
    draw = random.Random(0)
    for f in rules:
        change = f[k].xreplace(swap) - f[l]
        for scale in (0.03, 0.1, 0.3, 1, 3, 10) * 4 * (change != 0):
            point = {x: draw.uniform(0.5, 1) for x in sorted(change.free_symbols, key=str)}
            point |= {x: draw.gauss(0, scale) for x in d} | dict.fromkeys(off_diagonal, 0.1)
            value = change.xreplace({x: sympy.Float(number) for x, number in point.items()}).evalf()
            if not value.is_Number or not value.is_finite or abs(value) > 1e-12:
                return False
    return True
