"""Corpora as people save them."""

import gzip

import pytest

from protodyn import ProtodynError
from protodyn.text_corpus import Layout, read_corpus

TEXTS = ['He said "café", then\nleft; fine', "plain", ""]
LABELS = [("news",), ("7",), ("news",)]
CSV = 'text,label\n"He said ""café"", then\nleft; fine",news\nplain,7\n,news\n'
JSON = (
    '{"text": "He said \\"café\\", then\\nleft; fine", "labels": ["news"]}\n'
    '{"text": "plain", "label": 7}\n{"Text": "", "Label": " news "}\n'
)


def read(folder, name, contents, **layout):
    (folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return read_corpus(folder / name, Layout(**layout))


def delimited(mark):
    return CSV.replace(",label", mark + "label").replace(",news", mark + "news").replace(",7", mark + "7")


SAME = {
    "clean.csv": CSV,
    "bom-crlf.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": delimited(";"),
    "spaces.csv": delimited(", "),
    "tabs.tsv": delimited("\t"),
    "header.csv": CSV.replace("text,label", '" TEXT ","Class"'),
    "blank-rows.csv": "\n,\n" + CSV.replace("plain", "\n,\n  \nplain") + ",\n\n",
    "trailing-columns.csv": CSV.replace("label\n", "label,,\n").replace("7\n", "7,,\n"),
    "floats.csv": CSV.replace("7", "7.0"),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
    "clean.jsonl": JSON,
    "bom-blank.jsonl": "\ufeff" + JSON.replace("}\n", "}\r\n\r\n"),
    "zipped.jsonl.gz": gzip.compress(JSON.encode()),
    "array.json": "[" + JSON.strip().replace("}\n", "},\n") + "]",
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_as_a_clean_one(tmp_path, name):
    corpus = read(tmp_path, name, SAME[name])
    assert (corpus.ids, corpus.texts, corpus.labels) == (["1", "2", "3"], TEXTS, LABELS)


REFUSED = {
    "unquoted.csv": ("text,label\nok,a\none, two,b\n", "line 3: the row has 3 cell"),
    "short.csv": ('text,label\n"two\nlines",a\nbroken\nline,b\n', "line 4: the row has 1 cell"),
    "unclosed.csv": ('text,label\nok,a\n"open,a\nnext,b\n', "line 3: a quotation mark"),
    "unlabelled.csv": ("text,label\nok,a\nlost,\n", "line 3: the document has no label"),
    "title.csv": ("My corpus\n\ntext,label\nok,a\n", "header seems to be on line 3"),
    "joined-files.csv": ("text,label\nok,a\ntext,label\n", "line 3: the header is repeated"),
    "no-header.csv": ("ok,a\n", "no column 'text'.*--text-column"),
    "no-labels.csv": ("text,topic\nok,a\n", r"\(text, topic\).*--label-column"),
    "two-labels.csv": ("text,label,class\nok,a,b\n", "'label' and 'class'"),
    "case.csv": ("text,label\nok,Sport\nok,sport\n", "look like one class"),
    "period.csv": ("text,label\nok,sport.\nok,sport\n", "look like one class"),
    "several.csv": ('text,label\nok,a\nok,"a, b"\n', "--label-separator ','"),
    "nan.csv": ("text,label\nok,NaN\n", "line 2: 'NaN' is not a label"),
    "windows.csv": (CSV.encode("cp1252"), "--encoding"),
    "empty.csv": ("", "no documents"),
    "cut.jsonl.gz": (gzip.compress(JSON.encode())[:-9], "cannot read"),
    "broken.jsonl": (JSON + '{"text": \n', "line 4: not valid JSON"),
    "nan.jsonl": ('{"text": NaN, "label": "a"}', "line 1: text is nan"),
    "null.jsonl": ('{"text": "ok", "label": null}', "line 1: None is not a label"),
    "book.xlsx": ("", r"give a \.jsonl"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_ambiguous_or_broken_file_is_refused_with_the_place_and_cause(tmp_path, name):
    contents, cause = REFUSED[name]
    with pytest.raises(ProtodynError, match=cause):
        read(tmp_path, name, contents)


def test_stray_quotation_marks_in_tsv_swallow_no_rows(tmp_path):
    corpus = read(tmp_path, "a.tsv", 'text\tlabel\n"open\ta\nmiddle\tb\nshut"\t"a"\n')
    assert (corpus.texts, corpus.labels) == (['"open', "middle", 'shut"'], [("a",), ("b",), ("a",)])


def test_columns_and_encoding_can_be_chosen(tmp_path):
    contents = "ID;Title;Body;Topic\nx9;Été;" + "long " * 40_000 + ";a\n"
    options = {"text_columns": ("title", "BODY"), "label_column": "topic", "encoding": "cp1252"}
    corpus = read(tmp_path, "a.csv", contents.encode("cp1252"), **options)
    assert (corpus.ids, corpus.texts, corpus.labels) == (["x9"], ["Été\n" + "long " * 40_000], [("a",)])


@pytest.mark.parametrize(
    ("cell", "separator", "expected"),
    [("b; a;", ";", ("a", "b")), ("\"['a', 'b']\"", None, ("a", "b")), ("a;b", "none", ("a;b",))],
)
def test_a_cell_may_hold_several_labels(tmp_path, cell, separator, expected):
    assert read(tmp_path, "a.csv", f"text,label\nok,{cell}\n", label_separator=separator).labels == [expected]


def test_a_lone_column_keeps_its_commas_and_its_empty_documents(tmp_path):
    (tmp_path / "a.csv").write_text('text\none, two\n""\n\nthree\n')
    assert read_corpus(tmp_path / "a.csv", labels="ignored").texts == ["one, two", "", "three"]


def test_each_folder_is_a_class_and_a_loose_file_is_not_dropped(tmp_path):
    for name in ("b/2.txt", "a/deep/1.txt", "a/.DS_Store", "b/Thumbs.db"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    corpus = read_corpus(tmp_path)
    assert corpus.ids == corpus.texts == ["a/deep/1.txt", "b/2.txt"]
    assert corpus.labels == [("a",), ("b",)]
    (tmp_path / "loose.txt").write_text("text")
    with pytest.raises(ProtodynError, match=r"loose\.txt: the document has no label"):
        read_corpus(tmp_path)
