"""Turn a large program into a table, and a short loop that runs it.

Each row adds one product, or one kind of function of some registers, to a register. So an average is
compiled once, however often it is used.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy
from sympy import Expr, S, Symbol

from protodyn.derivations.averages import Use
from protodyn.numerics import quadrature
from protodyn.numerics.printing import code, features, for_kernel, straight_line
from protodyn.numerics.programs import Program
from protodyn.theory.functions import GaussianIntegral, t

_FACTORS = 4  # in a row of kind 0, a product
Kind = tuple[tuple[Symbol, ...], Expr]


@dataclass
class _Table:
    registers: dict[Expr, int] = field(default_factory=dict)
    initial: list[float] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    kinds: dict[Kind, int] = field(default_factory=dict)

    def new(self, value: float = 0.0) -> int:
        self.initial.append(value)
        return len(self.initial) - 1

    def register(self, value: Expr | Use) -> int:
        """The register that holds this value, once the rows so far have run."""
        if isinstance(value, Use):
            return self.apply((value.average.arguments, value.average.expression), value.arguments)
        if value not in self.registers:
            self.registers[value] = self.computed(value)
        return self.registers[value]

    def computed(self, value: Expr) -> int:
        if value.is_number:
            return self.new(float(code(value, {})))
        if value.is_Add or value.is_Mul:
            products = [self.factors(term) for term in sympy.Add.make_args(value)]
            target = self.new()
            for factors in products:
                self.rows += [0, target, *factors]
            return target
        if isinstance(value, GaussianIntegral):
            free = tuple(sorted(value.free_symbols, key=str))
            return self.apply((free, value), free)
        names = sympy.symbols(f"a:{len(value.args)}", real=True)
        kept = [part if part.is_number else name for name, part in zip(names, value.args, strict=True)]
        return self.apply((names, value.func(*kept)), value.args)

    def factors(self, term: Expr) -> list[int]:
        factors = list(sympy.Mul.make_args(term))
        if len(factors) > _FACTORS:
            factors[_FACTORS - 1 :] = [sympy.Mul(*factors[_FACTORS - 1 :])]
        return [self.register(factor) for factor in factors + [S.One] * (_FACTORS - len(factors))]

    def apply(self, kind: Kind, arguments: tuple[Expr, ...]) -> int:
        sources = [self.register(argument) for argument in arguments]
        target = self.new()
        self.rows += [self.kinds.setdefault(kind, len(self.kinds) + 1), target, *sources]
        return target


def tabled(program: Program) -> tuple[str, dict[str, Any]]:
    """The source of `program(x, out)`, and the constants that it reads."""
    table = _Table()
    table.registers |= {symbol: table.new() for symbol in program.inputs}
    for symbol, value in program.steps:
        table.registers[symbol] = table.register(value)
    results = [table.register(output) for output in program.outputs]
    arrays = {
        "ROWS": np.array([*table.rows, 0], np.uint32),
        "INITIAL": np.array(table.initial),
        "RESULTS": np.array(results, np.uint32),
    }
    digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays.values())).hexdigest()
    integrals = any(expression.has(GaussianIntegral) for _, expression in table.kinds)
    lines = [
        f"def program(x, out):  # {digest}",
        f"    r, work = empty({len(table.initial)}), empty({quadrature.WORK if integrals else 0})",
        f"    for i in range({len(table.initial)}):",
        f"        r[i] = x[i] if i < {len(program.inputs)} else INITIAL[i]",
        "    at = 0",
        f"    while at < {len(table.rows)}:",
        "        kind, target = ROWS[at], ROWS[at + 1]",
        "        if kind == 0:",
        f"            r[target] += {' * '.join(f'r[ROWS[at + {2 + i}]]' for i in range(_FACTORS))}",
        f"            at += {2 + _FACTORS}",
    ]
    for kind, number in table.kinds.items():
        lines += [f"        elif kind == {number}:", *(" " * 12 + line for line in _body(*kind))]
    lines += [f"    for i in range({len(results)}):", "        out[i] = r[RESULTS[i]]"]
    return "\n".join(lines), arrays | {
        "empty": np.empty,
        "begin": quadrature.begin,
        "advance": quadrature.advance,
    }


def _body(arguments: tuple[Symbol, ...], expression: Expr) -> list[str]:
    names = {symbol: f"a{i}" for i, symbol in enumerate(arguments)}
    lines = [f"{name} = r[ROWS[at + {2 + i}]]" for i, name in enumerate(names.values())]
    for i, integral in enumerate(sorted(expression.atoms(GaussianIntegral), key=sympy.default_sort_key)):
        integrand, *bounds = integral.args
        ends = ", ".join(code(for_kernel(end), names) for end in bounds)
        pairs = features(integrand) or [(S.Zero, S.Zero)]
        marks = "".join(f"({code(for_kernel(a), names)}, {code(for_kernel(b), names)}), " for a, b in pairs)
        lines += [
            f"begin(work, {ends}, ({marks}))",
            "while advance(work):",
            f"    for node in range({quadrature.NODES}):",
            "        t = work[node]",
            *(
                " " * 8 + line
                for line in straight_line({f"work[{quadrature.VALUES} + node]": integrand}, names)
            ),
            f"integral{i} = work[{quadrature.RESULT}]",
        ]
        names[symbol := sympy.Dummy(real=True)] = f"integral{i}"
        expression = expression.xreplace({integral: symbol})
    assert not expression.has(t)
    return [*lines, *straight_line({"r[target]": expression}, names), f"at += {2 + len(arguments)}"]
