"""Fit equations to the page: break sums, products and lists, and name what cannot be broken."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import sympy
from sympy import Expr

from protodyn.derivations.latex_notation import Tex
from protodyn.derivations.latex_sheet import Block, Line, Mean, Named, Names, Sheet

# Widths are in points, for 10-point Computer Modern.
PAGE = 335.0  # the article class has 345
_LEFT = 62.0  # a wider left side starts a row of its own
_INDENT = 24.0
_PIECE = PAGE - _LEFT - _INDENT - 40  # leaves room for a sign, and brackets on either side
_TIMES = r"\times "

_TOKEN = re.compile(r"\\(?:left|right|[Bb]ig[lr])(?:\\[a-z]+|.)|\\[A-Za-z]+|\\.|\S")
_WIDTHS = {"+": 12.3, "-": 12.3, "=": 13.4, ",": 4.5, r"\,": 1.7, r"\!": -1.6, r"\times": 12.3, r"\cdot": 7.3}
_WIDTHS |= {r"\sum": 17.0, r"\int": 12.0, r"\sqrt": 10.0, r"\quad": 10.0, r"\infty": 10.0, r"\exp": 17.0}
_WIDTHS |= dict.fromkeys((r"\mathrm", r"\mathtt", r"\operatorname", r"\tilde"), 0.0)
_WIDTHS |= dict.fromkeys("mwMW", 10.0) | dict.fromkeys("()|'.ijlt", 4.0)
_WORDS = re.compile(r"\\(max|min|ln|log|(arc)?(sin|cos|tan)h?)")


@lru_cache(maxsize=4096)
def width(tex: str) -> float:
    """An estimate of the formula's width, which errs on the wide side."""
    tokens = iter(_TOKEN.findall(tex))

    def group(small: bool) -> float:
        total = 0.0
        for token in tokens:
            if token == "}":
                break
            total += item(token, small)
        return total

    def item(token: str, small: bool) -> float:
        if token == "{":
            return group(small)
        if token in "_^":
            return 0.5 + 0.8 * item(next(tokens), True)
        if token == r"\frac":
            return 2.4 + max(item(next(tokens), small), item(next(tokens), small))
        if token.startswith((r"\left", r"\right", r"\big", r"\Big")):
            return 7.5 if r"\frac" in tex or r"\sum" in tex or r"\int" in tex else 5.2
        if small and token in "+-":
            return 7.8
        if _WORDS.fullmatch(token):
            return 5.3 * len(token)
        return _WIDTHS.get(
            token, 8.4 if token.lstrip("\\")[:1].isupper() else 5.0 if token.isdigit() else 5.9
        )

    return group(False)


def fitted(sheet: Sheet, names: Names) -> Sheet:
    """The sheet with a name X for each part that is too wide and cannot be broken."""
    tex = Tex(sheet)

    def too_wide(expression: Expr) -> bool:
        return width(tex.doprint(expression)) > _PIECE

    def short(expression: Expr) -> Expr:
        if expression.is_Atom or not too_wide(expression):
            return expression
        if expression.is_Add or expression.is_Mul or isinstance(expression, Named):
            return expression.func(*map(short, expression.args))
        parts = list(expression.args)
        for i in sorted(range(len(parts)), key=lambda i: -width(tex.doprint(parts[i]))):
            if not parts[i].is_Atom and too_wide(expression.func(*parts)):
                parts[i] = names.numbered("X", short(parts[i]))
        return expression.func(*parts)

    def line(left: Expr, right: Expr, meaning: Expr | None) -> Line:
        return Line(left, short(right), meaning and meaning.func(*map(inner, meaning.args)))

    def inner(part: Expr) -> Expr:
        return names.numbered("X", short(part)) if too_wide(Mean(part)) else part

    blocks = []
    for note, lines in sheet.blocks:
        shortened = [line(*each) for each in lines]
        blocks.append(Block(note, [*shortened, *names.lines(shortened)]))
    return sheet._replace(blocks=blocks)


def rows(lines: Sequence[Line], tex: Tex) -> list[str]:
    """The rows of an alignment. Short definitions with the same letter share a row."""
    lefts = [tex.doprint(line.left) for line in lines]
    room = PAGE - max((w for w in map(width, lefts) if w <= _LEFT), default=0)
    found: list[str] = []
    open_to = None  # the letter of the lone definition in the last row
    for line, left in zip(lines, lefts, strict=True):
        first, *others = _rows(line, left, tex, room)
        letter = left.partition("_")[0] if line.left.is_Symbol and not others else None
        if letter and letter == open_to:
            shared = found[-1] + r", \quad " + first.replace("&", "")
            if width(shared.partition("&")[2]) <= room:
                found[-1], open_to = shared, None
                continue
        found += [first, *others]
        open_to = letter
    return found


def _rows(line: Line, left: str, tex: Tex, room: float) -> Iterator[str]:
    pieces = [] if width(left) <= _LEFT else _pieces(line.left, tex, room - _INDENT)
    start = "&" if pieces else f"{left} &"
    for side in (line.meaning, line.right):
        pieces += [] if side is None else _wrapped("= ", _pieces(side, tex, room - _INDENT))
    row = pieces[0]
    for piece in pieces[1:]:
        joined = row + " " + piece.replace(_TIMES, tex.times, piece.startswith(_TIMES))
        if width(joined) > room:
            yield start + row
            start, joined = "&", rf"\quad {piece}"
        row = joined
    yield start + row


def _wrapped(before: str, pieces: list[str], after: str = "") -> list[str]:
    pieces = [before + pieces[0], *pieces[1:]]
    return [*pieces[:-1], pieces[-1] + after]


def _pieces(expression: Expr, tex: Tex, room: float) -> list[str]:
    """The expression in pieces, between which a row may end."""
    whole = tex.doprint(expression)
    if width(whole) <= room:
        return [whole]
    if expression.is_Add:
        signed = [_wrapped(f"{sign} ", _factor(term, tex, room)) for sign, term in tex.terms(expression)]
        first, *others = (piece for term in signed for piece in term)
        return [first.removeprefix("+ "), *others]
    if isinstance(expression, Named):
        name, *arguments = expression.args
        listed = [piece for x in arguments for piece in _wrapped("", _pieces(x, tex, room - 30), ",")]
        return _wrapped(tex.doprint(name) + r"\bigl(", [*listed[:-1], listed[-1][:-1]], r"\bigr)")
    if not expression.is_Mul:
        return [whole]
    if expression.as_coeff_Mul()[0] < 0:
        return _wrapped("-", _factor(-expression, tex, room - 13))
    front: list[Expr] = []
    pieces: list[str] = []
    for factor in sorted(expression.args, key=lambda x: width(tex.doprint(x))):
        if not pieces and not factor.is_Add and width(tex.doprint(sympy.Mul(*front, factor))) <= room / 2:
            front.append(factor)
        else:
            pieces += _wrapped(_TIMES, _factor(factor, tex, room - 13))
    lead = tex.doprint(sympy.Mul(*front)) + tex.times if front else ""
    if width(lead + pieces[0]) > room:
        return [lead, *pieces] if lead else [pieces[0].removeprefix(_TIMES), *pieces[1:]]
    return [lead + pieces[0].removeprefix(_TIMES), *pieces[1:]]


def _factor(factor: Expr, tex: Tex, room: float) -> list[str]:
    if not factor.is_Add:
        return _pieces(factor, tex, room)
    whole = tex.enclosed(factor)
    if width(whole) <= room:
        return [whole]
    return _wrapped(r"\Bigl[", _pieces(factor, tex, room - 16), r"\Bigr]")
