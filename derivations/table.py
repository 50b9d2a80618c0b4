"""The table of where each named average is used."""

from collections.abc import Mapping

import sympy
from sympy import Expr, S, Symbol

from protodyn.derivations.averages import Average, Part, Use, gradient_of, parts_of
from protodyn.derivations.composites import is_stepped, named_parts
from protodyn.derivations.fields import Fields
from protodyn.derivations.terms import terms
from protodyn.theory.sizes import length, require_short_closed_forms


class Table:
    """Gives each distinct use of an average a symbol, and averages functions in those symbols."""

    def __init__(self, functions: Mapping[sympy.FunctionClass, Expr]) -> None:
        self.functions = tuple(functions.items())
        self.uses: dict[Use, Symbol] = {}
        self._kinds: dict[Average, int] = {}  # with their lengths
        self.edges: dict[tuple[Expr, Expr], None] = {}  # the mean and the variance of each step's argument

    def average(self, function: Expr, fields: Fields) -> Expr:
        """<function>."""
        return sympy.Add(*(c * self._named(use(None)) for c, _, use in self._parts(function, fields)))

    def gradient(self, function: Expr, fields: Fields) -> list[Expr]:
        """<d function / d x> for each variable x."""
        return gradient_of(self._parts(function, fields), fields, self._named)

    def _named(self, use: Use) -> Expr:
        if not use.average.arguments or use.average.expression.is_number:
            return use.average.expression
        if use.average not in self._kinds and not self.functions:  # `composite` has its own count
            self._kinds[use.average] = length(use.average.expression)
            require_short_closed_forms(sum(self._kinds.values()))
        if use not in self.uses:
            self.uses[use] = Symbol(f"I_{len(self.uses)}_", real=True)
        return self.uses[use]

    def _parts(self, function: Expr, fields: Fields) -> list[Part]:
        if self.functions:
            if is_stepped(self.functions):
                squares = (row[i] for i, row in enumerate(fields.overlaps))
                self.edges |= dict.fromkeys((S.Zero, square) for square in squares)
            return list(named_parts(function, fields, self.functions))
        for term in terms(function, fields.variables):
            steps = (form for gate, form in zip(term.shape.gates, term.forms, strict=True) if gate == "Theta")
            self.edges |= dict.fromkeys((fields.mean(form), fields.covariance(form, form)) for form in steps)
        return parts_of(function, fields)
