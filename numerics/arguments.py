"""Read the numbers and arrays that a call gives."""

import numbers
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from sympy import Expr

from protodyn import ProtodynError
from protodyn.numerics import Floats
from protodyn.theory.language import formula

MAX_POINTS = 10**7  # of a sweep, and of a list of times

typed_formula = lru_cache(maxsize=1024)(formula)


def merged(parameters: Mapping[str, Any] | None, values: dict[str, Any]) -> dict[str, Any]:
    """A call's keywords and its `parameters`, as one."""
    if parameters is not None:
        if not isinstance(parameters, Mapping):
            raise ProtodynError('parameters must map names to values, as in {"eta": 1}')
        for name in values.keys() & set(map(str, parameters)):
            raise ProtodynError(f"{name} is given twice, as a keyword and in parameters; drop one")
        values = values | {str(name): value for name, value in parameters.items()}
    return values


def constant(value: Any, name: str) -> Expr:
    """A number, or text that works out to one, such as 1/3."""
    found = typed_formula(str(value), name) if isinstance(value, str | float) else formula(value, name)
    if found.free_symbols:
        raise ProtodynError(f"in {name}: {value} is not a number, and a formula cannot stand here")
    return found


def real_array(value: Any, name: str) -> Floats:
    """Finite doubles, from numbers or from text such as 0.1 and 1/3."""
    try:
        if isinstance(value, bool) or value is None or np.ma.is_masked(value):
            raise TypeError
        if (size := len(value) if isinstance(value, range) else np.size(value)) > MAX_POINTS:
            raise ProtodynError(f"{name} has {size:,} values; the limit is {MAX_POINTS:,}")
        array = np.asarray(value)
        if array.dtype.kind in "UO":
            array = np.reshape([_double(entry, name) for entry in array.flat], array.shape)
        array = array.astype(float, casting="same_kind", copy=False)
    except ProtodynError:
        raise
    except (TypeError, ValueError, OverflowError):
        huge = isinstance(value, numbers.Integral) and not isinstance(value, bool)
        shown = "so large" if huge else repr(value)[:60]
        raise ProtodynError(f"{name} must be a real number or an array of them, not {shown}") from None
    if array.size == 0 or not np.isfinite(array).all():
        cause = "holds NaN or infinity" if array.size else "is empty"
        raise ProtodynError(f"{name} {cause}; give finite numbers")
    return array


def _double(entry: Any, name: str) -> float:
    try:
        return float(entry)
    except ValueError:
        return float(constant(entry, name))
