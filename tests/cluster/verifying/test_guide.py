"""The commands of docs/verifying.md, as they are written."""

import re

from lab import guides, hpc
from lab.admin import Admin
from lab.site import each, keep_torch


def test_each_way_to_verify(empty_site, tmp_path_factory):
    site = empty_site
    site.nodes = first, second = each(site.boot, ["first", "second"])
    keep_torch(site.nodes)
    hpc.start_slurm(first, site.nodes)
    admin, both_pass = Admin(site, tmp_path_factory.mktemp("admin")).install(), {"first": "pass", "second": "pass"}
    both_warn = dict.fromkeys(both_pass, "warn")
    assert "first, second: correct sum" in site.play(pytorch_verify_network=True).text

    with guides.following("docs/verifying.md") as page:
        run = admin.run(page.command("pytorch_verify_network=true"))
        assert (run.statuses, bool(re.search(r"first, second: correct sum, .* gloo over tcp", run.text))) == (both_warn, True)
        assert [run.codes(name) for name in run.nodes] == [["compile_broken"]] * 2  # The lab's image has no compiler.
        assert [(node["network_allreduce"]["nodes"], node["network_allreduce"]["bus_gbps"] > 0) for node in run.nodes.values()] == [
            (2, True)
        ] * 2

        assert admin.run(page.command("pytorch_verify_through=slurm")).statuses == both_pass
        assert first.sh("scontrol --oneliner show job").count("JobName=torchyard") == 2

        second.sh("systemctl stop containerd")
        assert admin.run(page.command(ending="verify -i inventory"), fails=True).statuses == {"first": "pass", "second": "fail"}
        second.sh("systemctl start containerd")
        tested = admin.run(page.command("failed-hosts.txt")).output
        assert re.findall(r"^(\w+) +CPU .* pass$", tested, re.MULTILINE) == ["second"]
