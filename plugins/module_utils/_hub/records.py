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

    name: str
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
    recipe: str | None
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


class _RecipeKeys(TypedDict):
    name: str
    digest: str
    folder: str
    size: float
    tool: str  # conda or pip
    vendor: str
    platform: str
    specs: list[str]


class EnvironmentRecipe(_RecipeKeys, total=False):
    """A conda environment or a venv that the hub must hold."""

    cuda: str  # conda
    python: str  # pip
    attempts: list[list[str]]  # pip: the arguments that ask for torch, one list for each build to try
    torch: str  # pip: the version
    pypi_misfit: Problem  # pip: why the nodes cannot run PyPI's build, which the last attempt would download


class EnvironmentOptions(TypedDict):
    """How the builder makes environments."""

    cluster: str  # whose they are
    tmp: str
    timeout: int


class EnvironmentRecord(Examined):
    """torchyard.json in an environment's folder."""

    solved: str
    programs: list[str]


class BuiltEnvironment(TypedDict):
    new: bool
    path: str
    solved: str  # the version and build of PyTorch that were chosen
    torch: str | None  # None in check mode
    env: dict[str, str] | None  # None in check mode
    programs: list[str]


class EnvironmentResults(TypedDict):
    """What the module _environment returns. Each recipe's key is in either built or problems."""

    changed: bool
    built: dict[str, BuiltEnvironment]
    problems: dict[str, Problem]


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


class Release(TypedDict):
    """release.json: one version of the module, and the build that each host gets from it."""

    name: str
    serial: int
    kind: str  # apptainer, conda or pip
    version: str | None  # its name; None for the version that a site has when it names none
    introduced: list[str]
    hosts: dict[str, HostBuild]
    builds: dict[str, DeployedImage]
    site: ReleaseSite


class HubContents(TypedDict):
    """What the module _hub_info returns."""

    root: str
    releases: list[Release]
    paths: list[str]
    owners: dict[str, list[str]]  # what Torchyard made -> the clusters that use it
    default: str  # the text of the module's .version file
    python: str
    privileged: bool
    schedulers: list[str]


class _HasPath(TypedDict):
    path: str


class HubFile(_HasPath, total=False):
    """A file to write in the hub. It has either text or the target of a link."""

    text: str
    link: str
