"""The fake cluster that stubbed modules act on. It is one JSON file, shared by a test and Ansible's workers."""

import base64
import contextlib
import fcntl
import hashlib
import json
from dataclasses import dataclass, field

PLATFORM = "linux/amd64"


class Refusal(Exception):
    """A registry's failure, as a problem's code and message."""


def checksum(text):
    return hashlib.sha256(text.encode()).hexdigest()


def digest(text):
    return f"sha256:{checksum(text)}"


def image_texts(name, version):
    """Return the manifest, the config and the layer of one version of an upstream image."""
    return json.dumps({"name": name, "version": version}), f"config of {name} {version}", f"layer of {name} {version}"


def image_digest(name, version):
    """Return the digest that nodes pull for one version of an upstream image."""
    return digest(image_texts(name, version)[0])


def login_of(host):
    return base64.b64encode(f"torchyard:the password of {host}".encode()).decode()


@dataclass
class Registry:
    address: str
    ca_cert: str | None
    images: list = field(default_factory=list)  # path@digest
    damaged: bool = False  # A layer is wrong, which shows when it is read.
    sent: list = field(default_factory=list)  # the hosts that have got layers from it
    described: dict = field(default_factory=dict)  # digest -> its config and layers
    auth: str | None = None  # the login that it asks for


@dataclass
class Machine:
    """Any host: a node, the registry's, or the controller."""

    hardware: dict  # the keys of NodeFacts that never change
    images: dict = field(default_factory=dict)  # reference -> PulledImage, for those that we pulled
    tags: dict = field(default_factory=dict)  # usual name -> digest, whoever put the image there
    deployments: dict = field(default_factory=lambda: {"active": None, "previous": None})
    membership: dict | None = None
    hold: dict | None = None  # This and deployments are the unnamed version's.
    versions: dict = field(default_factory=dict)
    default_version: str | None = None
    former_default: dict | None = None
    files: dict = field(default_factory=dict)  # path -> fingerprint
    jobs: list = field(default_factory=list)  # the all-reduces that it has joined
    alias_of: str | None = None  # the host that this is only another name for
    firmware_id: str = ""
    lacks_pigz: bool = False
    lacks_distribution: bool = False  # as a package
    registry: Registry | None = None
    builds: int = 0  # the SIF files and environments that it has begun to build

    # Faults
    unreachable: bool = False
    lost_at: str | None = None  # the module at which the connection breaks
    stalls_at: str | None = None  # the module that does not answer until this is set back
    fails: dict = field(default_factory=dict)  # module -> the code and message of its failure
    engine_stopped: bool = False
    broken_in: list = field(default_factory=list)  # the digests of images in which every device fails
    damaged: list = field(default_factory=list)  # the digests of images of which its copy is damaged
    build_error: str | None = None  # what Apptainer and the solver fail with, halfway through a build
    crashes: bool = False  # in any image
    torch: str = "2.13.0"  # the version that the probe finds
    speed: float = 1.0  # of a healthy device's rate
    link_gbps: float = 12.5
    slurm_reason: str | None = None  # why it is drained
    busy: bool = False  # somebody is using every device

    @property
    def running(self):
        """The digest of the image that users get."""
        active = self.versions.get(self.default_version, self.deployments)["active"]
        return active["image"]["digest"] if active else None

    @property
    def offered(self):
        """The digest of each named version."""
        return {name: version["active"]["image"]["digest"] for name, version in self.versions.items()}

    @property
    def pulled(self):
        return {image["digest"] for image in self.images.values()}


@dataclass
class World:
    machines: dict = field(default_factory=dict)  # host -> Machine
    upstream: dict = field(default_factory=dict)  # full name -> its lock entries, newest last
    channel: list = field(default_factory=list)  # the files of conda's packages, newest last
    site_registries: dict = field(default_factory=dict)  # address -> Registry, for those that are not ours
    kill_in: int | None = None  # The controller is killed at that start or end of a module, counted from now.
    killed: list = field(default_factory=list)  # the process groups of those that were

    def publish(self, name, version):
        """Move an upstream tag to a new image."""
        manifest, config, layer = image_texts(name, version)
        image = {
            "digest": digest(manifest),
            "config": {"digest": digest(config), "size": 900},
            "layers": [{"digest": digest(layer), "size": 10**9}],
            "created": "2026-01-01T00:00:00Z",
            "env": {},
        }
        entry = {"digest": digest(f"index of {name} {version}"), "platforms": {PLATFORM: image}}
        self.upstream.setdefault(name, []).append(entry)

    def texts_of(self, wanted):
        """Return the texts of the upstream image with this digest. Its versions must have been published in order."""
        versions = [(name, number) for name, entries in self.upstream.items() for number in range(1, len(entries) + 1)]
        return next(image_texts(*version) for version in versions if image_digest(*version) == wanted)

    def registry_at(self, address):
        ours = {each.registry.address: each.registry for each in self.machines.values() if each.registry}
        return {**self.site_registries, **ours}.get(address)

    def download(self, endpoint, images, host, with_layers=True):
        """Raise what a client would meet that asks a registry for these images."""
        registry = self.registry_at(endpoint["address"])
        if not registry:
            raise Refusal("registry_unreachable", f"No registry answers at {endpoint['address']}")
        if registry.ca_cert != endpoint["ca_cert"]:
            raise Refusal("registry_untrusted", f"{endpoint['address']} has a certificate from an unknown authority")
        if registry.auth and registry.auth != endpoint["auth"]:
            raise Refusal("registry_denied", f"{endpoint['address']}: authentication required")
        if not set(images) <= set(registry.images):
            raise Refusal("image_not_found", f"The registry has no {images[0]}")
        if with_layers and registry.damaged:
            raise Refusal("blob_corrupt", "A layer does not match its digest")
        if with_layers:
            registry.sent.append(host)


def _load(text):
    stored = json.loads(text)
    machines = {host: Machine(**values) for host, values in stored["machines"].items()}
    for machine in machines.values():
        machine.registry = machine.registry and Registry(**machine.registry)
    site_registries = {address: Registry(**values) for address, values in stored["site_registries"].items()}
    return World(**{**stored, "machines": machines, "site_registries": site_registries})


@contextlib.contextmanager
def opened(path, save=True):
    """Give one process at a time the world, and save what it changed."""
    with open(path, "a+") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        stream.seek(0)
        text = stream.read()
        world = _load(text) if text else World()
        yield world
        if save:
            stream.truncate(0)
            stream.write(json.dumps(world, default=vars))
