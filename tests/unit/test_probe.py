"""The probe on real PyTorch, with faults injected from outside. Each "device" is the CPU, told apart by its selector."""

import importlib.util
import os

import pytest
from lab import images, tools
from lab.cache import CHECKOUT

from plugins.module_utils._system import probing, process
from plugins.module_utils._vendors.base import new_spec, new_unit
from unit.builders import codes

FILES = CHECKOUT / "roles/pytorch/files"
SABOTAGE = """
import os, signal, sys, time
fault = os.environ.get("FAULT", "")
if fault == "hang":
    time.sleep(600)
if fault == "crash":
    os.kill(os.getpid(), signal.SIGSEGV)
if fault == "no-torch":
    sys.modules["torch"] = None
if fault == "banner":
    print("== CUDA ==\\nTORCHYARD-RESULT {}\\n" + "x" * 300000, end="")
if fault in ("element", "nan", "tf32", "gradient", "bfloat16"):
    import torch
    real = torch.matmul
    def matmul(a, b):
        if fault == "tf32":
            a = ((a.view(torch.int32) >> 13) << 13).view(torch.float32)
        product = real(a, b)
        if fault == "gradient" and product.requires_grad:
            product.register_hook(lambda gradient: gradient * 2)
        elif len(product) > 1000 and (fault in ("element", "nan") or str(a.dtype).endswith(fault)):
            product[1020, 777] += float("nan") if fault == "nan" else 1
        return product
    torch.matmul = matmul
if "sum" in fault and os.environ.get("RANK") == "1":
    import torch.distributed as group
    reduce = group.all_reduce
    def all_reduce(data):
        reduce(data)
        data[-1] += len(data) > 100
    group.all_reduce = all_reduce
"""


@pytest.fixture(scope="module")
def python():
    return str(tools.conda_env("torch", images.TORCH["current"]) / "bin/python")


@pytest.fixture
def run(python, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SABOTAGE)

    def probe(faults, backend="cpu", script="probe.py", timeout=120, **options):
        units = [{**new_unit(f"dev:{n}"), "pci_address": f"0000:0{n}:00.0", "selector": fault} for n, fault in enumerate(faults)]
        spec = {**new_spec(backend, units), "selector_variable": "FAULT"}
        request = probing.request(spec, units, level="smoke", timeout=timeout, **options)
        outcome = process.run([python, str(FILES / script), request], 300, {"PYTHONPATH": str(tmp_path), "OMP_NUM_THREADS": "1"})
        return probing.results(spec, units, outcome) if script == "probe.py" else probing.parse(outcome.stdout)

    return probe


def test_each_fault_is_pinned_to_its_device_and_the_others_still_report(run):
    result = run(["banner", "element", "nan", "crash", "tf32", "gradient", "no-torch"])
    assert [device["status"] for device in result["devices"]] == ["pass"] + ["fail"] * 6
    assert codes(result["problems"]) == ["wrong_result", "wrong_result", "device_crashed", "wrong_result", "wrong_result", "torch_broken"]
    messages = [problem["message"] for problem in result["problems"]]
    assert all(message.startswith(f"dev:{n} (0000:0{n}:00.0): ") for n, message in enumerate(messages, 1))
    assert "element [1020, 777]" in messages[0]
    assert "[1020, 777] is nan" in messages[1]
    assert "Segmentation fault" in messages[2]
    assert "gradient" in messages[4]
    assert result["devices"][0]["matmul_tflops"]["float32"] > 0
    assert result["torch"]["file"].endswith("torch/__init__.py")


def test_a_hang_does_not_hold_up_the_others(run):
    result = run(["hang", "healthy"], timeout=20)
    assert ([device["status"] for device in result["devices"]], codes(result["problems"])) == (["fail", "pass"], ["device_hung"])


@pytest.mark.parametrize("backend", ["cuda", "rocm", "hpu"])
def test_the_cpu_never_stands_in_for_an_accelerator(run, backend):
    result = run(["healthy"], backend)
    assert (codes(result["problems"]), result["devices"][0]["matmul_tflops"]) == (["wrong_build"], {})


def test_the_check_is_exact_in_every_number_format(python, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SABOTAGE)
    script = "import probe\nprobe.load_torch()\nfor name in reversed(probe.FORMATS): probe.check_matmul(probe.Device('cpu'), name, {})"
    path = {"PYTHONPATH": f"{tmp_path}:{FILES}"}
    assert process.run([python, "-c", script.format(600)], 300, path).ok
    script = "import probe\nprobe.load_torch()\nprobe.check_matmul(probe.Device('cpu'), 'bfloat16', 1024)"
    assert (
        "bfloat16 matmul of size 1024: element [1020, 777]"
        in process.run([python, "-c", script], 300, {**path, "FAULT": "bfloat16"}).stderr
    )


def test_a_wrong_sum_names_its_rank(run):
    (record,) = run(["sum"], script="allreduce.py", ranks=2, nodes=1, node_rank=0, master="127.0.0.1", port=29611)
    assert record["error"] == {"code": "wrong_result", "message": "the all-reduce gave a wrong sum on rank 1"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "2000000 100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_threads_respect_quota_and_affinity(tree, monkeypatch, files, expected):
    found = importlib.util.spec_from_file_location("probe", FILES / "probe.py")
    probe = importlib.util.module_from_spec(found)
    found.loader.exec_module(probe)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _pid: set(range(8)))
    for name, text in files.items():
        tree.write(name, text)
    assert probe.cpu_threads(str(tree.root)) == expected


def test_silence_and_the_wrong_card_are_failures():
    units = [{**new_unit(f"cuda:{n}"), "pci_address": f"0000:0{n}:00.0"} for n in range(3)]
    lines = "".join(f'{probing.MARK}{{"device": "cuda:{n}", "ran_on": {{"pci_address": "0000:00:00"}}}}\n' for n in (0, 1))
    result = probing.results(new_spec("cuda", units=units), units, process.Outcome(0, lines, ""))
    assert [device["status"] for device in result["devices"]] == ["pass", "fail", "fail"]
    assert codes(result["problems"]) == ["wrong_device", "probe_failed"]
