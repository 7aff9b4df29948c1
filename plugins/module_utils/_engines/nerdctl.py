"""containerd, through nerdctl."""

from __future__ import annotations

import json
import os
import re
import shutil
from pathlib import Path

from .._problems import Failure, problem
from .._system import kubelet, process, transfer
from .._system.host import Host
from .._system.numbers import dotted, version_of
from .._system.reference import DIGEST, Address
from .._system.signatures import Signature
from .._types import Problem
from . import containerd, hosts_toml
from .base import LOGIN_NAME, ONLY_ROOT, TIMEOUT, WITHOUT_SELINUX, Engine
from .daemon_proxy import DaemonProxy
from .hosts_toml import STRING
from .records import EngineOptions, StoredImage, chain_ids

PODS_NAMESPACE = "k8s.io"
TAG_TIMEOUT = 7200  # as for a pull, since it may be one


def parse_config(text: str) -> dict[str, list[str]]:
    """Return the strings of each top-level key in nerdctl.toml. Python before 3.11 has no TOML parser."""
    array = rf"\[(?:{STRING}|[\s,])*\]"
    pairs = re.findall(rf"^[ \t]*(\w+)[ \t]*=[ \t]*({STRING}|{array})", hosts_toml.without_comments(text), re.MULTILINE)
    return {key: [item[1:-1] for item in re.findall(STRING, value)] for key, value in pairs}


def _usual_socket(for_pods: bool) -> str:
    """Return the socket to use where nothing names one. Beside k3s or RKE2, the host may run a second containerd for Docker."""
    has_rancher = kubelet.rancher_unit(Host()) or os.path.exists(kubelet.RANCHER_SOCKET)
    if has_rancher and (for_pods or not os.path.exists(containerd.USUAL_SOCKET)):
        return kubelet.RANCHER_SOCKET
    return containerd.USUAL_SOCKET


