# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Makes a tag run its own step and all that the step needs."""

from __future__ import annotations

from collections.abc import Callable, Collection

DOCUMENTATION = r"""
name: _tags
short_description: The tag that makes a step run for the sake of a later one (private)
version_added: 1.1.0
description:
  - Private to the collection's roles, and may change in any release.
  - A step gets the tag of a later step only if the command line asks for that tag. Were it always to have it,
    C(--skip-tags pytorch_activate) would skip it too.
  - The value is one tag, because ansible-core 2.16 fails on a templated list of tags that follows a dynamic include.
author: Torchyard maintainers (!UNKNOWN)
positional: step
options:
  _input: {description: The variable C(ansible_run_tags)., type: list, elements: str, required: true}
  step: {description: The step's own tag. Left out for the tasks that every step needs., type: str}
"""

EXAMPLES = r"""
tags: [pytorch_pull, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_pull') }}"]
"""

RETURN = r"""
_value: {description: "The first later step that is asked for. If there is none, the step's own tag, or C(untagged).", type: str}
"""

STEPS = ["pytorch_mirror", "pytorch_pull", "pytorch_verify", "pytorch_activate"]  # Each needs those before it.


def later_tag(run_tags: Collection[str], step: str | None = None) -> str:
    later_steps = STEPS[STEPS.index(step) + 1 :] if step else STEPS
    for tag in later_steps:
        if tag in run_tags or "tagged" in run_tags:
            return tag
    return step or "untagged"


class FilterModule:
    def filters(self) -> dict[str, Callable[..., str]]:
        return {"_tags": later_tag}
