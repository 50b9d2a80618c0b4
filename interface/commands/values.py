"""Read the values of the command line: numbers, lists, ranges, matrices and formulas."""

import ast
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from protodyn import ProtodynError
from protodyn.theory.syntax import in_ascii

MAX_COUNT = 10**6  # values in a range

_ASSIGNMENT = re.compile(r"\s*(\w+)\s*=(?!=)([^;]*)", re.DOTALL)
_NAMED_RULE = re.compile(r"\s*f(_[Sk])?\s+=")


def is_rule(word: str) -> bool:
    """Whether a command's first word is a rule, and neither name=value nor a mistyped option."""
    is_assignment = _ASSIGNMENT.fullmatch(word) and "\n" not in word and not _NAMED_RULE.match(word)
    return not (is_assignment or word.startswith("--"))


def assignments(words: Sequence[str]) -> dict[str, Any]:
    """The parameters in words such as eta=0.2,1,2. Several lists or ranges make a grid, in their order."""
    import numpy as np

    found: dict[str, Any] = {}
    for word in words:
        match = _ASSIGNMENT.fullmatch(word)
        if match is None:
            hint = "; see --help for the options" if word.startswith("-") else ""
            raise ProtodynError(f"cannot read {word}; write a parameter as name=value, with no spaces{hint}")
        name = in_ascii(match[1])
        if name in found:
            raise ProtodynError(f"{name} is given twice; to sweep it, write {name}=a,b,c")
        found[name] = _matrix(match[2], name) if name in ("R0", "Q0") else value_of(match[2], name)
    swept = [name for name, value in found.items() if isinstance(value, list) and name not in ("R0", "Q0")]
    if len(swept) > 16:
        raise ProtodynError(f"{len(swept)} parameters are swept; the limit is 16")
    return found | dict(zip(swept, np.ix_(*(found[name] for name in swept)), strict=True))


def value_of(typed: str, name: str) -> float | str | Sequence[float | str]:
    """A number, a list a,b,c, a range from:to:count[:log], or else a formula, which stays text."""
    typed = typed.strip()
    if ":" in typed:
        return _range(typed, name)
    if len(entries := _entries(typed.strip("[]"))) > 1 or typed.startswith("["):
        return [_entry(entry, name) for entry in entries]
    if not typed:
        raise ProtodynError(f"{name} has no value; write {name}=1, with no spaces")
    try:
        # More digits than a double holds stay text, for high-precision work.
        return float(typed) if Decimal(repr(float(typed))) == Decimal(typed) else typed
    except (ValueError, ArithmeticError):
        return typed


def times_of(typed: str) -> float | list[float]:
    """The value of --alpha: an end time, a list or a range."""
    times = value_of(typed, "alpha")
    if isinstance(times, float | str):
        return number_of(typed, "alpha")
    return [number_of(time, "alpha") if isinstance(time, str) else time for time in times]


def number_of(typed: str, name: str) -> float:
    from protodyn.theory.language import formula

    value = formula(typed, name) if typed.strip() else None
    if value is None or value.free_symbols:
        raise ProtodynError(f"in {name}: {typed.strip() or 'an empty entry'} is not a number")
    return float(value)


def _entry(typed: str, name: str) -> float | str:
    """A number, which stays text if its double would be read back as another, as that of 1/3 would."""
    from protodyn.theory.language import formula

    number = number_of(typed, name)
    return number if formula(number, name) == formula(typed, name) else typed.strip()


def _entries(typed: str) -> list[str]:
    """The text split at its commas, but for those of a function's arguments."""
    entries: list[str] = []
    for part in typed.split(","):
        if entries and entries[-1].count("(") > entries[-1].count(")"):
            entries[-1] += "," + part
        else:
            entries.append(part)
    return entries


def _range(typed: str, name: str) -> list[float]:
    parts = [part.strip() for part in typed.split(":")]
    if len(parts) < 3 or parts[3:] not in ([], ["log"]) or not re.fullmatch("[0-9]{1,18}", parts[2]):
        raise ProtodynError(f"in {name}: a range is from:to:count or from:to:count:log, with a whole count")
    first, last, count = number_of(parts[0], name), number_of(parts[1], name), int(parts[2])
    if not 2 <= count <= MAX_COUNT:
        raise ProtodynError(
            f"in {name}: a range has from 2 to the limit of {MAX_COUNT:,} values, not {count}"
        )
    if not parts[3:]:
        low, high = Decimal(repr(first)), Decimal(repr(last))
        return [float(low + (high - low) * i / (count - 1)) for i in range(count)]
    if first <= 0 or last <= 0:
        raise ProtodynError(f"in {name}: a logarithmic range needs positive ends")
    start, span = math.log10(first), math.log10(last) - math.log10(first)
    return [first, *(10 ** (start + span * i / (count - 1)) for i in range(1, count - 1)), last]


def _matrix(typed: str, name: str) -> Any:
    if not typed.strip().startswith("["):
        if "," in typed or ":" in typed:
            raise ProtodynError(f"{name} is one number or a matrix, such as {name}=[[1,0],[0,1]]")
        return _entry(typed, name)

    def entries(node: ast.expr) -> Any:
        if isinstance(node, ast.List | ast.Tuple):
            return list(map(entries, node.elts))
        return _entry(line[node.col_offset : node.end_col_offset], name)

    line = in_ascii(typed)
    try:
        return entries(ast.parse(line, mode="eval").body)
    except (SyntaxError, MemoryError, RecursionError):
        raise ProtodynError(f"cannot read {name}={typed[:60]}; write a matrix as [[1,0],[0,1]]") from None
