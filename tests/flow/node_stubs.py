"""Stand-ins for the modules that run on nodes. In check mode, nothing that they change is saved."""

import dataclasses
import os
from unittest import mock

from ansible_collections.torchyard.cluster.plugins.module_utils._engines.known import ENGINES, engine_of, find_engine
from ansible_collections.torchyard.cluster.plugins.module_utils._hub.layout import PROFILE
from ansible_collections.torchyard.cluster.plugins.module_utils._monitoring import acting
from ansible_collections.torchyard.cluster.plugins.module_utils._monitoring.settings import CheckSettings
from ansible_collections.torchyard.cluster.plugins.module_utils._node import launch, launcher, open_findings, state, survey, switching
from ansible_collections.torchyard.cluster.plugins.module_utils._node.state import held_images
from ansible_collections.torchyard.cluster.plugins.module_utils._problems import Failure, errors, of_device, problem
from ansible_collections.torchyard.cluster.plugins.module_utils._system.fileio import fingerprint
from ansible_collections.torchyard.cluster.plugins.module_utils._system.host import Host
from ansible_collections.torchyard.cluster.plugins.module_utils._system.ledger import Ledger
from ansible_collections.torchyard.cluster.plugins.module_utils._system.probing import label
from ansible_collections.torchyard.cluster.plugins.module_utils._system.process import Outcome
from ansible_collections.torchyard.cluster.plugins.module_utils._system.reference import (
    parse_address,
    parse_reference,
    stored_as,
)
from ansible_collections.torchyard.cluster.plugins.plugin_utils import _payload

from flow import programs
from flow.world import PLATFORM, Refusal

TORCH = {"cuda": None, "hip": None, "file": "/opt/torch/__init__.py", "python": "3.12.0"}
HEALTHY_TFLOPS = 50.0


def _require_engine(machine):
    if machine.engine_stopped:
        raise Failure("engine_stopped", "containerd does not answer")
    return machine.hardware["engine"]


def _engine(call, name):
    """Return the facts of the engine that has this name. With auto, a node keeps to the engine of its active image."""
    active = state.default_in(_state(call.machine))["active"]
    if name == "auto" and active:
        name = active["engine"]["name"]
    if name not in ENGINES or not ENGINES[name].uses_hub:
        return _require_engine(call.machine)
    with programs.on_host(call):
        return find_engine([name], hub=call.params["hub"]).facts


def _has_image(machine, reference):
    """A path is that of a build in the hub."""
    return os.path.exists(reference) if os.path.isabs(reference) else reference in machine.images


def _present(machine):
    """Return those of the images that it has pulled, or that its versions name, which it really has."""
    held = [image["local_reference"] for version in state.versions_in(_state(machine)).values() for image in held_images(version)]
    return [reference for reference in sorted({*machine.images, *held}) if _has_image(machine, reference)]


def _other_engines(call, facts):
    """Describe the engines that some versions have in place of the node's own, or are to get."""
    in_use = [version["active"]["engine"]["name"] for version in call.machine.versions.values()]
    view = {"store": facts["store"], "support": facts["support"], "present": facts["present"], "problem": None}
    return {name: {**view, "engine": _engine(call, name)} for name in {*call.params["other_engines"], *in_use} - {facts["engine"]["name"]}}


def write_files(machine, files):
    """Record files by their fingerprints, as node_info reports them. Returns whether any differed."""
    before = dict(machine.files)
    machine.files.update({path: fingerprint(text.strip()) for path, text in files.items()})
    return machine.files != before


def _is_named(machine, image):
    name = parse_reference(image["name"]).usual_name
    return not name or machine.tags.get(name) == image["digest"]


def _busy(machine, deployment):
    return {unit["device"]: "process 4242" for unit in deployment["spec"]["units"]} if machine.busy else {}


def _state(machine):
    named = {"versions": machine.versions, "default_version": machine.default_version, "former_default": machine.former_default}
    return {**state.empty(), **machine.deployments, "membership": machine.membership, "hold": machine.hold, **named}


def _store(machine, stored):
    machine.deployments = {"active": stored["active"], "previous": stored["previous"]}
    for key in ("membership", "hold", "versions", "default_version", "former_default"):
        setattr(machine, key, stored.get(key))


def _on_its_disk(call):
    """Let real code keep its files in the host's own folder."""
    return mock.patch.object(state, "PATH", call.disk / "state.json")


