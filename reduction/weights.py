"""Term weights: count x ln(n / df), in rows of unit length; Kim et al. (2005), Eq. 13."""

from collections.abc import Collection, Iterable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from protodyn import ProtodynError
from protodyn.reduction.inputs import Array, Matrix, Transformer, documents
from protodyn.reduction.terms import count_terms


class TermWeights(Transformer):
    """Turn texts, or a matrix of term counts, into sparse rows of count x ln(n / df) and unit length.

    Unlike scikit-learn's idf, this one gives no weight to a term that every document has.
    A document without any known term becomes a row of zeros.

    Parameters: `stop_words` is "english", a list of words or None; `stemmer` is the name of a Snowball
    stemmer ("porter", "german", ...) or None.
    Fitted: `idf_`, and `vocabulary_` from term to column (None if counts were given).
    """

    vocabulary_: dict[str, int] | None

    def __init__(self, stop_words: str | Collection[str] | None = "english", stemmer: str | None = "porter"):
        self.stop_words = stop_words
        self.stemmer = stemmer

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Matrix:
        X, is_text = _texts_or_counts(X)
        if is_text:
            counts, self.vocabulary_ = count_terms(X, self.stop_words, self.stemmer)
        else:
            counts, self.vocabulary_ = self._checked(X, fitting=True), None
        df = np.bincount(counts.indices, minlength=counts.shape[1])
        self.idf_ = np.log(counts.shape[0] / np.maximum(df, 1)) * (df > 0)
        return self._weighted(counts)

    def transform(self, X: Any) -> Matrix:
        check_is_fitted(self)
        X, is_text = _texts_or_counts(X)
        if is_text != (self.vocabulary_ is not None):
            kind = "a matrix of counts" if is_text else "texts"
            raise ProtodynError(f"this TermWeights was fitted on {kind}; give it {kind} to transform")
        if not is_text:
            return self._weighted(self._checked(X, fitting=False))
        return self._weighted(count_terms(X, self.stop_words, self.stemmer, self.vocabulary_)[0])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        if self.vocabulary_ is None:
            return np.asarray(OneToOneFeatureMixin.get_feature_names_out(self, input_features))
        return np.array(sorted(self.vocabulary_), dtype=object)

    def _checked(self, X: Any, *, fitting: bool) -> Matrix:
        counts = sparse.csr_matrix(documents(self, X, fitting=fitting), copy=True)
        counts.eliminate_zeros()
        if (counts.data < 0).any():
            raise ProtodynError("Negative values in data: TermWeights takes texts or counts of terms")
        return counts

    def _weighted(self, counts: Matrix) -> Matrix:
        counts.data *= self.idf_[counts.indices]
        counts.eliminate_zeros()
        return normalize(counts, copy=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


def _texts_or_counts(X: Any) -> tuple[Any, bool]:
    """X, and whether it is a sequence of texts."""
    if isinstance(X, str | bytes):
        raise ProtodynError("TermWeights takes a list of texts, not one text; write [text]")
    table = getattr(X, "ndim", 1) == 2 and not sparse.issparse(X)
    if table and any(isinstance(cell, str) for cell in np.asarray(X)[:1].flat):
        raise ProtodynError("TermWeights takes one column of texts, not a table; write frame['text']")
    if sparse.issparse(X) or getattr(X, "ndim", 1) != 1 or not isinstance(X, Iterable):
        return X, False
    X = list(X)
    is_text = [isinstance(item, str) for item in X]
    if not X:
        raise ProtodynError("there are no documents; give at least one text")
    if any(is_text) and not all(is_text):
        place = is_text.index(False)
        raise ProtodynError(f"document {place} is {X[place]!r:.40}, not a text; write '' for an empty one")
    return X, is_text[0]
