"""Waiting times in fresh processes, starting from an empty compile cache."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import duration, heading, row

PROTODYN = str(Path(sys.executable).with_name("protodyn"))
TIMED = """
import time
from protodyn import Clusters, committee, derive
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""


def command(*words, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([PROTODYN, *words], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return duration(min(times))


def statement(code):
    """Seconds for the statement, after `from protodyn import derive`."""
    return duration(float(subprocess.check_output([sys.executable, "-c", TIMED.format(code)])))


def main():
    heading("wait", "time")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PROTODYN_CACHE"] = folder
        row("`protodyn --help`", command("--help", repeats=3))
        row("`protodyn curve lvq1`, first run after installing", command("curve", "lvq1"))
        row("`protodyn curve lvq1`, later runs", command("curve", "lvq1", repeats=3))
        row("`protodyn derive lvq1`", command("derive", "lvq1", repeats=3))
        row("a new rule, text to first curve", statement('derive("S*sigma*max(1 + u, 0)/4").curve(50)'))
        row("first soft rule (RSLVQ)", statement('derive("rslvq").curve(50, v_soft=1)'))
        row(
            "three prototypes, text to first curve",
            statement('derive("lvq1", Clusters((1, 1, -1))).curve(50)'),
        )
        row("erf committee, K = M = 8, to first curve", statement("derive(committee(8, 8)).curve(100)"))
        row("first wide sweep, 2,000 points", command("curve", "lvq1", "eta=0.1:2:50", "p_plus=0.3:0.7:40"))
        row("the same, later runs", command("curve", "lvq1", "eta=0.1:2:50", "p_plus=0.3:0.7:40"))
        row("`protodyn paper`", command("paper", "--out", str(Path(folder, "figures"))))


if __name__ == "__main__":
    main()
