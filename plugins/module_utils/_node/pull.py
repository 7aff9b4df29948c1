"""Makes a node trust the registry and hold an image, by digest."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, field
from typing import TypedDict

from .._engines import daemon_proxy
from .._engines.base import Engine
from .._engines.daemon_proxy import Detour
from .._problems import WARNING, Failure, problem
from .._registry.endpoints import EndpointParams, endpoint_at, read_endpoint
from .._system import background, own_registry, transfer
from .._system.host import platform_name
from .._system.numbers import size_text
from .._system.reference import DIGEST, Address, Reference, parse_address, parse_reference, stored_as
from .._system.registry_errors import BUSY_REMEDY
from .._types import Blob, Endpoint, FailedReplica, Problem, PulledImage
from . import mending, prefetch, trust
from . import state as node_state
from .lost_parts import lost_part
from .options import EngineParams, chosen_engine
from .state import NodeState

# An engine keeps the registry that it is given off the proxy. An image's own host must go through it like any other.
NO_REGISTRY = Address("localhost", "", plain_http=False)
# The problems that a proxy in the way can cause.
FROM_A_PROXY = ("proxy_failed", "registry_unreachable", "registry_error", "registry_untrusted", "timed_out")
NO_LOGIN = (
    "Only the cluster's hosts may pull from Torchyard's registry. Run pytorch.yml on this node, or the module registry "
    "earlier in the same playbook, which hands its login on."
)
# code -> its remedy where the cluster's registry answered, since the usual one is for an upstream
FROM_THE_REGISTRY = {
    "rate_limited": BUSY_REMEDY,
    "image_not_found": "The cluster's registry lacks it. Mirror the image again, as pytorch.yml does.",
}
START_UP_BYTES = 2_000_000  # more than nerdctl reads before it downloads: its settings and the system's certificates


class PullParams(EngineParams):
    name: str
    digest: str | dict[str, str] | None
    registry: EndpointParams | None
    replicas: list[EndpointParams]
    reference: str | None
    layers: list[Blob] | None
    again: bool
    timeout: int
    retries: int


class Diff(TypedDict):
    before: dict[str, str]
    after: dict[str, str]


class Pulled(TypedDict):
    changed: bool
    reference: str | None  # None in check mode, while the digest is not known
    digest: str | None
    pulled: bool
    replica: str | None  # the one that sent the layers
    failed_replicas: list[FailedReplica]
    problems: list[Problem]
    diff: Diff


@dataclass(frozen=True)
class Registry:
    address: Address
    ca_cert: str | None = None
    auth: str | None = None


def chosen_digest(name: Reference, given: str | dict[str, str] | None, platform: str) -> str | None:
    """Return the digest to pull: the one given, or the given one of this platform, or else the one in the name."""
    if isinstance(given, dict):
        if platform not in given:
            message = f"digest is given for {', '.join(given)}, and this node is {platform}"
            raise Failure("wrong_platform", message, "Add this platform to the platforms of image_mirror.")
        given = given[platform]
    if given and not re.fullmatch(DIGEST, str(given)):
        raise Failure("bad_setting", f"digest is {given!r}, but must be sha256: and 64 lower-case hex digits")
    return given or name.digest


def derived_reference(name: Reference, digest: str, registry: Address | None) -> str:
    """Return where the image is pulled from: its place in the mirror, or else its own repository."""
    own = f"{name.host}/{name.repository}@{digest}"
    if registry is None or own.startswith(f"{registry.locate('')}/"):
        return own
    return registry.locate(stored_as(str(name), digest))


def progress_text(name: str, downloaded: int, total: int, seconds: float) -> str:
    """Say how far a pull has come. downloaded and total are bytes, and 0 where they are not known."""
    if downloaded < START_UP_BYTES:
        return f"Pulling {name}: {seconds:.0f} s so far"
    if not total:
        return f"Pulling {name}: {size_text(downloaded)} downloaded"
    if downloaded < total:
        return f"Pulling {name}: {size_text(downloaded)} of {size_text(total)} downloaded"
    return f"Pulling {name}: {size_text(total)} downloaded; unpacking, {seconds:.0f} s so far"


def _bytes_to_download(engine: Engine, layers: list[Blob], state: NodeState) -> int:
    """Return the size of the layers that none of the node's other images has brought already."""
    sizes = {layer["digest"]: layer["size"] for layer in layers}
    for image in state["images"].values():
        shared = sizes.keys() & {layer["digest"] for layer in image["layers"]}
        if shared and image["engine"] == engine.facts and engine.image_id(image["local_reference"]):
            sizes = {digest: size for digest, size in sizes.items() if digest not in shared}
    return sum(sizes.values())


