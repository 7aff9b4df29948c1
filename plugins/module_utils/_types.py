"""The records that pass between modules, the controller and stored files. docs/reference/formats.md describes the stored ones.

Nodes may have Python 3.9, which lacks NotRequired. So a record with optional keys is two classes: the keys that are always
there, and a subclass with total=False.
"""

from __future__ import annotations

from typing import Any, TypedDict, Union


class Problem(TypedDict):
    """Something that is wrong, and what to do about it. _problem_table.py lists the codes."""

    code: str
    severity: str
    category: str  # what is to blame: hardware, image or setup
    message: str
    remedy: str
    device: str | None  # the one that it is about, such as cuda:0, cpu or the port mlx5_0:1
    pci_address: str | None  # of that device's card. A problem of a whole card has only this.


# Hardware

# What a card says of its health: a counter, a measurement or a state, by the names in its vendor's rules.
Signals = dict[str, Union[int, str]]


class _PartitionKeys(TypedDict):
    profile: str | None
    uuid: str | None
    index: int
    memory_mib: int | None


class Partition(_PartitionKeys, total=False):
    """A MIG instance or an AMD compute partition. The optional keys are AMD's."""

    gpu_id: str | None
    arch: str | None
    render_node: str


class _CardKeys(TypedDict):
    vendor: str
    pci_address: str
    pci_id: str
    pci_class: str
    driver: str | None
    model: str
    arch: str | None
    uuid: str | None
    memory_mib: int | None
    usable: bool
    virtual: bool
    partitions: list[Partition]


class Card(_CardKeys, total=False):
    """One physical accelerator. An optional key is there if the vendor's driver has told it."""

    serial: str
    part_number: str
    firmware: str
    signals: Signals
    log: list[str]  # the last lines in which the kernel reported a fault of it
    health_read: bool  # whether the rules of health have seen its signals
    off_bus: bool  # NVIDIA: the driver offers it, but the node shows no PCI function for it
    minor: int | None  # NVIDIA
    brand: str | None  # NVIDIA
    cuda_version: str | None  # NVIDIA
    index: int | None  # AMD and Gaudi
    gpu_id: str | None  # AMD
    render_node: str  # AMD
    integrated: bool  # AMD
    mec_firmware: int  # AMD
    module_id: int | None  # Gaudi
    files: list[str]  # Gaudi


class Port(TypedDict):
    """A port of an InfiniBand or RoCE adapter."""

    name: str  # such as mlx5_0:1
    board: str  # the same for adapters of one model
    link_layer: str
    state: str
    physical_state: str
    gbps: int | None
    drops: int  # how often its link has gone down


class _AcceleratorKeys(TypedDict):
    vendor: str
    state: str  # ready, degraded, broken or no_driver
    driver_version: str | None
    devices: list[Card]
    problems: list[Problem]


class Accelerator(_AcceleratorKeys, total=False):
    """All of a node's cards, and whose they are."""

    ports: list[Port]  # if the node has any


class CdiSpec(TypedDict):
    """A Container Device Interface file on a node."""

    file: str
    kind: str | None
    version: str | None
    names: list[str]
    gone: list[str]  # the files that it names and the node lacks


class Support(TypedDict, total=False):
    """What a node has for passing its cards to containers. Each vendor fills in its own keys."""

    rdma: list[str]  # the device files of its network adapters
    memlock: bool  # whether a container can be allowed to lock any amount of memory
    driver_root: str  # NVIDIA: set if the driver is in a container of the GPU Operator
    dev_root: str  # NVIDIA: the folder whose dev then has its device files
    imex: list[str]  # NVIDIA: the device files for NVLink between nodes
    hook: str | None  # NVIDIA
    cdi: list[CdiSpec]  # NVIDIA
    uvm: bool  # NVIDIA
    held: list[str]  # NVIDIA: the addresses of all cards that the driver holds
    promised: bool  # NVIDIA: check mode would have installed the toolkit
    groups: dict[str, int]  # AMD and Gaudi: device file -> its group
    order: list[int]  # AMD: the KFD nodes
    kernels_own: bool  # AMD: whether amdgpu is the kernel's own, and not AMD's package
    runtime: str | None  # Gaudi
    verbs: dict[str, list[str]]  # Gaudi: PCI address -> its InfiniBand files


