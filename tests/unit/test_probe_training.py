"""What full does beyond the matmul, on real PyTorch with faults injected from outside: attention, training and torch.compile."""

import json
import re

import pytest
from lab import sabotage, tools
from lab.cache import CHECKOUT

from plugins.module_utils._system import process

# Prints {fault: the record, or the words of the doubt}. One process runs them all, since the imports take longer than any of them.
SCENARIOS = """
import json, os, sys
from unittest import mock
import torch
import probe_attention, probe_compile, probe_training
from probe_device import Device
from probe_records import Doubt

functional, seen = torch.nn.functional, {}
for fault in sys.argv[2:]:
    device, record = Device("cpu"), {}
    kept = {name: getattr(functional, name) for name in ("scaled_dot_product_attention", "cross_entropy") if hasattr(functional, name)}
    with mock.patch.dict(os.environ, FAULT=fault), mock.patch.multiple(functional, **kept):
        with mock.patch.object(torch.optim, "AdamW", torch.optim.AdamW):
            exec(sys.argv[1], {})
            if fault == "no-16-bits":
                device.formats = lambda: ["float32"]
            if fault == "no-such-kernel":
                probe_attention.FAST_KERNELS["cpu"] = ("flash", "efficient")
            try:
                probe_training.test_training(device, record)
            except Doubt as doubt:
                record = str(doubt)
    seen[fault] = record
seen["why no compiling"] = probe_compile._why_not(device)
print(json.dumps(seen))
"""
OFF = r"differs from the plain formula by [\d.]+%"
NAMED = {
    "attention": rf"float32 attention with the flash kernel and a causal mask: row \[1, 1, 50\] of the output {OFF}",
    "attention-flash": rf"float32 attention with the flash kernel and a causal mask: row \[1, 1, 50\] of the output {OFF}",
    "attention-mask": rf"float32 attention with the flash kernel and a causal mask: row \[0, 0, 0\] of the output {OFF}",
    "attention-backward": rf"float32 attention .*: row .* of the gradient of the queries {OFF}",
    "optimiser": r"the weights after three steps of the optimiser AdamW: element \[0, \d+\] is .*",
    "optimiser-idle": r"the weights after three steps of the optimiser AdamW: element \[0, 0\] is .*",
    "learning": r"the transformer's loss went from 5.\d+ to 5.\d+, but must fall to a quarter",
}


def scenarios(environment, *faults):
    env = {"PYTHONPATH": str(CHECKOUT / "roles/pytorch/files"), "OMP_NUM_THREADS": "1"}
    outcome = process.run([str(environment / "bin/python"), "-B", "-c", SCENARIOS, sabotage.SITECUSTOMIZE, *faults], 600, env)
    assert outcome.ok, outcome.output
    return json.loads(outcome.stdout)


@pytest.fixture(scope="module")
def seen():
    return scenarios(tools.torch_environment(), *NAMED, "healthy", "no-16-bits", "no-such-kernel")


@pytest.mark.parametrize("fault", NAMED)
def test_a_fault_is_caught_and_named(seen, fault):
    assert re.fullmatch(NAMED[fault], seen[fault])


def test_a_healthy_device_learns(seen):
    record = seen["healthy"]
    first, last = record["training_loss"]
    assert (record["attention_kernels"], record["checkpoint"], first > 5, last < 0.1) == (["flash", "default"], True, True, True)
    assert (record["training"]["tokens_per_second"] > 0, record["training"]["parameters"]) == (True, 461824)
    assert seen["why no compiling"] is None


def test_what_a_device_lacks_is_named_and_the_rest_still_runs(seen):
    assert (seen["no-16-bits"]["training"]["number_format"], list(seen["no-16-bits"]["left_out"])) == ("float32", ["mixed precision"])
    assert seen["no-such-kernel"]["attention_kernels"] == ["flash", "default"]
    assert "does not run it on this device" in seen["no-such-kernel"]["left_out"]["efficient attention"]


def test_the_oldest_torch_trains_and_says_what_it_lacks():
    seen = scenarios(tools.oldest_torch(), "healthy", "optimiser")
    assert (seen["healthy"]["training_loss"][1] < 0.1, "attention_kernels" in seen["healthy"]) == (True, False)
    assert "plain formula" in seen["healthy"]["left_out"]["attention kernels"]
    assert seen["why no compiling"] == "torch 1.13.1 does not have it"
    assert re.fullmatch(NAMED["optimiser"], seen["optimiser"])
