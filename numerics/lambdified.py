"""The right-hand side of the ODEs, for anyone's solver."""

import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import mpmath
import numpy as np
from sympy import Expr

from protodyn import ProtodynError
from protodyn.numerics.arguments import constant, real_array
from protodyn.numerics.modules import python_function
from protodyn.numerics.programs import rates_program
from protodyn.numerics.setting import checker, settle
from protodyn.numerics.starts import is_possible
from protodyn.theory.conditions import domain
from protodyn.theory.process import DEFAULTS, Process

_HUGE = 1e40  # a state beyond it may overflow


def right_hand_side(process: Process, library: str, bound: Mapping[str, Any]) -> Callable[..., Any]:
    """rhs(alpha, y, *values, **parameters), for "numpy" or "mpmath"."""
    if library not in ("numpy", "mpmath"):
        raise ProtodynError(f'lambdify takes "numpy" or "mpmath", not {library!r}')
    function = python_function(rates_program(process), library)
    names, state = tuple(map(str, process.parameters)), process.space.order_parameters
    number = _double if library == "numpy" else _precise
    defaults = {name: DEFAULTS[name] for name in names if name in DEFAULTS} | dict(bound)
    require_edges = checker(process.edge_conditions, process.parameters)
    for name, value in bound.items():
        if name not in names:
            raise process.unknown(name, names)
        number(value, name)

    def rhs(alpha: Any, y: Any, /, *values: Any, **parameters: Any) -> Any:
        if len(y) != len(state):
            raise ProtodynError(f"y has {len(y)} entries; give the {len(state)} order parameters {state}")
        if len(values) > len(names) or not parameters.keys().isdisjoint(names[: len(values)]):
            raise ProtodynError(f"give each of {', '.join(names)} once, by name or in this order")
        given = defaults | dict(zip(names, values, strict=False)) | parameters
        for name in given.keys() - names:
            raise process.unknown(name, names)
        if len(given) < len(names):
            raise process.missing(next(name for name in names if name not in given))
        p = [number(given[name], name) for name in names]
        if process.edge_conditions:
            require_edges(0.0, [np.float64(x) for x in p])
        rates: Any
        if library == "numpy":
            with np.errstate(all="ignore"):
                rates = np.array(function(np.float64(alpha), np.asarray(y, float), p))
            defined = np.isfinite(rates).all()
        else:
            try:
                rates = function(_as_typed(alpha), list(map(_as_typed, y)), p)
            except (ZeroDivisionError, TypeError):  # the second is from ordering a negative number's root
                rates = [mpmath.nan] * len(state)
            defined = all(mpmath.isfinite(rate) and not rate.imag for rate in rates)
        if not defined:
            _explain(process, np.asarray(y, float), [np.float64(x) for x in p])
        return rates

    return rhs


def _explain(process: Process, y: Any, values: list[Any]) -> None:
    """Refuse rates that are not finite, unless the state is at fault: a solver's trial step may go astray."""
    parts = [process.written_out(f) for source in process.sources for f in source.f]
    checker(domain(parts, process.parameters), process.parameters)(0.0, values)
    T = settle(process, dict(zip(map(str, process.parameters), values, strict=True))).T[0]
    K, M = process.K, process.M
    states = y.reshape(len(y), -1).T
    Q = np.empty((len(states), K, K))
    Q[:, *np.triu_indices(K)] = Q[:, *np.triu_indices(K)[::-1]] = states[:, K * M :]
    if np.abs(y).max() < _HUGE and is_possible(states[:, : K * M].reshape(-1, K, M), Q, T).all():
        raise ProtodynError(
            "the equations are not finite here; look for a parameter, an overlap or a time that is negative, "
            "or that makes the rule divide by zero"
        )
    warnings.warn("the rates are not finite: y is huge, or no vectors have these overlaps", stacklevel=3)


def _double(value: Any, name: str) -> Any:
    if isinstance(value, float | int) and abs(value) < 1e300:
        return np.float64(value)
    return real_array(value, name)[()]


def _precise(value: Any, name: str) -> Any:
    if isinstance(value, mpmath.mpf) and mpmath.isfinite(value):
        return value
    return _rounded(constant(value, name), mpmath.mp.dps)


@lru_cache(maxsize=256)
def _rounded(value: Expr, digits: int) -> Any:
    return mpmath.mpf(value.evalf(digits + 5))


def _as_typed(value: Any) -> Any:
    return mpmath.mpmathify(str(value) if isinstance(value, float) else value)
