"""What an engine provides. The defaults are what the Docker-like command lines have in common."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from .._problems import Failure
from .._system import own_registry, process, transfer
from .._system.diagnosis import diagnose
from .._system.numbers import dotted, version_of
from .._system.reference import Address, parse_reference
from .._system.signatures import Signature
from .._types import EngineFacts, GpuRequest, LaunchSpec, OciRuntime, Problem
from .daemon_proxy import DaemonProxy
from .hosts_toml import CA_NAME
from .records import Container, EngineOptions, Mount, StoredImage, chain_ids

TIMEOUT = 120
LOGIN_NAME = "config.json"  # so that DOCKER_CONFIG can name its folder
# In pytorch_engine_args, this keeps the host's folders out, as it does in Apptainer's. The engine does not get it.
CONTAIN = "--contain"
WITHOUT_SELINUX = "--security-opt=label=disable"  # It would deny the devices and the user's folders, or need them relabelled.
WITHOUT_LOG = "--log-driver=none"  # The engine would keep a copy of the output, in the journal or wherever the site sends its logs.
ONLY_ROOT = "Only root may use this engine. Allow become on this host."
E = TypeVar("E", bound="Engine")


def mount_flag(mount: Mount) -> str:
    """Return a flag that can mount this folder: --volume cannot take a colon, nor --mount a comma or a quote."""
    source, target, read_only, follows_host = mount
    if ":" not in source + target:
        options = ",".join(["ro"] * read_only + ["rslave"] * follows_host)
        return f"--volume={source}:{target}{f':{options}' if options else ''}"
    if not set(',"') & set(source + target):
        options = ",readonly" * read_only + ",bind-propagation=rslave" * follows_host
        return f"--mount=type=bind,source={source},target={target}{options}"
    message = f"No engine can mount {source!r}: its name has a colon and a comma or quote"
    raise Failure("bad_setting", message, "Rename the folder.")


def values_of(flags: Sequence[str], long_name: str, short_name: str | None = None) -> list[str]:
    """Return the values that a command line gives to one flag, as "--bind X", "--bind=X", "-B X" or "-BX"."""
    values = []
    for word, following in zip(flags, [*flags[1:], ""]):
        if word in (long_name, short_name):
            values.append(following)
        elif word.startswith(f"{long_name}="):
            values.append(word.partition("=")[2])
        elif short_name and word.startswith(short_name):
            values.append(word.removeprefix(short_name).removeprefix("="))
    return values


def targets_in(volumes: list[str], flags: Sequence[str]) -> list[str]:
    """Return the targets of volumes that are written SOURCE[:TARGET][:OPTIONS], and those of each --mount among the flags."""
    targets = []
    for volume in volumes:
        source, *rest = volume.split(":")
        targets.append(rest[0] if rest and rest[0].startswith("/") else source)
    for text in values_of(flags, "--mount"):
        targets += re.findall(r"(?:^|,)(?:target|destination|dst)=([^,]+)", text)
    return [os.path.normpath(target) for target in targets if target.startswith("/")]


def device_files(spec: LaunchSpec) -> list[str]:
    """Return the device files to pass: those that all units share, and then each unit's own."""
    return spec["devices"] + [path for unit in spec["units"] for path in unit["files"]] + spec.get("rdma", [])


