"""Model files as people save and mistype them."""

import pytest

from protodyn import Clusters, ProtodynError, Student, committee, derive
from protodyn.theory.models import read_model

THREE = '# Três protótipos\nprototypes = [+1, +1, -1]\ndrift = "ν"\n'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.toml"


@pytest.mark.parametrize(
    ("content", "model"),
    [
        (THREE.encode(), Clusters([1, 1, -1], drift="ν")),
        (THREE.replace("\n", "\r\n").encode("utf-8-sig"), Clusters([1, 1, -1], drift="ν")),
        (b'model = "Student"\nnoise = 0.1', Student(noise=0.1)),
        (b'students = 3\nactivation = "relu"', committee(3, 1, "relu")),
    ],
    ids=["plain", "from Windows", "named kind", "implied kind"],
)
def test_a_file_gives_the_model_that_python_would(path, content, model):
    path.write_bytes(content)
    assert read_model(path) == model


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "there are no keys"),
        (THREE.encode("utf-16"), "save it as UTF-8"),
        (b"labels = [1, -1]\ndrift = 0,1", "line 2"),
        (b"labels = [1, -1]\ndecay = gamma\n", "cannot read 'decay = gamma'.*with quotes"),
        ("decay =\N{NO-BREAK SPACE}1".encode(), r"decay =\\xa01"),
        (b"[model]\nprototypes = [1, 1, -1]", r"remove the line \[model\]"),
        (b"centers = [[1], [-1]]", "did you mean centres"),
        (b'model = "cluster"', "one of clusters, student, committee, not 'cluster'"),
        (b"prototypes = 3", "must be a list"),
        (b"prototypes = [0, 1]", r"must each be \+1 or -1"),
        (b"priors = [0,8, 0,2]", "2 labels but 4 priors"),
        (b"priors = [nan, 1]", "finite number"),
        (b"centres = [[1, 0], [1]]", "same number of coordinates"),
        (b"drift = 2024-01-01", "a number or a formula"),
        (b"drift = " + b"9" * 5000, "in the model file"),
        (b"centres = " + b"[" * 5000, "in the model file"),
        (b"students = 2", "give the model alone"),
    ],
    ids=lambda x: repr(x[:20]),
)
def test_a_mistake_in_a_file_is_named(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(ProtodynError, match=cause):
        derive("lvq1", path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("students = 11", "limit of 10"),
        ("teachers = 2\nT = [[1, 0.5], [0, 1]]", "symmetric 2 x 2"),
        ('activation = "rleu"', "did you mean relu"),
        ('activation = "sign(x)"', "is flat"),
        ('activation = "x^3*Phi(x)"\nstudents = 2\nteachers = 2', "limit of 1,000,000 symbols"),
        ('activation = "x^5"', "activation has degree 5 in its fields; the limit is 4"),
    ],
)
def test_a_mistake_in_a_committee_is_named(path, content, cause):
    path.write_text(content)
    with pytest.raises(ProtodynError, match=cause):
        derive(model=path)
