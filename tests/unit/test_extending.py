"""A vendor or an engine is one file and its entry in known.py. These tests add one of each to a copy of the project."""

import json
import re
import shutil
import sys

import pytest
import yaml
from lab import hardware
from lab.cache import CHECKOUT, sh

from plugins.module_utils._vendors.known import PACKAGING, VENDORS

VENDOR = """
from .._health.conditions import above
from .._health.rules import LogRule, Rule, Signs
from .._system.signatures import Signature, Stage
from .base import Findings, Packaging, Peak, Product, Toolkit, Vendor


class Acme(Vendor):
    name = "acme"
    title = "Acme"
    pci_vendor = "ac3e"
    drivers = ("acme",)
    toolkit = Toolkit("Anvil", "ANVIL_VERSION", torch_key="anvil", prefixes=("ANVIL",))
    packaging = Packaging("anvil[0-9]+", "anvil", size=5e9, in_conda=False)
    monitor = "acme-top"
    images = ("registry.example/acme/pytorch:1",)
    peaks = (Peak("0001", (10, None, 100, None), 0.5),)
    signs = Signs((Rule("dents", above(2), "memory_failed", "it has {value} dents", "Acme's manual"),),
                  (LogRule("fell off a cliff", "device_lost", "a fall", "Acme's driver"),))
    signatures = {Stage.FAULT: (Signature("the anvil has cracked", "device_fault"),), "acme-top": (Signature("no anvil", "no_driver"),)}
    own_adapters = ("acme_",)
    device_variables = ("ANVIL_NUMBER",)

    def identify(self, function):
        return Product("Acme One")

    def inspect(self, host, cards):
        for card in cards:
            card["signals"] = {"dents": 3}
        return Findings("1.0")

    def builds(self, cards, driver_version, wheels, torch=""):
        return ["anvil7"] if wheels else []
"""
ENGINE = """
from .._system.signatures import Signature
from .base import Engine


class Crate(Engine):
    name = "crate"
    programs = ("crate",)
    signatures = (Signature("crated is asleep", "engine_stopped"),)
"""


def add(folder, title, source, entry, after):
    (folder / f"{title.lower()}.py").write_text(source)
    known = (folder / "known.py").read_text().replace("from .base ", f"from .{title.lower()} import {title}\nfrom .base ")
    assert known.count(after) == 1
    (folder / "known.py").write_text(known.replace(after, f"{after} {entry},"))


def python(project, *arguments):
    return sh(sys.executable, "-B", *arguments, cwd=project, env={"PYTHONPATH": f"{project}:{project}/tests"}, timeout=120)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The copy, after make docs."""
    root = tmp_path_factory.mktemp("project")
    for folder in ("plugins", "roles", "docs", "tests/checks", "tests/areas", "tests/lab"):
        shutil.copytree(CHECKOUT / folder, root / folder)
    add(root / "plugins/module_utils/_vendors", "Acme", VENDOR, "Acme()", after="Gaudi(),")
    add(root / "plugins/module_utils/_engines", "Crate", ENGINE, "Crate", after="Docker,")
    python(root, "-m", "checks.docs")
    return root


def value_of(project, module, expression):
    """Evaluate an expression among the names of one of the copy's modules, with both lists imported."""
    imports = f"import json, plugins.module_utils._engines.known, plugins.module_utils._vendors.known, plugins.{module} as module"
    return json.loads(python(project, "-c", f"{imports}; print(json.dumps(eval({expression!r}, vars(module))))"))


def test_both_can_be_chosen(project):
    vendors, engines = value_of(project, "module_utils._module", "HARDWARE['vendor']['choices'], ENGINE['engine']['choices']")
    assert ("acme" in vendors, "crate" in engines) == (True, True)
    options = yaml.safe_load((project / "roles/pytorch/meta/argument_specs.yml").read_text())["argument_specs"]["main"]["options"]
    choosing = {name: {"acme", "crate"} & set(option.get("choices", [])) for name, option in options.items()}
    assert {name: new for name, new in choosing.items() if new} == {
        "pytorch_vendor": {"acme"},
        "pytorch_mirror_vendors": {"acme"},
        "pytorch_engine": {"crate"},
    }


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("plugins/doc_fragments/_hardware.py", "gaudi, acme,"),
        ("plugins/doc_fragments/_engine.py", "docker, crate,"),
        ("plugins/modules/accelerator_facts.py", "gaudi, acme,"),
        ("plugins/modules/node_info.py", "V(acme)"),
        ("roles/pytorch/templates/README.md.j2", '"acme": "`acme-top`"'),
        ("docs/reference/variables.md", "`docker`, `crate`,"),
        ("docs/reference/accelerators.md", "| Acme | None | `registry.example/acme/pytorch:1` |"),
        ("docs/reference/health.md", "| it has N dents | `memory_failed` | error | Acme's manual |"),
        ("docs/reference/health.md", "| the kernel logs a fall | `device_lost` | error | Acme's driver |"),
    ],
)
def test_the_documentation_has_them(project, file, text):
    assert text in (project / file).read_text()


