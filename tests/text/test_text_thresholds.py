"""Thresholds for several labels a document."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import SVC, LinearSVC

from protodyn.reduction import (
    LDAGSVD,
    CentroidClassifier,
    NeighborsClassifier,
    OrthogonalCentroid,
    TermWeights,
    ThresholdClassifier,
)
from protodyn.reduction.experiment import Task, run
from protodyn.reduction.thresholds import best_thresholds, folds

TOPICS = ["wheat corn harvest", "oil barrel pipeline", "bank loan credit", "ship port cargo"]


def corpus(n, seed):
    rng = np.random.default_rng(seed)
    Y = np.eye(4, dtype=int)[np.arange(n) % 4] | (rng.random((n, 4)) < 0.1)
    return [" ".join(TOPICS[j] for j in np.flatnonzero(row)) for row in Y], Y


def noisy_counts(n, seed):
    rng = np.random.default_rng(seed)
    Y = corpus(n, seed)[1]
    return sparse.csr_matrix(rng.poisson(0.5 + np.repeat(Y, 6, axis=1)).astype(float)), Y


@pytest.mark.parametrize("seed", range(25))
def test_no_other_thresholds_have_a_greater_micro_f1(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random((9, 3)) < [0.5, 0.3, 0.1]
    scores = np.round(rng.normal(size=truth.shape) + truth + [0, 2, -1], seed % 2)  # rounding makes ties
    scores[rng.random(truth.shape) < 0.1] = -np.inf

    def f1(thresholds):
        marked = scores > np.array(thresholds)
        return 2 * (marked & truth).sum() / (marked.sum() + truth.sum())

    best = max(map(f1, product(*({-np.inf, *column} for column in scores.T))))
    assert f1(best_thresholds(scores, truth)) == pytest.approx(best)


@pytest.mark.parametrize(
    "steps",
    [
        [CentroidClassifier()],
        [OrthogonalCentroid(), NeighborsClassifier(3)],
        [LDAGSVD(), Normalizer(), LinearSVC()],
        [SVC()],
        [MultinomialNB()],
        [KNeighborsClassifier(3)],
    ],
    ids=str,
)
def test_any_scorer_recovers_several_labels_even_beside_classes_of_one_and_of_none(steps):
    texts, Y = corpus(120, seed=0)
    Y = np.column_stack([Y, np.arange(120) == 0, np.zeros(120)])
    new, truth = corpus(40, seed=1)
    marked = ThresholdClassifier(make_pipeline(TermWeights(), *steps), cv=3).fit(texts, Y).predict(new)
    assert f1_score(truth, marked[:, :4], average="micro") > 0.95
    assert not marked[:, 5].any()


def test_thresholds_come_from_held_out_scores_with_the_reduction_refitted():
    X, Y = noisy_counts(60, seed=0)
    pipeline, scores = make_pipeline(LDAGSVD(), CentroidClassifier()), np.empty(Y.shape)
    for train, held in KFold(3).split(Y):
        scores[held] = pipeline.fit(X[train], Y[train]).decision_function(X[held])
    assert_array_equal(
        ThresholdClassifier(pipeline, KFold(3)).fit(X, Y).thresholds_, best_thresholds(scores, Y)
    )


def test_the_shared_experiment_labels_as_a_threshold_classifier_around_a_pipeline_does():
    (X, Y), (new, _) = noisy_counts(80, seed=1), noisy_counts(60, seed=2)
    pipeline = make_pipeline(TermWeights(), LDAGSVD(), Normalizer(), CentroidClassifier("euclidean"))
    outcome = run(Task(X, Y > 0, new, multilabel=True), LDAGSVD(), {"l2": CentroidClassifier("euclidean")})
    assert_array_equal(outcome.marks["l2"], ThresholdClassifier(pipeline).fit(X, Y).predict(new))


def test_a_grid_search_reaches_inside_and_scores_by_micro_f1():
    model = ThresholdClassifier(make_pipeline(TermWeights(), NeighborsClassifier()), cv=2)
    grid = {"estimator__neighborsclassifier__n_neighbors": [20, 1]}
    search = GridSearchCV(model, grid, scoring="f1_micro", cv=2).fit(*corpus(80, seed=0))
    assert search.cv_results_["mean_test_score"].min() > 0.9


def test_folds_hold_out_each_document_once_and_spread_a_rare_class():
    Y = np.column_stack([np.ones(30), np.arange(30) < 3])
    held = [rows for _, rows in folds(sparse.csr_array(Y), 3)]
    assert sorted(np.concatenate(held)) == list(range(30))
    assert [Y[rows].sum(axis=0).tolist() for rows in held] == [[10, 1]] * 3
