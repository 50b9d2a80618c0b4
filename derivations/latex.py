"""A process's equations for people to read: LaTeX for a paper, LaTeX for a notebook, and plain text."""

import re
import textwrap
from collections.abc import Sequence
from functools import lru_cache

from protodyn.derivations.latex_committee import committee
from protodyn.derivations.latex_lines import fitted, rows
from protodyn.derivations.latex_notation import Tex, Text, untexed
from protodyn.derivations.latex_sheet import Block, Line, Names, Sheet, glossary
from protodyn.derivations.latex_signs import for_positive_parameters, with_assumption
from protodyn.derivations.latex_system import system
from protodyn.theory.process import DEFAULTS, Process

COLUMNS = 100  # of plain text
_PREAMBLE = r"""\documentclass[a4paper]{article}
\usepackage{amsmath,amssymb}
\addtolength{\topmargin}{-2cm}
\addtolength{\textheight}{4cm}
\allowdisplaybreaks
\sloppy
\begin{document}
\noindent
"""
_GLUE = "\N{NO-BREAK SPACE}"


def latex(process: Process, standalone: bool = False) -> str:
    """The equations, to paste into a document that loads amsmath, or as a whole document."""
    return as_latex(sheet(process), standalone)


def notebook(process: Process) -> str:
    """The equations as one formula, which MathJax and KaTeX both read."""
    return as_notebook(sheet(process))


def plain_text(process: Process) -> str:
    """The equations for a terminal, followed by the parameters and their defaults."""
    listed = (x.name + (f"={DEFAULTS[x.name]:g}" if x.name in DEFAULTS else "") for x in process.parameters)
    parameters = textwrap.fill(
        "Parameters: " + (", ".join(listed) or "none"), COLUMNS, subsequent_indent="  "
    )
    return f"{as_text(sheet(process))}\n\n{parameters}"


@lru_cache(maxsize=16)
def sheet(process: Process) -> Sheet:
    """The rule, the ODEs and the error, in abbreviations that fit a page."""
    names = Names(process)
    shorter, symbols = for_positive_parameters(process)
    blocks = (committee if process.functions else system)(shorter, names)
    if symbols:
        blocks = with_assumption(process, blocks, names, symbols)
    return finished(process, blocks, names)


def finished(process: Process, blocks: Sequence[Block], names: Names) -> Sheet:
    """The blocks, fitted to the page, with every name and special function explained."""
    explained = [Block(note, [*lines, *names.lines(lines)]) for note, lines in blocks]
    page = fitted(Sheet(process, names.parameters, explained), names)
    return page._replace(blocks=[*page.blocks, *glossary(page.blocks, names)])


def as_latex(sheet: Sheet, standalone: bool = False) -> str:
    tex = Tex(sheet)
    parts = [f"% protodyn: {sheet.process.text}"]
    for note, lines in sheet.blocks:
        parts.append(note)
        if lines:
            parts += [r"\begin{align*}", " \\\\\n".join(rows(lines, tex)), r"\end{align*}"]
    body = "\n".join(parts) + "\n"
    return _PREAMBLE + body + "\\end{document}\n" if standalone else body


def as_notebook(sheet: Sheet) -> str:
    tex = Tex(sheet)
    parts = []
    for note, lines in sheet.blocks:
        glued = re.sub(r"\$.*?\$", lambda math: math[0].replace(" ", _GLUE), note)
        for row in textwrap.wrap(glued, 110, break_long_words=False, break_on_hyphens=False):
            prose_and_math = enumerate(row.replace(_GLUE, " ").split("$"))
            parts.append("".join(x if i % 2 else rf"\text{{{x}}}" for i, x in prose_and_math if x))
        if lines:
            parts.append(r"\qquad\begin{aligned}" + r" \\ ".join(rows(lines, tex)) + r"\end{aligned}")
    # KaTeX counts each space command towards its limit of 1,000 macro expansions.
    body = re.sub(r"\\[,!]", " ", r" \\ &".join(parts)).replace(r"\quad", r"\kern1em")
    return rf"$$\begin{{aligned}}&{body}\end{{aligned}}$$"


def as_text(sheet: Sheet) -> str:
    text = Text(sheet)
    wrapper = textwrap.TextWrapper(COLUMNS, "  ", " " * 6, break_long_words=False, break_on_hyphens=False)

    def written(line: Line) -> str:
        sides = (text.doprint(side) for side in (line.left, line.meaning, line.right) if side is not None)
        # A row may end before a sign or after a comma.
        glued = re.sub(r"(?<!,) (?![-+=] )", _GLUE, " = ".join(sides))
        return wrapper.fill(glued).replace(_GLUE, " ")

    return "\n\n".join(
        "\n".join([textwrap.fill(untexed(note), COLUMNS), *map(written, lines)])
        for note, lines in sheet.blocks
    )
