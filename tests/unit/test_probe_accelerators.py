"""The probe's code for accelerators, on real PyTorch. The tensors are the CPU's, and stand-ins answer for the vendors."""

import json

import pytest
from lab import sabotage, tools
from lab.cache import CHECKOUT

from plugins.module_utils._system import process

# Prints {scenario: what came of it}. One process runs them all, since importing torch takes longer than any of them.
SCENARIOS = """
import contextlib, json, os, sys, weakref
from types import SimpleNamespace as Stub
from unittest import mock

import probe_host
probe_host.load_torch("rocm")
import torch
import probe_exact, probe_levels, probe_memory, probe_rates, probe_training
from probe_device import Device
from probe_records import Fault

GIB, CPU, real_matmul = 2**30, torch.device("cpu"), torch.matmul
seen = {"variables": {name: os.environ.get(name) for name in ("HIPBLASLT_ALLOW_TF32", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE")}}


def nothing(*arguments):
    pass


def accelerator_matmul(a, b):
    return real_matmul(a.float(), b.float()).to(a.dtype)


@contextlib.contextmanager
def sabotaged(fault, matmul=accelerator_matmul):
    with mock.patch.dict(os.environ, FAULT=fault), mock.patch.multiple(torch, matmul=matmul, empty=torch.empty):
        with mock.patch.object(torch, "bitwise_xor", torch.bitwise_xor):
            exec(sys.argv[1], {})
            yield


def outcome(test, *arguments):
    try:
        test(*arguments)
    except Fault as fault:
        return str(fault)
    return "pass"


@contextlib.contextmanager
def amd(name="AMD Instinct MI300X", arch="gfx942:sramecc+", units=304, integrated=0, free=100 * GIB):
    card = Stub(name=name, gcnArchName=arch, multi_processor_count=units, is_integrated=integrated)
    api = dict.fromkeys(("init", "set_device", "synchronize", "empty_cache"), nothing)
    api.update(get_device_properties=lambda where: card, mem_get_info=lambda where: (free, free))
    with mock.patch.multiple(torch.cuda, **api), mock.patch.object(torch.version, "hip", "6.4"):
        device = Device("rocm")
        device.where = CPU
        yield device


def test_format(device, name):
    probe_rates.measure_matmul(device, name, 256, "smoke")
    probe_exact.check_products(device, name, 256)


def tf32_if_allowed(a, b):
    if torch.backends.cuda.matmul.allow_tf32:
        a, b = ((matrix.view(torch.int32) >> 13 << 13).view(torch.float32) for matrix in (a, b))
    return accelerator_matmul(a, b)


def slightly_off(a, b):
    return (real_matmul(a.float(), b.float()) - 1e-6).to(a.dtype)


with amd() as device, mock.patch.dict(probe_exact.REPEAT_SIZES, smoke=128):
    for name in ("bfloat16", "float16"):
        for fault in ("healthy", f"mantissa-{name}-left", f"mantissa-{name}-right"):
            with sabotaged(fault):
                seen[f"{name} {fault}"] = outcome(test_format, device, name)
    with sabotaged("rare"):
        seen["rare"] = outcome(probe_exact.check_repeats, device, "bfloat16", "smoke")
    with sabotaged("tf32"):
        seen["tf32 as tf32"] = outcome(test_format, device, "tf32")
        seen["tf32 as float32"] = outcome(test_format, device, "float32")
    seen["formats without tf32"] = probe_levels.formats_to_test(device, "full", 128)
    with sabotaged("healthy", tf32_if_allowed):
        seen["formats with tf32"] = probe_levels.formats_to_test(device, "full", 128)
        seen["float32 after tf32"] = outcome(test_format, device, "float32")
    seen["formats at smoke"] = probe_levels.formats_to_test(device, "smoke", 128)
    product = probe_exact.Product(device, "float32", probe_exact.dense_operands(device, "float32", 256))
    result = product.compute()
    product.check([result])
    seen["wiped"] = not result.any()

for arch in ("gfx1100", "gfx942"):
    with amd(arch=arch) as device, sabotaged("healthy", slightly_off):
        seen[f"slightly off on {arch}"] = outcome(probe_exact.check_products, device, "bfloat16", 1024)

for free in (0.5, 4, 16, 80):
    with amd(free=int(free * GIB)) as device:
        seen[f"models with {free}"] = [probe_training.SIZES[probe_training.size_for(device, fill)].width for fill in (True, False)]

for fault in ("cell-0", "cell-1"):
    with amd(free=GIB * 8 // 10) as device, sabotaged(fault):
        seen[fault] = outcome(probe_memory.sweep, device, 1)

with mock.patch.object(probe_memory, "available_bytes", lambda: 160 * GIB):
    cards = {"discrete": {}, "integrated": {"integrated": 1}, "named": {"name": "AMD Instinct MI300A"}, "shaped": {"units": 228}}
    for kind, card in cards.items():
        with amd(**card) as device:
            seen[f"sweep {kind}"] = [probe_memory.bytes_to_sweep(device, count) / GIB for count in (1, 4)]
    seen["sweep cpu"] = [probe_memory.bytes_to_sweep(Device("cpu"), count) / GIB for count in (1, 40)]


class LazyGaudi:
    '''A clock that moves only with work. A step runs the products that somebody still holds, and compiles the first.'''

    def __init__(self):
        self.now, self.queued, self.compiled = 0.0, [], False

    def product(self):
        result = torch.zeros(1)
        self.queued.append(weakref.ref(result))
        return result

    def mark_step(self):
        held = [each for each in self.queued if each() is not None]
        if held and not self.compiled:
            self.now, self.compiled = self.now + 2, True
        self.now, self.queued = self.now + 1e-4 * len(held), []

    def synchronize(self):
        self.now += 5e-4

    def check(self, results):
        self.now += 1


gaudi = LazyGaudi()
sys.modules["habana_frameworks.torch.core"] = gaudi
api = Stub(init=nothing, synchronize=gaudi.synchronize, memory_stats=lambda: {"Limit": 96 * GIB, "InUse": 6 * GIB})
api.get_device_name = lambda: "GAUDI2"
with mock.patch.object(torch, "hpu", api, create=True), mock.patch.object(probe_rates, "time", Stub(perf_counter=lambda: gaudi.now)):
    device = Device("hpu")
    seen["gaudi rate"] = probe_rates.Meter(device, "smoke", gaudi.product, 1, gaudi.check).measure()[0]
    seen["gaudi sizes"] = [device.matrix_size(level) for level in ("smoke", "full")]
    api.get_device_name = lambda: "GAUDI3"
    seen["gaudi 3 sizes"] = [device.matrix_size(level) for level in ("smoke", "full")]
    seen["gaudi sweep"] = probe_memory.bytes_to_sweep(device, 8) / GIB

print(json.dumps(seen))
"""


