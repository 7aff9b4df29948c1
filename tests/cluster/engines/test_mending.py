"""image_pull with again makes a damaged copy whole, on every engine."""

import base64
import contextlib
import json
import re
import uuid

import pytest
import yaml
from lab import cluster, images, machines, systems
from lab.site import Site, file_in_image

STORES = "/var/lib/containerd /var/lib/containers /var/lib/docker"
BOOT = {
    "nerdctl-2.0": lambda site, name: site.boot(name),
    "nerdctl-1.7": lambda site, name: site.boot(name, nerdctl="1.7.7"),
    "nerdctl-pods": lambda site, name: site.boot(name),
    "podman-4": lambda site, name: site.boot(name, engine="podman"),
    "docker-20": lambda site, name: site.boot(name, engine="docker"),
    "nerdctl-current": systems.current_nerdctl,
    "podman-current": systems.current_podman,
    "docker-current": systems.current_docker,
}


def registry():
    return {"address": cluster.UPSTREAM, "ca_cert": (machines.credentials() / "trust/ca.crt").read_text()}


def modules(site, *tasks):
    """Run tasks, each a module's name and its arguments, and return their results."""
    steps = []
    for number, (module, arguments, *keywords) in enumerate(tasks):
        steps.append({f"torchyard.cluster.{module}": arguments, "register": f"r{number}", "ignore_errors": True, **dict(*keywords)})
    results = ", ".join(f"r{number}" for number in range(len(tasks)))
    steps.append({"debug": {"msg": f"RESULTS {{{{ [{results}] | to_json | b64encode }}}}"}})
    (site.folder / "own.yml").write_text(yaml.safe_dump([{"hosts": "kube_node", "gather_facts": False, "tasks": steps}]))
    return json.loads(base64.b64decode(re.search(r'"RESULTS (.*)"', site.play("own.yml").output)[1]))


class Versions:
    """Two images on a node, which share the layer of one file. The second is active."""

    def __init__(self, site, engine, options, is_mirrored=True):
        self.site, self.node, self.engine, self.options = site, site.nodes[0], engine, options
        self.word = uuid.uuid4().hex
        self.name = f"docker.io/lab/{self.word}:1"
        shared = [images.files_layer({"apart-from": self.word}), images.base_layer(), images.files_layer({self.word: "whole"})]
        self.digests = [cluster.publish(self.name, [*shared, images.files_layer({"version": each})])[images.ARCH] for each in "12"]
        self.name = self.name if is_mirrored else f"{cluster.UPSTREAM}/{self.name}"
        self.references = [f"{cluster.UPSTREAM}/docker.io/lab/{self.word}@{digest}" for digest in self.digests]
        results = modules(site, self.pull(0), self.pull(1), ("image_activate", {"name": self.references[1], **options}))
        assert not any(result["failed"] for result in results)
        self.node.sh(f"find {STORES} -name {self.word} -type f -exec truncate --size=2 {{}} +")
        assert self.read(self.name) == "wh"

    def pull(self, number=1, **options):
        return "image_pull", {"name": self.name, "digest": self.digests[number], "registry": registry(), **self.options, **options}

    def read(self, name):
        return file_in_image(self.node, name, f"/{self.word}", self.engine)

    def names(self):
        return sorted(self.node.sh(f"{self.engine} images --digests --format '{{{{.Repository}}}} {{{{.Tag}}}}' 2>/dev/null").splitlines())

    def lose(self, digest):
        machines.Machine("upstream").sh(f"rm -r /data/docker/registry/v2/blobs/sha256/{digest[7:9]}/{digest[7:]}")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """These tests boot their own nodes, since the usual ones have an image that keeps PyTorch's layers."""
    with contextlib.closing(Site(tmp_path_factory.mktemp("mending"), [], machines.Machine("head"))) as made:
        yield made


@pytest.fixture(scope="module", params=BOOT)
def machine(request, site):
    site.nodes = [BOOT[request.param](site, "mending")]
    if request.param == "nerdctl-pods":
        site.nodes[0].sh("echo version = 2 >/etc/containerd/config.toml; systemctl restart containerd")  # with its plugin for kubelet
        return site, "nerdctl --namespace=k8s.io", {"containerd_namespace": "k8s.io"}
    return site, request.param.partition("-")[0], {}


@pytest.fixture
def versions(machine):
    return Versions(*machine)


