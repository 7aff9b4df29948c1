"""podman, as root."""

from __future__ import annotations

import os

from .._system.numbers import Record
from .._system.reference import Address
from .base import Engine


class Podman(Engine):
    name = "podman"
    oldest = (4, 1)
    # SELinux would otherwise deny the devices and the user's folders, or need them relabelled.
    run_flags = ("--security-opt=label=disable",)

    def examine(self, options: Record) -> None:
        version, _space, store = self.ask("info", "--format={{.Version.Version}} {{.Store.GraphRoot}}").partition(" ")
        self.facts.update(version=version, store=store, gpu_method="cdi", keeps_compressed=False)

    def may_run(self) -> bool:
        return os.geteuid() == 0  # anybody else has a store of their own, without the image

    def trust_files(self, registry: Address, ca: str | None) -> dict[str, str]:
        return {f"/etc/containers/certs.d/{registry.host}/torchyard-ca.crt": ca} if ca else {}

    def pull_flags(self, registry: Address) -> list[str]:
        return ["--tls-verify=false"] if registry.plain_http else []
