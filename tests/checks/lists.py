"""Writes the lists of vendors and engines into the files that cannot compute them.

Ansible reads documentation and argument specs as literal text. The launcher and the smaller modules must not import every vendor.
"""

import json
import re

from lab.cache import CHECKOUT

from plugins.module_utils._engines.known import ENGINES, ENVIRONMENTS, IN_HUB
from plugins.module_utils._vendors.known import VENDORS

CPU_FIRST = {"cpu": VENDORS["cpu"], **VENDORS}
CONTAINER_ENGINES = [name for name in ENGINES if name not in ENVIRONMENTS]


def as_yaml(*names):
    return f"[{', '.join(names)}]"


def as_tuple(names):
    return f"({', '.join(map(json.dumps, names))})"


def in_words(markup, names, conjunction):
    *first, last = (f"{markup}({name})" for name in names)
    return f"{', '.join(first)} {conjunction} {last}"


def choices_of(option):
    """The pattern of an option's choices. The lines that belong to the option are indented further than its name."""
    return rf"^(?P<indent> +){option}:\n(?:(?P=indent) .*\n)*?(?P=indent) +choices: (?P<list>.*)"


def constant(name):
    return rf"^{name} = (?P<list>.*)"


def catalog_rows():
    def cell(images):
        return ", then ".join(f"`{image.removeprefix('docker.io/')}`" for image in images) or "None"

    return "".join(f"| {vendor.title} | {cell(vendor.omnia_images)} | {cell(vendor.images)} |\n" for vendor in CPU_FIRST.values())


def places():
    """File -> pattern -> the text that belongs where the pattern has its group "list"."""
    vendors = VENDORS.values()
    prefixes = [prefix for vendor in vendors if vendor.toolkit for prefix in vendor.toolkit.prefixes]
    titles = {name: vendor.title for name, vendor in CPU_FIRST.items()}
    monitors = {vendor.name: f"`{vendor.monitor}`" for vendor in vendors if vendor.monitor}
    return {
        "plugins/module_utils/_module.py": {constant("ENGINES"): as_tuple(ENGINES), constant("VENDORS"): as_tuple(VENDORS)},
        "plugins/module_utils/_launcher/variables.py": {
            constant("TOOLKITS"): json.dumps("|".join(prefixes)),
            constant("SELECTORS"): json.dumps("|".join(name for vendor in vendors for name in vendor.device_variables)),
        },
        "plugins/module_utils/_health/network.py": {
            constant("OF_CARDS"): as_tuple(prefix for vendor in vendors for prefix in vendor.own_adapters)
        },
        "plugins/doc_fragments/_engine.py": {choices_of("engine"): as_yaml("auto", *ENGINES)},
        "plugins/doc_fragments/_hardware.py": {choices_of("vendor"): as_yaml("auto", *VENDORS)},
        "plugins/modules/accelerator_facts.py": {r"^ +vendor: \{.*choices: (?P<list>.*)\}": as_yaml(*VENDORS)},
        "plugins/modules/node_info.py": {r"^    vendor: \{description: '(?P<list>.*)\.'": in_words("V", VENDORS, "or")},
        "roles/pytorch/meta/argument_specs.yml": {
            choices_of("pytorch_vendor"): as_yaml("auto", *CPU_FIRST),
            choices_of("pytorch_mirror_vendors"): as_yaml(*CPU_FIRST),
            choices_of("pytorch_engine"): as_yaml("auto", *CONTAINER_ENGINES),
            choices_of("pytorch_env_tool"): as_yaml(*ENVIRONMENTS),
            choices_of("pytorch_module_default"): as_yaml("auto", *IN_HUB),
            r"keys are (?P<list>C\(cpu\)[^.]*)": in_words("C", CPU_FIRST, "and"),
        },
        "roles/pytorch/templates/README.md.j2": {
            r"set hardware = (?P<list>.*) %\}": json.dumps(titles),
            r"set monitors = (?P<list>.*) %\}": json.dumps(monitors),
        },
        "docs/reference/accelerators.md": {r"^\| \| `omnia` \| `current` \|\n.*\n(?P<list>(?:\|.*\n)+)": catalog_rows()},
    }


def files():
    """Path -> the text that it should have."""
    texts = {}
    for name, lists in places().items():
        text = (CHECKOUT / name).read_text()
        for pattern, wanted in lists.items():
            found = list(re.finditer(pattern, text, re.MULTILINE))
            if len(found) != 1:
                raise ValueError(f"{name} has {len(found)} places like {pattern}, and must have one")
            start, end = found[0].span("list")
            text = text[:start] + wanted + text[end:]
        texts[CHECKOUT / name] = text
    return texts
