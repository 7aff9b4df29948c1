# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Makes a tag run its own step and all that the step needs."""

from __future__ import annotations

from collections.abc import Callable, Collection

DOCUMENTATION = r"""
name: _tags
short_description: The tags that a step's tasks get in this run (private)
version_added: 1.1.0
description:
  - Private to the collection's roles, and may change in any release.
  - A step has its own tag, and those of later steps if the command line asks for them. Were it always to have those,
    C(--skip-tags pytorch_activate) would skip it too.
author: Torchyard maintainers (!UNKNOWN)
positional: step
options:
  _input: {description: The variable C(ansible_run_tags)., type: list, elements: str, required: true}
  step: {description: The step's own tag. Left out for the tasks that every step needs., type: str}
"""

EXAMPLES = r"""
tags: ["{{ ansible_run_tags | torchyard.cluster._tags('pytorch_pull') }}"]
"""

RETURN = r"""
_value: {description: The tags., type: list, elements: str}
"""

STEPS = ["pytorch_mirror", "pytorch_pull", "pytorch_verify", "pytorch_activate"]  # Each needs those before it.


def tags(run_tags: Collection[str], step: str | None = None) -> list[str]:
    own, later = ([step], STEPS[STEPS.index(step) + 1 :]) if step else ([], STEPS)
    return own + [tag for tag in later if tag in run_tags or "tagged" in run_tags]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., list[str]]]:
        return {"_tags": tags}
