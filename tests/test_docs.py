"""The manual's examples run, its links lead somewhere, and its catalogue is the real one."""

import json
import re
from pathlib import Path

import pytest
from matplotlib import pyplot

from protodyn.theory.catalogue import CATALOGUE

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples_in(page):
    if page.suffix == ".ipynb":
        return [
            "".join(c["source"]) for c in json.loads(page.read_text())["cells"] if c["cell_type"] == "code"
        ]
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8"))


@pytest.mark.filterwarnings("error::protodyn.SweepWarning")
@pytest.mark.parametrize(
    "page",
    [p for p in (*PAGES, *(ROOT / "examples").glob("*.ipynb")) if examples_in(p)],
    ids=lambda p: p.name,
)
def test_the_examples_run_without_error(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for example in examples_in(page):
        exec(compile(example, page.name, "exec"), scope)
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]


def test_the_manual_lists_each_catalogue_rule_as_it_is():
    manual = (ROOT / "docs" / "rules.md").read_text(encoding="utf-8")
    assert [name for name, entry in CATALOGUE.items() if f"`{entry.text}`" not in manual] == []
