"""Copies images into the registry, one platform each, by digest."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from .._problems import Failure
from .._system.background import copying, doing
from .._system.numbers import Record
from .._system.reference import parse_address
from .skopeo import Skopeo, ensure_installed, first_source, in_registry
from .storage import Storage


@dataclass(frozen=True)
class Mirror:
    skopeo: Skopeo
    registry: Record
    storage: Storage | None

    @classmethod
    def of(cls, registry: Record, storage: str | None, retries: int = 0, timeout: float = 3600) -> Mirror:
        host = parse_address(registry["address"], "The registry's address").host
        return cls(Skopeo(retries, timeout, host), registry, Storage(storage) if storage else None)

    def has(self, image: Record) -> bool:
        with in_registry(self.registry, f"{image['path']}@{image['digest']}") as pinned:
            return self.skopeo.has(pinned)

    def damaged(self, image: Record, read: bool = False) -> list[str]:
        return self.storage.damaged(list(filter(None, [image["config"], *image["layers"]])), read) if self.storage else []

    def _borrow(self, image: Record) -> None:
        """A bundle leaves out layers that another of the registry's images has. A registry lends them only within a repository."""
        for donor in image["donors"] or []:
            if donor["path"] != image["path"]:
                source, target = f"{donor['path']}@{donor['digest']}", f"{image['path']}:{donor['tag']}"
                with in_registry(self.registry, source) as there, in_registry(self.registry, target) as here:
                    self.skopeo.copy(there, here)

    def ensure(self, image: Record, push: bool, scrub: bool, check: bool, place: str = "") -> bool:
        doing(lambda: f"Checking {image['name']}{place} in the registry")
        damaged = self.damaged(image, scrub)
        if not damaged and self.has(image):
            return False
        if self.storage:
            self.storage.require_room(image["name"], image["layers"])
        if check and push:
            return True
        with contextlib.ExitStack() as stack:
            source = stack.enter_context(first_source(self.skopeo, image["sources"] if push else image["sources"][-1:], image["digest"]))
            target = stack.enter_context(in_registry(self.registry, f"{image['path']}:{image['tag']}"))
            if not push:
                command = f"skopeo copy --preserve-digests {source.name} {target.name}"
                remedy = f"Set pytorch_registry.push, or have the registry's owner run: {command}"
                raise Failure("image_not_found", f"The site's registry does not have {image['path']}@{image['digest']}", remedy)
            if self.storage:
                for digest in damaged:  # or the registry would claim to have them
                    self.storage.blob(digest).unlink(missing_ok=True)
            self._borrow(image)
            copying(f"Mirroring {image['name']}{place}", image["layers"])
            self.skopeo.copy(source, target)
        if not self.has(image):
            raise Failure(
                "copy_failed", f"The copy of {image['name']} has another digest", "Upgrade skopeo to 1.6 or later on the mirror host."
            )
        return True


def mirror(
    check: bool, images: list[Record], registry: Record, storage: str | None, push: bool, scrub: bool, timeout: float, retries: int
) -> Record:
    """In turn, so that a layer which images share moves once. One image's failure does not stop the others."""
    installed = ensure_installed(check)
    if installed and check:
        return {"changed": True, "copied": [image["digest"] for image in images], "problems": {}}
    target, copied, problems = Mirror.of(registry, storage, retries, timeout), [], {}
    for number, image in enumerate(images, 1):
        try:
            if target.ensure(image, push, scrub, check, f" ({number} of {len(images)})"):
                copied.append(image["digest"])
        except Failure as failure:
            problems[f"{image['path']}@{image['digest']}"] = failure.problem
    return {"changed": installed or bool(copied), "copied": copied, "problems": problems}
