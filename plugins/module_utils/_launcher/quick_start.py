"""Starts pytorch-run, and spares it the imports that it will not use. The code that it shares with the modules has many."""

from __future__ import annotations

import gc
import sys
import zipimport
from types import ModuleType

SELDOM_USED = ("argparse", "hashlib", "platform", "shutil", "socket", "subprocess", "tempfile")


class _NotYetImported(ModuleType):
    """Stands in for a module until one of its names is used. importlib's LazyLoader would load it at the next import statement."""

    def __getattr__(self, name: str) -> object:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(__import__(self.__name__), name)


class _Importer(zipimport.zipimporter):
    """Python's own loads or compiles each module twice, the first time only to learn its file's name."""

    def get_filename(self, fullname: str) -> str:
        stem = f"{self.archive}/{fullname.replace('.', '/')}"
        return f"{stem}/__init__.py" if self.is_package(fullname) else f"{stem}.py"


def prepare() -> None:
    """Call this before any other import."""
    gc.disable()  # The launcher is gone before it has garbage worth collecting.
    for name in SELDOM_USED:
        sys.modules.setdefault(name, _NotYetImported(name))
    sys.path_hooks.insert(0, _Importer)
    sys.path_importer_cache.clear()


def run(library: str, release_folder: str | None = None) -> int:
    """Run pytorch-run, and return its exit status. library is the folder of its zipapp."""
    prepare()
    from .cli import main

    return main(f"{library}/container", release_folder)
