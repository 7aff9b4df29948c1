"""Has pip install and download a venv's packages, and reads what it has recorded."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from .._problems import Failure
from .._system import fileio, process
from .._system.numbers import version_of
from . import building, locks
from .environment_records import EnvironmentLock, EnvironmentRecipe, LockedPackage, Target
from .tool_runner import ToolRunner

FIRST_WITH_REPORT = (22, 2)
# Platform -> the word for it in a wheel's name.
MACHINES = {"linux/amd64": "x86_64", "linux/arm64": "aarch64"}

Origin = dict[str, Any]  # pip's direct_url.json, which is also download_info in its report


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _with_origin(package: LockedPackage, origin: Origin, is_direct: bool) -> LockedPackage:
    """Add the file and its checksum. Only a package that was asked for by its URL keeps that, since pip finds the others."""
    url = locks.without_credentials(origin["url"])
    folder = f"#subdirectory={origin['subdirectory']}" if origin.get("subdirectory") else ""
    if "vcs_info" in origin:
        return {**package, "url": f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}{folder}"}
    archive = origin.get("archive_info", {})
    kind, _equals, checksum = archive.get("hash", "").partition("=")
    file = unquote(urlsplit(url).path.rpartition("/")[2])
    return {
        **package,
        "url": url + folder if is_direct else "",
        "file": file if re.fullmatch(locks.WORD, file) else "",
        "sha256": checksum if kind == "sha256" else archive.get("hashes", {}).get("sha256", ""),
    }


def _distributions(prefix: Path) -> dict[Path, LockedPackage]:
    """Return each installed package's own folder, whose name has its name and version."""
    found = {}
    for folder in sorted(prefix.glob("lib/python*/site-packages/*.*-info")):
        named = re.match(r"(.+?)-([0-9][^-]*)", folder.stem)
        if named:
            found[folder] = locks.package(_normal(named[1]), named[2])
    return found


def installed(prefix: Path, specs: list[str], report: Path | None = None) -> list[LockedPackage]:
    """Return what "pip freeze" lists in a venv that was made for these specs. pip's report adds the checksums."""
    steps = fileio.read_json(report, limit=10**9)["install"] if report and report.exists() else []
    origins = {_normal(step["metadata"]["name"]): step["download_info"] for step in steps}
    asked_for = {_normal(re.split(r"[^\w.-]", spec)[0]) for spec in specs}
    packages = []
    for folder, package in _distributions(prefix).items():
        name, direct = package["name"], folder / "direct_url.json"
        if direct.exists():
            packages.append(_with_origin(package, fileio.read_json(direct), is_direct=True))
        elif name in origins:
            packages.append(_with_origin(package, origins[name], is_direct=False))
        elif name not in locks.SEEDS or (not steps and (name in asked_for or not (folder / "REQUESTED").exists())):
            packages.append(package)
    return sorted(packages, key=lambda each: each["name"])


def requirement(package: LockedPackage, is_at_hand: bool = False) -> str:
    """Return a package's line in a requirements file. One whose file is at hand needs no URL."""
    line = f"{package['name']} @ {package['url']}" if package["url"] and not is_at_hand else f"{package['name']}=={package['version']}"
    return f"{line} --hash=sha256:{package['sha256']}" if package["sha256"] else line


def target_flags(platform: str, target: Target) -> list[str]:
    """Return the flags that make pip choose wheels for the site's builder. It does not add the older glibcs by itself."""
    machine = MACHINES.get(platform, platform.partition("/")[2])
    systems = [f"manylinux_2_{minor}" for minor in range(version_of(target["glibc"])[1], 4, -1)]
    systems += ["manylinux2014", "linux"]
    return ["--only-binary=:all:", f"--python-version={target['python']}", *(f"--platform={system}_{machine}" for system in systems)]


