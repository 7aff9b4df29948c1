"""Stand-ins for Harbor and Quay, which the lab cannot install. They decide who may do what, and a real Distribution stores.

The replies are written from the source of Harbor 2.15.2 (core/service/token; the middleware v2auth and repoproxy) and of
Quay 3.18.0 (endpoints/v2). Neither has quotas, policies or an API beyond the registry's.
"""

import base64
import http.client
import json
import re
import secrets
import ssl
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from .cache import sh

SECONDS = 300
ROUTE = re.compile(r"/v2/(?P<repository>.+)/(?P<kind>manifests|blobs/uploads|blobs|tags)/(?P<reference>[^/]*)")
HOP_HEADERS = {"authorization", "connection", "content-length", "date", "server", "transfer-encoding"}


@dataclass(frozen=True)
class Tls:
    certificate: object  # paths
    key: object


def self_signed(folder, *names):
    """Make a certificate that is its own CA. names are as openssl takes them: IP:127.0.0.1, DNS:head."""
    folder.mkdir(parents=True, exist_ok=True)
    tls = Tls(folder / "domain.crt", folder / "domain.key")
    sh("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-days", "30",
       "-subj", "/CN=stand-in", "-addext", f"subjectAltName={','.join(names)}", "-keyout", tls.key, "-out", tls.certificate)  # fmt: skip
    return tls


@dataclass(frozen=True)
class Backend:
    """A Distribution that asks for no login."""

    address: str
    ca_file: object = None  # None for plain HTTP

    def ask(self, method, path, headers=None, body=None):
        if self.ca_file:
            link = http.client.HTTPSConnection(self.address, timeout=SECONDS, context=ssl.create_default_context(cafile=self.ca_file))
        else:
            link = http.client.HTTPConnection(self.address, timeout=SECONDS)
        try:
            link.request(method, path, body, headers or {})
            answer = link.getresponse()
            kept = {name: value for name, value in answer.getheaders() if name.lower() not in HOP_HEADERS}
            if method == "HEAD":
                kept["Content-Length"] = answer.headers.get("Content-Length", 0)
            return Reply(answer.status, answer.read(), kept)
        finally:
            link.close()


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def as_json(status, document, challenge=None):
    headers = {"Content-Type": "application/json", "Docker-Distribution-Api-Version": "registry/2.0"}
    return Reply(status, json.dumps(document).encode(), {**headers, "WWW-Authenticate": challenge} if challenge else headers)


def error(status, code, message, challenge=None):
    return as_json(status, {"errors": [{"code": code, "message": message}]}, challenge)


@dataclass(frozen=True)
class Account:
    password: str
    may: tuple = ("pull", "push")


@dataclass
class Request:
    method: str
    path: str
    query: list  # (name, value)
    headers: dict
    authorization: str
    body: bytes

    def part(self, name):
        found = ROUTE.fullmatch(self.path)
        return found[name] if found else ""

    @property
    def repository(self):
        return self.part("repository")

    @property
    def action(self):
        return {"GET": "pull", "HEAD": "pull", "DELETE": "delete"}.get(self.method, "push")

    @property
    def mount_from(self):
        return dict(self.query).get("from") if self.method == "POST" else None

    @property
    def scopes(self):
        """Repository -> the actions that a token is asked for."""
        asked = {}
        for scope in " ".join(value for name, value in self.query if name == "scope").split():
            _kind, repository, actions = scope.split(":")
            asked.setdefault(repository, set()).update(actions.split(","))
        return asked


class Handler(BaseHTTPRequestHandler):
    timeout = SECONDS

    def log_message(self, *_arguments):
        pass

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def serve(self):
        url = urlsplit(self.path)
        headers = {name: ", ".join(self.headers.get_all(name)) for name in self.headers if name.lower() not in HOP_HEADERS}
        request = Request(self.command, url.path, parse_qsl(url.query), headers, self.headers["Authorization"] or "", self.read_body())
        reply = self.server.answer(request)
        self.server.log.append((request.method, request.path, reply.status))
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve


