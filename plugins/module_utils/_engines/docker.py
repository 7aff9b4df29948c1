"""Docker Engine."""

from __future__ import annotations

import json
import os
from typing import TypedDict

from .._problems import Failure
from .._system import process
from .._system.host import Host
from .._system.reference import Address
from .._system.signatures import Signature
from .._types import OciRuntime
from . import containerd
from .base import ONLY_ROOT, WITHOUT_LOG, WITHOUT_SELINUX, Engine
from .daemon_proxy import DaemonProxy
from .records import EngineOptions

CONFIG = "/etc/docker/daemon.json"
HOOK = "nvidia-container-runtime-hook"
OWN_CONTAINERD = "/run/docker/containerd/containerd.sock"  # of the one that dockerd starts where the host runs none


class _Containerd(TypedDict, total=False):
    Address: str


class Info(TypedDict, total=False):
    """What docker info prints, as far as we read it. Older releases lack some keys."""

    DockerRootDir: str
    DriverStatus: list[list[str]] | None
    Runtimes: dict[str, object] | None
    Containerd: _Containerd | None
    CDISpecDirs: list[str] | None  # empty while CDI is off
    HttpProxy: str
    HttpsProxy: str
    NoProxy: str


def _containerd_store(info: Info) -> str | None:
    """Return containerd's root, if the images are there. From Docker 29 on they are, whatever data-root says."""
    if not any("io.containerd.snapshotter.v1" in row for row in info.get("DriverStatus") or []):
        return None
    guess = OWN_CONTAINERD if os.path.exists(OWN_CONTAINERD) else containerd.USUAL_SOCKET
    return containerd.root_folder((info.get("Containerd") or {}).get("Address") or guess)


class Docker(Engine):
    name = "docker"
    service = "docker"
    oldest = (20, 10)
    unpacks_with_pigz = True
    users_socket: str = "/var/run/docker.sock"
    programs = ("docker",)
    signatures = (
        Signature(r"permission denied while trying to connect", "engine_failed", ONLY_ROOT),
        Signature(r"Cannot connect to the Docker daemon|failed to connect to the docker API", "engine_stopped"),
    )

    def _info(self) -> Info:
        try:
            info: Info = json.loads(self.ask("info", "--format={{json .}}"))
        except ValueError as error:
            raise Failure("engine_failed", f"docker info printed no JSON: {error}") from error
        return info

    def examine(self, options: EngineOptions) -> None:
        self.facts["version"] = self.ask("version", "--format={{.Server.Version}}")
        info = self._info()
        in_containerd = _containerd_store(info)
        self.facts["store"] = in_containerd or info.get("DockerRootDir") or "/var/lib/docker"
        self.facts["keeps_compressed"] = bool(in_containerd)
        self.facts["runtimes"] = sorted(info.get("Runtimes") or {})
        self.facts["gpu_method"] = "hook"
        self.facts["gpu_hook"] = HOOK
        if info.get("CDISpecDirs") and not process.which(HOOK):  # A node that has the hook keeps the flags that it had.
            self.facts["gpu_method"] = "cdi"
            self.facts["cdi_folders"] = info["CDISpecDirs"]

    def may_run(self) -> bool:
        return os.geteuid() == 0 or os.access(self.users_socket, os.W_OK)

    def trust_folder(self, registry: Address) -> str:
        return f"/etc/docker/certs.d/{registry.host}"

    def daemon_proxy(self) -> DaemonProxy:
        info, config_file = self._info(), CONFIG if '"proxies"' in Host().read(CONFIG) else None
        return DaemonProxy(self.service, info.get("HttpProxy", ""), info.get("HttpsProxy", ""), info.get("NoProxy", ""), config_file)

    def true_names(self, tags: list[str], digests: list[str]) -> list[str]:
        """With containerd's store, it shows a digest for the repository of every tag."""
        tagged = {tag.rpartition(":")[0] for tag in tags} if self.facts.get("keeps_compressed") else set()
        return tags + [name for name in digests if name.partition("@")[0] not in tagged]

    def goes_with(self, reference: str, name: str) -> bool:
        """It drops an image's digest in a repository along with its last tag there."""
        repository = reference.partition("@")[0]
        names = next((image.names for image in self.stored_images() if name in image.names), frozenset())
        return {each for each in names if "@" not in each and each.rpartition(":")[0] == repository} == {name}

    def run_flags(self) -> list[str]:
        """With userns-remap, Docker refuses the host's network, and the user's id would be another on the host's files."""
        return [WITHOUT_SELINUX, WITHOUT_LOG, "--userns=host"]

    def runtime_flag(self, runtime: OciRuntime) -> str:
        return f"--runtime={runtime['name']}"
