"""Facts, settings, nodes and lock entries for tests of pure decisions."""

import hashlib

from plugins.module_utils._health import checks
from plugins.module_utils._problems import place_of, problem
from plugins.module_utils._system.host import Host
from plugins.module_utils._vendors.detection import detect
from plugins.module_utils._vendors.known import VENDORS
from plugins.plugin_utils._planning import plans
from plugins.plugin_utils._settings.groups import NodeSettings
from plugins.plugin_utils._settings.reading import Settings
from plugins.plugin_utils._state import host as controller
from plugins.plugin_utils._state.version import Version

GB = 10**9
HOOK = {"gpu_method": "hook", "gpu_hook": "nvidia-container-cli"}
ENGINES = {
    "nerdctl": {"name": "nerdctl", "version": "2.0.3", "address": "/s", "namespace": "default", "hosts_dir": "/certs", **HOOK},
    "nerdctl-2.3": {"name": "nerdctl", "version": "2.3.0", "address": "/s", "namespace": "default", "gpu_method": "cdi"},
    "podman": {"name": "podman", "version": "4.4.1", "gpu_method": "cdi", "keeps_compressed": False},
    "apptainer": {"name": "apptainer", "version": "1.4.5", "prefix": "APPTAINER", "gpu_method": "host", "runtimes": []},
    "conda": {"name": "conda", "version": "", "gpu_method": "host", "runtimes": []},
    "docker": {"name": "docker", "version": "27.1.0", "runtimes": ["runc"], **HOOK, "gpu_hook": "nvidia-container-runtime-hook"},
}


def reader(**values):
    """The Settings of a host that has these variables, which are named without their prefix."""
    return Settings(lambda name: values.get(name.removeprefix("pytorch_")))


def settings(group=NodeSettings, **values):
    return reader(**values).read(group)


def codes(problems):
    return [problem["code"] for problem in problems]


def digest(text):
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def accelerator(tree, **options):
    return detect(Host(str(tree.root), options.pop("timeout", 10)), **options)


def facts(tree, engine="nerdctl", store=None, **options):
    """What node_info would return for a simulated machine on which nothing is deployed."""
    found, engine = accelerator(tree, **options), {"path": ENGINES[engine]["name"], "store": "/store", **ENGINES[engine]}
    cards = [card for card in found["devices"] if card["usable"] and card["vendor"] == found["vendor"]]
    disk = {"path": "/store", "total_bytes": 1000 * GB, "free_bytes": 900 * GB, "total_inodes": 10**8, "free_inodes": 10**8}
    return {
        "hostname": "node",
        "platform": "linux/amd64",
        "cpu": "Xeon (64 CPUs)",
        "accelerator": found,
        "engine": engine,
        "store": {**disk, "file_system": 1, "in_ram": False, "kubelet": False, **(store or {})},
        "deployments": {"active": None, "previous": None},
        "default_version": None,
        "versions": {},
        "other_engines": {},
        "images": [],
        "present": [],
        "named": False,
        "busy": {},
        "support": VENDORS[found["vendor"]].support(Host(str(tree.root)), cards, engine),
        "python": "/usr/bin/python3",
        "files": {},
        "lacks_pigz": False,
        "lacks_toolkit": False,
        "findings": [],
        "standing": {
            "machine": "m",
            "hardware": "h",
            "former_default": None,
            "membership": None,
            "hold": None,
            "mark": "",
            "damaged": False,
            "working": False,
            "records": [],
            "ended_findings": [],
            "is_root": True,
        },
    }


def entry(name, env=None, layers=(GB,), platform="linux/amd64"):
    blobs = [{"digest": digest(f"layer of {size}"), "size": size} for size in layers]
    image = {"digest": digest(name), "config": {"digest": digest("config"), "size": 9}, "layers": blobs, "env": env or {}, "created": None}
    return {"digest": digest(f"index {name}"), "platforms": {platform: image}}


def version_on(host_name, node_settings, node_facts, worked_before=None, **fields):
    """The only version of a new host."""
    host = controller.Host(host_name, node_settings, node_facts, worked_before=worked_before)
    host.versions = [Version(host, node_settings, node_facts, **fields)]
    return host.lead


def planned_node(node_facts, entries=None, worked_before=None, name="node", **values):
    """entries is name -> lock entry. Any other name resolves to an image that says nothing of itself."""
    node = version_on(name, settings(**values), node_facts, worked_before)
    node.follow(plans.plan_image(node, lambda image, *_: (entries or {}).get(image) or entry(image)))
    if node.plan.image:
        node.image.local_reference = f"head:5001/{node.image.name}@{node.image.digest}"
    return node


def plan(node_facts, entries=None, worked_before=None, **values):
    return planned_node(node_facts, entries, worked_before, **values).plan


def deployment(node_facts, **values):
    return planned_node(node_facts, **values).deployment


def finding(code, *tests, device=None, address=None, at="2027-01-01T00:00:00Z", image=None):
    return checks.finding({**problem(code, "it went wrong"), "device": device, "pci_address": address}, tests, at, image)


def check(tests, *found, devices=(), **more):
    """A check in which these tests have passed on all devices, unless they found something."""
    places = [place_of(device) for device in devices]
    passes = [{"test": test, "image": None, "places": places, "is_whole": True} for test in tests]
    return {"passes": passes, "findings": list(found), "remarks": [], "devices": list(devices), "images": [], **more}
