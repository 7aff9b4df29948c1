"""Docker Engine."""

from __future__ import annotations

import os

from .._system.numbers import Record
from .._system.reference import Address
from .base import Engine


class Docker(Engine):
    name = "docker"
    service = "docker"
    oldest = (20, 10)
    unpacks_with_pigz = True

    def examine(self, options: Record) -> None:
        version = self.ask("version", "--format={{.Server.Version}}")
        store, *runtimes = self.ask(
            "info", '--format={{.DockerRootDir}}{{range $name, $_ := .Runtimes}}{{"\\n"}}{{$name}}{{end}}'
        ).splitlines()
        self.facts.update(
            version=version,
            store=store,
            runtimes=sorted(runtimes),
            gpu_method="hook",
            gpu_hook="nvidia-container-runtime-hook",
            keeps_compressed=False,
        )

    def may_run(self) -> bool:
        return os.geteuid() == 0 or os.access("/var/run/docker.sock", os.W_OK)

    def trust_files(self, registry: Address, ca: str | None) -> dict[str, str]:
        return {f"/etc/docker/certs.d/{registry.host}/torchyard-ca.crt": ca} if ca else {}

    def runtime_flag(self, runtime: Record) -> str:
        return f"--runtime={runtime['name']}"