@pytest.fixture(scope="module", params=[tools.torch_environment, tools.oldest_torch], ids=["current", "1.13"])
def seen(request):
    python = str(request.param() / "bin/python")
    env = {"PYTHONPATH": str(CHECKOUT / "roles/pytorch/files"), "OMP_NUM_THREADS": "1", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}
    outcome = process.run([python, "-B", "-c", SCENARIOS, sabotage.SITECUSTOMIZE], 600, env)
    assert outcome.ok, outcome.output
    return json.loads(outcome.stdout)


@pytest.mark.parametrize("name", ["bfloat16", "float16"])
def test_the_last_mantissa_bit_counts_on_either_side(seen, name):
    assert seen[f"{name} healthy"] == "pass"
    for side in ("left", "right"):
        assert seen[f"{name} mantissa-{name}-{side}"].startswith(f"{name} matmul of size 256 with full mantissas on the {side}: ")


def test_the_comparison_on_the_device_finds_one_product_in_a_thousand(seen):
    assert ", product 499: element [100, 77] is " in seen["rare"]


def test_a_checked_result_is_wiped_before_its_memory_is_used_again(seen):
    assert seen["wiped"]


def test_tf32_is_tested_only_where_it_rounds(seen):
    assert seen["variables"] == {"HIPBLASLT_ALLOW_TF32": "1", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": None}
    assert seen["formats without tf32"] == ["float32", "bfloat16", "float16"]
    assert seen["formats with tf32"] == ["float32", "tf32", "bfloat16", "float16"]
    assert seen["formats at smoke"] == ["float32", "bfloat16"]


def test_float32_must_stay_float32(seen):
    assert (seen["tf32 as tf32"], seen["float32 after tf32"]) == ("pass", "pass")
    assert "full mantissas" in seen["tf32 as float32"]


def test_only_rdna_may_be_slightly_off(seen):
    assert seen["slightly off on gfx1100"] == "pass"
    assert "not 0.0" in seen["slightly off on gfx942"]


@pytest.mark.parametrize("fault", ["cell-0", "cell-1"])
def test_the_sweep_tries_a_bit_both_ways(seen, fault):
    assert "offset 0x2bc00028 (700 MiB)" in seen[fault]


def test_the_sweep_leaves_half_of_memory_that_others_share(seen):
    assert seen["sweep discrete"] == [90, 90]
    assert seen["sweep integrated"] == seen["sweep named"] == seen["sweep shaped"] == [50, 20]
    assert seen["sweep cpu"] == [4, 2]


def test_the_model_fits_the_free_memory_and_stays_small_beside_a_program(seen):
    assert [seen[f"models with {free}"] for free in (0.5, 4, 16, 80)] == [[128, 128], [256, 256], [512, 512], [1024, 512]]


def test_gaudis_rate_includes_neither_compiling_nor_checking_and_little_waiting(seen):
    assert 9000 < seen["gaudi rate"] <= 10000


def test_gaudis_free_memory_sets_its_sizes(seen):
    assert (seen["gaudi sizes"], seen["gaudi sweep"]) == ([4096, 8192], 81)
    assert seen["gaudi 3 sizes"] == [8192, 8192]
