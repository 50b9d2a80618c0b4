"""Say what a run looked like, when it established nothing."""

import mpmath
import numpy as np

from protodyn.numerics.limit_paths import Path, Sample


def error_at(sample: Sample, since: float) -> str:
    """`since` is the time at which the sample's clock was started."""
    error = mpmath.nstr(sample.chart.error(sample.alpha, sample.y), 6)
    return f"at alpha = {since + sample.alpha:.3g} the error was {error}"


def described(path: Path, since: float, frozen: bool) -> str:
    seen = error_at(path.now, since)
    if frozen:
        return f"{seen}, and a unit was so far from the data that it all but stood still; start it nearer"
    if len(path.samples) > 1:
        before, last = path.samples[-2:]
        seen += (
            f"; as alpha last doubled, the state changed by {last.change:.2g} of its size and the "
            f"longest vector went from {before.length:.6g} to {last.length:.6g}"
        )
        lengths = np.array([sample.length for sample in path.samples[-7:]])
        if np.count_nonzero(np.diff(np.sign(np.diff(lengths)))) > 1 and np.ptp(lengths) > 1e-3 * last.length:
            seen += "; it was still swinging to and fro, on no closed orbit"
    return seen + ("; the work allowed ran out" if path.ending == "work" else "")
