"""Each module's options, results, check mode and diff."""

import functools
import json
from pathlib import Path

import pytest
import yaml
from ansible.module_utils.testing import patch_module_args
from ansible_mitogen.planner import NewStylePlanner
from lab import hardware

from plugins.module_utils._node import pull
from plugins.module_utils._node import state as node_state
from plugins.module_utils._registry import service
from plugins.module_utils._system import archive, os_packages
from plugins.module_utils._system.host import launcher_python
from plugins.plugin_utils import _payload
from plugins.plugin_utils._ansible.addresses import address_of
from unit.builders import codes, digest
from unit.modules import AMD64, ANSIBLE_KEYS, APP, CA, PUBLIC, SITE, documented, failure, files_in, launcher_files, load, pull_app

# Documentation


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_module_documents_its_modes_and_its_examples_use_its_options(name):
    documentation = yaml.safe_load(load(name).DOCUMENTATION)
    assert (documentation["version_added"], set(documentation["attributes"])) == ("1.1.0", {"check_mode", "diff_mode"})
    assert set(documented(name)["problem"]["contains"]) == {"code", "severity", "category", "message", "remedy", "device", "pci_address"}
    uses = [(key, task[key] or {}) for task in yaml.safe_load(load(name).EXAMPLES) for key in task if key.startswith("torchyard.")]
    assert f"torchyard.cluster.{name}" in dict(uses)
    for module, arguments in uses:
        assert set(arguments) <= set(load(module.rpartition(".")[2]).ARGUMENTS)


def test_every_documented_key_is_returned(run, world, tree, registry_host):
    world.publish(APP)
    results = {
        "node_info": [run("node_info")],
        "image_info": [run("image_info", name="lab/app:1")],
        "image_mirror": [run("image_mirror", images=["lab/app:1"], registry=SITE)],
        "image_pull": [pull_app(run, world)],
        "image_verify": [run("image_verify", name="lab/app:1")],
        "image_activate": [run("image_activate", name="lab/app:1")],
        "registry": [run("registry", **registry_host), run("registry", state="absent", **registry_host)],
    }
    other = {"deployment": results["image_verify"][0]["deployment"], "devices": [], "compare_with": None, "launcher": False}
    results["image_verify"].append(run("image_verify", versions={"old": other}))
    hardware.nvidia(tree, hook=True)
    results["image_verify"].append(run("image_verify", name="lab/app:1", level="full"))
    for name in PUBLIC:
        assert {key for result in results[name] for key in result} - ANSIBLE_KEYS == set(documented(name)) - {"problem"}


# node_info


def test_node_info_needs_no_argument_and_takes_empty_ones_as_not_set(run, tree):
    hardware.nvidia(tree)
    before = files_in(tree)
    node = run("node_info", engine="", vendor=None, hub="", ignore_devices=[hardware.address(1)[5:]])
    assert (node["changed"], node["engine"]["name"], node["lacks_toolkit"], node["problems"]) == (False, "nerdctl", True, [])
    assert [card["pci_address"] for card in node["accelerator"]["devices"]] == [hardware.address(0)]
    assert files_in(tree) == before
    assert failure(run("node_info", ignore_devices=["gpu0"])) == "bad_setting"


def test_node_info_fails_only_for_an_engine_that_is_broken_or_was_named(run, world, tree):
    world.set(stopped=True)
    stopped = run("node_info")
    assert (failure(stopped), stopped["engine"], stopped["accelerator"]["vendor"]) == ("engine_stopped", None, "cpu")
    (tree.root / "bin/nerdctl").unlink()
    bare = run("node_info")
    assert (bare.get("failed"), bare["engine"], codes(bare["problems"])) == (None, None, ["engine_missing"])
    assert failure(run("node_info", engine="nerdctl")) == "engine_missing"