class StandIn(ThreadingHTTPServer):
    """What both have: TLS on a free port of host, accounts by name, and tokens. log has each method, path and status."""

    def __init__(self, host, tls, backend, accounts):
        super().__init__((host, 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tls.certificate, tls.key)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.address, self.backend, self.accounts = f"{host}:{self.server_port}", backend, accounts
        self.tokens, self.log = {}, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_arguments):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_arguments):
        pass  # Clients that do not trust the certificate hang up.

    def account(self, request):
        """Return the account whose right password a request has, or None."""
        if not request.authorization.startswith("Basic "):
            return None
        name, _, password = base64.b64decode(request.authorization.removeprefix("Basic ")).decode().partition(":")
        account = self.accounts.get(name)
        return account if account and account.password == password else None

    def issue(self, grants):
        token = secrets.token_hex(16)
        self.tokens[f"Bearer {token}"] = grants
        return as_json(200, {"token": token})

    def allows(self, request, repository, action):
        return action in self.tokens.get(request.authorization, {}).get(repository, ())

    def pass_on(self, request, backend=None, path=None):
        target = (path or request.path) + (f"?{urlencode(request.query)}" if request.query else "")
        return (backend or self.backend).ask(request.method, target, {**request.headers, "X-Forwarded-Proto": "https"}, request.body)

    def stores(self, repository):
        return self.backend.ask("GET", f"/v2/{repository}/tags/list").status == 200


@dataclass(frozen=True)
class Project:
    public: bool = False
    cache_of: Backend = None  # the upstream of a proxy cache. The stand-in keeps no copy, and asks it every time.


class Harbor(StandIn):
    """projects is name -> Project. Every account is a member of each."""

    def __init__(self, host, tls, backend, accounts, projects):
        super().__init__(host, tls, backend, accounts)
        self.projects = projects

    def token(self, request):
        """A wrong password is no error here: its sender is anonymous, which is refused only if it asks for no scope."""
        account = self.account(request)
        if not account and not request.scopes:
            return Reply(401)
        grants = {}
        for repository in request.scopes:
            project = self.projects.get(repository.partition("/")[0])
            if project:
                grants[repository] = {*(account.may if account else ()), *(["pull"] if project.public else [])}
        return self.issue(grants)

    def refusal(self, request):
        bearer = f'Bearer realm="https://{self.address}/service/token",service="harbor-registry"'
        if not request.repository:
            return None if request.authorization in self.tokens else error(401, "UNAUTHORIZED", "unauthorized: unauthorized", bearer)
        if "/" not in request.repository:
            return error(400, "BAD_REQUEST", f"bad request: invalid repository name: {request.repository}")
        actions = "pull,push" if request.action == "push" else request.action
        challenge = 'Basic realm="harbor"' if request.authorization else f'{bearer},scope="repository:{request.repository}:{actions}"'
        needs = [(request.repository, request.action), *([(request.mount_from, "pull")] if request.mount_from else [])]
        for repository, action in needs:
            project = repository.partition("/")[0]
            if request.action == "pull" and not request.authorization:
                why = "authorize header needed to send HEAD to repository"
            elif project not in self.projects:
                why, challenge = f"project {project} not found", None
            elif not self.allows(request, repository, action):
                why = f"unauthorized to access repository: {repository}, action: {action}"
            else:
                continue
            return error(401, "UNAUTHORIZED", f"{why}: {why}", challenge)  # It gives the message, and the same as its cause.
        return None

    def from_cache(self, request, project):
        if request.action != "pull":
            return error(403, "DENIED", f"denied: can not push artifact to a proxy project: {project}")
        reply = self.pass_on(request, self.projects[project].cache_of, request.path.replace(f"/{project}/", "/", 1))
        if reply.status == 404 and request.part("kind") == "manifests":
            tag = "" if ":" in request.part("reference") else request.part("reference")
            return error(404, "NOT_FOUND", f"repo {request.repository}, tag {tag} not found")
        return reply

    def answer(self, request):
        if request.path == "/service/token":
            return self.token(request) if request.method == "GET" else Reply(405)
        refusal = self.refusal(request)
        if refusal:
            return refusal
        repository, reference = request.repository, request.part("reference")
        project = repository.partition("/")[0]
        if repository and self.projects[project].cache_of:
            return self.from_cache(request, project)
        reply = self.pass_on(request)
        if reply.status != 404 or request.part("kind") != "manifests":
            return reply
        if ":" in reference:
            return error(404, "NOT_FOUND", f"artifact {repository}@{reference} not found")
        if self.stores(repository):
            return error(404, "NOT_FOUND", f"artifact {repository}:{reference} not found")
        return error(404, "NOT_FOUND", f"repository {repository} not found")