def _report_progress(engine: Engine, name: str, layers: list[Blob], state: NodeState) -> None:
    """Tell the pull's progress from now on.

    Only what nerdctl reads is what it downloads, since containerd unpacks for it. Docker's daemon does the download,
    and podman reads each layer again to unpack it.
    """
    start = time.monotonic()
    if engine.name != "nerdctl":
        background.doing(lambda: progress_text(name, 0, 0, time.monotonic() - start))
        return
    total = _bytes_to_download(engine, layers, state)
    background.doing(lambda: progress_text(name, background.bytes_read_by_children(), total, time.monotonic() - start), counts_bytes=True)


def _without_digest(name: Reference, check: bool) -> Pulled:
    """Fail for lack of a digest, except in check mode, where image_mirror may not have been able to find it."""
    message = f"No digest is given for {name}"
    remedy = "Give digest, as image_mirror or image_info returns it, or a name that ends in @DIGEST."
    if not check:
        raise Failure("bad_setting", message, remedy)
    return {
        "changed": True,
        "reference": None,
        "digest": None,
        "pulled": True,
        "replica": None,
        "failed_replicas": [],
        "problems": [problem("bad_setting", message, remedy, WARNING)],
        "diff": {"before": {str(name): "unknown"}, "after": {str(name): "present"}},
    }


def _registry_of(endpoint: Endpoint | None, engine: Engine) -> Registry | None:
    if not endpoint:
        return None
    address = parse_address(endpoint["address"], "registry.address")
    return Registry(address, endpoint.get("ca_cert"), endpoint.get("auth") or trust.kept_login(engine, address))


def _detour(engine: Engine, registry: Registry | None) -> Detour | None:
    proxy = engine.daemon_proxy() if registry else None
    return daemon_proxy.detour(proxy, registry.address) if proxy and registry else None


def _download(engine: Engine, reference: str, source: Registry, detour: Detour | None, params: PullParams) -> None:
    """Pull, and try again after a passing fault. Where the daemon goes through its proxy, that is the first thing to mend."""
    try:
        transfer.with_retries(lambda: engine.pull(reference, source.address, source.auth, params["timeout"]), params["retries"])
    except Failure as failure:
        if detour and failure.problem["code"] in FROM_A_PROXY:
            raise Failure("proxy_failed", f"{detour.message}. {failure}", detour.remedy) from failure
        if failure.problem["code"] == "registry_denied" and own_registry.is_its_ca(source.ca_cert):
            raise Failure.of({**failure.problem, "remedy": NO_LOGIN}) from failure
        if failure.problem["code"] in FROM_THE_REGISTRY and source.address != NO_REGISTRY:
            raise Failure.of({**failure.problem, "remedy": FROM_THE_REGISTRY[failure.problem["code"]]}) from failure
        raise


def _with_record(wanted: PulledImage, recorded: PulledImage | None, params: PullParams) -> PulledImage:
    """Add what the node's state has of an image."""
    if not recorded:
        return wanted
    layers = recorded["layers"] if params["layers"] is None else wanted["layers"]
    return {**recorded, **wanted, "layers": layers, "ours": wanted["ours"] or recorded["ours"]}


@dataclass
class _Puller:
    """The steps of one task that download or discard, and what they have found."""

    engine: Engine
    source: Registry
    replicas: list[Endpoint]
    detour: Detour | None
    state: NodeState
    params: PullParams
    check: bool
    prefetched: prefetch.Prefetched = field(default_factory=prefetch.Prefetched)

    def download(self, reference: str) -> None:
        _download(self.engine, reference, self.source, self.detour, self.params)

    def require_served(self, reference: str) -> None:
        """Raise unless an image that the node has could be pulled again. Pulling it as it is tries the engine's way to the registry."""
        lost = lost_part(reference, self.source.address, self.source.ca_cert, self.source.auth)
        if lost:
            remedy = "Mirror the image again. Nothing was deleted on the node."
            raise Failure("image_not_found", f"The registry lacks {lost}, which {reference} needs", remedy)
        if not self.check:
            self.download(reference)

    def discard(self, reference: str) -> mending.Plan:
        """Discard the node's copy of an image, as far as that can be done."""
        plan = mending.plan(self.engine, reference, self.state, self.require_served)
        if plan.images and not self.check:
            plan.problems += mending.discard(self.engine, reference, plan, self.state)
        return plan

    def finish_discarding(self) -> list[Problem]:
        """Go on where a run was interrupted while it removed images. What is in the way now is only a warning."""
        problems: list[Problem] = []
        for reference, entry in mending.unfinished(self.engine, self.state).items():
            if entry["is_due"] and self.engine.image_id(reference):
                try:
                    problems += self.discard(reference).problems
                except Failure as failure:
                    problems.append(failure.problem)
        return [{**each, "severity": WARNING} for each in problems]

    def fetch(self, image: PulledImage, is_missing: bool) -> list[Problem]:
        """Pull an image, and all that was discarded. It comes last, so that a survey misses it until the others are back."""
        engine, state, reference = self.engine, self.state, image["local_reference"]
        _report_progress(engine, image["name"], image["layers"], state)
        if is_missing and not engine.uses_hub:
            self.prefetched = prefetch.prefetch(engine, image, self.replicas, state, self.params["timeout"])
        warnings = mending.restore_others(engine, reference, state, self.download)
        if is_missing:
            prefetch.past_leftovers(lambda: self.download(reference), self.prefetched.failed)
        if reference in mending.unfinished(engine, state):
            mending.restore_names(engine, reference, state)
        return warnings


