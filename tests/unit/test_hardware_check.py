"""make hardware-check, on this machine's CPU."""

import json
import os
import socket
import subprocess
import sys

import pytest
from lab import hardware
from lab.cache import CHECKOUT
from lab.hardware import address, uuid
from lab.tools import torch_environment

from plugins.module_utils._problems import Failure
from tools.hardware_check import environment, redaction
from unit.builders import accelerator, codes
from unit.test_health import SERIAL, xml


def make(tmp_path, arguments):
    output = tmp_path / "check.json"
    env = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "PYTHON"))}
    argv = ["make", "hardware-check", f"ARGS=--output={output} {arguments}"]
    done = subprocess.run(argv, cwd=CHECKOUT, env=env, capture_output=True, text=True, timeout=900, check=False)
    return done, json.loads(output.read_text())


def test_it_runs_the_full_probe_and_compares_the_rate(tmp_path):
    done, report = make(tmp_path, f"--python={torch_environment()}/bin/python --burn-in=1")
    if report["accelerator"]["vendor"] != "cpu":
        pytest.skip("this machine has an accelerator, and the lab's PyTorch is for CPUs")
    assert done.returncode == 0, done.stdout + done.stderr
    (device,) = report["probe"]["devices"]
    assert (device["checkpoint"], device["burn_in"]["products"] > 0, report["probe"]["allreduce"]["ranks"]) == (True, True, 2)
    assert (device["attention_kernels"], device["compiled"]) == (["flash", "default"], True)
    assert device["training"]["tokens_per_second"] > 0 < report["probe"]["allreduce"]["training"]["tokens_per_second"]
    assert [(each["number_format"], each["ours"]) for each in report["comparisons"]] == list(device["matmul_tflops"].items())
    assert all(each["reference"] > 0 for each in report["comparisons"])


def test_a_python_without_torch_fails_and_still_leaves_a_report(tmp_path):
    done, report = make(tmp_path, "--python=/bin/false")
    assert (done.returncode != 0, report["status"], codes(report["problems"])[-1]) == (True, "fail", "torch_broken")


@pytest.mark.parametrize(
    ("model", "driver", "python", "packages"),
    [
        ("h100", "580.105.08", (3, 12), ["torch==2.14.*", "numpy"]),
        ("h100", "570.86.15", (3, 12), ["torch==2.10.*", "numpy"]),
        ("v100", "580.105.08", (3, 12), ["torch==2.10.*", "numpy"]),
        ("h100", "580.105.08", (3, 9), ["torch==2.8.*", "numpy"]),
        ("a100", "470.256.02", (3, 11), ["torch==2.0.*", "numpy<2"]),
    ],
)
def test_it_installs_the_newest_torch_that_the_driver_the_cards_and_python_can_run(tree, model, driver, python, packages):
    hardware.nvidia(tree, model=model, driver=driver)
    assert environment.packages_for(accelerator(tree), python) == packages


def test_where_no_torch_fits_it_downloads_none(tree):
    hardware.nvidia(tree, model="a100", driver="470.256.02")
    with pytest.raises(Failure, match=r"driver 470\.256\.02 and Python 3\.12"):
        environment.packages_for(accelerator(tree), (3, 12))


@pytest.mark.parametrize(("cuda", "is_taken"), [("12.8", True), ("13.0", False), (None, False)])
def test_a_torch_that_is_there_is_taken_only_if_the_driver_can_run_it(tree, tmp_path, monkeypatch, cuda, is_taken):
    hardware.nvidia(tree, driver="570.86.15")
    (tmp_path / "torch.py").write_text(f"import types\n__version__, _C, version = '2.10.0', None, types.SimpleNamespace(cuda={cuda!r})")
    (tree.root / "bin/python3").symlink_to(sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(environment, "_install", lambda _accelerator: "installed")
    assert environment._choose(accelerator(tree)) == ("python3" if is_taken else "installed")


def test_names_serials_and_uuids_are_removed_wherever_they_stand(tree, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "gpu7")
    extra = SERIAL + xml("gpu_recovery_action", "Reset") + "\n" + xml("platformInfo/chassis_serial_number", "555000")
    hardware.nvidia(tree, extra={1: extra})
    hardware.kernel_log(tree, f"NVRM: Xid (PCI:{address(1)[:-2]}): 48, pid=7, name=thesis.py, DBE")
    found = accelerator(tree)
    listing = redaction.without_identities(hardware.nvidia_xml([1], extra={1: extra}))
    report = {"accelerator": found, "xml": listing, "error": "gpu7.lab.example.org:29500 and gpu7:1 refused; gpu77 did not"}
    text = json.dumps(redaction.redacted(report, redaction.secrets_of(found)))
    assert [word for word in ("1650000000001", "555000", uuid(0), uuid(1), "thesis", "gpu7:", "example") if word in text] == []
    assert [word for word in (address(1), "<gpu_recovery_action>Reset", "Xid", "580.105.08", "gpu77") if word not in text] == []
