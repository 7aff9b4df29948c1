"""The registry's login: how it gets to every host that pulls, and where it must never be."""

import base64

from flow.harness import CPU_IMAGE, REGISTRY_HOST, V1, V2, play, show
from flow.world import login_of

NODES = ("n1", "n2", "n3")


def has_login(site, host):
    return any(path.endswith("/config.json") for path in site.machine(host).files)


def forget_logins(site):
    """Make it a cluster of the last release, whose registry is open."""
    with site.world() as cluster:
        cluster.machines[REGISTRY_HOST].registry.auth = None
        for host in NODES:
            files = cluster.machines[host].files
            cluster.machines[host].files = {path: each for path, each in files.items() if not path.endswith("/config.json")}


def test_one_run_closes_the_registry_and_a_node_that_was_away_follows_from_another_checkout(deployed, tmp_path):
    forget_logins(deployed)
    deployed.run("pytorch", "--check")
    assert deployed.machine(REGISTRY_HOST).registry.auth is None

    deployed.change("n3", unreachable=True)
    deployed.run("pytorch", succeeds=False)
    assert deployed.machine(REGISTRY_HOST).registry.auth == login_of(REGISTRY_HOST)
    assert [has_login(deployed, host) for host in NODES] == [True, True, False]

    deployed.change("n3", unreachable=False)
    other = deployed.checkout(tmp_path / "other")
    assert other.run("pytorch", "--limit=n2,n3").hosts("image_pull") == ["n3"]
    assert (has_login(deployed, "n3"), deployed.running()) == (True, dict.fromkeys(NODES, V1))


def test_a_held_node_gets_the_login_and_keeps_its_image(upgraded):
    upgraded.run("rollback", "--limit=n1")
    forget_logins(upgraded)
    images = upgraded.machine("n1").images
    upgraded.run("pytorch")
    assert (has_login(upgraded, "n1"), upgraded.machine("n1").images) == (True, images)
    assert upgraded.running() == {"n1": V1, "n2": V2, "n3": V2}
    assert upgraded.run("pytorch").hosts("image_pull") == []


def test_each_replica_has_its_own_login_and_none_is_printed_or_stored(site):
    site.add_replicas("r1", "r2", "r3")
    site.env["ANSIBLE_DISPLAY_ARGS_TO_STDOUT"] = "true"
    run = site.run("pytorch", "-vvv", pytorch_verify_level="none")
    logins = [login_of(host) for host in (REGISTRY_HOST, "r1", "r2", "r3")]
    assert [site.machine(host).registry.auth for host in (REGISTRY_HOST, "r1", "r2", "r3")] == logins
    assert (site.running(), run.report["problems"]) == (dict.fromkeys(NODES, V1), [])

    files = [path for path in site.folder.rglob("*") if path.is_file() and path.name not in ("world.json", "events.jsonl")]
    everything = run.output.encode() + b"".join(path.read_bytes() for path in files)
    assert site.lock_file in files
    assert [login for login in logins if login.encode() in everything or base64.b64decode(login) in everything] == []


def test_anonymous_opens_the_registry_and_its_replicas_and_costs_the_nodes_nothing(deployed):
    deployed.add_replicas("r1")
    run = deployed.run("pytorch", pytorch_registry_anonymous=True)
    assert ([deployed.machine(host).registry.auth for host in (REGISTRY_HOST, "r1")], run.hosts("image_pull")) == ([None, None], [])


def test_a_play_that_hands_on_the_address_and_the_ca_pulls_as_before(site):
    served = f"hostvars['{REGISTRY_HOST}'].served"
    registry = {key: f"{{{{ {served}.registry.{key} }}}}" for key in ("address", "ca_cert")}
    on_mirror = [{"torchyard.cluster.registry": {}, "register": "served"}, {"torchyard.cluster.image_mirror": {"images": [CPU_IMAGE]}}]
    on_nodes = [{"torchyard.cluster.image_pull": {"name": CPU_IMAGE, "digest": V1, "registry": registry}}]
    run = site.run([play(REGISTRY_HOST, tasks=[*on_mirror, show("keys", "served.registry | list")]), play("n1", tasks=on_nodes)])
    assert (site.machine("n1").pulled, has_login(site, "n1")) == ({V1}, True)
    assert run.shown("keys") == {REGISTRY_HOST: ["address", "ca_cert"]}


def test_nodes_converge_on_another_clusters_registry_that_is_given_as_the_sites(deployed, tmp_path):
    theirs = deployed.machine(REGISTRY_HOST).registry
    (tmp_path / "ca.crt").write_text(theirs.ca_cert)
    username, password = base64.b64decode(theirs.auth).decode().split(":")
    site = deployed.neighbour(tmp_path / "neighbour", m1="cpu")
    del site.groups["pytorch_registry_server"]
    registry = {"address": theirs.address, "ca_file": str(tmp_path / "ca.crt"), "username": username, "password": password, "push": False}
    assert [site.run("pytorch", pytorch_registry=registry).hosts("image_pull") for _run in range(2)] == [["m1"], []]
