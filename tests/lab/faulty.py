"""An upstream that misbehaves on request. It passes requests on to the lab's real one, and also acts as an HTTP proxy to itself."""

import base64
import http.client
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from . import cluster, machines


class Handler(BaseHTTPRequestHandler):
    timeout = 300

    def log_message(self, *_arguments):
        pass

    def answer(self, status, headers, body, stall=False):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2])
        if stall:
            self.server.stalled.set()
            self.server.resume.wait(120)
        self.wfile.write(body[len(body) // 2 :])

    def refuse(self, status, code, **headers):
        self.answer(status, {"Content-Type": "application/json", **headers}, f'{{"errors": [{{"code": "{code}"}}]}}'.encode())

    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path
        server.proxy_logins.add(self.headers["Proxy-Authorization"])
        if server.login and self.headers["Authorization"] != f"Basic {base64.b64encode(server.login.encode()).decode()}":
            return self.refuse(401, "UNAUTHORIZED", **{"WWW-Authenticate": 'Basic realm="lab"'})
        if server.statuses and "/manifests/" in path:
            status = server.statuses.pop(0)
            return self.refuse(status, "TOOMANYREQUESTS", **{"Retry-After": "1"}) if status == 429 else self.answer(status, {}, b"")
        trust = ssl.create_default_context(cafile=machines.credentials() / "trust/ca.crt")
        link = http.client.HTTPSConnection(cluster.UPSTREAM, context=trust, timeout=self.timeout)
        link.request("GET", path, headers={"Accept": ", ".join(self.headers.get_all("Accept", []))})
        response = link.getresponse()
        body = response.read()
        kept = {name: response.headers[name] for name in ("Content-Type", "Docker-Content-Digest") if name in response.headers}
        return self.answer(response.status, kept, body, stall=len(body) > 5_000_000 and not server.resume.is_set())


class FaultyUpstream(ThreadingHTTPServer):
    """statuses answer the next manifest requests. While resume is clear, a large layer stops halfway and sets stalled."""

    def __init__(self):
        super().__init__((machines.GATEWAY, 0), Handler)
        self.statuses, self.login, self.proxy_logins = [], None, set()
        self.stalled, self.resume = threading.Event(), threading.Event()
        self.resume.set()
        self.address = f"{machines.GATEWAY}:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_arguments):
        pass  # Clients are killed on purpose.

    def close(self):
        self.resume.set()
        self.shutdown()
        self.server_close()