def _record(call):
    with _on_its_disk(call):
        return open_findings.load()


def _standing(call):
    return {
        "machine": call.name,
        "hardware": call.machine.firmware_id,
        "former_default": call.machine.former_default,
        "membership": call.machine.membership,
        "hold": state.default_in(_state(call.machine))["hold"],
        "mark": state.mark_of(_state(call.machine)),
        "damaged": False,
        "working": call.machine.stalls_at == "image_pull",
        "records": Ledger(call.disk / "clusters").readable(),
        "ended_findings": _record(call)["ended"],
        "is_root": True,
    }


def node_info(call):
    machine, stored = call.machine, _state(call.machine)
    active = state.default_in(stored)["active"]
    facts = {
        **machine.hardware,
        "hostname": call.host,
        "other_engines": {},
        "images": list(machine.images.values()),
        "present": _present(machine),
        "named": bool(active) and _is_named(machine, active["image"]),
        "busy": _busy(machine, active) if active else {},
        "files": launcher.summarised(machine.files),
        "lacks_pigz": machine.lacks_pigz,
        "lacks_toolkit": False,
        "findings": _record(call)["findings"],
        "standing": _standing(call),
        "problems": [],
    }
    survey.add_versions(facts, state.versions_in(stored), machine.default_version)
    try:
        facts["engine"] = _engine(call, call.params["engine"])
    except Failure as failure:
        unknown = {"engine": None, "store": None, "present": [], "named": False}
        return {**facts, **unknown, "problems": [failure.problem], "problem": failure.problem}
    return {**facts, "other_engines": _other_engines(call, facts)}


def prepare_node(call):
    installs = call.machine.lacks_pigz and call.params["install_pigz"]
    if installs:
        call.machine.lacks_pigz = False
    return {**node_info(call), "changed": installs}


def image_pull(call):
    machine, params = call.machine, call.params
    engine, name = _engine(call, params["engine"]), parse_reference(params["name"])
    digest = params["digest"][PLATFORM] if isinstance(params["digest"], dict) else params["digest"] or name.digest
    assert digest, "image_pull needs a digest"
    endpoint = params["registry"] or {}
    address = parse_address(endpoint.get("address") or name.host, "The registry's address")
    path = stored_as(str(name), digest) if endpoint.get("address") else f"{name.repository}@{digest}"
    reference = params["reference"] or address.locate(path)

    if params["job"] and not params["wait"]:  # It is only started.
        return {"progress": "", "bytes_read": 0}
    missing, replica, failed_replicas = reference not in machine.images or params["again"], None, []
    if engine_of(engine).uses_hub and not call.check:
        engine_of(engine).require(reference)
    elif missing and endpoint.get("address") and not call.check:
        for each in params["replicas"]:
            try:
                call.world.download(each, [path], call.host)
            except Refusal as refusal:
                failed_replicas.append({"address": each["address"], "problem": problem(*refusal.args)})
            else:
                replica = each["address"]
                break
        call.world.download(endpoint, [path], call.host, with_layers=not replica)

    if missing:
        machine.damaged = [each for each in machine.damaged if each != digest]
    layers = params["layers"] or machine.images.get(reference, {}).get("layers", [])
    image = {"name": str(name), "digest": digest, "local_reference": reference, "layers": layers, "engine": engine, "ours": True}
    machine.images[reference] = image
    trusted = write_files(machine, engine_of(engine).trust_files(address, endpoint.get("ca_cert"), endpoint.get("auth")))
    result = {"reference": reference, "digest": digest, "pulled": missing, "replica": replica, "failed_replicas": failed_replicas}
    return {**result, "changed": missing or trusted, "problems": []}


def _find_image(machine, name):
    """Find an image by its reference, by its upstream name and digest, or by its usual name."""
    wanted = parse_reference(name)
    for reference, image in machine.images.items():
        if name == reference or (wanted.digest and stored_as(name, wanted.digest) in reference):
            return {"name": image["name"], "digest": image["digest"], "local_reference": reference}
    if str(wanted) in machine.tags:
        return {"name": str(wanted), "digest": machine.tags[str(wanted)], "local_reference": str(wanted)}
    raise Failure("image_not_found", f"{name} is not on the node")


