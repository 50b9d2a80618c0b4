"""`protodyn text`, on corpora whose right answers are plain."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from protodyn.commands import main

WORDS = {"food": "apple bread cheese soup", "money": "bank loan stock bond", "sport": "goal match team coach"}


def save(name, rows):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])


def sample(*classes, rng):
    return " ".join(word for name in classes for word in rng.permutation(WORDS[name].split())[:3])


@pytest.fixture(autouse=True)
def corpora(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    save("train.csv", [(sample(name, rng=rng), name) for name in list(WORDS) * 10])
    groups = [("food",), ("money",), ("sport",), ("food", "sport")] * 10
    save("several.csv", [(sample(*group, rng=rng), ";".join(group)) for group in groups])
    # Three right, one under the wrong label, and one under a label that training lacks.
    rows = [(text, name) for name, text in WORDS.items()]
    save("test.csv", [*rows, (WORDS["money"], "food"), (WORDS["sport"], "art")])


def run(arguments, status=0):
    result = CliRunner().invoke(main, ["text", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def tables(output):
    blocks = [block.splitlines() for block in output.split("\n\n") if block.startswith("|")]
    cells = [[[cell.strip() for cell in line.split("|")[1:-1]] for line in block] for block in blocks]
    return {rows[0][0]: {row[0]: row[1:] for row in rows[2:]} for rows in cells}


def rows_of(output):
    return list(csv.DictReader(io.StringIO(output)))


def test_compare_scores_every_pair_and_counts_an_unseen_label_as_a_miss():
    result = run("compare --train train.csv --test test.csv --per-class --out results.csv")
    found = tables(result.stdout)
    assert found["accuracy %"].pop("dimensions") == ["12", "12", "3", "3", "2"]
    assert list(found["accuracy %"].values()) == [["60.0"] * 5] * 7
    by_class = {name: row[:2] for name, row in found["svm-rbf, accuracy %"].items()}
    assert by_class == {
        "food": ["2", "50.0"],
        "money": ["1", "100.0"],
        "sport": ["1", "100.0"],
        "art": ["1", "0.0"],
    }
    assert len(found["seconds"]) == 8
    assert "never seen in training count as misses: art" in result.stderr
    saved = rows_of(Path("results.csv").read_text())
    assert [row["accuracy"] for row in saved if not row["class"]] == ["60.0"] * 35


def test_compare_reports_micro_f1_for_several_labels():
    options = "--label-separator ; --reductions full,orthogonal-centroid --classifiers svm-linear:10,svm-rbf"
    save("pairs.csv", [(f"{WORDS['food']} {WORDS['sport']}", "food;sport"), (WORDS["money"], "money;art")])
    found = tables(run(f"compare --train several.csv --test pairs.csv {options}").stdout)["micro-F1 %"]
    assert found["svm-linear:10"] == found["svm-rbf"] == [f"{100 * 2 * 3 / (4 + 3):.1f}"] * 2


def test_cross_validation_finds_real_classes_and_cannot_learn_random_ones():
    options = "--reductions lda:0 --classifiers centroid-l2"
    assert tables(run(f"compare --train train.csv {options}").stdout)["accuracy %"]["centroid-l2"] == [
        "100.0"
    ]
    rng = np.random.default_rng(1)
    words = ["".join(letters) for letters in rng.choice(list("bcdfgklmnprt"), (400, 5))]
    save("noise.csv", [(" ".join(rng.choice(words, 20)), "ab"[i % 2]) for i in range(100)])
    # LDA/GSVD at ridge 0 fits any labels, so a reduction that had seen the held-out fold would score 100.
    assert (
        float(tables(run(f"compare --train noise.csv {options}").stdout)["accuracy %"]["centroid-l2"][0]) < 70
    )


@pytest.mark.parametrize("reduction", ["lda", "orthogonal-centroid"])
def test_a_small_class_survives_the_small_scale_of_reduced_coordinates(reduction):
    rng = np.random.default_rng(2)
    save("uneven.csv", [(sample(name, rng=rng), name) for name in ["food"] * 95 + ["sport"] * 5])
    labels = rows_of(run(f"classify --train uneven.csv --input test.csv --reduction {reduction}").stdout)
    assert [labels[0]["label"], labels[2]["label"]] == ["food", "sport"]


def test_classify_labels_every_document_and_says_when_one_has_no_known_term():
    Path("new.jsonl").write_text('{"id": "x", "text": "Loans"}\n{"text": "zebra"}\n{"text": "soup, goals"}\n')
    result = run("classify --train train.csv --input new.jsonl")
    found = rows_of(result.stdout)
    assert [row["id"] for row in found] == ["x", "2", "3"]
    assert found[0]["label"] == "money"
    assert "no known term in 1 of 3" in result.stderr
    save("both.csv", [(f"{WORDS['food']} {WORDS['sport']}", "")])
    run("classify --train several.csv --label-separator ; --input both.csv --out out.jsonl")
    assert json.loads(Path("out.jsonl").read_text())["labels"] == ["food", "sport"]


def test_reduce_writes_centroid_coordinates_that_average_to_unit_vectors():
    found = rows_of(run("reduce --train train.csv --reduction centroid").stdout)
    Z = np.array([[float(row[f"z_{name}"]) for name in WORDS] for row in found])
    assert_allclose([Z[i::3].mean(axis=0) for i in range(3)], np.eye(3), atol=1e-12)


def test_lsi_needs_no_labels_and_at_full_rank_keeps_unit_lengths():
    Path("bare.csv").write_text("\n".join(["text", *WORDS.values()]))
    found = rows_of(run("reduce --train bare.csv --reduction lsi").stdout)
    assert_allclose([sum(float(row[f"z_{k}"]) ** 2 for k in (1, 2, 3)) for row in found], [1, 1, 1])


def test_text_that_looks_like_a_formula_stays_text_in_a_spreadsheet():
    save("formulas.csv", [("=apple()", "=1+1"), ("@bank", "-1")] * 2)
    found = rows_of(run("classify --train formulas.csv --input formulas.csv").stdout)
    assert [(row["label"], row["excerpt"]) for row in found[:2]] == [("'=1+1", "'=apple()"), ("-1", "'@bank")]


def test_a_label_outside_the_locales_encoding_is_printed():
    save("east.csv", [("apple", "食"), ("bank", "金")] * 2)
    words = "text compare --train east.csv --test east.csv --per-class --reductions full --classifiers knn-l2"
    result = CliRunner(charset="cp1252").invoke(main, words.split(), catch_exceptions=False)
    assert "| 食 " in result.stdout_bytes.decode()


def test_a_private_output_file_stays_private():
    Path("z.csv").touch(0o600)
    mode = Path("z.csv").stat().st_mode
    run("reduce --train train.csv --out z.csv")
    assert Path("z.csv").stat().st_mode == mode


def test_a_row_of_totals_is_pointed_out():
    save("totals.csv", [("apple", "1"), ("bank", "2"), ("", "3")])
    assert "totals or units would: 3\n" in run("classify --train totals.csv --input test.csv").stderr


@pytest.mark.parametrize("reduction", ["lda", "centroid"])
@pytest.mark.parametrize("labels", [["$a^{$", "_b"], ["$a^{$", "_b", "c"]])
def test_a_plot_names_each_class_literally(labels, reduction):
    from matplotlib import rc_context

    save("odd.csv", list(zip(WORDS.values(), labels, strict=False)) * 3)
    with rc_context({"svg.fonttype": "none"}):
        run(f"reduce --train odd.csv --reduction {reduction} --out plot.svg")
    assert all(f">{label}</text>" in Path("plot.svg").read_text() for label in labels)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("compare --train missing.csv --out old.csv", "cannot read missing.csv"),
        ("compare --train one.csv --out old.csv", "single class 'a'"),
        ("compare --train train.csv --reductions pca --out old.csv", "no method 'pca'"),
        ("compare --train train.csv --classifiers knn-l2:99 --out old.csv", "99 neighbours"),
        ("compare --train train.csv --classifiers svm-poly:900 --out old.csv", "lower degree"),
        ("compare --train train.csv --C nan --out old.csv", "C must be a number"),
        ("compare --train train.csv --classifiers svm-rbf:1e300 --out old.csv", "to 1e6"),
        ("reduce --train train.csv --reduction lsi:2.5 --out old.csv", "a whole number"),
        ("reduce --train train.csv --language elvish --out old.csv", "no stemmer"),
        ("reduce --train train.csv --out plot.jpg", "must end in"),
        ("reduce --train train.csv --out nowhere/z.csv", "there is no folder nowhere"),
        ("classify --train train.csv --input old.csv --out old.csv", "would change the corpus"),
    ],
)
def test_a_failure_is_one_line_and_leaves_the_old_output(arguments, cause):
    save("one.csv", [("apple", "a"), ("bread", "a")])
    Path("old.csv").write_text("text\nkept\n")
    [line] = run(arguments, status=1).stderr.splitlines()
    assert cause in line
    assert Path("old.csv").read_text() == "text\nkept\n"


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import protodyn.commands; from protodyn import theory, derivations, numerics", {"sklearn"}),
        (
            "from protodyn.commands import main\n"
            "main('text reduce --train train.csv --out z.csv'.split(), standalone_mode=False)",
            {"sympy", "numba"},
        ),
    ],
)
def test_neither_side_imports_the_others_libraries(code, absent):
    script = f"{code}\nimport sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not absent & set(loaded.split())
