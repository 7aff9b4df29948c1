"""Loads in Ansible's main process what each of its workers would load for itself. A worker lasts for one task on one host."""

from __future__ import annotations

from ansible.plugins.loader import action_loader, filter_loader, lookup_loader, test_loader

from .._settings.reading import Settings


def preload() -> None:
    """Call this when an action is imported, which the main process does before it forks the task's workers."""
    filter_loader.get("default")
    test_loader.get("failed")
    action_loader.get("ansible.builtin.set_fact", class_only=True)
    for name in ("_setting", "_orders"):
        lookup_loader.get(f"torchyard.cluster.{name}", class_only=True)
    Settings(lambda _name: None).check_all()  # which compiles the patterns of the checks
