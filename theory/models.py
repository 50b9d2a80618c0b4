"""Choose the model for a rule, from Python or from a TOML file, and bind the two."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from protodyn import ProtodynError
from protodyn.theory.catalogue import look_up
from protodyn.theory.clusters import Clusters
from protodyn.theory.language import PROTOTYPE_NAMES, STUDENT_NAMES
from protodyn.theory.networks import Committee, Student
from protodyn.theory.process import Process
from protodyn.theory.syntax import nearest, read

Model = Clusters | Student | Committee
_MODELS: dict[str, type[Model]] = {"clusters": Clusters, "student": Student, "committee": Committee}


def bind(rule: str | Model | None, model: Model | str | os.PathLike[str] | None = None) -> Process:
    """The process in which `model` learns by `rule`. Without a model, the rule's names choose one."""
    if isinstance(model, str | os.PathLike):
        model = read_model(model)
    if isinstance(rule, Model) and model is None:
        rule, model = None, rule
    if isinstance(model, Committee):
        if rule is not None:
            raise ProtodynError("a committee's rule comes from its loss; give the model alone, with no rule")
        return model.process()
    if not isinstance(rule, str):
        raise ProtodynError("give a rule as text, such as lvq1 or S*sigma*Theta(u)")
    if rule.lower().endswith(".toml"):
        raise ProtodynError(f"{rule} is a model file, not a rule; give it as the model, as in --model {rule}")
    name, entry = look_up(rule)
    text = read(entry.text)
    if model is None:
        for_student = text.names & (STUDENT_NAMES | {"sigma"}) and not text.names & PROTOTYPE_NAMES
        model = Student() if for_student else Clusters()
    if not isinstance(model, Clusters | Student):
        raise ProtodynError(
            f"a model is Clusters(...), Student(...), committee(...) or a file, not {model!r}"
        )
    process = model.process(name, text)
    if entry.prototypes not in (None, process.K):
        raise ProtodynError(f"{name} is defined for {entry.prototypes} prototypes only; type your own rule")
    return process


def read_model(path: str | os.PathLike[str]) -> Model:
    """The model in a TOML file, whose keys are the fields of Clusters, Student or committee."""
    try:
        content = Path(path).read_text(encoding="utf-8-sig")
        record = tomllib.loads(content)
        if not record:
            raise ProtodynError("there are no keys; add some, as in prototypes = [1, 1, -1]")
        return model_from(record)
    except OSError as error:
        raise ProtodynError(f"cannot read the model file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ProtodynError(f"the model file {path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = content.rstrip().split("\n")[: int(place[1]) if place else None][-1]
        raise ProtodynError(
            f"cannot read {line[:60]!r} in the model file {path}: {error}; write key = value, with quotes "
            'round a name or a formula, as in priors = ["1/3", "2/3"]'
        ) from None
    except (ValueError, RecursionError) as error:
        raise ProtodynError(f"in the model file {path}: {error}") from None


def model_from(record: Mapping[str, Any]) -> Model:
    """The model with these fields. The key `model` names its kind, where the other keys do not show it."""
    entries = dict(record)
    if sections := [key for key, value in entries.items() if isinstance(value, dict)]:
        raise ProtodynError(f"a model has no sections; remove the line [{sections[0]}]")
    implied = "committee" if {"students", "teachers", "activation"} & set(entries) else "clusters"
    kind = str(entries.pop("model", implied)).lower()
    if kind not in _MODELS:
        raise ProtodynError(f"model must be one of {', '.join(_MODELS)}, not {kind!r}")
    known = [field.name for field in fields(_MODELS[kind])]
    for key in entries.keys() - known:
        hint = nearest(key, known) or f"its keys are model, {', '.join(known)}"
        raise ProtodynError(f"a {kind} model has no key {key}; {hint}")
    return _MODELS[kind](**entries)
