"""Locks, with the real micromamba, mamba, conda and pip, and packages of a few bytes. No lab machine takes part."""

import functools
import http.server
import json
import os
import shutil
import sys
import threading

import pytest
from lab import images, tiny_packages, tools
from lab.cache import CHECKOUT, sh
from unit.builders import settings

from plugins.module_utils._hub import downloading, environment, locks, package_store
from plugins.module_utils._problems import Failure
from plugins.module_utils._system.host import platform_name
from plugins.plugin_utils._planning import environments

TARGET = {"python": "{}.{}".format(*sys.version_info), "glibc": "2.28"}


class Site:
    """A hub, and a channel or a wheel folder to build from."""

    def __init__(self, folder, program):
        self.folder, self.hub, self.source = folder, folder / "hub", folder / "source"
        self.tool, self.cluster = "pip" if program == "pip" else "conda", "a" * 12
        self.program = None
        if program != "pip":
            self.program = str(tools.micromamba() if program == "micromamba" else tools.from_conda(program) / "bin" / program)
        (tiny_packages.wheel_folder if program == "pip" else tiny_packages.conda_channel)(self.source)
        self.address = str(self.source)

    def publish(self, version, text="as it was"):
        if self.tool == "pip":
            return tiny_packages.wheel(self.source, "Helper_Lib", version, text=f"# {text}")
        return tiny_packages.conda_package(self.source, "helper-lib", version, files={"share/helper-lib": text})

    def order(self, platform=None, packages=(), **keys):
        """Return a recipe and its sources."""
        where = {"wheel_dir": self.address} if self.tool == "pip" else {"conda_channels": [self.address]}
        chosen = settings(env_tool=self.tool, env_packages=list(packages), **where)
        need = environments.need_of(chosen, platform or platform_name(), ["cpu"])
        recipe = {**environments.recipe_for(need, chosen, chosen.conda_channels), "size": 1, **keys}
        sources = {"channels": chosen.conda_channels, "conda_program": self.program, "pip": chosen.pip_variables}
        return recipe, {**sources, "proxy": None, "no_proxy": "127.0.0.1"}

    def attempt(self, check=False, **keys):
        recipe, sources = self.order(**keys)
        scripts = {"examine.py": (CHECKOUT / "roles/pytorch/files/examine.py").read_text()}
        options = {"cluster": self.cluster, "tmp": str(self.folder / "tmp"), "timeout": 120}
        return environment.build(check, str(self.hub), {"key": recipe}, sources, scripts, options)

    def build(self, **keys):
        result = self.attempt(**keys)
        assert not result["problems"]
        return {**result["built"]["key"], "changed": result["changed"]}

    def helper_in(self, built):
        """Return the version that is really installed."""
        if self.tool == "pip":
            return sh(f"{built['path']}/bin/python", "-m", "pip", "freeze").partition("Helper_Lib==")[2].split()[0]
        return json.loads(next((self.hub / "envs" / built["path"]).glob("conda-meta/helper-lib-*")).read_text())["version"]

    def export(self, **keys):
        recipe, sources = self.order(**keys)
        return downloading.download({"recipe": recipe, "target": TARGET}, sources, self.folder / "blobs", [], 120)

    def bring_in(self, lock):
        for checksum, path in package_store.expect(False, str(self.hub), self.cluster, lock["packages"])["lacking"].items():
            shutil.copy(self.folder / "blobs" / checksum, path)


@pytest.fixture(params=["micromamba", "mamba", "conda", "pip"])
def site(request, tmp_path, monkeypatch):
    made, umask = Site(tmp_path, request.param), os.umask(0o022)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    yield made
    os.umask(umask)


class Handler(http.server.SimpleHTTPRequestHandler):
    """Wants the login me:hunter2 for the folder private."""

    def send_head(self):
        if self.path.startswith("/private/") and self.headers["Authorization"] != "Basic bWU6aHVudGVyMg==":
            return self.send_error(403)
        return super().send_head()


