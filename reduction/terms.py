"""From texts to counts of terms: words of any script, without stop words, reduced to their stems."""

import re
import string
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import count

import numpy as np
import Stemmer  # type: ignore[import-not-found]
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from protodyn import ProtodynError
from protodyn.reduction.inputs import Matrix

_ASCII_LETTERS = {
    code: chr(code).lower() if chr(code) in string.ascii_letters else " " for code in range(128)
}

# Thai and Lao, Myanmar, Khmer, kana and Han are written without spaces between words.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]+)"
)
_INVISIBLE = re.compile("[\u00ad\u200c\u200d\ufe00-\ufe0f]")  # soft hyphen, joiners, variation selectors


class _Letters(dict[int, str]):
    """A table for str.translate that keeps letters, drops what is invisible and makes spaces of the rest."""

    def __missing__(self, code: int) -> str:
        # Marks count as letters: they are the vowels of Hindi, and Python's \w leaves them out.
        character = chr(code)
        kept = character if unicodedata.category(character)[0] in "LM" else " "
        self[code] = "" if _INVISIBLE.match(character) else kept
        return self[code]


_LETTERS = _Letters()


def words(text: str) -> list[str]:
    """Runs of letters, in lower case; overlapping pairs of characters in a script without spaces."""
    if text.isascii():
        return text.translate(_ASCII_LETTERS).split()
    pieces = _UNSPACED.split(unicodedata.normalize("NFKC", text).lower().translate(_LETTERS))
    pairs = [run[i : i + 2] for run in pieces[1::2] for i in range(max(1, len(run) - 1))]
    return " ".join(pieces[::2]).split() + pairs


def count_terms(
    texts: Iterable[str],
    stop_words: str | Collection[str] | None,
    stemmer: str | None,
    vocabulary: dict[str, int] | None = None,
) -> tuple[Matrix, dict[str, int]]:
    """How often each text has each term, and the column of each term: as given, or in alphabetical order.

    Words are numbered as they are read, so each distinct word is stemmed and looked up only once.
    """
    term_of = _term_maker(stop_words, stemmer)
    numbers: dict[str, int] = defaultdict(count().__next__)
    read, ends = array("i"), [0]
    for text in texts:
        read.fromlist(list(map(numbers.__getitem__, words(text))))
        ends.append(len(read))
    terms = list(map(term_of, numbers))
    if vocabulary is None:
        vocabulary = {term: column for column, term in enumerate(sorted(set(terms) - {""}))}
    if not vocabulary:
        raise ProtodynError(
            "the documents have no terms: they are empty, or hold only stop words, digits and single letters"
        )
    columns = np.array([vocabulary.get(term, -1) for term in terms], dtype=np.int32)[np.asarray(read)]
    shape = len(ends) - 1, len(vocabulary)
    known = sparse.csr_matrix((columns >= 0, columns.clip(0), ends), shape=shape)
    known.eliminate_zeros()
    by_term = known.tocsc()  # which puts repeats side by side, sooner than sorting each row would
    by_term.data = np.ones(by_term.nnz)
    by_term.sum_duplicates()
    return by_term.tocsr(), vocabulary


def _term_maker(stop_words: str | Collection[str] | None, stemmer: str | None) -> Callable[[str], str]:
    """A function from a word to its term, which is empty for a word that does not count."""
    if isinstance(stop_words, str) and stop_words != "english":
        raise ProtodynError(f"stop_words must be 'english', a list of words or None, not {stop_words!r}")
    if stemmer is not None and stemmer not in (known := Stemmer.algorithms()):
        raise ProtodynError(f"there is no stemmer {stemmer!r}; choose from {', '.join(sorted(known))}")
    if isinstance(stop_words, str):
        stops = ENGLISH_STOP_WORDS
    else:
        stops = frozenset(words(" ".join(() if stop_words is None else stop_words)))
    stem: Callable[[str], str] = Stemmer.Stemmer(stemmer, 0).stemWord if stemmer else str

    def term(word: str) -> str:
        lone_letter = len(word) == 1 and not _UNSPACED.match(word)
        return "" if lone_letter or word in stops else stem(word)

    return term
