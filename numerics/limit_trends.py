"""A run that reaches no root: it diverges, or creeps to its end as a power of alpha."""

import math
from dataclasses import replace

import mpmath
import numpy as np

from protodyn.numerics import Floats
from protodyn.numerics.limit_ahead import can_look_ahead, creeps_on
from protodyn.numerics.limit_digits import FLOAT_DIGITS, Estimate, agreement, precise
from protodyn.numerics.limit_endings import Ending
from protodyn.numerics.limit_paths import Path, Sample
from protodyn.numerics.limit_rests import Site
from protodyn.numerics.limit_roots import GUARD, precise_jacobian
from protodyn.numerics.limit_tails import Growth, PowerLaw, extrapolate, growth, power_law
from protodyn.numerics.outputs import error_index
from protodyn.theory.process import Process

Runs = tuple[list[Sample], list[Sample]]  # at the same times, the finer first

_MOST_SAMPLES = 64
_DORMANT = 1e-15  # an error so small that learning from it shows only once the weights are as small
_EVEN_SAMPLES = 24  # of an exponential


def trend(coarse: Path, fine: Path, digits: int) -> Ending | None:
    """What two runs that have gone as far as they can agree on."""
    runs = common(coarse, fine)
    if len(runs[0]) < 2:
        return None
    before, last = runs[0][-2:]
    collapsed = coarse.ending == "collapse" or last.length < 1e-2 * before.length
    if last.length > 1e3 * before.length or collapsed:
        runs = _evenly(coarse, fine, len(runs[0]))
    elif len(runs[0]) < 20:
        return None
    alpha = np.array([sample.alpha for sample in runs[0]])
    lengths = np.array([[sample.length for sample in run] for run in runs])
    if len(alpha) < 8:
        return None
    law = growth(alpha, lengths) if lengths[0, -1] > 1 else None
    if law is None:
        # A gap that closes at a finite time is a collision, and no limit.
        least = np.array([[sample.least for sample in run] for run in runs])
        return None if collapsed and not growth(alpha, 1 / least) else _creep(runs, collapsed)
    if law.law == "logarithmic" and not (last.alpha > 1e100 and _keeps_escaping(last)):
        return None
    return _divergent(runs, law, digits)


def common(coarse: Path, fine: Path) -> Runs:
    """The samples up to where the two runs part."""
    count = 0
    for a, b in zip(fine.samples, coarse.samples, strict=False):
        if not abs(a.length - b.length) <= 1e-3 * a.length:
            break
        count += 1
    return fine.samples[:count], coarse.samples[:count]


def error_decay(runs: Runs) -> PowerLaw | None:
    """The power of alpha by which the error nears its limit, if it is one."""
    alpha, outputs = _outputs(runs)
    if len(alpha) < 8 or not math.isclose(alpha[-1] * alpha[-3], alpha[-2] ** 2):
        return None
    return power_law(alpha, outputs[error_index(runs[0][0].chart.setting.process)])


def _evenly(coarse: Path, fine: Path, count: int) -> Runs:
    """Both runs again over their last doubling, at even times, which suit an exponential."""
    runs = []
    for path in (fine, coarse):
        times = np.linspace(path.samples[count - 2].alpha, path.samples[count - 1].alpha, _EVEN_SAMPLES + 1)
        path.rewind(count - 1)
        while path.alpha < times[-1] and path.ending not in ("work", "singular"):
            path.advance(times[times > path.alpha])
        runs.append(path.samples[count - 1 :])
    shared = min(map(len, runs))
    return runs[0][:shared], runs[1][:shared]


def _outputs(runs: Runs) -> tuple[Floats, Floats]:
    """The times, and the outputs as (output, run, time), of evenly spread samples up to the last."""
    stride = math.ceil(len(runs[0]) / (2 * _MOST_SAMPLES))
    thinned = [run[::-stride][:_MOST_SAMPLES][::-1] for run in runs]
    with mpmath.workdps(3 * FLOAT_DIGITS):
        outputs = [[s.chart.precise_outputs(s.alpha, s.y).astype(float) for s in run] for run in thinned]
    return np.array([sample.alpha for sample in thinned[0]]), np.transpose(outputs, (2, 0, 1))


def _limit(alpha: Floats, runs: Floats) -> Estimate:
    """Even times span one doubling, which is too little to extrapolate what settles only as a power."""
    found, moves = extrapolate(runs), np.abs(np.diff(runs[0]))
    if alpha[-1] < 3 * alpha[0] and moves[-1] > moves[0] / 100:
        return found._replace(doubt=found.doubt + 10 * abs(runs[0, -1] - runs[0, 0]))
    return found


