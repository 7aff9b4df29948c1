"""The settings that controller code uses, in groups. Each field is the variable of that name with pytorch_ before it.

A step reads only the groups that it needs, so one bad value does not stop the report that names it.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from ansible.parsing.dataloader import DataLoader

from ...module_utils._types import Bind, Endpoint, Upstream

# In pytorch_update: brings the nodes that are held back to the lock file's images, and resolves no tag.
HELD = "held"
# In a list of versions: the default, whatever its name.
DEFAULT = "default"


@dataclass(frozen=True)
class SiteImage:
    """pytorch_site_image: either a definition, or packages to add to the node's image."""

    definition: str | None = None  # a path on the controller
    base: str | None = None  # the registry image that the definition starts from, if it does
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()


class OmniaRegistry(TypedDict, total=False):
    """The entry of a module's upstreams for Omnia's own registry. Without an address, the module looks on its host."""

    omnia: bool
    host: str
    address: str
    ca_cert: str | None


@dataclass(frozen=True)
class OmniaFolder:
    """Omnia's input folder, and the loader that has the run's vault secrets."""

    path: Path
    loader: DataLoader


@dataclass(frozen=True)
class OmniaInput:
    """What pytorch_omnia_input holds."""

    images: dict[str, list[str]]  # vendor -> names
    vendors: list[str]  # those that Omnia is set to mirror
    registries: list[Upstream | OmniaRegistry]  # to look in before any upstream
    folder: OmniaFolder | None = None


@dataclass(frozen=True)
class SiteRegistry:
    """pytorch_registry."""

    endpoint: Endpoint
    push: bool


@dataclass(frozen=True)
class JobRequest:
    """pytorch_job: what the job scripts ask for."""

    partition: str
    queue: str
    account: str
    gpus: str  # empty follows the cluster
    gres: str
    cpus: str
    memory: str
    memory_resource: str
    time: str  # in one of Slurm's forms
    seconds: int  # the same; 0 for no limit
    parallel_environment: str
    slots: int  # for Grid Engine: cpus, if the site has set that
    slurm_lines: list[str]
    gridengine_lines: list[str]


@dataclass(frozen=True)
class PipSettings:
    """Where pip looks, in a build and when users add packages."""

    torch_index: str
    pip_index: str
    wheel_dir: str

    @property
    def pip_variables(self) -> dict[str, str]:
        """The environment that points pip at the site's index and wheel folder."""
        variables = {}
        if self.pip_index:
            variables["PIP_INDEX_URL"] = self.pip_index
        if self.wheel_dir:
            variables["PIP_FIND_LINKS"] = self.wheel_dir
        if self.wheel_dir and not self.pip_index and not self.torch_index:
            variables["PIP_NO_INDEX"] = "1"
        return variables


@dataclass(frozen=True)
class NodeSettings(PipSettings):
    """Those that may differ from node to node. None is a secret."""

    catalog: str
    images: dict[str, list[str]]
    vendor: str
    require_accelerator: bool
    ignore_checks: list[str]
    ignore_devices: list[str]
    detect_timeout: int
    launch_flags: str
    shm_size: str
    engine_args: list[str]
    apptainer_args: list[str]
    site_image: SiteImage | None
    binds: list[Bind]
    canary: bool
    replica: str
    verify_level: str
    burn_in: int
    verify_network: bool
    network_address: str
    network_port: int
    network_timeout: int
    slow_peer_shortfall: float
    slow_peer_deviations: float
    slow_history_shortfall: float
    slow_datasheet_fraction: float
    slow_is_error: bool
    metrics_dir: str
    drain: bool
    drain_limit: float
    node_label: str
    env_tool: str
    env_torch: str
    env_python: str
    env_packages: list[str]
    env_build: str
    conda_channels: list[str]


@dataclass(frozen=True)
class Folders:
    """Where the controller keeps its files."""

    state_dir: str
    report_dir: str


@dataclass(frozen=True)
class SourceSettings:
    """Where images come from and go to. These hold secrets, so they are never registered or saved."""

    registry: SiteRegistry | None
    upstreams: list[Upstream | OmniaRegistry]  # Omnia's user registries come first, and then its own
    proxy: str
    no_proxy: list[str]
    update: list[str]  # the vendors and versions whose tags are resolved again, and HELD
    retries: int


@dataclass(frozen=True)
class RegistrySettings:
    """Our own registry."""

    registry_address: str
    registry_port: int
    registry_push_port: int
    registry_storage: str
    registry_image: str
    registry_open_firewall: bool = False
    registry_anonymous: bool = False


@dataclass(frozen=True)
class MirrorSettings:
    """What to mirror or export when there are no nodes to judge by."""

    catalog: str
    images: dict[str, list[str]]
    mirror_vendors: list[str]
    mirror_platforms: list[str]
    mirror_gaudi_versions: list[str]


@dataclass(frozen=True)
class BundleSettings:
    bundle: str
    bundle_request: str
    bundle_registry_image: bool


@dataclass(frozen=True)
class TransferSettings:
    transfer_timeout: int
    progress_interval: int


@dataclass(frozen=True)
class HubSettings:
    """How the hub is built, and what it offers."""

    hub: str
    builder: str
    build_tmp: str
    apptainer_program: str
    apptainer_build_args: list[str]
    conda_program: str
    module_name: str
    module_default: str
    site_modules: list[str]
    site_notes: str
    schedulers: list[str]
    job: JobRequest