# Engines and launching


class _EngineKeys(TypedDict):
    name: str
    path: str
    version: str
    store: str  # where its images are kept
    gpu_method: str  # hook, cdi or host


class EngineFacts(_EngineKeys, total=False):
    """All that is needed to use an engine again. The optional keys belong to some engines only."""

    gpu_hook: str
    keeps_compressed: bool
    runtimes: list[str]
    namespace: str
    address: str
    hosts_dir: str
    cdi_folders: list[str] | None
    prefix: str  # APPTAINER or SINGULARITY
    containerd_folder: str  # set if the program containerd is off PATH


class _UnitKeys(TypedDict):
    device: str  # such as cuda:0
    pci_address: str | None
    pci_id: str | None
    uuid: str | None
    card_uuid: str | None
    model: str | None
    number: int  # as the vendor's tools and schedulers count this node's devices
    partition: str | None
    id: str | None  # its name for the hook, CDI or runtime
    selector: str | None  # its name in selector_variable; None for its place among the container's units
    files: list[str]  # device files to pass
    gate: str | None  # a device file that only those who were granted the unit may open


class Unit(_UnitKeys, total=False):
    """One thing to test and to grant: a card, or a partition of one."""

    by_number: bool  # its selector is its number among the devices that a process can open
    compute_file: str  # Gaudi


class GpuRequest(TypedDict):
    """Asks the engine to inject NVIDIA's devices."""

    method: str  # hook, cdi or host
    kind: str
    all: bool


class OciRuntime(TypedDict):
    """A runtime that injects the devices which are listed in a variable."""

    name: str
    path: str
    variable: str


class _LaunchKeys(TypedDict):
    backend: str  # cpu, cuda, rocm or hpu
    units: list[Unit]
    devices: list[str]  # device files that all units share
    groups: list[int]  # numeric, because engines look names up in the image
    env: dict[str, str]
    env_without_devices: dict[str, str]  # for a container that was granted none
    gpus: GpuRequest | None
    runtime: OciRuntime | None
    capabilities: list[str]
    security_options: list[str]
    privileged: bool
    host_ipc: bool
    host_network: bool
    path: list[str]  # folders that the engine needs on its PATH
    selector_variable: str | None  # confines one process in the container to the units that it lists
    grant_variables: list[str]  # where a scheduler lists the devices that it granted
    hints: dict[str, str]  # problem code -> facts that explain it on this node


class LaunchSpec(_LaunchKeys, total=False):
    """What a container needs, in terms that belong to no engine. A vendor makes it, and the site adds the last two keys."""

    ordinal_variable: str  # must list 0 to n-1 wherever only n of the node's units are selected
    single_variable: str  # must hold the selector wherever one unit is selected
    renumbered_by: str  # the vendor, if a boot may give its units other numbers and files
    log_variable: str  # must name a folder that the user can write to
    rdma: list[str]  # the device files of the network adapters, which a container gets even without any unit
    memlock: bool  # whether it may lock any amount of memory, as RDMA needs
    shm_size: str
    engine_args: list[str]


class Bind(TypedDict):
    """A folder that pytorch-run mounts."""

    source: str
    target: str
    read_only: bool


# Images


class Blob(TypedDict):
    digest: str
    size: int


class _HasDigest(TypedDict):
    digest: str


class PlatformImage(_HasDigest, total=False):
    """One platform of an upstream image. The optional keys are read once a node needs that platform."""

    config: Blob
    layers: list[Blob]
    created: str | None
    env: dict[str, str]  # only the variables that state versions