def test_node_info_asks_the_engine_three_times_on_a_converged_node(run, world):
    reference = pull_app(run, world)["reference"]
    run("image_activate", name=reference)
    world.set(calls=[])
    node = run("node_info")
    assert (node["present"], node["named"], len(world["calls"])) == ([reference], True, 3)


def test_prepare_node_installs_what_is_missing_and_only_promises_it_in_check_mode(run, tree, monkeypatch):
    hardware.nvidia(tree)
    installed = []
    monkeypatch.setattr(os_packages, "install", installed.append)
    node = run("_prepare_node", check=True, install_toolkit=True, install_pigz=True)
    assert (node["changed"], node["support"]["promised"], node["lacks_toolkit"], node["lacks_pigz"]) == (True, True, False, False)
    assert installed == []
    node = run("_prepare_node", install_toolkit=True)
    assert (node["changed"], node["support"]["promised"], node["lacks_pigz"]) == (True, False, True)
    assert installed == ["nvidia-container-toolkit"]


# image_info


def test_image_info_describes_the_wanted_platform_and_only_names_the_others(run, world):
    digests = world.publish(APP, architectures=("amd64", "arm64"))
    image = run("image_info", name="lab/app:1")
    assert (image["name"], image["digest"]) == (f"{APP}:1", digests["index"])
    assert image["platforms"]["linux/arm64"] == {"digest": digests["linux/arm64"]}
    assert (image["platforms"][AMD64]["digest"], image["platforms"][AMD64]["env"]) == (digests[AMD64], {"CUDA_VERSION": "12.4.1"})
    assert len(world.calls("inspect")) == 3


def test_a_digest_in_the_name_wins_over_its_tag(run, world):
    old = world.publish(APP)
    world.publish(APP, content="newer")
    assert run("image_info", name=f"lab/app:1@{old['index']}")["platforms"][AMD64]["digest"] == old[AMD64]


@pytest.mark.parametrize(
    ("upstreams", "asked"),
    [
        ([], ["docker.io"]),
        ([{"address": "any.test"}, {"host": "quay.io", "address": "other.test"}], ["any.test", "docker.io"]),
        ([{"address": "any.test/cache"}, {"host": "index.docker.io", "address": "hub.test"}], ["any.test/cache", "hub.test"]),
        ([{"host": "docker.io"}, {"address": "any.test"}], ["docker.io", "any.test"]),
    ],
)
def test_sources_are_asked_in_order_and_only_the_last_through_the_proxy(run, world, upstreams, asked):
    assert failure(run("image_info", name="lab/app:1", upstreams=upstreams, proxy="http://proxy.test:3128")) == "image_not_found"
    calls = world.calls("inspect")
    assert [call["words"][1] for call in calls] == [f"docker://{host}/lab/app:1" for host in asked]
    assert [call["proxy"] for call in calls] == [None] * (len(asked) - 1) + ["http://proxy.test:3128"]


def test_a_source_that_is_down_is_not_passed_over_and_the_cause_leads_the_message(run, world):
    world.publish(APP)
    world.set(refusing=["any.test"])
    down = run("image_info", name="lab/app:1", upstreams=[{"address": "any.test"}], retries=0)["problem"]
    assert down["code"] == "registry_unreachable"
    assert down["message"] == "Reading any.test/lab/app:1: dial tcp 192.0.2.1:443: connect: connection refused"
    assert run("image_info", name="lab/app:2")["problem"]["message"] == f"Reading {APP}:2: manifest unknown"


def test_a_password_reaches_neither_the_command_line_nor_the_result(run, world):
    world.publish(APP)
    result = run("image_info", name="lab/app:1", upstreams=[{"host": "docker.io", "username": "me", "password": "hunter2"}])
    calls = json.dumps(world.calls("inspect"))
    assert ("--authfile=" in calls, "hunter2" in calls + json.dumps(result), "digest" in result) == (True, False, True)


