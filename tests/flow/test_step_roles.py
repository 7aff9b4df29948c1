"""The step roles and the public modules, in a play that has no fleet, no lock file and no report."""

import pytest

from flow.harness import REGISTRY_HOST, play, show, use_role
from flow.world import PLATFORM, digest, image_digest

TOOLS, OTHER, OWN = "docker.io/site/tools:1", "quay.io/site/other:2", "docker.io/site/own:3"
MIRROR = f"hostvars['{REGISTRY_HOST}']"


@pytest.fixture
def site(site):
    """With two more upstream images, and one that the site itself has put on each node."""
    site.publish(TOOLS, 1)
    site.publish(OTHER, 1)
    for host in ("n1", "n2", "n3"):
        site.change(host, tags={OWN: digest("own")})
    return site


@pytest.mark.parametrize("keywords", [{"strategy": "free"}, {"serial": 1}], ids=["free", "serial"])
def test_the_step_roles_mirror_pull_and_probe(site, keywords):
    pull = {
        "pytorch_pull_image": TOOLS,
        "pytorch_pull_digest": f"{{{{ {MIRROR}.pytorch_mirror_result.digests['{TOOLS}'] }}}}",
        "pytorch_pull_registry": f"{{{{ {MIRROR}.pytorch_registry_result.registry }}}}",
    }
    not_first = "inventory_hostname != 'n1'"
    on_nodes = [
        use_role("pytorch_pull", vars=pull, when=not_first),
        use_role("pytorch_verify", "include_role", vars={"pytorch_verify_image": OWN}, when=not_first),
        show("results", "[pytorch_pull_result.reference, pytorch_verify_result.status]", when=not_first),
    ]
    on_mirror = [use_role("pytorch_mirror", vars={"pytorch_mirror_images": [TOOLS, OTHER]})]
    run = site.run([play(REGISTRY_HOST, tasks=on_mirror, **keywords), play(tasks=on_nodes, **keywords)])

    assert site.mirrored() == {image_digest(TOOLS, 1), image_digest(OTHER, 1)}
    reference = f"{site.machine(REGISTRY_HOST).registry.address}/docker.io/site/tools@{image_digest(TOOLS, 1)}"
    assert run.shown("results") == dict.fromkeys(("n2", "n3"), [reference, "pass"])
    assert [run.modules(host) for host in ("n1", "n2", "n3")] == [[], *[["image_pull", "image_verify"]] * 2]
    assert {each.arguments["name"] for each in run.calls("image_verify")} == {OWN}
    assert (site.running(), run.written) == ({}, [])


def test_a_step_role_fails_like_any_task(site):
    site.change("n1", broken_in=[digest("own")])
    tasks = [
        use_role("pytorch_verify", vars={"pytorch_verify_image": OWN}),
        show("after", "pytorch_verify_result.status"),
    ]
    run = site.run([play(strategy="free", tasks=tasks)], succeeds=False)
    assert run.printed_failure("n1", "the product is wrong")
    assert run.shown("after") == {"n2": "pass", "n3": "pass"}


def test_the_modules_alone_do_the_same(site):
    on_mirror = [
        {"torchyard.cluster.registry": {}, "register": "served"},
        {"torchyard.cluster.image_mirror": {"images": [TOOLS]}, "register": "mirrored"},
    ]
    pull = {
        "name": TOOLS,
        "digest": f"{{{{ {MIRROR}.mirrored.digests['{TOOLS}']['{PLATFORM}'] }}}}",
        "registry": f"{{{{ {MIRROR}.served.registry }}}}",
    }
    on_nodes = [
        {"torchyard.cluster.image_pull": pull},
        {"torchyard.cluster.image_verify": {"name": OWN}, "register": "probed"},
        show("status", "probed.status"),
    ]
    run = site.run([play(REGISTRY_HOST, tasks=on_mirror), play(strategy="free", tasks=on_nodes)])
    assert run.shown("status") == dict.fromkeys(("n1", "n2", "n3"), "pass")
    assert site.machine("n3").pulled == {image_digest(TOOLS, 1)}
    assert not site.running()