class _LockKeys(TypedDict):
    digest: str  # of the index, if there is one
    platforms: dict[str, PlatformImage]


class LockEntry(_LockKeys, total=False):
    """What a name resolved to. In the lock file, it also remembers what the name meant before."""

    previous: LockEntry | None
    superseded: bool  # An update has moved the cluster from this image of Omnia's to the current catalog.
    left: list[str]  # the last digests from which updates and rollbacks have moved it
    given_up: list[str]  # those that a rollback has just left; set if a rollback has ended here


class LockVersion(TypedDict):
    """The pins of one named version."""

    images: dict[str, LockEntry]


class Lineup(TypedDict):
    """The versions that a cluster's settings had in its last run. The unnamed one has the empty name."""

    in_use: list[str]
    defaults: list[str]  # Groups of nodes may differ in that.
    renamed: dict[str, str]  # a name that has gone -> the one that has its pins now


class _LockFileKeys(LockVersion):
    format: int
    cluster: str | None  # None in format 1
    revisions: list[str]  # its own last, after all that it descends from
    inventories: list[str]  # the names of those that use this state folder by default
    versions: dict[str, LockVersion]


class Lock(_LockFileKeys, total=False):
    """lock.json. Its own images are those of the version that a site has when it names none."""

    lineup: Lineup  # once a version has had a name
    rebuilt: bool  # It was made again for nodes that had images, and so does not know all that they were given.


class _RecordKeys(TypedDict):
    format: int
    cluster: str
    in_use: bool  # False once it has been uninstalled
    images: list[str]  # path@digest of those that were mirrored for it
    nodes: dict[str, list[str]]  # inventory name -> those of them that it runs or can go back to
    lock: Lock | None
    imported: dict[str, LockEntry]


class ClusterRecord(_RecordKeys, total=False):
    """What the lock host keeps for one cluster."""

    withdrawn: list[str]  # the names for which an upstream has answered since the last bundle
    holds: dict[str, HostHolds]  # by inventory name


class Donor(TypedDict):
    """An image in a site's registry, whose layers a bundle can therefore leave out."""

    path: str
    digest: str
    tag: str
    layers: list[str]


class MirrorImage(TypedDict):
    """One platform of an image, as it is copied into a registry or a bundle."""

    name: str
    platform: str
    digest: str
    config: Blob
    layers: list[Blob]
    donors: list[Donor]


class _WhilePulling(TypedDict, total=False):
    prefetched_as: list[str]  # its names at replicas, which go once it has its own


class PulledImage(_WhilePulling):
    """An image that image_pull was asked for."""

    name: str
    digest: str
    local_reference: str
    layers: list[Blob]
    engine: EngineFacts
    ours: bool  # False if the node had it already; it is then never removed


class _DeployedKeys(TypedDict):
    name: str
    digest: str
    local_reference: str  # in the engine; or the path of a SIF file or an environment


class DeployedImage(_DeployedKeys, total=False):
    """The image of a deployment. The optional keys belong to what was built in the hub."""

    recipe: str | None  # tells a site image from its base
    torch: str | None
    platform: str
    env: dict[str, str]
    programs: list[str]  # the commands that it has installed
    vendor: str  # whose hardware an environment was built for


class _TraitKeys(TypedDict):
    name: str
    env: dict[str, str]


class ImageTraits(_TraitKeys, total=False):
    """All that a vendor reads to judge whether an image fits its cards."""

    without_entrypoint: bool  # It must fit without what its entry point may set up for an old driver.


# Nodes


class Deployment(TypedDict):
    """All that a node needs to run an image, and keeps once that image is active."""

    image: DeployedImage
    vendor: str
    engine: EngineFacts
    spec: LaunchSpec
    binds: list[Bind]
    pip: dict[str, str]  # the variables that name the site's index and wheel folder


class Deployments(TypedDict):
    active: Deployment | None
    previous: Deployment | None


