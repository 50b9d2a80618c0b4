"""The ODEs of a committee, with indices, in the averages I_2, I_3, I_4 and J_2 of Saad and Solla."""

from itertools import product

import sympy
from sympy import Expr, S, Symbol

from protodyn.derivations.composites import composite
from protodyn.derivations.latex_sheet import Block, Line, Mean, Named, Names, Over, Rate
from protodyn.derivations.latex_system import time_note
from protodyn.derivations.stein import Minor, covariance, z
from protodyn.theory.language import eta, formula
from protodyn.theory.networks import g, g_prime
from protodyn.theory.process import Process, symbol_named
from protodyn.theory.sizes import MAX_SYMBOLS, length

# The ways in which the arguments of I_4 can coincide, up to swapping the first two or the last two.
_COINCIDING = ("1123", "1213", "1233", "1212", "1122", "1112", "1211", "1111")


def committee(process: Process, names: Names) -> list[Block]:
    """The rule, the ODEs, the error and the averages."""
    i, j, k, l, n, m = (names.symbol(letter) for letter in "ijklnm")
    R, Q = symbol_named(f"R_{{{i.name}{n.name}}}"), symbol_named(f"Q_{{{i.name}{k.name}}}")
    I2, I3, I4, J2 = (names.symbol(*name) for name in ("I2", "I3", "I4", "J2"))
    rate, variance = S.One if process.small_rate else eta, formula(process.model["noise"], "noise")

    def learning(unit: Symbol, field: Symbol) -> Expr:
        return rate * (Over(Named(I3, unit, field, m), m) - Over(Named(I3, unit, field, j), j))

    def squared(name: Symbol, *units: Symbol) -> Expr:
        pairs = ((1, n, m), (-2, j, n), (1, j, l))
        return sympy.Add(*(weight * Over(Named(name, *units, *pair), *pair) for weight, *pair in pairs))

    noise = S.Zero if process.small_rate else eta**2 * (squared(I4, i, k) + variance * Named(J2, i, k))
    odes = [
        Line(Rate(R), learning(i, n) - (process.drift + process.decay) * R),
        Line(Rate(Q), learning(i, k) + learning(k, i) + noise - 2 * process.decay * Q),
    ]
    averages = [_average(process, names, I2, "", "12"), _with_field(process, names, I3)]
    special = []
    if not process.small_rate:
        averages += [_average(process, names, J2, "12", "")] if variance != 0 else []
        averages.append(_average(process, names, I4, "12", "34"))
        if averages[-1].meaning is not None and _singular_where_equal(process):
            special = [_average(process, names, I4, each[:2], each[2:]) for each in _COINCIDING]
    x, C = names.letter("x"), names.letter("C")
    note = (
        f"The arguments of an average name its fields ${x}_a$, whose covariances ${C}_{{ab}}$ are the "
        "matching entries of $Q$, $R$ and $T$:"
    )
    blocks = [
        _rule(process, names, variance),
        Block(time_note(process), [*odes, Line(names.symbol(r"\epsilon", "g"), squared(I2) / 2)]),
        Block(note, averages),
    ]
    if special:
        blocks.append(Block(f"Where arguments coincide, ${I4.name}$ has the limits", special))
    if any(line.meaning is None for line in (*averages, *special)):
        blocks.append(
            Block("A closed form that would fill many pages is left out. The Python module has it.")
        )
    return blocks


