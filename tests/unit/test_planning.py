import pytest
from lab import hardware

from plugins.module_utils._problems import Failure, errors
from plugins.plugin_utils._planning import catalog, plans, room
from unit.builders import GB, codes, digest, entry, facts, plan, planned_node, settings, version_on

NGC = "nvcr.io/nvidia/pytorch:{}-py3"
CUDA_13 = {"CUDA_VERSION": "13.0.1.012", "NVIDIA_REQUIRE_CUDA": "cuda>=9.0", "TORCH_CUDA_ARCH_LIST": "7.5 8.0 8.6 9.0 10.0 12.0+PTX"}
CUDA_12 = {"CUDA_VERSION": "12.3.2.001", "TORCH_CUDA_ARCH_LIST": "5.2 6.0 7.0 7.5 8.0 8.6 9.0+PTX"}
COMPAT = "cuda>=13.0 brand=tesla,driver>=535,driver<536 brand=nvidia,driver>=535,driver<536"


def judged(node_facts, vendor, env, name="example.org/torch:1", **values):
    return plan(node_facts, {name: entry(name, env)}, images={vendor: name}, **values)


@pytest.mark.parametrize(
    ("model", "driver", "env", "expected"),
    [
        ("h100", "580.65.06", CUDA_13, []),
        ("h100", "610.57.04", CUDA_12, []),
        ("h100", "525.60.13", {"CUDA_VERSION": "12.8.0"}, []),  # minor-version compatibility
        ("h100", "535.104.05", CUDA_13, ["driver_too_old"]),
        ("a100", "450.51.05", {"CUDA_VERSION": "11.8.0"}, ["driver_too_old"]),
        ("h100", "535.104.05", {**CUDA_13, "NVIDIA_REQUIRE_CUDA": COMPAT}, ["forward_compatibility"]),
        ("h100", "545.23.08", {**CUDA_13, "NVIDIA_REQUIRE_CUDA": COMPAT}, ["driver_too_old"]),
        ("h100", "535.104.05", {**CUDA_13, "NVIDIA_REQUIRE_CUDA": "cuda>=13.0 brand=geforce,driver>=535"}, ["driver_too_old"]),
        ("h100", "535.104.05", {"CUDA_VERSION": "12.4.1", "NVIDIA_REQUIRE_CUDA": "cuda>=12.4"}, ["driver_too_old"]),
        ("h100", "580.65.06", {"CUDA_VERSION": "14.0"}, ["driver_too_old"]),
        ("v100", "580.65.06", CUDA_13, ["arch_unsupported"]),
        ("v100", "570.86.15", {"CUDA_VERSION": "12.8", "TORCH_CUDA_ARCH_LIST": "7.5;8.0;9.0"}, ["arch_unsupported"]),
        ("b200", "580.65.06", CUDA_12, ["arch_unsupported"]),
        ("h100", "580.65.06", {"CUDA_VERSION": "12.4", "TORCH_CUDA_ARCH_LIST": "7.0 8.0"}, ["arch_unsupported"]),
        ("h100", "580.65.06", {"CUDA_VERSION": "12.4", "TORCH_CUDA_ARCH_LIST": "8.0+PTX"}, ["forward_compatibility"]),
        ("h100", "580.65.06", {}, ["compatibility_unknown"]),
    ],
)
def test_cuda_against_driver_and_card(tree, model, driver, env, expected):
    hardware.nvidia(tree, model=model, driver=driver, hook=True)
    planned = judged(facts(tree), "nvidia", env)
    assert codes(planned.problems) == expected
    assert planned.ready == (not {"driver_too_old", "arch_unsupported"} & set(expected))


def test_the_tag_tells_the_cuda_version_where_the_config_does_not(tree):
    hardware.nvidia(tree, driver="550.54.15", hook=True)
    assert codes(judged(facts(tree), "nvidia", {}, "docker.io/pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime").problems) == [
        "driver_too_old"
    ]


