"""What survey.yml asks of a bundle."""

import json

from flow.harness import CPU_IMAGE


def request_of(site):
    return json.loads((site.folder / "pytorch-report/request.json").read_text())


def test_a_site_with_one_image_asks_for_nothing_else_until_it_sets_up_an_environment(deployed):
    deployed.use_hub()
    assert deployed.run("survey").calls("_builder_info") == []
    plain = request_of(deployed)
    assert sorted(plain) == ["format", "kinds", "pinned", "present", "registry_image"]

    deployed.host_vars["n2"] = {"pytorch_env_tool": "pip"}
    assert deployed.run("survey").hosts("_builder_info") == ["n2"]
    request = request_of(deployed)
    (wanted,) = request["environments"]
    assert (wanted["tool"], wanted["builds"], wanted["target"]) == ("pip", ["cpu"], {"python": "3.12", "glibc": "2.34"})
    assert {key: request[key] for key in plain} == plain


def test_each_version_has_its_own_kinds_and_an_existing_file_has_none(deployed):
    versions = {"own": {"images": {"cpu": "lab/own:1"}}, "file": {"images": {"cpu": "/sifs/old.sif"}}}
    deployed.run("survey", pytorch_versions=versions)
    request = request_of(deployed)
    assert {name: [kind["images"] for kind in each["kinds"]] for name, each in request["versions"].items()} == {"own": [["lab/own:1"]]}
    assert ([kind["images"] for kind in request["kinds"]], list(request["pinned"])) == ([None], [CPU_IMAGE])