class Quay(StandIn):
    """Its repositories are private, and every account is a member of each organisation.

    nested is FEATURE_EXTENDED_REPOSITORY_NAMES, which is on by default.
    """

    def __init__(self, host, tls, backend, accounts, organisations, nested=True):
        super().__init__(host, tls, backend, accounts)
        self.organisations, self.nested, self.created = organisations, nested, set()

    def unauthorized(self, message="access to the requested resource is not authorized", scope=""):
        return error(401, "UNAUTHORIZED", message, f'Bearer realm="https://{self.address}/v2/auth",service="{self.address}"{scope}')

    def token(self, request):
        """Asking to push is what creates a repository. Until then, nobody may pull from it."""
        account = self.account(request)
        if request.authorization and not account:
            return self.unauthorized("Invalid Username or Password")
        if not account and not request.scopes:
            return self.unauthorized()
        grants = {}
        for repository, actions in request.scopes.items():
            if not self.nested and repository.count("/") > 1:
                return error(400, "NAME_INVALID", f"Nested repositories are not supported. Found: {repository}")
            if account and repository.partition("/")[0] in self.organisations:
                allowed = actions & set(account.may)
                if "push" in allowed:
                    self.created.add(repository)
                grants[repository] = allowed if repository in self.created else ()
        return self.issue(grants)

    def answer(self, request):
        if request.path == "/v2/auth":
            return self.token(request) if request.method == "GET" else Reply(405)
        if not request.repository:
            return Reply(200, b"true") if request.authorization in self.tokens else self.unauthorized()
        if not self.allows(request, request.repository, request.action):
            actions = "pull" if request.action == "pull" else "pull,push"
            return self.unauthorized(scope=f',scope="repository:{request.repository}:{actions}"')
        if request.mount_from and not self.allows(request, request.mount_from, "pull"):
            request.query = []  # It starts an ordinary upload.
        return self.pass_on(request)


# step -> the method and the kind of path of its requests
STEPS = {
    "manifest": ("GET HEAD", "manifests"),
    "layer": ("GET", "blobs"),
    "layer check": ("HEAD", "blobs"),
    "upload start": ("POST", "blobs/uploads"),
    "upload": ("PATCH", "blobs/uploads"),
    "upload end": ("PUT", "blobs/uploads"),
    "manifest upload": ("PUT", "manifests"),
}


def step_of(request):
    """Return one of STEPS, or ping, or token. A token for a push is a step of its own."""
    if request.path == "/token":
        return "push token" if any("push" in actions for actions in request.scopes.values()) else "token"
    for step, (methods, kind) in STEPS.items():
        if request.method in methods.split() and request.part("kind") == kind:
            return step
    return "ping"


class Refusing(StandIn):
    """A registry that gives anybody a token, and works but for the steps in replies, which is step -> Reply."""

    def __init__(self, host, tls, backend, replies=None):
        super().__init__(host, tls, backend, {})
        self.replies = replies or {}

    def answer(self, request):
        step = step_of(request)
        if step in self.replies:
            return self.replies[step]
        if request.path == "/token":
            return self.issue({})
        if request.authorization not in self.tokens:
            return error(401, "UNAUTHORIZED", "authentication required", f'Bearer realm="https://{self.address}/token",service="refusing"')
        return self.pass_on(request)
