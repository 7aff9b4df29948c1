"""Our registry's login, its broken uploads, and the site's signature policy, against a real Distribution with our configuration."""

import base64
import contextlib
import http.client
import json
import os
import pwd
import ssl
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from lab import images, tools

from plugins.module_utils._registry import certificates, cleanup, login, ownership, program, service
from plugins.module_utils._system import own_registry
from plugins.plugin_utils._ansible import logins
from unit.modules import CA, failure, files_in, free_ports
from unit.real_registries import LOOPBACK, call, registries, store, tls  # noqa: F401  (fixtures)

# ruff: noqa: F811  (fixtures)

REJECT = [{"type": "reject"}]


@dataclass
class Ours:
    port: int
    push_port: int
    storage: Path

    @property
    def endpoint(self):
        return {"address": f"{LOOPBACK}:{self.port}", "ca_cert": service.CERTIFICATES.ca.read_text()}

    def ask(self, path, auth=None, method="GET", body=None, pushing=False):
        context = ssl.create_default_context(cafile=service.CERTIFICATES.ca)
        if pushing:
            context.load_cert_chain(*(service.CERTIFICATES.client_folder / name for name in ("client.cert", "client.key")))
        headers = {"Accept": "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json"}
        port = self.push_port if pushing else self.port
        with contextlib.closing(http.client.HTTPSConnection(LOOPBACK, port, timeout=10, context=context)) as link:
            link.request(method, path, body, {**headers, **({"Authorization": f"Basic {auth}"} if auth else {})})
            answer = link.getresponse()
            answer.read()
            return answer

    def push(self, repository):
        """Return the digests of the image and of its layer."""
        layer = images.files_layer({"content": repository})
        options = ["--dest-cert-dir", service.CERTIFICATES.client_folder]
        return images.push(f"{LOOPBACK}:{self.push_port}/{repository}:1", [layer], options=options)[images.ARCH], layer["digest"]


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts both listeners as the units would, but on loopback."""
    monkeypatch.setattr(service, "FOLDER", tmp_path / "etc")
    monkeypatch.setattr(service, "CERTIFICATES", certificates.Certificates(tmp_path / "etc"))
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")

    def serve(anonymous=False):
        ours = Ours(**free_ports(), storage=tmp_path / "storage")
        service.CERTIFICATES.ensure(LOOPBACK, os.getgid(), check=False)
        service.login().ensure(os.getgid(), anonymous, check=False)
        for unit, port in ((service.READER, ours.port), (service.WRITER, ours.push_port)):
            config = service.config(port, str(ours.storage), unit == service.WRITER, anonymous)
            config["http"]["addr"] = f"{LOOPBACK}:{port}"
            service.config_path(unit).write_text(json.dumps(config))
            argv = [tools.current_distribution(), "serve", service.config_path(unit)]
            server = stack.enter_context(subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
            stack.callback(server.kill)
            deadline = time.monotonic() + 60
            while not service.answers(port):
                assert server.poll() is None and time.monotonic() < deadline, f"{unit} does not answer"
                time.sleep(0.05)
        return ours

    with contextlib.ExitStack() as stack:
        yield serve


# Who may pull


def statuses(ours, auth):
    digest, layer = ours.push("lab/app")
    paths = (f"lab/app/manifests/{digest}", f"lab/app/blobs/{layer}", "lab/app/tags/list", "_catalog")
    return {ours.ask(f"/v2/{path}", auth).status for path in paths}


def test_only_the_login_gets_a_manifest_a_layer_the_tags_or_the_catalog(serve):
    ours, wrong = serve(), base64.b64encode(f"torchyard:{'0' * 64}".encode()).decode()
    assert [statuses(ours, auth) for auth in (None, wrong, service.login().auth())] == [{401}, {401}, {200}]


def test_the_login_cannot_push(serve):
    ours, auth = serve(), service.login().auth()
    assert ours.ask("/v2/lab/new/blobs/uploads/", auth, "POST").status == 405
    with pytest.raises(OSError):  # The listener for pushes ends the connection of a client without its certificate.
        Ours(ours.push_port, ours.push_port, ours.storage).ask("/v2/lab/new/blobs/uploads/", auth, "POST")


def test_an_anonymous_registry_serves_with_and_without_the_login(serve):
    ours = serve(anonymous=True)
    assert [statuses(ours, auth) for auth in (None, service.login().auth())] == [{200}, {200}]


def test_the_module_closes_an_open_registry_and_keeps_the_password(run, tree, registry_host):
    run("registry", anonymous=True, **registry_host)
    auth, before = service.login().auth(), files_in(tree)
    planned = run("registry", check=True, **registry_host)
    assert (planned["diff"]["before"]["anonymous"], planned["diff"]["after"]["anonymous"], files_in(tree)) == (True, False, before)
    assert run("registry", **registry_host)["diff"]["after"]["written"] == ["login", "torchyard-registry.service"]
    assert (service.login().auth(), run("registry", **registry_host)["changed"]) == (auth, False)
    found = [(service.FOLDER / name).stat() for name in ("password", "htpasswd")]
    assert [(each.st_mode & 0o777, each.st_gid) for each in found] == [(0o600, os.getgid()), (0o640, 902)]


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("guessable\n")])
def test_a_password_that_is_gone_or_damaged_is_replaced_and_the_old_one_stops_working(serve, damage):
    ours, old = serve(), service.login().auth()
    damage(service.FOLDER / "password")
    assert service.login().ensure(os.getgid(), anonymous=False, check=False)
    assert [ours.ask("/v2/", auth).status for auth in (old, service.login().auth())] == [401, 200]


def test_a_host_without_bcrypt_is_told_so_and_opens_no_registry(run, registry_host, monkeypatch):
    monkeypatch.setattr(login, "LIBCRYPT", "libabsent.so.1")
    result = run("registry", **registry_host)
    assert (failure(result), "bcrypt" in result["msg"], service.config_path(service.READER).exists()) == ("registry_failed", True, False)
    assert run("registry", anonymous=True, **registry_host)["ready"]


# The login's way to the nodes


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.setattr(logins, "_folder", lambda: tmp_path / "logins")


def test_the_module_prints_the_login_sealed_and_only_that_registry_is_sent_it(run, registry_host, notes):
    result = run("registry", login_key=logins.key(), **registry_host)
    auth, password = service.login().auth(), (service.FOLDER / "password").read_text().strip()
    assert [secret for secret in (auth, auth.encode().hex(), password, logins.key()) if secret in json.dumps(result)] == []

    logins.take_from(result)
    ours = result["registry"]
    assert set(ours) == {"address", "ca_cert"}
    upstream = {"address": f"{ours['address']}/docker.io", "ca_cert": ours["ca_cert"].strip()}
    others = [{**ours, "address": "other.test"}, {**ours, "address": f"http://{ours['address']}"}, {**ours, "ca_cert": CA}, "text"]
    others.append({**ours, "username": "me", "password": "mine"})
    assert logins.supplied({"registry": ours, "upstreams": [upstream], "replicas": others}) == {
        "registry": {**ours, "auth": auth},
        "upstreams": [{**upstream, "auth": auth}],
        "replicas": others,
    }


def test_our_ca_is_told_from_any_other(serve, tls):
    texts = [serve().endpoint["ca_cert"], tls.certificate.read_text(), CA, CA.replace("AAAA", "A"), None]
    assert [own_registry.is_its_ca(text) for text in texts] == [True, False, False, False, False]


# Broken uploads


def test_prune_frees_what_a_broken_upload_has_left(serve, monkeypatch):
    ours = serve()
    digest, _layer = ours.push("lab/app")
    push = ["--dest-cert-dir", service.CERTIFICATES.client_folder]
    images.push(f"{LOOPBACK}:{ours.push_port}/lab/odd:_uploads", [images.files_layer({"a": "tag"})], options=push)
    location = ours.ask("/v2/lab/app/blobs/uploads/", method="POST", pushing=True).getheader("Location")
    assert ours.ask(location, method="PATCH", body=bytes(3_000_000), pushing=True).status == 202
    ownership.mark(str(ours.storage), check=False)
    monkeypatch.setattr(service, "run", lambda *_words: "")
    monkeypatch.setattr(service, "start", lambda *_words: None)
    monkeypatch.setattr(program, "find", lambda _image: program.Program(str(tools.current_distribution())))
    monkeypatch.setattr(pwd, "getpwnam", lambda _name: pwd.getpwuid(os.getuid()))

    def prune(check):
        nothing = {"known": [], "keep": [], "absent_nodes": [], "uninstall": False, "remove_data": False, "image": ""}
        result = cleanup.clean({**nothing, "cluster": "0123456789ab", "storage": str(ours.storage), "push_port": ours.push_port}, check)
        return result["changed"], result["freed"], len(list(ours.storage.glob("**/app/_uploads/*")))

    assert [prune(check) for check in (True, False, False)] == [(True, 3_000_000, 1), (True, 3_000_000, 0), (False, 0, 0)]
    for image in (f"app/manifests/{digest}", "odd/manifests/_uploads"):
        assert ours.ask(f"/v2/lab/{image}", service.login().auth()).status == 200


# The site's signature policy


@pytest.fixture
def set_policy(tmp_path, monkeypatch):
    """The policy in a user's home comes before the machine's, for skopeo as for us."""
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".config/containers").mkdir(parents=True)
    return lambda policy: (tmp_path / ".config/containers/policy.json").write_text(json.dumps(policy))


def test_a_policy_that_rejects_by_default_passes_our_registry_and_no_other(serve, registries, call, set_policy):
    ours = serve()
    ours.push(registries.repository)
    registries.publish()
    target = {"address": f"http://{registries.store.address}/{registries.project}"}
    from_ours = {**ours.endpoint, "host": registries.store.address, "auth": service.login().auth()}

    def copy_from(upstream):
        return call("image_mirror", images=[registries.name], upstreams=[upstream], registry=target)

    set_policy({"default": REJECT})
    refused = copy_from(registries.upstream)
    assert (failure(refused), "policy.json" in refused["problem"]["remedy"]) == ("bad_setting", True)
    set_policy({"default": REJECT, "transports": {"docker": {ours.endpoint["address"]: REJECT}}})
    assert failure(copy_from(from_ours)) == "bad_setting"
    set_policy({"default": REJECT, "transports": {"docker": {"": REJECT}}})
    assert copy_from(from_ours)["images"][0]["copied"]


@pytest.mark.parametrize("policy", [[], {"transports": None}, {"transports": {"docker": 5}}])
def test_a_damaged_policy_is_left_for_the_tool_to_refuse(set_policy, tmp_path, policy):
    set_policy(policy)
    assert own_registry.policy_accepting("docker", "head:5001", tmp_path) is None


# The package's own unit


@pytest.fixture
def install(run, tree, registry_host, monkeypatch):
    """Sets the registry up on a host that lacks the package, and returns where the mask of its unit is."""
    mask, binary = service.UNITS / "docker-registry.service", tree.root / "bin/docker-registry"
    with open(tree.root / "bin/systemctl", "a") as script:
        script.write(f'echo "$*" >>{tree.root}/asked\n[ "$1" != mask ] || /bin/ln -sf /dev/null {mask}\n')
        script.write(f'[ "$1" != unmask ] || /bin/rm {mask}\n')
    hidden = binary.rename(tree.root / "hidden")
    monkeypatch.setattr(program, "_package", lambda refresh: "docker-registry")
    monkeypatch.setattr(program.os_packages, "install", lambda _package: hidden.rename(binary))

    def install(masked_by_the_site):
        if masked_by_the_site:
            mask.symlink_to(os.devnull)
        assert run("registry", **registry_host)["ready"] and mask.is_symlink()
        return mask

    return install


def test_removing_the_registry_lifts_our_mask_and_leaves_the_unit_disabled(run, tree, registry_host, install):
    mask = install(masked_by_the_site=False)
    assert "the mask of docker-registry.service" in run("registry", check=True, state="absent", **registry_host)["removed"]
    assert mask.is_symlink()
    run("registry", state="absent", **registry_host)
    assert (mask.is_symlink(), "disable docker-registry.service" in (tree.root / "asked").read_text()) == (False, True)


def test_the_sites_own_mask_stays(run, registry_host, install):
    mask = install(masked_by_the_site=True)
    run("registry", state="absent", **registry_host)
    assert mask.is_symlink()
