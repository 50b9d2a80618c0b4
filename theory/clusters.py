"""Prototypes that learn from a mixture of Gaussian clusters (Biehl, Ghosh and Hammer, 2007)."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import reduce
from typing import Any

import sympy
from sympy import Expr, ImmutableMatrix, S, Symbol

from protodyn import ProtodynError
from protodyn.theory.conditions import Condition, ageing
from protodyn.theory.functions import Smaller
from protodyn.theory.language import formula, meaning
from protodyn.theory.overflow import without_overflow
from protodyn.theory.process import Process, Source, Space, as_list, plain
from protodyn.theory.prototypes import SHOWN, Prototypes
from protodyn.theory.syntax import Text
from protodyn.theory.twins import twins

MAX_PROTOTYPES = 16  # for a simulation; the theory's limit is lower
MAX_CLUSTERS = 32


@dataclass(frozen=True)
class Clusters:
    """Labelled prototypes and clusters. The defaults are the paper's model.

    `centres` are coordinates in an orthonormal basis B_1..B_M; by default cluster m lies at lam B_m. Every
    entry but a label may be a formula, whose free names become parameters. With other than two clusters,
    the priors are equal and the variances v_plus or v_minus, by label, unless given.
    """

    prototypes: Sequence[int] = (1, -1)
    labels: Sequence[int] = (1, -1)
    priors: Sequence[float | str] | None = None
    variances: Sequence[float | str] | None = None
    centres: Sequence[Sequence[float | str]] | None = None
    drift: float | str = 0
    decay: float | str = 0

    def process(self, name: str, text: Text) -> Process:
        """This model learning by the rule in `text`."""
        prototypes = _labels(self.prototypes, "prototypes", MAX_PROTOTYPES)
        labels = _labels(self.labels, "labels", MAX_CLUSTERS)
        priors, variances, centres = self._mixture(labels)
        M = len(centres[0])
        space = Space(_names(prototypes), _names(labels) if len(labels) == M else _names([0] * M))
        d = tuple(Symbol(f"d_{k}_", real=True) for k in space.units)  # |xi - w_k|^2 - |xi|^2

        def rule(sigma: int) -> tuple[Expr, ...]:
            views = (Prototypes(prototypes, d, space.Q).seen_by(k, sigma) for k in range(len(d)))
            return tuple(_relative(meaning(text, view), own, d) for view, own in zip(views, d, strict=True))

        rules = {sigma: rule(sigma) for sigma in set(labels)}
        own_first = {s: tuple(sorted(d, key=lambda x: prototypes[d.index(x)] != s)) for s in rules}
        sources = tuple(
            Source(called, prior, variance, centre, rules[sigma], own_first[sigma])
            for called, sigma, prior, variance, centre in zip(
                _names(labels), labels, priors, variances, centres, strict=True
            )
        )
        drift, decay = formula(self.drift, "drift"), formula(self.decay, "decay")
        conditions = [Condition(prior, "between 0 and 1", f"the prior {prior}") for prior in priors]
        conditions += [Condition(sympy.Add(*priors), "1", "the sum of the priors")]
        conditions += [Condition(v, "positive", f"the variance {v}") for v in variances]
        given = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        return Process(
            name=name,
            text=text.line,
            shown=meaning(text, SHOWN),
            model={"model": "clusters"} | {k: plain(v) for k, v in given.items() if v is not None},
            space=space,
            T=ImmutableMatrix(sympy.eye(M)),
            sources=sources,
            signals={d[k]: space.Q[k, k] - 2 * space.h[k] for k in range(len(d))},
            attracts=True,
            measures=_measures(Prototypes(prototypes, d, space.Q), labels, priors),
            twins=twins(list(rules.values()), prototypes, d, space),
            drift=drift,
            decay=decay,
            conditions=(*conditions, *ageing(drift, decay)),
        )

    def _mixture(self, labels: Sequence[int]) -> tuple[list[Expr], list[Expr], list[tuple[Expr, ...]]]:
        count = len(labels)

        def listed(given: Any, default: list[Any], what: str) -> list[Any]:
            entries = default if given is None else as_list(given, what)
            if len(entries) != count:
                raise ProtodynError(f"there are {count} labels but {len(entries)} {what}; give one a cluster")
            return entries

        two_classes = ["p_plus" if label > 0 else "1 - p_plus" for label in labels]
        priors = listed(
            self.priors, two_classes if sorted(labels) == [-1, 1] else [f"1/{count}"] * count, "priors"
        )
        variances = listed(self.variances, ["v_plus" if s > 0 else "v_minus" for s in labels], "variances")
        axes = [["lam" if m == k else 0 for m in range(count)] for k in range(count)]
        centres = [as_list(centre, "each centre") for centre in listed(self.centres, axes, "centres")]
        if len({len(centre) for centre in centres}) > 1 or not 0 < len(centres[0]) <= MAX_CLUSTERS:
            raise ProtodynError(f"all centres need the same number of coordinates, from 1 to {MAX_CLUSTERS}")
        return (
            [formula(prior, "priors") for prior in priors],
            [formula(variance, "variances") for variance in variances],
            [tuple(formula(x, "centres") for x in centre) for centre in centres],
        )


def _labels(given: Any, what: str, most: int) -> tuple[int, ...]:
    labels = as_list(given, f"{what} (a label each, as in (+1, +1, -1))")
    if not 0 < len(labels) <= most:
        raise ProtodynError(f"{what} has {len(labels)} entries; the limit is 1 to {most}")
    if any(isinstance(label, bool) or label not in (1, -1) for label in labels):
        raise ProtodynError(f"{what} must each be +1 or -1, not {given!r}")
    return tuple(map(int, labels))


def _names(labels: Sequence[int]) -> tuple[str, ...]:
    return ("+", "-") if tuple(labels) == (1, -1) else tuple(str(k + 1) for k in range(len(labels)))


def _relative(f: Expr, own: Symbol, d: Sequence[Symbol]) -> Expr:
    """The rule in distances less the unit's own, which leaves it as it is and keeps a softmax finite."""
    if not any(power.has(*d) for power in f.atoms(sympy.exp, sympy.cosh, sympy.Pow)):
        return f
    return without_overflow(f.xreplace({each: each - own for each in d}))


def _measures(
    prototypes: Prototypes, labels: Sequence[int], priors: Sequence[Expr]
) -> dict[str, tuple[tuple[Expr, Expr], ...]]:
    mistakes = [prototypes.mistake(sigma) for sigma in labels]
    measures = {"error": tuple(zip(priors, mistakes, strict=True))}
    for name, label in (("error_plus", 1), ("error_minus", -1)):
        shares = [prior if sigma == label else S.Zero for sigma, prior in zip(labels, priors, strict=True)]
        if sum(shares) == 0 or labels.count(label) == 1:
            shares = [S(int(sigma == label)) for sigma in labels]
        weights = [sympy.cancel(share / sum(shares)) if share != 0 else share for share in shares]
        measures[name] = tuple(zip(weights, mistakes, strict=True))
    measures["quantization_error"] = tuple((prior / 2, reduce(Smaller, prototypes.d)) for prior in priors)
    return measures
