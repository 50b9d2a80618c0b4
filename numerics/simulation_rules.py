"""The formulas of a process as compiled functions that a simulator calls. No average is taken.

Each function reads an array of inputs with LANES columns, one for each run, whose rows are

    alpha, noise, h (K), b (M), R (K x M), Q (K x K), the parameters

and writes the first columns of a like array of outputs.
"""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

import sympy
from numba import types
from sympy import Expr, S, Symbol

from protodyn.numerics.compiling import define, pointer_to
from protodyn.numerics.printing import straight_line
from protodyn.numerics.special import NAMESPACE
from protodyn.theory.language import alpha, eta
from protodyn.theory.process import Process, noise

LANES = 32  # runs trained side by side, so that one vector instruction serves several
ALPHA, NOISE, FIELDS = 0, 1, 2  # rows of the inputs
RATE, DRIFT, DECAY, SOURCES = 0, 1, 2, 3  # rows of the conditions; each source then has 2 + M
_SIGNATURE = types.void(types.CPointer(types.float64), types.CPointer(types.float64), types.intp)
_compiling = threading.Lock()


@dataclass(frozen=True)
class Formulas:
    """Source code, which unlike compiled code can be sent to any worker."""

    rule: str  # K values of f for each distinct rule, as the runs of a batch may each need another
    rule_of: tuple[int, ...]  # which of them each source uses
    conditions: str  # eta, drift, decay; then each source's cumulative prior, deviation and centre
    attracts: bool
    scheduled: bool  # whether the conditions change with alpha
    noisy: bool  # whether the rule reads the noise
    watchful: bool  # whether it reads any overlap but the lengths Q_kk


Schedules = tuple[tuple[Symbol, Expr], ...]


@lru_cache(maxsize=64)
def formulas_of(process: Process, symbols: tuple[Symbol, ...], schedules: Schedules) -> Formulas:
    """The rule and the conditions of learning, in the parameters `symbols`."""
    rules = list(dict.fromkeys(source.f for source in process.sources))
    f = _in_inputs([f_k for rule in rules for f_k in rule], process, schedules)
    conditions = _in_inputs(_conditions(process), process, schedules)
    read = set().union(*(f_k.free_symbols for f_k in f))
    return Formulas(
        rule=_source(f, process, symbols),
        rule_of=tuple(rules.index(source.f) for source in process.sources),
        conditions=_source(conditions, process, symbols),
        attracts=process.attracts,
        scheduled=any(condition.has(alpha) for condition in conditions),
        noisy=noise in read,
        watchful=bool(read & set(process.space.order_parameters) - set(process.space.Q.diagonal())),
    )


def score_of(process: Process, symbols: tuple[Symbol, ...], schedules: Schedules, measure: str) -> str:
    """The source of a function whose outputs are each source's weighted term in a measure."""
    terms = [weight * term for weight, term in process.measures[measure]]
    return _source(_in_inputs(terms, process, schedules), process, symbols)


def compiled(source: str) -> Any:
    """A pointer to the function in `source`, which compiled code can call."""
    with _compiling:
        return _compiled(source).ctypes


@lru_cache(maxsize=None)  # noqa: UP033 - a pointer is valid only while its function is kept
def _compiled(source: str) -> Any:
    return pointer_to(define(source, "formula", NAMESPACE), _SIGNATURE)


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
