"""What the reserved names of a rule for prototypes mean, and how they are printed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import sympy
from sympy import Expr, ImmutableMatrix, S, Symbol

from protodyn.theory.functions import Smaller, Theta
from protodyn.theory.language import Vocabulary
from protodyn.theory.process import symbol_named

_DISTANCES = frozenset({"d", "d_own"})


@dataclass(frozen=True)
class Prototypes:
    """The reserved names, in terms of the distances d."""

    labels: tuple[int, ...]
    d: tuple[Symbol, ...]
    Q: ImmutableMatrix

    def labelled(self, label: Expr | int) -> list[int]:
        if label not in (1, -1):
            raise LookupError("an index is a label: S, sigma, their negatives or products, +1 or -1")
        if label not in self.labels:
            raise LookupError(f"no prototype has the label {int(label):+}")
        return [k for k, own in enumerate(self.labels) if own == label]

    def nearest(self, *label: Expr | int) -> Expr:
        if len(label) != 1:
            raise LookupError("d takes one label, as in d[S]")
        return reduce(Smaller, (self.d[k] for k in self.labelled(label[0])))

    def overlap(self, *labels: Expr | int) -> Expr:
        units = [self.labelled(label) for label in labels]
        if [len(each) for each in units] != [1, 1]:
            raise LookupError("Q[a, b] and gap need two labels, with one prototype for each")
        return self.Q[units[0][0], units[1][0]]

    def beats(self, k: int, rivals: Sequence[int]) -> Expr:
        return sympy.Mul(*(Theta(self.d[j] - self.d[k]) for j in rivals if j != k))

    def mistake(self, sigma: int) -> Expr:
        if len(set(self.labels)) == 1:
            return S(int(sigma not in self.labels))
        return Theta(self.nearest(sigma) - self.nearest(-sigma))

    def seen_by(self, k: int, sigma: int) -> Vocabulary:
        everyone = range(len(self.d))
        names = {
            "S": lambda: S(self.labels[k]),
            "sigma": lambda: S(sigma),
            "K": lambda: S(len(self.d)),
            "d_own": lambda: self.d[k],
            "u": lambda: self.nearest(sigma) - self.nearest(-sigma),
            "gap": lambda: sympy.sqrt(self.overlap(1, 1) - 2 * self.overlap(1, -1) + self.overlap(-1, -1)),
            "winner": lambda: self.beats(k, everyone),
            "class_winner": lambda: self.beats(k, self.labelled(self.labels[k])),
            "rank": lambda: sympy.Add(*(Theta(self.d[k] - self.d[j]) for j in everyone)),
        }
        return Vocabulary(names, {"d": self.nearest, "Q": self.overlap}, _DISTANCES, "a rule for prototypes")


def _shown(letter: str, *labels: Expr) -> Symbol:
    index = ",".join({1: "+", -1: "-"}.get(label) or sympy.latex(label) for label in labels)
    return symbol_named(f"{letter}_{{{index}}}")


# Growth was checked with the real distances, so here d and d_own are mere symbols.
SHOWN = Vocabulary(
    {
        name: partial(symbol_named, tex)
        for name, tex in {"S": "S", "sigma": "sigma", "K": "K", "u": "u", "gap": r"\Delta"}.items()
        | {"d_own": r"d_{\mathrm{own}}", "class_winner": r"\mathrm{class\ winner}"}.items()
        | {"winner": r"\mathrm{winner}", "rank": r"\mathrm{rank}"}.items()
    },
    {"d": lambda *label: _shown("d", *label), "Q": lambda *labels: _shown("Q", *labels)},
)
