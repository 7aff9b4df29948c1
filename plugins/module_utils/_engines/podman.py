"""podman, as root."""

from __future__ import annotations

import json
import os
from pathlib import Path

from .._system import own_registry, process
from .._system.host import Host
from .._system.reference import Address
from .base import WITHOUT_LOG, WITHOUT_SELINUX, Engine
from .hosts_toml import CA_NAME
from .records import EngineOptions, StoredImage


def _accepting(transport: str, scope: str, scratch: Path) -> list[str]:
    policy = own_registry.policy_accepting(transport, scope, scratch)
    return [f"--signature-policy={policy}"] if policy else []


class Podman(Engine):
    name = "podman"
    oldest = (4, 1)
    programs = ("podman",)

    def run_flags(self) -> list[str]:
        return [
            WITHOUT_SELINUX,
            WITHOUT_LOG,
            "--pids-limit=-1",  # Its default of 2,048 counts threads, and eight ranks with their loaders need more.
        ]

    def examine(self, options: EngineOptions) -> None:
        answer = self.ask("info", "--format={{.Version.Version}} {{.Store.GraphRoot}}")
        version, _space, store = answer.partition(" ")
        self.facts["version"] = version
        self.facts["store"] = store
        self.facts["gpu_method"] = "cdi"
        self.facts["keeps_compressed"] = False

    def may_run(self) -> bool:
        return os.geteuid() == 0  # anybody else has a store of their own, without the image

    def trust_folder(self, registry: Address) -> str:
        return f"/etc/containers/certs.d/{registry.host}"

    def pull_flags(self, registry: Address, scratch: Path) -> list[str]:
        if registry.plain_http:
            return ["--tls-verify=false"]
        is_ours = own_registry.is_its_ca(Host().read(f"{self.trust_folder(registry)}/{CA_NAME}"))
        return _accepting("docker", registry.host, scratch) if is_ours else []

    def stored_images(self) -> list[StoredImage]:
        """Its "image inspect" shows each of an image's repositories with each of its digests. Only its list has the names as given."""
        listed = json.loads(self.call("images", "--all", "--format=json").require("Listing the images", "engine_failed"))
        names = {image["Id"]: frozenset(image.get("Names") or []) for image in listed}
        return [image._replace(names=names.get(image.id, image.names)) for image in super().stored_images()]

    def load(self, archive: Path) -> process.Outcome:
        return self.call("load", *_accepting("docker-archive", "", archive.parent), "--input", str(archive))
