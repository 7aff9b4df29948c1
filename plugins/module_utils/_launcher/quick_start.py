"""Spares each start of pytorch-run the imports that it will not use. The code that it shares with the modules has many."""

from __future__ import annotations

import gc
import sys
from types import ModuleType

SELDOM_USED = ("argparse", "hashlib", "platform", "shutil", "socket", "subprocess", "tempfile")


class _NotYetImported(ModuleType):
    """Stands in for a module until one of its names is used. importlib's LazyLoader would load it at the next import statement."""

    def __getattr__(self, name: str) -> object:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(__import__(self.__name__), name)


def prepare() -> None:
    """Call this before any other import."""
    gc.disable()  # The launcher is gone before it has garbage worth collecting.
    for name in SELDOM_USED:
        sys.modules.setdefault(name, _NotYetImported(name))
