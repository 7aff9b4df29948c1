"""The tables that end a run."""

from __future__ import annotations

from ...module_utils._node.state import build_of
from ...module_utils._system.diagnosis import printable
from ...module_utils._system.numbers import size_text
from ...module_utils._types import Deployment
from .._state.host import Host
from .._state.records import ReportEntry
from .._state.run import Run
from .._state.version import Version
from . import entries, text


def _describe(deployment: Deployment) -> str:
    """Name a deployment's image, with as much of its digest as the table shows."""
    image = deployment["image"]
    return f"{text.image_text(image)} {build_of(image)[7:19]}"


def _is_planned(version: Version, deployment: Deployment) -> bool:
    return (deployment["image"]["name"], build_of(deployment["image"])) == (version.image.name, version.image.build)


def _has_its_role(version: Version) -> bool:
    """Say whether the node has the version, and as its default if it is to be that."""
    is_hubs_choice = not version.facts["standing"]["is_root"]  # Without root, only the module has a default.
    return version.active is not None and (not version.is_default or is_hubs_choice or version.host.default == version.name)


def _reason(version: Version | None) -> str | None:
    """Say why the run changes the image that a version's users get, if it does."""
    if version is None or version.plan.image is None:
        return None
    before = [each for each in (version.started_with, version.displaces) if each]
    return None if all(_is_planned(version, each) for each in before) else version.reason


def _with_column(title: str, cells: list[str | None], header: list[str], rows: list[list[str | None]]) -> None:
    """Add a column, if it has anything to say."""
    if any(cells):
        header.append(title)
        for row, cell in zip(rows, cells):
            row.append(cell)


def change(version: Version) -> str | None:
    """Say what the run did to the image that the node's users get. None if that is the planned one, as it was before."""
    before, after = version.outgoing, version.active if _has_its_role(version) else version.outgoing
    if version.plan.image is None:
        return None
    if after is None:
        return "staged; not active yet" if version.to_switch and version.ready else None
    if not _is_planned(version, after):
        if version.to_switch and version.ready:
            return f"staged; users keep {_describe(after)}"
        return f"not switched to {version.image.name.removeprefix('docker.io/')} {version.image.build[7:19]}".strip()
    if before is None:
        return "first image"
    if not _is_planned(version, before):
        return f"switched from {_describe(before)}"
    if version.started_with and not _is_planned(version, version.started_with):
        return f"switched from {_describe(version.started_with)}"
    if version.continues is not None:
        return f"same image as {version.continues or 'the unnamed version'}"
    return "same image, new settings" if before != after else None


def intention(version: Version | None, entry: ReportEntry) -> str:
    """Say what a run would do to the node, in check mode."""
    if version is None or entry["status"] in entries.FAILED:
        return "would fail"
    before = version.outgoing
    if before is None:
        return "stage" if version.to_switch else "deploy"
    if not _is_planned(version, before):
        return f"{'stage; users keep' if version.to_switch else 'change from'} {_describe(before)}"
    return "keep, with new settings" if version.switched and version.deployment != before else "keep"


def _verdict(entry: ReportEntry) -> str:
    worst_first = sorted(entry["problems"], key=lambda each: each["severity"])
    codes = [each["code"] for each in worst_first if each["code"] != entry["status"]]
    return f"{entry['status']} ({codes[0]})" if codes else entry["status"]


def _details(run: Run) -> list[str]:
    return (
        text.network_lines(run.verdict.entries)
        + text.left_out_lines(run.verdict.entries)
        + text.rejection_lines(run.verdict.entries)
        + text.problem_lines(run.verdict.entries, run.problems)
    )


def _versions(run: Run) -> list[tuple[str, Version | None, ReportEntry]]:
    """Return the host, the record and the entry for each row of a table that has one for every version."""
    rows: list[tuple[str, Version | None, ReportEntry]] = []
    for host, entry in run.verdict.entries.items():
        node = run.nodes.get(host)
        rows.append((host, node.lead if node else None, entry))
        rows += [(host, other, entry["versions"][other.name]) for other in (node.others if node else [])]
    return rows


def _version_text(version: Version | None) -> str | None:
    if version is None:
        return None
    if version.name:
        return f"{version.name} (default)" if version.is_default else version.name
    return "(default)" if version.is_default else None


def _by_version(header: list[str], rows: list[list[str | None]], versions: list[Version | None]) -> list[str]:
    """Return a table that has the column VERSION too, if any version has a name."""
    if not any(version and version.name for version in versions):
        return text.table(header, rows)
    return text.table(
        [header[0], "VERSION", *header[1:]], [[row[0], _version_text(version), *row[1:]] for version, row in zip(versions, rows)]
    )


