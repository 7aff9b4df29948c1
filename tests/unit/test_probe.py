"""The probe on real PyTorch, with faults injected from outside. Each "device" is the CPU, told apart by its selector."""

import json
import re

import pytest
from lab import sabotage, tools
from lab.cache import CHECKOUT

from plugins.module_utils._system import probing, process
from plugins.module_utils._vendors.base import new_spec, new_unit
from unit.builders import codes

FILES = CHECKOUT / "roles/pytorch/files"
TWO_RANKS = {"script": "allreduce.py", "ranks": 2, "nodes": 1, "node_rank": 0, "master": "127.0.0.1"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sabotage")
    (folder / "sitecustomize.py").write_text(sabotage.SITECUSTOMIZE)
    return folder


@pytest.fixture(scope="module")
def launch(folder):
    python = str(tools.torch_environment() / "bin/python")

    def launch(request, script="probe.py"):
        env = {"PYTHONPATH": str(folder), "OMP_NUM_THREADS": "1", "FAULT_LOG": str(folder / "witnesses")}
        return process.run([python, str(FILES / script), request], 600, env)

    return launch


@pytest.fixture(scope="module")
def run(launch):
    """Return each device's record, by the name of its fault."""

    def run(faults, script="probe.py", neighbours=(), also="", **options):
        def entries(names):
            return [{"device": name, "selector": f"{name}+{also}"} for name in names]

        request = {"backend": "cpu", "level": "smoke", "timeout": 240, "variable": "FAULT", **options}
        request.update(devices=entries(faults), neighbours=entries(neighbours))
        return {record.get("device"): record for record in probing.parse(launch(json.dumps(request), script).stdout)}

    return run


def wrong(record):
    assert record["error"]["code"] == "wrong_result", record
    return record["error"]["message"]


def judged(launch, faults, backend="cpu", level="smoke", **options):
    units = [{**new_unit(f"dev:{n}"), "pci_address": f"0000:0{n}:00.0", "selector": fault} for n, fault in enumerate(faults)]
    spec = {**new_spec(backend, units), "selector_variable": "FAULT"}
    return probing.results(spec, units, launch(probing.request(spec, units, level=level, timeout=240, **options)))


def test_the_host_pins_each_failure_to_its_device_and_the_others_still_report(launch):
    result = judged(launch, ["banner+cell-0+cell-1", "nan", "crash", "no-torch"])  # smoke sweeps no memory
    assert [device["status"] for device in result["devices"]] == ["pass", "fail", "fail", "fail"]
    assert codes(result["problems"]) == ["wrong_result", "device_crashed", "torch_broken"]
    messages = [problem["message"] for problem in result["problems"]]
    assert all(message.startswith(f"dev:{n} (0000:0{n}:00.0): ") for n, message in enumerate(messages, 1))
    assert "[1020, 777] is nan" in messages[0]
    assert "Segmentation fault" in messages[1]
    assert result["devices"][0]["matmul_tflops"]["float32"] > 0
    assert not {"memory_swept_mib", "burn_in"} & set(result["devices"][0])
    assert result["torch"]["file"].endswith("torch/__init__.py")


@pytest.mark.parametrize("backend", ["cuda", "rocm", "hpu"])
def test_the_cpu_never_stands_in_for_an_accelerator(launch, backend):
    result = judged(launch, ["healthy"], backend)
    assert (codes(result["problems"]), result["devices"][0]["matmul_tflops"]) == (["wrong_build"], {})


NUMBERS = r"is -?[\d.]+, not -?[\d.]+"
AT_SMOKE = {
    "mantissa-float32-left": rf"float32 matmul of size 1024 with full mantissas on the left: element \[\d+, \d+\] {NUMBERS}",
    "mantissa-float32-right": rf"float32 matmul of size 1024 with full mantissas on the right: element \[\d+, \d+\] {NUMBERS}",
    "rare": rf"float32 matmul of size 128 with .*, product \d+: element \[100, 77\] {NUMBERS}",
    "timed": rf"float32 matmul of size 1024 with dense inputs, product 5: element \[1020, 777\] {NUMBERS}",
    "gradient": rf"gradient: element \[\d+, \d+\] {NUMBERS}",
    "convolution": rf"float32 convolution: element \[1, 20, 7, 9\] {NUMBERS}",
}


@pytest.fixture(scope="module")
def at_smoke(run):
    return run(["healthy", *AT_SMOKE])


@pytest.mark.parametrize("fault", AT_SMOKE)
def test_smoke_finds_a_silent_error(at_smoke, fault):
    assert re.fullmatch(AT_SMOKE[fault], wrong(at_smoke[fault]))
    assert "error" not in at_smoke["healthy"]


@pytest.fixture(scope="module")
def at_full(run):
    faults = ["healthy", "cell-1", "mantissa-bfloat16-left+has-bfloat16", "mantissa-bfloat16-right+has-bfloat16"]
    return run(faults, level="full", also="little-memory+no-compiler")


def test_running_out_of_memory_only_shortens_the_sweep(at_full):
    assert "error" not in at_full["healthy"]
    assert at_full["healthy"]["memory_swept_mib"] == 1024 - 64
    assert at_full["healthy"]["checkpoint"]


def test_whatever_befalls_torch_compile_is_a_warning_and_keeps_the_devices_results(launch):
    causes = {
        "compiled": "the compiled kernel gave a wrong result: element [77] is ",
        "compiler-crash": "it crashed (its process was killed by signal 11",
        "compiler-off": "it ran the function without compiling it",
        "no-compiler": "there is no C and C++ compiler",
    }
    result = judged(launch, causes, level="full", sweep=False)
    assert [(device["status"], device["compiled"], "training" in device) for device in result["devices"]] == [("pass", False, True)] * 4
    for number, (found, words) in enumerate(zip(result["problems"], causes.values(), strict=True)):
        assert (found["code"], found["device"], words in found["message"]) == ("compile_broken", f"dev:{number}", True), found


def test_full_names_a_bad_cell_far_past_256_mb(at_full):
    found = re.fullmatch(r"memory sweep: the word at offset 0x2bc00028 \(700 MiB\) is (\w+), not (\w+)", wrong(at_full["cell-1"]))
    assert int(found[1], 16) - int(found[2], 16) == 32
    assert at_full["cell-1"]["memory_gbps"] > 0


@pytest.mark.parametrize("side", ["left", "right"])
def test_full_finds_a_dropped_bit_in_16_bits(at_full, side):
    record = at_full[f"mantissa-bfloat16-{side}+has-bfloat16"]
    assert wrong(record).startswith(f"bfloat16 matmul of size 1024 with full mantissas on the {side}: ")
    assert list(record["matmul_tflops"]) == ["float32"]


@pytest.fixture(scope="module")
def burnt_in(run):
    return run(["healthy", "hot-wrong", "hot-slow", "hot-crash", "crash"], burn_in=9)


def test_a_healthy_device_works_through_the_whole_burn_in(burnt_in):
    assert "error" not in burnt_in["healthy"]
    figures = burnt_in["healthy"]["burn_in"]
    assert set(figures) == {"seconds", "products", "number_format", "first_tflops", "tflops"}
    assert (figures["seconds"] >= 9, figures["products"] > 1, figures["number_format"]) == (True, True, "float32")
    assert burnt_in["crash"]["error"]["code"] == "device_crashed"


def test_a_wrong_result_under_load_says_when_it_came(burnt_in):
    record = burnt_in["hot-wrong"]
    found = re.fullmatch(rf"after ([\d.]+) s of burn-in: float32 matmul .*: element \[1020, 777\] {NUMBERS}", wrong(record))
    assert record["burn_in"]["seconds"] >= float(found[1]) - 0.1
    assert record["burn_in"]["products"] > 0


def test_a_crash_under_load_keeps_the_figures_from_before_it(burnt_in):
    record = burnt_in["hot-crash"]
    assert record["error"]["code"] == "device_crashed"
    assert record["error"]["message"].startswith(f"after {record['burn_in']['seconds']:.1f} s of burn-in: ")
    assert record["matmul_tflops"]["float32"] > 0


def test_a_device_that_slows_under_load_shows_it_in_its_last_rate(burnt_in):
    record = burnt_in["hot-slow"]
    assert "error" not in record
    assert record["burn_in"]["tflops"] < record["burn_in"]["first_tflops"] / 3


def test_neighbours_work_while_the_suspect_is_measured_and_report_only_wrong_results(run, folder):
    records = run(["witness-suspect"], neighbours=["witness-neighbour", "element", "crash", "no-torch"])
    assert set(records) == {"witness-suspect", "element"}
    assert "error" not in records["witness-suspect"]
    assert "element [1020, 777]" in wrong(records["element"])
    products = " ".join((folder / "witnesses").read_text().split())
    assert products.startswith("neighbour")
    assert "suspect neighbour" in products
    assert products.endswith("neighbour")


def test_a_wrong_sum_names_its_rank(run):
    (record,) = run(["healthy"], **TWO_RANKS, port=29611, env_together={"FAULT": "sum"}).values()
    assert record["error"] == {"code": "wrong_result", "message": "the all-reduce gave a wrong sum on rank 1"}


OF_ONE_RANK = {
    "rank-gradient": "for the same batch, the gradients of rank 1 (b) differ from those of rank 0 (a)",
    "rank-average": "averaging equal gradients gave other ones on rank 1 (b)",
    "rank-late": "after training, the weights of rank 1 (b) differ from those of rank 0 (a)",
}


@pytest.mark.parametrize("fault", OF_ONE_RANK)
def test_one_ranks_wrong_gradients_name_it(run, fault):
    (record,) = run(["a", "b"], **TWO_RANKS, port=29615, train=True, env_together={"FAULT": fault}).values()
    assert record["error"] == {"code": "wrong_result", "message": OF_ONE_RANK[fault], "doubtful": True}


def test_healthy_ranks_train_together_over_tcp(run):
    (record,) = run(["healthy"], **TWO_RANKS, port=29613, train=True).values()
    assert record["training"]["tokens_per_second"] > 0
    assert (record["ranks"], record["library"], record["transport"]) == (2, "gloo", "tcp")


def test_silence_and_the_wrong_card_are_failures():
    units = [{**new_unit(f"cuda:{n}"), "pci_address": f"0000:0{n}:00.0"} for n in range(3)]
    lines = "".join(f'{probing.MARK}{{"device": "cuda:{n}", "ran_on": {{"pci_address": "0000:00:00"}}}}\n' for n in (0, 1))
    result = probing.results(new_spec("cuda", units=units), units, process.Outcome(0, lines, ""))
    assert [device["status"] for device in result["devices"]] == ["pass", "fail", "fail"]
    assert codes(result["problems"]) == ["wrong_device", "probe_failed"]
