"""The ODEs of prototypes or of a single student, written in a few named coefficients."""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import combinations

import sympy
from sympy import Expr, Matrix, S, Symbol

from protodyn.derivations.averages import Average, Use
from protodyn.derivations.latex_sheet import Block, Line, Named, Names, Rate
from protodyn.derivations.odes import Derivation, SourceAverages, derivation, flow, measures
from protodyn.derivations.stein import Minor
from protodyn.theory.functions import GaussianIntegral, t
from protodyn.theory.language import eta
from protodyn.theory.process import Process, Source, symbol_named

_MAX_FACTORED = 60  # operations; factoring anything longer takes more time than it saves ink
_MAX_UNKNOWNS = 10  # the time that factoring takes doubles with each
_MAX_INLINE = 8  # operations in an average that is written where it is used
_MAX_WRITTEN_OUT = 500  # operations in all the averages, above which they are given by name
_WORDS = {
    "S": "$S$ is the label of that prototype",
    "sigma": r"$\sigma$ is the label of the example",
    "u": r"$u = d_{\sigma} - d_{-\sigma}$",
    "K": "$K$ is the number of prototypes",
    r"d_{\mathrm{own}}": r"$d_{\mathrm{own}}$ is that prototype's squared distance from the example",
    r"\mathrm{winner}": "winner is 1 if that prototype is the nearest to the example, and else 0",
    r"\mathrm{class\ winner}": "class winner is 1 if it is the nearest of those with its label, and else 0",
    r"\mathrm{rank}": "rank counts the prototypes that are nearer to the example",
}


def system(process: Process, names: Names) -> list[Block]:
    """The rule, the ODEs, the error and every name that they use."""
    derived = derivation(process)
    averages = _Averages(process, names)
    ((error, uses),) = measures(process, ("error",))
    error = names.with_minority_prior(error).xreplace(averages.written(uses))
    coefficients = _Coefficients(derived, names, averages.written(derived.uses))
    rule = _rule(process, names, averages.gaps)
    odes = [Line(Rate(x), rate) for x, rate in coefficients.rates().items()]
    blocks = [rule, Block(time_note(process), [*odes, Line(names.symbol(r"\epsilon", "g"), error)])]
    if coefficients.lines:
        blocks.append(Block(coefficients.note(), coefficients.lines))
    if averages.table:
        blocks.append(Block("The averages that occur are", averages.table))
    if shared := names.lines(line for block in blocks for line in block.lines):
        blocks.append(Block("The abbreviations are", shared))
    return [*blocks, *averages.definitions()]


def time_note(process: Process) -> str:
    limit, scale = (r" and $\eta \to 0$", r"/\eta") if process.small_rate else ("", "")
    return rf"For large $N${limit}, after $\alpha\,N{scale}$ examples, the ODEs and the error are"


def _rule(process: Process, names: Names, gaps: dict[Expr, Symbol]) -> Block:
    w, xi, f = map(names.letter, ("w", r"\xi", "f"))
    if not process.attracts:
        note = (
            rf"An example ${xi}$ moves the student by $(\eta/N)\,{f}\,{xi}$. The fields are "
            rf"$h = {w} \cdot {xi}$ and $b = B \cdot {xi}$, the overlaps $R = {w} \cdot B$ and "
            rf"$Q = {w} \cdot {w}$, and $\sigma$ is the label that the teacher gives. The rule is"
        )
        return Block(note, [Line(names.symbol("f"), process.shown)])
    labels = process.model["prototypes"]
    alone = {symbol_named(r"\mathrm{class\ winner}"): S.One} if len(set(labels)) == len(labels) else {}
    shown = process.shown.xreplace(alone | {symbol_named(r"\Delta"): gap for gap in gaps.values()})
    present = {symbol.name for symbol in shown.free_symbols - set(process.parameters)}
    present |= {"sigma"} if "u" in present else set()
    words = [sentence for name, sentence in _WORDS.items() if name in present]
    if any(name == "u" or name.startswith("d_") for name in present):
        words.append("$d_c$ is the squared distance to the nearest prototype with label $c$")
    if process.K > 2:
        words.append(f"the prototypes' labels are ${', '.join(f'{label:+}' for label in labels)}$")
    note = (
        rf"An example ${xi}$ moves prototype $k$ by $(\eta/N)\,{f}_k\,({xi} - {w}_k)$. The overlaps are "
        rf"$R_{{km}} = {w}_k \cdot B_m$ and $Q_{{kl}} = {w}_k \cdot {w}_l$. "
    )
    note += f"In the rule, {'; '.join(words)}:" if words else "The rule is"
    return Block(note, [Line(names.symbol("f", "k"), shown)])


