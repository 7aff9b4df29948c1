"""Facts and image metadata in; for each node an image and a launch spec, or a problem, out. All pure."""

from __future__ import annotations

from collections.abc import Callable

from ...module_utils._engines.known import engine_of
from ...module_utils._node.state import build_of, has_no_base
from ...module_utils._problems import ERROR, WARNING, Failure, errors, problem
from ...module_utils._system.numbers import Record, size_text
from ...module_utils._vendors.known import VENDORS
from .._settings import site_image
from .catalog import candidates

# A manifest gives only compressed sizes. PyTorch images unpack to between two and a little over three times that.
UNPACKED_RATIO = 2.5
BYTES_PER_INODE = 32_000
# kubelet's default hard eviction thresholds for the image file system.
KUBELET_FREE_BYTES, KUBELET_FREE_INODES = 0.15, 0.05

# (name, platform, vendor) -> the name's lock entry; None while it is unresolved. It may raise Failure.
Lookup = Callable[[str, str, str], "Record | None"]


def assess(facts: Record, wishes: Record, worked_before: str | None) -> tuple[str | None, list[Record]]:
    """Whose image the node gets (None: nobody's), and its hardware's problems."""
    accelerator = facts["accelerator"]
    vendor, state, problems = accelerator["vendor"], accelerator["state"], list(accelerator["problems"])
    if state == "broken":
        return None, problems
    if (state == "no_driver" or vendor == "cpu") and worked_before not in (None, "cpu") and wishes["vendor"] != "cpu":
        now = next((entry["message"] for entry in problems if entry["code"] == "no_driver"), "No card is on the PCI bus now")
        remedy = "Restore the driver or the cards. If the node is meant to do without, set pytorch_vendor=cpu for it."
        return None, [problem("accelerator_gone", f"This node's {worked_before} accelerator worked before. {now}", remedy)]
    if state == "no_driver":
        if wishes["require_accelerator"]:
            return None, [{**entry, "severity": ERROR} if entry["code"] == "no_driver" else entry for entry in problems]
        return "cpu", [{**entry, "message": f"{entry['message']}. The node gets the CPU image"} for entry in problems]
    if vendor != "cpu" and not accelerator["devices"]:
        problems.append(problem("devices_undetected", f"pytorch_vendor is {vendor}, but no such card is on the PCI bus"))
    return vendor, problems


def usable_cards(facts: Record, vendor: str) -> list[Record]:
    return [card for card in facts["accelerator"]["devices"] if card["usable"] and card["vendor"] == vendor]


def launch_spec(facts: Record, wishes: Record, vendor: str) -> tuple[Record, list[Record]]:
    spec, problems = VENDORS[vendor].launch(usable_cards(facts, vendor), facts, wishes["launch_flags"] == "omnia")
    engine = engine_of(facts["engine"])
    spec.update(shm_size=wishes["shm_size"], engine_args=wishes["apptainer_args" if engine.uses_hub else "engine_args"])
    return engine.adapt(spec), overridden(problems, wishes)


def overridden(problems: list[Record], wishes: Record) -> list[Record]:
    """A refusal that the admin overrides stays in the report, as a warning."""
    return [
        {**entry, "severity": WARNING, "message": f"{entry['message']} (overridden by pytorch_ignore_checks)"}
        if entry["code"] in wishes["ignore_checks"] and entry["severity"] == ERROR
        else entry
        for entry in problems
    ]