def test_a_layer_that_our_images_share_is_whole_again_under_every_name(versions):
    before, again = versions.names(), versions.pull(again=True)
    checked, ordinary = modules(versions.site, (*again, {"check_mode": True}), versions.pull())
    assert (checked["changed"], checked["pulled"], ordinary["changed"], versions.read(versions.name)) == (True, True, False, "wh")

    mended, after = modules(versions.site, again, versions.pull())
    assert (mended["failed"], mended["changed"], mended["pulled"], mended["problems"], after["changed"]) == (False, True, True, [], False)
    assert [versions.read(name) for name in (versions.name, *versions.references)] == ["whole"] * 3
    assert versions.names() == before


def test_an_image_whose_usual_name_is_in_its_own_repository_is_mended(machine):
    versions = Versions(*machine, is_mirrored=False)
    before, (result,) = versions.names(), modules(versions.site, versions.pull(again=True))
    assert (result["problems"], versions.read(versions.name), versions.names()) == ([], "whole", before)


def test_a_users_name_and_a_running_container_stay_and_are_named(versions):
    node, engine, mine = versions.node, versions.engine, f"docker.io/lab/mine:{versions.word}"
    node.sh(f"{engine} tag {versions.references[1]} {mine}")
    job = node.sh(f"{engine} run --detach --pull=never --network=none {versions.references[1]} sleep 600 2>/dev/null").strip()
    before = versions.names()
    (refused,) = modules(versions.site, versions.pull(again=True))
    assert (refused["problem"]["code"], refused["changed"], versions.names()) == ("image_kept", False, before)
    assert (mine in refused["msg"], job[:12] in refused["msg"], job[:12] in node.sh(f"{engine} ps --quiet")) == (True, True, True)

    node.sh(f"{engine} kill {job}; {engine} rm --force {job}; {engine} rmi {mine}")
    assert (modules(versions.site, versions.pull(again=True))[0]["failed"], versions.read(versions.name)) == (False, "whole")


def test_nothing_is_deleted_that_the_registry_has_lost(versions):
    before = versions.names()
    versions.lose(versions.digests[0])
    (result,) = modules(versions.site, versions.pull(again=True))
    assert (result["failed"], versions.references[0] in result["problems"][0]["message"], versions.names()) == (False, True, before)

    versions.lose(images.files_layer({versions.word: "whole"})["digest"])
    (result,) = modules(versions.site, versions.pull(again=True))
    assert (result["problem"]["code"], versions.names()) == ("image_not_found", before)


def test_the_next_pull_finishes_what_a_failed_one_began(versions):
    before, digest = versions.names(), images.files_layer({versions.word: "whole"})["digest"]
    upstream, blob = machines.Machine("upstream"), f"/data/docker/registry/v2/blobs/sha256/{digest[7:9]}/{digest[7:]}/data"
    upstream.sh(f"cp {blob} /tmp/whole; dd if=/dev/zero of={blob} bs=20 count=1 conv=notrunc")
    (broken,) = modules(versions.site, versions.pull(again=True, retries=0))
    assert (broken["failed"], versions.word in "".join(versions.names())) == (True, False)

    upstream.sh(f"cp /tmp/whole {blob}")
    finished, after = modules(versions.site, versions.pull(), versions.pull())
    assert (finished["failed"], finished["problems"], after["changed"], versions.names()) == (False, [], False, before)
    assert versions.read(versions.name) == "whole"


def test_an_image_that_the_user_pulled_by_its_digest_outlasts_our_name_for_it(machine):
    site, engine, options = machine
    repository = f"{cluster.UPSTREAM}/lab/{uuid.uuid4().hex}"
    reference = f"{repository}@{cluster.publish_tiny(repository.partition('/')[2] + ':1')[images.ARCH]}"
    name = reference.replace("@", ":1@")
    modules(site, ("image_pull", {"name": name, "registry": registry(), **options}))
    site.nodes[0].sh("rm -r /var/lib/torchyard")  # so that the image counts as the user's
    results = modules(
        site,
        ("image_pull", {"name": name, "registry": registry(), **options}),
        ("image_activate", {"name": reference, **options}),
        ("_node_cleanup", {"everything": True}),
    )
    assert (results[0]["pulled"], f"{repository}:1" in results[2]["removed"]) == (False, True)
    assert file_in_image(site.nodes[0], reference, "/etc/image", engine) == f"{repository.partition('/')[2]}:1"
