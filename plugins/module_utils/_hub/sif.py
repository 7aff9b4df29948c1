"""Converts images to SIF files in the hub, each once."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from .._engines.apptainer import Apptainer
from .._engines.base import Container, EngineOptions
from .._problems import Failure
from .._system import disks, fileio, process, transfer
from .._system.host import Host, platform_name
from .._system.numbers import dotted, version_of
from .._system.reference import parse_address, parse_reference, short_digest
from .._types import Endpoint
from .._vendors.base import new_spec
from .._vendors.known import VENDORS
from . import building, definition, layout, privileges, site_image
from .ownership import Claims
from .records import BuiltSif, Examined, ExistingSif, PackageSources, SifOptions, SifOrder, SifResults

# In units of the compressed layers. The temporary folder holds those, the unpacked image and its squashfs at once.
SIF_RATIO, TMP_RATIO = 1.1, 4.6
# What package managers need of root. Docker grants the same to a build.
BUILD_CAPABILITIES = "CAP_CHOWN,CAP_DAC_OVERRIDE,CAP_FOWNER,CAP_FSETID,CAP_KILL,CAP_SETGID,CAP_SETUID,CAP_SETFCAP,CAP_SYS_CHROOT"


def _is_confined_root(host: Host) -> bool:
    """Return whether we are root without all of root's capabilities, as on a builder that is itself a container.

    Apptainer would ask for every capability there, and be refused.
    """
    bounding_set = re.search(r"CapBnd:\s*(\w+)", host.read("/proc/self/status"))
    if os.geteuid() != 0 or not bounding_set:
        return False
    last_capability = int(host.read("/proc/sys/kernel/cap_last_cap") or 0)
    all_capabilities: int = 2 ** (last_capability + 1) - 1
    return int(bounding_set[1], 16) & all_capabilities != all_capabilities


def _architecture(order: SifOrder) -> str:
    return order["platform"].partition("/")[2]


def _version_words(found: Examined) -> list[str]:
    """Return words such as torch2.2.0, py3.10 and cuda12.3."""
    words = [f"torch{dotted(version_of(found['torch']))}", f"py{dotted(version_of(found['python'])[:2])}"]
    for vendor in VENDORS.values():
        if vendor.toolkit and vendor.toolkit.variable in found["env"]:
            version = version_of(found["env"][vendor.toolkit.variable])[:2]
            words.append(f"{vendor.toolkit.title.lower()}{dotted(version)}")
    return words


def file_name(order: SifOrder, build: str, found: Examined | None) -> str:
    """Return a name that tells users what a SIF file holds, and that ends in its build: its recipe or its digest.

    found is what the image says of itself, where it could be asked.
    """
    reference = parse_reference(order["name"])
    # The repository's last two parts, or one if they are the same, as in pytorch/pytorch.
    repository = "-".join(dict.fromkeys(reference.repository.split("/")[-2:]))
    words = ["site"] if order["site"] else []
    words += [repository[:60], (reference.tag or "")[:60]]
    if found:
        words += _version_words(found)
    words += [_architecture(order), short_digest(build)]
    return "_".join(word for word in words if word) + ".sif"


@dataclass(frozen=True)
class Converter:
    check: bool
    engine: Apptainer
    folder: Path
    registry: Endpoint
    sources: PackageSources
    scripts: dict[str, str]
    options: SifOptions

    def ensure(self, order: SifOrder, claims: Claims) -> BuiltSif:
        """Build a SIF file, unless the hub has it."""
        if order["name"].startswith("/"):
            return self._existing(Path(order["name"]), claims)
        recipe = site_image.recipe(order) if order["site"] else None
        build = recipe or order["digest"]
        existing = sorted(self.folder.glob(f"*_{short_digest(build)}.sif"))
        if existing:
            path = existing[0]
            if not claims.is_foreign(f"images/{path.name}"):
                claims.claim(f"images/{path.name}")
        else:
            tmp = building.choose_tmp(self.options["tmp"], self.folder, order["size"] * TMP_RATIO)
            self._require_place(order, tmp)
            path = self.folder / file_name(order, build, None) if self.check else self._create(order, build, tmp, claims)
        torch = re.search(r"_torch([0-9.]+)_py", path.name)
        return {"new": not existing, "path": str(path), "recipe": recipe, "torch": torch[1] if torch else None}

    def _existing(self, path: Path, claims: Claims) -> BuiltSif:
        """Describe somebody else's SIF file, which is used where it is. It is read again only if its size or time changes."""
        if not path.is_file():
            raise Failure("image_not_found", f"{path} is not a file", "Name a SIF file that the builder and all nodes see at this path.")
        status, name = path.stat(), f"existing/{fileio.fingerprint(str(path))[:12]}.json"
        stamp = [status.st_size, int(status.st_mtime)]
        known: ExistingSif | None = layout.read(claims.hub / name)
        is_new = not known or known["stamp"] != stamp
        if not known or is_new:
            found = None if self.check else self._examine(path)
            known = {"stamp": stamp, "digest": fileio.digest_of_file(path), "torch": dotted(version_of(found["torch"])) if found else None}
            claims.claim(name)
            fileio.write(claims.hub / name, layout.text(known), check=self.check)
        return {"new": is_new, "path": str(path), "recipe": known["digest"], "torch": known["torch"]}

    def _require_place(self, order: SifOrder, tmp: str) -> None:
        """Refuse a conversion that tmp or the hub cannot take. Apptainer refuses a noexec tmp even if nothing is to run there."""
        what = f"Converting {order['name']}"
        if disks.describe(Host(), tmp)["in_ram"] and not self.options["allow_ram"]:
            remedy = "Set pytorch_build_tmp to a folder on a disk, or pytorch_builder to a host that has one."
            raise Failure("store_in_ram", f"{what} would unpack it in {tmp}, which is in RAM", remedy)
        if disks.is_noexec(tmp):
            remedy = "Set pytorch_build_tmp to a folder on a disk that is not mounted noexec."
            raise Failure("bad_setting", f"{what} would unpack it in {tmp}, which is mounted noexec", remedy)
        building.require_room({tmp: order["size"] * TMP_RATIO, str(self.folder): order["size"] * SIF_RATIO}, what)

    def _create(self, order: SifOrder, build: str, tmp: str, claims: Claims) -> Path:
        """Build the file under a hidden name and then rename it, so that nobody finds it half written."""
        fileio.make_folder(self.folder)
        unfinished = self.folder / ".unfinished"
        try:
            with building.scratch(tmp) as scratch:
                self._build(order, unfinished, Path(scratch))
            unfinished.chmod(0o644)
            path = self.folder / file_name(order, build, self._examine(unfinished))
            with open(unfinished, "rb") as stream:
                os.fsync(stream.fileno())
            claims.claim(f"images/{path.name}")
            unfinished.rename(path)
        finally:
            unfinished.unlink(missing_ok=True)
        return path

    @property
    def _path_env(self) -> dict[str, str]:
        return self.engine.helpers({"PATH": process.search_path()})

    def _build(self, order: SifOrder, target: Path, scratch: Path) -> None:
        """Run apptainer build, straight from our registry or through a site image's definition."""
        flags, env = self._flags_and_env(scratch, from_registry=bool(order["reference"]))
        confined = _is_confined_root(Host())
        context = scratch / "context"
        context.mkdir()
        source = f"docker://{order['reference']}"
        if order["site"]:
            text, folders = site_image.write(context, order, self.sources, self.scripts)
            base = definition.local_base(text) if confined else None
            if base and (context / base).is_file():
                text = definition.rebased(text, self._unpack(context / base, scratch / "base"))
            source = str(scratch / "site.def")
            fileio.write(Path(source), text)
            flags += [f"--bind={folder}:{folder}:ro" for folder in folders]
        if order["platform"] != platform_name():
            flags.append(f"--arch={_architecture(order)}")
        if confined:
            prefix = self.engine.facts["prefix"]
            env[f"{prefix}_NO_PRIVS"] = "1"
            env[f"{prefix}_ADD_CAPS"] = BUILD_CAPABILITIES
        argv = self.engine.argv("build", "--force", *flags, *self.options["build_args"], str(target), source)
        building.require(process.run(argv, self.options["timeout"], env, cwd=context), f"Building {order['name']}")

    def _flags_and_env(self, scratch: Path, from_registry: bool) -> tuple[list[str], dict[str, str]]:
        """Return what keeps a build's files in scratch and, if it starts from our registry, lets it in there.

        Our registry's login must not go to another that a definition names.
        """
        address = parse_address(self.registry["address"], "The registry's address")
        prefix = self.engine.facts["prefix"]
        env = {**self._path_env, f"{prefix}_TMPDIR": str(scratch), f"{prefix}_CACHEDIR": str(scratch / "cache")}
        env.update(transfer.proxy_env(address.host, self.sources["proxy"], self.sources["no_proxy"]))
        if not from_registry:
            return [], env
        ca_cert = self.registry.get("ca_cert")
        if ca_cert:
            fileio.write(scratch / "trust/ca.crt", ca_cert)
            env["SSL_CERT_DIR"] = str(scratch / "trust")
        auth = self.registry.get("auth")
        if auth:
            login = scratch / "login"
            (login / "docker-config.json").symlink_to(transfer.write_auth_file(login, address.host, auth))
            # The first variable came with Apptainer 1.2 and SingularityCE 3.11.4. Earlier releases fall back on the second.
            env[f"{prefix}_CONFIGDIR"] = env["DOCKER_CONFIG"] = str(login)
        flags = ["--no-https"] if address.plain_http else []
        return flags, env

    def _unpack(self, image: Path, folder: Path) -> str:
        """Unpack a SIF file that a definition starts from, and return the folder.

        Apptainer would do this in a container of its own, for which it cannot be told to ask for fewer capabilities.
        """
        listed = process.run(self.engine.argv("sif", "list", str(image)), 60, self._path_env)
        listing = listed.require(f"Reading {image}", "build_failed")
        squashfs = re.search(r"\|\s*([0-9]+)-[0-9]+\s*\|FS \(Squashfs", listing)
        offset = squashfs[1] if squashfs else "0"
        argv = ["unsquashfs", "-no-progress", "-offset", offset, "-dest", str(folder), str(image)]
        building.require(process.run(argv, self.options["timeout"], self._path_env), f"Unpacking {image}")
        return str(folder)

    def _examine(self, path: Path) -> Examined | None:
        spec = new_spec("cpu")
        spec["engine_args"] = self.options["run_args"]
        container = Container(str(path), ["python3", "-c", self.scripts["examine.py"]])
        return building.examined(privileges.examine(str(path), self.engine.run_argv(spec, container), 600, self._path_env))


def convert(
    check: bool,
    hub: str,
    images: dict[str, SifOrder],
    registry: Endpoint,
    sources: PackageSources,
    scripts: dict[str, str],
    options: SifOptions,
) -> SifResults:
    """Make the hub hold these SIF files. scripts is name -> text, and must have examine.py and install.py."""
    engine = Apptainer.discover(EngineOptions(hub=hub, apptainer_program=options["program"]))
    converter = Converter(check, engine, layout.root(hub) / "images", registry, sources, scripts, options)
    built, problems = building.build_each(check, layout.root(hub), options["cluster"], images, converter.ensure)
    return {"changed": any(each["new"] for each in built.values()), "built": built, "problems": problems}