def _deployment(call):
    """Return the deployment that the call gives, or one for the image that it names, or the active one."""
    machine, params = call.machine, call.params
    engine = _require_engine(machine)
    if params["name"]:
        vendor = machine.hardware["accelerator"]["vendor"]
        keys = ("launch_flags", "shm_size", "engine_args", "apptainer_args", "ignore_checks")
        spec, _ = launch.launch_spec(machine.hardware, engine, vendor, launch.LaunchOptions(*map(params.get, keys)))
        image = _find_image(machine, params["name"])
        return {"image": image, "vendor": vendor, "engine": engine, "spec": spec, "binds": [], "pip": {}}
    deployment = params["deployment"] or state.default_in(_state(machine))["active"]
    if not deployment:
        raise Failure("not_deployed", "The node has no active image")
    if not call.check and not _has_image(machine, deployment["image"]["local_reference"]):
        raise Failure("image_not_found", f"{deployment['image']['local_reference']} is not on the node")
    return deployment


def _probe(machine, deployment, unit):
    """Return a device's result, and its problems."""
    device = {key: unit[key] for key in ("device", "pci_address", "pci_id", "uuid", "model", "partition")}
    if machine.busy:
        found = of_device(unit, problem("device_busy", f"{label(unit)} is in use by process 4242"))
        return {**device, "status": "untested", "matmul_tflops": {}}, [found]
    if "--bad-flag" in deployment["spec"]["engine_args"]:
        found = problem("settings_break_image", "The image passes without pytorch_engine_args, and fails with it")
        return {**device, "status": "fail", "matmul_tflops": {}}, [found]
    if deployment["image"]["digest"] in machine.damaged or machine.crashes:
        found = of_device(unit, problem("device_crashed", f"{label(unit)}: the probe was killed by SIGBUS"))
        return {**device, "status": "fail", "matmul_tflops": {}}, [found]
    if deployment["image"]["digest"] in machine.broken_in:
        found = of_device(unit, problem("wrong_result", f"{label(unit)}: the product is wrong"))
        return {**device, "status": "fail", "matmul_tflops": {}}, [found]
    rates = {"float32": HEALTHY_TFLOPS * machine.speed}
    return {**device, "status": "pass", "matrix_size": 4096, "matmul_tflops": rates}, []


def _verify(call):
    machine, params, deployment = call.machine, call.params, _deployment(call)
    devices, problems = [], []
    for unit in deployment["spec"]["units"]:
        if not params["devices"] or unit["device"] in params["devices"]:
            device, found = _probe(machine, deployment, unit)
            devices.append(device)
            problems += found
    statuses = {device["status"] for device in devices}
    broken = [reference for reference, image in machine.images.items() if image["digest"] in machine.broken_in]
    assert not params["compare_with"] or _has_image(machine, params["compare_with"]), "There is no such image to compare with"
    old_image_passes = params["compare_with"] and params["compare_with"] not in broken
    regressed = [each["device"] for each in problems if each["code"] == "wrong_result" and old_image_passes]
    problems = [{**each, "category": "image"} if each["device"] in regressed else each for each in problems]
    result = {
        "level": params["level"],
        "devices": devices,
        "problems": problems,
        "torch": None if machine.busy else {**TORCH, "version": machine.torch},
        "regressed": regressed,
        "allreduce": None,
        "allreduce_failed": False,
        "status": statuses.pop(),
    }
    if params["level"] == "full" and [device["status"] for device in devices] == ["pass", "pass"]:
        result["links"] = {
            "devices": [device["device"] for device in devices],
            "pci_addresses": [device["pci_address"] for device in devices],
            "gbps": [[None, machine.link_gbps], [machine.link_gbps, None]],
            "path": [[None, 0], [0, None]],
            "paths": [{"name": "NVLink x12", "route": "direct", "peer_access": True}],
        }
    if params["name"]:
        result["deployment"] = deployment
    return result


def _verify_or_say_why_not(call, **params):
    try:
        return _verify(dataclasses.replace(call, params={**call.params, **params}))
    except Failure as failure:
        return {"status": "fail", "problems": [failure.problem]}


def image_verify(call):
    if call.check:
        return {"skipped": True, "msg": "Nothing is probed in check mode."}
    others = {name: _verify_or_say_why_not(call, **probe) for name, probe in (call.params["versions"] or {}).items()}
    result = _verify_or_say_why_not(call) if call.params["deployment"] or not others else {"status": "untested", "problems": []}
    found = [each for tested in (result, *others.values()) for each in errors(tested["problems"])]
    return {**result, **({"versions": others} if others else {}), **({"problem": found[0]} if found else {})}


