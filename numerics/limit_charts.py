"""One point of a setting in one frame: its rates in floats and in mpmath."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import mpmath
import numpy as np
from mpmath import mpf
from sympy import Expr

from protodyn.numerics import Floats
from protodyn.numerics.kernels import address
from protodyn.numerics.limit_digits import Precise, largest, precise
from protodyn.numerics.modules import python_function
from protodyn.numerics.outputs import error_index
from protodyn.numerics.programs import Program
from protodyn.numerics.setting import Setting
from protodyn.numerics.symmetry import Subspace, subspaces
from protodyn.numerics.systems import System, system_of

_COMPILED = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_CLOSE = 1e-3  # a squared gap this small against the squared lengths must be carried directly
_LATE = 2.0**20  # from here on, a rate may be too small to share a coordinate with a fast one


@dataclass(frozen=True, eq=False)
class Chart:
    setting: Setting
    point: int
    anchor: int | None = 0
    family: dict[int | None, "Chart"] = field(default_factory=dict)  # the same point's other charts
    origin: Floats | None = None  # a state to start from, in place of the setting's
    rounded_away: bool = False  # whether each parameter is the second nearest float to what was typed

    @cached_property
    def system(self) -> System:
        return system_of(self.setting, self.anchor)

    @property
    def autonomous(self) -> bool:
        return self.system.autonomous

    @property
    def alone(self) -> Setting:
        """The chart's point as a sweep of one."""
        return self.setting.part(slice(self.point, self.point + 1))

    @cached_property
    def values(self) -> Floats:
        values = np.array(self.setting.values[self.point])
        if self.rounded_away:
            with mpmath.workdps(40):
                sides = np.sign(precise(self.precise_values()) - values).astype(float)
            values = np.nextafter(values, values + sides * (1 + np.abs(values)))
        return values

    @cached_property
    def exact(self) -> list[Expr]:
        return self.setting.exact(self.point)[0]

    @cached_property
    def subspace(self) -> Subspace | None:
        return subspaces(self.system, self.setting, slice(self.point, self.point + 1)).get(0)

    @cached_property
    def start(self) -> Floats:
        setting, point = self.setting, self.point
        if self.origin is not None:
            return self.origin
        return self.system.frame.enter(setting.R0[point], setting.Q0[point], setting.T[point])

    @cached_property
    def diagonal(self) -> Any:
        """Which coordinates are the squared lengths P_kk."""
        process = self.setting.process
        return self.system.frame.pack(np.zeros((process.K, process.M), bool), np.eye(process.K, dtype=bool))

    @cached_property
    def planar(self) -> Any:
        """Which coordinates are the X_km."""
        return np.arange(len(self.diagonal)) < self.setting.process.K * self.setting.process.M

    @cached_property
    def inputs(self) -> Floats:
        """What `rates` passes to the compiled program: alpha, the state and the parameters."""
        return np.concatenate([[0.0], self.start, self.values])

    @cached_property
    def rates(self) -> Callable[[float, Floats], Floats]:
        """f(alpha, y). A limit is mostly calls to this, so it reuses its buffers."""
        inputs, outputs = self.inputs, np.empty(len(self.start))
        state, compiled = inputs[1 : 1 + len(outputs)], _COMPILED(address(self.system.rates))
        source, target = ctypes.c_void_p(inputs.ctypes.data), ctypes.c_void_p(outputs.ctypes.data)

        def rates(alpha: float, y: Floats) -> Floats:
            inputs[0], state[:] = alpha, y
            compiled(source, target)
            return outputs.copy()

        return rates

    def scales(self, states: Floats) -> Floats:
        """The natural size of each coordinate, for one state or a row of each."""
        found = python_function(self.system.scales, "numpy")(0.0, states.T, self.values)
        scales = np.array(found).T
        if not self.setting.process.attracts:  # the rounding of its output reaches every unit, however short
            longest = np.minimum(1, scales.max(axis=-1, keepdims=True))
            scales = np.maximum(scales, 1e-4 * np.where(self.planar, longest, longest**2))
        return np.asarray(np.maximum(scales, 1e-150))

    def speed(self, y: Floats) -> float:
        """The largest rate, against its coordinate's natural size."""
        return float(np.abs(self.rates(0.0, y) / self.scales(y)).max())

    def exact_scales(self, y: Floats) -> Floats:
        """Scales for work near a root: powers of two, so that scaling is exact."""
        scales = self.scales(y)
        if not self.setting.process.attracts:  # a coordinate that vanishes there has no size of its own
            scales = np.where(np.abs(y) < 1e-3 * scales, np.maximum(scales, min(1, scales.max())), scales)
        return np.exp2(np.round(np.log2(scales)))

    def squares(self, states: Floats) -> tuple[Floats, Floats]:
        """For rows of states: each unit's squared length, and each pair's squared gap."""
        every = (
            states @ self._weights[0]
            + (states[:, self._factors[0]] * states[:, self._factors[1]]) @ (self._weights[1])
        )
        return every[:, : self.setting.process.K], every[:, self.setting.process.K :]

    def precise_rates(self, alpha: Any, y: Precise, values: Any = None) -> Precise:
        """Beyond the overlaps that vectors can have, where Newton's steps may land, they go on linearly."""
        process, program = self.setting.process, self.system.exact_rates
        if (3 if process.attracts else 1) < process.K:  # only then can a covariance be singular
            P = self.system.frame.unpack(y)[1]
            size = largest(P) or 1
            if (least := np.linalg.eigvalsh((P / size).astype(float))[0]) < -1e-14:
                shift = self.diagonal.astype(object) * (-1.01 * least * size)
                near, far = (self._run(program, alpha, y + k * shift, values) for k in (1, 2))
                return np.asarray(2 * near - far)
        return self._run(program, alpha, y, values)

    def precise_outputs(self, alpha: Any, y: Any, values: Any = None) -> Precise:
        """R and Q row by row, then the error and any class errors."""
        return self._run(self.system.outputs, alpha, precise(y), values)

    def error(self, alpha: float, y: Floats) -> Any:
        """The error at a state in floats, as an mpf, which cannot underflow."""
        with mpmath.workdps(30):
            return self.precise_outputs(alpha, y)[error_index(self.setting.process)]

    def precise_values(self) -> list[Any]:
        """The parameters as typed, in the working precision."""
        return [mpf(x.p) / x.q if x.is_Rational else mpf(x.evalf(mpmath.mp.dps + 3)) for x in self.exact]

    def moved(self, y: Any, anchor: int | None) -> tuple["Chart", Any]:
        """The same state in another frame."""
        if anchor == self.anchor:
            return self, y
        self.family.setdefault(self.anchor, self)
        other = self.family.setdefault(anchor, replace(self, anchor=anchor, origin=None))
        turn = other.system.frame.L @ self.system.frame.inverse
        X, P = self.system.frame.unpack(y)
        return other, other.system.frame.pack(turn @ X, turn @ P @ turn.T)

    def unanchored(self, y: Any) -> tuple["Chart", Any]:
        """The same state, in the units' own vectors."""
        return self.moved(y, None if self.setting.process.attracts else 0)

    def best_anchors(self, alpha: Floats, states: Floats) -> list[int | None]:
        """For each row, the frame in which to go on. The first is kept for as long as it loses no digits."""
        process = self.setting.process
        if not process.attracts or process.K == 1:
            return [self.anchor] * len(states)
        squares, gaps = self.squares(states)
        pairs = np.array(list(combinations(range(process.K), 2)))
        closeness = gaps / (squares[:, pairs].sum(axis=2) + 1e-300)
        uneven = squares.max(axis=1) > 1e3 * (1 + squares.min(axis=1))
        anchors: list[int | None] = []
        for pair, least, plain in zip(
            pairs[closeness.argmin(axis=1)].tolist(),
            closeness.min(axis=1),
            uneven | (alpha >= _LATE),
            strict=True,
        ):
            if least < _CLOSE:
                anchors.append(self.anchor if self.anchor in pair else pair[0])
            else:
                anchors.append(None if plain and least > 10 * _CLOSE else self.anchor)
        return anchors

    def _run(self, program: Program, alpha: Any, y: Precise, values: Any) -> Precise:
        found = python_function(program, "mpmath")(mpf(alpha), y, values or self.precise_values())
        return precise(x.real for x in found)

    @cached_property
    def _factors(self) -> tuple[Any, Any]:
        size = self.setting.process.K * self.setting.process.M
        return np.divmod(np.arange(size * size), size)

    @cached_property
    def _weights(self) -> tuple[Floats, Floats]:
        """Squared lengths and gaps as linear in P and in the products of the X."""
        frame, process = self.system.frame, self.setting.process
        units, T = frame.inverse, self.setting.T[self.point]
        vectors = [*units, *(a - b for a, b in combinations(units, 2))]
        upper = np.triu_indices(process.K)
        linear = [(np.outer(v, v) * (2 - np.eye(process.K)))[upper] for v in vectors]
        quadratic = [np.einsum("i,j,mn->imjn", v, v, T).ravel() for v in vectors]
        padding = np.zeros((process.K * process.M, len(vectors)))
        return np.vstack([padding, np.transpose(linear)]), np.transpose(quadratic)