@pytest.mark.parametrize(
    "arguments",
    [
        {"name": "https://lab/app"},
        {"platforms": ["amd64"]},
        {"upstreams": [{"username": "me", "password": "hunter2"}]},
        {"upstreams": [{"address": "any.test", "username": "me"}]},
        {"upstreams": [{"address": "any.test", "ca_cert": "/etc/ca.crt"}]},
    ],
)
def test_image_info_refuses_bad_options_before_it_asks_anybody(run, world, arguments):
    assert (failure(run("image_info", **{"name": "lab/app:1", **arguments})), world["calls"]) == ("bad_setting", [])


def test_image_info_installs_nothing(run, tree):
    (tree.root / "bin/skopeo").unlink()
    assert failure(run("image_info", name="lab/app:1")) == "skopeo_missing"


# image_mirror


def test_image_mirror_copies_once_and_not_in_check_mode(run, world):
    wanted = world.publish(APP)[AMD64]
    mirror = functools.partial(run, "image_mirror", images=["lab/app:1"], registry=SITE)
    planned = mirror(check=True)
    assert (planned["changed"], world.calls("copy")) == (True, [])
    assert planned["diff"]["after"] == {f"{APP}:1 for {AMD64}": f"{APP}@{wanted}"}

    first = mirror()
    tag = f"1-amd64-{wanted[7:19]}"
    assert [call["words"][1:] for call in world.calls("copy")] == [[f"docker://{APP}@{wanted}", f"docker://site.test:5000/{APP}:{tag}"]]
    entry = {"name": f"{APP}:1", "platform": AMD64, "digest": wanted, "path": APP, "tag": tag, "copied": True, "problem": None}
    assert (first["changed"], first["images"], first["digests"]) == (True, [entry], {"lab/app:1": {AMD64: wanted}})

    again = mirror()
    assert (again["changed"], again["digests"], again["diff"]["after"], world.calls("copy")) == (False, first["digests"], {}, [])


def test_one_failed_image_does_not_stop_the_others(run, world):
    wanted = world.publish(APP)[AMD64]
    result = run("image_mirror", images=["lab/typo:1", "lab/app:1"], platforms=[AMD64, "linux/arm64"], registry=SITE)
    assert (failure(result), result["changed"]) == ("image_not_found", True)
    assert [image["problem"] and image["problem"]["code"] for image in result["images"]] == [
        "image_not_found",
        "image_not_found",
        None,
        "wrong_platform",
    ]
    assert result["digests"] == {"lab/typo:1": {}, "lab/app:1": {AMD64: wanted}}


def resolved_app(run, world):
    world.publish(APP)
    found = run("image_info", name="lab/app:1")["platforms"][AMD64]
    return {"name": f"{APP}:1", "platform": AMD64, **{key: found[key] for key in ("digest", "config", "layers")}}


def test_a_resolved_image_comes_from_blobs_and_no_upstream_is_asked(run, world, tree):
    image = resolved_app(run, world)
    blobs = tree.write(f"blobs/{image['digest'][7:]}", world["registries"][f"{APP}@{image['digest']}"]).parent
    world.set(refusing=["docker.io"])
    result = run("image_mirror", resolved=[image], registry=SITE, blobs=str(blobs))
    assert (result.get("failed"), result["images"][0]["copied"]) == (None, True)
    assert run("image_mirror", resolved=[image], registry=SITE)["changed"] is False
    assert failure(run("image_mirror", images=["lab/app:1"], registry=SITE, blobs=str(blobs))) == "bad_setting"


def test_without_push_a_missing_image_fails_with_the_command_that_copies_it(run, world):
    result = run("image_mirror", resolved=[resolved_app(run, world)], registry=SITE, push=False)
    assert (failure(result), "skopeo copy" in result["problem"]["remedy"], world.calls("copy")) == ("image_not_found", True, [])


