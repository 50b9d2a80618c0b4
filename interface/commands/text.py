"""`protodyn text`: compare, reduce and classify a corpus of labelled documents."""

from collections.abc import Sequence
from functools import wraps
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any

import click

from protodyn import ProtodynError
from protodyn.commands.options import Command
from protodyn.files import PICTURE_SUFFIXES, require_writable
from protodyn.text_corpus import Corpus, Layout, read_corpus
from protodyn.text_methods import CLASSIFIERS, REDUCTIONS, methods, one_method
from protodyn.text_tables import TABLE_SUFFIXES, report, result_rows, standard_output, write_table

if TYPE_CHECKING:
    from protodyn.reduction.experiment import Task

_PATH = click.Path(path_type=Path)
_REDUCTION_HELP = "full, lsi[:DIMENSIONS], centroid, orthogonal-centroid, lda[:RIDGE]."
_CLASSIFIER_HELP = (
    "centroid-l2, centroid-cosine, knn-l2[:K], knn-cosine[:K], "
    "svm-linear[:C], svm-poly[:DEGREE], svm-rbf[:GAMMA]."
)


def _corpus_options(command: Command) -> Command:
    @click.option(
        "--train", type=_PATH, required=True, help="Labelled documents: JSON Lines, CSV, TSV or folders."
    )
    @click.option(
        "--text-column", multiple=True, metavar="NAME", help="[default: text] Repeat it to join several."
    )
    @click.option("--label-column", metavar="NAME", help="[default: label, labels, class or category]")
    @click.option("--label-separator", metavar="MARK", help="Splits a cell into several labels; or 'none'.")
    @click.option(
        "--encoding", default="utf-8-sig", metavar="NAME", help="Of the files read. [default: UTF-8]"
    )
    @click.option(
        "--language",
        default="english",
        metavar="NAME",
        help="english (stop words, Porter stems; the default), another Snowball stemmer's language, or none.",
    )
    @wraps(command)
    def with_layout(
        text_column: tuple[str, ...], label_column: str, label_separator: str, encoding: str, **others: Any
    ) -> None:
        others["language"] = others["language"].lower()
        command(layout=Layout(text_column, label_column, label_separator, encoding), **others)

    return with_layout


def _training_options(command: Command) -> Command:
    for option in (
        click.option(
            "--seed", type=click.IntRange(min=0), default=0, help="For dealing documents into folds."
        ),
        click.option(
            "--folds", type=click.IntRange(min=2), default=5, help="Of cross-validation. [default: 5]"
        ),
        click.option("--C", "cost", type=float, default=1.0, help="Every SVM's penalty. [default: 1]"),
    ):
        command = option(command)
    return command


@click.group()
def text() -> None:
    """Reduce the dimension of labelled documents, and classify them."""


@text.command()
@_corpus_options
@click.option("--test", type=_PATH, help="Labelled documents to score on. Without them, it cross-validates.")
@click.option("--reductions", metavar="LIST", help=f"Any of {_REDUCTION_HELP} [default: all]")
@click.option("--classifiers", metavar="LIST", help=f"Any of {_CLASSIFIER_HELP} [default: all]")
@click.option("--per-class", is_flag=True, help="Also score each class.")
@_training_options
@click.option(
    "--jobs", type=click.IntRange(min=1), help="Processes at once. [default: by the size of the job]"
)
@click.option("--out", type=_PATH, help="Also write the results to a .csv, .tsv or .jsonl file.")
def compare(
    train: Path,
    layout: Layout,
    language: str,
    test: Path | None,
    reductions: str | None,
    classifiers: str | None,
    per_class: bool,
    cost: float,
    folds: int,
    seed: int,
    jobs: int | None,
    out: Path | None,
) -> None:
    """Score each reduction with each classifier, as in the tables of Kim, Howland and Park (2005)."""
    _check_output(out, TABLE_SUFFIXES, train, test)
    training, testing = _training_corpus(train, layout), read_corpus(test, layout) if test else None
    spaces = methods(reductions or ",".join(REDUCTIONS), REDUCTIONS)
    judges = methods(classifiers or ",".join(CLASSIFIERS), CLASSIFIERS, cost)

    from protodyn import text_study
    from protodyn.reduction.matrices import LARGEST_SQUARE

    if classifiers is None and len(training.texts) > LARGEST_SQUARE:
        del judges["svm-poly"], judges["svm-rbf"]
        _note(f"svm-poly and svm-rbf are left out: they take at most {LARGEST_SQUARE:,} training documents")
    if testing and (unseen := sorted(set(testing.classes) - set(training.classes))):
        _note(f"test labels never seen in training count as misses: {_listed(unseen)}")
    task = _task(training, testing, language)
    results = text_study.compare(training, testing, task, spaces, judges, folds, seed, jobs)
    n = len(training.texts)
    scored = f"{len(testing.texts):,} test documents" if testing else f"{min(folds, n)}-fold cross-validation"
    with standard_output() as stdout:
        stdout.write(f"{n:,} training documents in {len(training.classes)} classes; {scored}\n\n")
        stdout.write(report(results, per_class) + "\n")
    if out:
        write_table(out, *result_rows(results, per_class), separator="")


