"""Stand-ins for the modules that talk to upstreams and registries. In check mode, nothing that they change is saved."""

from ansible_collections.torchyard.cluster.plugins.module_utils._problems import Failure, problem
from ansible_collections.torchyard.cluster.plugins.module_utils._system.reference import (
    mirror_tag,
    parse_reference,
    stored_as,
)

from flow.world import PLATFORM, Registry


def _resolve(world, name):
    """Return the lock entry that a tag or a digest means upstream."""
    wanted = parse_reference(name)
    for published, entries in world.upstream.items():
        if not wanted.digest and published == str(wanted):
            return entries[-1]
        if wanted.digest and parse_reference(published).mirror_path == wanted.mirror_path:
            for entry in entries:
                if wanted.digest in (entry["digest"], entry["platforms"][PLATFORM]["digest"]):
                    return entry
    raise Failure("image_not_found", f"The upstream has no {wanted}")


def image_info(call):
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


def _mirror_one(call, name, digest):
    """Copy one image. digest is None for a name that is still to be resolved."""
    name, registry = str(parse_reference(name)), _target(call)
    outcome = {"name": name, "platform": PLATFORM, "digest": digest, "path": parse_reference(name).mirror_path}
    try:
        digest = digest or _resolve(call.world, name)["platforms"][PLATFORM]["digest"]
        missing = stored_as(name, digest) not in registry.images
        if missing:
            _resolve(call.world, f"{name.partition('@')[0]}@{digest}")
            registry.images.append(stored_as(name, digest))
    except Failure as failure:
        return {**outcome, "tag": None, "copied": False, "problem": failure.problem}
    return {**outcome, "digest": digest, "tag": mirror_tag(name, PLATFORM, digest), "copied": missing, "problem": None}


def image_mirror(call):
    wanted = [(name, None) for name in call.params["images"] or []]
    wanted += [(image["name"], image["digest"]) for image in call.params["resolved"] or []]
    images = [_mirror_one(call, name, digest) for name, digest in wanted]
    result = {
        "changed": any(image["copied"] for image in images),
        "images": images,
        "digests": {name: {PLATFORM: image["digest"]} for (name, _), image in zip(wanted, images) if image["digest"]},
    }
    problems = [image["problem"] for image in images if image["problem"]]
    return {**result, "problem": problems[0]} if problems else result


def _cleanup(removed):
    return {"changed": bool(removed), "removed": removed, "freed": 10**9 * len(removed), "problems": []}


def registry(call):
    before = call.machine.registry
    if call.params["state"] == "absent":
        call.machine.registry = None
        return _cleanup(["torchyard-registry"] if before else [])
    if not call.params["address"]:
        return {"problem": problem("bad_setting", "The registry has no address")}
    address = f"{call.params['address']}:{call.params['port']}"
    call.machine.registry = Registry(address, f"the CA of {call.host}\n", before.images if before else [])
    changed = call.machine.registry != before
    return {
        "changed": changed,
        "ready": not (changed and call.check),
        "registry": {
            "address": address,
            "ca_cert": None if call.check and not before else call.machine.registry.ca_cert,
        },
    }


def registry_prune(call):
    if not call.machine.registry:
        return _cleanup([])
    images = call.machine.registry.images
    call.machine.registry.images = [image for image in images if image in call.params["keep"]]
    return _cleanup([image for image in images if image not in call.params["keep"]])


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
    "_registry_prune": registry_prune,
    "_registry_contents": registry_contents,
}