class Nerdctl(Engine):
    name = "nerdctl"
    service = "containerd"
    oldest = (1, 7)
    unpacks_with_pigz = True
    drops_last_output = True
    entrypoint_query = ("--mode=native", "--format={{json .ImageConfig.Config.Entrypoint}}")  # In its other mode, 2.0 finds no digest.
    programs = ("nerdctl", "ctr")
    signatures = (
        Signature(r"containerd\.sock.*permission denied|rootless containerd not running", "engine_failed", ONLY_ROOT),
        Signature(r"cannot access containerd socket|containerd\.sock.*(refused|no such file)", "engine_stopped"),
    )

    def examine(self, options: EngineOptions) -> None:
        config = parse_config(Host().read(os.environ.get("NERDCTL_TOML", "/etc/nerdctl/nerdctl.toml")))

        def own_setting(key: str, default: str) -> str:
            """Return what nerdctl would use by itself: its variable, or else the first value in its file."""
            in_file = config.get(key) or [default]
            return os.environ.get(f"CONTAINERD_{key.upper()}") or in_file[0]

        address = options.address or own_setting("address", _usual_socket(options.for_pods))
        self.facts["namespace"] = options.namespace or own_setting("namespace", PODS_NAMESPACE if options.for_pods else "default")
        self.facts["address"] = address.removeprefix("unix://")
        self.facts["hosts_dir"] = own_setting("hosts_dir", "/etc/containerd/certs.d")
        self.facts["cdi_folders"] = config.get("cdi_spec_dirs")
        if self.facts["address"] == kubelet.RANCHER_SOCKET:
            self.service = kubelet.rancher_unit(Host()) or ""

        version = version_of(self.ask("version", "--format={{.Client.Version}}"))
        self.facts["version"] = dotted(version) or "(unknown version)"
        self.facts["store"] = containerd.root_folder(self.facts["address"])
        self.facts["gpu_method"] = "cdi" if version >= (2, 3) else "hook"
        self.facts["gpu_hook"] = "nvidia-container-cli"
        folder = "" if process.which("containerd") else containerd.program_folder(self.facts["address"])
        if folder:
            self.facts["containerd_folder"] = folder

    def argv(self, *words: str) -> list[str]:
        return super().argv(f"--address={self.facts['address']}", f"--namespace={self.facts['namespace']}", *words)

    def run_flags(self) -> list[str]:
        """Before 2.3 it labels no container, and warns of that flag. Its copy of the output is root's, and goes with the container."""
        return [WITHOUT_SELINUX] if version_of(self.facts["version"]) >= (2, 3) else []

    def may_run(self) -> bool:
        return os.geteuid() == 0

    def trust_folder(self, registry: Address) -> str:
        return f"{self.facts['hosts_dir']}/{registry.host}"

    def trust_files(self, registry: Address, ca_cert: str | None, auth: str | None = None) -> dict[str, str]:
        """The login is in hosts.toml too, where containerd finds it when it pulls for kubelet."""
        files, folder = super().trust_files(registry, ca_cert, auth), Path(self.trust_folder(registry))
        if not ca_cert and not registry.plain_http:
            return files
        url = f"{'http' if registry.plain_http else 'https'}://{registry.host}"
        is_login_kept = any(path.endswith(LOGIN_NAME) for path in files)
        own = hosts_toml.HostsFile(url, [str(folder / hosts_toml.CA_NAME)] if ca_cert else [], auth if is_login_kept else None)
        return {**files, str(folder / hosts_toml.NAME): own.text()}

    def daemon_proxy(self) -> DaemonProxy | None:
        """From 2.3 on, nerdctl leaves the download to containerd, if that is 2.0 or later."""
        if version_of(self.facts["version"]) < (2, 3):
            return None
        if version_of(self.call("version", "--format={{(index .Server.Components 0).Version}}").stdout) < (2,):
            return None
        return DaemonProxy.from_environment(self.service or "containerd", containerd.environment(self.facts["address"]))

    def _digests(self, name_or_digest: str) -> dict[str, str]:
        """Return name -> digest for the images that nerdctl finds.

        Only the printed names can be trusted: 2.0 exits 1 for images that it has, and 2.3 exits 0 for those it lacks.
        """
        name_and_digest = "--format={{.Image.Name}} {{.Image.Target.Digest}}"
        outcome = self.call("image", "inspect", "--mode=native", name_and_digest, name_or_digest)
        if "no such image" not in outcome.stderr:
            outcome.require(f"Looking for {name_or_digest}", "engine_failed")
        return {name: digest for name, _space, digest in (line.partition(" ") for line in outcome.stdout.splitlines())}

    def image_id(self, name: str) -> str | None:
        return self._digests(name).get(name)

    def has_name(self, reference: str) -> bool:
        return self.image_id(reference) is not None

    def _ctr(self, *words: str) -> process.Outcome | None:
        """Run containerd's own client. Returns None if it is neither on PATH nor beside the daemon or nerdctl."""
        beside = [containerd.program_folder(self.facts["address"]), os.path.dirname(self.facts["path"])]
        program = shutil.which("ctr", path=process.search_path(*filter(None, beside)))
        if not program:
            return None
        return process.run([program, "--address", self.facts["address"], "--namespace", self.facts["namespace"], *words], TIMEOUT)

    def tag(self, reference: str, name: str) -> None:
        """Name an image, with ctr where nerdctl would first download the compressed layers that the store lacks.

        nerdctl does so from 2.0 on, and from 2.3 on fails without them. kubelet may have discarded them, and a switch
        or a rollback must need neither the registry nor its login.
        """
        by_ctr = self._ctr("images", "tag", "--force", reference, name) if version_of(self.facts["version"]) >= (2,) else None
        env = transfer.proxy_env(reference.partition("/")[0])
        outcome = by_ctr or process.run(self.argv("tag", reference, name), TAG_TIMEOUT, env)
        outcome.require(f"Naming the image {name}", "engine_failed")

    @property
    def serves_pods(self) -> bool:
        return self.facts["namespace"] == PODS_NAMESPACE

    def protect(self, name: str) -> list[Problem]:
        """Give the image the label that makes kubelet treat it as pinned."""
        if not self.serves_pods:
            return []
        outcome = self._ctr("images", "label", name, "io.cri-containerd.pinned=pinned")
        if outcome and outcome.ok:
            return []
        return [problem("image_unprotected", f"Could not pin the image in {PODS_NAMESPACE} with ctr: {process.why_no_answer(outcome)}")]

    def remove_leftovers(self, digest: str) -> None:
        """containerd names each image in kubelet's namespace after its config's digest too, which keeps all its layers."""
        if not self.serves_pods:
            return
        names = [name for name, target in self._digests(digest).items() if target == digest]
        if all(re.fullmatch(DIGEST, name) for name in names):
            for name in names:
                self.remove_image(name)

    def _ctr_rows(self, *words: str) -> list[list[str]]:
        """Return the words of each line that ctr prints under its heading."""
        outcome = self._ctr(*words)
        if not outcome:
            raise Failure("engine_failed", "Pulling an image again needs ctr, which was not found", "Install it. It comes with containerd.")
        return [line.split() for line in outcome.require(f"Running ctr {' '.join(words)}", "engine_failed").splitlines()[1:]]

    def _names_by_digest(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name, _media_type, digest, *_rest in self._ctr_rows("images", "list"):
            names.setdefault(digest, []).append(name)
        return names

    def stored_images(self) -> list[StoredImage]:
        """The names that containerd makes of a config's digest are nobody's, and are left out."""
        images = []
        for digest, names in self._names_by_digest().items():
            outcome = self.call("image", "inspect", "--mode=native", "--format={{json .ImageConfig.RootFS.DiffIDs}}", digest)
            diff_ids = json.loads(outcome.stdout.partition("\n")[0] or "null") or []
            images.append(StoredImage(digest, frozenset(name for name in names if not re.fullmatch(DIGEST, name)), chain_ids(diff_ids)))
        return images

    def discard(self, image: StoredImage) -> None:
        """nerdctl would refuse a name from which a container was once started, even if that name has moved to another image since."""
        own = [name for name in self._names_by_digest().get(image.id, []) if re.fullmatch(DIGEST, name)]
        for name in (*own, *sorted(image.names, key=lambda name: "@" in name)):
            self._ctr_rows("images", "remove", "--sync", name)

    def _snapshots(self) -> dict[str, tuple[str | None, str]]:
        """Return key -> (parent, kind), of the snapshotter that nerdctl uses."""
        snapshotter = self.ask("info", "--format={{.Driver}}")
        rows = self._ctr_rows("snapshots", f"--snapshotter={snapshotter}", "list")
        return {row[0]: (row[1] if len(row) > 2 else None, row[-1]) for row in rows}

    def still_has(self, layers: frozenset[str]) -> bool:
        return bool(layers & self._snapshots().keys())

    def containers(self, images: list[StoredImage]) -> dict[str, frozenset[str]]:
        """A container names its image only by a name, which may have moved since. Its snapshot has its id, and tells the layers."""
        snapshots, found = self._snapshots(), {}
        for key, (parent, kind) in snapshots.items():
            layers, below = set(), parent
            while below and kind != "Committed":
                layers.add(below)
                below = snapshots[below][0]
            if layers:
                found[key[:12]] = frozenset(layers)
        return found