class Engine:
    """Something that stores and runs images.

    Its facts describe it wholly, so that another module or the launcher can make it again without asking it.
    """

    name = ""
    service = ""  # the systemd unit that it needs, if any
    oldest: tuple[int, ...] = ()  # the oldest version that we support
    containing_flags = frozenset([CONTAIN])  # by which a site keeps the host's folders out
    mounts_folders = True
    entrypoint_query: tuple[str, ...] = ("--format={{json .Config.Entrypoint}}",)  # for its "image inspect"
    uses_hub = False  # whether it runs images straight from the shared folder, as the calling user
    tried_by_auto = True  # whether pytorch_engine=auto looks for it
    unpacks_with_pigz = False
    drops_last_output = False  # whether its client discards what it has not yet passed on when the container ends
    users_socket: str | None = None  # whoever may write to it can use the engine without root
    programs: tuple[str, ...] = ()  # whose output is diagnosed as that of an engine and a registry's client
    signatures: tuple[Signature, ...] = ()  # They count for those programs, and for a container's output.

    def __init__(self, facts: EngineFacts) -> None:
        self.facts = facts

    # Finding it

    @classmethod
    def locate(cls, options: EngineOptions) -> str | None:
        """Return the path of its program, or None if it is not installed."""
        return process.which(cls.name)

    @classmethod
    def discover(cls: type[E], options: EngineOptions) -> E:
        """Return this host's engine of this kind, or raise why it cannot be used."""
        path = cls.locate(options)
        if not path:
            raise Failure("engine_missing", f"{cls.name} is not installed")
        engine = cls({"name": cls.name, "path": path, "version": "", "store": "", "gpu_method": ""})
        engine.examine(options)
        version = version_of(engine.facts["version"])
        if version and version < cls.oldest:
            raise Failure("engine_too_old", f"{cls.name} {engine.facts['version']} is older than {dotted(cls.oldest)}")
        return engine

    def examine(self, options: EngineOptions) -> None:
        """Fill in version, store, gpu_method and whatever other facts this engine needs."""
        raise NotImplementedError

    def may_run(self) -> bool:
        """Return whether the calling user can reach the engine that holds the images."""
        raise NotImplementedError

    # Calling it

    def argv(self, *words: str) -> list[str]:
        """Return the whole command line for one of its commands."""
        return [self.facts["path"], *words]

    def call(self, *words: str) -> process.Outcome:
        """Run one of its quick commands."""
        return process.run(self.argv(*words), TIMEOUT)

    def ask(self, *words: str) -> str:
        """Return the answer to a question that only a running engine can answer, or raise engine_stopped or store_unsupported."""
        outcome = process.run(self.argv(*words), 30)
        if outcome.ok:
            return outcome.stdout.strip()
        doing, see_why = f"{self.name} is installed but does not work", f"Run '{self.name} info' as root to see why."
        if outcome.rc is None:
            raise Failure("engine_stopped", f"{doing}: no answer within 30 s", see_why)
        cause = diagnose(doing, outcome.stderr, "step_failed", self.name)
        if cause["code"] == "store_unsupported":
            raise Failure.of(cause)
        if cause["code"] == "step_failed":
            raise Failure("engine_stopped", cause["message"], see_why)
        if cause["code"] == "engine_stopped" and self.service:
            raise Failure("engine_stopped", cause["message"], f"Start it: systemctl start {self.service}")
        raise Failure("engine_stopped", cause["message"], cause["remedy"])

    # Images

    def trust_folder(self, registry: Address) -> str:
        """Return the folder in which the engine looks for this one registry's certificates."""
        raise NotImplementedError

    def trust_files(self, registry: Address, ca_cert: str | None, auth: str | None = None) -> dict[str, str]:
        """Return path -> text of the files with which the engine reaches this one registry. Only our own registry's login is kept."""
        if not ca_cert or self.uses_hub:
            return {}
        folder = self.trust_folder(registry)
        files = {f"{folder}/{CA_NAME}": ca_cert}
        if auth and own_registry.is_its_ca(ca_cert):
            files[f"{folder}/{LOGIN_NAME}"] = transfer.auth_text(registry.host, auth)
        return files

    def image_id(self, name: str) -> str | None:
        """Return an id that all names of one image share, or None if the engine lacks that name."""
        outcome = self.call("image", "inspect", "--format={{.Id}}", name)
        if outcome.rc and any(words in outcome.stderr.lower() for words in ("no such image", "image not known")):
            return None
        return outcome.require(f"Looking for {name}", "engine_failed").strip()

    def has_name(self, reference: str) -> bool:
        """Tell whether an image has exactly this repository@digest as a name. podman would find it by the digest alone."""
        if not self.image_id(reference):
            return False
        names = self.call("image", "inspect", "--format={{range .RepoDigests}}{{println .}}{{end}}", reference)
        return reference in names.require(f"Looking for {reference}", "engine_failed").split()

    def pull_flags(self, registry: Address, scratch: Path) -> list[str]:
        """Return what a pull from this registry needs beyond the trust files. scratch is a folder that lasts for the pull."""
        return []

    def daemon_proxy(self) -> DaemonProxy | None:
        """Return the proxy settings of the daemon that downloads for it. None if it downloads by itself."""
        return None

    def pull(self, reference: str, registry: Address, auth: str | None, timeout: float) -> None:
        """Pull an image. auth is user:password in base64, and reaches the engine through a temporary file."""
        with tempfile.TemporaryDirectory() as folder:
            env = transfer.proxy_env(registry.host)
            if auth:
                env["DOCKER_CONFIG"] = folder
                env["REGISTRY_AUTH_FILE"] = str(transfer.write_auth_file(Path(folder), registry.host, auth))
            argv = self.argv("pull", "--quiet", *self.pull_flags(registry, Path(folder)), reference)
            process.run(argv, timeout, env).require(f"Pulling {reference}", "engine_failed")

    def load(self, archive: Path) -> process.Outcome:
        """Take in an archive that we have written, in a temporary folder."""
        return self.call("load", "--input", str(archive))

    def tag(self, reference: str, name: str) -> None:
        self.call("tag", reference, name).require(f"Naming the image {name}", "engine_failed")

    @property
    def serves_pods(self) -> bool:
        """Whether kubelet sees its images, and so collects those that are unused."""
        return False

    def protect(self, name: str) -> list[Problem]:
        """Keep kubelet from collecting an image. Returns warnings."""
        return []

    def remove_image(self, name: str) -> None:
        self.call("rmi", name).require(f"Removing {name}", "engine_failed")

    def goes_with(self, reference: str, name: str) -> bool:
        """Tell whether removing a name would take this repository@digest with it."""
        return False

    def remove_leftovers(self, digest: str) -> None:
        """Remove what the engine itself has added to an image, once all other names of that image are gone."""

    def _inspect_all(self, kind: str) -> list[Any]:
        """Return what the engine tells of each image, or of each container."""
        doing = f"Listing the {kind}s"
        ids = sorted(set(self.call(kind, "ls", "--all", "--quiet", "--no-trunc").require(doing, "engine_failed").split()))
        return list(json.loads(self.call(kind, "inspect", *ids).require(doing, "engine_failed"))) if ids else []

    def true_names(self, tags: list[str], digests: list[str]) -> list[str]:
        """Return an image's names, without those that "image inspect" only derives from the others."""
        return tags + digests

    def stored_images(self) -> list[StoredImage]:
        images = []
        for image in self._inspect_all("image"):
            names = self.true_names(image.get("RepoTags") or [], image.get("RepoDigests") or [])
            in_full = frozenset(str(parse_reference(name)) for name in names if "<none>" not in name)
            images.append(StoredImage(image["Id"], in_full, chain_ids(image["RootFS"].get("Layers") or [])))
        return images

    def discard(self, image: StoredImage) -> None:
        """Remove an image under all its names, and its layers unless something else has them. It never ends a container."""
        for name in sorted(image.names, key=lambda name: "@" in name):
            if self.image_id(name):  # Docker drops the digest along with the last tag.
                self.remove_image(name)

    def still_has(self, layers: frozenset[str]) -> bool:
        """Tell whether any of these layers is unpacked, though its images are gone. False if the engine cannot tell."""
        return False

    # Containers

    def containers(self, images: list[StoredImage]) -> dict[str, frozenset[str]]:
        """Return short id -> layers, for every container, running or not."""
        layers = {image.id: image.layers for image in images}
        return {container["Id"][:12]: layers.get(container["Image"], frozenset()) for container in self._inspect_all("container")}

    def remove_container(self, name: str) -> None:
        """Remove a container, running or not. It is no error if there is none."""
        self.call("rm", "--force", "--volumes", name)

    def adapt(self, spec: LaunchSpec) -> LaunchSpec:
        """Return a vendor's launch spec with what this engine needs besides."""
        return spec

    def run_flags(self) -> list[str]:
        """Return the flags of its own that every container needs."""
        return []

    def entrypoint_of(self, image: str) -> list[str]:
        """Return the words that an image puts before every command."""
        outcome = self.call("image", "inspect", *self.entrypoint_query, image)
        words: list[str] | None = json.loads(outcome.stdout.partition("\n")[0] or "null")
        return words or []

    def mounted_by_site(self, spec: LaunchSpec, environ: Mapping[str, str]) -> list[str]:
        """Return where the site's own flags mount something."""
        flags = spec.get("engine_args", [])
        return targets_in(values_of(flags, "--volume", "-v") + values_of(flags, "--tmpfs"), flags)

    def place(self, source: str, target: str) -> str:
        """Return where a folder that is mounted at target appears to the command."""
        return target

    def run_env(self, container: Container, environ: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that run_argv's command needs beyond environ."""
        return {}

    def runtime_flag(self, runtime: OciRuntime) -> str:
        return f"--runtime={runtime['path']}"

    def gpu_flags(self, gpus: GpuRequest, ids: list[str]) -> list[str]:
        """Return the flags that make the engine inject these NVIDIA devices."""
        if gpus["method"] == "cdi":
            names = ["all"] if gpus["all"] else ids
            return [f"--device={gpus['kind']}={name}" for name in names]
        if gpus["all"]:
            return ["--gpus=all"]
        return [f'--gpus="device={",".join(ids)}"']  # The value is itself CSV, and so needs the quotes.

    def spec_flags(self, spec: LaunchSpec) -> list[str]:
        """Translate a launch spec into this engine's flags."""
        ids = [unit["id"] for unit in spec["units"] if unit["id"]]
        env = dict(spec["env"])
        flags = []
        if spec["gpus"]:
            flags += self.gpu_flags(spec["gpus"], ids)
        if spec["runtime"]:
            flags.append(self.runtime_flag(spec["runtime"]))
            env[spec["runtime"]["variable"]] = ",".join(ids)
        flags += [f"--device={path}" for path in device_files(spec)]
        flags += [f"--group-add={gid}" for gid in spec["groups"]]
        flags += [f"--cap-add={name}" for name in spec["capabilities"]]
        flags += [f"--security-opt={option}" for option in spec["security_options"]]
        if spec.get("memlock"):
            flags.append("--ulimit=memlock=-1:-1")
        flags.append("--privileged" if spec["privileged"] else "--security-opt=no-new-privileges")
        if spec["host_ipc"]:
            flags.append("--ipc=host")
        elif spec.get("shm_size"):
            flags.append(f"--shm-size={spec['shm_size']}")
        flags += [f"--env={name}={value}" for name, value in sorted(env.items())]
        return flags + [flag for flag in spec.get("engine_args", []) if flag != CONTAIN]

    def _sealing_flags(self, spec: LaunchSpec, container: Container) -> list[str]:
        """Make the image read-only. A volume without a source is a copy of that folder of the image, which goes with the container."""
        flags = ["--read-only", *(f"--volume={folder}" for folder in container.writable)]
        if "/tmp" not in (*(mount.target for mount in container.mounts), *self.mounted_by_site(spec, {})):
            flags.append("--tmpfs=/tmp:exec,mode=1777")
        if spec["privileged"]:  # A setuid program of the image would make the user the host's root.
            flags.append("--security-opt=no-new-privileges")
        return flags

    def run_argv(self, spec: LaunchSpec, container: Container) -> list[str]:
        """Return the command line that runs a container.

        It never uses the engine's bridge, which needs CNI plugins and whose subnet may be the cluster's.
        """
        network = "host" if container.host_network or spec["host_network"] else "none"
        flags = ["--rm", "--pull=never", f"--network={network}", *self.run_flags()]
        if container.sealed:
            flags += self._sealing_flags(spec, container)
        if container.stdin:
            flags.append("--interactive")
        if container.terminal:
            flags.append("--tty")
        optional = {
            "--name": container.name,
            "--workdir": container.workdir,
            "--user": container.user,
            "--entrypoint": container.entrypoint,
        }
        flags += [f"{flag}={value}" for flag, value in optional.items() if value]
        flags += self.spec_flags(spec)
        flags += [mount_flag(mount) for mount in container.mounts]
        for name, value in container.env.items():
            flags.append(f"--env={name}" if value is None else f"--env={name}={value}")
        return self.argv("run", *flags, container.image, *container.command)
