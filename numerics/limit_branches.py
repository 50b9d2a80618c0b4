"""Follow a fixed point as eta changes, by pseudo-arclength continuation, which passes through folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import mpmath
import numpy as np

from protodyn import ProtodynError
from protodyn.numerics import Floats
from protodyn.numerics.limit_charts import Chart
from protodyn.numerics.limit_digits import Precise
from protodyn.numerics.limit_roots import float_jacobian
from protodyn.numerics.limits import ending_of
from protodyn.theory.language import eta

_LONGEST, _SHORTEST = 0.15, 1e-7  # steps, against the natural sizes
_MOST_STEPS = 3000
_TRIALS = (1, 1 / 4, 1 / 16, 1 / 64)  # of the given eta, in search of a fixed point


@dataclass(frozen=True, eq=False)
class Knot:
    """A point u = (y, eta) of a branch. Near it, x = u/scales are coordinates of natural size 1."""

    chart: Chart
    u: Floats

    @cached_property
    def scales(self) -> Floats:
        return np.append(self.chart.exact_scales(self.u[:-1]), np.exp2(np.round(np.log2(self.u[-1]))))

    @cached_property
    def _eta_index(self) -> int:
        return self.chart.setting.symbols.index(eta)

    def rates(self, x: Floats) -> Floats:
        """The rates in the time eta*alpha."""
        u, chart = x * self.scales, self.chart
        slot = len(u) + self._eta_index
        chart.inputs[slot] = u[-1]
        rates = chart.rates(0.0, u[:-1])
        chart.inputs[slot] = chart.values[self._eta_index]
        return np.asarray(rates / (u[-1] * self.scales[:-1]))

    def values(self, rate: Any) -> list[Any]:
        """The parameters in mpmath, with this eta."""
        values = self.chart.precise_values()
        values[self._eta_index] = rate
        return values

    def precise_rates(self, x: Precise, rate: Any) -> Precise:
        scales = self.scales[:-1]
        return np.asarray(self.chart.precise_rates(0, x * scales, self.values(rate)) / scales / rate)

    @cached_property
    def jacobian(self) -> Floats | None:
        """n x (n + 1), in x."""
        return float_jacobian(self.rates, self.u / self.scales, strict=False)

    @cached_property
    def growth_rate(self) -> float:
        """The largest real part of an eigenvalue."""
        assert self.jacobian is not None
        return float(np.linalg.eigvals(self.jacobian[:, :-1]).real.max())

    def stepped(self, direction: Floats, length: float, bend: Floats | float = 0.0) -> "Knot | None":
        """The branch's point this far along a unit direction in x, if it is near the line plus `bend`."""
        assert self.jacobian is not None
        matrix = np.vstack([self.jacobian, direction])
        x = guess = self.u / self.scales + length * direction + bend
        for count in range(30):
            if (
                count % 6 == (0 if np.any(bend) else 3)
                and (fresh := float_jacobian(self.rates, x, strict=False)) is not None
            ):
                matrix = np.vstack([fresh, direction])
            rows = np.abs(matrix).max(axis=1)
            try:
                step = np.linalg.solve(matrix / rows[:, None], np.append(self.rates(x), 0) / rows)
            except np.linalg.LinAlgError:
                return None
            x = x - step
            if not np.abs(x - guess).max() < 0.2 * abs(length) + 1e-4:
                return None
            if np.abs(step).max() < (1e-9 if count < 12 else 1e-7):  # near a crossing, rounding is amplified
                knot = Knot(self.chart, x * self.scales)
                return knot if knot.jacobian is not None else None
        return None

    def tangent(self, heading: Floats) -> Floats:
        """The branch's unit direction in x that is nearest to `heading`, a direction in u."""
        assert self.jacobian is not None
        heading = heading / self.scales
        matrix = np.vstack([self.jacobian, heading])
        matrix /= np.abs(matrix).max(axis=1)[:, None] + 1e-300
        direction = np.linalg.lstsq(matrix, np.eye(len(heading))[-1], rcond=1e-9)[0]
        return np.asarray(direction / np.linalg.norm(direction))


def branch(knot: Knot, sign: int) -> Iterator[tuple[Knot, Floats, float, Knot]]:
    """Steps (from, direction, length, to), at first towards rising or falling eta, while any can be made."""
    heading, length = sign * np.eye(len(knot.u))[-1], _LONGEST / 4
    for _ in range(_MOST_STEPS):
        if knot.jacobian is None or length < _SHORTEST:
            return
        direction = knot.tangent(heading)
        if (following := knot.stepped(direction, length)) is None:
            length /= 3
            continue
        yield knot, direction, length, following
        knot, heading, length = following, direction * knot.scales, min(1.5 * length, _LONGEST)


def first_knot(chart: Chart, purpose: str, stable: bool) -> Knot:
    """The isolated fixed point that the run reaches at the chart's eta, or else at a smaller one."""
    setting, seen = chart.alone, {}
    index = setting.symbols.index(eta)
    for factor in _TRIALS:
        values = setting.values.copy()
        values[0, index] *= factor
        rate = values[0, index]
        trial = replace(setting, values=values, arguments={**setting.arguments, "eta": rate})
        ending = ending_of(Chart(trial, 0), 6)
        if ending.place and (ending.stable or not stable):
            anchor, y = ending.place
            return Knot(replace(chart, anchor=anchor, family={}), np.append(y, rate))
        if ending.kind == "family":
            raise ProtodynError(
                f"at eta = {rate:g} the run ends on a family of fixed points, whose Jacobian is singular, so "
                f"there is no single fixed point to {purpose}; use limit at each eta instead"
            )
        seen[rate] = {"fixed point": "an unstable or degenerate fixed point"}.get(ending.kind, ending.kind)
    kinds = " or ".join(sorted(set(seen.values())))
    raise ProtodynError(
        f"from eta = {max(seen):g} down to {min(seen):g} the run's end is {kinds}, so there is no fixed "
        f"point to {purpose}; try another eta or start, or ask limit how the run ends"
    )


def interpolating(nodes: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    """The coefficients, lowest first, of the polynomial through these points; by divided differences."""
    table = list(values)
    for k in range(1, len(nodes)):
        table[k:] = [(table[i] - table[i - 1]) / (nodes[i] - nodes[i - k]) for i in range(k, len(nodes))]
    coefficients: list[Any] = []
    for node, difference in zip(nodes[::-1], table[::-1], strict=True):
        shifted = [difference, *coefficients]
        coefficients = [a - node * b for a, b in zip(shifted, [*coefficients, mpmath.mpf(0)], strict=True)]
    return coefficients