@text.command()
@_corpus_options
@click.option("--input", "--test", "new", type=_PATH, help="Documents to reduce. [default: the training set]")
@click.option("--reduction", default="lda", metavar="NAME", help=f"{_REDUCTION_HELP[6:]} [default: lda]")
@click.option("--out", type=_PATH, help="A table (.csv, .tsv, .jsonl) or a scatter plot (.png, .pdf, .svg).")
def reduce(
    train: Path, layout: Layout, language: str, new: Path | None, reduction: str, out: Path | None
) -> None:
    """Write each document's coordinates in a few dimensions, or plot them by class."""
    plotting = out is not None and out.suffix.lower() not in TABLE_SUFFIXES
    _check_output(out, TABLE_SUFFIXES + (PICTURE_SUFFIXES if plotting else ()), train, new)
    estimator = one_method(reduction, {name: entry for name, entry in REDUCTIONS.items() if name != "full"})
    kind = type(estimator).__name__
    training = read_corpus(train, layout, "optional") if kind == "LSI" else _training_corpus(train, layout)
    others = read_corpus(new, layout, "optional") if new else None
    corpus = others or training
    _, coordinates = _task(training, others, language).coordinates(estimator)

    if out and plotting:
        from protodyn.style import save_picture
        from protodyn.text_plot import principal_plane, scatter

        # LSI and LDA/GSVD put their best axes first; the centroid methods have one a class, in no such order.
        ordered = kind in ("LSI", "LDAGSVD") or coordinates.shape[1] <= 2
        points, axis = (
            (coordinates, "dimension") if ordered else (principal_plane(coordinates), "principal axis")
        )
        title = f"{reduction}: {len(points):,} {'new' if new else 'training'} documents"
        save_picture(scatter(points, corpus.labels, axis, title), out)
        return
    axes = training.classes if kind == "Centroid" else range(1, coordinates.shape[1] + 1)
    rows = zip(corpus.ids, corpus.labels, coordinates, strict=True)
    several = corpus.multilabel or training.multilabel
    write_table(
        out,
        ["id", "labels" if several else "label", *(f"z_{axis}" for axis in axes)],
        ([name, labels if several else "".join(labels), *z.tolist()] for name, labels, z in rows),
        _separator(layout),
    )


@text.command()
@_corpus_options
@click.option("--input", "--test", "new", type=_PATH, required=True, help="The documents to label.")
@click.option("--reduction", default="full", metavar="NAME", help=f"{_REDUCTION_HELP} [default: full]")
@click.option(
    "--classifier", default="svm-linear", metavar="NAME", help=f"{_CLASSIFIER_HELP} [default: svm-linear]"
)
@_training_options
@click.option("--out", type=_PATH, help="A .csv, .tsv or .jsonl file. [default: CSV on standard output]")
def classify(
    train: Path,
    layout: Layout,
    language: str,
    new: Path,
    reduction: str,
    classifier: str,
    cost: float,
    folds: int,
    seed: int,
    out: Path | None,
) -> None:
    """Train on labelled documents, and label new ones."""
    _check_output(out, TABLE_SUFFIXES, train, new)
    training, corpus = _training_corpus(train, layout), read_corpus(new, layout, "ignored")
    space, judge = one_method(reduction, REDUCTIONS), one_method(classifier, CLASSIFIERS, cost)

    from protodyn.reduction.experiment import run

    marks = run(_task(training, corpus, language), space, {classifier: judge}, folds, seed).marks[classifier]
    if unlabelled := (~marks.any(axis=1)).sum():
        _note(f"{unlabelled:,} of {len(marks):,} documents pass no class's threshold, and get no label")
    classes, several = training.classes, training.multilabel
    found = (tuple(classes[j] for j in row.nonzero()[0]) for row in marks)
    rows = (
        [name, labels if several else labels[0], _excerpt(body)]
        for name, labels, body in zip(corpus.ids, found, corpus.texts, strict=True)
    )
    write_table(out, ["id", "labels" if several else "label", "excerpt"], rows, _separator(layout))


def _training_corpus(path: Path, layout: Layout) -> Corpus:
    corpus = read_corpus(path, layout)
    n, classes = len(corpus.texts), corpus.classes
    if len(classes) < 2:
        raise ProtodynError(f"{path} has the single class {classes[0]!r}; at least 2 classes are needed")
    if len(classes) > 1000 and (2 * len(classes) > n or n * len(classes) > 200_000_000):
        raise ProtodynError(
            f"{path} has {len(classes):,} classes for {n:,} documents; is the label column the right one? "
            "Over 1,000 classes need 2 documents each on average, and classes x documents under 200 million"
        )
    worded = {
        label for body, own in zip(corpus.texts, corpus.labels, strict=True) if body.strip() for label in own
    }
    if worded and (blank := sorted(set(classes) - worded)):
        _note(f"these classes have only empty texts, as a row of totals or units would: {_listed(blank)}")
    return corpus


def _task(training: Corpus, new: Corpus | None, language: str) -> "Task":
    from protodyn.text_study import make_task, without_known_terms

    task = make_task(training, new, language)
    if empty := without_known_terms(task):
        _note(f"no known term in {empty:,} of {task.new.shape[0]:,} documents; they are kept as zero vectors")
    return task


def _check_output(out: Path | None, suffixes: Sequence[str], *inputs: Path | None) -> None:
    if out is None:
        return
    require_writable(out, suffixes)
    if any(path and out.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise ProtodynError(f"cannot write {out}: that would change the corpus; choose another path")


def _excerpt(body: str) -> str:
    return "".join(filter(str.isprintable, " ".join(body[:400].split())[:60]))


def _separator(layout: Layout) -> str:
    return layout.label_separator if layout.label_separator and layout.label_separator != "none" else ";"


def _listed(names: Sequence[str]) -> str:
    return shorten(", ".join(names), 200)


def _note(message: str) -> None:
    click.echo(f"note: {message}", err=True)
