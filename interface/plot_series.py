"""Turn results into labelled series, one for each rule and point of a sweep, and name their quantities."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from protodyn import ProtodynError
from protodyn.style import literal
from protodyn.theory.catalogue import CATALOGUE
from protodyn.theory.process import Process
from protodyn.theory.syntax import nearest

if TYPE_CHECKING:
    from protodyn.numerics.setting import Setting

Quantity = Callable[[Any], Any]  # of a curve, or of a simulation's mean or standard error
Point = tuple[int, ...]

_SYMBOLS = {"lam": r"\lambda", "p_plus": "p_+", "v_plus": "v_+", "v_minus": "v_-"}
_NAMES = {"lvq+-": "LVQ+/−", "neural-gas": "neural gas", "hebb": "Hebb", "adatron": "AdaTron"}
_NAMES |= {"perceptron": "perceptron"}


@dataclass
class Series:
    """One point of a sweep: the theory's curve there, a simulation of it, or both."""

    rule: str
    traits: dict[str, Any]  # all that tells it from other series
    label: str = ""
    curve: tuple[Any, Point] | None = None
    simulation: tuple[Any, Point] | None = None

    @property
    def source(self) -> tuple[Any, Point]:
        """The curve if there is one, and else the simulation."""
        return next(each for each in (self.curve, self.simulation) if each)


def symbol(name: str) -> str:
    """A parameter's name as mathematics, where that is safe, and else as text."""
    if name in _SYMBOLS:
        return f"${_SYMBOLS[name]}$"
    tex = sympy.latex(sympy.Symbol(name))
    return f"${tex}$" if re.fullmatch(r"(\\[a-z]{2,}|[A-Za-z])(_\{[A-Za-z0-9]+\})?", tex) else literal(name)


def rule_name(process: Process) -> str:
    """The rule as a reader would write it."""
    name = _NAMES.get(process.name, process.name.upper()) if process.name in CATALOGUE else process.name
    return literal(name if len(name) <= 60 else name[:59] + "…")


def time_label(results: Sequence[Any]) -> str:
    small = {result.setting.process.small_rate for result in results}
    if len(small) == 2:
        return r"$\alpha$, or $\eta\alpha$ for $\eta \to 0$"
    return r"$\tilde\alpha = \eta\alpha$" if small.pop() else r"$\alpha$"


def geometric(values: Any) -> bool:
    """Whether the values are spaced evenly on a logarithmic scale, over a decade or more."""
    values = np.sort(values)
    if len(values) < 3 or values[0] <= 0 or values[-1] < 10 * values[0]:
        return False
    return bool(np.allclose(values[1:] / values[:-1], values[1] / values[0], rtol=0.05))


def swept(setting: "Setting") -> dict[str, Any]:
    """The values, in the sweep's shape, of each parameter that varies."""
    columns = zip(setting.symbols, setting.values.T, strict=True)
    return {str(name): values.reshape(setting.shape) for name, values in columns if np.ptp(values) > 0}


def series_of(results: Sequence[Any], labels: Sequence[str | None]) -> list[Series]:
    """A curve and a simulation of the same setting make one series. Labels name what differs."""
    found: list[Series] = []
    for result, label in zip(results, labels, strict=True):
        setting, process = result.setting, result.setting.process
        role = "simulation" if hasattr(result, "standard_error") else "curve"
        earlier = list(found)
        for flat, point in enumerate(np.ndindex(setting.shape)):
            traits: dict[str, Any] = dict(zip(map(str, setting.symbols), setting.values[flat], strict=True))
            traits |= {
                str(name): str(setting.arguments.get(str(name), how))
                for name, how in setting.schedules.items()
            }
            traits |= {"eta": None} if process.small_rate else {}
            traits |= {
                " model": str(process.model),
                " start": setting.R0[flat].tobytes() + setting.Q0[flat].tobytes(),
            }
            series = Series(rule_name(process), traits, label or "")
            same = (
                s for s in earlier if (s.rule, s.traits) == (series.rule, traits) and not getattr(s, role)
            )
            if (match := next(same, None)) is None:
                found.append(match := series)
            setattr(match, role, (result, point))
    _label(found)
    return found


def _label(found: Sequence[Series]) -> None:
    """A given label stands for the rule, and for all that is the same in the series that share it."""
    labels = []
    for series in found if len(found) <= 64 else ():
        peers = [other for other in found if other.label == series.label]
        parts = [series.label] if series.label else []
        if not series.label and (len(peers) == 1 or any(other.rule != series.rule for other in peers)):
            parts.append(series.rule)
        for name, value in series.traits.items():
            hidden = name.startswith(" ")  # a model or a start is only numbered, and only within a rule
            rivals = [other for other in peers if not hidden or other.rule == series.rule]
            values = list(dict.fromkeys(other.traits[name] for other in rivals if name in other.traits))
            if len(values) > 1:
                parts.append(
                    f"{name.strip()} {values.index(value) + 1}" if hidden else _equation(name, value)
                )
        labels.append(", ".join(parts) or series.rule)
    for series, label in zip(found, labels, strict=False):
        series.label = label


def _equation(name: str, value: Any) -> str:
    if value is None:
        return r"$\eta \to 0$"
    return f"{symbol(name)} = {literal(value) if isinstance(value, str) else format(value, '.4g')}"


def entry_of(name: str, *index: int) -> Quantity:
    """One entry of an array of a result, at all points and times."""
    return lambda result: getattr(result, name)[..., *index]


def quantities(process: Process, show: str) -> tuple[str, dict[str, Quantity]]:
    """The label of the axis, and each quantity that `show` stands for under its own label."""
    space = process.space
    R = {str(space.R[i]): entry_of("R", *i) for i in np.ndindex(process.K, process.M)}
    Q = {str(space.Q[i]): entry_of("Q", *i) for i in space.pairs}
    choices: dict[str, tuple[str, dict[str, Any]]] = {
        "error": (r"generalization error $\epsilon_g$", {"": lambda r: r.error}),
        "overlaps": ("order parameters", {_overlap(name): read for name, read in (R | Q).items()}),
        "R": ("$R$", {_overlap(name): read for name, read in R.items()}),
        "Q": ("$Q$", {_overlap(name): read for name, read in Q.items()}),
    }
    if "error_plus" in process.measures:
        by_class = {rf"$\epsilon_{s}$": entry_of("class_errors", i) for i, s in enumerate("+-")}
        choices["class_errors"] = ("class errors", by_class)
        choices["quantization_error"] = ("quantization error", {"": lambda r: r.quantization_error})
    groups = [*choices, "paths"]
    choices |= {name: (_overlap(name), {"": read}) for name, read in (R | Q).items()}
    if show not in choices:
        hint = (
            nearest(str(show), choices) or f"choose {', '.join(groups)}, or one overlap such as {space.R[0]}"
        )
        raise ProtodynError(f"cannot show {show}; {hint}")
    return choices[show]


def _overlap(name: str) -> str:
    letter, _, indices = name.partition("_")
    return f"${letter}_{{{''.join(f'{{{index}}}' for index in indices)}}}$" if indices else f"${letter}$"
