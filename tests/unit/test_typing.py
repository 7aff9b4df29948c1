"""The records have named types, which mypy holds the code to."""

import ast
import subprocess
import sys

from lab.cache import CHECKOUT

TREES = [ast.parse(path.read_text()) for path in sorted((CHECKOUT / "plugins").rglob("*.py"))]


def names_in(*expressions):
    found = [node for expression in expressions if expression for node in ast.walk(expression)]
    return {node.id for node in found if isinstance(node, ast.Name)} | {node.attr for node in found if isinstance(node, ast.Attribute)}


def aliases_of(name):
    """The name, and every type alias that is built from it, directly or through other aliases."""
    assignments = [node for tree in TREES for node in tree.body if isinstance(node, ast.Assign)]
    found = {name}
    while more := {alias for node in assignments if names_in(node.value) & found for alias in names_in(*node.targets)} - found:
        found |= more
    return found


def signatures():
    for tree in TREES:
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                parameters = [each for each in ast.walk(node.args) if isinstance(each, ast.arg)]
                yield names_in(node.returns, *(each.annotation for each in parameters))


def test_few_signatures_are_untyped():
    everything, vague = list(signatures()), aliases_of("Any") | aliases_of("object")
    untyped = [names for names in everything if names & vague]
    print(f"{len(untyped)} of {len(everything)} functions")
    assert len(untyped) <= 0.15 * len(everything)


def test_nothing_is_cast():
    assert "cast" not in names_in(*TREES)


def test_mypy_rejects_a_misspelt_key(tmp_path):
    (tmp_path / "misspelt.py").write_text(
        "from plugins.module_utils._types import NodeFacts\n\n"
        "def vendor(facts: NodeFacts) -> str:\n"
        '    return facts["accelerator"]["vendorz"]\n'
    )
    argv = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path / "cache", tmp_path / "misspelt.py"]
    done = subprocess.run(argv, cwd=CHECKOUT, capture_output=True, text=True, timeout=300, check=False)
    assert 'TypedDict "Accelerator" has no key "vendorz"' in done.stdout
