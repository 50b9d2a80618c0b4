"""The paper's tables on OHSUMED and Reuters-21578, each figure beside its target.

    python benchmarks/text_accuracy.py FOLDER

FOLDER holds {ohsumed5,reuters}-{train,test}.jsonl.gz. The exit status is 1 if a figure falls short.
"""

import argparse
import sys
from pathlib import Path

from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC

from protodyn.reduction import LDAGSVD, OrthogonalCentroid, TermWeights, ThresholdClassifier
from protodyn.text_corpus import Corpus, read_corpus
from protodyn.text_methods import CLASSIFIERS, REDUCTIONS, methods
from protodyn.text_study import compare, indicator, make_task
from protodyn.text_tables import markdown

# Figures of a separate implementation on the same files. Each must be met to within a point, or bettered.
TARGETS = {
    "ohsumed5": (
        "centroid-l2,centroid-cosine,knn-cosine:30,svm-linear,svm-rbf:1",
        {
            "full": (81.5, 83.8, 81.3, 85.7, 85.4),
            "lsi:100": (78.7, 80.6, 80.6, 82.6, 83.5),
            "centroid": (83.4, 83.4, 84.5, 84.3, 84.2),
            "orthogonal-centroid": (81.5, 83.8, 84.6, 83.9, 83.6),
            "lda:0": (84.6, 83.4, 83.4, 84.6, 84.6),
            "lda:1": (85.3, 85.2, 85.0, 85.8, 85.7),
        },
    ),
    "reuters": (
        "centroid-cosine,knn-cosine:30,svm-linear",
        {
            "full": (72.9, 81.4, 88.1),
            "centroid": (80.0, 82.6, 86.8),
            "orthogonal-centroid": (82.8, 86.3, 87.7),
            "lda:1": (84.3, 83.3, 86.8),
        },
    ),
}


def corpus_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if not folder.is_dir():
        parser.error(f"there is no folder {folder}; docs/text.md says what it must hold")
    return folder


def corpora(folder: Path, name: str) -> tuple[Corpus, Corpus]:
    return read_corpus(folder / f"{name}-train.jsonl.gz"), read_corpus(folder / f"{name}-test.jsonl.gz")


def beside(found: float, target: float, slack: float) -> str:
    return f"{found:.1f} ({target:.1f})" + " SHORT" * (found < target - slack)


def table(folder: Path, name: str) -> str:
    names, targets = TARGETS[name]
    train, test = corpora(folder, name)
    reductions, classifiers = methods(",".join(targets), REDUCTIONS), methods(names, CLASSIFIERS)
    results = compare(train, test, make_task(train, test), reductions, classifiers)
    rows = [
        [r, *(beside(results.score(r, c), target, 1) for c, target in zip(classifiers, row, strict=True))]
        for r, row in targets.items()
    ]
    return markdown(
        [f"{name}, {'micro-F1' if results.multilabel else 'accuracy'} % (target)", *classifiers], rows
    )


def pipelines(folder: Path) -> str:
    """The two headline figures, by the public estimators with their defaults and scikit-learn's own score."""
    train, test = corpora(folder, "reuters")
    rows = []
    for reduction, target in (OrthogonalCentroid(), 87.0), (LDAGSVD(), 86.0):
        model = ThresholdClassifier(make_pipeline(TermWeights(), reduction, Normalizer(), LinearSVC()))
        found = model.fit(train.texts, indicator(train, train.classes)).predict(test.texts)
        score = 100 * f1_score(indicator(test, train.classes), found, average="micro")
        rows.append([f"{reduction} and LinearSVC()", beside(score, target, 0)])
    return markdown(["reuters, as a Python pipeline", "micro-F1 % (target)"], rows)


if __name__ == "__main__":
    folder = corpus_folder(__doc__)
    report = "\n\n".join([table(folder, "ohsumed5"), table(folder, "reuters"), pipelines(folder)])
    print(report)
    sys.exit("SHORT" in report)
