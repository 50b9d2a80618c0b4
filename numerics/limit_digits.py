"""Numbers that know how far they can be trusted, and print no further."""

import math
import numbers
from decimal import Decimal
from typing import Any, NamedTuple

import mpmath
import numpy as np
from mpmath import libmp, mpf
from numpy.typing import NDArray

from protodyn import ProtodynError

MAX_DIGITS = 2000
FLOAT_DIGITS = 15  # a float keeps any decimal of this many digits
SMALLEST = 1e-300  # a little less, and a float loses digits and then becomes zero

Precise = NDArray[np.object_]  # of mpf


class Confirmed(mpf):  # type: ignore[misc]
    """An mpf that prints its confirmed `digits`, whatever mpmath's working precision is."""

    digits: int

    def __new__(cls, text: str, digits: int) -> "Confirmed":
        number: Confirmed = object.__new__(cls)
        number._mpf_ = libmp.from_str(text, libmp.dps_to_prec(digits + 5), "n")
        number.digits = digits
        return number

    def __reduce__(self) -> tuple[Any, ...]:
        return Confirmed, (str(self), self.digits)

    def __str__(self) -> str:
        return str(libmp.to_str(self._mpf_, self.digits, strip_zeros=False))

    __repr__ = __str__

    def __format__(self, layout: str) -> str:
        if not layout:
            return str(self)
        return format(Decimal(str(self)) if 0 < abs(self) < SMALLEST else float(self), layout)


class Estimate(NamedTuple):
    """A value, and a bound on its distance from the truth."""

    value: Any = math.nan
    doubt: Any = math.inf

    @property
    def is_zero(self) -> bool:
        return bool(abs(self.value) <= self.doubt)

    def digits(self, most: int) -> int:
        """Significant digits that are right to a unit in the last; for zero, decimal places."""
        if not (mpmath.isfinite(self.value) and mpmath.isfinite(self.doubt)):
            return 0
        if self.doubt == 0:
            return most
        leading = 0 if self.is_zero else math.floor(log10(self.value)) + 1
        return max(0, min(most, math.floor(leading - log10(2 * self.doubt))))

    def text(self, most: int) -> str:
        """The confirmed digits, and no others."""
        digits = self.digits(most)
        if digits == 0:
            return "inf" if self == (math.inf, 0) else "nan"
        if self.is_zero:
            return "0"
        exact = self.value._mpf_ if isinstance(self.value, mpf) else libmp.from_float(float(self.value))
        return str(libmp.to_str(exact, digits, strip_zeros=False)).replace(".e", "e").removesuffix(".")

    def number(self, most: int) -> Any:
        """The confirmed digits as a float or, if a float would not keep them, as an mpf."""
        text = self.text(most)
        if most <= FLOAT_DIGITS and (text in ("0", "nan") or abs(float(text)) >= SMALLEST):
            return float(text)
        return Confirmed(text, 1 if self.is_zero else max(1, self.digits(most)))


def agreement(best: Any, *others: Any, floor: Any = 0) -> Estimate:
    """`best`, trusted as far as the other results agree with it."""
    if not all(map(mpmath.isfinite, (best, *others))):
        return Estimate()
    return Estimate(best, max([floor, *(abs(best - other) for other in others)]))


def log10(x: Any) -> float:
    """log10 |x|, for numbers beyond the range of a float too."""
    if not isinstance(x, mpf):
        return math.log10(abs(x)) if x else -math.inf
    if not x or not mpmath.isfinite(x):
        return math.inf if x else -math.inf
    _, mantissa, exponent, _ = x._mpf_
    return math.log10(int(mantissa)) + max(-(10**300), min(10**300, int(exponent))) * math.log10(2)


def precise(values: Any) -> Precise:
    """An array of mpf."""
    return np.array([mpf(x) for x in values], dtype=object)


def largest(values: Any) -> Any:
    """The largest magnitude, which is infinite if any entry is not a number."""
    sizes = [abs(x) for x in np.ravel(values)]
    return max(sizes, default=0) if all(size == size for size in sizes) else math.inf


def require_count(value: object, name: str, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise ProtodynError(
            f"{name} must be a whole number from {least} to the limit of {most}, not {value!r}"
        )
    return int(value)
