"""A registry is filled ahead of its nodes, and then fed through bundles, with the commands of the guide."""

import os
import re
import shutil

from lab import cluster, guides, images
from lab.admin import Admin
from lab.cache import sh
from lab.site import active, can_pull, each, file_in_image

NAME = "lab/round-trip:1"


def test_survey_export_import_deploy(empty_site, tmp_path_factory):
    site, engines = empty_site, {"gap-head": None, "gap1": "nerdctl"}
    site.head, *site.nodes = each(lambda name: site.boot(name, engine=engines[name]), engines)
    admin, [node] = Admin(site, tmp_path_factory.mktemp("admin")).install(), site.nodes
    digest = site.use_tiny(NAME)[images.ARCH]
    registry_image = f"lab/registry:{os.urandom(4).hex()}"  # A head that has never read its repositories asks for it.
    site.variables.update(pytorch_upstreams={}, pytorch_retries=0, pytorch_registry_image=registry_image)

    with guides.following("docs/air-gap.md") as page:
        survey, export, bring_in, deploy = page.block("bundle_export")
    admin.run(survey)
    shutil.copy(site.report / "request.json", site.folder)
    assert "Check pytorch_registry_image" in admin.run(export, fails=True).text
    cluster.publish(registry_image, [images.base_layer(), images.registry_layer()])
    [fingerprint] = re.findall(r"Fingerprint: (sha256:\w{64})", admin.run(export).text)
    sh("sha256sum", "--check", "SHA256SUMS", cwd=site.folder / "bundle")

    site.upstream.container.stop()
    refused = admin.run(f"{bring_in} -e pytorch_bundle_fingerprint={'a' * 64}", fails=True)
    assert (f"has the fingerprint {fingerprint}" in refused.text, refused.changed) == (True, 0)
    assert f"Fingerprint: {fingerprint}" in admin.run(bring_in).text
    assert can_pull(site.head, f"docker.io/lab/round-trip@{digest}")
    assert admin.run(f"{bring_in} -e pytorch_bundle_fingerprint={fingerprint}").changed == 0
    admin.run(deploy)
    assert (site.pins()[f"docker.io/{NAME}"]["digest"], active(node)) == (digest, digest)
    assert file_in_image(node, NAME, "/etc/image") == NAME

    # With a route out after all, the registry is filled for nodes that have yet to come.
    site.reconnect()
    del site.variables["pytorch_upstreams"]
    with guides.following("docs/deploying.md") as page:
        mirrored = re.findall(r":5001/(\S+@sha256:\w+)", admin.run(page.command("cluster.local_repo")).output)
        check, deploy = page.block("--check")
    assert [can_pull(site.head, reference) for reference in mirrored] == [True] * 3
    assert [admin.run(command).changed for command in (check, deploy)] == [0, 0]
