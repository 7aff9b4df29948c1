"""Stand-ins for the modules that talk to upstreams and registries, or serve bundles. Check mode saves none of their changes."""

import base64
import dataclasses
from pathlib import Path
from unittest import mock

from ansible_collections.torchyard.cluster.plugins.module_utils._node import lock_host
from ansible_collections.torchyard.cluster.plugins.module_utils._problems import Failure, problem
from ansible_collections.torchyard.cluster.plugins.module_utils._registry import cleanup, login, ownership
from ansible_collections.torchyard.cluster.plugins.module_utils._system import lease, own_registry
from ansible_collections.torchyard.cluster.plugins.module_utils._system.ledger import NO_CLUSTER, Ledger
from ansible_collections.torchyard.cluster.plugins.module_utils._system.reference import (
    mirror_tag,
    parse_reference,
    stored_as,
)

from flow.world import PLATFORM, Registry, login_of


def _resolve(world, name):
    """Return the lock entry that a tag or a digest means upstream. A world without any is inside an air gap."""
    if not world.upstream:
        raise Failure("registry_unreachable", "No upstream answers")
    wanted = parse_reference(name)
    for published, entries in world.upstream.items():
        if not wanted.digest and published == str(wanted):
            return entries[-1]
        if wanted.digest and parse_reference(published).mirror_path == wanted.mirror_path:
            for entry in entries:
                if wanted.digest in (entry["digest"], entry["platforms"][PLATFORM]["digest"]):
                    return entry
    raise Failure("image_not_found", f"The upstream has no {wanted}")


def _ledger(call):
    return ownership.ledger_of(str(call.disk))


def _in_cluster_registry(call, name):
    """Answer for an image that is asked for in the cluster's registry, as its only source."""
    address, wanted = call.params["upstreams"][0]["address"], parse_reference(name)
    registry = call.machine.registry if address.startswith("127.") else call.world.registry_at(address.rpartition("/")[0])
    if not registry or stored_as(name, wanted.digest) not in registry.images:
        raise Failure("image_not_found", f"The registry has no {name}")
    return {"name": name, "digest": wanted.digest, "platforms": {PLATFORM: registry.described[wanted.digest]}}


def image_info(call):
    first = call.params["upstreams"][0] if call.params["upstreams"] else {}
    if first.get("host") and not first.get("omnia"):
        return _in_cluster_registry(call, call.params["name"])
    return {"name": str(parse_reference(call.params["name"])), **_resolve(call.world, call.params["name"])}


def _target(call):
    """Return the registry that the call names, or else the one on its host."""
    address = (call.params["registry"] or {}).get("address")
    found = call.world.registry_at(address) if address else call.machine.registry
    if found:
        return found
    if call.check and not address:
        return Registry("", None)
    raise Failure("registry_unreachable", f"No registry answers at {address or call.host}")


def _from_source(call, name, digest):
    """Describe an image, if the bundle or else the upstream has it."""
    if not call.params["blobs"]:
        return _resolve(call.world, f"{name.partition('@')[0]}@{digest}")["platforms"][PLATFORM]
    image = next(image for image in call.params["resolved"] if image["digest"] == digest)
    folder = Path(call.params["blobs"])
    is_in_reach = call.is_local or folder.is_relative_to(call.disk)
    for blob in (digest, image["config"]["digest"], *(layer["digest"] for layer in image["layers"])):
        if not call.check and not (is_in_reach and (folder / blob.removeprefix("sha256:")).exists()):
            raise Failure("image_not_found", f"The bundle has no {blob}")
    return {"digest": digest, "config": image["config"], "layers": image["layers"], "created": None, "env": {}}


def _mirror_one(call, name, digest):
    """Copy one image. digest is None for a name that is still to be resolved."""
    name, registry = str(parse_reference(name)), _target(call)
    outcome = {"name": name, "platform": PLATFORM, "digest": digest, "path": parse_reference(name).mirror_path}
    try:
        digest = digest or _resolve(call.world, name)["platforms"][PLATFORM]["digest"]
        missing = stored_as(name, digest) not in registry.images
        if missing:
            registry.described[digest] = _from_source(call, name, digest)
            registry.images.append(stored_as(name, digest))
    except Failure as failure:
        return {**outcome, "tag": None, "copied": False, "problem": failure.problem}
    return {**outcome, "digest": digest, "tag": mirror_tag(name, PLATFORM, digest), "copied": missing, "problem": None}


