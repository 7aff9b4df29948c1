"""Which registries the controller has the mirror host ask."""

import json

from flow.harness import CPU_IMAGE, Site


def test_omnias_registry_is_asked_for_a_new_name_and_not_for_an_update(tmp_path):
    site, folder = Site(tmp_path / "site", n1="cpu"), tmp_path / "input"
    package, _, tag = CPU_IMAGE.rpartition(":")
    (folder / "config/ubuntu/22.04").mkdir(parents=True)
    (folder / "software_config.json").write_text('{"cluster_os_type": "ubuntu", "cluster_os_version": "22.04"}')
    listing = {"pytorch_cpu": {"cluster": [{"package": package, "tag": tag, "type": "image"}]}}
    (folder / "config/ubuntu/22.04/pytorch.json").write_text(json.dumps(listing))
    (folder / "site_config.yml").write_text('proxy:\n  - {http_proxy: "", https_proxy: "http://me:hunter2@proxy.test:3128"}\n')
    site.group_vars["all"] = {"pytorch_omnia_input": str(folder)}

    def asks_omnia(run, module):
        (call,) = run.calls(module)
        return any(upstream.get("omnia") for upstream in call.arguments["upstreams"])

    first = site.run("pytorch", "-v")
    assert (asks_omnia(first, "image_info"), asks_omnia(first, "image_mirror")) == (True, True)
    assert first.calls("image_mirror")[0].arguments["proxy"] == "http://me:hunter2@proxy.test:3128"
    assert "hunter2" not in first.output
    site.publish(CPU_IMAGE, 2)
    assert not asks_omnia(site.run("pytorch", pytorch_update=True), "image_info")
