"""The nearest centroid and the nearest neighbours; Kim et al. (2005), Algorithms 4 and 5."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from protodyn import ProtodynError
from protodyn.reduction.inputs import (
    Array,
    Classifier,
    Matrix,
    Membership,
    dense,
    documents,
    labelled_documents,
    squared_lengths,
    whole_number,
)
from protodyn.reduction.search import Search

_NARROW = 15  # dimensions, up to which scikit-learn searches a tree; that takes only dense rows


class Scorer(Classifier, ABC):
    """A classifier that gives each document a score for each class."""

    @abstractmethod
    def _scores(self, X: Matrix) -> Array:
        """The n x p scores; the greatest in a row is the document's class."""

    def _learn_classes(self, X: Any, y: Any) -> tuple[Matrix, Membership]:
        X, members = labelled_documents(self, X, y)
        self.classes_, self.multilabel_ = members.classes, members.multilabel
        return X, members

    def _members(self, scores: Array) -> Array:
        return scores > 0

    def decision_function(self, X: Any) -> Array:
        """A score for each class. For two exclusive classes, it is the second less the first."""
        scores = self._scores(documents(self, X))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 and not self.multilabel_ else scores

    def predict(self, X: Any) -> Array:
        """A label for each document, or an indicator matrix if one was given to `fit`."""
        scores = self._scores(documents(self, X))
        if self.multilabel_:
            return self._members(scores).astype(int)
        return np.asarray(self.classes_[scores.argmax(axis=1)])


class CentroidClassifier(Scorer):
    """Algorithm 4: the class of the nearest centroid, by "cosine" or "euclidean".

    The score is the cosine, or minus the distance. Given an indicator matrix, `predict` marks the one nearest
    class; wrap this in a ThresholdClassifier for several labels a document.
    Fitted: `centroids_`, `classes_`.
    """

    def __init__(self, metric: str = "cosine"):
        self.metric = metric

    def fit(self, X: Any, y: Any) -> Self:
        _check_metric(self.metric)
        X, members = self._learn_classes(X, y)
        self.centroids_ = members.centroids(X)
        self._empty = members.sizes == 0
        return self

    def _scores(self, X: Matrix) -> Array:
        C = self.centroids_
        if self.metric == "cosine":
            lengths = np.sqrt(np.outer(squared_lengths(X), squared_lengths(C)))
            scores = X @ C.T / np.where(lengths > 0, lengths, 1)
        else:
            if not sparse.issparse(X):  # a far origin would cost digits below
                X, C = X - C[self._empty.argmin()], C - C[self._empty.argmin()]
            squares = squared_lengths(X)[:, None] - 2 * (X @ C.T) + squared_lengths(C)
            scores = -np.sqrt(np.maximum(squares, 0))
        scores[:, self._empty] = -np.inf
        return np.asarray(scores)

    def _members(self, scores: Array) -> Array:
        return np.asarray(scores.argmax(axis=1)[:, None] == self.classes_)


class NeighborsClassifier(Scorer):
    """Algorithm 5: the class that most of the k nearest documents have, by "cosine" or "euclidean".

    A tied vote goes to the class with the more similar voters, then to the larger class. A neighbour at
    cosine 0 shares no term with the document, so it has no vote. With several labels the score is the sum of
    similarity x (+1 for a member, -1 otherwise), Eq. 11, and `predict` marks the scores above 0.
    Similarity is the cosine, or 1 / (1 + distance).

    `n_neighbors="auto"` is the paper's 30, or the root of the number of documents if that is less.
    Fitted: `n_neighbors_`, `classes_`.
    """

    def __init__(self, n_neighbors: int | str = "auto", metric: str = "cosine"):
        self.n_neighbors = n_neighbors
        self.metric = metric

    def fit(self, X: Any, y: Any) -> Self:
        _check_metric(self.metric)
        X, self._training = self._learn_classes(X, y)
        n = X.shape[0]
        asked = self.n_neighbors
        k = min(30, int(n**0.5)) if asked == "auto" else whole_number("n_neighbors", asked)
        if k > n:
            raise ProtodynError(f"{k} neighbours cannot be found among {n} training documents; ask for fewer")
        self.n_neighbors_ = k
        cosine = self.metric == "cosine"
        ours = cosine or sparse.issparse(X)  # scikit-learn is as quick for Euclidean distances of dense rows
        self._search = Search(X, k, cosine) if ours else NearestNeighbors(n_neighbors=k).fit(X)
        return self

    def _scores(self, X: Matrix) -> Array:
        distances, nearest = self._search.kneighbors(dense(X) if X.shape[1] <= _NARROW else X)
        similarity = 1 - distances if self.metric == "cosine" else 1 / (1 + distances)
        k, indicator = self.n_neighbors_, self._training.indicator

        def by_class(weights: Array) -> Array:
            rows = (weights.ravel(), nearest.ravel(), np.arange(0, nearest.size + 1, k))
            return dense(sparse.csr_array(rows, shape=(len(nearest), indicator.shape[0])) @ indicator)

        if self.multilabel_:
            return np.asarray(2 * by_class(similarity) - similarity.sum(axis=1, keepdims=True))
        # The two tie-breakers together differ by less than one vote between any two classes.
        votes = (similarity != 0) + similarity / (4 * k)
        return np.asarray(by_class(votes) + 1e-9 * self._training.sizes / indicator.shape[0])


def _check_metric(metric: str) -> None:
    if metric not in ("cosine", "euclidean"):
        raise ProtodynError(f"metric must be 'cosine' or 'euclidean', not {metric!r}")
