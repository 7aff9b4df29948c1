"""Fixtures with this machine's skopeo, a real Distribution and the stand-ins for Harbor and Quay, all on loopback."""

import contextlib
import json
import os
import re
import secrets
import socket
import subprocess
import threading
from dataclasses import dataclass

import pytest
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.testing import patch_module_args
from lab import images, stand_ins, tools
from lab.stand_ins import Account, Backend, Project

from plugins.module_utils._system import fileio
from unit.modules import load

LOOPBACK = "127.0.0.1"
PLATFORM = f"linux/{images.ARCH}"
PASSWORD = "correct horse"
ACCOUNTS = {"robot": Account(PASSWORD), "reader": Account(PASSWORD, may=("pull",))}


@contextlib.contextmanager
def serving(folder, tls=None):
    """Run Distribution on a free port, and give its address."""
    http = {"addr": f"{LOOPBACK}:0", **({"tls": {"certificate": str(tls.certificate), "key": str(tls.key)}} if tls else {})}
    (folder / "config.yml").write_text(
        json.dumps({"version": 0.1, "storage": {"filesystem": {"rootdirectory": str(folder)}}, "http": http})
    )
    argv = [tools.current_distribution(), "serve", folder / "config.yml"]
    env = {**os.environ, "OTEL_TRACES_EXPORTER": "none"}
    with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[1] for line in server.stderr if (found := re.search(r"listening on ([\d.]+:\d+)", line)))
            drain = threading.Thread(target=server.stderr.read, daemon=True)
            drain.start()
            yield address
        finally:
            server.kill()
        drain.join()


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    return stand_ins.self_signed(tmp_path_factory.mktemp("tls"), f"IP:{LOOPBACK}", "DNS:localhost")


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """One Distribution is the upstream and the stand-ins' storage. Each test has names of its own in it."""
    with serving(tmp_path_factory.mktemp("store")) as address:
        yield Backend(address)


@pytest.fixture(params=["old", "current"])
def skopeo(request, monkeypatch):
    """Runs a test with the oldest skopeo that we support and with a current one, since they print the same answer in different words."""
    program = tools.old_skopeo() if request.param == "old" else tools.current_skopeo()
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    return request.param


@dataclass
class Registries:
    tls: stand_ins.Tls
    store: Backend
    stack: contextlib.ExitStack
    project: str
    repository: str  # upstream
    closed: str  # an address of ours at which nothing listens

    @property
    def name(self):
        """The image's name. Its host is the upstream, so that no test can reach a public registry."""
        return f"{self.store.address}/{self.repository}:1"

    @property
    def upstream(self):
        return {"host": self.store.address, "address": f"http://{self.store.address}"}

    @property
    def stopped_upstream(self):
        return {"host": self.store.address, "address": self.closed}

    def publish(self, content="upstream", at=None, repository=None, **image):
        """Push an image under the test's name, and return the digest for this machine."""
        where = f"{at or self.store.address}/{repository or self.repository}:1"
        layers = [images.files_layer({"content": f"{content} {self.repository}"})]
        return images.push(where, layers, options=["--dest-tls-verify=false"], **image).get(images.ARCH)

    def start(self, kind, public=False, cache=False, nested=True):
        if kind == "quay":
            server = stand_ins.Quay(LOOPBACK, self.tls, self.store, ACCOUNTS, [self.project], nested)
        else:
            projects = {self.project: Project(public, self.store if cache else None)}
            server = stand_ins.Harbor(LOOPBACK, self.tls, self.store, ACCOUNTS, projects)
        return self.stack.enter_context(server)

    def refusing(self, replies):
        """Start a registry that answers these steps of stand_ins.step_of with these replies."""
        return self.stack.enter_context(stand_ins.Refusing(LOOPBACK, self.tls, self.store, replies))

    def endpoint(self, server, username="robot", password=PASSWORD, project=None):
        address = f"{server.address}/{self.project if project is None else project}"
        login = {"username": username, "password": password} if username else {}
        return {"address": address, "ca_cert": self.tls.certificate.read_text(), **login}


@pytest.fixture
def registries(tls, store):
    with contextlib.ExitStack() as stack, socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        own = secrets.token_hex(4)
        yield Registries(tls, store, stack, f"hpc{own}", f"lab{own}/app", f"{LOOPBACK}:{closed.getsockname()[1]}")


@pytest.fixture
def call(capsys, monkeypatch):
    """Runs a module in this process, with the real skopeo."""
    monkeypatch.setattr(fileio, "exclusive", contextlib.nullcontext)
    monkeypatch.setattr(AnsibleModule, "log", lambda *_args, **_options: None)

    def call(module, /, check=False, **arguments):
        retries = {} if module == "_registry_contents" else {"retries": 0}
        with patch_module_args({**retries, **arguments, "_ansible_check_mode": check}), pytest.raises(SystemExit):
            load(module).main()
        output = capsys.readouterr().out
        assert PASSWORD not in output
        return json.loads(output)

    return call
