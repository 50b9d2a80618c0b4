"""Imports run one way, and the heavy libraries load only when they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
ROOT_NAMES = {"protodyn.ProtodynError", "protodyn.__version__"}
ALLOWED = {
    "theory": {"protodyn.theory", "sympy", "mpmath"},
    "derivations": {"protodyn.theory", "protodyn.derivations", "sympy"},
    "numerics": {"protodyn.theory", "protodyn.derivations", "protodyn.numerics", "sympy", "mpmath", "numpy"}
    | {"scipy", "numba", "platformdirs", "tqdm", "joblib"},
    "reduction": {"protodyn.reduction", "numpy", "scipy", "sklearn", "Stemmer", "joblib"},
}


def imported_by(source):
    for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for parts in ((prefix + alias.name).split(".") for alias in node.names):
                yield ".".join(parts[:2]) if parts[0] == "protodyn" else parts[0]


@pytest.mark.parametrize("layer", ALLOWED)
def test_a_layer_imports_only_those_below_it(layer):
    found = {name for source in (ROOT / layer).glob("*.py") for name in imported_by(source)}
    assert f"protodyn.{layer}" in found
    assert found - ALLOWED[layer] - ROOT_NAMES - sys.stdlib_module_names == set()


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import protodyn.commands", {"numpy", "sympy", "numba", "matplotlib", "sklearn"}),
        ("import protodyn; protodyn.derive('lvq1').latex()", {"numba", "matplotlib", "sklearn"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, absent):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert absent & set(loaded.split()) == set()
