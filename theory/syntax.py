"""Read typed text into a syntax tree. The text is parsed and never executed."""

import ast
import difflib
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from protodyn import ProtodynError

MAX_LENGTH = 2000  # characters
MAX_NESTING = 40  # levels of the tree, with definitions written out
MAX_SIZE = 1500  # nodes of the tree, with definitions written out

_SPELLINGS = str.maketrans(
    dict.fromkeys("−–—‐‑", "-")
    | dict.fromkeys("·⋅∙•×∗", "*")
    | dict.fromkeys("\ufeff\u200b\u2060", "")  # invisible, and common in text from web pages
    | {"÷": "/", "∕": "/", "^": "**", "≤": "<=", "≥": ">=", "≠": "!=", "\t": " ", "\r": " "}
)
_SUPERSCRIPT = re.compile("[⁺⁻]?[⁰¹²³⁴-⁹]+")
_GREEK = re.compile(r"(?<=[^\W\d_])(?=[Α-ω])|(?<=[Α-ω])(?=[^\W\d_])")


@dataclass(frozen=True)
class Text:
    """One line of mathematics: its definitions, and the expression that follows them."""

    line: str
    definitions: Mapping[str, ast.expr]
    body: ast.expr

    @property
    def names(self) -> set[str]:
        """The names that it uses and does not define."""
        trees = (self.body, *self.definitions.values())
        used = {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}
        return used - set(self.definitions)

    def quote(self, node: ast.expr) -> str:
        return self.line[node.col_offset : node.end_col_offset]

    def refusal(self, node: ast.expr | ast.stmt, cause: str, remedy: str = "") -> ProtodynError:
        return _refusal(self.line, node.col_offset, node.end_col_offset or 0, cause, remedy)


def nearest(word: str, known: Iterable[str]) -> str:
    """A suggestion of the known name most like `word`, or nothing."""
    spelt = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), spelt, n=1, cutoff=0.55)
    return f"did you mean {spelt[matches[0]]}?" if matches else ""


def read(typed: str) -> Text:
    """Parse `name = ...; name = ...; expression`, within the limits of length, nesting and size."""
    if len(typed) > MAX_LENGTH:
        raise ProtodynError(f"this formula has {len(typed)} characters; the limit is {MAX_LENGTH}")
    line = in_ascii(typed)
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(line).body
    except SyntaxError as error:
        start = (error.offset or 1) - 1
        remedy = "use Python's syntax, with * for every product, as in S*sigma*Theta(d[-S] - d[S])"
        raise _refusal(line, start, start + 1, f"cannot read this formula: {error.msg}", remedy) from None
    except (RecursionError, MemoryError):
        raise ProtodynError(f"this formula is nested past the limit of {MAX_NESTING} levels") from None
    definitions: dict[str, ast.expr] = {}
    match statements:
        case [*_, ast.Expr(value=body) | ast.Assign(targets=[ast.Name(id="f" | "f_S" | "f_k")], value=body)]:
            text = Text(line, definitions, body)
        case _:
            raise ProtodynError("a formula must end with an expression, as in m = d[S] - d[-S]; Theta(-m)")
    extents: dict[str, tuple[int, int]] = {}
    used: set[str] = set()
    for statement in statements[:-1]:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                used |= {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
                if name in definitions or name in used:
                    raise text.refusal(statement, f"{name} is defined twice, or used before its definition")
                definitions[name] = value
                extents[name] = _extent(value, extents, MAX_NESTING)
            case _:
                raise text.refusal(statement, "only definitions, name = ..., may come before the expression")
    _extent(text.body, extents, MAX_NESTING)
    return text


def in_ascii(typed: str) -> str:
    """The text on one line and in ASCII."""
    text = unicodedata.normalize("NFKC", _SUPERSCRIPT.sub(r"^\g<0>", typed)).translate(_SPELLINGS)
    text = re.sub(r"\\ *\n", " ", text).replace("√(", " sqrt(")
    line, depth = "", 0
    for part in filter(None, (row.partition("#")[0].strip() for row in text.split("\n"))):
        joined = not line or depth > 0 or line[-1] in ";+-*/=," or part[0] in "+-*/"
        line += (" " if joined else "; ") + part
        depth += sum(map(part.count, "([")) - sum(map(part.count, ")]"))
    line = re.sub(r"[Α-ω]", lambda letter: _spelt(letter[0]), _GREEK.sub(" ", line.strip()))
    line = re.sub(r"\b(lambda|lamda)\b", "lam", line)
    if stray := re.search(r"[^ -~]", line):
        raise ProtodynError(f"cannot read the character {stray[0]!r}; write it out in plain letters")
    return line


def _spelt(letter: str) -> str:
    name = unicodedata.name(letter, "?").split()[-1]
    return name.capitalize() if letter.isupper() else name.lower()


def _extent(node: ast.AST, defined: Mapping[str, tuple[int, int]], room: int) -> tuple[int, int]:
    """The size and depth of a tree with its definitions written out."""
    if isinstance(node, ast.Name) and node.id in defined:
        size, depth = defined[node.id]
    elif room < 0:
        size, depth = 1, 1
    else:
        parts = [_extent(child, defined, room - 1) for child in ast.iter_child_nodes(node)]
        size = isinstance(node, ast.expr) + sum(size for size, _ in parts)
        depth = 1 + max((depth for _, depth in parts), default=0)
    if depth > room:
        raise ProtodynError(f"this formula is nested past the limit of {MAX_NESTING} levels; simplify it")
    if size > MAX_SIZE:
        raise ProtodynError(f"written out, this formula passes the limit of {MAX_SIZE} symbols; simplify it")
    return size, depth


def _refusal(line: str, start: int, end: int, cause: str, remedy: str) -> ProtodynError:
    left = max(0, start - 50)
    shown = line[left : left + 100]
    carets = " " * (start - left) + "^" * max(1, min(end, left + 100) - start)
    return ProtodynError(f"{cause}\n    {shown}\n    {carets}\n{remedy}".rstrip())
