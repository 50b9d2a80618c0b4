"""Where a run ends. It is followed from its start, and a root is sought only once it has come to rest."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from time import perf_counter
from typing import TypeVar

import mpmath
import numpy as np

from protodyn import ProtodynError
from protodyn.numerics.failures import diagnosis, require_no_tie
from protodyn.numerics.integrator import STUCK
from protodyn.numerics.limit_charts import Chart
from protodyn.numerics.limit_cycles import cycle
from protodyn.numerics.limit_digits import Estimate, Floats, precision_lock
from protodyn.numerics.limit_endings import Ending, error_index
from protodyn.numerics.limit_paths import COARSE, FINE, Path, Sample
from protodyn.numerics.limit_rests import REACH, Saturated, rest
from protodyn.numerics.limit_schedules import course
from protodyn.numerics.limit_tails import Growth
from protodyn.numerics.limit_trends import common, error_decay, trend, with_dependence
from protodyn.numerics.parallel import cores, map_tasks
from protodyn.numerics.setting import Setting

Result = TypeVar("Result")

MAX_POINTS = 100_000
_AT_REST = 1e-6  # a change this small while alpha doubles
_MOST_ATTEMPTS = 8  # at refining
_LABOURING = 12_000  # evaluations while alpha doubles: an oscillation, or rounding
_POWERS_END = 2.0**60  # a power law is followed no further
_WORKERS_START = 3.0  # seconds that other processes need to load and compile


def each_point(
    work: Callable[[Chart], Result], setting: Setting, executor: Executor | None, description: str
) -> list[Result | str]:
    """`work` at each point, or why it failed there. Other processes join in once that would pay."""
    points = len(setting.values)
    if points > MAX_POINTS:
        raise ProtodynError(
            f"this sweep has {points:,} points; the limit for {description} is {MAX_POINTS:,}"
        )
    if not setting.default_start:
        require_no_tie(setting)
    results: list[Result | str] = []
    seconds: list[float] = []
    while executor is None and len(results) < points:
        # The first point pays for compiling, so it says nothing of the rest.
        if cores() > 1 and np.mean(seconds[1:] or 0) * (points - len(results)) > 2 * _WORKERS_START:
            break
        began = perf_counter()
        results += _some_points(work, setting, range(len(results), len(results) + 1))
        seconds.append(perf_counter() - began)
    size = max(1, (points - len(results)) // (8 * cores()))
    parts = [range(first, min(first + size, points)) for first in range(len(results), points, size)]
    task = partial(_some_points, work, setting)
    found = map_tasks(task, parts, executor=executor, processes=True, description=description)
    return results + [result for part in found for result in part]


def _some_points(work: Callable[[Chart], Result], setting: Setting, points: range) -> list[Result | str]:
    results: list[Result | str] = []
    for point in points:
        try:
            with precision_lock, mpmath.workdps(15), np.errstate(all="ignore"):
                results.append(work(Chart(setting, point)))
        except ProtodynError as error:
            results.append(str(error))
    return results


def ending_of(chart: Chart, digits: int) -> Ending:
    """The end of one point's run."""
    return _Search(chart, digits, *course(chart)).ending()


