"""The commands of docs/security.md and docs/large-clusters.md, as they are written."""

import pytest
from lab import cluster, guides, images
from lab.admin import Admin
from lab.site import active, password_of


@pytest.fixture
def admin(site, tmp_path_factory):
    return Admin(site, tmp_path_factory.mktemp("admin")).install()


def test_the_registrys_password_is_changed(site, admin):
    site.nodes = [node := site.nodes[0]]
    site.use_tiny("lab/password:1")
    reference, old = site.play().nodes["node1"]["image"]["local_reference"], password_of(site.head)
    with guides.following("docs/security.md") as page:
        admin.run("\n".join(page.block("state=absent")))
    assert password_of(site.head) not in ("", old)
    node.sh(f"nerdctl pull --quiet {reference}")


def test_an_update_goes_to_the_canaries_and_then_to_slices_side_by_side(site, admin):
    site.others.update(pytorch_nodes=site.nodes, canaries=site.nodes[:1])
    old = site.use_tiny("lab/sliced:1")[images.ARCH]
    with guides.following("docs/large-clusters.md") as page:
        admin.run(page.command("--forks=50"))
        new = cluster.publish_tiny("lab/sliced:1", {"version": "2"})[images.ARCH]
        admin.run(page.command("--limit canaries"))
        assert [active(node) for node in site.nodes] == [new, old, old]
        run = admin.run("\n".join(page.block("wait")).replace("[0:249]", "[0:1]").replace("[250:499]", "[2:499]"))
    assert ([active(node) for node in site.nodes], [run.codes(node.name) for node in site.nodes]) == ([new] * 3, [[]] * 3)
    assert run.output.count("PLAY RECAP") == 2