def results(run: Run) -> list[str]:
    """The table of a deployment or a test. It has the columns TOKENS/S, CHANGE and REASON only if they have something to say."""
    versions = _versions(run)
    header = ["NODE", "ACCELERATOR", "IMAGE", "DIGEST", "TORCH", "FP32 TFLOP/S"]
    rows: list[list[str | None]] = []
    for host, _version, entry in versions:
        image = entry["image"]
        digest = (image["recipe"] or image["digest"] or "")[7:19] if image else None
        figures = entry["torch_version"], text.rates(entry)
        rows.append([host, entry["accelerator"], text.image_text(image), digest or None, *figures])
    _with_column("TOKENS/S", [text.training_rates(entry) for _host, _version, entry in versions], header, rows)
    header.append("VERDICT")
    for row, (_host, _version, entry) in zip(rows, versions):
        row.append(_verdict(entry))
    on_nodes = [version for _host, version, _entry in versions]
    _with_column("CHANGE", [change(version) if version else None for version in on_nodes], header, rows)
    _with_column("REASON", [_reason(version) for version in on_nodes], header, rows)
    return _by_version(header, rows, on_nodes) + _details(run)


def plan(run: Run) -> list[str]:
    """The table of check mode."""
    versions = _versions(run)
    rows: list[list[str | None]] = []
    for host, version, entry in versions:
        image = entry["image"]
        name, digest = (image["name"], image["digest"] or "(not resolved yet)") if image else (None, None)
        rows.append([host, entry["accelerator"], name, digest, intention(version, entry)])
    header, on_nodes = ["NODE", "ACCELERATOR", "IMAGE", "DIGEST", "PLAN"], [version for _host, version, _entry in versions]
    _with_column("REASON", [_reason(version) for version in on_nodes], header, rows)
    return _by_version(header, rows, on_nodes) + _details(run)


def _survey_row(node: Host, entry: ReportEntry) -> list[str | None]:
    engine, store = node.lead.facts["engine"], node.lead.facts["store"]
    return [
        node.name,
        node.facts["platform"],
        entry["accelerator"],
        entry["driver_version"],
        f"{engine['name']} {engine['version']}" if engine else None,
        size_text(store["free_bytes"]) if store else None,
        text.image_text(node.active["image"]) if node.active else None,
        node.facts["accelerator"]["state"],
    ]


def survey(run: Run) -> list[str]:
    header = ["NODE", "PLATFORM", "ACCELERATOR", "DRIVER", "ENGINE", "FREE", "ACTIVE IMAGE", "STATE"]
    rows = [
        _survey_row(run.nodes[host], entry) if host in run.nodes else [host, None, None, None, None, None, None, entry["status"]]
        for host, entry in run.verdict.entries.items()
    ]
    return text.table(header, rows) + _details(run)


def mirrored(run: Run) -> list[str]:
    """The table of what the registry holds."""
    rows: list[list[str | None]] = []
    for image in run.registry.images:
        if image.digest:
            size = size_text(sum(layer["size"] for layer in image.layers))
            rows.append([image.name, image.platform, size, image.in_registry])
        else:
            rows.append([image.name, None, None, "(not resolved yet)"])
    return text.table(["IMAGE", "PLATFORM", "SIZE", "IN THE REGISTRY AS"], rows) + _details(run)


def adopted(run: Run) -> list[str]:
    """The table of what each node was found to run."""
    versions = _versions(run)
    rows: list[list[str | None]] = []
    for host, version, entry in versions:
        active, previous = (version.active, version.previous) if version else (None, None)
        state = "adopted" if active else "not deployed"
        if entry["problems"]:
            state = _verdict(entry).replace("untested", state, 1)
        rows.append([host, _describe(active) if active else None, _describe(previous) if previous else None, state])
    header = ["NODE", "ACTIVE IMAGE", "PREVIOUS IMAGE", "STATE"]
    return _by_version(header, rows, [version for _host, version, _entry in versions]) + _details(run)


def _to_be_removed(run: Run) -> list[str]:
    """Name all that a clean-up would delete. Places that would lose the same are listed together."""
    places_by_items: dict[tuple[str, ...], list[str]] = {}
    for place, done in run.removal.done.items():
        if done and done["removed"]:
            places_by_items.setdefault(tuple(done["removed"]), []).append(place)
    lines = []
    for items, places in places_by_items.items():
        lines += ["", f"Would remove from {text.names(places)}:", *(f"  {printable(item)}" for item in items)]
    return lines


def cleanup(run: Run) -> list[str]:
    """The table of a prune or an uninstall."""
    rows: list[list[str | None]] = [
        [place, str(len(done["removed"])), size_text(done["freed"])] if done else [place, None, None]
        for place, done in run.removal.done.items()
    ]
    total = size_text(sum(done["freed"] for done in run.removal.done.values() if done))
    if run.check_mode:
        header = ["WHERE", "WOULD REMOVE", "WOULD FREE AT LEAST"]
        closing = f"Check mode: nothing was removed; at least {total} would be freed."
    else:
        header, closing = ["WHERE", "REMOVED", "FREED"], f"{total} freed."
    return [*text.table(header, rows), *(_to_be_removed(run) if run.check_mode else []), *_details(run), "", closing]
