"""Environments across an air gap, their locks, and a researcher's own install."""

import json
import re
import shutil

import pytest
from lab import controller_wheels, guides, hpc, repositories, tiny_packages, tools
from lab.cache import sh
from lab.hpc import HUB, as_researcher, use
from lab.packaging import commit_copy
from lab.site import Site
from packaging.utils import canonicalize_name

A_VENV = {"venv": {"env_tool": "pip"}}
SUM = "python -c 'import torch; print(torch.ones(42).sum().item())'"
SHARED = "find /shared -printf '%p %s %T@\\n' | sort | md5sum"


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    site = hpc.centre(tmp_path_factory.mktemp("inside"), [repositories.torch_wheels(), controller_wheels.ansible_core()])
    site.nodes, site.head = site.nodes[:1], None
    for machine in (site.login, *site.nodes):
        machine.sh("rm /usr/local/bin/apptainer")
    yield site
    site.close()


@pytest.fixture
def inside(machines):
    """A site with an empty hub, and with no container engine, registry, channel or index."""
    machines.login.sh("rm -rf /shared/*")
    machines.nodes[0].sh("rm -rf /var/lib/torchyard /etc/profile.d/zz-torchyard.sh /usr/local/bin/pytorch-run /usr/local/lib/torchyard")
    shutil.rmtree(machines.lock.parent, ignore_errors=True)
    machines.variables = {"pytorch_hub": HUB, "pytorch_verify_user": "researcher"}
    return machines


@pytest.fixture
def outside(tmp_path):
    """A machine that has a channel and wheels of a few bytes."""
    site = Site(tmp_path, [], None)
    site.channel, site.wheels = tiny_packages.conda_channel(tmp_path / "channel"), tiny_packages.wheel_folder(tmp_path / "wheels")
    site.variables.update(
        pytorch_conda_program=str(tools.micromamba()), pytorch_conda_channels=[str(site.channel)], pytorch_wheel_dir=str(site.wheels)
    )
    yield site
    shutil.rmtree(tmp_path)


def carry(inside, outside, name, **variables):
    inside.play("survey")
    bundle = outside.folder / name
    outside.play("bundle_export", pytorch_bundle=str(bundle), pytorch_bundle_request=str(inside.report / "request.json"), **variables)
    return str(bundle)


def stored_packages(site):
    return sorted(site.login.sh(f"find {HUB}/packages -type f -printf '%f\\n' 2>/dev/null || true").split())


def test_a_conda_environment_is_rebuilt_from_a_bundle_with_the_same_packages(inside, outside):
    def builds():
        listed = json.loads(inside.login.sh(f"micromamba list --json --prefix {HUB}/envs/conda-*"))
        return sorted(each["dist_name"] for each in (listed["packages"] if isinstance(listed, dict) else listed))

    inside.login.sh(f"ln -s {repositories.conda_channel()} /shared/channel")
    inside.variables.update(pytorch_env_tool="conda", pytorch_conda_channels=["/shared/channel"])
    inside.play("python_env", pytorch_verify_level="none")
    before = builds()

    bundle = carry(inside, outside, "bundle", pytorch_conda_channels=[str(repositories.conda_channel())])
    inside.login.sh("rm -rf /shared/*")
    inside.play("bundle_import", pytorch_bundle=bundle)
    assert (inside.play("python_env").statuses, builds(), len(before) > 40) == ({"c1": "pass"}, before, True)
    assert "42.0" in use(inside.nodes[0], SUM)


def test_a_venv_is_built_from_a_bundle_of_real_wheels_with_exactly_its_locks_packages(inside, outside):
    """test_locked_builds.py shows that a bundle for a venv that was built before has the same packages."""
    inside.variables.update(pytorch_env_tool="pip", pytorch_wheel_dir="/gone")
    inside.play("bundle_import", pytorch_bundle=carry(inside, outside, "bundle", pytorch_wheel_dir=str(repositories.torch_wheels())))
    assert inside.play("python_env").statuses == {"c1": "pass"}
    [lock] = inside.lock.parent.glob("environments/pip-*.json")
    locked = {each["name"]: each["version"] for each in json.loads(lock.read_text())["packages"]}
    listed = json.loads(inside.login.sh(f"{HUB}/envs/pip-*/bin/python -m pip list --format=json 2>/dev/null"))
    installed = {canonicalize_name(each["name"]): each["version"] for each in listed}
    assert ({name: installed.get(name) for name in locked}, locked["torch"]) == (locked, repositories.TORCH)
    assert set(installed) - set(locked) <= {"pip", "setuptools"}  # which come with a venv
    assert re.search(r'"CUDA_VERSION": "13.*"TORCH_CUDA_ARCH_LIST": "7\.5 ', inside.login.sh(f"cat {HUB}/envs/*/torchyard.json"), re.DOTALL)
    assert "42.0" in use(inside.nodes[0], SUM)


