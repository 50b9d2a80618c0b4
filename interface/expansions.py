"""How a fixed point depends on eta: the series of its error, and the rate at which it loses stability."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import cached_property, partial
from typing import Any

from protodyn.limits import Asymptotic
from protodyn.numerics.limit_digits import Estimate, require_count
from protodyn.numerics.limit_series import MAX_ORDER, MAX_SERIES_DIGITS, Expansion, expansion, series_setting
from protodyn.numerics.limit_stability import MAX_RATE_DIGITS, Critical, critical, require_variable_rate
from protodyn.numerics.limit_sweeps import each_point
from protodyn.numerics.setting import Setting
from protodyn.theory.process import Process


class Series(Asymptotic[Expansion], list[Any]):
    """The coefficients of eta^0, eta^1, ... in the final error. In a sweep each is an array."""

    record_kind = "series"

    def __init__(self, setting: Setting, found: Sequence[Expansion | str], order: int, most: int) -> None:
        super().__init__(setting, found, Expansion([Estimate()] * (order + 1), False), most)
        self.extend(self._coefficient(k) for k in range(order + 1))

    @cached_property
    def digits(self) -> Any:
        """How many digits of every coefficient were confirmed."""
        return self._each(lambda point: min(x.digits(self._most) for x in point.coefficients))

    @cached_property
    def stable(self) -> Any:
        """Whether the fixed point attracts as eta -> 0. If not, runs at small rates do not end there."""
        return self._each(lambda point: point.stable)

    def columns(self, as_text: bool = False) -> dict[str, Any]:
        coefficients = {f"eta^{k}": self._coefficient(k, as_text) for k in range(len(self))}
        return coefficients | {"digits": self.digits, "stable": self.stable}

    __repr__ = __str__ = list.__repr__

    def _coefficient(self, k: int, as_text: bool = False) -> Any:
        return self._numbers(lambda point: point.coefficients[k], as_text)


class CriticalRate(Asymptotic[Critical]):
    """The `eta` at which a fixed point loses its stability, and `how`."""

    record_kind = "critical rate"

    @cached_property
    def eta(self) -> Any:
        return self._numbers(lambda point: point.eta)

    @cached_property
    def digits(self) -> Any:
        return self._each(lambda point: point.eta.digits(self._most))

    @cached_property
    def how(self) -> Any:
        return self._each(lambda point: point.how)

    def columns(self, as_text: bool = False) -> dict[str, Any]:
        eta = self._numbers(lambda point: point.eta, as_text)
        return {"critical_eta": eta, "digits": self.digits, "how": self.how}

    def __float__(self) -> float:
        return float(self.eta)

    def _summary(self) -> str:
        eta = self._points[0].eta.text(self._most)
        return (
            f"the fixed point is stable up to eta = {eta} ({self.digits} digits confirmed), where {self.how}"
        )


def series_of(
    process: Process, arguments: dict[str, Any], order: int, digits: int, executor: Executor | None
) -> Series:
    order = require_count(order, "order", 0, MAX_ORDER)
    digits = require_count(digits, "digits", 1, MAX_SERIES_DIGITS)
    setting = series_setting(process, arguments)
    found = each_point(partial(expansion, order=order, digits=digits), setting, executor, "series")
    return Series(setting, found, order, digits)


def critical_rate_of(setting: Setting, digits: int, executor: Executor | None) -> CriticalRate:
    digits = require_count(digits, "digits", 1, MAX_RATE_DIGITS)
    require_variable_rate(setting)
    found = each_point(partial(critical, digits=digits), setting, executor, "critical rates")
    return CriticalRate(setting, found, Critical(Estimate(), ""), digits)