@pytest.mark.parametrize("unset", [None, "", {}])
def test_image_mirror_needs_our_registry_except_in_check_mode(run, world, unset):
    wanted = world.publish(APP)[AMD64]
    planned = run("image_mirror", check=True, images=["lab/app:1"], registry=unset)
    assert (planned["changed"], planned["digests"]) == (True, {"lab/app:1": {AMD64: wanted}})
    assert failure(run("image_mirror", images=["lab/app:1"], registry=unset)) == "registry_failed"


def test_image_mirror_finds_our_registry_from_its_configuration(run, world, registry_host):
    world.publish(APP)
    run("registry", **registry_host)
    assert run("image_mirror", images=["lab/app:1"])["changed"]
    copy = world.calls("copy")[0]
    assert copy["words"][2].startswith(f"docker://127.0.0.1:{registry_host['push_port']}/{APP}:")
    assert f"--dest-cert-dir={service.FOLDER}/push" in copy["argv"]


def test_image_mirror_without_images_only_installs_skopeo(run, tree, monkeypatch):
    assert run("image_mirror")["changed"] is False
    installed = []
    monkeypatch.setattr(os_packages, "install", installed.append)
    (tree.root / "bin/skopeo").unlink()
    planned = run("image_mirror", check=True, images=["lab/app:1"])
    assert (planned["changed"], planned["images"][0]["digest"], planned["digests"], installed) == (True, None, {"lab/app:1": {}}, [])
    assert (run("image_mirror")["changed"], installed) == (True, ["skopeo"])


def test_registry_contents_lists_images_and_donors_that_are_there(run, world):
    image = resolved_app(run, world)
    run("image_mirror", resolved=[image], registry=SITE)
    donors = [{"path": APP, "digest": digest("gone"), "tag": "t", "layers": []}]
    found = run("_registry_contents", images=[image], donors=donors, registry=SITE, image="registry:2")
    assert (found["present"], found["needs_image"]) == ([f"{APP}@{image['digest']}"], False)


# image_pull

ONE, TWO = digest("one"), digest("two")


@pytest.mark.parametrize(
    ("arguments", "reference"),
    [
        ({"name": "lab/app:1", "digest": ONE}, f"{APP}@{ONE}"),
        ({"name": f"lab/app@{ONE}", "digest": "", "registry": {}}, f"{APP}@{ONE}"),
        ({"name": f"lab/app:1@{TWO}", "digest": ONE, "registry": SITE}, f"site.test:5000/{APP}@{ONE}"),
        ({"name": "lab/app", "digest": {"linux/arm64": TWO, AMD64: ONE}, "registry": SITE}, f"site.test:5000/{APP}@{ONE}"),
        ({"name": "site.test:5000/own:1", "digest": ONE, "registry": SITE}, f"site.test:5000/own@{ONE}"),
        ({"name": "s.test/hpc2/a:1", "digest": ONE, "registry": {"address": "s.test/hpc"}}, f"s.test/hpc/s.test/hpc2/a@{ONE}"),
        ({"name": "lab/app:1", "digest": ONE, "registry": SITE, "reference": f"x.test/y@{ONE}"}, f"x.test/y@{ONE}"),
    ],
)
def test_image_pull_works_out_the_reference(run, world, arguments, reference):
    world.set(registries={reference: "{}"})
    result = run("image_pull", **arguments)
    assert (result["reference"], result["digest"], world["images"]) == (reference, ONE, {reference: ONE})


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({}, "bad_setting"),
        ({"digest": "latest"}, "bad_setting"),
        ({"digest": {"linux/arm64": ONE}}, "wrong_platform"),
        ({"digest": ONE, "registry": {"ca_cert": CA}}, "bad_setting"),
        ({"digest": ONE, "engine": "conda"}, "bad_setting"),
        ({"digest": ONE}, "image_not_found"),
    ],
)
def test_image_pull_fails_with_a_problem(run, arguments, code):
    assert failure(run("image_pull", name="lab/app:1", **arguments)) == code


