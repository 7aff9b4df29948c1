"""Finds the bundle's folder on the controller."""

from __future__ import annotations

from pathlib import Path

from ...module_utils._problems import Failure
from .._settings.groups import BundleSettings


def bundle_folder(settings: BundleSettings) -> Path:
    if not settings.bundle:
        raise Failure("bad_setting", "pytorch_bundle is not set", "Name the bundle's folder with -e pytorch_bundle=PATH.")
    return Path(settings.bundle).absolute()
