"""The one reading of the pytorch_* variables. Tasks get it through the lookup _setting, and Python through Settings."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

from ansible.parsing.dataloader import DataLoader

from ...module_utils._problems import Failure
from ...module_utils._system.fileio import fingerprint
from ...module_utils._vendors.known import VENDORS
from . import versions
from .checks import bad, known_keys
from .groups import NodeSettings, OmniaInput
from .refinements import REFINEMENTS
from .registry_checks import omnia_input, omnia_proxy
from .specs import DEFAULTS, SPECS, typed
from .versions import VersionSettings

Group = TypeVar("Group")

# A run takes these from its first host, so a node cannot have its own. Each step checks those that it uses.
FOLDERS = ("state_dir", "report_dir")
SOURCES = ("registry", "upstreams", "proxy", "no_proxy", "update")
HUB = (
    "hub", "builder", "build_tmp", "apptainer_build_args", "conda_program", "conda_channels", "module_default", "schedulers", "job",
    "pip_index", "wheel_dir", "site_modules", "site_notes", "default_version", "module_name",
)  # fmt: skip
# They are the inputs of one use of a step role, and may hold templates that only that use can evaluate.
STEP_INPUTS = ("mirror_images", "pull_image", "pull_digest", "pull_registry", "verify_image")


def _differs(given: Any, default: Any) -> bool:
    """Tell whether a value needs checking. To Python, 0 equals False."""
    return given not in (None, "") and (given != default or type(given) is not type(default))


class Settings:
    """Reads each setting when it is first used. get_variable gives a variable's value, or None if it is not set.

    loader is the run's, whose vault secrets open Omnia's input.
    """

    def __init__(self, get_variable: Callable[[str], Any], loader: DataLoader | None = None) -> None:
        self._get_variable = get_variable
        self._loader = loader or DataLoader()
        self._refinements = REFINEMENTS.copy()
        self._refinements["omnia_input"] = functools.partial(omnia_input, loader=self._loader)
        self._values: dict[str, Any] = {}
        self._customised: set[str] = set()

    def value(self, name: str) -> Any:
        """Return pytorch_<name>, checked and in its final form, or raise bad_setting. An empty value means the default."""
        if name not in self._values:
            spec, given = SPECS[name], self._get_variable(f"pytorch_{name}")
            value = typed(name, spec, given) if _differs(given, spec["default"]) else copy.copy(DEFAULTS[name])
            if value != spec["default"]:
                self._customised.add(name)
            self._values[name] = self._refinements[name](name, value) if name in self._refinements else value
            self._add_omnia_input(name)
            self._check_names_of_versions(name)
            self._check_site_modules(name)
        return self._values[name]

    def _check_names_of_versions(self, name: str) -> None:
        """The versions to update or roll back may be other hosts', so the run checks those."""
        if name == "default_version" and self._values[name]:
            value = self._values.pop(name)  # so that a bad one stays unread
            versions.require_known(name, [value], self.value("versions"))
            self._values[name] = value

    def _check_site_modules(self, name: str) -> None:
        if name == "site_modules":
            value = self._values.pop(name)  # so that a bad one stays unread
            for module in value:
                if module.partition("/")[0] == self.value("module_name"):
                    raise bad(name, f"holds {module}, which has the name of our own module. pytorch_module_name gives ours another")
            self._values[name] = value

    def _add_omnia_input(self, name: str) -> None:
        if name not in ("catalog", "images", "upstreams", "mirror_vendors", "proxy", "no_proxy"):
            return
        own = self._values.pop(name)  # so that it stays unread if Omnia's files are bad
        omnia: OmniaInput = self.value("omnia_input")
        if name == "catalog":
            self._values[name] = "omnia" if own == "auto" and omnia.folder else own
        elif name == "images":
            self._values[name] = {**omnia.images, **own}
        elif name == "upstreams":
            self._values[name] = [*omnia.registries, *own]
        elif name == "proxy":
            self._values[name] = own or omnia_proxy(omnia.folder).url
        elif name == "no_proxy":
            uses_omnias = self.value("proxy") and "proxy" not in self._customised
            self._values[name] = [*own, *omnia_proxy(omnia.folder).bypass] if uses_omnias else own
        else:
            self._values[name] = own if name in self._customised else omnia.vendors or own

    def read(self, group: type[Group]) -> Group:
        """Fill one of the dataclasses in groups.py."""
        return group(**{name: self.value(name) for name in inspect.signature(group).parameters})

    def _version(self, differences: versions.Differences) -> VersionSettings:
        """Read one version. If it names its own image, the site's additions to another image do not apply."""
        own, vendors = dict(differences), None
        sif_files: dict[str, str] = {}
        if "images" in own or "catalog" in own:
            own.setdefault("site_image", {})
        if "catalog" in own:
            own.setdefault("images", {})
        if own.get("images"):
            own["images"], sif_files = versions.split_images("images", own["images"])
            known_keys("images", sif_files, VENDORS, "vendor")
        reader = Settings(lambda variable: own.get(variable.removeprefix("pytorch_"), self._get_variable(variable)), self._loader)
        node, engine = reader.read(NodeSettings), reader.value("engine") if "engine" in own else "auto"
        if own.get("images") or sif_files:
            vendors = [*typed("images", SPECS["images"], own["images"]), *sif_files]
            node = dataclasses.replace(node, images={**self.value("images"), **node.images})
        if sif_files and (engine not in ("auto", "apptainer") or node.site_image):
            raise bad("images", "names a SIF file, which is used as it is, with Apptainer. Leave out engine and site_image")
        if versions.is_environment(own):
            engine = node.env_tool
        elif sif_files:
            engine = "apptainer"
        return VersionSettings(node, None if engine == "auto" else engine, vendors, sif_files)

    def versions(self) -> dict[str, VersionSettings]:
        """Return the settings of each named version."""
        found = {}
        for name, differences in self.value("versions").items():
            try:
                found[name] = self._version(differences)
            except Failure as failure:
                message = re.sub("^pytorch_", f"pytorch_versions.{name}.", str(failure))
                raise Failure.of({**failure.problem, "message": message}) from failure
            versions.require_fitting_name(f"versions.{name}", name, found[name].engine)
        return found

    def check_all(self) -> None:
        """Raise bad_setting for the first value that cannot be used."""
        for name in SPECS:
            if name not in STEP_INPUTS:
                self.value(name)
        if self.value("registry_port") == self.value("registry_push_port"):
            raise bad("registry_port", "and pytorch_registry_push_port must differ")

    def run_wide_fingerprints(self) -> dict[str, str]:
        """Return a fingerprint of each run-wide setting that is not at its default, by which hosts can be compared.

        Credentials are left out, since a fingerprint is printed with -v and a password could be guessed from it.
        """
        fingerprints = {}
        for name in (*FOLDERS, *SOURCES, *HUB):
            text = re.sub(r"'auth': '[^']*'|://[^@/]*@", "", repr(self.value(name)))
            if name in self._customised:
                fingerprints[name] = fingerprint(text)[:12]
        return fingerprints


def as_data(value: Any) -> Any:
    """Return a setting, or a group of them, as the plain data that a task can pass on."""
    return dataclasses.asdict(value) if dataclasses.is_dataclass(value) and not isinstance(value, type) else value