def test_image_pull_trusts_the_registry_and_changes_nothing_that_users_run(run, world, tree):
    reference, layers = f"site.test:5000/{APP}@{ONE}", [{"digest": TWO, "size": 5}]
    world.set(registries={reference: "{}"})
    task = functools.partial(run, "image_pull", name="lab/app:1", digest=ONE, registry={**SITE, "ca_cert": CA})
    before = files_in(tree)
    planned = task(check=True)
    assert (planned["changed"], planned["diff"]["after"][reference], files_in(tree), world["images"]) == (True, "present", before, {})

    assert (task(layers=layers)["pulled"], (tree.root / "certs.d/site.test:5000/torchyard-ca.crt").read_text()) == (True, CA)
    again, node = task(), run("node_info")
    assert (again["changed"], again["pulled"], again["diff"]["after"]) == (False, False, {})
    assert (node["images"][0]["layers"], node["deployments"]["active"], list(world["images"])) == (layers, None, [reference])


def test_a_missing_digest_is_a_warning_in_check_mode(run):
    result = run("image_pull", check=True, name="lab/app:1", digest={})
    assert (result["changed"], result["reference"], result["problems"][0]["severity"]) == (True, None, "warning")


@pytest.mark.parametrize(
    ("downloaded", "total", "text"),
    [
        (120_000_000, 326_900_000, "120.0 MB of 326.9 MB downloaded"),
        (327_500_000, 326_900_000, "326.9 MB downloaded; unpacking, 12 s so far"),
        (120_000_000, 0, "120.0 MB downloaded"),
        (400_000, 326_900_000, "12 s so far"),
    ],
)
def test_a_pull_tells_only_what_is_known(downloaded, total, text):
    assert pull.progress_text("app", downloaded, total, 12.2) == f"Pulling app: {text}"


# image_verify


def test_image_verify_probes_an_image_that_the_site_pulled_itself(run, world, tree):
    hardware.nvidia(tree, hook=True)
    world.set(images={"docker.io/library/own:latest": ONE})
    result = run("image_verify", name="own", shm_size="2 GiB")
    assert (result["changed"], result["status"]) == (False, "pass")
    assert [(device["device"], device["status"]) for device in result["devices"]] == [("cuda:0", "pass"), ("cuda:1", "pass")]
    image = result["deployment"]["image"]
    assert (image["digest"], image["local_reference"]) == (ONE, "docker.io/library/own:latest")
    assert {"--gpus=all", "--shm-size=2g"} <= set(world.calls("run")[0]["argv"])
    assert not node_state.PATH.exists()


def test_a_name_finds_what_was_pulled_by_tag_digest_or_reference(run, world):
    def tested(name):
        return run("image_verify", name=name)["deployment"]["image"]["local_reference"]

    old = pull_app(run, world)
    assert tested("lab/app:1") == old["reference"]
    new = pull_app(run, world, "newer")
    assert failure(run("image_verify", name="lab/app:1")) == "bad_setting"  # It could mean either.
    assert (tested(f"lab/app@{new['digest']}"), tested(new["reference"])) == (new["reference"],) * 2
    run("image_activate", name=old["reference"])
    assert tested("lab/app:1") == old["reference"]


def test_a_deployment_is_probed_with_no_detection(run, world):
    pull_app(run, world)
    deployment = run("image_verify", name="lab/app:1")["deployment"]
    world.set(calls=[])
    result = run("image_verify", deployment=deployment, name="", user="", devices=None, compare_with="")
    assert (result["status"], "deployment" in result, [call["words"][0] for call in world["calls"]]) == ("pass", False, ["run"])


