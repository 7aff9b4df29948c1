"""Reads and changes this host's own Node in Kubernetes, with its kubelet's credentials.

Those may do no more than that, and are on every node. kubectl is not: Kubespray leaves it off the workers.
"""

from __future__ import annotations

import base64
import http.client
import json
import re
import socket
import ssl
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import quote, urlsplit

from . import kubelet
from .host import Host

TIMEOUT = 10
MANAGER = "torchyard"  # under this name the API server records the fields that we have set
KEYS = "server|certificate-authority|client-certificate|client-key|token|insecure-skip-tls-verify"


class ManagedFields(TypedDict, total=False):
    manager: str
    fieldsV1: dict[str, dict[str, object]]


class Metadata(TypedDict, total=False):
    name: str
    labels: dict[str, str]
    annotations: dict[str, str]
    managedFields: list[ManagedFields]


class NodeSpec(TypedDict, total=False):
    unschedulable: bool


class Node(TypedDict):
    metadata: Metadata
    spec: NodeSpec


class ApiError(Exception):
    """The API server was not reached, or refused. status is its HTTP status, if it answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def parse_kubeconfig(text: str) -> dict[str, str]:
    """Read the keys of the one cluster and user in a kubelet's kubeconfig, in YAML or JSON. Nodes have no YAML parser."""
    without_comments = re.sub(r"(?m)(^|\s)#.*", "", text)
    pairs = re.findall(rf"""(?<![\w-])["']?((?:{KEYS})(?:-data)?)["']?:[ \t]*["']?([^\s"',{{}}]+)""", without_comments)
    return dict(reversed(pairs))


def _tls(config: Mapping[str, str], folder: Path) -> ssl.SSLContext:
    """Return a context that trusts the cluster's CA and shows the kubelet's certificate. Paths are relative to folder."""
    with tempfile.TemporaryDirectory(prefix="torchyard-") as scratch:

        def file_of(key: str) -> Path | None:
            if f"{key}-data" in config:
                Path(scratch, key).write_bytes(base64.b64decode(config[f"{key}-data"]))
                return Path(scratch, key)
            return folder / config[key] if key in config else None

        context, certificate = ssl.create_default_context(cafile=file_of("certificate-authority")), file_of("client-certificate")
        if certificate:
            context.load_cert_chain(certificate, file_of("client-key"))
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13 would refuse the CAs of many clusters, which kubelet accepts.
    if config.get("insecure-skip-tls-verify") == "true":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class Api:
    """The API server, as this node's kubelet reaches it. Every method may raise ApiError."""

    def __init__(self, host: Host, kubeconfig: str) -> None:
        self.config = parse_kubeconfig(host.read(kubeconfig))
        if "server" not in self.config or not {"client-certificate", "client-certificate-data", "token"} & self.config.keys():
            raise ApiError(f"{kubeconfig} has no server with a client certificate or a token, and we run no credential plugin")
        try:
            self.context = _tls(self.config, host.path(kubeconfig).parent)
        except (OSError, ValueError) as error:
            raise ApiError(f"The certificates of {kubeconfig} cannot be read: {error}") from error
        self.name = self._name_in_credentials() or (kubelet.flag(host, "--hostname-override") or socket.gethostname()).lower()

    def _call(self, method: str, path: str, body: object = None) -> Any:
        server = urlsplit(self.config["server"])
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        if "token" in self.config:
            headers["Authorization"] = f"Bearer {self.config['token']}"
        link = http.client.HTTPSConnection(server.netloc, timeout=TIMEOUT, context=self.context)
        try:
            link.request(method, server.path.rstrip("/") + path, json.dumps(body) if body else None, headers)
            response = link.getresponse()
            answer = json.loads(response.read())
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise ApiError(f"{self.config['server']} gave no answer: {error}") from error
        finally:
            link.close()
        if response.status >= 300:
            raise ApiError(str(answer.get("message") or response.reason), response.status)
        return answer

    def _name_in_credentials(self) -> str | None:
        """Ask whose credentials these are. Kubernetes answers that from 1.28 on."""
        try:
            answer = self._call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {"kind": "SelfSubjectReview"})
        except ApiError as error:
            if error.status is None:
                raise
            return None
        user: str = answer["status"]["userInfo"]["username"]
        return user.removeprefix("system:node:") if user.startswith("system:node:") else None

    def node(self) -> Node:
        node: Node = self._call("GET", f"/api/v1/nodes/{quote(self.name)}")
        return node

    def all_nodes(self) -> list[Node] | None:
        """Return None if a kubelet may see only its own, as is usual from Kubernetes 1.32 on."""
        try:
            nodes: list[Node] = self._call("GET", "/api/v1/nodes")["items"]
        except ApiError as error:
            if error.status != 403:
                raise
            return None
        return nodes

    def change_node(self, patch: Mapping[str, object]) -> None:
        """Merge these fields into the Node. A value of None removes its field."""
        self._call("PATCH", f"/api/v1/nodes/{quote(self.name)}?fieldManager={MANAGER}", patch)