def test_a_site_with_only_environments_is_deployed_updated_and_cleaned_through_bundles(inside, outside):
    inside.variables.update(pytorch_env_tool="conda", pytorch_versions=A_VENV, pytorch_verify_level="none")
    first = carry(inside, outside, "first")
    sh("sha256sum", "--check", "SHA256SUMS", cwd=first)
    request = str(inside.report / "request.json")
    assert outside.play("bundle_export", pytorch_bundle=first, pytorch_bundle_request=request).changed == 0
    empty = inside.login.sh(SHARED)
    assert inside.play("bundle_import", "--check", pytorch_bundle=first).changed
    assert (inside.login.sh(SHARED), inside.lock.parent.exists()) == (empty, False)
    assert [bool(inside.play("bundle_import", pytorch_bundle=first).changed) for _run in range(2)] == [True, False]
    inside.play("prune")
    brought = stored_packages(inside)
    assert len(brought) == 7
    assert [bool(inside.play("python_env").changed) for _run in range(2)] == [True, False]
    old = inside.login.sh(f"ls {HUB}/envs").split()

    tiny_packages.wheel(outside.wheels, "Helper_Lib", "2.0")
    tiny_packages.conda_package(outside.channel, "helper-lib", "2.0")
    second = carry(inside, outside, "second", pytorch_update=True)
    assert len(list(outside.folder.glob("second/blobs/sha256/*"))) == 2
    assert "update_waiting" in inside.play("bundle_import", pytorch_bundle=second).output
    assert inside.play("python_env").changed == 0
    run = inside.play("python_env", pytorch_update=True)
    new = [entry["image"]["local_reference"].rpartition("/")[2] for entry in (run.nodes["c1"], run.nodes["c1"]["versions"]["venv"])]
    assert (len(old), sorted(old + new)) == (2, inside.login.sh(f"ls {HUB}/envs").split())
    assert inside.play("python_env").changed == 0

    shutil.rmtree(inside.lock.parent / "environments")  # The hub knows by itself that all four environments need their packages.
    inside.play("prune")
    inside.play("uninstall")
    assert len(stored_packages(inside)) == 9
    inside.play("uninstall", pytorch_remove_registry_data=True)
    assert stored_packages(inside) == []
    assert "which the hub does not have" in inside.play("bundle_import", fails=True, pytorch_bundle=second).text


def test_a_bundle_from_settings_serves_a_site_with_other_sources_and_a_damaged_lock_stops_only_its_own(inside, outside):
    settings = {"pytorch_env_build": "cpu", "pytorch_versions": A_VENV}
    bundle = str(outside.folder / "bundle")
    assert outside.play("bundle_export", "--check", pytorch_bundle=bundle, pytorch_mirror_vendors=[], **settings).changed == 1
    outside.play("bundle_export", pytorch_bundle=bundle, pytorch_mirror_vendors=[], **settings)
    inside.variables.update(settings, pytorch_verify_level="none", pytorch_conda_channels=["/gone"], pytorch_wheel_dir="/gone")
    inside.play("bundle_import", pytorch_bundle=bundle)
    before = inside.login.sh(SHARED)
    assert inside.play("python_env", "--check").changed
    assert (inside.login.sh(SHARED), list(inside.lock.parent.glob("environments/*.json"))) == (before, [])
    inside.play("python_env")
    run = inside.play("python_env", pytorch_update=True)
    assert (run.changed, "stays as the last bundle has it" in run.text) == (0, True)

    (lock,) = inside.lock.parent.glob("environments/pip-*.json")
    lock.write_text(damaged := lock.read_text().replace('"numpy"', '"../numpy"'))
    run = inside.play("python_env", fails=True)
    (problem,) = run.nodes["c1"]["versions"]["venv"]["problems"]
    assert (run.codes("c1"), problem["code"], str(lock) in problem["message"], lock.read_text()) == ([], "bad_file", True, damaged)


def test_the_guides_home_install_leaves_only_the_environment_on_a_node_that_an_admin_manages(inside, outside):
    node, guide = inside.nodes[0], guides.page("docs/reference/environments.md")
    node.copy_in(outside.wheels, "/shared/wheels")
    admins = {"pytorch_versions": A_VENV, "pytorch_default_version": "venv", "pytorch_wheel_dir": "/shared/wheels"}
    inside.play("python_env", pytorch_verify_level="none", **admins)
    state = node.sh("cat /var/lib/torchyard/state.json")
    node.copy_in(commit_copy(outside.folder / "clone"), "/shared/clone")
    node.sh("chmod -R a+rX /shared/clone")
    before = set(node.sh("ls -A ~researcher").split())

    # The lab only supplies the sources, and the conda that a centre's module would.
    lab = f"export LC_ALL=C.UTF-8 PIP_NO_INDEX=1 PIP_FIND_LINKS={controller_wheels.ansible_core()}"
    lab += f" PATH=$PATH:{tools.from_conda('conda')}/condabin"
    prepare = "\n".join(guide.block("python3 -m venv")).replace("/path/to/clone", "/shared/clone")
    install = f"{guide.command(ending='pytorch_hub=~/pytorch' + chr(39))} -e pytorch_conda_channels={repositories.conda_channel()}"
    install += " -e pytorch_slow_history_shortfall=1"  # The node shares its cores with other tests.
    try:
        done = as_researcher(node, f"{lab}\n{prepare}\n{install}\n{install}", 900)
        print(done.text)
        assert (done.rc, done.text.count("1 pass"), " changed=0 " in done.text.rpartition("PLAY RECAP")[2]) == (0, 2, True)
        node.sh("rm -r ~researcher/ansible ~researcher/.ansible")
        assert set(node.sh("ls -A ~researcher").split()) - before == {"pytorch"}
        kept = node.sh("cd ~researcher/pytorch; ls -d .cache .torchyard/environments/* pytorch-report/report.html 2>/dev/null || true")
        assert [path.split("/")[0] for path in kept.split()] == [".torchyard", "pytorch-report"]
        used = as_researcher(node, "\n".join([*guide.block("module use ~/"), "python -c 'import sys; print(sys.prefix)'"]))
        print(used.text)
        assert (used.rc, "tensor([[" in used.text, "/home/researcher/pytorch/envs/conda-" in used.text) == (0, True, True)
        assert node.sh("cat /var/lib/torchyard/state.json") == state
    finally:
        node.sh("rm -rf ~researcher/pytorch ~researcher/ansible ~researcher/.ansible")
