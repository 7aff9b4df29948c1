"""The files with which a node reaches a registry: the login that it keeps, and the site's settings that ours must not turn off."""

import base64
import functools
from pathlib import Path

import pytest
import tomllib

from plugins.module_utils._engines.known import engine_of
from plugins.module_utils._node import trust
from plugins.module_utils._system import own_registry
from plugins.module_utils._system.reference import parse_address
from plugins.plugin_utils._payload import fingerprints
from unit.builders import digest
from unit.modules import APP, CA, files_in

OUR_CA = CA.replace("AAAA", base64.b64encode(own_registry.CA_SUBJECT.encode()).decode())
AUTH = base64.b64encode(b"torchyard:s3cret").decode()
HOST = "head.test:5001"
DEFAULT = """
# [host."https://retired.test"]
ca = "site.crt"   # for every registry
client = [
  ["node.cert", '/etc/pki/node.key'],
]
skip_verify = true

[host."https://peer.test:30020"]
  capabilities = ["pull"]
  ca = ["peer.crt"]
  [host."https://peer.test:30020".header]
    x-token = "#1"

[header]
  x-site = "not for us"

[host.'http://cache.test']
"""


@pytest.fixture
def pull(run, world):
    world.set(registries={f"{HOST}/{APP}@{digest('one')}": "{}"})

    def pull(check=False, **registry):
        result = run("image_pull", check=check, name="lab/app:1", digest=digest("one"), registry={"address": HOST, **registry})
        assert "problem" not in result
        return result

    return pull


@pytest.fixture
def folder(tree):
    return tree.root / "certs.d" / HOST


def hosts(folder):
    return tomllib.loads((folder / "hosts.toml").read_text())


def modes(folder):
    return {path.name: path.stat().st_mode & 0o777 for path in folder.iterdir()}


def is_converged(run, auth=AUTH):
    """Whether the survey shows the controller that a pull would write nothing."""
    facts = run("node_info")
    files = engine_of(facts["engine"]).trust_files(parse_address(HOST, ""), OUR_CA, auth)
    wanted = fingerprints({path: text for path, text in files.items() if path.endswith(trust.MAY_BE_SECRET)})
    return wanted.items() <= facts["files"].items()


# The login


def test_a_node_keeps_our_login_for_root_alone_until_it_is_uninstalled(run, pull, tree, folder):
    result = pull(ca_cert=OUR_CA, auth=AUTH)
    assert modes(folder) == {"torchyard-ca.crt": 0o644, "hosts.toml": 0o600, "config.json": 0o600}
    assert hosts(folder)["header"] == {"Authorization": f"Basic {AUTH}"}
    assert {path.name for path, data in files_in(tree).items() if AUTH.encode() in data} == {"hosts.toml", "config.json"}
    assert AUTH not in str([result, run("node_info"), (tree.root / "world.json").read_text()])
    run("_node_cleanup", everything=True)
    assert not folder.exists()


def test_a_sites_login_is_not_kept(pull, tree, folder):
    pull(ca_cert=CA, auth=AUTH)
    assert modes(folder) == {"torchyard-ca.crt": 0o644, "hosts.toml": 0o644}
    assert [path for path, data in files_in(tree).items() if AUTH.encode() in data] == []


def test_a_pull_that_is_given_no_login_goes_on_with_the_nodes(run, pull):
    pull(ca_cert=OUR_CA, auth=AUTH)
    assert (pull(ca_cert=OUR_CA)["changed"], pull()["changed"], is_converged(run)) == (False, False, True)
    engine = engine_of(run("node_info")["engine"])
    assert [trust.kept_login(engine, parse_address(each, "")) for each in (HOST, f"http://{HOST}", "other.test")] == [AUTH, None, None]


@pytest.mark.parametrize("name", ["hosts.toml", "config.json"])
@pytest.mark.parametrize("damage", [Path.unlink, functools.partial(Path.chmod, mode=0o644), lambda path: path.write_text("{")])
def test_the_survey_notices_a_login_that_is_lost_readable_or_damaged(run, pull, folder, name, damage):
    pull(ca_cert=OUR_CA, auth=AUTH)
    assert (is_converged(run), is_converged(run, "bmV3Om9uZQ==")) == (True, False)
    damage(folder / name)
    assert not is_converged(run)
    assert (pull(ca_cert=OUR_CA, auth=AUTH)["changed"], is_converged(run), modes(folder)[name]) == (True, True, 0o600)


