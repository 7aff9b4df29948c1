"""What a module writes to its host's journal."""

import json

import pytest
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.testing import patch_module_args

from plugins.module_utils._module import Module
from plugins.plugin_utils import _payload
from unit.modules import load

SHORT = "a line of a short script"
SOURCE = _payload.container_files()
HUB = {"hub": "/hub", "cluster": "a"}
BUILD = {"hub": "/hub", "sources": {"channels": ["conda-forge"]}, "scripts": {"a.py": SHORT}, "options": {"tmp": "/tmp"}}
CALLS = [
    ("image_verify", {"name": "lab/app:1", "files": SOURCE}),
    ("image_verify", {"name": "lab/app:1", "deployment": {"spec": {"units": ["cuda:0" * 1000]}}}),
    ("image_activate", {"name": "lab/app:1", "files": _payload.launcher_files("python3")}),
    ("image_activate", {"name": "lab/app:1", "engine_args": ["-e", f"HF_TOKEN={SHORT}"]}),
    ("_allreduce", {"deployment": {"a": 1}, "place": {"a": 1}, "job": "a", "timeout": 5, "files": SOURCE}),
    ("_hub_files", {**HUB, "files": [{"path": "README.md", "text": SHORT}], "remove": []}),
    ("_profile", {"text": SHORT}),
    ("_environment", {**BUILD, "environments": {}}),
    ("_sif", {**BUILD, "images": {"a": {"site": {"text": SHORT}}}, "registry": {"address": "head:5001"}}),
]


@pytest.mark.parametrize(("name", "arguments"), CALLS)
def test_the_call_is_logged_without_any_files_and_the_module_still_gets_them(monkeypatch, capsys, name, arguments):
    logged = []
    monkeypatch.setattr(AnsibleModule, "log", lambda _self, message, log_args=None: logged.append(f"{message} {log_args}"))
    with patch_module_args(arguments):
        module = Module(load(name).ARGUMENTS)
        with pytest.raises(SystemExit):
            module.exit_json(msg=SHORT)
    [entry] = logged
    assert (entry.startswith("Invoked with "), SHORT in entry, len(entry) < 3000) == (True, False, True)
    assert all(value in entry for key, value in arguments.items() if key in ("name", "hub"))
    assert all(module.params[key] == value for key, value in arguments.items() if key in ("files", "scripts", "text", "engine_args"))
    assert json.loads(capsys.readouterr().out)["msg"] == SHORT  # no_log would have blanked it
