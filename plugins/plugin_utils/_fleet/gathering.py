"""Makes the controller's record of a node from its settings, its survey and its history."""

from __future__ import annotations

import dataclasses
from typing import Any

from ...module_utils._problems import errors, problem
from ...module_utils._types import NodeFacts
from ...module_utils._vendors.known import VENDORS
from .._planning.plans import expected_cards
from .._settings.groups import NodeSettings, SiteImage
from .._state.history import StateFolder
from .._state.node import Node
from .results import Outcome, WithWarnings


class CheckedSettings(Outcome):
    """What the action _settings returns. One that failed has only last_run."""

    last_run: str
    node: dict[str, Any]  # the fields of NodeSettings
    run_wide: dict[str, str]
    pipelining: bool


class Survey(WithWarnings, NodeFacts):
    """The keys of NodeFacts are there if the module ran, even where the engine failed."""


def _node_settings(checked: CheckedSettings, facts: NodeFacts) -> NodeSettings:
    """Rebuild the settings from their registered form. A site image counts only on Apptainer, where its base is the image."""
    settings = dataclasses.replace(NodeSettings(**checked["node"]), site_image=None)
    given, engine = checked["node"]["site_image"], facts["engine"]
    if not given or not engine or engine["name"] != "apptainer":
        return settings
    site_image = SiteImage(given["definition"], given["base"], tuple(given["conda"]), tuple(given["pip"]))
    images = {vendor: [site_image.base] for vendor in VENDORS} if site_image.base else settings.images
    return dataclasses.replace(settings, site_image=site_image, images=images)


def new_node(host: str, checked: CheckedSettings, survey: Survey, state: StateFolder) -> Node:
    history, active, standing = state.history(host), survey["deployments"]["active"], survey["standing"]
    last_problems = history["report"]["problems"] if history["report"] else []
    node = Node(
        host,
        _node_settings(checked, survey),
        survey,
        run_wide=checked["run_wide"],
        pipelining=checked["pipelining"],
        started_with=active,
        active=active,
        worked_before=active["vendor"] if active else history["vendor"],
        last_errors={each["code"] for each in errors(last_problems)},
        hold=standing["hold"] if standing["membership"] else history["hold"],
    )
    node.cards = expected_cards(node, history["cards"])
    failure = survey.get("problem") or next(iter(errors(survey.get("problems", []))), None)
    if failure:  # Its hardware is still worth reporting.
        node.stop(failure)
    elif checked["node"]["site_image"] and not node.uses_hub and "setting_ignored" not in node.settings.ignore_checks:
        message = f"pytorch_site_image needs Apptainer, and this node has {node.engine['name']}. It gets the image without your additions"
        node.add_problems(problem("setting_ignored", message))
    return node
