"""The type and default of every pytorch_* variable, from the roles' argument specs."""

from __future__ import annotations

from typing import Any, TypedDict

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.yaml import yaml_load

from .._payload import ROOT
from .checks import bad


class Shape(TypedDict, total=False):
    """What a value must look like."""

    type: str
    elements: str
    choices: list[str]


class Spec(Shape):
    description: str
    default: Any


def _load() -> dict[str, Spec]:
    options: dict[str, Spec] = {}
    for path in sorted(ROOT.glob("roles/*/meta/argument_specs.yml")):
        options.update(yaml_load(path.read_text(encoding="utf-8"))["argument_specs"]["main"]["options"])
    return {name.removeprefix("pytorch_"): spec for name, spec in options.items()}


# Setting, without its prefix -> its spec. Read on import, which happens once, before Ansible forks its workers.
SPECS = _load()


def typed(name: str, shape: Shape, value: Any) -> Any:
    """Convert a value as Ansible converts a module's argument, so that "{}" and "true" from -e mean what they say."""
    rule = {key: item for key, item in shape.items() if key in Shape.__annotations__}
    result = ArgumentSpecValidator({name: rule}).validate({name: value})
    if result.error_messages:
        raise bad(name, f"is not valid: {result.error_messages[0]}")
    return result.validated_parameters[name]
