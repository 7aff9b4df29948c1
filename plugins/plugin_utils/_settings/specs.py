"""The type and default of every pytorch_* variable, from the roles' argument specs."""

from __future__ import annotations

from typing import Any, TypedDict

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.yaml import yaml_load

from ...module_utils._system.masking import masked
from .._payload import ROOT
from .checks import bad
from .lists import list_from_text, require_plain_items

# A type of the argument specs -> how a message names it.
KINDS = {"int": "a whole number", "float": "a number", "bool": "true or false", "dict": "a dictionary", "list": "a list"}
# Their own check has the better advice for a number: it needs a unit.
SIZES = ("shm_size", "job.memory")


class Shape(TypedDict, total=False):
    """What a value must look like."""

    type: str
    elements: str
    choices: list[str]


class Spec(Shape):
    description: str
    default: Any


def load() -> dict[str, Spec]:
    options: dict[str, Spec] = {}
    for path in sorted(ROOT.glob("roles/*/meta/argument_specs.yml")):
        options.update(yaml_load(path.read_text(encoding="utf-8"))["argument_specs"]["main"]["options"])
    return {name.removeprefix("pytorch_"): spec for name, spec in options.items()}


# Setting, without its prefix -> its spec. Read on import, which happens once, before Ansible forks its workers.
SPECS = load()


def _requirement(shape: Shape) -> str:
    if "choices" in shape:
        return f"{'a list from' if shape['type'] == 'list' else 'one of'} {', '.join(shape['choices'])}"
    return KINDS.get(shape["type"], "text")


def _require_no_decimals(name: str, value: object) -> None:
    """Refuse a decimal number at any depth, since its text is lost. The message leaves it out, as it may be a password."""
    if isinstance(value, float) and not name.endswith(SIZES):
        raise bad(name, 'holds a decimal number where text belongs. Put it in quotes, as in "2.10", which YAML would else read as 2.1')
    if isinstance(value, list):
        for item in value:
            _require_no_decimals(name, item)
    if isinstance(value, dict):
        for key, item in value.items():
            _require_no_decimals(f"{name}.{masked(str(key))}", item)


def typed(name: str, shape: Shape, value: Any) -> Any:
    """Convert a value as Ansible converts a module's argument, so that "{}" and "true" from -e mean what they say.

    Ansible's own errors are not passed on, because they quote the value whatever it holds.
    """
    if shape["type"] == "list" and isinstance(value, str):
        value = list_from_text(name, value)
    if shape["type"] == "list" and isinstance(value, list):
        require_plain_items(name, value)
    rule = {key: item for key, item in shape.items() if key in Shape.__annotations__}
    result = ArgumentSpecValidator({name: rule}).validate({name: value})
    is_no_text = shape["type"] in ("str", "path") and isinstance(value, (dict, list))
    if result.error_messages or is_no_text:
        is_one_word = isinstance(value, str) and value.isalnum() and shape["type"] != "dict"
        raise bad(name, f"{f'is {value!r}, but ' if is_one_word else ''}must be {_requirement(shape)}")
    converted = result.validated_parameters[name]
    if shape["type"] not in ("int", "float", "bool"):
        _require_no_decimals(name, converted if shape["type"] == "dict" else value)
    return converted


DEFAULTS = {name: typed(name, spec, spec["default"]) for name, spec in SPECS.items()}
