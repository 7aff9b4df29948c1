"""What pytorch-run's zipapp holds, and how one takes the place of another."""

import json
import modulefinder
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from plugins.module_utils._node import launcher
from plugins.module_utils._node import state as node_state
from plugins.module_utils._system import archive
from plugins.module_utils._system.host import launcher_python
from plugins.plugin_utils import _payload
from unit.modules import launcher_files, pull_app


def modules_in(sources):
    return {name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for name in sources}


def installed():
    [app] = [Path(path) for path in node_state.load()["files"] if path.endswith(archive.NAME)]
    return app


def starts():
    return subprocess.run([launcher.LAUNCHER, "--dry-run"], cwd="/", capture_output=True, check=False).returncode == 0


@pytest.fixture
def activate(run, world):
    """Activates one image, each time that it is called. Returns whether that was a change."""
    reference = pull_app(run, world)["reference"]
    return lambda: run("image_activate", name=reference)["changed"]


def test_it_holds_each_module_that_the_launcher_can_import_and_no_other(tree):
    folder = _payload.ROOT / "plugins/module_utils"
    for path in folder.rglob("*.py"):
        copy = tree.write(f"all/torchyard/{path.relative_to(folder)}", path.read_text())
        copy.with_name("__init__.py").touch()
    finder = modulefinder.ModuleFinder([str(tree.root / "all")])
    finder.run_script(str(tree.write("main.py", _payload.MAIN)))

    held = modules_in(_payload.launcher_sources())
    assert held == {name for name, module in finder.modules.items() if module.__file__}
    assert {"torchyard._launcher.pinning", "torchyard._monitoring.acting"} <= held  # which only functions import
    assert not {"torchyard._module", "torchyard._node.pull", "torchyard._hub.sif", "torchyard._registry"} & held


def test_it_runs_by_itself_and_each_of_its_modules_loads_without_ansible(tmp_path):
    app, sources = tmp_path / archive.NAME, _payload.launcher_sources()
    archive.write(app, archive.as_text(sources), sys.executable, check=False)
    assert "--dry-run" in subprocess.check_output([sys.executable, "-IS", app, "--help"], text=True)
    script = "import sys; sys.path.append(sys.argv[1]); print(len([__import__(name) for name in sys.argv[2:]]))"
    names = modules_in(sources) - {"__main__"}
    assert int(subprocess.check_output([sys.executable, "-IS", "-c", script, app, *names])) == len(names)


def test_the_same_sources_give_the_same_bytes_and_no_date(tmp_path):
    for name, sources in (("one", {"a.py": "A = 'ä'", "b.py": ""}), ("two", {"b.py": "", "a.py": "A = 'ä'"})):
        assert archive.write(tmp_path / name / archive.NAME, archive.as_text(sources), sys.executable, check=False)
    assert (tmp_path / "one" / archive.NAME).read_bytes() == (tmp_path / "two" / archive.NAME).read_bytes()
    with zipfile.ZipFile(tmp_path / "one" / archive.NAME) as app:
        assert {member.date_time for member in app.infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_a_start_loads_bytecode_and_works_without_it(activate):
    activate()
    [bytecode] = installed().parent.glob("*.zip")
    archive.write(installed(), archive.as_text({"torchyard/__init__.py": "raise SystemExit(1)"}), launcher_python(), check=False)
    assert (starts(), activate()) == (True, True)

    before = bytecode.stat().st_ino
    assert (activate(), bytecode.stat().st_ino) == (False, before)
    os.truncate(bytecode, 1000)
    assert (starts(), activate(), zipfile.is_zipfile(bytecode)) == (True, False, True)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("harm", [Path.unlink, flip_a_bit, lambda path: os.truncate(path, 1000), lambda path: path.chmod(0o600)])
def test_the_survey_sees_a_damaged_zipapp_and_the_switch_mends_it(run, tree, activate, harm):
    def is_current():
        return wanted.items() <= run("node_info")["files"].items()

    activate()
    within = tree.root / tree.root.relative_to("/")  # where the survey looks, since it takes the tree for the machine's root
    within.parent.mkdir(parents=True, exist_ok=True)
    within.symlink_to(tree.root)
    wanted = _payload.fingerprints(launcher_files(launcher_python()))
    assert is_current()
    harm(installed())
    assert (is_current(), activate(), is_current()) == (False, True, True)


def test_a_library_of_loose_files_stays_for_its_jobs_until_the_next_switch_and_a_strangers_folder_for_good(tree, activate):
    old, notes = tree.write("lib/0123456789ab/torchyard/_launcher/cli.py"), tree.write("lib/notes/mine")
    tree.write("pytorch-run", f"#!/usr/bin/python3\n# Written by Torchyard\nsys.path.insert(0, {str(old.parents[2])!r})\n", 0o755)
    assert (activate(), starts(), old.exists()) == (True, True, True)

    first, files = installed(), launcher_files(launcher.PYTHON_PLACEHOLDER)
    newer = json.loads(json.dumps(files).replace(first.parent.name, "f" * 12))
    assert launcher.install(newer, node_state.load(), check=False)
    assert (starts(), first.exists(), old.exists(), notes.exists()) == (True, True, False, True)