def image_mirror(call):
    wanted = [(name, None) for name in call.params["images"] or []]
    wanted += [(image["name"], image["digest"]) for image in call.params["resolved"] or []]
    images = [_mirror_one(call, name, digest) for name, digest in wanted]
    if not call.params["registry"]:
        stored = [stored_as(image["name"], image["digest"]) for image in images if image["digest"]]
        _ledger(call).claim(call.params["cluster"] or NO_CLUSTER, stored, call.check)
    result = {
        "changed": any(image["copied"] for image in images),
        "images": images,
        "digests": {name: {PLATFORM: image["digest"]} for (name, _), image in zip(wanted, images) if image["digest"]},
    }
    problems = [image["problem"] for image in images if image["problem"]]
    return {**result, "problem": problems[0]} if problems else result


def _cleanup(removed):
    return {"changed": bool(removed), "removed": removed, "freed": 10**9 * len(removed), "problems": []}


def _ca_of(host):
    body = base64.b64encode(f"{own_registry.CA_SUBJECT} of {host}".encode()).decode()
    return f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"


def registry(call):
    before = call.machine.registry
    if call.params["state"] == "absent":
        call.machine.registry = None
        return _cleanup(["torchyard-registry"] if before else [])
    if not call.params["address"]:
        return {"problem": problem("bad_setting", "The registry has no address")}
    address = f"{call.params['address']}:{call.params['port']}"
    auth = None if call.params["anonymous"] else login_of(call.host)
    call.machine.registry = dataclasses.replace(before or Registry("", None), address=address, ca_cert=_ca_of(call.host), auth=auth)
    changed = call.machine.registry != before
    return {
        "changed": changed,
        "ready": not (changed and call.check),
        "registry": {
            "address": address,
            "ca_cert": None if call.check and not before else call.machine.registry.ca_cert,
            "sealed_login": login.seal(login_of(call.host), call.params["login_key"]),
        },
    }


def replica(call):
    """A start is answered with progress, as the real module does. The call that follows it does the work."""
    params = call.params
    if not params["wait"]:
        return {"progress": "", "bytes_read": 0}
    if call.machine.lacks_distribution and not params["image_digest"]:
        return {"registry": None, "platform": PLATFORM}
    served = registry(dataclasses.replace(call, params={**params, "state": "present"}))
    own, wanted = call.machine.registry, [stored_as(image["name"], image["digest"]) for image in params["resolved"]]
    _ledger(call).claim(params["cluster"], wanted, call.check)
    damaged = ["sha256:bad"] if params["scrub"] and own.damaged else []
    if damaged:
        own.images, own.damaged = [], False
    lacking = [image for image in wanted if image not in own.images]
    if lacking and params["fill"]:
        call.world.download(params["source"], lacking, call.host)
        own.images += lacking
    changed = served["changed"] or (bool(lacking) and (params["fill"] or call.check))
    is_whole = served["ready"] and (params["fill"] or not lacking)
    return {**served, "changed": changed, "platform": PLATFORM, "is_whole": is_whole, "damaged": damaged, "problems": []}


def registry_cleanup(call):
    """The real module decides, by the real records. Only the deleting is done here."""
    registry = call.machine.registry
    if not registry:
        return _cleanup([])

    def delete(images, *_arguments):
        registry.images = [image for image in registry.images if image not in images]
        return _cleanup(images)

    def uninstall(*_arguments):
        call.machine.registry = None
        return _cleanup(["torchyard-registry"])

    with (
        mock.patch.multiple(cleanup, _delete=delete, uninstall=uninstall),
        mock.patch.multiple(ownership, is_ours=lambda _storage: True, mirrored=lambda _storage: registry.images),
        mock.patch.object(cleanup.service, "config_path", lambda _unit: call.disks.parent),
    ):
        return cleanup.clean({**call.params, "storage": str(call.disk)}, call.check)


def cluster_lock(call):
    on_node = not call.params["storage"]
    ledger = Ledger(call.disk / "clusters") if on_node else _ledger(call)
    with mock.patch.object(lease, "FOLDER", call.disk / "runs"):
        return lock_host.attend(call.params, ledger, on_node or bool(call.machine.registry), call.check)


def cluster_records(call):
    return {"records": _ledger(call).readable()}


def registry_contents(call):
    address = (call.params["registry"] or {}).get("address")
    found = call.world.registry_at(address) if address else call.machine.registry
    asked = [stored_as(image["name"], image["digest"]) for image in call.params["images"] or []]
    asked += [f"{donor['path']}@{donor['digest']}" for donor in call.params["donors"] or []]
    present = [image for image in asked if found and image in found.images]
    return {"present": present, "needs_image": False, "platform": PLATFORM}


STUBS = {
    "image_info": image_info,
    "image_mirror": image_mirror,
    "registry": registry,
    "_replica": replica,
    "_registry_cleanup": registry_cleanup,
    "_cluster_lock": cluster_lock,
    "_cluster_records": cluster_records,
    "_registry_contents": registry_contents,
}
