"""Where a run ends. It is followed from its start, and a root is sought only once it has come to rest."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

import numpy as np

from protodyn import ProtodynError
from protodyn.numerics import Floats
from protodyn.numerics.failures import diagnosis
from protodyn.numerics.integrator import STUCK
from protodyn.numerics.limit_ahead import can_look_ahead, far_ending
from protodyn.numerics.limit_charts import Chart
from protodyn.numerics.limit_cycles import cycle
from protodyn.numerics.limit_digits import Estimate
from protodyn.numerics.limit_endings import Ending
from protodyn.numerics.limit_notes import described, error_at
from protodyn.numerics.limit_paths import COARSE, FINE, Path, Sample
from protodyn.numerics.limit_rests import REACH, Saturated, rest, rough_rest
from protodyn.numerics.limit_schedules import changes_after, course
from protodyn.numerics.limit_tails import Growth
from protodyn.numerics.limit_trends import common, error_decay, trend, with_dependence
from protodyn.numerics.outputs import error_index
from protodyn.numerics.precision import exclusively

FEWEST_DIGITS = 3  # of an error that is worth comparing with another
_AT_REST = 1e-6  # a change this small while alpha doubles
_MOST_ATTEMPTS = 8  # at refining
_MOST_RESTARTS = 20
_AGES = 1e6
_LABOURING = 5000  # evaluations while alpha doubles
_POWERS_END = 2.0**60  # a power law is followed no further in floats
_SADDLE = (
    "only an exact symmetry of the start holds the run at this saddle, and any simulation leaves it; "
    "to leave it, give each unit its own nonzero R0 and Q0"
)


@exclusively()
def ending_of(chart: Chart, digits: int) -> Ending:
    """The end of one point's run."""
    ending = _Search(chart, digits, *course(chart)).ending()
    return replace(ending, note=_SADDLE) if ending.stable is False else ending


@exclusively()
def final_error(chart: Chart, refined: bool = True) -> float:
    """The error's limit as a float that is never zero by underflow. Unless `refined`, no root confirms it."""
    ending = _Search(chart, 12, *course(chart), refined=refined).ending()
    error = ending.output(error_index(chart.setting.process))
    if error.digits(12) < FEWEST_DIGITS:
        raise ProtodynError(
            f"the limit of the error could not be established (the run's end is {ending.kind})"
        )
    return 0.0 if error.is_zero else max(float(error.text(12)), math.ulp(0))


