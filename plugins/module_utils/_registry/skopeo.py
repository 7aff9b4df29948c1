"""skopeo's command line."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .._problems import Failure
from .._system import fileio, os_packages, process, transfer
from .._system.numbers import Record, version_of
from .._system.reference import parse_address
from . import layout

INSPECT_TIMEOUT = 120


def ensure_installed(check: bool) -> bool:
    """Returns whether it was missing."""
    missing = not process.which("skopeo")
    if missing and not check:
        os_packages.install("skopeo")
    return missing


@dataclass(frozen=True)
class Place:
    """An image as skopeo names it, with the options (less their src- or dest- prefix) to reach it."""

    name: str
    options: tuple[str, ...] = ()
    proxy: tuple[str | None, str | None] = (None, None)  # its URL, and the hosts that go around it

    def flags(self, prefix: str = "") -> list[str]:
        return [f"--{prefix}{option}" for option in self.options]


@contextlib.contextmanager
def in_registry(endpoint: Record, path: str) -> Iterator[Place]:
    address = parse_address(endpoint["address"], "A registry's address")
    with tempfile.TemporaryDirectory(prefix="torchyard-") as scratch:
        options = ["tls-verify=false"] if address.plain_http else []
        if endpoint.get("ca"):
            fileio.write(Path(scratch, "ca.crt"), endpoint["ca"])
        if endpoint.get("ca") or endpoint.get("cert_dir"):
            options.append(f"cert-dir={endpoint.get('cert_dir') or scratch}")
        if endpoint.get("auth"):
            options.append(f"authfile={transfer.write_auth_file(Path(scratch), address.host, endpoint['auth'])}")
        yield Place(f"docker://{address.locate(path)}", tuple(options), (endpoint.get("proxy"), endpoint.get("no_proxy")))


def in_source(source: Record, version: str) -> contextlib.AbstractContextManager[Place]:
    return in_registry(source, source["repository"] + (f"@{version}" if ":" in version else f":{version}"))


@contextlib.contextmanager
def first_source(skopeo: Skopeo, sources: list[Record], version: str) -> Iterator[Place]:
    """The image in the first of the sources that has it. The last is taken on trust, which saves asking it."""
    for source in sources:
        if source.get("blobs"):
            with layout.as_dir(source["blobs"], source["digest"]) as folder:
                yield Place(f"dir:{folder}")
            return
        with in_source(source, version) as place:
            if source is sources[-1] or skopeo.has(place):
                yield place
                return


@dataclass(frozen=True)
class Skopeo:
    retries: int = 0
    timeout: float = 3600
    local_host: str = "localhost"

    def _run(self, words: list[str], doing: str, timeout: float, place: Place) -> str:
        env = transfer.proxy_env(self.local_host, *place.proxy)
        # A site's signature policy is honoured. Without one, skopeo would refuse everything.
        argv = ["skopeo", *([] if os.path.exists("/etc/containers/policy.json") else ["--insecure-policy"]), *words]
        return transfer.with_retries(lambda: process.run(argv, timeout, env).require(doing, "copy_failed"), self.retries)

    @functools.cached_property
    def version(self) -> tuple[int, ...]:
        return version_of(process.run(["skopeo", "--version"], 30).stdout)

    def raw(self, place: Place, *flags: str) -> str:
        doing = f"Reading {place.name.removeprefix('docker://')}"
        return self._run(["inspect", "--raw", *flags, *place.flags(), place.name], doing, INSPECT_TIMEOUT, place)

    def has(self, place: Place) -> bool:
        try:
            self.raw(place)
        except Failure as failure:
            if failure.problem["code"] != "image_not_found":
                raise
            return False
        return True

    def copy(self, source: Place, target: Place, exact: bool = True) -> None:
        # Before 1.6 there is no flag to insist on the digest. Callers check it afterwards either way.
        flags = ["--quiet", "--remove-signatures", *(["--preserve-digests"] if exact and self.version >= (1, 6) else [])]
        words = ["copy", *flags, *source.flags("src-"), *target.flags("dest-"), source.name, target.name]
        self._run(words, f"Copying {source.name.removeprefix('docker://')}", self.timeout, source)

    def delete(self, place: Place) -> None:
        self._run(["delete", *place.flags(), place.name], f"Deleting {place.name}", INSPECT_TIMEOUT, place)
