"""Decides which nodes are to pull, probe and switch. handout.py turns that into the inputs of their tasks."""

from __future__ import annotations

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
from .._state.run import ENVIRONMENTS, Run
from .._state.version import Version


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


def progress_dir(run: Run, is_listed: bool = False) -> Path:
    return run.folder / ("progress-of-listed" if is_listed else "progress")


def can_pull(run: Run, version: Version) -> bool:
    """Say whether a version's image is to be had from the registry, as this run has found that."""
    image = version.image
    is_from_ours = bool(run.images) and not run.has_site_registry and image.local_reference.startswith(f"{run.registry['address']}/")
    is_made_elsewhere = (image.on_node and not is_from_ours) or image.environment or image.name.startswith("/")
    return bool(image.digest) and run.registry_answers and not is_made_elsewhere


def order_pulls(run: Run, versions: list[Version]) -> None:
    """Have these versions pull their images, unless their nodes hold them already. In check mode there may be nothing to pull from.

    The pull also brings the registry's CA and login, which a node needs even while it is held on an image from there.
    """
    for version in versions:
        version.to_pull = can_pull(run, version) and not _has_pulled(version, run.registry)


def _downloads(versions: list[Version]) -> dict[str, int]:
    return {each.image.local_reference: 0 if each.uses_hub else bytes_to_download(each.facts, each.image.layers) for each in versions}


def pulling_hosts(run: Run) -> list[Host]:
    return [host for host in run.nodes.values() if any(each.ready and each.to_pull for each in host.versions)]


def assign_replicas(run: Run) -> None:
    """Give the nodes that are about to pull their replicas."""
    hosts, serving = pulling_hosts(run), [name for name, replica in run.replicas.items() if replica.can_serve]
    downloading = [host for host in hosts if any(each.ready and each.to_pull and not each.uses_hub for each in host.versions)]
    for name, chosen in spreading.choose_replicas({host.name: host.settings.replica for host in downloading}, serving).items():
        run.nodes[name].replicas = chosen


def expect_pulls(run: Run) -> None:
    """Let the lines of progress count the nodes that are about to pull."""
    hosts = pulling_hosts(run)
    alone = [host for host in hosts if host.lead.ready and host.lead.to_pull and not host.wave]
    ProgressBoard(progress_dir(run)).expect({host.name: _downloads([host.lead]) for host in alone})
    listed = {host.name: _downloads(host.listed_pulls) for host in hosts if host.listed_pulls}
    ProgressBoard(progress_dir(run, is_listed=True)).expect(listed)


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
