"""What a machine outside an air gap must know of the builder, to choose packages for it."""

from __future__ import annotations

import platform

from .._problems import Failure
from . import environment, layout, package_store, venv_python
from .environment_records import BuilderFacts, EnvironmentRecipe


def read(hub: str, recipes: dict[str, EnvironmentRecipe]) -> BuilderFacts:
    root = layout.root(hub)
    facts: BuilderFacts = {
        "glibc": platform.libc_ver()[1],
        "pythons": {},
        "locks": {},
        "packages": package_store.whole_ones(root),
        "problems": {},
    }
    for key, recipe in recipes.items():
        try:
            lock = recipe.get("lock") or environment.lock_of_built(root, recipe, recipe["digest"])
            if lock:
                facts["locks"][key] = lock
            if recipe["tool"] == "pip":
                python = lock["python"] if lock else venv_python.version_text(venv_python.choose(recipe["python"], recipe["torch"]))
                facts["pythons"][key] = python
        except Failure as failure:
            facts["problems"][key] = failure.problem
    return facts
