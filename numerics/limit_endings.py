"""What is known of the end of one run."""

from dataclasses import dataclass

from protodyn.numerics import Floats
from protodyn.numerics.limit_digits import Estimate
from protodyn.numerics.limit_tails import Growth, PowerLaw


@dataclass(frozen=True)
class Ending:
    kind: str
    alpha: float  # how far the run was followed
    outputs: tuple[Estimate, ...] = ()  # in the order of `System.outputs`; empty if none is known
    stable: bool | None = None
    eigenvalues: tuple[complex, ...] = ()
    from_start: tuple[int, ...] = ()  # the outputs that depend on the start
    growth: Growth | None = None
    decay: PowerLaw | None = None
    period: Estimate | None = None
    error_range: tuple[Estimate, Estimate] | None = None
    note: str = ""
    place: tuple[int | None, Floats] | None = None  # of an isolated root: a frame's anchor, and the state

    def output(self, index: int) -> Estimate:
        return self.outputs[index] if self.outputs else Estimate()