@dataclass(frozen=True)
class Pip:
    runner: ToolRunner
    recipe: EnvironmentRecipe
    prefix: Path  # of the venv

    def make_venv(self, python: str) -> None:
        building.require(self.runner.run([python, "-m", "venv", str(self.prefix)]), f"Making a venv with {python}")

    def _run(self, verb: str, *arguments: str, env: dict[str, str] | None = None) -> process.Outcome:
        argv = [f"{self.prefix}/bin/python", "-m", "pip", verb, "--no-cache-dir", "--disable-pip-version-check", *arguments]
        return self.runner.run(argv, {**self.runner.sources["pip"], **(env or {})})

    def _solve(self, doing: str, verb: str, *flags: str) -> None:
        """Ask for the first of the recipe's builds of torch that the index has."""
        recipe = self.recipe
        for attempt in recipe["attempts"]:
            if "pypi_misfit" in recipe and attempt == recipe["attempts"][-1]:
                raise Failure.of(recipe["pypi_misfit"])
            outcome = self._run(verb, *flags, *attempt, *recipe["specs"])
            if "No matching distribution found for torch==" not in outcome.stderr:
                break
        building.require(outcome, f"{doing} {' '.join([attempt[-1], *recipe['specs']])}")

    def _index_flags(self, lock: EnvironmentLock) -> list[str]:
        """Return the flags that name the index of the locked build."""
        torch = f"torch=={locks.version_in(lock['packages'], 'torch')}"
        attempts = self.recipe["attempts"]
        return next((attempt for attempt in attempts if attempt[-1] == torch), attempts[-1])[:-1]

    def _take(self, lines: list[str], verb: str, *flags: str, env: dict[str, str] | None = None) -> None:
        """Take exactly these requirements. pip wants a checksum for all of a file's lines or for none, so there may be two files."""
        listing = self.runner.scratch / "requirements.txt"
        for group in ([line for line in lines if "--hash=" in line], [line for line in lines if "--hash=" not in line]):
            if group:
                fileio.write(listing, "\n".join(group) + "\n")
                building.require(self._run(verb, "--no-deps", *flags, f"--requirement={listing}", env=env), "Taking the locked packages")

    def create(self) -> list[LockedPackage]:
        """Solve and install, and return what was installed."""
        own_version = version_of(locks.version_in(list(_distributions(self.prefix).values()), "pip"))
        report = self.runner.scratch / "report.json"
        self._solve("Installing", "install", *([f"--report={report}"] if own_version >= FIRST_WITH_REPORT else []))
        return installed(self.prefix, self.recipe["specs"], report)

    def recreate(self, lock: EnvironmentLock, stored: dict[str, Path]) -> None:
        """Install exactly what a lock lists. stored is name -> file, for the packages that the hub has."""
        wheels = self.runner.scratch / "wheels"
        fileio.make_folder(wheels)
        for path in stored.values():
            (wheels / path.name).symlink_to(path)
        lines = [requirement(each, each["name"] in stored) for each in lock["packages"]]
        if len(stored) == len(lines):
            self._take(lines, "install", "--no-index", env={"PIP_FIND_LINKS": str(wheels)})
        else:
            self._take(lines, "install", f"--find-links={wheels}", *self._index_flags(lock))
        # pip reads markers such as python_version for the machine that downloads, so a bundle may lack what this one needs.
        missing = re.findall(r"^(.* requires .*), which is not installed", self._run("check").stdout, re.MULTILINE)
        if missing:
            remedy = "Add what is missing to pytorch_env_packages, or export on a machine with the builder's Python and architecture."
            raise Failure("build_failed", f"The lock is not complete: {'; '.join(missing)}", remedy)

    def download(self, lock: EnvironmentLock | None, target: Target) -> list[tuple[LockedPackage, Path]]:
        """Download a lock's wheels, or else a fresh solve's. Return each with its file."""
        folder = self.runner.scratch / "wheels"
        flags = [f"--dest={folder}", *target_flags(self.recipe["platform"], target)]
        if lock:
            self._take([requirement(each) for each in lock["packages"]], "download", *flags, *self._index_flags(lock))
        else:
            self._solve("Downloading", "download", *flags)
        found: list[tuple[LockedPackage, Path]] = []
        for path in sorted(folder.iterdir()):
            if path.suffix != ".whl":
                remedy = "Make one with pip wheel, put it in pytorch_wheel_dir, and ask for it by name."
                raise Failure("build_failed", f"A bundle carries only wheels, and {path.name} is none", remedy)
            name, version = path.name.split("-")[:2]
            found.append(({**locks.package(_normal(name), version), "file": path.name}, path))
        return sorted(found, key=lambda pair: pair[0]["name"])
