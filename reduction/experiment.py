"""The paper's experiment: weight the terms, reduce once, and let several classifiers label new documents."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Self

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

    def folds(self, count: int, seed: int) -> list[Array]:
        """The training rows that each fold holds out."""
        return [held for _, held in folds(sparse.csr_array(self.labels), count, seed)]

    def holding_out(self, rows: Array) -> "Task":
        """The task of labelling these training documents, having learnt from the others."""
        kept = np.delete(np.arange(len(self.labels)), rows)
        return Task(self.train[kept], self.labels[kept], self.train[rows], self.multilabel)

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
    marks: dict[str, Array]  # documents x classes: scores from a Trial, and an indicator from `decide`
    seconds: dict[str, float]

    @classmethod
    def joined(cls, pieces: Sequence[Self], marks: dict[str, Array]) -> Self:
        """These marks, at the cost of all the pieces."""
        seconds = {name: sum(piece.seconds[name] for piece in pieces) for name in marks}
        reducing = sum(piece.reduction_seconds for piece in pieces)
        return cls(max(piece.dimensions for piece in pieces), reducing, marks, seconds)


@dataclass(frozen=True)
class Trial:
    """One fit of a reduction and the classifiers after it, to score the `held` rows or the new documents."""

    task: Task
    reduction: Any
    classifiers: Mapping[str, Any]
    held: Array | None = None

    def run(self) -> Outcome:
        task = self.task if self.held is None else self.task.holding_out(self.held)
        start = perf_counter()
        train, new = task.coordinates(self.reduction)
        outcome = Outcome(train.shape[1], perf_counter() - start, {}, {})
        for name, classifier in self.classifiers.items():
            start = perf_counter()
            rescaled = _rescaled(train, new, classifier, task.multilabel)
            outcome.marks[name] = _scores(task, classifier, *rescaled)
            outcome.seconds[name] = perf_counter() - start
        return outcome


def trials(task: Task, reduction: Any, classifiers: Mapping[str, Any], count: int, seed: int) -> list[Trial]:
    """The fit that scores the new documents; for several labels, then one for each of `count` folds."""
    tuning = task.folds(count, seed) if task.multilabel else []
    return [Trial(task, reduction, classifiers, held) for held in (None, *tuning)]


def decide(planned: Sequence[Trial], outcomes: Iterable[Outcome]) -> Outcome:
    """Label the new documents as a ThresholdClassifier around each classifier's pipeline would."""
    final, *tuning = outcomes
    truth = [trial.task.labels[trial.held] for trial in planned[1:]]

    def thresholds(name: str) -> Array | int:
        scores = [fold.marks[name] for fold in tuning]
        return best_thresholds(np.vstack(scores), np.vstack(truth)) if tuning else 0

    labels = {name: scores > thresholds(name) for name, scores in final.marks.items()}
    return Outcome.joined([final, *tuning], labels)


def run(task: Task, reduction: Any, classifiers: Mapping[str, Any], count: int = 5, seed: int = 0) -> Outcome:
    """Plan the trials, run them in turn, and decide."""
    planned = trials(task, reduction, classifiers, count, seed)
    return decide(planned, map(Trial.run, planned))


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