@dataclass
class _Search:
    chart: Chart
    digits: int
    stops: Floats
    horizon: float
    earlier: tuple[float, ...] = ()  # the times at which the clock was set back to zero
    refined: bool = True  # if not, a state at rest in floats is taken for the end
    attempts: int = 0
    rejected: Sample | None = None  # the last state that seemed at rest and was not
    saturated: bool = False
    far: Ending | None = None  # what following a power law in mpmath found
    looked_from: float = 0.0

    @cached_property
    def path(self) -> Path:
        return Path(self.chart, COARSE, self.stops, self.horizon)

    def ending(self) -> Ending:
        path, seen, examined = self.path, 2, set()
        # With schedules, a late pulse can change everything, so no rest is taken for the end until then.
        while not self.chart.autonomous:
            if path.ending or (path.idle > _LABOURING and path.alpha > _AGES):
                if path.ending == "singular" or not changes_after(self.chart, self.stops, path.alpha):
                    return self._unsettled()
                if path.ending:
                    return self._undetermined("; the schedules were still changing")
            path.advance()
        while True:
            while seen < len(path.samples):
                before, sample = path.samples[seen - 1 : seen + 1]
                seen += 1
                slowing = sample.change <= before.change or sample.change < COARSE
                if not self.refined and sample.change < 100 * COARSE:
                    return rough_rest(sample)
                if self.refined and slowing and sample.change < _AT_REST and (found := self._at_rest(sample)):
                    return found
            tiring = path.slack > 1 or path.alpha >= _POWERS_END
            if tiring and not self.far and path.grows_as_a_power(8) and (found := self._far_ahead()):
                return found
            if path.ending or self._is_a_power():
                return self._unsettled()
            # Hard work means an oscillation, or rounding at a root where the rates are not smooth.
            if path.idle > _LABOURING and len(path.samples) not in examined:
                examined.add(len(path.samples))
                if found := self._stalled():
                    return found
            path.advance()

    def _stalled(self) -> Ending | None:
        now = self.path.now
        still = now.alpha > 0 and now.chart.speed(now.y) * now.alpha < 10 * REACH
        if still and not _touching(now) and (found := self._at_rest(now)):
            return found
        return cycle(self.path) if self.path.idle > _LABOURING else None

    def _far_ahead(self) -> Ending | None:
        """The end that long steps find, unless it depends on their length, or floats may yet find another."""
        if not can_look_ahead(self.chart):
            return None
        last = self.path.samples[-1]
        if not (self.far and self.far.growth) and self.looked_from != last.alpha:
            self.far, self.looked_from = far_ending(self.path.samples, self.digits), last.alpha
        assert self.far is not None
        if self.far.growth:
            error = self.far.outputs[error_index(self.chart.setting.process)]
            return self.far if min(self.far.growth.rate.digits(6), error.digits(6)) == 6 else None
        if self.path.slack > 1 and self.far.alpha > _AGES * last.alpha:
            note = (
                f"{error_at(last, sum(self.earlier))}; the weights grow as a power of alpha until about "
                f"{self.far.alpha:.0e} and then leave that law, as they do very near a threshold"
            )
            return replace(self.far, note=note)
        return None

    def _is_a_power(self) -> bool:
        """Whether the run follows a power of alpha, and has gone far enough or as far as rounding lets it."""
        path = self.path
        if len(path.samples) < 20:
            return False
        far = path.alpha >= _POWERS_END or path.idle > _LABOURING
        if _by_a_steady_factor(path.samples[-9:]):
            return far or bool(path.samples[-1].change < 100 * COARSE)
        return far and path.grows_as_a_power(8)

    def _at_rest(self, sample: Sample) -> Ending | None:
        """The root that the run has reached by this sample, unless it then leaves it."""
        last = self.rejected
        tried = last and _distance(sample, last) < REACH and sample.alpha < 1e6 * last.alpha
        recent = [each for each in self.path.samples if each.alpha <= sample.alpha][-4:]
        if (
            tried
            or self.attempts >= _MOST_ATTEMPTS
            or (self.chart.autonomous and _by_a_steady_factor(recent))
        ):
            return None
        self.attempts, self.rejected = self.attempts + 1, sample
        try:
            found = rest(sample, self.digits, lambda: self.path.finer(self.chart).reach(sample.alpha).now)
        except Saturated:
            self.saturated = True
            return None
        if found and not self.chart.autonomous:
            runs = common(self.path, self.path.finer(self.chart).reach(sample.alpha))
            found = replace(found, decay=error_decay(runs))
        return found if found is None or found.stable else self._at_saddle(sample, found)

    def _at_saddle(self, sample: Sample, saddle: Ending) -> Ending | None:
        """The saddle, if the run stays there or if only rounding takes it away."""
        rate = max(value.real for value in saddle.eigenvalues)
        if not (self.chart.autonomous and rate > 0):
            return saddle
        # Long implicit steps would damp what grows, so two runs wait at the saddle in short ones.
        times, departures = sample.alpha + np.arange(1, 81) / rate, []
        for tolerance in (COARSE, FINE):
            path, left = Path(self.chart, tolerance, self.stops).reach(sample.alpha / 2), None
            path.horizon, path.ending, first = math.inf, "", len(path.samples)
            while not (left or path.ending) and path.alpha < times[-1]:
                path.advance(times[times > path.alpha], longest_step=0.5 / rate)
                left = next((each for each in path.samples[first:] if _distance(each, sample) > REACH), None)
            departures.append(left)
        coarse, fine = departures
        if coarse is None or fine is None or _distance(coarse, fine) > _distance(coarse, sample) / 2:
            return saddle
        return self._anew(fine)

    def _anew(self, sample: Sample) -> Ending | None:
        """The end of the run from this state, with the clock set back to zero."""
        if len(self.earlier) >= _MOST_RESTARTS:
            return None
        chart = replace(sample.chart, family={}, origin=sample.y)
        found = _Search(chart, self.digits, self.stops, self.horizon, (*self.earlier, sample.alpha)).ending()
        return replace(found, alpha=found.alpha + sample.alpha)

    def _unsettled(self) -> Ending:
        path, now, why = self.path, self.path.now, self.path.ending
        self.rejected, self.attempts = None, 0
        if why in ("work", "singular") and self.chart.autonomous and (found := self._stalled()):
            return found
        # Rounding moves a run that is at rest, the more the longer it lasts; so try where it was stillest.
        calm = min(REACH, max([_AT_REST, *(2 * sample.change for sample in path.samples[-1:])]))
        still = list(takewhile(lambda sample: sample.change < calm, reversed(path.samples[2:])))
        if still and (found := self._at_rest(min(still[::-1], key=lambda each: max(each.change, COARSE)))):
            return found
        unknown = self._undetermined()
        before = path.samples[-1] if path.samples else now._replace(alpha=0.0, length=0.0)
        if path.grows_as_a_power(8) and (found := self._far_ahead()):
            return found
        found = None if self._frozen() else self._trend(path)
        if found and found.growth and found.growth.law == "power" and can_look_ahead(self.chart):
            # Floats cannot tell a power law that lasts from one that holds for a time.
            found = self._far_ahead() or (found if self.far and self.far.growth else None)
        if found and found.kind == "fixed point":
            nudged = Path(self.chart, COARSE, self.stops, self.horizon, path.patience, nudged=True)
            nudged.reach(before.alpha * (16 if why == "collapse" else 1))
            found = with_dependence(found, self._trend(nudged), self.chart.setting.process)
        if found is None and (why in ("singular", "collapse") or _touching(now)):
            return self._singular(now, before)
        return found or unknown

    def _trend(self, path: Path) -> Ending | None:
        end = path.samples[-1].alpha if path.samples else 0.0
        return trend(path, path.finer(self.chart).reach(end), self.digits)

    def _frozen(self) -> bool:
        return self.saturated and self.path.samples[-1].change < _AT_REST

    def _singular(self, now: Sample, before: Sample) -> Ending:
        alpha = sum(self.earlier) + now.alpha
        if now.length > 1e3 and now.length > 100 * before.length:
            note = f"the weights run off to infinity at alpha = {alpha:.6g}"
            return Ending("divergent", now.alpha, growth=Growth("finite time", Estimate()), note=note)
        # A unit that returns after ages does so in less time than the rounding of alpha.
        sudden = now.alpha > _AGES and self.chart.autonomous and now.chart.speed(now.y) * now.alpha > _AGES
        if sudden and (found := self._anew(now)):
            return found
        raise ProtodynError(diagnosis(now.chart.system, now.chart.values, STUCK, alpha, now.y))

    def _undetermined(self, remark: str = "") -> Ending:
        seen = described(self.path, sum(self.earlier), self._frozen())
        return Ending("undetermined", self.path.alpha, note=seen + remark)


def _by_a_steady_factor(samples: list[Sample]) -> bool:
    """Whether the changes shrink as a power of alpha does. Near a simple root they soon shrink far faster."""
    factors = np.diff(np.log2([sample.change for sample in samples]))
    return len(factors) >= 3 and bool(-4 < factors.min() <= factors.max() < -0.1)


def _touching(sample: Sample) -> bool:
    """Whether two prototypes have collided. Their rates may then vanish, but that is no rest."""
    gaps = sample.chart.squares(sample.y[None])[1]
    return sample.chart.setting.process.attracts and gaps.min(initial=np.inf) < 1e-14 * sample.length**2


def _distance(a: Sample, b: Sample) -> float:
    return float((np.abs(a.chart.moved(a.y, b.chart.anchor)[1] - b.y) / b.chart.scales(b.y)).max())