class _HoldKeys(TypedDict):
    name: str
    digest: str | None  # None for a site image that has no base


class Hold(_HoldKeys, total=False):
    """Keeps a node on an image, for as long as its settings and the lock file call for the one in name and digest."""

    stays_on: DeployedImage  # Release 1.1.0 left it out, and meant the active one. The controller adds it as it reads a hold.
    instead_of: str  # set if it keeps this version the default, while the settings name that one


class HostHolds(TypedDict):
    """What a node's own state said last, for when it has lost that."""

    at: float  # seconds since 1970
    versions: dict[str, Hold | None]


class _VersionKeys(Deployments):
    hold: Hold | None


class NodeVersion(_VersionKeys, total=False):
    """What a node has of one version of PyTorch."""

    retired: bool  # The settings no longer name it. It runs with a warning, until a prune.


class FormerDefault(TypedDict):
    """The version that was a node's default before the present one, which has another image."""

    version: str
    build: str  # that it had then


class Switch(TypedDict):
    """What one version is to run from now on."""

    deployment: Deployment
    continues: str | None  # the version from which it goes on, if that has another name
    rollback: bool  # It then keeps no previous deployment.
    hold: Hold | None
    has_own_engine: bool  # whether its engine is another than the one that the node is to go on choosing


class VersionChanges(TypedDict):
    """All that one visit changes of a node's versions. The version that has no name is under the empty one."""

    switches: dict[str, Switch]
    default: str | None  # None leaves it
    declared: list[str] | None  # All other names are retired. None retires none.


class _MembershipKeys(TypedDict):
    cluster: str
    revision: str | None  # of the lock file from which it last switched; None if it has only environments
    host: str  # its name in the inventory
    cards: list[str]  # the PCI addresses of the cards that it ought to have


class Membership(_MembershipKeys, total=False):
    """Which cluster a node belongs to, and what that asks of it."""

    settings: dict[str, Any]  # the fields of CheckSettings that do not have their defaults
    hardware: str  # of the machine that was enrolled


class Standing(TypedDict):
    """What a survey finds of a node's place in its cluster."""

    machine: str  # the same under every name of one running machine
    hardware: str  # the same after a reboot too, and not copied with a disk
    former_default: FormerDefault | None
    membership: Membership | None
    hold: Hold | None
    mark: str  # a fingerprint of what it runs and why, by which a later task sees that something else has changed it
    damaged: bool  # whether its state is
    working: bool  # whether a pull or a probe is running on it
    records: list[ClusterRecord]  # only on a node that keeps them for a cluster without our registry
    ended_findings: list[str]  # the keys of the last that it has ended
    is_root: bool  # whether the survey ran as root, and so a switch could


class Enrolment(TypedDict):
    """What a node is to record when it switches."""

    membership: Membership
    expected_mark: str
    is_clone: bool  # The findings that it has are another node's.


class Disk(TypedDict):
    path: str
    file_system: int  # the same for all folders on it
    total_bytes: int
    free_bytes: int
    total_inodes: int  # 0 where the file system makes them as needed
    free_inodes: int
    in_ram: bool


class Store(Disk):
    """The file system that holds an engine's images."""

    kubelet: bool


class EngineView(TypedDict):
    """The keys of NodeFacts that differ for a version with an engine of its own."""

    engine: EngineFacts | None
    store: Store | None
    support: Support
    present: list[str]
    problem: Problem | None  # why it does not work


class NodeFacts(TypedDict):
    """What the module node_info returns."""

    hostname: str
    platform: str
    cpu: str
    accelerator: Accelerator
    engine: EngineFacts | None  # None if no engine works
    store: Store | None  # None if no engine works
    deployments: Deployments  # of the default version
    default_version: str | None
    versions: dict[str, NodeVersion]  # the others; and the default, if the previous one in deployments is not its own
    other_engines: dict[str, EngineView]
    images: list[PulledImage]  # those that we recorded, whether or not they are still there
    present: list[str]  # the references of those that are there, and of the deployments' images that are
    named: bool  # whether the active image is there under its usual name too
    busy: dict[str, str]  # device -> who is using it
    support: Support
    python: str  # the one that pytorch-run uses
    files: dict[str, str]  # path -> fingerprint, for the files that we wrote
    lacks_pigz: bool
    lacks_toolkit: bool
    findings: list[Finding]  # those that are open
    standing: Standing


