"""From corpora to results: the task that they pose, and every reduction against every classifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from protodyn import ProtodynError
from protodyn.numerics.parallel import cores, in_processes
from protodyn.reduction.experiment import Outcome, Task, Trial, decide, trials
from protodyn.reduction.inputs import Array
from protodyn.reduction.matrices import LARGEST_SQUARE
from protodyn.reduction.terms import count_terms
from protodyn.text_corpus import Corpus, refuse_lookalikes


def indicator(corpus: Corpus, classes: list[str]) -> Array:
    column = {name: j for j, name in enumerate(classes)}
    Y = np.zeros((len(corpus.labels), len(classes)), dtype=bool)
    for row, labels in zip(Y, corpus.labels, strict=True):
        row[[column[label] for label in labels]] = True
    return Y


def make_task(train: Corpus, new: Corpus | None, language: str = "english") -> Task:
    """Count the terms of both corpora at once; a term that training lacks is dropped before any fitting."""
    stemmer = {"english": "porter", "none": None}.get(language, language)
    texts = train.texts + (new.texts if new else [])
    counts, _ = count_terms(texts, "english" if language == "english" else None, stemmer)
    n = len(train.texts)
    return Task(counts[:n], indicator(train, train.classes), counts[n:] if new else counts, train.multilabel)


def without_known_terms(task: Task) -> int:
    """How many of the new documents share no term with the training set."""
    return int(np.count_nonzero(task.new @ task.train.getnnz(axis=0).astype(float) == 0))


@dataclass(frozen=True)
class Comparison:
    """The true classes of the documents scored, and what each reduction's classifiers made of them."""

    classes: list[str]
    truth: Array
    multilabel: bool
    outcomes: dict[str, Outcome]

    def score(self, reduction: str, classifier: str, name: str | None = None) -> float:
        """Percent micro-F1, which for single labels is accuracy; for one class, its F1 or its accuracy."""
        columns = slice(None) if name is None else self.classes.index(name)
        truth, marked = self.truth[:, columns], self.outcomes[reduction].marks[classifier][:, columns]
        total = (truth.sum() + marked.sum()) / 2 if self.multilabel else truth.sum()
        return float(100 * (truth & marked).sum() / total)


def compare(
    train: Corpus,
    test: Corpus | None,
    task: Task,
    reductions: Mapping[str, Any],
    classifiers: Mapping[str, Any],
    folds: int = 5,
    seed: int = 0,
    jobs: int | None = 1,
) -> Comparison:
    """Score on the test corpus or, without one, on each training document while its fold is held out."""
    classes = train.classes + sorted(set((test or train).classes) - set(train.classes))
    refuse_lookalikes(classes, "training and test")
    truth = indicator(test or train, classes)
    held = [np.arange(len(truth))] if test else task.folds(folds, seed)
    parts = [task] if test else [task.holding_out(rows) for rows in held]
    plans = {
        name: [trials(part, reduction, classifiers, folds, seed) for part in parts]
        for name, reduction in reductions.items()
    }
    where = "" if test else ", in a fold of cross-validation"
    work = [(name + where, trial) for name in plans for plan in plans[name] for trial in plan]
    order, unseen = np.argsort(np.concatenate(held)), ((0, 0), (0, len(classes) - len(train.classes)))
    outcomes = {}
    with in_processes(_run, work, jobs or _jobs(task, len(work)), "comparing") as done:
        for name in reductions:
            pieces = [decide(plan, islice(done, len(plan))) for plan in plans[name]]
            marks = {c: np.pad(np.vstack([x.marks[c] for x in pieces])[order], unseen) for c in classifiers}
            outcomes[name] = Outcome.joined(pieces, marks)
    return Comparison(classes, truth, train.multilabel or (test or train).multilabel, outcomes)


def _jobs(task: Task, fits: int) -> int:
    """One process for a small study, since starting more takes a second; else what cores and memory allow."""
    n, p = task.labels.shape
    return 1 if n * p * fits < 500_000 else max(1, min(fits, cores(), (LARGEST_SQUARE // n) ** 2))


def _run(named: tuple[str, Trial]) -> Outcome:
    name, trial = named
    try:
        return trial.run()
    except ProtodynError as error:
        raise ProtodynError(f"{name}: {error}") from error
