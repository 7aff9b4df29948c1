"""Loads in Ansible's main process what each of its workers would load for itself. A worker lasts for one task on one host."""

from __future__ import annotations

from ansible.plugins.loader import lookup_loader

from .._settings.reading import Settings


def preload() -> None:
    """Call this when an action is imported, which the main process does before it forks the task's workers."""
    lookup_loader.get("torchyard.cluster._orders", class_only=True)
    Settings(lambda _name: None).check_all()  # which compiles the patterns of the checks