class Cleanup(TypedDict):
    """What a prune or an uninstall did in one place."""

    changed: bool
    removed: list[str]
    freed: int
    problems: list[Problem]


# Verification


class RanOn(TypedDict, total=False):
    """The device that really held the probe's tensors."""

    type: str
    name: str
    threads: int
    memory_mib: int
    pci_address: str
    device_file: str  # Gaudi


class _BurnInKeys(TypedDict):
    seconds: float


class BurnIn(_BurnInKeys, total=False):
    """A device under sustained load. The rates are missing if a fault came before them."""

    products: int
    number_format: str
    first_tflops: float  # at the start
    tflops: float  # in the last third
    throttled: list[str]  # the reasons that its driver gave meanwhile
    hottest: int  # degrees Celsius


class Training(TypedDict):
    """A small transformer whose loss has fallen."""

    tokens_per_second: float
    spread: float
    parameters: int
    number_format: str  # of its mixed precision


class Evidence(TypedDict):
    """What a vendor's support asks for about a card with a problem."""

    model: str
    pci_address: str
    pci_id: str
    serial: str | None
    uuid: str | None
    part_number: str | None
    firmware: str | None
    driver_version: str | None
    counters: Signals
    log: list[str]
    findings: list[str]  # the messages of its problems


class TrendPoint(TypedDict):
    """A device in one run."""

    checked_at: str
    status: str
    tflops: float | None  # float32


class _DeviceKeys(TypedDict):
    device: str | None  # None for a card that cannot be tested
    pci_address: str | None
    uuid: str | None
    model: str | None
    status: str  # pass, warn, untested or fail
    matmul_tflops: dict[str, float]


class DeviceResult(_DeviceKeys, total=False):
    """A device's entry in report.json. The optional keys are there once the probe has come that far."""

    pci_id: str | None
    partition: str | None
    ran_on: RanOn
    matrix_size: int
    matmul_spread: dict[str, float]
    memory_gbps: float
    memory_spread: float
    host_to_device_gbps: float
    host_to_device_spread: float
    attention_kernels: list[str]  # those that agreed with the plain formula
    training: Training
    training_loss: list[float]
    compiled: bool  # whether torch.compile worked, and gave the right result
    left_out: dict[str, str]  # a part of the level full -> why this build or device could not run it
    checkpoint: bool
    seconds: float
    memory_swept_mib: int
    burn_in: BurnIn
    slow: list[str]  # the number formats in which it is slow, and memory, host_to_device, training, burn_in or links
    serial: str
    firmware: str
    link_width: int
    power_limit_watts: int
    evidence: Evidence
    trend: list[TrendPoint]  # oldest first, this run included


class TorchBuild(TypedDict):
    version: str
    cuda: str | None
    hip: str | None
    file: str
    python: str


class PciSettings(TypedDict):
    """What can slow or break direct traffic between a node's devices."""

    acs: dict[str, list[str]] | None  # a card's address -> the switch ports above it that redirect; None if they cannot be read
    iommu: str  # off, passthrough, translated or unknown


class LinkPath(TypedDict):
    """A kind of path between two cards."""

    name: str  # such as NVLink x4
    route: str  # direct or fabric over the vendor's own links; switch or cpu over PCIe; or unknown
    peer_access: bool  # Without it, a copy goes through the host's memory.