def test_a_failed_probe_returns_its_devices_and_which_of_them_regressed(run, world, tree):
    hardware.nvidia(tree, hook=True)
    old, new = pull_app(run, world)["reference"], pull_app(run, world, "newer")["reference"]
    world.set(bad={new: ["cuda:1"]})
    result = run("image_verify", name=new, compare_with=old)
    assert (failure(result), result["status"], result["regressed"]) == ("wrong_result", "fail", ["cuda:1"])
    assert [device["status"] for device in result["devices"]] == ["pass", "fail"]
    assert run("image_verify", name=new, devices=["cuda:0"])["status"] == "pass"
    assert failure(run("image_verify", name=new, devices=["cuda:7"])) == "bad_setting"


def test_a_busy_device_is_untested(run, world, tree):
    hardware.nvidia(tree, count=1, hook=True)
    tree.tool("nvidia-smi", "--query-compute-apps=*", f"0000{hardware.address(0)}, 4242, python\n")
    result = run("image_verify", name=pull_app(run, world)["reference"])
    assert (result["status"], codes(result["problems"]), world.calls("run")) == ("untested", ["device_busy"], [])


def test_the_full_level_reports_the_allreduce(run, world):
    reference = pull_app(run, world)["reference"]
    good = run("image_verify", name=reference, level="full")
    assert (good["allreduce"], good["allreduce_failed"]) == (world["allreduce"], False)
    world.set(allreduce={"error": {"code": "probe_failed", "message": "Connection refused"}})
    bad = run("image_verify", name=reference, level="full")
    assert (failure(bad), bad["allreduce"], bad["allreduce_failed"]) == ("allreduce_failed", None, True)


def test_a_probe_that_cannot_run_returns_no_devices(run, world, tree):
    results = [run("image_verify"), run("image_verify", name="lab/app:1"), run("image_verify", deployment={"image": {}})]
    hardware.nvidia(tree)
    results.append(run("image_verify", name=pull_app(run, world)["reference"]))
    assert [failure(result) for result in results] == ["not_deployed", "image_not_found", "bad_setting", "toolkit_missing"]
    assert {(result["status"], "devices" in result) for result in results} == {("fail", False)}


def test_image_verify_is_skipped_in_check_mode_and_tests_the_active_image_by_default(run, world):
    run("image_activate", name=pull_app(run, world)["reference"])
    assert run("image_verify")["status"] == "pass"
    world.set(calls=[])
    with patch_module_args({"_ansible_check_mode": True}), pytest.raises(SystemExit) as ended:
        load("image_verify").main()
    assert (ended.value.code, world["calls"]) == (0, [])


# image_activate


def test_image_activate_switches_once_and_writes_the_launcher(run, world, tree):
    pulled = pull_app(run, world)
    before = files_in(tree)
    planned = run("image_activate", check=True, name="lab/app:1", binds=["/data:ro"])
    assert (planned["changed"], files_in(tree), list(world["images"])) == (True, before, [pulled["reference"]])

    done = run("image_activate", name="lab/app:1", binds=["/data:ro"])
    assert (done["changed"], done["deployments"], world["images"][f"{APP}:1"]) == (True, planned["deployments"], pulled["digest"])
    expected = launcher_files(launcher_python())
    assert {path: archive.read(Path(path)) if path.endswith(archive.NAME) else Path(path).read_text() for path in expected} == expected

    again = run("image_activate", name="lab/app:1")
    assert (again["changed"], again["diff"]["after"]["binds"]) == (False, ["/data:/data:ro"])


def test_the_diff_names_both_images_and_a_rollback_leaves_no_previous_one(run, world):
    old, new = pull_app(run, world), pull_app(run, world, "newer")
    run("image_activate", name=old["reference"])
    switched = run("image_activate", name=new["reference"])
    assert [switched["diff"][side]["active"] for side in ("before", "after")] == [f"{APP}:1@{each['digest']}" for each in (old, new)]
    previous = switched["deployments"]["previous"]
    back = run("image_activate", deployment=previous, rollback=True)
    assert (back["deployments"], world["images"][f"{APP}:1"]) == ({"active": previous, "previous": None}, old["digest"])
    assert run("_node_cleanup", everything=False)["removed"] == [new["reference"]]


