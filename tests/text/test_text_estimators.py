"""The reductions and classifiers against their definitions, and against scikit-learn's conventions."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from protodyn import ProtodynError
from protodyn.reduction import (
    LDAGSVD,
    LSI,
    Centroid,
    CentroidClassifier,
    NeighborsClassifier,
    OrthogonalCentroid,
    TermWeights,
    ThresholdClassifier,
)
from protodyn.reduction.svm import SupportVectors

SUPERVISED = [
    Centroid(),
    OrthogonalCentroid(),
    LDAGSVD(),
    CentroidClassifier(),
    CentroidClassifier("euclidean"),
    NeighborsClassifier(),
    NeighborsClassifier(metric="euclidean"),
    ThresholdClassifier(CentroidClassifier()),
]
LAYOUTS = pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
METRICS = pytest.mark.parametrize("metric", ["cosine", "euclidean"])

rng = np.random.default_rng(0)
y = np.arange(60) % 4
X = rng.random((60, 40)) * (rng.random((60, 40)) < 0.3 + 0.4 * rng.random((4, 40))[y])
NEW = rng.random((50, 40)) * (rng.random((50, 40)) < 0.5)
Y = np.eye(4, dtype=int)[y] | (rng.random((60, 4)) < 0.2)
CENTROIDS = np.array([X[y == i].mean(axis=0) for i in range(4)])


@parametrize_with_checks([*SUPERVISED, TermWeights(), LSI(), LDAGSVD(0), ThresholdClassifier(LinearSVC())])
def test_scikit_learns_estimator_checks_pass(estimator, check):
    check(estimator)


@LAYOUTS
@pytest.mark.parametrize(("n", "m", "k"), [(20, 50, 5), (50, 20, 20), (210, 300, 6), (300, 210, 6)])
def test_lsi_projects_on_the_leading_right_singular_vectors(n, m, k, layout):
    A = np.random.default_rng(1).random((n, m)) ** 8
    _, values, Vt = np.linalg.svd(A, full_matrices=False)
    lsi = LSI(k).fit(layout(A))
    assert_allclose(lsi.singular_values_, values[:k])
    assert_allclose(abs(lsi.transform(layout(A))), abs(A @ Vt[:k].T), atol=1e-7)


@pytest.mark.parametrize("scale", [1, 1e-12])
def test_lsi_finds_each_copy_of_a_repeated_singular_value_at_any_scale(scale):
    duplicates = [np.ones((9, 4))] * 12
    A = scale * sparse.block_diag([sparse.random(600, 900, 0.02, random_state=0), *duplicates], "csr")
    expected = np.linalg.svd(A.toarray(), compute_uv=False)[:15]
    lsi = LSI(15).fit(A)
    assert_allclose(lsi.singular_values_, expected)
    assert_allclose(lsi.components_ @ lsi.components_.T, np.eye(15), atol=1e-8)


def test_lsi_coordinates_beyond_the_rank_are_zero_and_beyond_the_shape_refused():
    assert_array_equal(LSI(5).fit(X[[0, 1, 2] * 3]).transform(NEW).any(axis=0), [1, 1, 1, 0, 0])
    with pytest.raises(ProtodynError, match="at most 40 dimensions"):
        LSI(41).fit(X)


@LAYOUTS
def test_centroid_gives_least_squares_coefficients_and_maps_centroids_to_unit_vectors(layout):
    reduction = Centroid().fit(layout(X), y)
    assert_allclose(reduction.transform(layout(NEW)), np.linalg.lstsq(CENTROIDS.T, NEW.T)[0].T, atol=1e-12)
    assert_allclose(reduction.transform(CENTROIDS), np.eye(4), atol=1e-12)


def test_a_document_counts_in_the_centroid_of_each_of_its_labels():
    centroids = np.array([X[members == 1].mean(axis=0) for members in Y.T])
    assert_allclose(Centroid().fit(X, sparse.csr_array(Y)).transform(centroids), np.eye(4), atol=1e-12)


def test_orthogonal_centroid_is_gram_schmidt_on_the_centroids():
    R = np.linalg.cholesky(CENTROIDS @ CENTROIDS.T)
    assert_allclose(OrthogonalCentroid().fit(X, y).components_, np.linalg.solve(R, CENTROIDS), atol=1e-12)


@METRICS
@pytest.mark.parametrize("labels", [y, Y], ids=["one label", "several"])
def test_orthogonal_centroid_keeps_the_centroid_classifiers_decisions(labels, metric):
    full = CentroidClassifier(metric).fit(X, labels)
    reduced = make_pipeline(OrthogonalCentroid(), CentroidClassifier(metric)).fit(X, labels)
    assert_array_equal(reduced.predict(NEW), full.predict(NEW))


def test_dependent_centroids_give_the_shortest_coefficients_and_a_smaller_basis():
    C = np.vstack([CENTROIDS[:2], CENTROIDS[0] + CENTROIDS[1], CENTROIDS[2]])
    assert_allclose(Centroid().fit(C, list("abcd")).transform(NEW), NEW @ np.linalg.pinv(C), atol=1e-12)
    Z = OrthogonalCentroid().fit_transform(C, list("abcd"))
    assert Z.shape == (4, 3)
    assert_allclose(Z @ Z.T, C @ C.T)


@LAYOUTS
@METRICS
def test_the_centroid_classifier_picks_the_nearest_centroid(metric, layout):
    distances = cdist(NEW, CENTROIDS, metric)
    fitted = CentroidClassifier(metric).fit(layout(X), np.array(list("abcd"))[y])
    assert_allclose(fitted.decision_function(layout(NEW)), (metric == "cosine") - distances)
    assert list(fitted.predict(layout(NEW))) == ["abcd"[i] for i in distances.argmin(axis=1)]


@METRICS
def test_a_class_without_documents_is_never_the_nearest(metric):
    fitted = CentroidClassifier(metric).fit(X, np.column_stack([np.zeros(60, int), Y]))
    assert not fitted.predict(np.vstack([-NEW, np.zeros(40)]))[:, 0].any()


@LAYOUTS
@METRICS
def test_neighbours_vote_as_in_scikit_learn_where_no_vote_can_tie(metric, layout):
    expected = KNeighborsClassifier(7, metric=metric).fit(X, y % 2).predict(NEW)
    assert_array_equal(NeighborsClassifier(7, metric).fit(layout(X), y % 2).predict(layout(NEW)), expected)


@pytest.mark.parametrize(("n", "k"), [(60, 5), (60, 60), (1013, 1), (20_011, 30)])
def test_neighbours_score_several_labels_by_equation_11(n, k):
    rng = np.random.default_rng(n)
    train, labels = rng.normal(size=(n, 40)), rng.integers(2, size=(n, 4))
    train[-1] = NEW[0]
    similarity = 1 - cdist(NEW, train, "cosine")
    expected = [sum(row[i] * (2 * labels[i] - 1) for i in np.argsort(-row)[:k]) for row in similarity]
    assert_allclose(NeighborsClassifier(k).fit(train, labels).decision_function(NEW), expected, atol=1e-12)


@LAYOUTS
def test_euclidean_neighbours_weigh_one_over_one_plus_their_distance(layout):
    similarity = 1 / (1 + cdist(NEW, X))
    expected = [sum(row[i] * (2 * Y[i] - 1) for i in np.argsort(-row)[:5]) for row in similarity]
    fitted = NeighborsClassifier(5, "euclidean").fit(layout(X), Y)
    assert_allclose(fitted.decision_function(NEW), expected, atol=1e-12)


@METRICS
@pytest.mark.parametrize("terms", [5, 40])
def test_a_sparse_matrix_that_repeats_its_entries_stands_for_their_sum(metric, terms):
    new = NEW[:, :terms] + 0.1
    once = sparse.csr_array(new)
    halves = sparse.csr_array((once.data.repeat(2) / 2, once.indices.repeat(2), 2 * once.indptr), once.shape)
    fitted = NeighborsClassifier(3, metric).fit(X[:, :terms] + 0.1, Y)
    assert_allclose(fitted.decision_function(halves), fitted.decision_function(new))
    assert halves.nnz == 2 * once.nnz


def test_unrelated_neighbours_have_no_vote_and_ties_go_to_the_nearer_then_the_larger_class():
    train = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1], [0, 0, 1]]
    fitted = NeighborsClassifier(5).fit(train, list("abccc"))
    assert list(fitted.predict([[1, 0, 0], [1, 2, 0], [0, 0, 0]])) == ["a", "b", "c"]


@LAYOUTS
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (SupportVectors("linear", C=2), LinearSVC(C=2, random_state=0)),
        (SupportVectors("poly", degree=3), SVC(kernel="poly", degree=3, gamma=1, coef0=1, tol=1e-6)),
        (SupportVectors("rbf", C=3, gamma=0.5), SVC(C=3, gamma=0.5, tol=1e-6)),
    ],
)
def test_a_shared_kernel_matrix_scores_as_one_svm_a_class_does(ours, theirs, layout):
    expected = OneVsRestClassifier(theirs).fit(X, Y).decision_function(NEW)
    assert_allclose(clone(ours).fit(layout(X), Y).decision_function(layout(NEW)), expected, atol=5e-3)


@LAYOUTS
def test_a_linear_svm_that_skips_far_documents_scores_as_one_that_reads_them_all(layout):
    rng = np.random.default_rng(3)
    stretched = rng.normal(size=(6000, 4)) @ rng.normal(size=(4, 4))
    labels = stretched[:, :3] + 0.3 * rng.normal(size=(6000, 3)) > stretched.std(axis=0)[:3] * [2.6, 2, 0]
    expected = OneVsRestClassifier(LinearSVC(tol=1e-9)).fit(stretched, labels).decision_function(stretched)
    fitted = SupportVectors().fit(layout(stretched), labels)
    assert_allclose(fitted.decision_function(stretched), expected, atol=5e-3)


def test_an_svm_that_does_not_converge_is_stopped_and_says_what_to_change():
    overlapping = 30 * np.random.default_rng(0).normal(size=(20, 1))
    with pytest.raises(ProtodynError, match="does not converge; choose a lower degree"):
        SupportVectors("poly", C=1e6, degree=4).fit(overlapping, np.arange(20) % 2)


@pytest.mark.parametrize("estimator", [*SUPERVISED, TermWeights(), LSI(3)], ids=str)
def test_the_document_matrix_is_never_made_dense(estimator):
    rng, n, m = np.random.default_rng(2), 400, 40_000
    columns = (m * rng.random(10 * n) ** 3).astype(np.int32)
    A = sparse.csr_matrix((np.ones(10 * n), columns, np.arange(0, 10 * n + 1, 10)), shape=(n, m))
    before = A.copy()
    tracemalloc.start()
    fitted = clone(estimator).fit(A, np.arange(n) % 3)
    (fitted.predict if is_classifier(fitted) else fitted.transform)(A)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * m / 10
    assert (before != A).nnz == 0


@pytest.mark.parametrize("estimator", SUPERVISED, ids=str)
@pytest.mark.parametrize(
    ("rows", "labels", "cause"),
    [
        (X[:4], ["a"] * 4, "1 class"),
        (X[:4], ["a", "b", np.nan, "a"], r"y\[2\] is NaN"),
        (X[:4], ["a", None, "b", "a"], r"y\[1\] is NaN or None"),
        (X[:4], pd.Series(["a", None, "b", "a"], dtype="string"), "missing label"),
        (X[:4], np.array([0, 1, np.nan, 0]), "NaN"),
        (X[:4], [0.5, 0.25, 1.5, 0.5], "continuous"),
        (X[:4], [["a"], ["a", "b"], ["b"], []], "MultiLabelBinarizer"),
        (X[:2], [["a", "b"], ["a", "c"]], "MultiLabelBinarizer"),
        (X[:4], [0, 1, 0], "4 documents, but labels for 3"),
        (X[:4] * np.nan, [0, 1, 0, 1], "NaN"),
    ],
)
def test_bad_training_data_is_refused_with_its_cause(estimator, rows, labels, cause):
    with pytest.raises(ProtodynError, match=cause):
        clone(estimator).fit(rows, labels)


@pytest.mark.parametrize("estimator", SUPERVISED, ids=str)
def test_empty_documents_conflicting_duplicates_and_a_class_of_one_are_accepted(estimator):
    A = sparse.csr_array(np.vstack([X, np.zeros(40), X[0], NEW[0]]))
    fitted = clone(estimator).fit(A, [*y, 0, 1, 4])
    assert np.isfinite((fitted.decision_function if is_classifier(fitted) else fitted.transform)(A)).all()


def test_a_grid_search_over_a_pipeline_from_text_labels_new_texts():
    texts = ["apple pear fruit", "goal match fruit", "stock bond fruit"] * 6
    pipeline = make_pipeline(TermWeights(), LSI(), LDAGSVD(), CentroidClassifier())
    search = GridSearchCV(pipeline, {"lsi__n_components": [2, 3], "ldagsvd__ridge": [0, "auto"]}, cv=3)
    search.fit(texts, ["food", "sport", "money"] * 6)
    assert search.best_score_ == 1
    assert list(search.predict(["bonds", "apples", "goals"])) == ["money", "food", "sport"]