def test_blackwell_falls_through_to_the_current_catalog_and_says_why(tree):
    hardware.nvidia(tree, model="b200", driver="570.86.15", hook=True)
    envs = {"23.12": CUDA_12, "25.12": CUDA_13, "25.03": {"CUDA_VERSION": "12.8.1"}}
    planned = plan(facts(tree), {NGC.format(tag): entry(tag, env) for tag, env in envs.items()}, catalog="omnia")
    assert (planned.image.name, planned.problems) == (NGC.format("25.03"), [])
    assert [(lost["name"], lost["code"]) for lost in planned.rejected] == [
        (NGC.format("23.12"), "arch_unsupported"),
        (NGC.format("25.12"), "driver_too_old"),
    ]


def test_a_refusal_can_be_overridden(tree):
    hardware.nvidia(tree, driver="535.104.05", hook=True)
    planned = judged(facts(tree), "nvidia", CUDA_13, ignore_checks=["driver_too_old"])
    assert (planned.ready, codes(planned.problems), errors(planned.problems)) == (True, ["driver_too_old"], [])


def test_an_outage_does_not_move_a_node_to_the_next_candidate(tree):
    def lookup(name, *_rest):
        if "first" in name:
            raise Failure("registry_unreachable", "down")
        return entry(name)

    planned = plans.plan_image(version_on("node", settings(images={"cpu": ["a/first", "a/second"]}), facts(tree)), lookup)
    assert (planned.image, codes(planned.problems)) == (None, ["registry_unreachable"])


def test_another_architecture_is_refused_even_when_overridden(tree):
    planned = judged({**facts(tree), "platform": "linux/arm64"}, "cpu", {}, ignore_checks=["wrong_platform"])
    assert (planned.ready, codes(planned.problems)) == (False, ["wrong_platform"])


@pytest.mark.parametrize(
    ("target", "env", "name", "expected"),
    [
        (110002, {"PYTORCH_ROCM_ARCH": "gfx90a;gfx942;gfx1100"}, "a/b:1", ["arch_unsupported"]),
        (90010, {"PYTORCH_ROCM_ARCH": "gfx90a:xnack-;gfx942"}, "a/b:1", []),
        (90500, {}, "rocm/pytorch:rocm6.3.2_ubuntu22.04", ["arch_unsupported"]),
        (90402, {}, "rocm/pytorch:latest", ["compatibility_unknown"]),
    ],
)
def test_gfx_target(tree, target, env, name, expected):
    hardware.amd(tree, target=target)
    planned = judged(facts(tree), "amd", env, f"docker.io/{name}")
    assert codes(planned.problems) == expected
    assert "HSA_OVERRIDE_GFX_VERSION" not in planned.spec["env"]


@pytest.mark.parametrize(
    ("driver", "path"),
    [
        ("1.17.1-78932ae", "1.17.1/ubuntu22.04/habanalabs/pytorch-installer-2.3.1"),
        ("1.18.0-ee698fb", "1.18.0/ubuntu22.04/habanalabs/pytorch-installer-2.4.0"),
        ("1.24.1-b336d5e", "1.24.1/ubuntu24.04/habanalabs/pytorch-installer-2.11.0"),
        ("1.31.0-1", None),
    ],
)
def test_the_gaudi_image_follows_the_driver(tree, driver, path):
    hardware.gaudi(tree, driver=driver)
    planned = plan(facts(tree))
    assert (planned.image and planned.image.name) == (path and f"vault.habana.ai/gaudi-docker/{path}:latest")
    assert codes(planned.problems) == ([] if path else ["no_image"])


def test_a_gaudi_image_of_another_release_is_refused(tree):
    hardware.gaudi(tree, driver="1.16.0-1")
    assert codes(judged(facts(tree), "gaudi", {}, "vault.habana.ai/gaudi-docker/1.15.1/x:latest").problems) == ["gaudi_version_mismatch"]


