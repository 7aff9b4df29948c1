"""Notices two names in the inventory for one machine."""

from __future__ import annotations

from collections import defaultdict

from ...module_utils._problems import ERROR, problem
from .._state.host import Host
from .._state.run import Run


def _wish(node: Host) -> str:
    """Return all that two names must agree on."""
    wishes = []
    for each in node.versions:
        image, settings = each.plan.image, each.settings
        wishes.append((each.name, image and image.build, each.plan.spec, settings.binds, settings.site_image, each.facts["engine"]))
    return repr(wishes)


def _absent_twin(run: Run, node: Host) -> str | None:
    """Return the other name under which an earlier run or batch deployed to this machine."""
    standing = node.facts["standing"]
    other = node.membership["host"] if node.membership else node.name
    is_absent = other not in run.nodes and other in run.roster.members
    return other if is_absent and run.state.history(other)["machine"] == standing["machine"] else None


def _tell(node: Host, others: list[str], agree: bool) -> None:
    message = f"It is the same machine as {', '.join(others)}"
    if agree:
        node.add_problems(problem("same_machine", message))
    else:
        node.stop(problem("same_machine", f"{message}, for which the settings differ. Nothing was changed on it", severity=ERROR))


def notice(run: Run) -> None:
    """Warn of each such name. Where they ask for different things, only one could be true, so stop them all."""
    machines = defaultdict(list)
    for node in run.nodes.values():
        machines[node.facts["standing"]["machine"]].append(node)
    for twins in machines.values():
        for node in twins:
            others, absent = [each.name for each in twins if each is not node], _absent_twin(run, node)
            if others:
                _tell(node, others, agree=len(set(map(_wish, twins))) == 1)
            elif absent:
                image = node.lead.plan.image
                _tell(node, [absent], agree=not node.active or not image or image.digest == node.active["image"]["digest"])
