"""The built-in rules. Each is ordinary rule text."""

import re
from typing import NamedTuple

from protodyn import ProtodynError
from protodyn.theory.syntax import nearest


class Entry(NamedTuple):
    text: str
    summary: str
    prototypes: int | None = None  # how many the text is right for, where that is not any number


CATALOGUE = {
    "lvq1": Entry("S*sigma*winner", "Kohonen's LVQ1: attract or repel the winner"),
    "vq": Entry("winner", "unsupervised vector quantization"),
    "lvq+-": Entry("S*sigma*class_winner", "LVQ2.1 without a window"),
    "lfm": Entry("S*sigma*Theta(u)*class_winner", "learning from mistakes"),
    "lfm-w": Entry("S*sigma*(Theta(u) - Theta(u - delta))*class_winner", "LFM in a window"),
    "lvq2.1": Entry("S*sigma*Theta(delta - abs(u))*class_winner", "LVQ+/- in a window"),
    "glvq": Entry("S*sigma*2*phi(u/width)/width*class_winner", "generalized LVQ"),
    "rslvq": Entry("S*sigma/(v_soft*(1 + exp(-u/(2*v_soft))))", "robust soft LVQ", prototypes=2),
    "neural-gas": Entry("exp(-rank/reach)*(1 - exp(-1/reach))/(1 - exp(-K/reach))", "neural gas"),
    "hebb": Entry("sigma", "Hebb's rule for a single student"),
    "perceptron": Entry("sigma*Theta(-sigma*h)", "Rosenblatt's perceptron"),
    "adatron": Entry("-h*Theta(-sigma*h)", "the AdaTron"),
}
_LONE_RULES = ("S", "sigma", "u", "h", "b", "winner", "class_winner", "rank")


def look_up(rule: str) -> tuple[str, Entry]:
    """The name and entry of a catalogue rule. Other text is its own name, unless it is a mistyped name."""
    word = rule.strip()
    name = word.lower().replace("−", "-").replace("±", "+-").replace("+/-", "+-")
    if name in CATALOGUE:
        return name, CATALOGUE[name]
    stem = re.fullmatch(r"([A-Za-z]\w*)[-+/.\w ]*", word)
    if stem and stem[1] not in _LONE_RULES:
        near = nearest(name, CATALOGUE)
        if word == stem[1] or (near and not set(re.findall(r"\w+", word)) & set(_LONE_RULES)):
            raise ProtodynError(f"no rule is called {word}; {near or 'see `protodyn rules`'}")
    return word, Entry(word, "")