@pytest.mark.parametrize(
    ("store", "expected"),
    [
        ({"free_bytes": 4 * GB}, []),
        ({"free_bytes": 3 * GB}, ["disk_full"]),
        ({"free_inodes": 1000}, ["disk_full"]),
        ({"free_inodes": 0, "total_inodes": 0}, []),
        ({"free_bytes": 152 * GB, "kubelet": True}, ["disk_pressure"]),
        ({"free_bytes": 155 * GB, "kubelet": True}, []),
        ({"in_ram": True}, ["store_in_ram"]),
    ],
)
def test_room(tree, store, expected):
    planned = plan(facts(tree, store=store))
    assert (codes(planned.problems), planned.ready) == (expected, not expected)


def test_layers_on_the_node_or_twice_in_the_image_count_once(tree):
    node = facts(tree, store={"free_bytes": 4 * GB})
    image = {"docker.io/pytorch/pytorch:2.13.0-cuda12.6-cudnn9-runtime": entry("new", layers=(20 * GB, GB, GB))}
    node["images"] = [{"local_reference": "old", "layers": [{"digest": digest(f"layer of {20 * GB}")}]}]
    assert not plan(node, image).ready  # recorded, but no longer there
    assert plan({**node, "present": ["old"]}, image).ready


def test_a_node_without_its_driver(tree):
    hardware.nvidia(tree, bound=None)
    node = facts(tree)
    never = plan(node)
    assert (never.vendor, never.ready, codes(errors(never.problems))) == ("cpu", True, ["no_driver"] * 2)
    assert plan(facts(tree, vendor="cpu"), vendor="cpu").problems == []
    assert plan(node, worked_before="cpu").ready
    for planned, code in ((plan(node, require_accelerator=True), "no_driver"), (plan(node, worked_before="nvidia"), "accelerator_gone")):
        assert (planned.image, set(codes(errors(planned.problems)))) == (None, {code})


def test_a_node_that_is_to_do_without_its_cards_misses_none(tree):
    hardware.nvidia(tree, bound=None)
    node = version_on("node", settings(vendor="cpu"), facts(tree, vendor="cpu"), worked_before="cpu")
    assert plans.expected_cards(node.host, [hardware.address(0), hardware.address(1)]) == []


def test_a_display_card_without_its_driver_only_warns(tree):
    tree.pci(hardware.address(0), "10de", "2684", "0300", "nouveau")
    planned = plan(facts(tree))
    assert (planned.vendor, planned.ready, codes(planned.problems), errors(planned.problems)) == ("cpu", True, ["no_driver"], [])


@pytest.mark.parametrize(
    ("second", "values", "expected"),
    [
        ({"layers": (GB + 1,)}, {}, [(True, []), (False, ["disk_full"])]),
        ({"layers": (GB, 1000)}, {}, [(True, []), (True, [])]),  # They share their large layer.
        ({"layers": (GB + 1,)}, {"ignore_checks": ["disk_full"]}, [(True, []), (True, ["disk_full"])]),
        ({"layers": (GB,), "engine": "docker"}, {}, [(True, []), (False, ["disk_full"])]),
        ({"layers": (GB,), "engine": "docker", "file_system": 2}, {}, [(True, []), (True, [])]),
    ],
)
def test_room_is_judged_for_all_versions_together(tree, second, values, expected):
    def version(name, layers, engine="nerdctl", file_system=1):
        node_facts, image = facts(tree, engine, store={"free_bytes": 5 * GB, "file_system": file_system}), f"docker.io/lab/{name}:1"
        return planned_node(node_facts, {image: entry(name, layers=layers)}, images={"cpu": image}, **values)

    host = version("first", (GB,)).host
    host.versions.append(version("second", **second))
    assert all(each.ready for each in host.versions)  # Each fits alone.
    room.judge_together(host)
    assert [(each.ready, codes(each.problems)) for each in host.versions] == expected


def test_cards_that_left_the_bus_fail_the_node_until_the_admin_says_cpu(tree):
    assert codes(plan(facts(tree), worked_before="amd").problems) == ["accelerator_gone"]
    assert plan(facts(tree, vendor="cpu"), worked_before="amd", vendor="cpu").problems == []


