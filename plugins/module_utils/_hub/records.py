"""The records of the hub: what the builder is asked for, what it answers, and what it stores."""

from __future__ import annotations

from typing import TypedDict

from .._types import Bind, DeployedImage, EngineFacts, LaunchSpec, Problem


class PackageSources(TypedDict):
    """Where conda and pip find packages."""

    channels: list[str]
    conda_program: str | None
    pip: dict[str, str]  # the variables that name pip's index and wheel folder
    proxy: str | None
    no_proxy: str | None


class SiteInputs(TypedDict, total=False):
    """All that goes into a site image besides its base: either text and files, or the rest. Its fingerprint is stored."""

    text: str  # of the definition
    files: dict[str, tuple[int, str]]  # name -> mode, and content in base64
    conda: list[str]
    pip: list[str]
    conda_torch: str | None
    cuda: str
    origins: tuple[list[str] | None, dict[str, str] | None]  # conda's channels and pip's variables


class SifOrder(TypedDict):
    """A SIF file that the hub must hold."""

    name: str  # a path for a file that exists already, and is only examined
    digest: str
    platform: str
    reference: str | None  # of its base in our registry; None for a definition that has none
    size: int  # of the base's compressed layers
    site: SiteInputs | None


class SifOptions(TypedDict):
    """How the builder converts images."""

    tmp: str
    timeout: int
    program: str | None  # Apptainer's, if the admin names one
    build_args: list[str]
    run_args: list[str]
    cluster: str  # whose the files are
    allow_ram: bool  # whether tmp may be in RAM


class BuiltSif(TypedDict):
    new: bool
    path: str
    recipe: str | None  # of a site image; the digest of an existing file
    torch: str | None


class ExistingSif(TypedDict):
    """existing/<fingerprint of its path>.json: what was read from somebody else's SIF file, while it had this size and time."""

    stamp: list[int]
    digest: str
    torch: str | None


class SifResults(TypedDict):
    """What the module _sif returns. Each order's key is in either built or problems."""

    changed: bool
    built: dict[str, BuiltSif]
    problems: dict[str, Problem]


class Examined(TypedDict):
    """What examine.py prints about the PyTorch of an image or an environment."""

    torch: str
    python: str
    env: dict[str, str]  # the variables by which an image would state what it is built for


class HubNode(TypedDict):
    """nodes/<kind>/<host>.json: a host's deployment. The file's image is null, since each release has its own."""

    vendor: str
    engine: EngineFacts
    spec: LaunchSpec
    binds: list[Bind]
    pip: dict[str, str]


class HostBuild(TypedDict):
    """Which of a release's builds one host gets."""

    build: str
    vendor: str


class SiteOptions(TypedDict):
    shm_size: str
    engine_args: list[str]


class ReleaseSite(TypedDict):
    """What a host that is not in the release needs to run one of its builds."""

    engine: EngineFacts
    binds: list[Bind]
    pip: dict[str, str]
    options: SiteOptions


class _ReleaseKeys(TypedDict):
    name: str
    serial: int
    kind: str  # apptainer, conda or pip
    version: str | None  # in pytorch_versions; None for the unnamed one
    introduced: list[str]
    hosts: dict[str, HostBuild]
    builds: dict[str, DeployedImage]
    site: ReleaseSite


class Release(_ReleaseKeys, total=False):
    """release.json: one state of a version, and the build that each host gets from it."""

    retired: bool  # The settings no longer name its version.


class _NameKeys(TypedDict):
    kinds: dict[str, str]  # each version's name, and each short one such as 2.13 -> apptainer, conda or pip
    serials: dict[str, int]  # kind -> that of its last release
    default: str | None  # the name that a plain "module load pytorch" gives
    module: str  # pytorch_module_name, as the module files have it now


class ModuleNames(_NameKeys, total=False):
    """names.json: what the hub remembers of its modules' names, even after a prune."""

    is_admins_choice: bool  # whether pytorch_default_version has named the default


class PackageUses(TypedDict):
    """Why the hub has the packages that bundles have brought. Each package is its path in the hub's list."""

    of_locks: dict[str, list[str]]  # an environment, or a bundle's lock -> its packages
    built_from: dict[str, list[str]]  # a bundle's lock -> the environments that have the same packages
    earlier: list[str]  # those that came before the hub kept bundles' locks


class HubContents(TypedDict):
    """What the module _hub_info returns."""

    root: str
    releases: list[Release]
    paths: list[str]
    owners: dict[str, list[str]]  # what Torchyard made -> the clusters that use it
    package_uses: PackageUses
    names: ModuleNames
    python: str
    privileged: bool
    schedulers: list[str]


class CommandSources(TypedDict):
    """Where the names of a release's commands come from."""

    programs: list[str]  # of its environments
    images: dict[str, str]  # build -> a SIF file, which the builder asks
    site: ReleaseSite  # how to run those
    script: str  # list_commands.py


class ImageCommands(TypedDict):
    """releases/<name>/commands.json: what the release's SIF files have answered."""

    builds: dict[str, list[str]]


class _HasPath(TypedDict):
    path: str


class HubFile(_HasPath, total=False):
    """Something to write in the hub. It has one of these keys."""

    text: str
    commands: CommandSources  # for a release's bin, which gets a link for each
