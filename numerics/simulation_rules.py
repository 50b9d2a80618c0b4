"""The formulas of a process as compiled functions that a simulator calls. No average is taken.

Each function reads an array of inputs with LANES columns, one for each run, whose rows are

    alpha, noise, h (K), b (M), R (K x M), Q (K x K), the parameters

and writes the first columns of a like array of outputs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import sympy
from numba import types
from numpy.typing import NDArray
from sympy import Expr, S, Symbol

from protodyn.numerics import Floats
from protodyn.numerics.compiling import pointer_to
from protodyn.numerics.printing import straight_line
from protodyn.numerics.setting import Setting
from protodyn.numerics.special import NAMESPACE
from protodyn.theory.language import alpha, eta
from protodyn.theory.process import Process, noise

LANES = 32  # runs trained side by side, so that one vector instruction serves several
ALPHA, NOISE, FIELDS = 0, 1, 2  # rows of the inputs
RATE, DRIFT, DECAY, SOURCES = 0, 1, 2, 3  # rows of the conditions; each source then has 2 + M
_SIGNATURE = types.void(types.CPointer(types.float64), types.CPointer(types.float64), types.intp)


Formula = Callable[[Any, Any, int], None]  # of the inputs, the outputs and the number of runs
Schedules = tuple[tuple[Symbol, Expr], ...]


class Switches(NamedTuple):
    attracts: bool
    scheduled: bool  # whether the conditions change with alpha
    noisy: bool  # whether the rule reads the noise
    watchful: bool  # whether it reads any overlap but the lengths Q_kk


@dataclass(frozen=True)
class Formulas:
    """Source code, which unlike compiled code can be sent to any worker."""

    rule: str  # K values of f for each distinct rule, as the runs of a batch may each need another
    rule_of: tuple[int, ...]  # which of them each source uses
    conditions: str  # eta, drift, decay; then each source's cumulative prior, deviation and centre
    switches: Switches
    K: int
    M: int


class Teaching(NamedTuple):
    """The compiled formulas at one point of a sweep, and the arrays that they read and write."""

    rule: Formula
    refresh: Formula  # writes the conditions
    rule_of: NDArray[np.uint32]
    switches: Switches
    inputs: Floats
    conditions: Floats
    f: Floats


class Stretch(NamedTuple):
    """The steps from `first` to `last` of some runs, whose overlaps are wanted after certain `steps`."""

    dim: int
    tick: float  # the time that one example takes
    first: int
    last: int
    steps: NDArray[np.int64]
    overlaps: Floats  # runs x steps x (R, then Q)
    output: int  # the place in `steps` of the next one wanted


def teaching_of(formulas: Formulas, values: Floats, time: float = 0.0) -> Teaching:
    """With these values of the parameters, and the conditions of this time."""
    K, M, rule_of = formulas.K, formulas.M, np.array(formulas.rule_of, np.uint32)
    inputs = np.concatenate([np.zeros(FIELDS + (K + 1) * (K + M)), values]).repeat(LANES).reshape(-1, LANES)
    inputs[ALPHA] = time
    refresh, conditions = compiled(formulas.conditions), np.zeros((SOURCES + len(rule_of) * (2 + M), LANES))
    refresh(*(array.ctypes.data_as(refresh.argtypes[0]) for array in (inputs, conditions)), 1)
    f = np.zeros(((1 + max(formulas.rule_of)) * K, LANES))
    return Teaching(compiled(formulas.rule), refresh, rule_of, formulas.switches, inputs, conditions, f)


def values_of(setting: Setting, rate: float | None) -> Floats:
    """For each point, the parameters among the inputs. The eta of small rates comes last."""
    return np.pad(setting.values, ((0, 0), (0, 1)), constant_values=rate or 0.0)


def formulas_of(setting: Setting) -> Formulas:
    return _formulas(setting.process, *_symbols(setting))


def _symbols(setting: Setting) -> tuple[tuple[Symbol, ...], Schedules]:
    extra = (eta,) if setting.process.small_rate else ()
    return (*setting.symbols, *extra), tuple(setting.schedules.items())


@lru_cache(maxsize=64)
def _formulas(process: Process, symbols: tuple[Symbol, ...], schedules: Schedules) -> Formulas:
    """The rule and the conditions of learning, in the parameters `symbols`."""
    rules = list(dict.fromkeys(source.f for source in process.sources))
    f = _in_inputs([f_k for rule in rules for f_k in rule], process, schedules)
    conditions = _in_inputs(_conditions(process), process, schedules)
    read = set().union(*(f_k.free_symbols for f_k in f))
    switches = Switches(
        attracts=process.attracts,
        scheduled=any(condition.has(alpha) for condition in conditions),
        noisy=noise in read,
        watchful=bool(read & set(process.space.order_parameters) - set(process.space.Q.diagonal())),
    )
    rule_of = tuple(rules.index(source.f) for source in process.sources)
    rule, refresh = _source(f, process, symbols), _source(conditions, process, symbols)
    return Formulas(rule, rule_of, refresh, switches, process.K, process.M)


def score_of(setting: Setting, measure: str) -> Formula:
    """A function whose outputs are each source's weighted term in a measure."""
    process, (symbols, schedules) = setting.process, _symbols(setting)
    terms = [weight * term for weight, term in process.measures[measure]]
    score: Formula = compiled(_source(_in_inputs(terms, process, schedules), process, symbols))
    return score


def compiled(source: str) -> Any:
    """A pointer to the function in `source`, which compiled code can call."""
    return pointer_to(source, "formula", NAMESPACE, _SIGNATURE).ctypes


def _conditions(process: Process) -> list[Expr]:
    # For small rates, eta is part of the unit of time.
    conditions = [S.One if process.small_rate else eta, process.drift, process.decay]
    shares = accumulate(source.prior for source in process.sources)
    for source, share in zip(process.sources, shares, strict=True):
        conditions += [share, sympy.sqrt(source.variance), *source.centre]
    return conditions


def _in_inputs(expressions: Sequence[Expr], process: Process, schedules: Schedules) -> list[Expr]:
    meanings: Mapping[Symbol, Expr] = {**process.signals, **dict(schedules)}
    return [process.written_out(expression).xreplace(meanings) for expression in expressions]


def _source(outputs: Sequence[Expr], process: Process, symbols: Sequence[Symbol]) -> str:
    space = process.space
    inputs = (alpha, noise, *space.h, *space.b, *space.R, *space.Q, *symbols)
    names = {symbol: f"inputs[{row * LANES} + run]" for row, symbol in enumerate(inputs)}
    lines = straight_line(
        {f"outputs[{row * LANES} + run]": output for row, output in enumerate(outputs)}, names
    )
    return "\n        ".join(["def formula(inputs, outputs, runs):\n    for run in range(runs):", *lines])