def test_a_degraded_node_goes_on_with_its_good_cards_and_a_broken_one_stops(tree):
    hardware.nvidia(tree, hook=True)
    tree.tool("nvidia-smi", "-q -x", hardware.nvidia_xml([1]))
    planned = judged(facts(tree), "nvidia", CUDA_12)
    assert (planned.ready, codes(errors(planned.problems))) == (True, ["device_lost"])
    assert [unit["uuid"] for unit in planned.spec["units"]] == [hardware.uuid(1)]
    tree.tool("nvidia-smi", "*", "no", rc=9)
    assert plan(facts(tree)).image is None


@pytest.mark.parametrize("vendor", ["nvidia", "amd", "gaudi"])
def test_a_vendor_that_is_forced_on_a_node_is_tested_as_that_vendor(tree, vendor):
    planned = judged(facts(tree, vendor=vendor), vendor, {})
    assert "devices_undetected" in codes(planned.problems)
    assert planned.spec["backend"] != "cpu"
    assert len(planned.spec["units"]) == 1


def deployed_node(node_facts, **values):
    """Return a node that runs what was planned for it."""
    node = planned_node(node_facts, **values)
    node.active = node.deployment
    node.facts["present"] = [node.image.local_reference]
    return node


def drift_of(node):
    locked = {node.image.name: entry(node.image.name)}
    return codes(plans.plan_existing(node, node.active, locked, named=True).problems)


@pytest.mark.parametrize("cpu", ["Xeon (32 CPUs)", "EPYC (64 CPUs)"])
def test_a_resized_or_moved_machine_has_not_drifted(tree, cpu):
    node = deployed_node(facts(tree))
    node.facts["cpu"] = cpu
    assert drift_of(node) == []


def test_a_card_that_a_new_driver_calls_by_another_name_has_not_drifted(tree):
    hardware.nvidia(tree, hook=True)
    node = deployed_node(facts(tree))
    for card in node.facts["accelerator"]["devices"]:
        card["model"] = "H100-SXM5"
    assert drift_of(node) == []


def test_a_replaced_card_has_drifted(tree):
    hardware.nvidia(tree, hook=True)
    node = deployed_node(facts(tree))
    node.facts["accelerator"]["devices"][1]["uuid"] = hardware.uuid(7)
    assert drift_of(node) == ["drift"]


def test_a_changed_flag_has_drifted(tree):
    node = deployed_node(facts(tree))
    node.settings = settings(shm_size="1g")
    assert drift_of(node) == ["drift"]


OMNIA_CPU, CURRENT_CPU = (catalog.CATALOGS[name]["cpu"][0] for name in ("omnia", "current"))


@pytest.mark.parametrize(
    ("locked", "offered", "options", "expected"),
    [
        ({}, {}, {}, "current"),
        ({OMNIA_CPU: {}}, {}, {}, "omnia"),
        ({OMNIA_CPU: {}, CURRENT_CPU: {}}, {}, {}, "omnia"),  # Some hardware had fallen through.
        ({OMNIA_CPU: {}, CURRENT_CPU: {}}, {}, {"running": CURRENT_CPU}, "current"),
        ({OMNIA_CPU: {"superseded": True}}, {}, {"running": OMNIA_CPU}, "current"),
        ({OMNIA_CPU: {}}, {}, {"is_update": True}, "current"),
        ({}, {}, {"running": OMNIA_CPU}, "omnia"),  # The lock file is lost, which the resolver then reports.
        ({}, {OMNIA_CPU: {}}, {}, "omnia"),  # A bundle of an earlier release has no other.
        ({OMNIA_CPU: {}}, {OMNIA_CPU: {}}, {"is_update": True}, "omnia"),
        ({OMNIA_CPU: {}}, {OMNIA_CPU: {}, CURRENT_CPU: {}}, {"is_update": True}, "current"),
        ({CURRENT_CPU: {}}, {OMNIA_CPU: {}}, {}, "current"),
        ({CURRENT_CPU: {}}, {OMNIA_CPU: {}}, {"is_update": True}, "current"),
    ],
)
def test_which_catalog_the_default_means(locked, offered, options, expected):
    options = {"is_update": False, **options}
    assert [catalog.settled(setting, "cpu", locked, offered, **options) for setting in ("auto", "omnia")] == [expected, "omnia"]