@pytest.mark.parametrize(("engine", "place"), [("podman", "/etc/containers/certs.d"), ("docker", "/etc/docker/certs.d")])
def test_podman_and_docker_get_the_login_as_a_file_that_they_can_be_given(engine, place):
    files = engine_of({"name": engine}).trust_files(parse_address(HOST, ""), OUR_CA, AUTH)
    login = f'{{"auths": {{"{HOST}": {{"auth": "{AUTH}"}}}}}}\n'
    assert files == {f"{place}/{HOST}/torchyard-ca.crt": OUR_CA, f"{place}/{HOST}/config.json": login}


# The site's settings for containerd


def test_the_sites_certificates_in_the_registrys_folder_stay_in_use(pull, tree, folder):
    for name in ("site.crt", "node.cert", "node.key", "both.cert"):
        tree.write(f"certs.d/{HOST}/{name}")
    tree.write("certs.d/_default/hosts.toml", DEFAULT)  # which containerd has never read for this registry
    pull(ca_cert=CA)
    assert hosts(folder) == {
        "server": f"https://{HOST}",
        "ca": [f"{folder}/torchyard-ca.crt", f"{folder}/site.crt"],
        "client": [[f"{folder}/both.cert", ""], [f"{folder}/node.cert", f"{folder}/node.key"]],
        "host": {},
    }


def test_the_mirrors_and_certificates_of_default_stay_in_use_and_no_mirror_gets_the_login(pull, tree, folder):
    default = tree.write("certs.d/_default/hosts.toml", DEFAULT).parent
    pull(ca_cert=OUR_CA, auth=AUTH)
    assert hosts(folder) == {
        "server": f"https://{HOST}",
        "ca": [f"{folder}/torchyard-ca.crt", f"{default}/site.crt"],
        "client": [[f"{default}/node.cert", "/etc/pki/node.key"]],
        "header": {"Authorization": f"Basic {AUTH}"},
        "host": {
            "https://peer.test:30020": {"capabilities": ["pull"], "ca": [f"{default}/peer.crt"], "header": {"x-token": "#1"}},
            "http://cache.test": {},
        },
    }


def test_a_mirrors_own_login_is_not_shown_to_users(pull, tree, folder):
    tree.write("certs.d/_default/hosts.toml", DEFAULT, 0o600)
    pull(ca_cert=CA)
    assert modes(folder)["hosts.toml"] == 0o600


def test_certificates_in_default_count_without_a_hosts_toml_but_not_those_of_another_server(pull, tree, folder):
    default = tree.write("certs.d/_default/node.cert").parent
    pull(ca_cert=CA)
    assert hosts(folder)["client"] == [[f"{default}/node.cert", ""]]
    tree.write("certs.d/_default/hosts.toml", 'server = "https://proxy.test"\nclient = "node.cert"\n')
    pull(ca_cert=CA)
    assert hosts(folder) == {"server": f"https://{HOST}", "ca": [f"{folder}/torchyard-ca.crt"], "host": {}}


def test_the_survey_notices_when_the_site_changes_its_settings(run, pull, tree):
    pull(ca_cert=OUR_CA, auth=AUTH)
    for path, text in (("certs.d/_default/hosts.toml", DEFAULT), (f"certs.d/{HOST}/node.cert", "")):
        tree.write(path, text)
        assert (is_converged(run), pull(check=True, ca_cert=OUR_CA)["changed"]) == (False, True)
        assert (pull(ca_cert=OUR_CA)["changed"], is_converged(run)) == (True, True)


def test_a_hosts_toml_of_the_sites_own_is_left_alone(pull, tree):
    theirs = tree.write(f"certs.d/{HOST}/hosts.toml", DEFAULT)
    pull(ca_cert=OUR_CA, auth=AUTH)
    assert theirs.read_text() == DEFAULT