class _Averages:
    """Writes each use of an average: out in full in a small system, and else by name."""

    def __init__(self, process: Process, names: Names) -> None:
        self.process, self.names = process, names
        self.table: list[Line] = []
        self.kinds: dict[Average, Symbol] = {}
        self.known: dict[Use, Expr] = {}
        self.gaps: dict[Expr, Symbol] = {}
        self.sources: dict[Symbol, str] = {}
        self.rewritings: list[dict[Symbol, Expr]] = []
        size = sum(sympy.count_ops(use.average.expression) for use in derivation(process).uses.values())
        self.by_name = process.K > 2 or size > _MAX_WRITTEN_OUT
        self.shortest = cache(self._shortest)
        if process.attracts:
            self.rewritings = [self._in_gaps(), *map(self._in_means, process.sources)]

    def _in_gaps(self) -> dict[Symbol, Expr]:
        """Q_kl in terms of the distance between the two prototypes."""
        space, rewriting = self.process.space, {}
        for k, l in combinations(range(self.process.K), 2):
            indices = (space.units[k], space.units[l]) if self.process.K > 2 else ()
            squared = space.Q[k, k] - 2 * space.Q[k, l] + space.Q[l, l]
            gap = self.gaps[squared] = self.names.symbol(r"\Delta", *indices, positive=True)
            self.names.define(gap, sympy.sqrt(squared))
            rewriting[space.Q[k, l]] = (space.Q[k, k] + space.Q[l, l] - gap**2) / 2
        return rewriting

    def _in_means(self, source: Source) -> dict[Symbol, Expr]:
        """Q_kk in terms of the mean of d_k - |xi|^2 in one source, or of the difference of the two."""
        space, pair = self.process.space, self.process.K == 2
        fields = space.R * Matrix(source.centre)
        rests = [-2 * field for field in fields]
        if pair:
            rests = [-space.Q[1, 1] - sympy.factor_terms(2 * fields[0] - 2 * fields[1])]
        rewriting = {}
        for k, rest in enumerate(rests):
            name = self.names.symbol("m", *([] if pair else [space.units[k]]), source.name)
            mean = self.names.define(name, space.Q[k, k] + rest)
            self.sources.setdefault(mean, source.name)
            rewriting[space.Q[k, k]] = mean - rest
        return rewriting

    def _shortest(self, argument: Expr) -> Expr:
        argument = self.with_gaps(argument)
        if not argument.has(*self.process.space.Q) or argument.has(Minor):
            return argument
        forms = (sympy.factor_terms(sympy.expand_mul(argument.xreplace(each))) for each in self.rewritings)
        return min((argument, *forms), key=sympy.count_ops)

    def with_gaps(self, expression: Expr) -> Expr:
        squares = {squared: gap**2 for squared, gap in self.gaps.items()}
        return expression.xreplace({Minor(x, 0): square for x, square in squares.items()} | squares)

    def written(self, uses: Mapping[Symbol, Use]) -> dict[Expr, Expr]:
        values = {symbol: self._written(use) for symbol, use in uses.items()}
        return values | {squared: gap**2 for squared, gap in self.gaps.items()}

    def _written(self, use: Use) -> Expr:
        if use not in self.known:
            names = self.names
            arguments = tuple(
                names.with_minority_prior(self.shortest(names.with_switches(x))) for x in use.arguments
            )
            if self.by_name:
                kind = self.kinds.setdefault(use.average, names.symbol("I", len(self.kinds) + 1))
                value = Named(kind, *map(names.with_minors, arguments))
            else:
                tidied = use.average._replace(expression=_tidy_sums(use.average.expression))
                value = (
                    Use(tidied, arguments)
                    .expression()
                    .replace(_is_radical, lambda x: Minor(x.base, 0) ** x.exp)
                )
                value = value.replace(Minor, lambda x, _: Minor(_tidy(x, sympy.expand), 0))
                value = names.with_arguments(names.with_minors(value), self.sources)
                integrals = sorted(value.atoms(GaussianIntegral), key=sympy.default_sort_key)
                value = value.xreplace({x: names.numbered("I", x) for x in integrals})
            if self.by_name or sympy.count_ops(value) > _MAX_INLINE:
                name = next((line.left for line in self.table if line.right == value), None)
                if name is None:
                    self.table.append(Line(name := names.symbol("A", len(self.table) + 1), value))
                value = name
            self.known[use] = value
        return self.known[use]

    def definitions(self) -> list[Block]:
        names = self.names
        lines = [names.defined(Named(name, *kind.arguments), kind) for kind, name in self.kinds.items()]
        x, mu, C = map(names.letter, ("x", r"\mu", "C"))
        note = rf"For Gaussian variables ${x}_a$ with means ${mu}_a$ and covariances ${C}_{{ab}}$,"
        return [Block(note, lines)] if lines else []


