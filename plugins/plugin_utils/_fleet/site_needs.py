"""The environments that a survey has found the site to need. Its steps pass this on in the run's folder."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._hub.environment_records import EnvironmentRecipe
from .._settings.groups import NodeSettings
from .._settings.specs import SPECS
from .._settings.versions import OF_ENVIRONMENTS
from .._state.records import WantedEnvironment
from .._state.run import Run

FILE = "needs.pickle"


@dataclass
class SiteNeeds:
    """Both dictionaries have the digests of the recipes as their keys."""

    recipes: dict[str, EnvironmentRecipe] = field(default_factory=dict)
    wanted: dict[str, WantedEnvironment] = field(default_factory=dict)
    present_packages: list[str] = field(default_factory=list)  # their checksums
    without_images: list[str] = field(default_factory=list)  # the hosts that have only environments


def sets_up_environment(settings: NodeSettings, get_variable: Callable[[str], Any]) -> bool:
    """Tell whether the settings speak of the unnamed environment. In the inventory or after -e, even a default value counts."""
    names = [name for name in OF_ENVIRONMENTS if name.startswith("env_")]
    is_named = any(get_variable(f"pytorch_{name}") not in (None, "", []) for name in names)
    return is_named or any(getattr(settings, name) != SPECS[name]["default"] for name in names)


def save(run: Run, needs: SiteNeeds) -> None:
    (run.folder / FILE).write_bytes(pickle.dumps(needs))


def load(run: Run) -> SiteNeeds:
    """Only this run can write to its folder, so the pickle is safe to read."""
    needs: SiteNeeds = pickle.loads((run.folder / FILE).read_bytes())
    return needs
