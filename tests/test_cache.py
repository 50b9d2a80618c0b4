"""The cache of compiled code may cost time, but never changes a result."""

import os
import subprocess
import sys

import pytest

from protodyn.numerics import cache
from protodyn.numerics.compiling import define, jit

PROGRAM = """
from protodyn.numerics.compiling import define, jit
print(jit(define("def f(x): return 3*x", "f", {}))(14))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PROTODYN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def tripled(x, factor=3):
    """The result of a newly defined function, and whether its code came from the cache."""
    function = jit(define(f"def f(x): return {factor}*x", "f", {}))
    return function(x), bool(function.stats.cache_hits)


def test_code_is_reused_only_for_the_same_source_and_types(folder):
    assert [tripled(14), tripled(14)] == [(42, False), (42, True)]
    assert [tripled(14, factor=2), tripled(0.5)] == [(28, False), (1.5, False)]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:900] + bytes([content[900] ^ 1]) + content[901:],
    ],
    ids=["emptied", "truncated", "one bit flipped"],
)
def test_a_damaged_entry_is_compiled_again_and_mended(folder, damage):
    tripled(14)
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [tripled(14), tripled(14)] == [(42, False), (42, True)]


def test_an_entry_under_the_name_of_another_is_not_used(folder):
    tripled(14)
    (entry,) = folder.iterdir()
    tripled(14, factor=2)
    (other,) = set(folder.iterdir()) - {entry}
    other.replace(entry)
    assert tripled(14) == (42, False)


def test_an_entry_from_another_version_is_not_used(folder, monkeypatch):
    tripled(14)
    monkeypatch.setattr(cache, "_code_version", lambda: b"a later version")
    assert tripled(14) == (42, False)


def test_a_cache_that_cannot_be_written_only_costs_time(folder):
    folder.write_text("a file in the folder's place stops even root")
    assert [tripled(14), tripled(14)] == [(42, False), (42, False)]


def test_two_processes_at_once_agree_and_leave_one_whole_entry(folder):
    command = [sys.executable, "-c", PROGRAM]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ) for _ in range(2)]
    assert [process.communicate()[0] for process in both] == ["42\n", "42\n"]
    assert len(list(folder.iterdir())) == 1
    assert tripled(14) == (42, True)