@pytest.fixture
def server(tmp_path):
    """Serves the test's folder on loopback."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{web.server_port}"
        web.shutdown()


@pytest.mark.parametrize("site", ["micromamba", "mamba", "conda"], indirect=True)
def test_a_fresh_solve_adds_the_compiler_where_one_fits_and_a_lock_stays_without_it(site):
    def compilers(built):
        return [each["version"] for each in built["lock"]["packages"] if each["name"] == "gxx"]

    first = site.build()
    tiny_packages.conda_package(site.source, "gxx", "1.0", depends=["python <3"])
    assert (compilers(first), site.build(lock=first["lock"], update=True)["changed"]) == ([], False)
    package = tiny_packages.conda_package(site.source, "gxx", "2.0")
    assert site.build(lock=first["lock"])["changed"] is False

    saved = package.read_bytes()
    package.unlink()  # A download that fails is no reason to do without.
    assert site.attempt(lock=first["lock"], update=True)["problems"]
    package.write_bytes(saved)
    assert compilers(site.build(lock=first["lock"], update=True)) == ["2.0"]


def test_a_lost_hub_is_rebuilt_from_the_lock_and_only_an_update_solves_again(site):
    first = site.build()
    lock = first["lock"]
    assert [each["name"] for each in lock["packages"] if not each["sha256"]] == []
    assert locks.read(site.hub / "envs" / first["path"] / locks.COPY) == lock
    assert site.build(lock=lock, update=True) == {**first, "new": False, "changed": False}

    site.publish("2.0")
    shutil.rmtree(site.hub)
    planned = site.build(lock=lock, check=True)
    assert (planned["changed"], planned["path"], site.hub.exists()) == (True, first["path"], False)
    again = site.build(lock=lock)
    assert (again, site.helper_in(again), site.build(lock=lock)["changed"]) == (first, "1.0", False)

    fresh = site.build(lock=lock, update=True)
    assert (site.helper_in(fresh), site.helper_in(first), fresh["digest"][7:19]) == ("2.0", "1.0", fresh["path"][-12:])
    assert site.build(lock=fresh["lock"])["path"] == fresh["path"]
    assert site.build(lock=lock) == {**first, "new": False, "changed": False}
    assert len(list(site.hub.glob("envs/*"))) == 2


def test_a_package_that_was_replaced_under_its_name_is_refused(site):
    lock = site.build()["lock"]
    shutil.rmtree(site.hub)
    site.publish("1.0", "something else")
    problem = site.attempt(lock=lock)["problems"]["key"]
    assert ("helper" in problem["message"].lower(), "pytorch_update" in problem["remedy"]) == (True, True)
    assert list(site.hub.glob("envs/*")) == []


def test_an_environment_without_a_lock_gets_one_from_what_is_installed(site):
    first = site.build()
    (site.hub / "envs" / first["path"] / locks.COPY).unlink()
    site.publish("2.0")
    assert (site.build(check=True)["changed"], list(site.hub.glob(f"envs/*/{locks.COPY}"))) == (True, [])
    found = site.build()
    assert (found["new"], found["changed"], found["path"], locks.same(found["lock"], first["lock"])) == (False, True, first["path"], True)
    shutil.rmtree(site.hub)
    assert site.helper_in(site.build(lock=found["lock"])) == "1.0"


def test_a_bundles_packages_build_with_no_source_and_are_checked_first(site):
    locked = site.build()["lock"]
    site.publish("2.0")
    without_addresses = {**locked, "packages": [{**each, "url": ""} for each in locked["packages"]]}
    old, new = site.export(lock=without_addresses), site.export()
    assert (locks.same(old, locked), locks.differences(old["packages"], new["packages"])) == (True, ["helper-lib"])
    shutil.rmtree(site.hub)
    shutil.rmtree(site.source)
    site.address = str(site.folder / "inside")
    site.bring_in(old)
    site.bring_in(new)

    built = site.build(offer=old)
    assert (site.helper_in(built), site.build(lock=built["lock"], offer=new)["changed"]) == ("1.0", False)
    kept = site.build(lock=built["lock"], offer=old, update=True)
    assert (kept["changed"], bool(kept["kept_because"])) == (False, True)

    damaged = package_store.path_of(site.hub, new["packages"][0])
    damaged.write_text("damaged")
    assert str(damaged) in site.attempt(lock=built["lock"], offer=new, update=True)["problems"]["key"]["message"]
    site.bring_in(new)
    assert site.helper_in(site.build(lock=built["lock"], offer=new, update=True)) == "2.0"


def test_an_export_chooses_for_the_sites_platform_and_glibc(site):
    platform, machine, subdir = (
        ("linux/arm64", "aarch64", "linux-aarch64") if images.ARCH == "amd64" else ("linux/amd64", "x86_64", "linux-64")
    )
    if site.tool == "conda":
        tiny_packages.conda_channel(site.source, subdir)
    for version, glibc in (("2.0", 17), ("3.0", 34)):
        if site.tool == "pip":
            tiny_packages.wheel(site.source, "Helper_Lib", version, tag=f"py3-none-manylinux_2_{glibc}_{machine}")
        else:
            tiny_packages.conda_package(site.source, "helper-lib", version, depends=[f"__glibc >=2.{glibc}"], subdir=subdir)
    assert locks.version_in(site.export(platform=platform)["packages"], "helper-lib") == "2.0"
    with pytest.raises(Failure, match="no-such-package"):
        site.export(packages=["no-such-package"])


def test_a_home_gets_no_cache_and_no_folder_of_the_tools(site):
    site.cluster = "home"
    built = site.build()
    assert (list((site.folder / "home").iterdir()), list((site.folder / "tmp").iterdir())) == ([], [])
    assert sorted(path.name for path in site.hub.iterdir()) == [".torchyard-hub", ".torchyard-hub.json", "envs"]
    assert (site.helper_in(built), site.build(lock=built["lock"])["changed"]) == ("1.0", False)


@pytest.mark.parametrize("site", ["micromamba", "mamba", "conda"], indirect=True)
def test_a_lock_outlives_its_channels_index_and_address_and_has_no_login(site, server):
    (site.folder / "home/.condarc").write_text(f"channel_alias: http://me:hunter2@{server}\n")
    site.address = "source"
    lock = site.build()["lock"]
    assert ("hunter2" in json.dumps(lock), lock["packages"][0]["url"].startswith(f"http://{server}/source/")) == (False, True)

    index = site.source / images.CONDA_SUBDIR / "repodata.json"
    whole = index.read_text()
    index.write_text(json.dumps({"packages": {}}))
    shutil.rmtree(site.hub)
    assert site.helper_in(site.build(lock=lock)) == "1.0"
    assert locks.same(site.export(lock=lock), lock)

    index.write_text(whole)
    site.publish("2.0")
    site.source.rename(site.folder / "moved")
    site.address = f"http://{server}/moved"
    shutil.rmtree(site.hub)
    assert site.helper_in(site.build(lock=lock)) == "1.0"


@pytest.mark.parametrize("site", ["pip"], indirect=True)
def test_a_wheel_that_is_asked_for_by_its_url_gets_its_login_from_netrc(site, server):
    tiny_packages.wheel(site.folder / "private", "own", "1.0")
    packages = [f"own @ http://{server}/private/own-1.0-py3-none-any.whl"]
    assert "403" in site.attempt(packages=packages)["problems"]["key"]["message"]
    (site.folder / "home/.netrc").write_text("machine 127.0.0.1 login me password hunter2\n")
    (site.folder / "home/.netrc").chmod(0o600)
    lock = site.build(packages=packages)["lock"]
    shutil.rmtree(site.hub)
    built = site.build(packages=packages, lock=lock)
    assert "own @ http://" in sh(f"{built['path']}/bin/python", "-m", "pip", "freeze")
    assert not [path for path in site.hub.rglob("*") if path.is_file() and not path.is_symlink() and b"hunter2" in path.read_bytes()]


@pytest.mark.parametrize("site", ["pip"], indirect=True)
def test_a_lock_that_lacks_a_dependency_is_refused(site):
    lock = site.export()
    lock["packages"] = [each for each in lock["packages"] if each["name"] != "helper-lib"]
    assert "requires helper-lib" in site.attempt(offer=lock)["problems"]["key"]["message"]
