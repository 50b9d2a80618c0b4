"""`Limit`: where a run ends, for one point or a sweep, with only the digits that were confirmed."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from protodyn import records
from protodyn.numerics.limit_digits import MAX_DIGITS, Estimate, require_count
from protodyn.numerics.limit_endings import Ending
from protodyn.numerics.limit_sweeps import each_point
from protodyn.numerics.limits import ending_of
from protodyn.numerics.outputs import error_index, output_names
from protodyn.numerics.setting import Setting

Point = TypeVar("Point")

_LAW_DIGITS = 8  # at most, of an exponent, a prefactor or a period
_SHOWN_DIGITS = 12  # at most, of R and Q in print


class Law(NamedTuple):
    """How the longest vector grows: as exp(rate alpha), alpha^rate or log(alpha)^rate, or in finite time."""

    law: Any
    rate: Any


class Decay(NamedTuple):
    """error(alpha) - error(infinity) -> prefactor * alpha^exponent."""

    exponent: Any
    prefactor: Any


class Asymptotic(records.Result, Generic[Point]):
    """A result whose numbers hold only their confirmed digits, at most `most`."""

    def __init__(self, setting: Setting, found: Sequence[Point | str], failed: Point, most: int) -> None:
        self.setting, self._most = setting, most
        self._points, self.failures = records.separated(setting, found, failed)

    def columns(self, as_text: bool = False) -> dict[str, Any]:
        raise NotImplementedError

    def table(self, as_text: bool = False) -> records.Table:
        """Flat columns with a row for each point. `as_text` gives each number as its confirmed digits."""
        return records.swept_table(self.setting, self.columns(as_text))

    def written_table(self) -> records.Table:
        return self.table(as_text=True)

    def __repr__(self) -> str:
        return super().__repr__() if self.setting.shape else self._summary()

    def _recorded(self) -> dict[str, Any]:
        """Numbers are text, so that no digit is lost or invented."""
        return {"results": self.columns(as_text=True)}

    def _each(self, of: Callable[[Point], Any], dtype: Any = None) -> Any:
        values = [of(point) for point in self._points]
        if not self.setting.shape:
            return np.array(values[0], dtype) if isinstance(values[0], list) else values[0]
        array = np.array(values, dtype)
        return array.reshape(self.setting.shape + array.shape[1:])

    def _numbers(self, of: Callable[[Point], Estimate | None], as_text: bool = False, most: int = 0) -> Any:
        form = Estimate.text if as_text else Estimate.number
        return self._each(lambda point: form(of(point) or Estimate(), most or self._most))


class Limit(Asymptotic[Ending]):
    """The end of a run as alpha -> infinity.

    Numbers are floats if up to 15 digits were asked for and they are above 1e-300, and else mpmath's. Either
    way they hold only the confirmed digits, and what has no limit or could not be established is NaN.
    """

    record_kind = "limit"

    @cached_property
    def kind(self) -> Any:
        """One of "fixed point", "family", "divergent", "oscillating" and "undetermined"."""
        return self._each(lambda ending: ending.kind)

    @cached_property
    def error(self) -> Any:
        return self._output(self._error_index)

    @cached_property
    def digits(self) -> Any:
        """How many significant digits of the error were confirmed; for an error of 0, decimal places."""
        return self._each(lambda ending: ending.output(self._error_index).digits(self._most))

    @cached_property
    def class_errors(self) -> Any:
        """For prototypes, the errors on the classes + and -."""
        count = len(output_names(self.setting.process)) - self._error_index - 1
        return self._block(self._error_index + 1, (count,)) if count else None

    @cached_property
    def R(self) -> Any:
        return self._block(0, self.setting.process.space.R.shape)

    @cached_property
    def Q(self) -> Any:
        process = self.setting.process
        return self._block(process.K * process.M, (process.K, process.K))

    @cached_property
    def stable(self) -> Any:
        """Whether no eigenvalue has a positive real part; None where there is no Jacobian to ask."""
        return self._each(lambda ending: ending.stable)

    @cached_property
    def eigenvalues(self) -> Any:
        """Of the Jacobian, by rising real part, and good to about 1e-9 of the largest."""
        unknown = [complex(math.nan)] * len(self.setting.process.space.order_parameters)
        return self._each(lambda ending: list(ending.eigenvalues) or unknown, complex)

    @cached_property
    def depends_on_start(self) -> Any:
        """The names of what varies along a family. These are known only to the integration's accuracy."""
        names = output_names(self.setting.process)
        found = np.empty(len(self._points), object)
        found[:] = [tuple(dict.fromkeys(names[i] for i in ending.from_start)) for ending in self._points]
        return found.reshape(self.setting.shape)[()]

    @cached_property
    def growth(self) -> Law:
        """For a divergent run; else its law is ""."""
        return self._growth(False)

    @cached_property
    def decay(self) -> Decay:
        """For an error that nears its limit as a power of alpha."""
        return self._decay(False)

    @cached_property
    def period(self) -> Any:
        """Of an oscillation."""
        return self._numbers(lambda ending: ending.period, most=_LAW_DIGITS)

    @cached_property
    def error_range(self) -> Any:
        """The least and greatest error in an oscillation."""
        unknown = (Estimate(), Estimate())
        return self._each(lambda ending: [x.number(_LAW_DIGITS) for x in ending.error_range or unknown])

    @cached_property
    def note(self) -> Any:
        """What else was seen."""
        return self._each(lambda ending: ending.note)

    def columns(self, as_text: bool = False) -> dict[str, Any]:
        names = output_names(self.setting.process)
        columns = {"kind": self.kind, "error": None, "digits": self.digits, "stable": self.stable}
        columns |= {name: self._output(i, as_text) for i, name in enumerate(names)}
        columns |= dict(zip(("growth", "growth_rate"), self._growth(as_text), strict=True))
        columns |= dict(zip(("decay_exponent", "decay_prefactor"), self._decay(as_text), strict=True))
        return columns | {
            "period": self._numbers(lambda e: e.period, as_text, _LAW_DIGITS),
            "note": self.note,
        }

    def record(self) -> dict[str, Any]:
        record = super().record()
        record["results"] |= {
            "eigenvalues_real": self.eigenvalues.real,
            "eigenvalues_imag": self.eigenvalues.imag,
        }
        record["results"] |= {"error_range": self.error_range, "depends_on_start": self.depends_on_start}
        return record

    def _summary(self) -> str:
        (ending,), names = self._points, output_names(self.setting.process)
        lines = {"kind": ending.kind + {None: "", True: ", stable", False: ", unstable"}[ending.stable]}
        if self.digits:
            error = ending.output(self._error_index)
            unit = "decimal places" if error.is_zero else "digits"
            lines["error"] = f"{error.text(self._most)} ({self.digits} {unit} confirmed)"
        elif self.error == math.inf:
            lines["error"] = "grows without bound"
        for letter in "RQ":
            entries = {name: x for name, x in zip(names, ending.outputs, strict=False) if name[0] == letter}
            shown = {name: x.text(min(self._most, _SHOWN_DIGITS)) for name, x in entries.items()}
            lines[letter] = ", ".join(f"{name} = {text}" for name, text in shown.items() if text != "nan")
        lines["set by the start"] = ", ".join(self.depends_on_start)
        lines["eigenvalues"] = ", ".join(
            f"{x:.6g}" if x.imag else f"{x.real:.6g}" for x in ending.eigenvalues
        )
        if ending.growth:
            law, rate = self._growth(True)
            forms = {"exponential": "exp({} alpha)", "power": "alpha^{}", "logarithmic": "log(alpha)^{}"}
            known = law in forms and rate != "nan"
            lines["growth"] = law + (
                f": the longest vector grows as {forms[law].format(rate)}" if known else ""
            )
        if ending.decay:
            exponent, prefactor = self._decay(True)
            lines["decay"] = f"error - limit -> {prefactor.replace('nan', 'constant')} alpha^{exponent}"
        if ending.period and ending.error_range:
            low, high = (x.text(_LAW_DIGITS) for x in ending.error_range)
            lines["cycle"] = (
                f"period {ending.period.text(_LAW_DIGITS)}, with the error between {low} and {high}"
            )
        lines["note"] = ending.note
        width = max(len(name) for name, text in lines.items() if text)
        return "\n".join(f"{name:{width}}  {text}" for name, text in lines.items() if text)

    @property
    def _error_index(self) -> int:
        return error_index(self.setting.process)

    def _output(self, index: int, as_text: bool = False) -> Any:
        return self._numbers(lambda ending: ending.output(index), as_text)

    def _block(self, first: int, shape: tuple[int, ...]) -> Any:
        indices = range(first, first + math.prod(shape))
        block = self._each(lambda ending: [ending.output(i).number(self._most) for i in indices])
        return block.reshape(self.setting.shape + shape)

    def _growth(self, as_text: bool) -> Law:
        laws = self._each(lambda ending: ending.growth.law if ending.growth else "")
        return Law(laws, self._numbers(lambda e: e.growth.rate if e.growth else None, as_text, _LAW_DIGITS))

    def _decay(self, as_text: bool) -> Decay:
        return Decay(
            self._numbers(lambda e: e.decay.exponent if e.decay else None, as_text, _LAW_DIGITS),
            self._numbers(lambda e: e.decay.prefactor if e.decay else None, as_text, _LAW_DIGITS),
        )


def limit_of(setting: Setting, digits: int, executor: Executor | None) -> Limit:
    digits = require_count(digits, "digits", 1, MAX_DIGITS)
    found = each_point(partial(ending_of, digits=digits), setting, executor, "limits")
    return Limit(setting, found, Ending("undetermined", 0.0, note="this point failed"), digits)