def test_image_activate_refuses_a_missing_image_and_a_foreign_launcher(run, world, tree):
    assert failure(run("image_activate", name="lab/app:1")) == "image_not_found"
    planned = run("image_activate", check=True, name="lab/app:1")
    assert (planned["changed"], codes(planned["problems"])) == (True, ["image_not_found"])
    pull_app(run, world)
    tree.write("pytorch-run", "#!/bin/sh\n")
    assert (failure(run("image_activate", name="lab/app:1")), node_state.load()["active"]) == ("bad_file", None)


# registry


def test_the_registry_is_set_up_once_and_not_in_check_mode(run, tree, registry_host):
    before = files_in(tree)
    planned = run("registry", check=True, **registry_host)
    assert (planned["changed"], planned["ready"], planned["registry"]["ca_cert"], files_in(tree)) == (True, False, None, before)

    first = run("registry", **registry_host)
    endpoint = {"address": f"head.test:{registry_host['port']}", "ca_cert": (service.FOLDER / "ca.crt").read_text()}
    assert (first["changed"], first["ready"], first["registry"], first["diff"]["before"]) == (True, True, endpoint, {"state": "absent"})
    for check in (False, True):
        again = run("registry", check=check, **registry_host)
        assert (again["changed"], again["ready"], again["diff"]["before"]) == (False, True, again["diff"]["after"])

    renamed = run("registry", **{**registry_host, "address": "2001:db8::1"})
    assert renamed["registry"] == {**endpoint, "address": f"[2001:db8::1]:{registry_host['port']}"}
    assert renamed["diff"]["after"]["written"] == ["certificates", "torchyard-registry.service", "torchyard-registry-push.service"]


def test_removing_the_registry_keeps_its_images_unless_asked(run, tree, registry_host):
    run("registry", **registry_host)
    blob = tree.write("storage/docker/registry/v2/blobs/sha256/aa/aa/data", "12345")
    remove = functools.partial(run, "registry", state="absent", **registry_host)
    assert (remove(check=True)["changed"], service.FOLDER.exists()) == (True, True)
    assert (remove()["diff"]["after"]["state"], service.FOLDER.exists(), blob.exists()) == ("absent", False, True)
    assert remove()["changed"] is False
    assert (remove(remove_data=True)["freed"], blob.exists()) == (5, False)


@pytest.mark.parametrize("wrong", [{"address": "head:5001"}, {"storage": "images"}, {"port": 5002, "push_port": 5002}, {"image": "A B"}])
def test_the_registry_refuses_bad_options_before_it_changes_anything(run, registry_host, wrong):
    assert (failure(run("registry", **{**registry_host, **wrong})), service.FOLDER.exists()) == ("bad_setting", False)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "head"),
        ({"ansible_host": "10.0.0.1"}, "10.0.0.1"),
        ({"ansible_host": "2001:db8::1"}, "[2001:db8::1]"),
        ({"ansible_host": "127.0.0.1"}, "localhost"),
        ({"ansible_connection": "ansible.builtin.local"}, "localhost"),
    ],
)
def test_a_host_is_reached_as_ansible_reaches_it(variables, expected):
    assert address_of("head", {"head": variables}, ["head"]) == expected


def test_the_controller_is_reached_on_its_route_to_the_first_remote_peer():
    hostvars = {"head": {"ansible_connection": "local"}, "node": {"ansible_host": "127.0.0.2"}}
    assert address_of("head", hostvars, ["head", "node"]) == "127.0.0.1"


def test_mitogen_takes_every_module_for_a_python_module():
    sources = {path.stem: path.read_bytes() for path in Path(_payload.__file__).parents[1].glob("modules/*.py")}
    runnable = [name for name, source in sources.items() if b"def main(" in source]
    assert set(PUBLIC) <= set(runnable)
    assert [name for name in runnable if not NewStylePlanner.detect(name, sources[name])] == []