def _rule(process: Process, names: Names, variance: Expr) -> Block:
    w, xi, g, J = map(names.letter, ("w", r"\xi", "g", "J"))
    i, j, k, l, n, m = map(names.letter, "ijklnm")
    noisy = f", plus noise whose variance multiplies ${J}_2$" * (variance != 0 and not process.small_rate)
    w_i, w_k, B_n, B_m = f"{w}_{{{i}}}", f"{w}_{{{k}}}", f"B_{{{n}}}", f"B_{{{m}}}"
    note = (
        f"Students ${i}, {j}, {k}, {l}$ run from 1 to {process.K} and teachers ${n}, {m}$ from 1 to "
        rf"{process.M}. Their fields are $h_{{{i}}} = {w_i} \cdot {xi}$ and $b_{{{n}}} = {B_n} \cdot {xi}$, "
        rf"and their overlaps $R_{{{i}{n}}} = {w_i} \cdot {B_n}$, $Q_{{{i}{k}}} = {w_i} \cdot {w_k}$ and "
        rf"$T_{{{n}{m}}} = {B_n} \cdot {B_m}$. An example ${xi}$ moves ${w_i}$ by "
        rf"$(\eta/N)\,{g}'(h_{{{i}}})\,{xi}$ times the residual "
        rf"$\sum_{{{n}}} {g}(b_{{{n}}}) - \sum_{{{j}}} {g}(h_{{{j}}})${noisy}. Here"
    )
    (argument,) = process.functions[next(iter(process.functions))].variables
    activation = Line(
        Named(names.symbol("g"), names.symbol("x")), process.shown.subs(argument, names.symbol("x"))
    )
    T, span = process.T, range(process.M)
    if (T - T[0, 0] * sympy.eye(process.M)).is_zero_matrix:
        overlaps = [Line(symbol_named(f"T_{{{n}{m}}}"), T[0, 0] * names.symbol(r"\delta", n + m))]
    else:
        pairs = ((a, b) for a, b in product(span, span) if a <= b)
        overlaps = [Line(symbol_named(f"T_{{{a + 1},{b + 1}}}"), T[a, b]) for a, b in pairs]
    return Block(note, [activation, *overlaps])


def _integrand(slopes: str, values: str) -> Expr:
    factors = [g_prime(z(int(a) - 1)) for a in slopes] + [g(z(int(a) - 1)) for a in values]
    return sympy.Mul(*factors)


def _line(names: Names, name: Symbol, fields: str, integrand: Expr, value: Expr) -> Line:
    letter = names.letter("g")
    for function, tex in ((g, letter), (g_prime, f"{{{letter}'}}")):
        integrand = integrand.replace(function, lambda x, tex=tex: Named(symbol_named(tex), x))
    left, meaning = Named(name, *map(int, fields)), names.formal(Mean(integrand))
    if length(value) > MAX_SYMBOLS:
        return Line(left, meaning)
    return Line(left, names.with_arguments(names.with_minors(names.formal(_multiplied_out(value)))), meaning)


def _multiplied_out(value: Expr) -> Expr:
    """The value with its determinants as sums of products, in which any 1 + C_aa stays whole."""
    diagonal = {1 + covariance(a, a): sympy.Dummy() for a in range(4) if value.has(1 + covariance(a, a))}
    hidden = {whole - 1: dummy - 1 for whole, dummy in diagonal.items()}
    shown = {dummy: whole for whole, dummy in diagonal.items()}
    sums = (x for x in value.atoms(sympy.Add) if x.is_polynomial() is True and x not in diagonal and diagonal)
    return value.xreplace({x: sympy.expand(x.xreplace(hidden)).xreplace(shown) for x in sums})


def _average(process: Process, names: Names, name: Symbol, slopes: str, values: str) -> Line:
    """The average of g' at the fields numbered in `slopes`, times g at those in `values`."""
    integrand = _integrand(slopes, values)
    value = composite(integrand, tuple(process.functions.items())).expression
    return _line(names, name, slopes + values, integrand, value)


def _with_field(process: Process, names: Names, name: Symbol) -> Line:
    """By Stein's lemma, <x_2 G(x_1, x_3)> = C_12 <dG/dx_1> + C_23 <dG/dx_3>."""
    third = {covariance(0, 1): covariance(0, 2), covariance(1, 1): covariance(2, 2)}
    slopes = (composite(_integrand("1", "2"), tuple(process.functions.items()), a).expression for a in (0, 1))
    first, last = (slope.xreplace(third) for slope in slopes)
    value = covariance(0, 1) * first + covariance(1, 2) * last
    hidden = {e: sympy.Dummy(positive=True) for e in value.atoms(Minor)}
    together = sympy.factor_terms(sympy.together(value.xreplace(hidden))).xreplace(
        {v: e for e, v in hidden.items()}
    )
    return _line(names, name, "123", _integrand("1", "3") * z(1), min(value, together, key=sympy.count_ops))


def _singular_where_equal(process: Process) -> bool:
    """Whether I_4 divides by a determinant that vanishes when two fields are the same."""
    value = composite(_integrand("12", "34"), tuple(process.functions.items())).expression
    equal = {covariance(a, b): S.One for a in range(4) for b in range(4)}
    divisors = (x.base for x in value.atoms(sympy.Pow) if isinstance(x.base, Minor) and x.exp.is_negative)
    return any(minor.args[0].xreplace(equal) == 0 for minor in divisors)