def _tidy(expression: Expr, change: Callable[[Expr], Expr] = sympy.factor) -> Expr:
    """The expression after the change, if that makes it shorter."""
    if sympy.count_ops(expression) > _MAX_FACTORED or len(expression.free_symbols) > _MAX_UNKNOWNS:
        return expression
    return min(expression, change(expression), key=sympy.count_ops)


def _tidy_sums(expression: Expr) -> Expr:
    return expression.replace(
        lambda e: e.is_Add and not e.has(sympy.Function), lambda e: _tidy(e, sympy.expand)
    )


def _is_radical(expression: Expr) -> bool:
    return bool(
        expression.is_Pow
        and expression.base.is_Add
        and expression.exp.is_Rational
        and expression.exp.q == 2
        and not expression.has(t)
    )


class _Coefficients:
    """The mean step of unit k is sum_m M_km B_m - F_k w_k + sum_l G_kl (w_k - w_l), and its noise is D.

    A rule for prototypes has only differences of distances, so its slopes by the h_l add up to zero. A single
    student's step is G_h w + G_b B.
    """

    def __init__(self, derived: Derivation, names: Names, values: dict[Expr, Expr]) -> None:
        self.derived, self.process, self.names, self.values = derived, derived.process, names, values
        self.lines: list[Line] = []
        self._known: dict[Expr, Expr] = {S.Zero: S.Zero}
        self._inline: dict[Symbol, Expr] = {}

    def _named(self, name: Symbol, part: Callable[[Source, SourceAverages], Expr]) -> Expr:
        """The symbol for sum_sources prior * part."""
        terms = []
        for source, averages in zip(self.process.sources, self.derived.sources, strict=True):
            term = sympy.factor_terms(
                _tidy(self.names.with_switches(part(source, averages))).xreplace(self.values)
            )
            prior, term = map(self.names.with_minority_prior, (source.prior, term))
            terms.append(prior * sympy.signsimp(term))
        value = sympy.Add(*terms)
        for known, symbol in self._known.items():
            for sign in (1, -1):
                if known.free_symbols == value.free_symbols and sympy.expand_mul(known - sign * value) == 0:
                    return sign * symbol
        self._known[value] = name
        if all(factor.is_Atom for factor in sympy.Mul.make_args(value)):
            self._inline[name] = value
        else:
            self.lines.append(Line(name, value))
        return name

    def _step(self, k: int) -> Matrix:
        process, symbol = self.process, self.names.symbol
        K, unit, vectors = process.K, process.space.units[k], sympy.eye(process.K + process.M)

        def slope(name: Symbol, j: int, sign: int) -> Expr:
            return self._named(name, lambda source, mean: sign * source.variance * mean.gradient[k, j])

        def centre(m: int) -> Expr:
            name = symbol("M", unit, process.space.references[m])
            return self._named(name, lambda source, mean: source.centre[m] * mean.f[k])

        if not process.attracts:
            return Matrix([[slope(symbol("G", "h"), 0, 1), slope(symbol("G", "b"), 1, 1)]])
        step = Matrix([[S.Zero] * K + [centre(m) for m in range(process.M)]])
        step -= self._named(symbol("F", unit), lambda _, mean: mean.f[k]) * vectors[k, :]
        for l in (l for l in range(K) if l != k):
            step += slope(symbol("G", unit, process.space.units[l]), l, -1) * (vectors[k, :] - vectors[l, :])
        return step

    def _noise(self, k: int, l: int) -> Expr:
        units = self.process.space.units
        name = self.names.symbol("D", *((units[k], units[l]) if self.process.attracts else ()))
        return self._named(name, lambda source, mean: source.variance * mean.products[k, l])

    def rates(self) -> dict[Symbol, Expr]:
        process, space, K = self.process, self.process.space, self.process.K
        steps = Matrix.vstack(*map(self._step, range(K)))
        noises = [S.Zero] * len(space.R) + [self._noise(*pair) for pair in space.pairs]
        dR, dQ = flow(steps, sympy.zeros(K), space.R, space.Q, process.T)
        ageing = self.derived.rates(-process.decay * sympy.eye(K, K + process.M), sympy.zeros(K))
        rates = {}
        for (x, loss), mean, noise in zip(
            ageing.items(), (*dR, *(dQ[p] for p in space.pairs)), noises, strict=True
        ):
            content, mean = sympy.expand(mean).as_content_primitive()
            mean = sympy.collect(mean, list(self._known.values())[1:], sympy.factor_terms)
            own = [term for term in sympy.Add.make_args(mean) if x in sympy.Mul.make_args(term)]
            mean += sympy.factor_terms(sympy.Add(*own)) - sympy.Add(*own)
            rate = content * (1 if process.small_rate else eta) * mean.xreplace(self._inline)
            rates[x] = (
                rate + eta**2 * noise.xreplace(self._inline) + sympy.factor_terms(sympy.collect(loss, x))
            )
        self.lines.sort(key=lambda line: "FGMD".index(line.left.name.removeprefix(r"\tilde{")[0]))
        return rates

    def note(self) -> str:
        F, G, M, D, f, xi = map(self.names.letter, ("F", "G", "M", "D", "f", r"\xi"))
        meanings = {
            F: rf"${F}_k = \langle {f}_k \rangle$",
            G: rf"${G}_{{kl}} = -\langle v\,\partial {f}_k/\partial h_l \rangle$",
            M: rf"${M}_{{km}} = \langle c_m\,{f}_k \rangle$",
            D: rf"${D}_{{kl}} = \langle v\,{f}_k\,{f}_l \rangle$",
        }
        where = (
            rf", where $h_l = {self.names.letter('w')}_l \cdot {xi}$, and the example's cluster has "
            r"variance $v$ and centre $\sum_m c_m B_m$:"
        )
        if not self.process.attracts:
            slopes = (rf"${G}_{x} = \langle \partial {f}/\partial {x} \rangle$" for x in "hb")
            meanings, where = {G: ", ".join(slopes), D: rf"${D} = \langle {f}^2 \rangle$"}, ":"
        used = {line.left.name.partition("_")[0] for line in self.lines}
        return f"The coefficients are {', '.join(text for x, text in meanings.items() if x in used)}{where}"
