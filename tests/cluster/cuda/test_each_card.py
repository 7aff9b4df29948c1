"""The probe, asked and judged by the product's own code."""

from lab.cuda_nodes import CURRENT, OLD, Card, Node

from plugins.module_utils._system import probing

H100, T4 = Card(), Card("Tesla T4", "7.5")
TIMEOUT = 240


def probe(node, units=None, neighbours=(), **options):
    units = units or node.units
    outcome = node.run("probe.py", probing.request(node.spec, units, neighbours, timeout=TIMEOUT, **options), TIMEOUT)
    return probing.results(node.spec, units, outcome, neighbours)


def findings(result):
    """The cards share the machine's cores with other tests, so a fall in their rates means nothing."""
    return [(each["device"], each["code"]) for each in result["problems"] if each["code"] != "slow_under_load"]


def test_smoke_runs_on_each_card_that_is_asked_for_beside_a_loaded_neighbour(version, fabric):
    node = Node(version, [H100, H100, T4], fabric)
    result = probe(node, node.units[1:], neighbours=node.units[:1], level="smoke")
    assert result["problems"] == []
    assert result["torch"]["version"].startswith(f"{version}+cu")
    seen = [(each["status"], each["ran_on"]["name"], list(each["matmul_tflops"])) for each in result["devices"]]
    assert seen == [("pass", H100.name, ["float32", "bfloat16"]), ("pass", T4.name, ["float32", "float16"])]


def test_full_with_a_burn_in_tests_what_each_card_has(version, fabric):
    result = probe(Node(version, [H100, T4], fabric), level="full", burn_in=2)
    # No kernel can run here. A probe that reports no such warning has not really compiled.
    assert findings(result) == [("cuda:0", "compile_broken"), ("cuda:1", "compile_broken")], result["problems"]
    assert all(
        "Inductor" in each["message"] or "Triton" in each["message"] for each in result["problems"] if each["code"] == "compile_broken"
    )
    new, old = result["devices"]
    assert list(new["matmul_tflops"]) == ["float32", "tf32", "bfloat16", "float16"]
    assert list(old["matmul_tflops"]) == ["float32", "float16"]
    assert new["attention_kernels"] == ["flash", "efficient", *(["cudnn"] if version == CURRENT else []), "default"]
    assert old["attention_kernels"] == ["efficient", "default"]
    assert set(old["left_out"]) == {"flash attention", "cudnn attention"}
    assert [each["training"]["number_format"] for each in (new, old)] == ["bfloat16", "float16"]
    for device in (new, old):
        assert device["status"] != "fail"
        assert device["checkpoint"]
        assert device["host_to_device_gbps"] > 0
        assert H100.mebibytes / 2 <= device["memory_swept_mib"] < H100.mebibytes
        assert device["burn_in"]["seconds"] >= 2


def test_a_fault_is_pinned_to_its_card(version, fabric):
    faults = ["wrong-mm", "none", "error-214", "wrong-convolution"]  # 214 is cudaErrorECCUncorrectable.
    result = probe(Node(version, [Card(fault=fault) for fault in faults], fabric), level="smoke")
    assert [each["status"] for each in result["devices"]] == ["fail", "pass", "fail", "fail"]
    assert findings(result) == [("cuda:0", "wrong_result"), ("cuda:2", "device_fault"), ("cuda:3", "wrong_result")]
    for problem, words in zip(result["problems"], ["float32 matmul", "uncorrectable ECC error", "convolution"]):
        assert words in problem["message"]
        assert problem["category"] == "hardware"


def test_a_fault_in_a_kernel_of_training_is_named(version, fabric):
    words = {
        "_scaled_dot_product_flash_attention": "flash kernel and a causal mask: row [0, 0, 0] of the output",
        "_scaled_dot_product_efficient_attention_backward": "efficient kernel and a causal mask: row [0, 0, 0] of the gradient",
        "_foreach_addcdiv_": "optimiser AdamW",
    }
    result = probe(Node(version, [Card(fault=f"wrong-{operator}") for operator in words], fabric), level="full")
    assert findings(result) == [(f"cuda:{number}", "wrong_result") for number in range(3)]
    for problem, expected in zip(result["problems"], words.values()):
        assert expected in problem["message"]


def test_a_card_that_the_driver_does_not_have_is_not_replaced_by_another(version, fabric):
    node = Node(version, [H100], fabric)
    node.units[0]["selector"] = "GPU-00000000-0000-0000-0000-000000000000"
    assert findings(probe(node, level="smoke")) == [("cuda:0", "device_not_visible")]


def test_a_probe_that_ran_on_another_card_fails_where_torch_gives_the_address(version, fabric):
    node = Node(version, [H100, H100], fabric)
    node.units[1]["selector"] = node.units[0]["selector"]
    result = probe(node, node.units[1:], level="smoke")
    if version == OLD:
        assert "pci_address" not in result["devices"][0]["ran_on"]
    else:
        assert findings(result) == [("cuda:1", "wrong_device")]
        assert "ran on 0000:1a:00 instead" in result["problems"][0]["message"]