@pytest.mark.parametrize("catalog", ["current", "omnia"])
def test_the_vendors_image_serves_for_either_catalog(project, catalog):
    names = value_of(project, "plugin_utils._planning.catalog", f"candidates('acme', None, {{}}, {catalog!r}, fall_through=False)")
    assert names == ["registry.example/acme/pytorch:1"]


def test_its_card_is_found_and_judged_by_its_rules(project, tmp_path):
    tree = hardware.Tree(tmp_path)
    tree.pci("0000:19:00.0", "ac3e", "0001", "1200", "acme")
    found = value_of(project, "module_utils._vendors.detection", f"detect(Host({str(tree.root)!r}))")
    assert (found["vendor"], found["state"]) == ("acme", "broken")
    assert [(each["code"], each["message"]) for each in found["problems"]] == [("memory_failed", "0000:19:00.0: it has 3 dents")]


def test_their_errors_are_diagnosed_for_the_tools_that_print_them(project):
    answers = {
        ("container", "the anvil has cracked: an illegal memory access"): "device_fault",
        ("container", "crated is asleep"): "engine_stopped",
        ("acme-top", "no anvil"): "no_driver",
        ("crate", "crated is asleep"): "engine_stopped",
        ("crate", "manifest unknown"): "image_not_found",
        ("skopeo", "crated is asleep, and the anvil has cracked"): "step_failed",
    }
    expression = f"[diagnose('Doing it', text, 'step_failed', tool)['code'] for tool, text in {list(answers)}]"
    assert value_of(project, "module_utils._system.diagnosis", expression) == list(answers.values())


def test_its_peaks_are_in_the_datasheet(project):
    expression = "{key[1]: rate for key, rate in ATTAINABLE.items() if key[0] == 'ac3e:0001'}"
    assert value_of(project, "plugin_utils._planning.datasheet", expression) == {"float32": 5, "bfloat16": 50}


def test_its_builds_make_environments(project):
    assert value_of(project, "plugin_utils._settings.hub_checks", "REFINE['env_build']('env_build', 'anvil7')") == "anvil7"
    need = {"tool": "pip", "platform": "linux/amd64", "torch": "2.13.0", "python": "", "packages": [], "builds": ["anvil7"]}
    no_sources = "type('Pip', (), {'torch_index': '', 'pip_variables': {}})"
    recipe = value_of(project, "plugin_utils._planning.environments", f"recipe_for({need}, {no_sources}, [])")
    assert (recipe["vendor"], recipe["name"], recipe["size"]) == ("acme", "pip/pytorch:2.13.0-anvil", 5e9)


def test_the_launcher_knows_its_toolkit(project):
    environ = dict.fromkeys(["ANVIL_HOME", "ANVIL_NUMBER", "ANVIL_DEBUG"], "1")
    assert value_of(project, "module_utils._launcher.variables", f"users_own({environ})") == ["ANVIL_DEBUG"]
    torch = {"version": "2.13.0", "cuda": None, "hip": None, "anvil": "7.1", "python": "3.12"}
    assert value_of(project, "module_utils._launcher.check_text", f"_torch_text({torch})") == "2.13.0 (Anvil 7.1), Python 3.12"


def test_its_cards_own_ports_are_no_network_adapters(project):
    assert "acme_" in value_of(project, "module_utils._health.network", "OF_CARDS")


@pytest.mark.parametrize("name", VENDORS)
def test_a_vendor_has_an_image_and_each_of_its_builds_leads_back_to_it(name):
    vendor = VENDORS[name]
    assert vendor.images
    for build in vendor.builds([], None, wheels=True) + vendor.builds([], None, wheels=False):
        assert [other for other, packaging in PACKAGING.items() if re.fullmatch(packaging.pattern, build)] == [name]


@pytest.mark.parametrize("module", ["image_info", "image_mirror", "_cluster_lock"])
def test_a_module_that_runs_no_engine_carries_no_engine_and_no_vendor(module):
    imported = python(CHECKOUT, "-c", f"import sys, plugins.modules.{module}; print(*sys.modules)").split()
    assert f"plugins.modules.{module}" in imported
    assert [name for name in imported if "._vendors." in name or "._engines." in name] == []
