"""Follow a run for as long as floats allow, keeping its state each time that alpha doubles."""

import math
import warnings
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import ODEintWarning, odeint

from protodyn.numerics import Floats
from protodyn.numerics.limit_charts import Chart
from protodyn.numerics.stepping import TICK
from protodyn.theory.language import eta

COARSE, FINE = 1e-10, 1e-12  # the tolerances of the two runs that confirm each other
HORIZON = 2.0**500  # the rates of an escape are near 1/alpha, and their squares must not underflow
RUNAWAY = 1e30  # a length at which a run has certainly diverged
_VANISHED = 1e-13  # a gap, against the length
_FIRST = 2.0**-4
_STEPS = 1500  # between samples, before the integrator is started afresh
_MOST_SLACK = 1e4
_WORK, _WORK_A_SAMPLE = 600_000, 150_000  # evaluations of the rates


class Sample(NamedTuple):
    alpha: float
    chart: Chart
    y: Floats
    length: float  # of the longest vector
    change: float  # since the last sample, against each coordinate's natural size
    least: float = math.nan  # that length or the smallest gap between prototypes, whichever is less


@dataclass
class Path:
    """`ending` says why it cannot go on: "horizon", "runaway", "collapse", "work" or "singular"."""

    chart: Chart
    tolerance: float
    stops: Floats  # times that no step may cross
    horizon: float = HORIZON
    patience: int = _WORK_A_SAMPLE
    nudged: bool = False  # whether to start a little way off, to see if the start matters
    alpha: float = 0.0
    samples: list[Sample] = field(default_factory=list)
    ending: str = ""
    slack: float = 1.0  # by which the tolerance has been loosened
    work: int = 0
    idle: int = 0  # work since the last sample
    hardest: int = 0  # the most work that any sample took

    def __post_init__(self) -> None:
        self.y = self.chart.start
        if self.nudged:
            frame = self.chart.system.frame
            X, P = frame.unpack(self.y)
            self.y = frame.pack(X, 1.1 * P + 0.01 * frame.L @ frame.L.T)
        self._scales = self._fresh_scales()
        self._failures = self._crawls = 0
        self._trouble = 0.0

    def advance(self, times: Floats | None = None, longest_step: float = 0.0) -> None:
        """Go some way on, and sample at those of `times` that are reached; by default, powers of two."""
        if times is None:
            doublings = 9 if self.alpha < 2.0**64 else 48
            first = 2 * self.samples[-1].alpha if self.samples else self._first()
            times = np.unique(np.minimum(first * 2.0 ** np.arange(doublings), self.horizon))
        wanted = times
        stop = self.stops[np.searchsorted(self.stops, self.alpha, "right") :][:1]
        if len(stop) and stop[0] < times[-1]:
            times = np.append(times[times < stop[0]], stop)
        if self.alpha < self._trouble:  # close in on where the last attempt went wrong
            times = np.unique(np.linspace(self.alpha, min(self._trouble, times[0]), 17))[1:]
        reached, states = self._integrate(times, longest_step)
        kept, origin, count = self._trusted(reached, states), self.alpha, len(self.samples)
        if kept:
            self._keep(reached[:kept], states[:kept], np.isin(reached[:kept], wanted))
        self._trouble = 0.0 if kept else min(reached[0], times[0])
        self._failures = 0 if kept else self._failures + 1
        if len(self.samples) > count or self.alpha in stop:
            self._crawls = 0
        elif kept and self.alpha - origin < 1e-11 * origin:
            self._crawls += 1
        # Rounding grows with the lengths, and a looser tolerance then buys several more decades.
        if self.idle > _STEPS and self.slack < _MOST_SLACK and self.grows_as_a_power(4):
            self.slack, self.idle = 10 * self.slack, 0
        # A slow run that stalls has met rounding and no singularity, so it too is given more room.
        stalled = self._failures > 12 or self._crawls > 3
        if stalled and self.slack < _MOST_SLACK and self._is_slow():
            self.slack, self._failures, self._crawls, self._trouble = 3 * self.slack, 0, 0, 0.0
            stalled = False
        if not self.ending and (self.work > _WORK or self.idle > self.patience):
            self.ending = "work"
        elif stalled:
            self.ending = "work" if self._is_slow() else "singular"

    def _first(self) -> float:
        """The first sample's time: a power of two before the noise, of order eta^2, can have run away."""
        rate = dict(zip(self.chart.setting.symbols, self.chart.values, strict=True)).get(eta, 1)
        return float(_FIRST / 4 ** np.floor(np.log2(np.clip(rate / 8, 1, 1e30))))

    def _is_slow(self) -> bool:
        """Whether the state barely changed as alpha last doubled, and has barely changed since."""
        if len(self.samples) < 2 or self.alpha < 2.0**64:
            return False
        last = self.samples[-1]
        return bool(last.change < 0.05 and abs(self.now.length / last.length - 1) < 0.05)

    def grows_as_a_power(self, doublings: int) -> bool:
        lengths = np.log2([sample.length for sample in self.samples[-doublings - 1 :]])
        return (
            len(lengths) > doublings
            and lengths[-1] > 0
            and 0.04 < min(np.diff(lengths)) <= max(np.diff(lengths)) < 4
        )

    def reach(self, alpha: float) -> "Path":
        self.horizon = min(self.horizon, alpha)
        while not self.ending and self.alpha < alpha:
            self.advance()
        return self

    def finer(self, start: Chart) -> "Path":
        """A run to confirm this one. It gives up where rounding makes it far harder than this one was."""
        start = replace(start, family={}, rounded_away=True)
        return Path(start, FINE, self.stops, self.horizon, 4 * self.hardest + 4 * _STEPS, self.nudged)

    @property
    def now(self) -> Sample:
        """The state reached, which may lie between two samples."""
        return Sample(
            self.alpha,
            self.chart,
            self.y,
            math.sqrt(np.abs(self.chart.squares(self.y[None])[0]).max()),
            math.nan,
        )

    def rewind(self, count: int) -> None:
        """Go back to the last of the first `count` samples."""
        del self.samples[count:]
        self.alpha, self.chart, self.y, *_ = self.samples[-1]
        self._scales, self.ending = self._fresh_scales(), ""

    def _fresh_scales(self) -> Floats:
        scales = self.chart.scales(self.y)
        return scales if self.alpha else np.maximum(scales, 1e-12 * (scales < 1e-100))

    def _integrate(self, times: Floats, longest_step: float) -> tuple[Floats, Floats]:
        """The times reached and their states. The last may lie between two of `times`."""
        chart, origin, end, rates = self.chart, self.alpha, times[-1], self.chart.rates
        basis, chosen = chart.subspace[:2] if chart.subspace else (None, slice(None))
        if end - origin <= TICK * end:  # the sliver that holds a schedule's jump
            return times[-1:], self.y[None]

        def general(s: float, z: Floats) -> Floats:
            return rates(min(origin + s, end), z if basis is None else basis @ z)[chosen]

        f = rates if basis is None and chart.autonomous else general
        scales = self._scales[chosen]

        def jacobian(s: float, z: Floats) -> Floats:
            steps, here = 1e-7 * np.maximum(scales, np.abs(z) / 8), f(s, z)
            return np.array([f(s, z + step) - here for step in np.diag(steps)]).T / steps

        # Time runs from the restart, and the first step resolves the fastest rate, or LSODA gives up.
        z = self.y[chosen]
        fastest = np.abs(jacobian(0.0, z) * scales / scales[:, None]).max() if origin else 0.0
        first = min(1e-3 / fastest, 1e-6 * (times[0] - origin)) if 0 < fastest < math.inf else 0.0
        with warnings.catch_warnings(action="ignore", category=ODEintWarning):
            states, report = odeint(
                f,
                z,
                np.append(0.0, times - origin),
                Dfun=jacobian,
                tfirst=True,
                full_output=True,
                rtol=self.tolerance * self.slack,
                atol=self.tolerance * self.slack * scales / 4,
                mxstep=_STEPS,
                h0=first * 0.1**self._failures,
                hmax=longest_step,
            )
        # After a failure, one row holds the state reached, and the later ones hold nothing.
        short = np.flatnonzero(~(report["tcur"] >= (times - origin) * (1 - 1e-15)))
        count = short[0] + 1 if len(short) else len(times)
        reached, states = times[:count].copy(), states[1 : count + 1]
        if len(short):
            reached[-1] = origin + report["tcur"][count - 1]
        spent = max(int(report["nfe"][count - 1]), 0) + len(z) * max(int(report["nje"][count - 1]), 0)
        self.work, self.idle = self.work + spent + 50, self.idle + spent
        return reached, states if basis is None else states @ basis.T

    def _trusted(self, reached: Floats, states: Floats) -> int:
        """How many rows are finite and had tolerances that suited them. If none, the tolerances tighten."""
        sound = (np.abs(states).max(axis=1) < 1e280) & (np.diff(reached, prepend=self.alpha) > 0)
        # Rounding can take a squared length below zero, where the equations mean nothing.
        sound &= (states / self._scales)[:, self.chart.diagonal].min(axis=1) > -1e-3
        shrunk = self.chart.scales(np.where(sound[:, None], states, self.y)) / self._scales
        good = sound & (shrunk.min(axis=1) > 0.02)
        if sound[0] and not good[0]:
            self._scales = self._scales * np.clip(shrunk[0], 0.1, 1)
        return len(good) if good.all() else int(good.argmin())

    def _keep(self, reached: Floats, states: Floats, sampled: NDArray[np.bool_]) -> None:
        chart = self.chart
        squares, gaps = chart.squares(states)
        lengths = np.sqrt(np.abs(squares).max(axis=1))
        gaps = gaps if chart.setting.process.attracts else gaps[:, :0]
        least = np.sqrt(np.abs(np.column_stack([lengths**2, gaps])).min(axis=1))
        last = self.samples[-1] if self.samples else Sample(0.0, chart, chart.start, 0.0, 0.0)
        before = np.vstack([last.chart.moved(last.y, chart.anchor)[1], states[:-1]])
        changes = (np.abs(states - before) / chart.scales(states)).max(axis=1)
        for i, anchor in enumerate(chart.best_anchors(reached, states)):
            self.alpha, (self.chart, self.y) = float(reached[i]), chart.moved(states[i], anchor)
            if sampled[i]:
                self.samples.append(Sample(self.alpha, self.chart, self.y, lengths[i], changes[i], least[i]))
                self.idle, self.hardest = 0, max(self.hardest, self.idle)
            if lengths[i] > RUNAWAY or 0 < least[i] < _VANISHED * max(1e-4, lengths[i]):
                self.ending = "runaway" if lengths[i] > RUNAWAY else "collapse"
            elif self.alpha >= self.horizon:
                self.ending = "horizon"
            if self.ending or self.chart is not chart:
                break
        self._scales = self._fresh_scales()
