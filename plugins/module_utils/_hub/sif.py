"""Converts images to SIF files in the hub, each once."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from .._engines.apptainer import Apptainer
from .._engines.base import Container
from .._problems import Failure
from .._system import disks, fileio, process, transfer
from .._system.host import Host, platform_name
from .._system.numbers import Record, dotted, version_of
from .._system.reference import parse_address, parse_reference
from .._vendors.base import new_spec
from . import building, definition, layout, site_image

# In units of the compressed layers. The temporary folder holds those, the unpacked image and its squashfs at once.
SIF_RATIO, TMP_RATIO = 1.1, 4.6
# What package managers need of root. Docker grants the same to a build.
BUILD_CAPABILITIES = "CAP_CHOWN,CAP_DAC_OVERRIDE,CAP_FOWNER,CAP_FSETID,CAP_KILL,CAP_SETGID,CAP_SETUID,CAP_SETFCAP,CAP_SYS_CHROOT"


def _is_confined_root(host: Host) -> bool:
    """As on a builder that is itself a container. Apptainer would ask for every capability, and be refused."""
    bounds = re.search(r"CapBnd:\s*(\w+)", host.read("/proc/self/status"))
    every = 2 ** (int(host.read("/proc/sys/kernel/cap_last_cap") or 0) + 1) - 1
    return os.geteuid() == 0 and bounds is not None and int(bounds[1], 16) & every != every


def file_name(image: Record, build: str, found: Record | None) -> str:
    """found is what the image says of itself, where it could be asked."""
    reference, env = parse_reference(image["name"]), (found or {}).get("env", {})
    words = [
        *["site"] * bool(image["site"]),
        "-".join(dict.fromkeys(reference.repository.split("/")[-2:]))[:60],
        (reference.tag or "")[:60],
    ]
    if found:
        words += [f"torch{dotted(version_of(found['torch']))}", f"py{dotted(version_of(found['python'])[:2])}"]
    words += [f"{name.lower()}{dotted(version_of(env[key])[:2])}" for name in ("CUDA", "ROCM") if (key := f"{name}_VERSION") in env]
    return "_".join(filter(None, [*words, image["platform"].partition("/")[2], build[7:19]])) + ".sif"


@dataclass(frozen=True)
class Converter:
    check: bool
    engine: Apptainer
    folder: Path
    registry: Record
    sources: Record
    scripts: dict[str, str]
    options: Record

    @property
    def _path(self) -> dict[str, str]:
        return self.engine.helpers({"PATH": process.search_path()})

    def _access(self, scratch: Path, from_registry: bool) -> tuple[list[str], dict[str, str]]:
        """The flags and variables for a build. Our registry's login must not go to one that a definition names."""
        address, prefix = parse_address(self.registry["address"], "The registry's address"), self.engine.facts["prefix"]
        env = {**self._path, f"{prefix}_TMPDIR": str(scratch), f"{prefix}_CACHEDIR": str(scratch / "cache")}
        env.update(transfer.proxy_env(address.host, self.sources["proxy"], self.sources["no_proxy"]))
        if not from_registry:
            return [], env
        if self.registry["ca"]:
            fileio.write(scratch / "trust/ca.crt", self.registry["ca"])
            env["SSL_CERT_DIR"] = str(scratch / "trust")
        if self.registry["auth"]:
            transfer.write_auth_file(scratch / "login", address.host, self.registry["auth"]).rename(scratch / "login/docker-config.json")
            env[f"{prefix}_CONFIGDIR"] = str(scratch / "login")
        return ["--no-https"] * address.plain_http, env

    def _unpack(self, image: Path, folder: Path) -> str:
        """Apptainer would do this in a container of its own, for which it cannot be told to ask for fewer capabilities."""
        listing = process.run(self.engine.argv("sif", "list", str(image)), 60, self._path).require(f"Reading {image}", "build_failed")
        start = re.search(r"\|\s*([0-9]+)-[0-9]+\s*\|FS \(Squashfs", listing)
        argv = ["unsquashfs", "-no-progress", "-offset", start[1] if start else "0", "-dest", str(folder), str(image)]
        building.require(process.run(argv, self.options["timeout"], self._path), f"Unpacking {image}")
        return str(folder)

    def _build(self, image: Record, target: Path, scratch: Path) -> None:
        flags, env = self._access(scratch, bool(image["reference"]))
        source, context = f"docker://{image['reference']}", scratch / "context"
        confined = _is_confined_root(Host())
        context.mkdir()
        if image["site"]:
            text, folders = site_image.write(context, image, self.sources, self.scripts)
            if confined and (base := definition.local_base(text)) and (context / base).is_file():
                text = definition.rebased(text, self._unpack(context / base, scratch / "base"))
            fileio.write(scratch / "site.def", text)
            source, flags = str(scratch / "site.def"), [*flags, *(f"--bind={folder}:{folder}:ro" for folder in folders)]
        if image["platform"] != platform_name():
            flags.append(f"--arch={image['platform'].partition('/')[2]}")
        if confined:
            env.update(
                {f"{self.engine.facts['prefix']}_{name}": value for name, value in (("NO_PRIVS", "1"), ("ADD_CAPS", BUILD_CAPABILITIES))}
            )
        argv = self.engine.argv("build", "--force", *flags, *self.options["build_args"], str(target), source)
        building.require(process.run(argv, self.options["timeout"], env, cwd=context), f"Building {image['name']}")

    def _examine(self, path: Path) -> Record | None:
        container = Container(str(path), ["python3", "-c", self.scripts["examine.py"]])
        argv = self.engine.run_argv(new_spec("cpu", engine_args=self.options["run_args"]), container)
        return building.examined(process.run(argv, 600, self._path))

    def _require_room(self, image: Record) -> None:
        tmp, what = str(layout.root(self.options["tmp"])), f"Converting {image['name']}"
        if disks.describe(Host(), tmp)["in_ram"] and not self.options["allow_ram"]:
            remedy = "Set pytorch_build_tmp to a folder on a disk, or pytorch_builder to a host that has one."
            raise Failure("store_in_ram", f"{what} would unpack it in {tmp}, which is in RAM", remedy)
        building.require_room({tmp: image["size"] * TMP_RATIO, str(self.folder): image["size"] * SIF_RATIO}, what)

    def ensure(self, image: Record) -> Record:
        recipe = site_image.recipe(image) if image["site"] else None
        build = recipe or image["digest"]
        path = min(self.folder.glob(f"*_{build[7:19]}.sif"), default=None)
        new = not path
        if not path:
            self._require_room(image)
            path = self.folder / file_name(image, build, None)
        if new and not self.check:
            fileio.make_folder(self.folder)
            unfinished = self.folder / ".unfinished"
            try:
                with building.scratch(self.options["tmp"]) as scratch:
                    self._build(image, unfinished, Path(scratch))
                unfinished.chmod(0o644)
                path = self.folder / file_name(image, build, self._examine(unfinished))
                with open(unfinished, "rb") as stream:
                    os.fsync(stream.fileno())
                unfinished.rename(path)
            finally:
                unfinished.unlink(missing_ok=True)
        torch = re.search(r"_torch([0-9.]+)_py", path.name)
        return {"new": new, "path": str(path), "recipe": recipe, "torch": torch and torch[1]}


def convert(check: bool, hub: str, images: Record, registry: Record, sources: Record, scripts: dict[str, str], options: Record) -> Record:
    engine = Apptainer.discover(hub=hub, apptainer_program=options["program"])
    converter = Converter(check, engine, layout.root(hub) / "images", registry, sources, scripts, options)
    return building.build_each(check, layout.root(hub), images, converter.ensure)