def judge_room(facts: Record, layers: list[Record]) -> list[Record]:
    # A bundle is planned for kinds of node, which have no disk. The hub's room is judged by the builder.
    if "store" not in facts or engine_of(facts["engine"]).uses_hub:
        return []
    store, images = facts["store"], facts["state"]["images"].values()
    present = {layer["digest"] for image in images if image["local_reference"] in facts["present"] for layer in image["layers"]}
    download = sum({layer["digest"]: layer["size"] for layer in layers if layer["digest"] not in present}.values())
    if not download:
        return []
    needs = (
        ("bytes", download * (UNPACKED_RATIO + facts["engine"].get("keeps_compressed", True)), KUBELET_FREE_BYTES, size_text),
        ("inodes", download // BYTES_PER_INODE + 1, KUBELET_FREE_INODES, "{:,.0f} inodes".format),
    )
    for kind, needed, reserve, text in needs:
        free, total = store[f"free_{kind}"], store[f"total_{kind}"]
        situation = f"It needs about {text(needed)} in {store['path']}, which has {text(free)} free"
        if total and needed > free:
            return [problem("disk_full", situation)]
        if total and store["kubelet"] and free - needed < total * reserve:
            return [problem("disk_pressure", f"{situation}; kubelet evicts pods below {text(total * reserve)}")]
    return []


def describe(name: str, entry: Record, platform: str) -> Record:
    """One platform of a lock entry, as plans carry it."""
    return {"name": name, "platform": platform, "upstream_digest": entry["digest"], **entry["platforms"][platform]}


def _judge(name: str, entry: Record, facts: Record, vendor: str) -> list[Record]:
    if facts["platform"] not in entry["platforms"]:
        return [problem("wrong_platform", f"It is built for {', '.join(entry['platforms'])}, and this node is {facts['platform']}")]
    image = describe(name, entry, facts["platform"])
    return VENDORS[vendor].judge(usable_cards(facts, vendor), facts["accelerator"]["driver_version"], image) + judge_room(
        facts, image["layers"]
    )


def choose_image(facts: Record, wishes: Record, vendor: str, lookup: Lookup) -> Record:
    """The first candidate that fits. An image without a digest is the next to resolve."""
    rejected: list[Record] = []
    try:
        for name in candidates(vendor, facts, wishes):
            entry = lookup(name, facts["platform"], vendor)
            if entry is None:
                return {"image": {"name": name, "digest": None}, "rejected": rejected, "problems": []}
            found = _judge(name, entry, facts, vendor)
            problems = overridden(found, wishes) if facts["platform"] in entry["platforms"] else found
            if not errors(problems):
                return {"image": describe(name, entry, facts["platform"]), "rejected": rejected, "problems": problems}
            rejected += [{"name": name, **refusal} for refusal in errors(problems)]
            if vendor not in wishes["images"] and all(refusal["code"].startswith("disk_") for refusal in errors(problems)):
                break  # The catalog falls through for hardware that an image cannot serve, not for a full disk.
    except Failure as failure:
        # An image that cannot be looked up does not lose to the next: an outage must not change what nodes run.
        return {"image": None, "rejected": rejected, "problems": [failure.problem]}
    refusals = [problem(entry["code"], f"{entry['name']}: {entry['message']}", entry["remedy"]) for entry in rejected]
    return {"image": None, "rejected": rejected, "problems": refusals}


def plan_node(facts: Record, wishes: Record, worked_before: str | None, lookup: Lookup) -> Record:
    def choose(vendor: str) -> Record:
        own = site_image.without_base(wishes["site_image"], facts["platform"])
        return {"image": own, "problems": []} if own else choose_image(facts, wishes, vendor, lookup)

    return plan_with(facts, wishes, worked_before, choose)


def plan_with(facts: Record, wishes: Record, worked_before: str | None, choose: Callable[[str], Record]) -> Record:
    """ready says whether to go on. A node with some bad cards has errors and goes on all the same."""
    vendor, hardware = assess(facts, wishes, worked_before)
    plan: Record = {"vendor": vendor, "image": None, "spec": None, "rejected": [], "problems": hardware, "ready": False}
    if not vendor or "support" not in facts:
        return plan
    spec, obstacles = launch_spec(facts, wishes, vendor)
    if facts["store"]["in_ram"] and not engine_of(facts["engine"]).uses_hub:
        obstacles += overridden(
            [problem("store_in_ram", f"{facts['store']['path']} is in RAM, where an image would take memory from jobs")], wishes
        )
    choice = choose(vendor)
    problems = hardware + obstacles + choice["problems"]
    return {**plan, **choice, "spec": spec, "problems": problems, "ready": bool(choice["image"]) and not errors(obstacles)}


def plan_active(facts: Record, wishes: Record, worked_before: str | None, locked: Record | None) -> Record:
    """The plan for testing what a node runs now, with the ways in which that has drifted."""
    vendor, problems = assess(facts, wishes, worked_before)
    plan: Record = {"vendor": vendor, "image": None, "spec": None, "rejected": [], "problems": problems, "ready": False}
    active = facts["state"]["active"]
    if not vendor or "support" not in facts:
        return plan
    if not active or active["image"]["local_reference"] not in facts["present"]:
        gone = active and f"The active image {active['image']['name']} is gone from {facts['engine']['name']}"
        return {**plan, "problems": [*problems, problem("not_deployed", gone or "This node has no active image")]}
    image = active["image"]
    pinned = (locked or {}).get(image["name"], {}).get("platforms", {}).get(facts["platform"], {})
    plan["image"] = {**image, "created": pinned.get("created") if pinned.get("digest") == image["digest"] else None}
    if vendor != active["vendor"]:
        return {
            **plan,
            "problems": [*problems, problem("drift", f"It runs the {active['vendor']} image, but needs the {vendor} one", severity=ERROR)],
        }
    spec, obstacles = launch_spec(facts, wishes, vendor)
    locked_digest = image["digest"] if has_no_base(image) else pinned.get("digest", "no such image")
    drifts = {
        f"It runs {image['name']} at {image['digest'][:19]}; the lock file has {locked_digest[:19]}": locked_digest != image["digest"],
        f"The name {image['name']} no longer points at the active image": not facts["named"],
        "Its devices or flags are no longer those that pytorch-run uses": {**spec, "hints": None} != {**active["spec"], "hints": None},
    }
    problems += obstacles + [problem("drift", message) for message, drifted in drifts.items() if drifted]
    return {**plan, "spec": spec, "problems": problems, "ready": not errors(obstacles)}


def may_activate(deployment: Record, active: Record | None, result: Record | None) -> bool:
    """Verify, then switch. result is None where the admin asked for no verification."""
    if result is None:
        return True
    # A slow device computes correctly, and would be as slow in the old image.
    statuses = {"pass" if device.get("slow") else device["status"] for device in result["devices"]}
    if "pass" in statuses:
        return not result.get("regressed")
    unchanged = active is not None and (build_of(active["image"]), active["spec"]) == (build_of(deployment["image"]), deployment["spec"])
    return "fail" not in statuses and (active is None or unchanged)
