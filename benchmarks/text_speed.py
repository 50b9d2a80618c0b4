"""Time and memory of the text estimators beside scikit-learn's, on one thread.

    python benchmarks/text_speed.py FOLDER

Time is the best of up to seven runs. Memory is the peak that tracemalloc sees in one more run.
The commands run last, with their defaults, so a long comparison takes a process for each core.
"""

import os
import subprocess
import sys
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import Stemmer
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.preprocessing import normalize
from sklearn.svm import SVC
from text_accuracy import corpora, corpus_folder
from threadpoolctl import threadpool_limits

from protodyn.reduction import LDAGSVD, LSI, CentroidClassifier, NeighborsClassifier, TermWeights
from protodyn.reduction.svm import SupportVectors
from protodyn.text_study import indicator
from protodyn.text_tables import markdown

Job = Callable[[], object]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def seconds(job: Job) -> float:
    times: list[float] = []
    while len(times) < 7 and sum(times) < 2:
        start = perf_counter()
        job()
        times.append(perf_counter() - start)
    return min(times)


def megabytes(job: Job) -> float:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def stemmed_tfidf(texts: list[str]) -> object:
    """scikit-learn's vectorizer doing the same work, with the same stemmer and a cache of its own."""
    words = TfidfVectorizer(stop_words="english", token_pattern="[a-z]{2,}").build_analyzer()
    stem = cache(Stemmer.Stemmer("porter", 0).stemWord)
    return TfidfVectorizer(analyzer=lambda text: map(stem, words(text))).fit_transform(texts)


def pairs(folder: Path, name: str) -> Iterator[tuple[str, Job, str, Job]]:
    train, test = corpora(folder, name)
    weights = TermWeights()
    X, new = weights.fit_transform(train.texts), weights.transform(test.texts)
    y = np.array([labels[0] for labels in train.labels])  # the peers take one label a document
    if name == "ohsumed5":
        yield "LDAGSVD", lambda: LDAGSVD().fit(X, y), "LDA, dense", lambda: _dense_lda(X, y)
        yield "LDAGSVD(ridge=0)", lambda: LDAGSVD(0).fit(X, y), "LDA, dense", lambda: _dense_lda(X, y)
        yield (
            "RBF SVM, fit and predict",
            lambda: SupportVectors("rbf").fit(X, y).predict(new),
            "OneVsRestClassifier(SVC)",
            lambda: OneVsRestClassifier(SVC(gamma=1)).fit(X, y).predict(new),
        )
    yield (
        "CentroidClassifier",
        lambda: CentroidClassifier().fit(X, y),
        "NearestCentroid",
        lambda: NearestCentroid().fit(X, y),
    )
    yield (
        "TermWeights",
        lambda: TermWeights().fit_transform(train.texts),
        "TfidfVectorizer, stemmed",
        lambda: stemmed_tfidf(train.texts),
    )
    yield (
        "LSI(100)",
        lambda: LSI(100).fit(X),
        "TruncatedSVD, ARPACK",
        lambda: TruncatedSVD(100, algorithm="arpack").fit(X),
    )
    yield (
        "NeighborsClassifier, fit and predict",
        lambda: NeighborsClassifier(30).fit(X, y).predict(new),
        "KNeighborsClassifier",
        lambda: KNeighborsClassifier(30, metric="cosine").fit(X, y).predict(new),
    )


def _dense_lda(X: sparse.csr_matrix, y: np.ndarray) -> object:
    return LinearDiscriminantAnalysis().fit(X.toarray(), y)


def side_by_side(folder: Path) -> str:
    rows, peers = [], {}
    for corpus in "ohsumed5", "reuters":
        for name, ours, peer, theirs in pairs(folder, corpus):
            if (corpus, peer) not in peers:
                peers[corpus, peer] = seconds(theirs), megabytes(theirs)
            (time, memory), (their_time, their_memory) = (seconds(ours), megabytes(ours)), peers[corpus, peer]
            figures = [f"{time:.3g}", f"{memory:.1f}", peer, f"{their_time:.3g}", f"{their_memory:.1f}"]
            rows.append([f"{name}, {corpus}", *figures, f"{their_time / time:.1f}x"])
    return markdown(["fit", "s", "MB", "scikit-learn", "s", "MB", "speed"], rows)


def enlarged(X: sparse.csr_matrix, times: int) -> sparse.csr_matrix:
    """Copies that are new documents: each has its weights scaled at random, and rare terms of its own."""
    rng, entries, m = np.random.default_rng(0), X.tocoo(), X.shape[1]
    rare = X.getnnz(axis=0)[entries.col] <= 2
    copies = [
        sparse.csr_matrix(
            (entries.data * rng.gamma(2, size=X.nnz), (entries.row, entries.col + rare * m * k)),
            shape=(X.shape[0], m * times),
        )
        for k in range(times)
    ]
    larger = normalize(sparse.vstack(copies))
    return larger[:, np.unique(larger.indices)]


def growth(folder: Path) -> str:
    train, _ = corpora(folder, "reuters")
    X, Y = TermWeights().fit_transform(train.texts), indicator(train, train.classes)

    def row(name: str, ridge: float | str, X: sparse.csr_matrix, Y: np.ndarray) -> list[str]:
        time, memory = (measure(lambda: LDAGSVD(ridge).fit(X, Y)) for measure in (seconds, megabytes))
        return [name, f"{X.shape[0]:,}", f"{X.shape[1]:,}", f"{time:.3g}", f"{memory:.0f}"]

    rows = [
        row("reuters", "auto", X, Y),
        row("ten times reuters", "auto", enlarged(X, 10), np.tile(Y, (10, 1))),
        row("reuters, ridge=0", 0, X, Y),
    ]
    return markdown(["LDAGSVD, 90 classes", "documents", "terms", "s", "MB"], rows)


def commands(folder: Path) -> str:
    program = "from protodyn.commands import main; main()"
    rows = []
    with TemporaryDirectory() as scratch:
        for command in "reduce", "classify", "compare":
            rows.append([f"protodyn text {command}"])
            for corpus in "ohsumed5", "reuters":
                files = [f"--{part}={folder / f'{corpus}-{part}.jsonl.gz'}" for part in ("train", "test")]
                line = [sys.executable, "-c", program, "text", command, *files, f"--out={scratch}/out.csv"]
                run = partial(
                    subprocess.run, line, check=True, capture_output=True, env=os.environ | ONE_THREAD
                )
                rows[-1].append(f"{seconds(run):.3g}")
    return markdown(["whole command, s", "ohsumed5", "reuters"], rows)


if __name__ == "__main__":
    folder = corpus_folder(__doc__)
    warnings.filterwarnings("ignore", module="sklearn")  # its LDA and NearestCentroid warn of constant terms
    with threadpool_limits(1):
        print("\n\n".join(measure(folder) for measure in (side_by_side, growth, commands)))
