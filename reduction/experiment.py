"""The paper's experiment: weight the terms, reduce once, and let several classifiers label new documents."""

from collections.abc import Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import normalize

from protodyn import ProtodynError
from protodyn.reduction.inputs import Array, Matrix
from protodyn.reduction.thresholds import best_thresholds, folds, known_scores
from protodyn.reduction.weights import TermWeights


@dataclass(frozen=True)
class Task:
    """Term counts of training documents and of new ones, and the training labels as an indicator matrix."""

    train: Matrix
    labels: Array
    new: Matrix
    multilabel: bool

    def split(self, count: int, seed: int) -> list[tuple["Task", Array]]:
        """A task for each fold of the training documents, with the rows that it holds out."""
        return [
            (Task(self.train[kept], self.labels[kept], self.train[held], self.multilabel), held)
            for kept, held in folds(sparse.csr_array(self.labels), count, seed)
        ]

    @property
    def y(self) -> Array:
        return self.labels if self.multilabel else self.labels.nonzero()[1]

    def coordinates(self, reduction: Any) -> tuple[Matrix, Matrix]:
        """Both sets of documents after a reduction, or None, that has seen only the training set."""
        seen = np.flatnonzero(self.train.getnnz(axis=0))
        if not len(seen):
            raise ProtodynError("the training documents have no terms; is the text column the right one?")
        weights = TermWeights()
        train, new = weights.fit_transform(self.train[:, seen]), weights.transform(self.new[:, seen])
        if reduction is None:
            return train, new
        fitted = clone(reduction).fit(train, self.y)
        return fitted.transform(train), fitted.transform(new)


@dataclass(frozen=True)
class Outcome:
    """What each classifier made of the new documents after one reduction."""

    dimensions: int
    reduction_seconds: float
    labels: dict[str, Array]  # an indicator matrix for each classifier
    seconds: dict[str, float]


def run(task: Task, reduction: Any, classifiers: Mapping[str, Any], count: int = 5, seed: int = 0) -> Outcome:
    """Label the new documents. Thresholds for several labels come from `count` folds of the training set.

    Each classifier does what a ThresholdClassifier around its pipeline would, but they share the reductions.
    """
    tuning = task.split(count, seed) if task.multilabel else []
    scores: dict[str, list[Array]] = {name: [] for name in classifiers}
    seconds, reduction_seconds = dict.fromkeys(classifiers, 0.0), 0.0
    for part in [fold for fold, _ in tuning] + [task]:
        start = perf_counter()
        train, new = part.coordinates(reduction)
        reduction_seconds += perf_counter() - start
        for name, classifier in classifiers.items():
            start = perf_counter()
            scores[name].append(
                _scores(part, classifier, *_rescaled(train, new, classifier, task.multilabel))
            )
            seconds[name] += perf_counter() - start

    labels = {}
    for name, (*held_out, final) in scores.items():
        truth = [task.labels[rows] for _, rows in tuning]
        labels[name] = final > (best_thresholds(np.vstack(held_out), np.vstack(truth)) if tuning else 0)
    return Outcome(train.shape[1], reduction_seconds, labels, seconds)


def _scores(task: Task, classifier: Any, train: Matrix, new: Matrix) -> Array:
    fitted = clone(classifier).fit(train, task.y)
    if task.multilabel:
        return np.asarray(fitted.decision_function(new) + known_scores(task.labels))
    return np.asarray(fitted.predict(new)[:, None] == np.arange(task.labels.shape[1]))


def _rescaled(train: Matrix, new: Matrix, classifier: Any, multilabel: bool) -> tuple[Matrix, Matrix]:
    """Bring reduced coordinates to a size near 1, which C, gamma and a threshold across folds all assume."""
    if sparse.issparse(train) or getattr(classifier, "metric", None) == "cosine":
        return train, new
    if multilabel and train.shape[1] > 2:  # in fewer dimensions, unit rows would leave too little
        return normalize(train), normalize(new)
    centre, spread = train.mean(axis=0), np.sqrt(train.var(axis=0).sum()) or 1.0
    return (train - centre) / spread, (new - centre) / spread
