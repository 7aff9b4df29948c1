"""Our module beside one that the site has already, and under another name."""

import subprocess

import pytest
from lab import module_systems

from plugins.module_utils._hub import contents, lookup
from plugins.module_utils._problems import Failure
from plugins.plugin_utils._hub import files, releases
from plugins.plugin_utils._settings.groups import HubSettings
from unit.builders import reader, settings
from unit.hubs import OURS, offer, publish

OUR_RELEASE = "2.13.0-apptainer-1"


@pytest.fixture(params=module_systems.SYSTEMS)
def login(request, tmp_path):
    """Run commands after our login script, with the site's folder on MODULEPATH. Returns which PyTorch is loaded then."""
    program, path = module_systems.program(request.param), module_systems.search_path(request.param)

    def run(commands):
        start = f'module() {{ eval "$({program} bash "$@")"; }}\n{files.profile(f"{tmp_path}/hub", is_roots=True)}'
        env = {"MODULEPATH": f"{tmp_path}/site", "HOME": str(tmp_path), "PATH": path, "LMOD_IGNORE_CACHE": "1"}
        script = f'{start}\n{commands}\necho "${{THEIRS-}}${{PYTORCH_RELEASE-}}"'
        return subprocess.run(["/bin/bash", "-c", script], env=env, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()

    (tmp_path / "site").mkdir()
    return run


def add_sites_own(tmp_path, default=None):
    folder = tmp_path / "site/pytorch"
    folder.mkdir()
    for version in ("1.9", "2.0.1"):
        (folder / version).write_text(f"#%Module1.0\nsetenv THEIRS {version}\n")
    if default:
        (folder / ".version").write_text(f'#%Module1.0\nset ModulesVersion "{default}"\n')


def job_start(tmp_path):
    """The lines with which a job script loads the module."""
    return (tmp_path / "hub/jobs/train.slurm").read_text().partition("set -e")[0]


@pytest.mark.parametrize(("marked", "expected"), [(None, "2.0.1"), ("1.9", "1.9")])
def test_the_sites_default_stays_and_ours_load_by_name(tmp_path, login, marked, expected):
    publish(tmp_path / "hub", {"n": offer("2.13.0")}, compiles=False)
    assert login("module load pytorch") == OUR_RELEASE
    add_sites_own(tmp_path, marked)
    assert [login(f"module load {name}") for name in ("pytorch", "pytorch/2")] == [expected, "2.0.1"]
    assert [login(f"module load pytorch/{name}") for name in ("apptainer", OUR_RELEASE, "2.13")] == [OUR_RELEASE] * 3


def test_our_job_scripts_and_page_give_ours_beside_the_sites(tmp_path, login):
    publish(tmp_path / "hub", {"n": offer("2.13.0")}, compiles=False)
    add_sites_own(tmp_path, "1.9")
    page = (tmp_path / "hub/README.md").read_text().split("```")[1].removeprefix("sh")
    starts = (page, job_start(tmp_path), f"module load pytorch\n{job_start(tmp_path)}", f"module load pytorch/2.13\n{job_start(tmp_path)}")
    assert [login(start) for start in starts] == [OUR_RELEASE] * 4


def test_another_name_gives_ours_its_own_default(tmp_path, login):
    publish(tmp_path / "hub", {"n": offer("2.13.0")}, compiles=False, module_name="torch-hub")
    publish(tmp_path / "hub", {"n": offer("2.14.0")}, compiles=False, module_name="torch-hub")
    add_sites_own(tmp_path)
    assert [login(f"module load {name}") for name in ("pytorch", "torch-hub", "torch-hub/2.13")] == [
        "2.0.1",
        "2.14.0-apptainer-2",
        OUR_RELEASE,
    ]
    assert login(f"module load torch-hub; module load torch-hub/{OUR_RELEASE}\n{job_start(tmp_path)}") == OUR_RELEASE


def module_files(hub):
    return sorted(str(path.relative_to(hub / "modulefiles")) for path in (hub / "modulefiles").glob("*/*"))


def test_a_new_name_takes_all_that_is_offered_and_leaves_nothing_of_ours(tmp_path):
    for torch in ("2.1", "2.2", "2.3"):
        publish(tmp_path, {"n": offer(torch)}, compiles=False)
    (tmp_path / "modulefiles/pytorch/2.2-apptainer-2").unlink()  # which retires it
    (tmp_path / "modulefiles/pytorch/mine").touch()
    assert [publish(tmp_path, {"n": offer("2.3")}, compiles=False, module_name="ml")[0] for _run in range(2)] == [True, False]
    assert module_files(tmp_path) == ["ml/.version", "ml/2.1-apptainer-1", "ml/2.3-apptainer-3", "ml/apptainer", "pytorch/mine"]
    hub = contents.read(str(tmp_path))
    assert [lookup.is_retired(tmp_path, release) for release in hub["releases"]] == [False, True, False]
    assert releases.unused(hub, set(), set()) == ["modulefiles/ml/2.2-apptainer-2", "releases/2.2-apptainer-2"]
    assert not [path for path in hub["owners"] if path.startswith("modulefiles/pytorch")]
    for path in (tmp_path / "README.md", *tmp_path.glob("jobs/*.s*"), *tmp_path.glob("modulefiles/ml/*")):
        text = path.read_text().replace(str(tmp_path), "")
        assert not [line for line in text.splitlines() if "pytorch/" in line or line.rstrip("`} {").endswith(" pytorch")], path


def test_a_prune_keeps_the_name_that_the_hub_has(tmp_path):
    publish(tmp_path, {"n": offer("2.1")}, compiles=False, module_name="ml")
    written = [file["path"] for file in files.index(contents.read(str(tmp_path)), settings(HubSettings))]
    assert {path.split("/")[1] for path in written if path.startswith("modulefiles/")} == {"ml"}


def test_a_change_of_name_that_is_cut_short_anywhere_retires_nothing(tmp_path, monkeypatch):
    for torch in ("2.1", "2.2"):
        publish(tmp_path, {"n": offer(torch)}, compiles=False)
    write, retired = contents._write_file, []

    def write_and_look(root, file, check):
        changed = write(root, file, check)
        retired.extend(release for release in lookup.releases(root) if lookup.is_retired(root, release))
        return changed

    monkeypatch.setattr(contents, "_write_file", write_and_look)
    monkeypatch.setattr(files, "under_other_names", lambda _hub: [])  # It ends before the old files are removed.
    publish(tmp_path, {"n": offer("2.2")}, compiles=False, module_name="ml")
    monkeypatch.undo()
    assert (retired, "pytorch/apptainer" in module_files(tmp_path)) == ([], True)
    publish(tmp_path, {"n": offer("2.2")}, compiles=False, module_name="ml")
    assert [path.name for path in (tmp_path / "modulefiles").iterdir()] == ["ml"]
    contents.write(False, str(tmp_path), OURS, [], list(contents.read(str(tmp_path))["owners"]))
    assert not (tmp_path / "modulefiles").exists()


@pytest.mark.parametrize("theirs", ["ml/1.0.lua", "ml"])
def test_a_name_that_the_site_uses_in_the_hub_is_refused(tmp_path, theirs):
    publish(tmp_path, {"n": offer("2.1")}, compiles=False)
    (tmp_path / "modulefiles" / theirs).parent.mkdir(exist_ok=True)
    (tmp_path / "modulefiles" / theirs).touch()
    before = module_files(tmp_path)
    with pytest.raises(Failure, match=f"pytorch_module_name is ml, but .*/modulefiles/{theirs} is somebody else's"):
        publish(tmp_path, {"n": offer("2.1")}, compiles=False, module_name="ml")
    assert module_files(tmp_path) == before


@pytest.mark.parametrize(
    ("values", "words"),
    [
        *(({"module_name": name}, "pytorch_module_name holds") for name in ("ml/pytorch", "../x", ".hidden", "a b", "-x", "x.lua", "a$b")),
        ({"site_modules": ["pytorch/1.9"]}, "our own module"),
        ({"site_modules": ["ml"], "module_name": "ml"}, "our own module"),
    ],
)
def test_a_bad_name_is_refused(values, words):
    with pytest.raises(Failure, match=words):
        reader(**values).check_all()