@dataclass
class _Search:
    chart: Chart
    digits: int
    stops: Floats
    horizon: float
    attempts: int = 0
    rejected: Sample | None = None  # the last state that seemed at rest and was not
    saturated: bool = False

    @cached_property
    def path(self) -> Path:
        return Path(self.chart, COARSE, self.stops, self.horizon)

    def ending(self) -> Ending:
        path, seen, orbits = self.path, 0, set()
        if not self.chart.autonomous:  # a late pulse can change everything
            seen = len(path.reach(self.horizon).samples) - 1
        while True:
            while 0 <= seen < len(path.samples):
                seen += 1
                if found := self._at_rest(seen):
                    return found
            if path.ending or self._grows_steadily():
                return self._unsettled()
            if path.idle > _LABOURING and len(path.samples) not in orbits:
                orbits.add(len(path.samples))
                if found := cycle(path):
                    return found
            path.advance()

    def _finer(self, alpha: float) -> Path:
        return Path(self.chart, FINE, self.stops, self.horizon).reach(alpha)

    def _finer_sample(self, alpha: float) -> Sample | None:
        return next((sample for sample in self._finer(alpha).samples if sample.alpha == alpha), None)

    def _grows_steadily(self) -> bool:
        """Whether the run is a power law that has gone far enough, or as far as rounding lets it."""
        lengths = np.log2([sample.length for sample in self.path.samples[-9:]])
        far = self.path.alpha >= _POWERS_END or (self.path.idle > _LABOURING and self.path.alpha > 2.0**20)
        return far and len(lengths) == 9 and np.diff(lengths).min() > 0.04 and lengths[-1] > 0

    def _at_rest(self, count: int, change: float = _AT_REST) -> Ending | None:
        """The root that the run has reached by this sample, unless it then leaves it."""
        if count < 3 or self.attempts >= _MOST_ATTEMPTS:
            return None
        before, sample = self.path.samples[count - 2 : count]
        slowing = sample.change <= before.change or sample.change < COARSE
        if not (sample.change < change and slowing):
            return None
        if (
            self.rejected
            and _distance(sample, self.rejected) < REACH
            and sample.alpha < self.rejected.alpha * 1e6
        ):
            return None
        self.attempts, self.rejected = self.attempts + 1, sample
        try:
            found = rest(sample, self.digits, partial(self._finer_sample, sample.alpha))
        except Saturated:
            self.saturated = True
            return None
        if found and not self.chart.autonomous:
            found = replace(found, decay=error_decay(common(self.path, self._finer(sample.alpha))))
        return found if found is None or found.stable else self._at_saddle(count, found)

    def _at_saddle(self, count: int, saddle: Ending) -> Ending | None:
        """The saddle, if the run stays there or if only rounding takes it away."""
        sample, rate = self.path.samples[count - 1], max(value.real for value in saddle.eigenvalues)
        note = (
            "it is unstable, and only an exact symmetry of the start holds the run there, so any simulation "
        )
        saddle = replace(
            saddle, note=note + "leaves it; to leave it, give each unit its own nonzero R0 and Q0"
        )
        if not (self.chart.autonomous and rate > 0):
            return saddle
        # Long implicit steps would damp what grows, so both runs wait at the saddle in short ones.
        times = sample.alpha + np.arange(1, 81) / rate
        departures = []
        for path in (Path(self.chart, tolerance, self.stops) for tolerance in (COARSE, FINE)):
            path.reach(sample.alpha / 2)
            path.horizon, path.ending, first = math.inf, "", len(path.samples)
            left = None
            while not (left or path.ending) and path.alpha < times[-1]:
                path.advance(times[times > path.alpha], longest_step=0.5 / rate)
                left = next((each for each in path.samples[first:] if _distance(each, sample) > REACH), None)
            departures.append(left)
        coarse, fine = departures
        if coarse is None or fine is None or _distance(coarse, fine) > _distance(coarse, sample) / 2:
            return saddle
        self.path.rewind(count - 1)
        while not self.path.ending and self.path.alpha < 2 * coarse.alpha:
            self.path.advance(np.array([2 * self.path.samples[-1].alpha]), longest_step=0.5 / rate)
        return None

    def _unsettled(self) -> Ending:
        path = self.path
        if path.ending == "singular":
            return self._singular()
        self.rejected, self.attempts = None, 0
        if path.ending == "work" and (found := self._at_rest(len(path.samples), REACH) or cycle(path)):
            return found
        end = path.samples[-1].alpha if path.samples else 0.0
        found = None if self.saturated and path.samples[-1].change < _AT_REST else self._trend(path, end)
        if found and found.kind != "divergent":
            nudged = Path(self.chart, COARSE, self.stops, self.horizon, nudged=True).reach(end)
            found = with_dependence(found, self._trend(nudged, end))
        return found or Ending("undetermined", path.alpha, note=self._seen())

    def _trend(self, path: Path, end: float) -> Ending | None:
        fine = Path(self.chart, FINE, self.stops, self.horizon, nudged=path.nudged).reach(end)
        return trend(path, fine, self.digits)

    def _singular(self) -> Ending:
        path = self.path
        length = math.sqrt(np.abs(path.chart.squares(path.y[None])[0]).max())
        if length > 1e3 and length > 100 * (path.samples[-1].length if path.samples else 0):
            note = f"the weights run off to infinity at alpha = {path.alpha:.6g}"
            return Ending("divergent", path.alpha, growth=Growth("finite time", Estimate()), note=note)
        raise ProtodynError(diagnosis(path.chart.system, path.chart.values, STUCK, path.alpha, path.y))

    def _seen(self) -> str:
        """What a run that established nothing looked like."""
        path, index = self.path, error_index(self.chart.setting.process)
        with mpmath.workdps(30):
            error = float(path.chart.precise_outputs(path.alpha, path.y)[index])
        seen = f"at alpha = {path.alpha:.3g} the error was {error:.6g}"
        if self.saturated and path.samples[-1].change < _AT_REST:
            return f"{seen}, and a unit was so far from the data that it all but stood still; start it nearer"
        if len(path.samples) > 1:
            before, last = path.samples[-2:]
            seen += (
                f"; as alpha last doubled, the state changed by {last.change:.2g} of its size and the longest "
                f"vector went from {before.length:.6g} to {last.length:.6g}"
            )
        return seen + ("; the work allowed ran out" if path.ending == "work" else "")


def _distance(a: Sample, b: Sample) -> float:
    return float((np.abs(a.chart.moved(a.y, b.chart.anchor)[1] - b.y) / b.chart.scales(b.y)).max())
