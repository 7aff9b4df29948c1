"""Makes the controller's record of a host and its versions from its settings, its survey and its history."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...module_utils._health import findings
from ...module_utils._node.state import UNNAMED, all_versions
from ...module_utils._problems import Failure, errors, problem
from ...module_utils._types import NodeFacts, Problem
from ...module_utils._vendors.known import VENDORS
from .._planning import catalog, scope
from .._planning.plans import assess, expected_cards
from .._settings.groups import NodeSettings
from .._settings.versions import ENVIRONMENT_TOOLS, VersionSettings
from .._state import history, lock_file
from .._state.host import Host
from .._state.run import Run, Wish
from .._state.version import Version
from .modules import Survey


@dataclass(frozen=True)
class CheckedSettings:
    """What the fleet steps need of one host's settings. None is a secret."""

    node: NodeSettings
    versions: scope.Versions = field(default_factory=dict)
    default_version: str = UNNAMED
    run_wide: dict[str, str] = field(default_factory=dict)  # fingerprints
    pipelining: bool = True


def _settle_site_image(version: Version) -> None:
    """A site image counts only on Apptainer, where its base is the image."""
    settings, engine = version.settings, version.facts["engine"]
    if settings.site_image and engine and engine["name"] == "apptainer":
        base = settings.site_image.base
        version.settings = dataclasses.replace(settings, images={vendor: [base] for vendor in VENDORS} if base else settings.images)
        return
    version.settings = dataclasses.replace(settings, site_image=None)
    if settings.site_image and engine and version.ready and not version.uses_hub and "setting_ignored" not in settings.ignore_checks:
        message = f"pytorch_site_image needs Apptainer, and this node has {engine['name']}. It gets the image without your additions"
        version.add_problems(problem("setting_ignored", message))


def _facts_with(engine: str | None, host: Host) -> tuple[NodeFacts, Problem | None]:
    """Return the facts as a version with this engine has them, and why that cannot be used, if it cannot."""
    facts, view = host.facts.copy(), host.facts["other_engines"].get(engine or "")
    if view:
        facts.update({"engine": view["engine"], "store": view["store"], "support": view["support"], "present": view["present"]})
    facts["present"] = list(facts["present"])
    return facts, view["problem"] if view else host.engine_problem


def _version(host: Host, name: str, settings: VersionSettings, is_default: bool) -> Version:
    facts, failure = _facts_with(settings.engine, host)
    version = Version(
        host,
        settings.node,
        facts,
        name,
        is_default=is_default,
        has_own_engine=settings.engine is not None,
        sif_files=settings.sif_files,
        active=host.active_of(name),
        started_with=host.active_of(name),
        hold=host.holds.get(name),
    )
    if failure:  # Its hardware is still worth reporting.
        version.stop(failure)
    _settle_site_image(version)
    return version


def give_versions(run: Run, host: Host, other_default: str | None = None) -> None:
    """Give a host the versions that the run is about. other_default is one that it has, and that is to be its default."""
    chosen, default = scope.versions_for(run.scope, host, other_default)
    host.versions = [_version(host, name, settings, name == default) for name, settings in chosen.items()]


def note_wishes(run: Run, checked: CheckedSettings) -> None:
    """Add what one host's settings ask for to the run's wishes, whether or not the host can be reached."""
    default = checked.default_version
    for name, version in {default: VersionSettings(checked.node), **checked.versions}.items():
        wish, site_image = run.roster.wishes.setdefault(name, Wish()), version.node.site_image
        wish.is_default |= name == default
        if version.engine not in ENVIRONMENT_TOOLS:
            vendors = VENDORS if name == default or version.vendors is None else version.vendors
            wish.images |= catalog.templates_of(vendors, version.node.images)
            wish.images.update([site_image.base] if site_image and site_image.base else [])


def _is_clone(run: Run, name: str, surveys: Mapping[str, Survey]) -> bool:
    """Say whether a node's state is another's. A node that the inventory has renamed, or names twice, has its own."""
    standing = surveys[name]["standing"]
    membership = standing["membership"]
    if not membership or membership["host"] == name or not standing["is_root"]:
        return False
    if membership.get("hardware", standing["hardware"]) != standing["hardware"]:
        return True
    other = membership["host"]
    its_machine = surveys[other]["standing"]["machine"] if other in surveys else run.state.history(other)["machine"]
    if other not in run.roster.members or its_machine == standing["machine"]:
        return False
    with contextlib.suppress(Failure):  # In another cluster, the same name may mean another machine.
        lock = lock_file.read(run.state.lock_file)
        return lock is not None and lock["cluster"] == membership["cluster"]
    return False


def new_host(run: Run, name: str, checked: CheckedSettings, surveys: Mapping[str, Survey]) -> Host:
    """Return a host with the versions that this run is about. surveys are those of all the run's hosts."""
    survey, remembered = surveys[name], run.state.history(name)
    report = remembered["report"]
    last_problems = [each for entry in (report, *report["versions"].values()) for each in entry["problems"]] if report else []
    host = Host(
        name,
        checked.node,
        survey,
        run_wide=checked.run_wide,
        pipelining=checked.pipelining,
        declared_default=checked.default_version,
        engine_problem=survey.get("problem") or next(iter(errors(survey.get("problems", []))), None),
        held=all_versions(survey),
        default=survey["default_version"] or UNNAMED,
        is_clone=_is_clone(run, name, surveys),
        last_errors={each["code"] for each in errors(last_problems)},
        pulled_again=remembered.get("pulled_again", []),
    )
    host.worked_before = host.active["vendor"] if host.active and not host.is_clone else remembered["vendor"]
    host.cards = expected_cards(host, remembered["cards"])
    vendor = assess(host, host.settings)[0] or host.worked_before or survey["accelerator"]["vendor"]
    host.declared = scope.fitting(checked.versions, host.declared_default, vendor)
    own_findings, ended = ([], []) if host.is_clone else (survey["findings"], survey["standing"]["ended_findings"])
    host.findings = findings.merged(own_findings, ended, remembered.get("findings", []))
    give_versions(run, host)
    host.recall_holds(history.offered(remembered))
    return host