def pull(params: PullParams, check: bool) -> Pulled:
    """Do the work of the module image_pull."""
    name = parse_reference(params["name"])
    digest = chosen_digest(name, params["digest"], platform_name())
    if not digest:
        return _without_digest(name, check)
    endpoint = read_endpoint(params["registry"], "registry")
    replicas = [endpoint_at(each["address"], each, f"replicas[{number}]") for number, each in enumerate(params["replicas"])]
    state = node_state.load_to_change(check)
    engine = chosen_engine(params, state)
    registry = _registry_of(endpoint, engine)
    if engine.uses_hub and not params["reference"]:
        message = f"The engine {engine.name} pulls nothing: it runs what was built in the hub"
        raise Failure("bad_setting", message, "Give the path of that as reference, or choose another engine.")
    reference = params["reference"] or derived_reference(name, digest, registry.address if registry else None)

    trust_files = trust.without_foreign(engine.trust_files(registry.address, registry.ca_cert, registry.auth), state) if registry else {}
    key = node_state.image_key(engine.facts, reference)
    was_interrupted = key in state["images"] and "prefetched_as" in state["images"][key]
    missing = not (engine.has_name(reference) if was_interrupted else engine.image_id(reference))

    # The files and the image are recorded before they exist, so that an interrupted run leaves nothing unaccounted for.
    state["files"] += trust_files
    wanted: PulledImage = {
        "name": str(name),
        "digest": digest,
        "local_reference": reference,
        "layers": params["layers"] or [],
        "engine": engine.facts,
        "ours": missing,
    }
    image = state["images"][key] = _with_record(wanted, state["images"].get(key), params)
    diff: Diff = {"before": {}, "after": {}}
    if node_state.save(state, check):
        diff["before"][str(node_state.PATH)], diff["after"][str(node_state.PATH)] = "outdated", f"records {name}"
    for path in trust.write(trust_files, check):
        diff["before"][path], diff["after"][path] = "missing or outdated", "current"

    unfinished = mending.unfinished(engine, state)
    detour = _detour(engine, registry) if missing or unfinished or params["again"] else None
    puller = _Puller(engine, registry or Registry(NO_REGISTRY), replicas, detour, state, params, check)
    problems = [problem("pulled_through_proxy", detour.message, detour.remedy)] if detour else []
    for each in unfinished:
        diff["before"][each], diff["after"][each] = "discarded", "present"
    if unfinished and not check:
        problems += puller.finish_discarding()
        missing = missing or not engine.has_name(reference)
    if missing:
        diff["before"][reference], diff["after"][reference] = "absent", "present"
    if (missing or unfinished) and not check:
        problems += puller.fetch(image, missing)

    # An image that has only just come may have been given another's damaged layer, so it goes again too.
    if params["again"] and not engine.uses_hub and not (missing and check):
        plan = puller.discard(reference)
        problems += plan.problems
        for stored in plan.images:
            diff["before"].update(dict.fromkeys(stored.names, "present"))
            diff["after"].update(dict.fromkeys(stored.names, "pulled again"))
        if plan.images and not check:
            problems += puller.fetch(image, is_missing=True)
        missing = missing or bool(plan.images)
    if was_interrupted and not missing:
        diff["before"]["names at replicas"], diff["after"]["names at replicas"] = "present", "absent"
    if not check and "prefetched_as" in image:
        prefetch.drop_names(engine, image)
        node_state.save(state, check)
    return {
        "changed": bool(diff["after"]),
        "reference": reference,
        "digest": digest,
        "pulled": missing,
        "replica": puller.prefetched.replica,
        "failed_replicas": puller.prefetched.failed,
        "problems": problems if check else problems + engine.protect(reference),
        "diff": diff,
    }
