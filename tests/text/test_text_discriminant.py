"""LDAGSVD against the paper's Algorithm 3, written out densely."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from scipy.spatial.distance import pdist

from protodyn import ProtodynError
from protodyn.reduction import LDAGSVD


def scatter_factors(X, Y):
    """Hb and Hw of Eqs. 7 and 6, with a document repeated once for each of its labels."""
    rows, classes = np.nonzero(Y)
    A = X[rows].T
    centroids = np.column_stack([A[:, classes == i].mean(axis=1) for i in range(Y.shape[1])])
    Hb = (centroids - A.mean(axis=1, keepdims=True)) * np.sqrt(Y.sum(axis=0))
    return Hb, A - centroids[:, classes]


def algorithm_3(X, Y):
    p = Y.shape[1]
    Hb, Hw = scatter_factors(X, Y)  # step 1
    H = np.hstack([Hb, Hw]).T
    P, R, Qt = linalg.svd(H, full_matrices=False)  # step 2; an SVD is a complete orthogonal decomposition
    t = np.linalg.matrix_rank(H, rtol=1e-11)  # step 3
    _, alpha, Wt = linalg.svd(P[:p, :t])  # step 4
    G = (Qt[:t].T @ (Wt.T / R[:t, None]))[:, : p - 1]  # step 5
    return G, alpha[: p - 1]


def documents(n, m, p=4, density=0.3, seed=0):
    rng = np.random.default_rng(seed)
    Y = np.eye(p, dtype=int)[np.arange(n) % p]
    X = rng.random((n, m)) * (rng.random((n, m)) < density * (1 + Y @ rng.random((p, m))))
    return X, Y


def several_labels(n, m, **options):
    X, Y = documents(n, m, **options)
    Y |= np.random.default_rng(1).random(Y.shape) < 0.2
    Y[-1] = 0
    return X, Y


def low_rank(n, m):
    X, Y = documents(n, 9)
    return X @ np.random.default_rng(2).normal(size=(9, m)), Y


def conflicting_duplicates():
    X, Y = documents(30, 80)
    X[20:27], X[27] = X[:7], 0
    Y[20:23] = Y[1:4]
    return X, Y


def class_of_one():
    X, Y = documents(21, 50)
    Y = np.column_stack([Y, np.zeros(21, int)])
    Y[0] = [0, 0, 0, 0, 1]
    return X, Y


def uneven_columns():
    X, Y = documents(60, 8, density=0.6)
    return np.column_stack([X * np.logspace(-2, 2, 8), np.full(60, 0.3), np.zeros(60)]), Y


CASES = {
    "wide": documents(24, 90),
    "tall": documents(90, 12),
    "square": documents(30, 30),
    "wide, low rank": low_rank(24, 90),
    "tall, low rank": low_rank(90, 24),
    "duplicates": conflicting_duplicates(),
    "class of one": class_of_one(),
    "uneven columns": uneven_columns(),
    "wide, several labels": several_labels(24, 90),
    "tall, several labels": several_labels(90, 12),
}
# Large enough for conjugate gradients, over the documents and over the terms.
ITERATED = {
    "very wide": several_labels(310, 1100, density=0.03),
    "many lone terms": documents(320, 900, density=0.003),
    "tall": several_labels(700, 310, p=12, density=0.03),
    "more classes than a block": documents(420, 320, p=140, density=0.03),
    "low rank": low_rank(320, 330),
}
LAYOUTS = pytest.mark.parametrize("layout", [np.array, sparse.csr_array])


def assert_same_up_to_rotation(G, expected, tolerance):
    assert G.shape == expected.shape
    square = expected @ expected.T
    assert_allclose(G @ G.T, square, rtol=0, atol=tolerance * abs(square).max())


def labels(Y):
    return Y.argmax(axis=1) if (Y.sum(axis=1) == 1).all() else Y


@LAYOUTS
@pytest.mark.parametrize("case", CASES)
def test_ridge_zero_is_algorithm_3(case, layout):
    X, Y = CASES[case]
    G, alpha = algorithm_3(X, Y)
    lda = LDAGSVD(ridge=0).fit(layout(X), labels(Y))
    assert_same_up_to_rotation(lda.components_.T, G, 1e-10)
    assert_allclose(lda.separations_, alpha**2, atol=1e-10)
    assert_allclose(lda.transform(layout(X)), X @ lda.components_.T, atol=1e-12)


@LAYOUTS
@pytest.mark.parametrize(("X", "Y"), [*CASES.values(), *ITERATED.values()], ids=[*CASES, *ITERATED])
def test_ridge_solves_the_generalized_eigenproblem(X, Y, layout):
    Hb, Hw = scatter_factors(X, Y)
    m, p = Hb.shape
    total = Hb @ Hb.T + Hw @ Hw.T + 0.7 * np.eye(m)
    squares, expected = linalg.eigh(Hb @ Hb.T, total, subset_by_index=(m - p + 1, m - 1))
    G = LDAGSVD(ridge=0.7).fit(layout(X), labels(Y)).components_.T
    assert_same_up_to_rotation(G, expected, 1e-7)
    assert_allclose(G.T @ total @ G, np.eye(p - 1), atol=1e-7)
    assert_allclose(G.T @ Hb @ Hb.T @ G, np.diag(squares[::-1]), atol=1e-7)


@pytest.mark.parametrize("ridge", [1e-9, 1e-12, 1e-20])
@pytest.mark.parametrize("case", ["duplicates", "tall, low rank"])
def test_a_vanishing_ridge_tends_to_algorithm_3(case, ridge):
    X, Y = CASES[case]
    G = LDAGSVD(ridge).fit(sparse.csr_array(X), labels(Y)).components_.T
    assert_same_up_to_rotation(G, algorithm_3(X, Y)[0], 1e-8)


def test_independent_documents_of_a_class_collapse_to_one_point():
    X, Y = CASES["wide"]
    Z = LDAGSVD(ridge=0).fit_transform(X, labels(Y))
    assert max(pdist(Z[members == 1]).max() for members in Y.T) < 1e-12
    # With no scatter within, G' Sb G = I puts two of these classes of 6 at a distance sqrt(1/6 + 1/6).
    assert_allclose(pdist(Z[:4]), np.sqrt(1 / 3))


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_the_default_ridge_scales_with_the_data(scale):
    X, Y = CASES["wide"]
    lda = LDAGSVD().fit(X * scale, Y)
    assert lda.ridge_ == pytest.approx(X.var(axis=0).sum() * scale**2)
    assert_allclose(lda.transform(X * scale), LDAGSVD().fit_transform(X, Y), atol=1e-10)


def test_a_far_origin_costs_no_digits():
    X, Y = CASES["tall"]
    assert_same_up_to_rotation(LDAGSVD(0).fit(X + 1e6, Y).components_.T, algorithm_3(X, Y)[0], 1e-8)


@pytest.mark.parametrize("ridge", [0, "auto"])
@pytest.mark.parametrize("shape", [(20, 50), (320, 400)])
def test_classes_with_one_centroid_lose_a_direction(shape, ridge):
    X, Y = documents(*shape)
    X[3::4] = X[2::4]
    assert LDAGSVD(ridge).fit(sparse.csr_array(X), Y).components_.shape == (2, shape[1])


@LAYOUTS
def test_identical_centroids_are_refused(layout):
    with pytest.raises(ProtodynError, match="same centroid"):
        LDAGSVD().fit(layout(np.tile(np.random.default_rng(0).random((3, 5)), (2, 1))), [0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize("ridge", [-1, np.nan, np.inf, "none", None])
def test_a_meaningless_ridge_is_refused(ridge):
    with pytest.raises(ProtodynError, match="ridge must be"):
        LDAGSVD(ridge).fit(*CASES["wide"])


def test_a_large_corpus_needs_no_square_matrix_and_ridge_zero_says_that_it_would():
    rng = np.random.default_rng(0)
    places = rng.integers(25_000, size=75_000), rng.integers(30_000, size=75_000)
    X = sparse.csr_array((rng.random(75_000), places), shape=(25_000, 30_000))
    y = np.arange(25_000) % 3
    tracemalloc.start()
    LDAGSVD().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    with pytest.raises(ProtodynError, match=r"25,000 x 25,000.*ridge='auto'"):
        LDAGSVD(ridge=0).fit(X, y)
