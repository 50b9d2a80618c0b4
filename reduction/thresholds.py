"""Several labels a document: class j wherever its score passes a threshold; Kim et al. (2005), Eqs. 10-12."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from protodyn import ProtodynError
from protodyn.reduction.inputs import Array, Classifier, Matrix, membership, refusing, whole_number


class ThresholdClassifier(Classifier):
    """Give a document every class whose score passes that class's threshold.

    `estimator` is any classifier or pipeline with `decision_function` or `predict_proba`; one that knows only
    single labels is trained one class against the rest. The thresholds maximize micro-F1 on scores from
    cross-validation, with the whole pipeline refitted in each fold. `cv` is a number of folds or a
    scikit-learn splitter. With one label a document there is nothing to tune, and the estimator decides.

    Fitted: `estimator_`, `classes_`, `thresholds_` (None for single labels).
    """

    def __init__(self, estimator: Any, cv: Any = 5):
        self.estimator = estimator
        self.cv = cv

    def fit(self, X: Any, y: Any) -> Self:
        members = membership(y)
        if not any(hasattr(self.estimator, method) for method in ("decision_function", "predict_proba")):
            raise ProtodynError("the estimator gives no scores: it needs decision_function or predict_proba")
        with refusing():
            if members.multilabel:
                X, Y = indexable(X, members.indicator.toarray().astype(int))
                self.thresholds_: Array | None = self._tuned(X, Y, members.indicator)
                self.estimator_ = _fitted(self.estimator, X, Y)
                self._known = known_scores(Y)
            else:
                self.thresholds_ = None
                self.estimator_ = clone(self.estimator).fit(X, members.classes[members.indicator.indices])
        self.classes_ = members.classes
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def _tuned(self, X: Any, Y: Array, indicator: Matrix) -> Array:
        splits = (
            folds(indicator, int(self.cv))
            if isinstance(self.cv, int | np.integer)
            else check_cv(self.cv).split(X, Y)
        )
        scores, truth = [], []
        for train, held_out in splits:
            model = _fitted(self.estimator, _safe_indexing(X, train), Y[train])
            scores.append(_scores(model, _safe_indexing(X, held_out)) + known_scores(Y[train]))
            truth.append(Y[held_out])
        return best_thresholds(np.vstack(scores), np.vstack(truth))

    def decision_function(self, X: Any) -> Array:
        """Each score less its threshold; for single labels, the estimator's own scores."""
        check_is_fitted(self)
        with refusing():
            scores = _scores(self.estimator_, X)
        if self.thresholds_ is not None:
            return np.asarray(scores + self._known - self.thresholds_)
        return scores[:, 1] - scores[:, 0] if scores.shape[1:] == (2,) else scores

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        if self.thresholds_ is not None:
            return (self.decision_function(X) > 0).astype(int)
        with refusing():
            return np.asarray(self.estimator_.predict(X))

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        return tags


def _for_several_labels(estimator: Any) -> Any:
    if isinstance(estimator, Pipeline):  # only the last step is repeated for each class
        name, last = estimator.steps[-1]
        return estimator.set_params(**{name: _for_several_labels(last)})
    tags = get_tags(estimator).classifier_tags
    return estimator if tags is not None and tags.multi_label else OneVsRestClassifier(estimator)


def _fitted(estimator: Any, X: Any, Y: Array) -> Any:
    with warnings.catch_warnings():
        # A rare class may be missing from a fold, which known_scores deals with.
        warnings.filterwarnings("ignore", "Label .* is present in all training examples")
        return _for_several_labels(clone(estimator)).fit(X, Y)


def _scores(model: Any, X: Any) -> Array:
    scores = model.decision_function(X) if hasattr(model, "decision_function") else model.predict_proba(X)
    if isinstance(scores, list):  # forests and neighbours give a table for each class
        return np.column_stack([table[:, -1] for table in scores])
    return np.asarray(scores, dtype=float)


def known_scores(Y: Array) -> Array:
    """To add to the scores: -inf for a class that no training document has, +inf for one that all have."""
    return np.select([~Y.any(axis=0), Y.all(axis=0)], [-np.inf, np.inf], 0.0)


def folds(indicator: Matrix, count: int, seed: int = 0) -> Iterator[tuple[Array, Array]]:
    """Training and held-out rows. Documents are dealt out by their rarest class, which spreads it evenly.

    scikit-learn's stratified splitters refuse several labels a document, and small classes.
    """
    n, p = indicator.shape
    count = min(whole_number("the number of folds", count, least=2), n)
    rarity = np.empty(p)
    rarity[np.argsort(-indicator.sum(axis=0), kind="stable")] = np.arange(1, p + 1)
    rarest = indicator.multiply(rarity).max(axis=1).toarray().ravel()
    fold = np.empty(n, dtype=int)
    fold[np.lexsort((np.random.default_rng(seed).random(n), rarest))] = np.arange(n) % count
    for k in range(count):
        yield np.flatnonzero(fold != k), np.flatnonzero(fold == k)


def best_thresholds(scores: Array, truth: Array) -> Array:
    """The thresholds of the greatest micro-F1 = 2 hits / (members + marked), over all classes together.

    F1 exceeds F wherever hits - marked F / 2 exceeds members F / 2, and that is a sum over classes. So each
    class picks its best cut for the present F, F is updated, and a few rounds end at the exact optimum
    (Dinkelbach's method). One threshold for all classes is the start, and is kept where it does as well.
    """
    members = max(1, truth.sum())
    pooled = _Cuts.of(scores.ravel(), truth.ravel())
    f1 = 2 * pooled.hits / (members + pooled.marked)
    shared, F, previous = pooled.threshold(int(f1.argmax()), preferred=0.0), f1.max(), -1.0
    classes = [_Cuts.of(*column) for column in zip(scores.T, truth.T, strict=True)]
    while previous < F:
        chosen = [(cuts, int(np.argmax(cuts.hits - cuts.marked * F / 2))) for cuts in classes]
        hits, marked = np.sum([(cuts.hits[k], cuts.marked[k]) for cuts, k in chosen], axis=0)
        previous, F = F, 2 * hits / (members + marked)
    return np.array([cuts.threshold(k, preferred=shared) for cuts, k in chosen])


@dataclass(frozen=True)
class _Cuts:
    """The places worth cutting a ranking: above every finite score, and just below each member's."""

    above: Array  # the scores on either side of each cut
    below: Array
    hits: Array  # members above the cut
    marked: Array  # documents above the cut

    @classmethod
    def of(cls, scores: Array, truth: Array) -> Self:
        ranked, members = np.sort(scores), np.sort(scores[truth > 0])
        above = np.append(np.inf, np.unique(members[np.isfinite(members)])[::-1])
        lower = np.searchsorted(ranked, above)
        below = np.append(-np.inf, ranked)[lower]
        return cls(above, below, len(members) - np.searchsorted(members, above), len(ranked) - lower)

    def threshold(self, k: int, preferred: float) -> float:
        below, above = self.below[k], self.above[k]
        if below <= preferred < above:
            return preferred
        if above == np.inf:
            return float(below)
        return float(min(below / 2 + above / 2 if below > -np.inf else above, np.nextafter(above, -np.inf)))
