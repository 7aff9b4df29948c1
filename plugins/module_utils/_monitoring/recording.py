"""Makes a probe count that a play has run by itself, through the module image_verify."""

from __future__ import annotations

import dataclasses
import os

from .._health import findings
from .._health.checks import Checking
from .._node import open_findings
from .._node import state as node_state
from .._node.evidence import unprobed_cards, with_evidence
from .._node.state import NodeState
from .._node.survey import pci_addresses
from .._node.verify import Verified, VerifyParams
from .._problems import COMPUTED, place_of, status_of
from .._system.probing import identity
from .._types import Check, Deployment
from . import own_health
from .acting import act
from .settings import CheckSettings


def _settings(state: NodeState, params: VerifyParams) -> CheckSettings:
    """Return the settings that the node keeps, with what the task exempts besides."""
    kept = CheckSettings.of(state["membership"])
    return dataclasses.replace(
        kept,
        vendor=kept.vendor if params["vendor"] == "auto" else params["vendor"],
        ignore_devices=[*kept.ignore_devices, *pci_addresses(params["ignore_devices"])],
        ignore_checks=[*kept.ignore_checks, *params["ignore_checks"]],
    )


def _check(result: Verified, deployment: Deployment, params: VerifyParams, state: NodeState) -> Check:
    """An image that users do not have says something of the hardware only if some device has computed correctly in it."""
    build, offered = node_state.build_of(deployment["image"]), node_state.offered_builds(node_state.versions_in(state))
    accelerator, of_health = own_health.look(deployment, state["membership"], _settings(state, params))
    tested = {device["device"]: device for device in result["devices"]}
    listed = [tested.get(unit["device"]) or identity(unit) for unit in deployment["spec"]["units"]]
    devices = with_evidence([*listed, *unprobed_cards(listed, accelerator)], accelerator, [*of_health, *result["problems"]])

    checking = Checking(devices, [build, *offered])
    checking.add_health(accelerator, of_health)
    checking.add_probe(
        devices,
        [each for each in result["problems"] if build in offered or each["category"] == "hardware"],
        build,
        result["level"],
        burned_in=params["burn_in"] > 0,
        allreduce_failed=result["allreduce_failed"],
        may_drain=build in offered or any(device["status"] in COMPUTED for device in listed),
    )
    return checking.check


def record(result: Verified, deployment: Deployment, params: VerifyParams) -> bool:
    """Bring the node's findings up to date, and add those of the tested devices to the result. Return whether anything changed."""
    state, open_now, changed = node_state.load(), open_findings.load()["findings"], False
    settings = _settings(state, params)
    if os.geteuid() == 0:
        acted = act(_check(result, deployment, params, state), settings)
        open_now, changed = acted["findings"], acted["changed"]
        result["problems"] += acted["problems"]

    places, images = (None, *map(place_of, result["devices"])), (None, node_state.build_of(deployment["image"]))
    counting = findings.in_force(open_now, result["devices"], settings)
    own = [each for each in counting if place_of(each) in places and (each["drains"] or each["image"] in images)]
    result["problems"] += findings.reminders(own, result["problems"])
    result["status"] = status_of(result["problems"], result["devices"])
    return changed
