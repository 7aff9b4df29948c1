"""The hosts.toml that tells containerd how to reach one registry, for nerdctl and for kubelet.

containerd reads one folder for a registry: its own, or else _default. Where that has a hosts.toml, it ignores the certificates that
lie beside it. So ours must repeat what the site has in those places. The source is remotes/docker/config/hosts.go.
"""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from .._system.host import Host

NAME, CA_NAME = "hosts.toml", "torchyard-ca.crt"
HEADING = "# Written by Torchyard."

# Python before 3.11 has no TOML parser.
STRING = r"""(?:"[^"\n]*"|'[^'\n]*')"""
_ARRAY = rf"\[(?:{STRING}|[\s,])*\]"
_PATHS = rf"^[ \t]*(ca|client)[ \t]*=[ \t]*({STRING}|\[(?:{STRING}|{_ARRAY}|[\s,])*\])"


def without_comments(text: str) -> str:
    return re.sub(rf"({STRING})|#.*", lambda found: found[1] or "", text.lstrip("\ufeff"))


@dataclass(frozen=True)
class HostsFile:
    url: str
    cas: list[str] = field(default_factory=list)  # paths
    auth: str | None = None
    client: str = ""  # the site's client certificates, as a TOML value
    mirrors: str = ""  # the site's [host] tables, which are asked first

    def text(self) -> str:
        """JSON's strings and lists are TOML's too. The login is outside the [host] tables, so that no mirror gets it."""
        lines = [HEADING, f"server = {json.dumps(self.url)}"]
        if self.cas:
            lines.append(f"ca = {json.dumps(self.cas)}")
        if self.client:
            lines.append(f"client = {self.client}")
        if self.auth:
            lines += ["", "[header]", f'Authorization = "Basic {self.auth}"']
        lines += ["", self.mirrors or "[host]"]  # containerd 1.6 ignores a file that has no such table.
        return "\n".join(lines) + "\n"


def own_part(text: str, folder: Path) -> HostsFile | None:
    """Read back what a file of ours says by itself, without the site's settings. None for any other text."""
    own = re.split(r"^\[host", text, maxsplit=1, flags=re.MULTILINE)[0]
    url, auth = re.search(r'^server = "(.*)"$', own, re.MULTILINE), re.search(r'^Authorization = "Basic (.*)"$', own, re.MULTILINE)
    if not url or not own.startswith(HEADING):
        return None
    ca = str(folder / CA_NAME)
    return HostsFile(url[1], [ca] if json.dumps(ca) in own else [], auth[1] if auth else None)


def _certificates_in(folder: Path) -> tuple[list[str], str]:
    """Return the site's CAs and client certificates in a folder, which containerd knows by their endings."""
    cas = [str(path) for path in sorted(folder.glob("*.crt")) if path.name != CA_NAME]
    pairs = []
    for certificate in sorted(folder.glob("*.cert")):
        key = certificate.with_suffix(".key")
        pairs.append([str(certificate), str(key) if key.exists() else ""])
    return cas, json.dumps(pairs) if pairs else ""


def _with_whole_paths(text: str, folder: Path) -> str:
    """containerd looks for a relative path beside the file that names it."""

    def whole(string: re.Match[str]) -> str:
        path = string[0][1:-1]
        return json.dumps(str(folder / path)) if path and not os.path.isabs(path) else string[0]

    return re.sub(_PATHS, lambda line: f"{line[1]} = {re.sub(STRING, whole, line[2])}", text, flags=re.MULTILINE)


def _defaults_in(folder: Path) -> tuple[list[str], str, str]:
    """Return the CAs, the client certificates and the mirrors that _default gives every registry."""
    text = Host().read(str(folder / NAME))
    if not text:
        return *_certificates_in(folder), ""
    top, *tables = re.split(r"^(?=[ \t]*\[[ \t]*\w)", _with_whole_paths(without_comments(text), folder), flags=re.MULTILINE)
    mirrors = "".join(table for table in tables if re.match(r"\s*\[\s*host\s*\.", table)).strip()
    if re.search(r"^[ \t]*server[ \t]*=[ \t]*[\"'][^\"']", top, re.MULTILINE):  # Its certificates are for that server.
        return [], "", mirrors
    values = dict(re.findall(_PATHS, top, re.MULTILINE))
    return [string[1:-1] for string in re.findall(STRING, values.get("ca", ""))], values.get("client", ""), mirrors


def with_the_sites(own: HostsFile, folder: Path) -> HostsFile:
    """Add what containerd would use for this registry, had we written nothing in its folder."""
    (cas, client), mirrors = _certificates_in(folder), ""
    if not cas and not client:
        cas, client, mirrors = _defaults_in(folder.with_name("_default"))
    if own.url.startswith("http://"):
        return replace(own, mirrors=mirrors)
    return replace(own, cas=[*own.cas, *cas], client=client, mirrors=mirrors)
