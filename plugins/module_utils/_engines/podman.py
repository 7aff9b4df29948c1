"""podman, as root."""

from __future__ import annotations

import os

from .._system.reference import Address
from .base import WITHOUT_LOG, WITHOUT_SELINUX, Engine, EngineOptions


class Podman(Engine):
    name = "podman"
    oldest = (4, 1)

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

    def trust_files(self, registry: Address, ca_cert: str | None) -> dict[str, str]:
        return {f"/etc/containers/certs.d/{registry.host}/torchyard-ca.crt": ca_cert} if ca_cert else {}

    def pull_flags(self, registry: Address) -> list[str]:
        return ["--tls-verify=false"] if registry.plain_http else []
