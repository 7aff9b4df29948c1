"""What the role's tags choose. A tag runs its own step, and all the steps before it."""

from __future__ import annotations

from collections.abc import Collection

TAGS = MIRROR, PULL, VERIFY, ACTIVATE = "pytorch_mirror", "pytorch_pull", "pytorch_verify", "pytorch_activate"


def of_the_role(run_tags: Collection[str], skip_tags: Collection[str]) -> str:
    """Return the tag with which Ansible enters the role: one of ours that the command line asks for, if there is any.

    Were the role to have all four, skipping one of them would skip the whole role.
    """
    asked = [tag for tag in TAGS if (tag in run_tags or "tagged" in run_tags) and tag not in skip_tags]
    return asked[0] if asked else "untagged"


def chosen(run_tags: Collection[str], skip_tags: Collection[str], task_tags: Collection[str]) -> list[str]:
    """Return the tags whose steps are to run. task_tags has those that the site has put on the role, which choose all of it."""
    sites_own = {"all", "tagged", *task_tags} - set(TAGS)
    is_whole = "always" in task_tags or not sites_own.isdisjoint(run_tags)
    last = max((TAGS.index(tag) for tag in TAGS if tag in run_tags and not is_whole), default=len(TAGS))
    return [tag for tag in TAGS[: last + 1] if tag not in skip_tags]
