"""The Gaussian law of the signals that a rule reads."""

from dataclasses import dataclass, field
from functools import cache

import sympy
from sympy import Expr, S, Symbol

from protodyn.derivations.forms import Affine, Direction, affine
from protodyn.derivations.stein import Minor
from protodyn.theory.process import Process, Source, noise


@dataclass(frozen=True)
class Fields:
    """The Gaussian law of some variables: their means, and their covariance as `variance` x `overlaps`."""

    variables: tuple[Symbol, ...]
    means: tuple[Expr, ...]
    variance: Expr
    overlaps: tuple[tuple[Expr, ...], ...]
    _known: dict[tuple[Direction, Direction], Expr] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, process: Process, source: Source) -> "Fields":
        """The signals of one source: means R mu and T mu, and covariance v [[Q, R], [R', T]], for h and b."""
        space = process.space
        gram = sympy.Matrix(sympy.BlockMatrix([[space.Q, space.R], [space.R.T, process.T]]))
        variables = tuple(x for x in source.variables if x != noise)
        forms = [loading(process, x) for x in variables]
        means = list(gram[:, process.K :] * sympy.Matrix(source.centre))
        L = sympy.Matrix([form.slopes for form in forms])
        overlaps = tuple(map(tuple, (L * gram * L.T).tolist()))
        return cls(variables, tuple(form.of(means) for form in forms), source.variance, overlaps)

    def mean(self, form: Affine) -> Expr:
        scale, direction = form.scale_and_direction()
        return scale * sympy.expand_mul(Affine(direction).of(self.means)) + form.offset

    def covariance(self, x: Affine, y: Affine) -> Expr:
        (x_scale, a), (y_scale, b) = x.scale_and_direction(), y.scale_and_direction()
        key = a, b
        if key not in self._known:
            rows = (
                Affine(b).of(row) if slope != 0 else S.Zero
                for slope, row in zip(a, self.overlaps, strict=True)
            )
            overlap = sympy.expand_mul(Affine(a).of(list(rows)))
            if a == b and not overlap.is_positive:
                content, overlap = overlap.as_content_primitive()
                overlap = content * Minor(overlap, 0)
            self._known[key] = overlap
        return x_scale * y_scale * self.variance * self._known[key]


@cache
def loading(process: Process, signal: Symbol) -> Affine:
    """A signal as an affine form of the fields h and b."""
    form = affine(process.signals[signal], process.space.h + process.space.b)
    assert form is not None
    return form