def _divergent(runs: Runs, law: Growth, digits: int) -> Ending:
    last = runs[0][-1]
    first = error_index(last.chart.setting.process)
    alpha, errors = _outputs(runs)
    if errors[first, 0, -1] > 1 and growth(alpha, errors[first]):
        return Ending("divergent", last.alpha, (*[Estimate()] * first, Estimate(math.inf, 0)), growth=law)
    outputs = [_limit(alpha, each) for each in errors[first:]]
    # An error that has saturated no longer depends on the state, and so has more digits than the state.
    shaken = last.y * (1 + 1e-9 * np.random.default_rng(0).normal(size=len(last.y)))
    others = (runs[1][-1], runs[0][len(runs[0]) * 3 // 4], last._replace(y=shaken))
    with mpmath.workdps(digits + GUARD):
        rows = [s.chart.precise_outputs(s.alpha, s.y)[first:] for s in (last, *others)]
        for i, values in enumerate(zip(*rows, strict=True)):
            flat = agreement(*values, floor=abs(values[0]) * mpmath.mpf(10) ** -(digits + 2))
            if flat.doubt < 1e-17:
                outputs[i] = flat._replace(doubt=10 * flat.doubt)
    decay = error_decay(runs) if law.law == "power" else None
    known = (*[Estimate()] * first, *outputs)
    return Ending("divergent", last.alpha, known, growth=law, decay=decay)


def _creep(runs: Runs, collapsed: bool) -> Ending | None:
    """A state that converges, but not to a simple root. A nudged run shows whether the start matters."""
    last = runs[0][-1]
    chart, first = last.chart, error_index(last.chart.setting.process)
    alpha, sampled = _outputs(runs)
    if collapsed and chart.autonomous and chart.setting.process.attracts and sampled[first, 0, -1] < _DORMANT:
        note = "the weights shrink for as long as floats can tell, but mistakes so rare may yet stop that"
        return Ending("undetermined", last.alpha, note=f"{note}; start nearer to the origin")
    outputs, size = [_limit(alpha, each) for each in sampled], max(1.0, last.length**2)
    if any(not x.doubt < 1e-5 * size for x in outputs[:first]):
        return None
    # Unless a schedule has frozen it, a state that merely seems to stand still may be in a Gaussian's tail.
    if chart.autonomous and not collapsed and not any(power_law(alpha, each) for each in sampled):
        return None
    outputs[:first] = [x._replace(doubt=x.doubt + 1e-10 * size) for x in outputs[:first]]
    outputs[first:] = [x._replace(doubt=x.doubt + 1e-11 * abs(x.value)) for x in outputs[first:]]
    ending = Ending("fixed point", last.alpha, tuple(outputs), decay=error_decay(runs))
    if collapsed or not chart.autonomous:
        return replace(ending, note="a gap or a length shrinks to nothing" if collapsed else "")
    if can_look_ahead(chart) and not creeps_on(runs[0]):
        return None
    # The direction of approach is marginal, so only the others can say anything of stability.
    site = Site(chart, last.y)
    values = np.linalg.eigvals(precise_jacobian(site.rates, site.here)[0].astype(float))
    values = np.sort_complex(
        np.where(np.abs(values) < 1e-3 * max(np.abs(values).max(), 1e3 / last.alpha**0.5), 0, values)
    )
    return replace(ending, stable=False if values[-1].real > 0 else None, eigenvalues=tuple(values.round(4)))


def with_dependence(ending: Ending, nudged: Ending | None, process: Process) -> Ending | None:
    """A creeping end, given the end of a run from a slightly different start."""
    if nudged is None or nudged.kind != ending.kind:
        return None
    pairs = enumerate(zip(ending.outputs, nudged.outputs, strict=True))
    moved = tuple(i for i, (a, b) in pairs if abs(a.value - b.value) > 3 * (a.doubt + b.doubt))
    overlaps = ending.outputs[: error_index(process)]
    if not moved and max(x.doubt for x in overlaps) > 1e-6:  # too blurred to show the nudge
        return None
    return replace(ending, kind="family" if moved else "fixed point", from_start=moved)


def _keeps_escaping(sample: Sample) -> bool:
    """Whether the longest vector is still pushed outwards much further along its way.

    A tail of the other class can take over at a distance that no float alpha reaches, and turn it back.
    """
    chart, y = sample.chart.unanchored(sample.y)
    frame, T = chart.system.frame, chart.setting.T[chart.point]
    squares = chart.squares(y[None])[0][0]
    X, P = frame.unpack(y)
    k = int(squares.argmax())
    with mpmath.workdps(4 * GUARD):
        for factor in (2, 8, 64, 2**10, 2**20):
            stretch = np.where(squares > squares[k] / 4, factor, 1)
            far = frame.pack(X * stretch[:, None], P * np.outer(stretch, stretch))
            dX, dP = frame.unpack(chart.precise_rates(sample.alpha, precise(far)))
            if dP[k, k] + 2 * factor * dX[k] @ T @ X[k] < 0:
                return False
    return True
