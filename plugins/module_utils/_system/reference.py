"""Image references and registry addresses."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._problems import Failure
from .masking import quoted

# The grammar of the OCI distribution specification.
_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
HOST = rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9a-fA-F:]+\])(?::[0-9]{{1,5}})?"
_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
REPOSITORY = rf"{_COMPONENT}(?:/{_COMPONENT})*"
TAG = r"[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}"
DIGEST = r"sha256:[0-9a-f]{64}"


@dataclass(frozen=True)
class Reference:
    """An image's full name: host/repository[:tag][@digest]."""

    host: str
    repository: str
    tag: str | None
    digest: str | None

    def __str__(self) -> str:
        text = f"{self.host}/{self.repository}"
        if self.tag:
            text += f":{self.tag}"
        if self.digest:
            text += f"@{self.digest}"
        return text

    @property
    def usual_name(self) -> str | None:
        """The name that the image gets on a node. A reference with only a digest has none."""
        return f"{self.host}/{self.repository}:{self.tag}" if self.tag else None

    @property
    def version(self) -> str:
        """What to ask a registry for: the digest if there is one, and else the tag."""
        return self.digest or self.tag or "latest"

    @property
    def mirror_path(self) -> str:
        """Where the image lives in the local registry."""
        return f"{self.host.lower().replace(':', '_')}/{self.repository}"


def short_digest(digest: str) -> str:
    """Return the first 12 hex digits of sha256:HEX, as our tags, files and folders carry them."""
    return digest.removeprefix("sha256:")[:12]


def stored_as(name: str, digest: str) -> str:
    """Return path@digest, by which the local registry knows an image."""
    return f"{parse_reference(name).mirror_path}@{digest}"


def mirror_tag(name: str, platform: str, digest: str) -> str:
    """Return a manifest's tag in the local registry. Each has its own, as Distribution collects those without."""
    tag = parse_reference(name).tag or "pinned"
    architecture = platform.partition("/")[2]
    return f"{tag[:96]}-{architecture}-{short_digest(digest)}"


def is_mirror_tag(tag: str, digest: str) -> bool:
    """Return whether mirror_tag made this tag for this digest."""
    return bool(re.fullmatch(rf".+-[a-z0-9]+-{short_digest(digest)}", tag))


def canonical_host(host: str) -> str:
    """Return docker.io for any of Docker Hub's names, and other hosts as they are."""
    return "docker.io" if host in ("index.docker.io", "registry-1.docker.io") else host


def upstream_host(text: str) -> str:
    """Return the host in the form by which upstreams are matched, whatever scheme, slash or capitals it was typed with.

    Docker's own configuration ends a registry's name in /v1/ or /v2/. Any other path stays, and so matches nothing.
    """
    found = re.fullmatch(r"(?:https?://)?(.*?)(?::443)?(?:/v[12])?/*", text.strip().lower(), re.DOTALL)
    return canonical_host(found[1] if found else text)


def parse_reference(text: object) -> Reference:
    """Read a reference as Docker does: no host means docker.io, and no tag means latest."""

    def refuse(why: str) -> Failure:
        remedy = "Write it as [host[:port]/]repository[:tag][@sha256:digest]."
        return Failure("bad_setting", f"{quoted(text)} is not an image reference: {why}", remedy)

    if not isinstance(text, str) or not text.strip():
        raise refuse("expected text such as docker.io/pytorch/pytorch:latest")
    if re.search("[:/].*@.*/", text):
        raise refuse("leave out the login, which belongs in pytorch_upstreams")
    if "://" in text:
        raise refuse("leave out the scheme")
    name, at, digest = text.strip().partition("@")
    if at and not re.fullmatch(DIGEST, digest):
        raise refuse("a digest is sha256: and 64 lower-case hex digits")
    host, slash, rest = name.partition("/")
    if not slash or not (re.search("[.:]", host) or host == "localhost"):
        host, rest = "docker.io", name
    repository, colon, tag = rest.partition(":")
    if not re.fullmatch(HOST, host) or host.startswith("["):
        raise refuse("it starts with no host name")
    if len(repository) > 255 or not re.fullmatch(REPOSITORY, repository):
        raise refuse("the repository may hold only lower-case letters and digits, separated by . _ - or /")
    if colon and not re.fullmatch(TAG, tag):
        raise refuse("the tag must be 1 to 128 letters, digits, dots, dashes or underscores")
    host = canonical_host(host)
    if host == "docker.io" and "/" not in repository:
        repository = f"library/{repository}"
    if not tag and not digest:
        tag = "latest"
    return Reference(host, repository, tag or None, digest or None)


@dataclass(frozen=True)
class Address:
    """Where a registry is."""

    host: str  # with its port, if it has one
    prefix: str
    plain_http: bool

    def locate(self, path: str) -> str:
        """Return the full name of a repository in this registry."""
        return "/".join(part for part in (self.host, self.prefix, path) if part)


def parse_address(text: object, setting: str) -> Address:
    """Read [http[s]://]host[:port][/prefix]. setting names the value in the error."""
    if "@" in str(text):
        raise Failure("bad_setting", f"{setting} must not hold credentials; give them as username and password")
    pattern = rf"(?:(https?)://)?({HOST})(?:/({REPOSITORY}))?/?"
    found = re.fullmatch(pattern, text.strip()) if isinstance(text, str) else None
    if not found:
        raise Failure("bad_setting", f"{setting} must look like host[:port][/prefix]" if text else f"{setting} is missing")
    scheme, host, prefix = found.groups()
    plain_http = scheme == "http"
    if not re.search("[.:]", host):  # Without a dot or a port, engines would take the host for a Docker Hub user.
        host += ":80" if plain_http else ":443"
    return Address(host, prefix or "", plain_http)