class _LinksKeys(TypedDict):
    devices: list[str]  # empty if nothing was measured
    pci_addresses: list[str]
    gbps: list[list[float | None]]  # a row for each source, and a column for each target
    path: list[list[int | None]]  # likewise, each a place in paths; None if the pair was not tried
    paths: list[LinkPath]


class Links(_LinksKeys, total=False):
    """Copies between each pair of a node's whole cards."""

    pci: PciSettings  # unless the node is a virtual machine
    slow: list[list[int]]  # each a row and a column
    broken: list[list[int]]  # likewise, those whose copy was wrong or did not end
    causes: list[str]  # what can explain those, or a slow or failed all-reduce
    left_out: str  # why some or all devices took no part


class _AllreduceKeys(TypedDict):
    ranks: int
    library: str
    bus_gbps: float


class Allreduce(_AllreduceKeys, total=False):
    """An all-reduce that gave the right sum."""

    transport: str  # such as p2p+rdma, if the library says
    training: Training  # within a node: of all ranks together, which ended with the same weights
    left_out: dict[str, str]  # as for a device
    pci: PciSettings  # across nodes
    slow: bool
    slow_training: bool


class _ProbeKeys(TypedDict):
    level: str
    devices: list[DeviceResult]
    problems: list[Problem]
    torch: TorchBuild | None
    regressed: list[str]  # the devices that fail in this image and pass in the one that it was compared with
    allreduce: Allreduce | None  # within the node
    allreduce_failed: bool  # or the copies between the cards did


class ProbeResult(_ProbeKeys, total=False):
    """What the module image_verify found."""

    links: Links


class VersionProbe(TypedDict):
    """A version that image_verify tests besides its first."""

    deployment: Deployment
    devices: list[str]  # empty for all
    compare_with: str | None  # the image that it replaces
    launcher: bool  # whether it is active, so that pytorch-run is tested too


class RankPlace(TypedDict):
    """A node's place in an all-reduce across nodes."""

    nodes: int
    node_rank: int
    master: str
    port: int


class _RankKeys(TypedDict):
    allreduce: Allreduce | None
    missing: list[int]  # the node ranks that did not answer the roll call
    problems: list[Problem]


class RankResult(_RankKeys, total=False):
    """One node's view of an all-reduce."""

    links: Links  # within a node, whether or not that passed


# Monitoring


class Finding(Problem):
    """A problem that stays until the test that found it passes. _health/findings.py has the rule."""

    tests: list[str]  # those that must pass on its device, in one run or check
    image: str | None  # the build in which the probe found it
    found_at: str  # the first time, in UTC
    evidence: Evidence | None
    drains: bool  # whether it is surely an error of the hardware


class Pass(TypedDict):
    """A test, and where it has passed."""

    test: str
    image: str | None  # None if it does not depend on one
    places: list[str]  # the cards' addresses, and the names of the devices that have none
    is_whole: bool  # whether those are all of the node's


class _CheckKeys(TypedDict):
    passes: list[Pass]
    findings: list[Finding]
    remarks: list[Problem]  # the other problems, which hold only until the next look
    devices: list[DeviceResult]
    images: list[str]  # the builds that the node offers, or is to get


class Check(_CheckKeys, total=False):
    """One check of a node, by a playbook or by the node itself."""

    digest: str  # of the image in which the probe ran, if it did
    known: list[Finding]  # a playbook's: those that were open when it began


class DrainCount(TypedDict):
    """How many of a scheduler's nodes we keep drained."""

    drained: int
    total: int


# Registries


class _HasAddress(TypedDict):
    address: str  # [http://]host[:port][/prefix]


class Endpoint(_HasAddress, total=False):
    """How to reach a registry."""

    ca_cert: str | None  # PEM text
    cert_dir: str | None  # a folder on the host with a CA and a client certificate
    auth: str | None  # user:password, in base64


class FailedReplica(TypedDict):
    address: str
    problem: Problem


class Upstream(Endpoint, total=False):
    """Where to look for the images of one upstream host, or of any if host is left out."""

    host: str | None