def image_activate(call):
    machine, stored = call.machine, _state(call.machine)
    changes = call.params["versions"] or switching.as_default(stored, _deployment(call), call.params["rollback"])
    for switch in changes["switches"].values():
        _deployment(dataclasses.replace(call, params={"name": None, "deployment": switch["deployment"]}))  # It must be there.
    before = state.versions_in(stored), stored["default_version"]
    switching.record(stored, changes, call.params["enrolment"])
    _store(machine, stored)
    if call.params["enrolment"] and call.params["enrolment"]["is_clone"]:
        with _on_its_disk(call):
            open_findings.remove(call.check)

    default = state.default_in(stored)["active"]
    renamed = bool(default) and not _is_named(machine, default["image"])
    if renamed:
        machine.tags[parse_reference(default["image"]["name"]).usual_name] = default["image"]["digest"]
    installed = write_files(machine, _payload.launcher_files(machine.hardware["python"]))
    return {
        "changed": installed or renamed or (state.versions_in(stored), stored["default_version"]) != before,
        "deployments": state.deployments_in(stored),
        "versions": state.versions_in(stored),
        "default_version": stored["default_version"],
        "not_switched": {},
        "problems": [],
    }


def node_cleanup(call):
    machine, files, stored = call.machine, [], _state(call.machine)
    if call.params["everything"]:
        files, machine.files, stored = list(machine.files)[-1:], {}, state.empty()
    for name in state.due_for_removal(state.versions_in(stored), stored["default_version"], call.params["declared"]):
        state.set_version(stored, name, state.no_version())
    _store(machine, stored)
    kept = {image["digest"] for version in state.versions_in(stored).values() for image in held_images(version)}
    references = [reference for reference, image in machine.images.items() if image["digest"] not in kept]
    for reference in references:
        gone = machine.images.pop(reference)
        machine.tags = {name: digest for name, digest in machine.tags.items() if digest != gone["digest"]}
    removed = files + references
    return {"changed": bool(removed), "removed": removed, "freed": 10**9 * len(references), "problems": []}


def profile(call):
    call.machine.membership = call.machine.membership or call.params["membership"]
    return {"changed": write_files(call.machine, {PROFILE: call.params["text"]})}


def allreduce(call):
    if not call.params["wait"]:
        call.machine.jobs.append(call.params["job"])
        return {"result": None}
    ranks = call.params["place"]["nodes"] * len(call.params["deployment"]["spec"]["units"])
    members = [name for name, machine in call.world.machines.items() if call.params["job"] in machine.jobs]
    outcome = {"ranks": ranks, "library": "gloo", "bus_gbps": min(call.world.machines[name].link_gbps for name in members)}
    return {"result": {"allreduce": outcome, "missing": [], "problems": []}}


class Slurm(Host):
    """A host with an empty disk, that answers scontrol and sinfo from the world."""

    def __init__(self, call):
        super().__init__(str(call.disk))
        self.call = call

    def tool(self, name, *words):
        machine, settings = self.call.machine, dict(word.split("=", 1) for word in words if "=" in word)
        if name == "sinfo":
            return Outcome(0, "".join(f"{host} {each.slurm_reason}\n" for host, each in self.call.world.machines.items()), "")
        if words[0] == "update":
            machine.slurm_reason = settings.get("Reason")
        state = f"IDLE+DRAIN\n Reason={machine.slurm_reason}" if machine.slurm_reason else "IDLE"
        return Outcome(0, f"NodeName={self.call.name}\n State={state}\n", "")


def act(call):
    """Records and drains by the real code. The metrics go to the host's own folder."""
    settings = CheckSettings(**call.params["settings"])
    settings = dataclasses.replace(settings, metrics_dir=settings.metrics_dir and f"{call.disk}/metrics")
    with _on_its_disk(call), mock.patch.object(acting, "Host", lambda: Slurm(call)):
        return acting.act(call.params["checked"], settings, call.check, call.params["counted"])


STUBS = {
    "_act": act,
    "_registry_ports": lambda _call: {},  # A test makes it fail with the machine's "fails".
    "node_info": node_info,
    "_prepare_node": prepare_node,
    "image_pull": image_pull,
    "image_verify": image_verify,
    "image_activate": image_activate,
    "_node_cleanup": node_cleanup,
    "_profile": profile,
    "_allreduce": allreduce,
}
