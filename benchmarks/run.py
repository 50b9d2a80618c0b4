"""Run every benchmark, or those named, and print their tables. Nothing else should be running.

The text benchmarks need the corpora that docs/text.md describes, in the folder given by --corpora.
"""

import argparse
import subprocess
import sys
from pathlib import Path

THEORY = ["curves", "sweeps", "startup", "limits", "simulation"]
TEXT = ["text_accuracy", "text_speed"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(THEORY + TEXT))
    parser.add_argument("--corpora", type=Path)
    options = parser.parse_args()
    for name in options.names or THEORY + TEXT:
        print(f"\n## {name}\n", flush=True)
        corpora = [options.corpora] if name in TEXT and options.corpora else []
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *corpora], check=True)
