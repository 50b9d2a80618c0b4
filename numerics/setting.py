"""Check a call's parameters, fill in the defaults, and broadcast them into the points of a sweep."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr, Symbol

from protodyn import ProtodynError
from protodyn.numerics import Floats
from protodyn.numerics.arguments import MAX_POINTS, real_array, typed_formula
from protodyn.numerics.modules import python_function
from protodyn.numerics.programs import formulas_program
from protodyn.numerics.starts import default_start, fitted_to_teachers, require_possible, start_matrix
from protodyn.theory.conditions import Condition
from protodyn.theory.language import alpha, eta, formula
from protodyn.theory.process import DEFAULTS, Process

MAX_ALPHA = 1e30

_FRACTIONS = np.arange(201.0)


class _Plan(NamedTuple):
    """What depends only on the process and the schedules, and so is worked out once."""

    schedules: dict[Symbol, Expr]
    symbols: tuple[Symbol, ...]
    names: tuple[str, ...]
    require_conditions: Callable[[Any, Any], None]


@dataclass(frozen=True, eq=False)
class Setting:
    """The points of a sweep, in C order. Each array has them along its first axis."""

    process: Process
    shape: tuple[int, ...]
    symbols: tuple[Symbol, ...]  # the parameters that are numbers
    values: Floats
    schedules: Mapping[Symbol, Expr]  # the others, as formulas in alpha and `symbols`
    arguments: Mapping[str, Any]  # as given, with the parameters' defaults

    @property
    def default_start(self) -> bool:
        return "R0" not in self.arguments and "Q0" not in self.arguments

    @cached_property
    def R0(self) -> Floats:
        return self._spread(real_array(self.start[0], "R0"))

    @cached_property
    def Q0(self) -> Floats:
        return self._spread(real_array(self.start[1], "Q0"))

    @cached_property
    def T(self) -> Floats:
        T = self.process.T.xreplace(self.schedules)
        if T.has(alpha):
            raise ProtodynError("the teachers' overlaps T cannot depend on alpha; use drift to move them")
        if not T.free_symbols:
            return self._spread(np.array(T, float))
        return self.evaluate(list(T), 0.0).reshape(-1, *T.shape)

    def evaluate(self, formulas: list[Expr], time: Any) -> Floats:
        """Formulas in alpha and the parameters, as (point, formula)."""
        program = formulas_program([each.xreplace(self.schedules) for each in formulas], self.symbols)
        with np.errstate(all="ignore"):
            columns = python_function(program, "numpy")(np.float64(time), (), self.values.T)
        return np.stack([np.broadcast_to(column, len(self.values)) for column in columns], axis=1)

    def exact(self, point: int) -> tuple[list[Expr], sympy.Matrix, sympy.Matrix]:
        """One point's values, R0 and Q0, with each decimal meaning what was typed."""
        index = np.unravel_index(point, self.shape)
        given = (np.broadcast_to(np.asarray(self.arguments[str(x)]), self.shape)[index] for x in self.symbols)
        R0, Q0 = (np.broadcast_to(m, self.shape + m.shape[-2:])[index] for m in self.start)
        R0, Q0 = (sympy.Matrix(*m.shape, [formula(x, "the start") for x in m.flat]) for m in (R0, Q0))
        return [formula(value, "a parameter") for value in given], R0, Q0

    def part(self, points: slice) -> "Setting":
        """Some of the points, as a flat sweep."""
        values = self.values[points]
        arguments = dict(self.arguments) | dict(zip(map(str, self.symbols), values.T, strict=True))
        arguments |= {name: getattr(self, name)[points] for name in ("R0", "Q0") if name in arguments}
        return Setting(self.process, (len(values),), self.symbols, values, self.schedules, arguments)

    def label(self, point: int) -> str:
        """The swept values at one point, as eta=2, lam=1."""
        swept = (i for i, x in enumerate(self.symbols) if np.size(self.arguments[str(x)]) > 1)
        named = ", ".join(f"{self.symbols[i]}={self.values[point, i]:g}" for i in swept)
        return named or f"index {tuple(map(int, np.unravel_index(point, self.shape)))}"

    def require_conditions(self, time: Any, values: Any) -> None:
        """Refuse values, one row or array for each symbol, that the model cannot have at these times."""
        _plan(self.process, tuple(self.schedules.items())).require_conditions(time, values)

    @cached_property
    def start(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """R0 and Q0 as matrices, as given and not yet broadcast."""
        R0, Q0 = _start(self.process, self.arguments)
        if "R0" not in self.arguments and not self.process.attracts:
            T = self.T.reshape(self.shape + self.T.shape[1:]) if self.T.strides[0] else self.T[0]
            R0 = fitted_to_teachers(R0, T)
        return R0, Q0

    def _spread(self, matrix: Floats) -> Floats:
        return np.broadcast_to(matrix, self.shape + matrix.shape[-2:]).reshape(-1, *matrix.shape[-2:])


def settle(process: Process, arguments: Mapping[str, Any]) -> Setting:
    """The setting for these parameters, R0 and Q0. A parameter is a number, an array or a formula."""
    given, formulas = dict(arguments), {}
    numerical: dict[str, Any] = {}
    for name, value in arguments.items():
        if type(value) in (float, int) and abs(value) < 1e300:
            numerical[name] = float(value)
        elif name not in ("R0", "Q0"):
            is_text = isinstance(value, str | Expr)
            parsed = typed_formula(str(value), name) if is_text else real_array(value, name)
            if isinstance(parsed, Expr) and parsed.free_symbols:
                formulas[name] = parsed
            else:
                numerical[name] = float(parsed) if isinstance(parsed, Expr) else parsed
    plan = _plan(process, _schedules(process, formulas) if formulas else ())
    for name in numerical.keys() - plan.names - {"R0", "Q0"}:
        raise process.unknown(name, (*plan.names, "R0", "Q0"))
    for name in plan.names:
        if name not in numerical:
            if name not in DEFAULTS:
                raise process.missing(name)
            numerical[name] = given[name] = DEFAULTS[name]
    columns = [numerical[name] for name in plan.names]

    shapes = {name: value.shape for name, value in numerical.items() if type(value) is not float}
    if "R0" in given or "Q0" in given:
        shapes |= {name: m.shape[:-2] for name, m in zip(("R0", "Q0"), _start(process, given), strict=True)}
    shape = _broadcast(shapes) if shapes else ()
    if shape:
        values = np.empty((*shape, len(columns)))
        for i, column in enumerate(columns):
            values[..., i] = column
        values = values.reshape(math.prod(shape), len(columns))
    else:
        values = np.array([columns], float)
    setting = Setting(process, shape, plan.symbols, values, plan.schedules, given)
    plan.require_conditions(np.float64(0), values.T if shape else values[0])
    if not (setting.default_start and process.attracts):
        require_possible(setting.R0, setting.Q0, setting.T, "R0" in given)
    return setting


def output_times(end: Any) -> Floats:
    """201 even times from 0 to an end time, or the times listed."""
    if type(end) not in (float, int) or not abs(end) < 1e300:
        end = real_array(end, "alpha")
    if type(end) in (float, int) or end.ndim == 0:
        if not 0 < end <= MAX_ALPHA:
            raise ProtodynError(f"the end time alpha must be positive and at most {MAX_ALPHA:g}, not {end}")
        times = _FRACTIONS * end / 200
        times[-1] = end
        return times  # type: ignore[no-any-return]
    if end.ndim != 1 or not 0 < len(end) <= MAX_POINTS:
        raise ProtodynError(f"alpha must be an end time, or a flat list of 1 to {MAX_POINTS:,} times")
    if end[0] < 0 or end[-1] > MAX_ALPHA or (np.diff(end) < 0).any():
        raise ProtodynError(
            f"the times alpha must be in rising order, from 0 or later to at most {MAX_ALPHA:g}"
        )
    return np.array(end)


def _start(process: Process, given: Mapping[str, Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    matrices = []
    for name, default in zip(("R0", "Q0"), default_start(process), strict=True):
        if name in given:
            real_array(given[name], name)
        matrices.append(start_matrix(given[name], name, default.shape) if name in given else default)
    return matrices[0], matrices[1]


def _broadcast(shapes: Mapping[str, tuple[int, ...]]) -> tuple[int, ...]:
    try:
        shape = np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise ProtodynError(f"these shapes do not broadcast: {listed}; for a grid use x[:, None]") from None
    if math.prod(shape) > MAX_POINTS:
        raise ProtodynError(f"this sweep has {math.prod(shape):,} points; the limit is {MAX_POINTS:,}")
    return shape


def _schedules(process: Process, formulas: Mapping[str, Expr]) -> tuple[tuple[Symbol, Expr], ...]:
    """The formulas, with those that name one another written out."""
    symbols = {str(x): x for each in (*process.parameters, *formulas.values()) for x in each.free_symbols}
    for name in formulas.keys() - symbols.keys():
        raise process.unknown(name, (*symbols, "R0", "Q0"))
    written = {symbols[name]: formulas[name] for name in sorted(formulas)}
    for _ in range(len(written) + 1):
        if not any(each.has(*written) for each in written.values()):
            return tuple(written.items())
        written = {
            symbol: each.xreplace({symbols[n]: f for n, f in formulas.items()})
            for symbol, each in written.items()
        }
    raise ProtodynError(
        f"the formulas for {', '.join(formulas)} refer to themselves; use a new name, as in eta0"
    )


@lru_cache(maxsize=256)
def _plan(process: Process, schedules: tuple[tuple[Symbol, Expr], ...]) -> _Plan:
    written = dict(schedules)
    free = set().union(*(x.xreplace(written).free_symbols for x in process.parameters)) - {alpha}
    symbols = (
        *(x for x in process.parameters if x in free),
        *sorted(free - set(process.parameters), key=str),
    )
    conditions = [*process.conditions, *process.edge_conditions]
    if eta in process.parameters:
        # A schedule may pause learning.
        conditions.insert(
            0, Condition(eta, "zero or more" if eta.xreplace(written).has(alpha) else "positive", "eta")
        )
    conditions = [c._replace(expression=c.expression.xreplace(written)) for c in dict.fromkeys(conditions)]
    return _Plan(written, symbols, tuple(map(str, symbols)), checker(tuple(conditions), symbols))


@lru_cache(maxsize=256)
def checker(conditions: tuple[Condition, ...], symbols: tuple[Symbol, ...]) -> Callable[[Any, Any], None]:
    """A function of the time and the symbols' values, or arrays of them, that refuses a broken condition."""
    doubtful = [c for c in conditions if not (c.expression.is_comparable and c.holds(c.expression))]
    function = python_function(formulas_program([c.expression for c in doubtful], symbols), "numpy")

    def require(time: Any, values: Any) -> None:
        with np.errstate(all="ignore"):
            found = function(time, (), values)
        for condition, value in zip(doubtful, found, strict=True):
            holds = condition.holds(value)
            if not (holds.all() if getattr(holds, "ndim", 0) else holds):
                first = np.argmin(holds)
                when = np.broadcast_to(time, np.shape(holds)).flat[first]
                where = f" at alpha = {when:g}" if condition.expression.has(alpha) else ""
                raise condition.refusal(f"{np.ravel(value)[first]:.15g}{where}")

    return require
