"""Rewrite a product of steps as a sum of products of linearly independent steps.

If sum_i a_i z_i = c >= 0, then the a_i z_i are never all negative. So the step of a z_j with a_j > 0 is
implied once the steps with a_i < 0 hold and the others fail, and can be dropped. Theta(z)^2 = Theta(z),
windows, and the orderings of several distances are all cases of this.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import combinations

import sympy
from sympy import Expr, S

from protodyn import ProtodynError
from protodyn.derivations.forms import Affine, ordered, relations
from protodyn.theory.functions import Theta
from protodyn.theory.sizes import require_few_symbols

Cell = frozenset[Affine]
"""The region where all of these forms are positive."""

Weighted = list[tuple[Expr, Cell]]


@cache
def independent_cells(cell: Cell) -> Mapping[Cell, Expr]:
    """Cells of independent forms, with weights such that their indicators sum to that of `cell`."""
    rewritten = min(_rewritings(cell), key=len, default=None)
    if rewritten is None:
        return {cell: S.One}
    total: dict[Cell, Expr] = defaultdict(lambda: S.Zero)
    for weight, part in rewritten:
        for simple, inner in independent_cells(part).items():
            total[simple] += weight * inner
    weights = {simple: w for simple, weight in total.items() if (w := _distributed(weight)) != 0}
    require_few_symbols(weights.values())
    return weights


@cache
def pruned(cell: Cell) -> Cell | None:
    """The same region without the forms that the others imply, or None if it is empty."""
    rewritten = min(_rewritings(cell), key=len, default=None)
    if rewritten is None or len(rewritten) > 1 or (rewritten and rewritten[0][0] != 1):
        return cell
    return pruned(rewritten[0][1]) if rewritten else None


def _rewritings(cell: Cell) -> Iterator[Weighted]:
    """One rewriting for each smallest dependent set of the cell's forms."""
    forms = ordered(cell)
    for size in range(2, min(len(forms), len(forms[0].slopes) + 1 if forms else 0) + 1):
        for chosen in combinations(forms, size):
            if cases := _cases(chosen):
                yield [part for reversed_, weight in cases for part in _without(cell, reversed_, weight)]


@cache
def _cases(chosen: tuple[Affine, ...]) -> list[tuple[list[Affine], Expr]]:
    """For a smallest dependent set, the forms that cannot all be reversed, and when that is so."""
    found = relations(tuple(form.slopes for form in chosen))
    if len(found) != 1 or 0 in found[0]:
        return []
    weights = dict(zip(chosen, found[0], strict=True))
    if not all(a.is_positive or a.is_negative for a in weights.values()):
        raise ProtodynError(
            "cannot average this rule: its steps overlap in a way that depends on a parameter in "
            "their slopes; put a number in that parameter's place"
        )
    c = _distributed(sum(a * form.offset for form, a in weights.items()))
    rising, falling = sympy.sift(chosen, lambda form: weights[form].is_positive, binary=True)
    if c == 0:
        return [(min(rising, falling, key=len), S.One)]
    # Either case holds at c = 0, so one step of the parameters, not two, tells them apart.
    above = 1 - Theta(-c) if c.could_extract_minus_sign() else Theta(c)
    return [(rising, above), (falling, 1 - above)]


def _distributed(total: Expr) -> Expr:
    """The outer products multiplied out. Steps nest, so doing that inside them too has no useful bound."""
    return sympy.Add(*(sympy.expand_mul(term, deep=False) for term in sympy.Add.make_args(total)))


def _without(cell: Cell, forms: list[Affine], weight: Expr) -> Weighted:
    """The cell in smaller ones, given that it is empty when all of `forms` are reversed."""
    if not forms or weight == 0:
        return []
    # Theta(z) = 1 - Theta(-z). Reversing falling forms first keeps a window in the tail of the mistakes.
    first, *others = sorted(forms, key=lambda form: bool(form.lead.is_positive))
    rest = cell - {first}
    return [(weight, rest), *_without(rest | {first.times(-1)}, others, -weight)]
