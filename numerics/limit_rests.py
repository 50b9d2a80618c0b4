"""A run that has come to rest: its root, whether that is one of a family, and its stability."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import mpmath
import numpy as np
from mpmath import mpf

from protodyn.numerics import Floats
from protodyn.numerics.limit_charts import Chart
from protodyn.numerics.limit_digits import Estimate, Precise, agreement, largest, precise
from protodyn.numerics.limit_endings import Ending
from protodyn.numerics.limit_paths import COARSE, FINE, Sample
from protodyn.numerics.limit_roots import (
    GUARD,
    Root,
    family_solver,
    float_jacobian,
    float_solver,
    null_space,
    precise_jacobian,
    refine,
    spectrum,
)
from protodyn.numerics.outputs import error_index

REACH = 1e-3  # a root further than this from the run is not the one that the run has reached
_SPARE = 2  # digits refined beyond those asked for
_NUDGE = 1e-6  # along a family, to see what changes
_FAMILY_DIGITS = 24  # at least, so that what the nudge changes stands out


class Saturated(Exception):
    """The rates are tiny, but only because a unit lies far out in a Gaussian's tail."""


@dataclass(frozen=True, eq=False)
class Site:
    """The flow near a state, at a fixed time, in coordinates whose natural size is 1."""

    chart: Chart
    y: Floats
    time: Any = 0  # with schedules, so late that they have settled

    @cached_property
    def scales(self) -> Floats:
        return self.chart.exact_scales(self.y)

    @cached_property
    def _scales(self) -> Precise:
        return precise(self.scales)

    @cached_property
    def here(self) -> Precise:
        return precise(self.y / self.scales)

    def float_jacobian(self, x: Precise) -> Floats | None:
        """None with schedules, whose time is too late for a float."""
        rates, scales = self.chart.rates, self.scales
        return (
            None if self.time else float_jacobian(lambda x: rates(0.0, x * scales) / scales, x.astype(float))
        )

    def jacobian(self, root: Root) -> tuple[Any, list[Any]]:
        """The Jacobian at a root, and a basis of its null space."""
        if root.guess and (jacobian := self.float_jacobian(root.y)) is not None:
            return jacobian, list(root.guess.flat)
        exact = precise_jacobian(self.rates, root.y)[0]
        return exact, null_space(exact)

    def rates(self, x: Precise) -> Precise:
        return np.asarray(self.chart.precise_rates(self.time, x * self._scales) / self._scales)

    def outputs(self, x: Precise) -> Precise:
        return self.chart.precise_outputs(self.time, x * self._scales)

    def root(self, digits: int, start: Precise) -> Root | None:
        jacobian = self.float_jacobian(start)
        if guess := float_solver(jacobian):
            return refine(self.rates, start, digits, REACH, guess)
        return refine(self.rates, start, max(digits, _FAMILY_DIGITS), REACH, family_solver(jacobian))

    def estimates(self, root: Root) -> list[Estimate]:
        """The outputs, confirmed by those of the step before, taken in a lower precision."""
        with mpmath.workdps(root.precision - GUARD // 2):
            rough = self.outputs(root.rough)
        with mpmath.workdps(root.precision):
            floor = mpf(10) ** (GUARD - root.precision)
            pairs = zip(self.outputs(root.y), rough, strict=True)
            return [Estimate(x, 10 * abs(x - other) + floor * abs(x)) for x, other in pairs]


def rest(sample: Sample, digits: int, finer: Callable[[], Sample | None]) -> Ending | None:
    """The root that the run has reached, if it has. `finer` gives the same sample of a finer run."""
    chart = sample.chart
    site = Site(chart, sample.y, 0 if chart.autonomous else mpf(10) ** (4 * digits + 100))
    target = digits + _SPARE
    if (root := site.root(target, site.here)) is None:
        return None
    jacobian, flat = site.jacobian(root)
    if flat:
        return _family(sample, site, root, flat, target, finer)
    outputs, index = site.estimates(root), error_index(chart.setting.process)
    # An error near zero, or one that is the root of a coordinate near zero, needs more digits of the state.
    if outputs[index].digits(digits) < digits and (again := site.root(2 * target + GUARD, root.y)):
        outputs = site.estimates(again)
    ending = _ending("fixed point", sample, outputs, spectrum(jacobian))
    ending = replace(ending, place=(chart.anchor, root.y.astype(float) * site.scales))
    return ending if chart.autonomous else _settled(ending, site, root, jacobian, target)


def rough_rest(sample: Sample) -> Ending:
    """A state at rest in floats, with no root to confirm it."""
    outputs = sample.chart.precise_outputs(sample.alpha, sample.y)
    return Ending("fixed point", sample.alpha, tuple(Estimate(x, COARSE * abs(x)) for x in outputs))


def _ending(kind: str, sample: Sample, outputs: list[Estimate], eigenvalues: list[Any]) -> Ending:
    stable = all(value.real <= 0 for value in eigenvalues)
    return Ending(kind, sample.alpha, tuple(outputs), stable, tuple(map(complex, eigenvalues)))


def _settled(ending: Ending, site: Site, root: Root, jacobian: Precise, digits: int) -> Ending | None:
    """With schedules, the root must be the same far later, and the flow must have time to get there."""
    slowest = min(abs(value.real) for value in spectrum(jacobian) if value != 0)
    later = replace(site, time=site.time**2)
    if slowest * site.time < 1e-3 or (other := later.root(digits, root.y)) is None:
        return None
    with mpmath.workdps(root.precision):
        pairs = zip(ending.outputs, later.estimates(other), strict=True)
        outputs = tuple(agreement(b.value, a.value, floor=a.doubt + b.doubt) for a, b in pairs)
    fading = largest(precise_jacobian(later.rates, other.y)[0]) < largest(jacobian) * 0.999
    eigenvalues = tuple(0j if fading else value for value in ending.eigenvalues)
    return replace(ending, outputs=outputs, eigenvalues=eigenvalues)


def _family(
    sample: Sample,
    site: Site,
    root: Root,
    flat: list[Precise],
    digits: int,
    finer: Callable[[], Sample | None],
) -> Ending | None:
    """What a nudge along the family leaves as it is gets all its digits; the rest, the integration's."""
    _require_unsaturated(site, root)
    weights = np.random.default_rng(0).uniform(0.5, 1, len(flat))
    with mpmath.workdps(root.precision):
        nudge = _NUDGE * sum(vector * weight for vector, weight in zip(flat, weights, strict=True))
        starts = [root.y + nudge, root.y - nudge]
    neighbour = next(filter(None, (site.root(digits, start) for start in starts)), None)
    if neighbour is None or (twin := finer()) is None:
        return None
    best = site.root(digits, precise(twin.chart.moved(twin.y, site.chart.anchor)[1] / site.scales))
    if best is None:
        return None
    outputs, from_start = [], []
    rows = [site.estimates(each) for each in (best, root, neighbour)]
    with mpmath.workdps(root.precision):
        for i, (fine, coarse, nudged) in enumerate(zip(*rows, strict=True)):
            doubt = fine.doubt + coarse.doubt + nudged.doubt
            if abs(nudged.value - coarse.value) > doubt + 1e-20 * abs(fine.value):
                from_start.append(i)
                floor = 30 * FINE * max(abs(fine.value), abs(nudged.value - coarse.value) / _NUDGE)
                outputs.append(agreement(fine.value, coarse.value, floor=floor))
            else:
                outputs.append(agreement(fine.value, coarse.value, nudged.value, floor=doubt))
    jacobian = site.jacobian(best)[0]
    ending = _ending("family", sample, outputs, spectrum(jacobian, len(flat)))
    ending = replace(ending, from_start=tuple(from_start))
    return _settled(ending, site, best, jacobian, digits) if site.time and any(ending.eigenvalues) else ending


def _require_unsaturated(site: Site, root: Root) -> None:
    """At a root, each unit's rates are far smaller than they are close by. In a tail, both are tiny alike."""
    shake = 1 + _NUDGE * np.random.default_rng(0).normal(size=len(root.y))
    with mpmath.workdps(root.precision):
        states = [site.chart.unanchored(x * precise(site.scales)) for x in (root.y, root.y * shake + _NUDGE)]
        here, near = (chart.precise_rates(site.time, y) for chart, y in states)
    if any(0 < abs(a - b) < abs(a) / 10 for a, b in zip(here, near, strict=True)):
        raise Saturated
