"""The times that no step may cross, so that a schedule's jump or short pulse is never stepped over.

Interval arithmetic bounds each function's argument over a stretch of time. Stretches are halved until no
step can switch inside one, and no smooth function's argument moves by much.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr, Symbol

from protodyn import ProtodynError
from protodyn.numerics import Floats, prelude_numpy
from protodyn.numerics.setting import Setting
from protodyn.theory.functions import Larger, Smaller, Theta, phi
from protodyn.theory.language import alpha
from protodyn.theory.process import Process

MAX_STOPS = 2_000_000
_CHECKED = 20_000  # stretches between stops at a time

Interval = tuple[Any, Any]
_JUMPS = (Theta, sympy.sign, sympy.floor)
_KINKS = (sympy.Abs, Larger, Smaller)


class TooManyStops(ProtodynError):
    """A shorter run may have few enough."""


def stops_of(setting: Setting, end: float) -> tuple[Floats, NDArray[np.int64]]:
    """The stops before `end`, and for each point where its own begin and end in that list."""
    functions = _functions_of_time(setting.process, tuple(setting.schedules.items()))
    used = [i for i, x in enumerate(setting.symbols) if any(each.has(x) for each in functions)]
    cases, case_of = np.unique(setting.values[:, used], axis=0, return_inverse=True)
    values = {setting.symbols[i]: column for i, column in zip(used, cases.T, strict=True)}
    found = [np.empty((0, 2))]
    for sharp in (True, False):
        chosen = [each for each in functions if isinstance(each, _JUMPS + _KINKS) == sharp]
        found += _bisected(chosen, values, len(cases), end, sharp) if chosen else []
    case, stops = np.unique(np.concatenate(found), axis=0).T
    inside = (stops > 0) & (stops < end)
    case, stops = case[inside], stops[inside]
    spans = np.searchsorted(case, np.arange(len(cases) + 1))
    spans = np.stack([spans[:-1], spans[1:]], axis=1)[case_of.ravel()]
    _require_conditions(setting, stops, spans, end)
    return stops, np.ascontiguousarray(spans, np.int64)


def _require_conditions(setting: Setting, stops: Floats, spans: NDArray[Any], end: float) -> None:
    """Check priors, variances and eta at the stops and at times between them."""
    counts, padded = spans[:, 1] - spans[:, 0] + 1, np.append(stops, end)
    totals = counts.cumsum()
    for first in range(0, totals[-1], _CHECKED):
        stretches = np.arange(first, min(first + _CHECKED, totals[-1]))
        points = totals.searchsorted(stretches, "right")
        (own, beyond), after = spans[points].T, totals[points] - 1 - stretches
        place = beyond - after  # of the stop that ends each stretch
        low, high = np.where(place > own, padded[place - 1], 0), np.where(after > 0, padded[place], end)
        setting.require_conditions(np.linspace(low, high, 17, axis=1), setting.values[points].T[:, :, None])


@lru_cache(maxsize=256)
def _functions_of_time(process: Process, schedules: tuple[tuple[Symbol, Expr], ...]) -> list[Expr]:
    parts = [process.drift, process.decay, *process.parameters, *process.functions.values()]
    for source in process.sources:
        parts += [source.prior, source.variance, *source.centre, *source.f]
    allowed = {alpha, *process.parameters}.union(*(formula.free_symbols for _, formula in schedules))
    nodes = sympy.Tuple(*parts).xreplace(dict(schedules)).atoms(sympy.Function, sympy.Pow)
    return [node for node in sympy.ordered(nodes) if node.has(alpha) and node.free_symbols <= allowed]


def _bisected(
    functions: list[Expr], values: Mapping[Symbol, Floats], cases: int, end: float, sharp: bool
) -> list[Floats]:
    """Rows (case, time): the ends of the slivers that hold a jump or kink, or else of smooth stretches."""
    case, low, high = np.arange(cases), np.zeros(cases), np.full(cases, end)
    found: list[Floats] = []
    while len(case):
        known = {x: (column[case], column[case]) for x, column in values.items()} | {alpha: (low, high)}
        with np.errstate(all="ignore"):
            rough = reduce(np.logical_or, (_unresolved(each, known) for each in functions))
        sliver = high - low <= 1e-15 * high + 1e-18 * min(end, 1)
        done = rough & sliver if sharp else ~rough | sliver
        found += [np.stack([case[done], edge[done]], axis=1) for edge in (low, high)]
        case, low, high = (each[rough & ~sliver] for each in (case, low, high))
        if len(case) + sum(map(len, found)) // 2 > MAX_STOPS:
            raise TooManyStops(
                f"the schedules switch or turn more often than the limit of {MAX_STOPS:,} times before "
                f"alpha = {end:g}; shorten the run or slow them"
            )
        middle = (low + high) / 2
        case, low, high = np.tile(case, 2), np.concatenate([low, middle]), np.concatenate([middle, high])
    return found


def _unresolved(node: Expr, known: Mapping[Symbol, Interval]) -> Any:
    if isinstance(node, _JUMPS):
        low, high = _bounds(node, known)
        return low < high
    if isinstance(node, _KINKS):
        low, high = _bounds(node.args[0] - sum(node.args[1:]), known)
        return (low < 0) & (high > 0)
    if node.is_Pow and not node.exp.is_number:
        node = sympy.exp(node.exp * sympy.log(node.base), evaluate=False)
    low, high = _bounds(node.args[0], known)
    if isinstance(node, sympy.sin | sympy.cos):
        return high - low > 1
    if isinstance(node, sympy.log) or (node.is_Pow and not (node.exp.is_Integer and node.exp > 0)):
        return ((low * high < 0) | (np.abs(np.log(high / low)) > 1)) & (low < high)
    return np.arcsinh(high) - np.arcsinh(low) > 1


def _bounds(node: Expr, known: Mapping[Symbol, Interval]) -> Interval:
    """An interval that holds every value of the expression."""
    if node.is_number:
        return np.float64(node), np.float64(node)
    if node.is_Symbol:
        return known[node]
    parts = [_bounds(part, known) for part in node.args]
    low, high = parts[0]
    if node.is_Add:
        return sum(low for low, _ in parts), sum(high for _, high in parts)
    if node.is_Mul:
        return reduce(lambda a, b: _corners(np.multiply, a, b), parts)
    if node.is_Pow:
        if node.exp.is_even:
            return _corners(np.power, _size(low, high), parts[1])
        pole = (low < 0) & (high > 0) & (parts[1][0] < 0)
        low, high = _corners(np.power, *parts)
        return np.where(pole, -np.inf, low), np.where(pole, np.inf, high)
    function = getattr(prelude_numpy, type(node).__name__)
    if isinstance(node, sympy.sin | sympy.cos):
        crest = np.pi / 2 if isinstance(node, sympy.sin) else 0.0
        top, bottom = (
            np.floor((high - x) / (2 * np.pi)) * 2 * np.pi + x >= low for x in (crest, crest + np.pi)
        )
        low, high = _corners(function, parts[0])
        return np.where(bottom, -1, low), np.where(top, 1, high)
    if isinstance(node, sympy.Abs | sympy.cosh | phi):
        parts = [_size(low, high)]
    return _corners(function, *parts)


def _size(low: Any, high: Any) -> Interval:
    return np.maximum(0, np.maximum(low, -high)), np.maximum(-low, high)


def _corners(function: Callable[..., Any], *intervals: Interval) -> Interval:
    """The range of a function that is monotonic in each argument."""
    values = [
        function(x, *rest) for x in intervals[0] for rest in (list(zip(*intervals[1:], strict=True)) or [()])
    ]
    return reduce(np.fmin, values), reduce(np.fmax, values)
