"""skopeo's command line."""

from __future__ import annotations

import contextlib
import functools
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from .._problems import Failure
from .._system import fileio, os_packages, own_registry, process, transfer
from .._system.host import Host
from .._system.numbers import version_of
from .._system.reference import parse_address
from .._types import Endpoint, Problem
from . import layout, refusals
from .sources import Proxy, Source, is_passed_over

T = TypeVar("T")
INSPECT_TIMEOUT = 120
# What skopeo puts before the cause of an error. These only repeat the image's name, which our message has, and the
# first suggests a fault in that name where there is none. Releases up to 1.4 start each with "error".
WRAPPERS = re.compile(
    r'(error )?(parsing image name "[^"]*"|initializing source \S+|pinging (container|docker) registry \S+'
    r'|reading manifest \S+ in \S+): |Get "https?://[^"/]+/v2/": ',
    re.IGNORECASE,
)


def is_installed() -> bool:
    return bool(process.which("skopeo"))


def ensure_installed(check: bool) -> bool:
    """Install skopeo if it is missing. Return whether it was."""
    missing = not is_installed()
    if missing and not check:
        os_packages.install("skopeo")
    return missing


@dataclass(frozen=True)
class Place:
    """An image as skopeo names it, with the options (less their src- or dest- prefix) to reach it."""

    name: str
    options: tuple[str, ...] = ()
    proxy: Proxy = Proxy()
    policy: Path | None = None  # the signature policy for a copy from there, if it is not the site's own

    def flags(self, prefix: str = "") -> list[str]:
        return [f"--{prefix}{option}" for option in self.options]


@contextlib.contextmanager
def in_registry(endpoint: Endpoint, path: str, proxy: Proxy | None = None) -> Iterator[Place]:
    """Give the place of an image in a registry. Its CA and login are in temporary files meanwhile."""
    address = parse_address(endpoint["address"], "A registry's address")
    ca_cert, cert_dir, auth = endpoint.get("ca_cert"), endpoint.get("cert_dir"), endpoint.get("auth")
    with tempfile.TemporaryDirectory(prefix="torchyard-") as scratch:
        options = ["tls-verify=false"] if address.plain_http else []
        if ca_cert:
            fileio.write(Path(scratch, "ca.crt"), ca_cert)
        if ca_cert or cert_dir:
            options.append(f"cert-dir={cert_dir or scratch}")
        if auth:
            options.append(f"authfile={transfer.write_auth_file(Path(scratch), address.host, auth)}")
        is_ours = own_registry.is_its_ca(Host().read(f"{cert_dir}/ca.crt") if cert_dir else ca_cert)
        policy = own_registry.policy_accepting("docker", address.host, Path(scratch)) if is_ours else None
        yield Place(f"docker://{address.locate(path)}", tuple(options), proxy or Proxy(), policy)


def in_source(source: Source, version: str) -> contextlib.AbstractContextManager[Place]:
    """Give the place of a tag or a digest in a source."""
    separator = "@" if ":" in version else ":"
    return in_registry(source.endpoint, f"{source.repository}{separator}{version}", source.proxy)


@contextlib.contextmanager
def in_blobs(blobs: str, digest: str) -> Iterator[Place]:
    """Give the place of an image whose manifest and layers are in a folder of blobs."""
    with layout.as_dir(blobs, digest) as folder:
        yield Place(f"dir:{folder}")


def ask_in_turn(skopeo: Skopeo, sources: list[Source], ask: Callable[[Skopeo, Source], T]) -> T:
    """Return the answer of the first source that is not passed over. A failure also tells of any earlier refusal."""
    earlier: list[Problem] = []
    for source in sources:
        try:
            return ask(replace(skopeo, retries=0) if source.optional else skopeo, source)
        except Failure as failure:
            if source is sources[-1] or not is_passed_over(source, failure.problem):
                raise Failure.of(refusals.after(failure.problem, earlier)) from failure
            if failure.problem["code"] != "image_not_found":
                earlier.append(failure.problem)
    raise AssertionError("sources_of gives at least one source")


@contextlib.contextmanager
def first_source(skopeo: Skopeo, sources: list[Source], version: str) -> Iterator[Place]:
    """Give the image in the first of the sources that has it. The last is taken on trust, which saves asking it."""

    def having_it(asker: Skopeo, source: Source) -> Source:
        if source is not sources[-1]:
            with in_source(source, version) as place:
                asker.raw(place)
        return source

    with in_source(ask_in_turn(skopeo, sources, having_it), version) as place:
        yield place


@dataclass(frozen=True)
class Skopeo:
    retries: int = 0
    timeout: float = 3600  # for one copy
    local_host: str = "localhost"  # the cluster's registry, which is never reached through a proxy

    def _run(self, words: list[str], doing: str, timeout: float, place: Place) -> str:
        env = transfer.proxy_env(self.local_host, place.proxy.url, place.proxy.bypass)
        policy = [f"--policy={place.policy}"] if place.policy else []
        if not own_registry.site_policy():  # skopeo would refuse everything.
            policy = ["--insecure-policy"]

        def attempt() -> str:
            return process.run(["skopeo", *policy, *words], timeout, env).require(doing, "copy_failed")

        try:
            return transfer.with_retries(attempt, self.retries)
        except Failure as failure:
            raise Failure.of({**failure.problem, "message": WRAPPERS.sub("", failure.problem["message"])}) from failure

    @functools.cached_property
    def version(self) -> tuple[int, ...]:
        return version_of(process.run(["skopeo", "--version"], 30).stdout)

    def raw(self, place: Place, *flags: str) -> str:
        """Return an image's manifest, or with --config its config, byte for byte."""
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

    def rejects_login(self, place: Place) -> bool:
        """Say whether the registry rejects the place's login. Harbor shows that only when asked for nothing else.

        skopeo tries the login that is in the place's file, and has no input from which to read another.
        """
        host = place.name.removeprefix("docker://").partition("/")[0]
        answer = process.run(["skopeo", "login", *place.flags(), host], INSPECT_TIMEOUT, transfer.proxy_env(self.local_host))
        return "credentials are invalid" in answer.output

    def copy(self, source: Place, target: Place, exact: bool = True) -> None:
        """Copy an image. exact means that its digest must not change."""
        flags = ["--quiet", "--remove-signatures"]
        # Before 1.6 there is no flag to insist on the digest. Callers check it afterwards either way.
        if exact and self.version >= (1, 6):
            flags.append("--preserve-digests")
        words = ["copy", *flags, *source.flags("src-"), *target.flags("dest-"), source.name, target.name]
        doing = f"Copying {source.name.removeprefix('docker://')}"
        try:
            self._run(words, doing, self.timeout, source)
        except Failure as failure:
            if not target.name.startswith("docker://") or not refusals.is_of_a_push(failure.problem):
                raise
            pushing = f"Pushing to {target.name.removeprefix('docker://')}"
            raise Failure.of({**failure.problem, "message": failure.problem["message"].replace(doing, pushing, 1)}) from failure

    def delete(self, place: Place) -> None:
        self._run(["delete", *place.flags(), place.name], f"Deleting {place.name}", INSPECT_TIMEOUT, place)
