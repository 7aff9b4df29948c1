import re

from checks import docs
from lab.cache import CHECKOUT

from plugins.module_utils._problems import CODES
from plugins.plugin_utils._settings.reading import specs

PAGES = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]


def test_the_generated_tables_are_current():
    assert [path.name for path, text in docs.pages().items() if path.read_text() != text] == [], "run: make docs"


def test_every_code_that_is_raised_is_listed_and_every_listed_code_is_used():
    files = [path for folder in ("plugins", "roles") for path in (CHECKOUT / folder).rglob("*.py") if path.name != "_problems.py"]
    source = "".join(path.read_text() for path in files)
    assert set(re.findall(r'\b(?:problem|Failure|Fault)\(\s*"(\w+)"', source)) <= set(CODES)
    assert [code for code in CODES if f'"{code}"' not in source] == []


def test_the_docs_name_only_variables_and_pages_that_exist():
    others = {"nodes", "registry_server", "result", "cpu", "amd", "nvidia", "gaudi"}  # groups, a fact, Omnia's names
    for page in PAGES:
        text = page.read_text()
        assert set(re.findall(r"(?<![\w/.-])pytorch_([a-z_]*[a-z])\b", text)) <= {*specs(), *others}, page
        assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == [], page
