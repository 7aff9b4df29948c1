"""Prints text for people: tables and progress. A callback would print it as quoted JSON."""

from __future__ import annotations

import functools

from ansible import constants
from ansible.errors import AnsibleError
from ansible.plugins.loader import callback_loader
from ansible.utils.display import Display


@functools.cache
def _stdout_is_for_people() -> bool:
    """Tell whether the stdout callback is Ansible's default one, or derives from it."""
    try:
        chosen = callback_loader.get(constants.DEFAULT_STDOUT_CALLBACK, class_only=True)
    except AnsibleError:
        return False
    # The loader may make a class of its own for each name of the default callback.
    defaults = tuple(callback_loader.get(name, class_only=True) for name in ("default", "ansible.builtin.default"))
    return chosen is not None and issubclass(chosen, defaults)


def show(text: str) -> None:
    """Print text as it is. It goes to stderr if stdout may be read by a program, so that JSON stays valid."""
    Display().display(text, stderr=not _stdout_is_for_people())
