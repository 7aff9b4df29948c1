"""Decides which nodes are to pull, probe and switch. options.py turns that into the options of their modules."""

from __future__ import annotations

import collections
import secrets
from pathlib import Path

from ...module_utils._engines.known import engine_of
from ...module_utils._monitoring.settings import to_store
from ...module_utils._system.reference import parse_address
from ...module_utils._types import (
    Endpoint,
)
from .. import _payload
from .._ansible import logins
from .._ansible.progress import ProgressBoard
from .._planning import rollout, spreading
from .._planning.room import bytes_to_download
from .._state.host import Host
from .._state.plan import PlannedImage
from .._state.run import ENVIRONMENTS, Run
from .._state.version import Version
from . import replicas
from .play import Play


def has_files(host: Host, wanted: dict[str, str]) -> bool:
    return wanted.items() <= host.facts["files"].items()


def _has_pulled(version: Version, registry: Endpoint) -> bool:
    """Say whether the survey already showed that a pull would do nothing, which saves a remote execution."""
    reference, engine = version.image.local_reference, version.engine
    records = [image for image in version.facts["images"] if image["local_reference"] == reference and image["engine"] == engine]
    is_recorded = any("prefetched_as" not in image for image in records)
    address = parse_address(registry["address"], "The registry's address")
    trust_files = engine_of(engine).trust_files(address, registry.get("ca_cert"), logins.remembered(registry))
    return version.has_image(reference) and is_recorded and has_files(version.host, _payload.fingerprints(trust_files))


def progress_dir(run: Run) -> Path:
    return run.folder / "progress"


def images_for_replicas(run: Run) -> list[PlannedImage]:
    """Return what the replicas must hold. An image that only the hub's builder reads is not among them."""
    pulled = {version.image.digest for version in run.ready_versions() if not version.uses_hub}
    return [image for image in run.registry.images if image.digest and (image.digest in pulled or not run.nodes)]


def can_pull(run: Run, version: Version) -> bool:
    """Say whether a version's image is to be had from the registry, as this run has found that."""
    image = version.image
    is_from_ours = (
        bool(run.registry.images) and not run.registry.is_sites and image.local_reference.startswith(f"{run.registry.endpoint['address']}/")
    )
    is_made_elsewhere = (image.on_node and not is_from_ours) or image.environment or image.name.startswith("/")
    return bool(image.digest) and run.registry.answers and not is_made_elsewhere


def order_pulls(run: Run, versions: list[Version]) -> None:
    """Have these versions pull their images, unless their nodes hold them already. In check mode there may be nothing to pull from.

    The pull also brings the registry's CA and login, which a node needs even while it is held on an image from there.
    """
    for version in versions:
        version.to_pull = can_pull(run, version) and not _has_pulled(version, run.registry.endpoint)


def _downloads(versions: list[Version]) -> dict[str, int]:
    return {each.image.local_reference: 0 if each.uses_hub else bytes_to_download(each.facts, each.image.layers) for each in versions}


def _assign_replicas(run: Run, hosts: list[Host]) -> None:
    serving = [name for name, replica in run.registry.replicas.items() if replica.can_serve]
    wishes = {host.name: host.settings.replica for host in hosts if any(not each.uses_hub for each in host.pulling)}
    for name, chosen in spreading.choose_replicas(wishes, serving).items():
        run.nodes[name].replicas = chosen


def _form_waves(play: Play, hosts: list[Host]) -> None:
    """Give no source more nodes at once than pytorch_pull_concurrency.

    Ansible's throttle counts all hosts together, and a host that waits for its turn holds a fork. So it serves only without replicas.
    """
    waves = spreading.waves({host.name: next(iter(host.replicas), "") for host in hosts}, play.settings.value("pull_concurrency"))
    sizes = collections.Counter(waves.values())
    for host in hosts:
        host.wave = waves[host.name]
        host.starts_ahead = sizes[host.wave] > play.forks and not play.check_mode


def arrange_pulls(play: Play, run: Run) -> None:
    """Give the nodes that are about to pull their replicas and their waves, and let the lines of progress count them."""
    replicas.take_complaints(run)
    hosts = [host for host in run.nodes.values() if host.pulling]
    if run.registry.replicas:
        _assign_replicas(run, hosts)
        _form_waves(play, hosts)
    for host in hosts:
        for version in host.pulling:
            version.pull_job = secrets.token_hex(8)
    ProgressBoard(progress_dir(run)).expect({host.name: _downloads(host.pulling) for host in hosts})


def order_probes(run: Run, versions: list[Version]) -> None:
    for version in versions:
        version.to_probe = not run.check_mode and version.settings.verify_level != "none"


def lacks_enrolment(run: Run, version: Version) -> bool:
    """Say whether the node's own record of its cluster must be written, even if its deployment stays.

    A newer revision alone is no reason: a change for some nodes would then cost all the others an execution.
    """
    host, membership = version.host, version.host.membership
    lacks_revision = not host.revision and bool(run.lock["revisions"]) and run.scope != ENVIRONMENTS
    recorded = membership and (version.recorded_hold, membership["cards"], membership.get("settings", {}))
    wanted = version.hold, host.cards, to_store(host.lead.settings)
    return host.cluster != run.cluster or lacks_revision or host.facts["standing"]["damaged"] or recorded != wanted


def changes_role(version: Version) -> bool:
    """Say whether a version is to become the default, or to come out of retirement."""
    host = version.host
    is_retired = version.name in host.held and host.held[version.name].get("retired", False)
    return is_retired or (version.is_default and host.default != version.name)


def order_switches(run: Run, versions: list[Version]) -> None:
    """Have these versions switch to their plans, unless the survey showed that this would do nothing."""
    for version in versions:
        has_launcher = has_files(version.host, _payload.launcher_fingerprints(version.facts["python"]))
        is_current = version.active == version.deployment and version.is_named and has_launcher
        is_for_pods = version.is_default and engine_of(version.engine).serves_pods
        version.to_switch = not is_current or changes_role(version) or lacks_enrolment(run, version) or is_for_pods
        version.takes_default = rollout.may_become_default(version)


def order_retirements(run: Run) -> None:
    """A version that is renamed stays as it is until its new name has arrived on the node."""
    for host in run.nodes.values():
        awaited = [each.continues for each in host.versions if each not in host.switching]
        staying = [*awaited, *(each.name for each in host.versions)]
        if not host.is_left_out and host.facts["standing"]["is_root"]:
            host.to_retire = [name for name in host.undeclared if name not in staying]
