"""Docker Engine."""

from __future__ import annotations

import os

from .._system.reference import Address
from .._types import OciRuntime
from .base import Engine, EngineOptions

# Prints the store's folder, and then a line for each runtime.
INFO_FORMAT = '{{.DockerRootDir}}{{range $name, $_ := .Runtimes}}{{"\\n"}}{{$name}}{{end}}'


class Docker(Engine):
    name = "docker"
    service = "docker"
    oldest = (20, 10)
    unpacks_with_pigz = True
    users_socket: str = "/var/run/docker.sock"

    def examine(self, options: EngineOptions) -> None:
        self.facts["version"] = self.ask("version", "--format={{.Server.Version}}")
        store, *runtimes = self.ask("info", f"--format={INFO_FORMAT}").splitlines()
        self.facts["store"] = store
        self.facts["runtimes"] = sorted(runtimes)
        self.facts["gpu_method"] = "hook"
        self.facts["gpu_hook"] = "nvidia-container-runtime-hook"
        self.facts["keeps_compressed"] = False

    def may_run(self) -> bool:
        return os.geteuid() == 0 or os.access(self.users_socket, os.W_OK)

    def trust_files(self, registry: Address, ca_cert: str | None) -> dict[str, str]:
        return {f"/etc/docker/certs.d/{registry.host}/torchyard-ca.crt": ca_cert} if ca_cert else {}

    def runtime_flag(self, runtime: OciRuntime) -> str:
        return f"--runtime={runtime['name']}"
