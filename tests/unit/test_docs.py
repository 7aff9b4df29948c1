"""What the docs say, against the code. test_manual.py checks their shape and their links."""

import re

from checks import docs, lists, manual
from lab.cache import CHECKOUT

from plugins.module_utils import _module
from plugins.module_utils._engines.known import ENGINES
from plugins.module_utils._problems import CODES
from plugins.module_utils._vendors.known import VENDORS
from plugins.plugin_utils._settings.specs import SPECS


def test_the_generated_tables_are_current():
    assert [path.name for path, text in docs.pages().items() if path.read_text() != text] == [], "run: make docs"


def test_the_written_lists_of_vendors_and_engines_are_current():
    assert [path.name for path, text in lists.files().items() if path.read_text() != text] == [], "run: make docs"


def test_every_code_that_is_raised_is_listed_and_every_listed_code_is_used():
    files = [path for folder in ("plugins", "roles") for path in (CHECKOUT / folder).rglob("*.py") if path.name != "_problem_table.py"]
    source = "".join(path.read_text() for path in files)
    assert set(re.findall(r'\b(?:problem|Failure|Fault)\(\s*"(\w+)"', source)) <= set(CODES)
    assert [code for code in CODES if f'"{code}"' not in source] == []


def test_the_docs_name_only_variables_that_exist():
    others = {"nodes", "registry_server", "registry_replicas", "result", "cpu", "amd", "nvidia", "gaudi"}  # groups, a fact, Omnia's names
    for step in ("registry", "mirror", "pull", "verify", "activate"):  # roles and tags, and what the roles register
        others |= {step, f"{step}_result"}
    for page in manual.PAGES:
        assert set(re.findall(r"(?<![\w/.-])pytorch_([a-z_]*[a-z])\b", page.read_text())) <= {*SPECS, *others}, page


def test_every_setting_is_in_exactly_one_group():
    assert sorted(name for names in docs.GROUPS.values() for name in names.split()) == sorted(SPECS)


def test_every_vendor_and_engine_can_be_chosen():
    assert set(SPECS["vendor"]["choices"]) == set(_module.HARDWARE["vendor"]["choices"]) == {"auto", *VENDORS}
    assert set(SPECS["mirror_vendors"]["choices"]) == set(VENDORS)
    assert {*SPECS["engine"]["choices"], *SPECS["env_tool"]["choices"]} == set(_module.ENGINE["engine"]["choices"]) == {"auto", *ENGINES}
