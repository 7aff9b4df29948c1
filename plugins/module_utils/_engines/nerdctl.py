"""containerd, through nerdctl."""

from __future__ import annotations

import contextlib
import json
import os
import re
import socket
import struct

from .._problems import problem
from .._system import process
from .._system.diagnosis import last_words
from .._system.host import Host
from .._system.numbers import Record, dotted, version_of
from .._system.reference import Address
from .base import TIMEOUT, Engine

METADATA = "/io.containerd.metadata.v1.bolt/meta.db"


def parse_config(text: str) -> dict[str, list[str]]:
    """The strings of each top-level key in nerdctl.toml. Python before 3.11 has no TOML parser."""
    string = r"""(?:"[^"\n]*"|'[^'\n]*')"""
    plain = re.sub(rf"({string})|#.*", lambda found: found[1] or "", text.lstrip("\ufeff"))
    pairs = re.findall(rf"^[ \t]*(\w+)[ \t]*=[ \t]*({string}|\[(?:{string}|[\s,])*\])", plain, re.MULTILINE)
    return {key: [item[1:-1] for item in re.findall(string, value)] for key, value in pairs}


def containerd_root(address: str) -> str:
    """Where the daemon behind this socket keeps its database. k3s and RKE2 have their own, and no API tells."""
    host = Host()
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as link:
        link.settimeout(5)
        link.connect(address)
        pid = struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        for fd in host.names(f"/proc/{pid}/fd"):
            if (path := host.link(f"/proc/{pid}/fd/{fd}")).endswith(METADATA):
                return path.removesuffix(METADATA)
    return "/var/lib/containerd"


class Nerdctl(Engine):
    name = "nerdctl"
    service = "containerd"
    oldest = (1, 7)
    unpacks_with_pigz = True

    def examine(self, options: Record) -> None:
        config = parse_config(Host().read(os.environ.get("NERDCTL_TOML", "/etc/nerdctl/nerdctl.toml")))

        def setting(key: str, default: str) -> str:
            return options.get(key) or os.environ.get(f"CONTAINERD_{key.upper()}") or next(iter(config.get(key, [])), default)

        self.facts.update(
            namespace=setting("namespace", "default"),
            address=setting("address", "/run/containerd/containerd.sock").removeprefix("unix://"),
            hosts_dir=setting("hosts_dir", "/etc/containerd/certs.d"),
            cdi_folders=config.get("cdi_spec_dirs"),
        )
        version = version_of(self.ask("version", "--format={{.Client.Version}}"))
        self.facts.update(
            version=dotted(version) or "(unknown version)",
            store=containerd_root(self.facts["address"]),
            gpu_method="cdi" if version >= (2, 3) else "hook",
            gpu_hook="nvidia-container-cli",
        )

    def argv(self, *words: str) -> list[str]:
        return super().argv(f"--address={self.facts['address']}", f"--namespace={self.facts['namespace']}", *words)

    def may_run(self) -> bool:
        return os.geteuid() == 0

    def trust_files(self, registry: Address, ca: str | None) -> dict[str, str]:
        if not ca and not registry.plain_http:
            return {}
        folder = f"{self.facts['hosts_dir']}/{registry.host}"
        url = json.dumps(f"{'http' if registry.plain_http else 'https'}://{registry.host}")
        authority = f"ca = {json.dumps(f'{folder}/torchyard-ca.crt')}\n" if ca else ""
        # containerd 1.6 ignores the file unless it has a [host] table.
        hosts = f'# Written by Torchyard.\nserver = {url}\n{authority}\n[host.{url}]\ncapabilities = ["pull", "resolve"]\n{authority}'
        return {**({f"{folder}/torchyard-ca.crt": ca} if ca else {}), f"{folder}/hosts.toml": hosts}

    def image_id(self, name: str) -> str | None:
        # Only the printed names can be trusted: 2.0 exits 1 for images that it has, and 2.3 exits 0 for those it lacks.
        outcome = self.call("image", "inspect", "--mode=native", "--format={{.Image.Name}} {{.Image.Target.Digest}}", name)
        if "no such image" not in outcome.stderr:
            outcome.require(f"Looking for {name}", "engine_failed")
        return dict(line.partition(" ")[::2] for line in outcome.stdout.splitlines()).get(name)

    @property
    def needs_protection(self) -> bool:
        return bool(self.facts["namespace"] == "k8s.io")

    def protect(self, name: str) -> list[Record]:
        if not self.needs_protection:
            return []
        ctr = process.which("ctr") or os.path.join(os.path.dirname(self.facts["path"]), "ctr")
        argv = [
            ctr,
            "--address",
            self.facts["address"],
            "--namespace",
            "k8s.io",
            "images",
            "label",
            name,
            "io.cri-containerd.pinned=pinned",
        ]
        outcome = process.run(argv, TIMEOUT)
        return [] if outcome.ok else [problem("image_unprotected", f"Could not pin the image in k8s.io: {last_words(outcome.output)}")]
