"""The stages that carry images across an air gap: request, export and import."""

from __future__ import annotations

import shutil
from pathlib import Path

from ...module_utils._problems import Failure, errors, problem
from ...module_utils._registry.layout import blob_name
from ...module_utils._system import fileio
from ...module_utils._system.numbers import Record, size_text
from ...module_utils._system.reference import parse_reference
from .._context import Context, skipped
from .._planning import bundle_request, choice
from .._planning.resolver import Resolver, on_mirror_host
from .._report import text
from .._settings import endpoints
from .._state import bundles, lock_file
from .plan import begin, distinct, stock
from .report import conclude


def _folder(context: Context) -> Path:
    if not context.settings["bundle"]:
        raise Failure("bad_setting", "pytorch_bundle is not set", "Name the bundle's folder with -e pytorch_bundle=PATH.")
    return Path(context.settings["bundle"]).absolute()


def _in_registry(context: Context, images: list[Record]) -> Record:
    return context.execute("_stock", images=images, image=context.settings["registry_image"], **endpoints.writer(context))


def write_request(context: Context) -> Record:
    begin(context)
    locked = lock_file.load(context.lock_path) or {}
    known = [*lock_file.images(locked), *lock_file.images(lock_file.load(context.imported_path) or {})]
    known = list({(image["path"], image["digest"]): image for image in known if "layers" in image}.values())
    try:
        answer = _in_registry(context, known)
    except Failure as failure:
        context.share(problems=[{**on_mirror_host(context, failure.problem), "severity": "warning"}])
        answer = {"present": [], "needs_image": False}
    kinds = []
    for node in context.nodes():
        if node["facts"] and (vendor := choice.assess(node["facts"], node["wishes"], node["worked_before"])[0]):
            kinds.append(bundle_request.kind(node, vendor))
    present = [image for image in known if f"{image['path']}@{image['digest']}" in answer["present"]]
    program = {"name": context.settings["registry_image"], "platform": answer["platform"]} if answer["needs_image"] else None
    path = context.report_dir / "request.json"
    if kinds and not context.check:
        fileio.write(path, fileio.json_text(bundle_request.document(kinds, locked, present, program)))
        context.share(request=str(path))
    return {}


def _for_kinds(context: Context, resolver: Resolver, kinds: list[Record]) -> tuple[list[Record], list[Record]]:
    choices = [choice.choose_image(*bundle_request.as_node(each, context.settings["images"]), resolver.lookup) for each in kinds]
    return [choice["image"] for choice in choices if choice["image"]], errors(entry for choice in choices for entry in choice["problems"])


def _registry_image(context: Context, request: Record | None) -> Record | None:
    settings = context.settings
    wanted = request and request["registry_image"]
    if not wanted and settings["bundle_registry_image"]:
        wanted = {"name": settings["registry_image"], "platform": settings["mirror_platforms"][0]}
    if not wanted:
        return None
    resolver = Resolver(context, {}, [])
    try:
        entry = resolver.settle(lambda: resolver.lookup(wanted["name"], wanted["platform"], "cpu"))
    except Failure as failure:
        remedy = "Check pytorch_registry_image, and the address in pytorch_upstreams."
        cause = failure.problem
        raise Failure(
            cause["code"], f"The registry's own image: {failure}", remedy if cause["code"] == "image_not_found" else cause["remedy"]
        ) from failure
    if entry and wanted["platform"] not in entry["platforms"]:
        raise Failure("wrong_platform", f"{wanted['name']} is not built for {wanted['platform']}", "Change pytorch_registry_image.")
    return entry and choice.describe(wanted["name"], entry, wanted["platform"])


def _select(context: Context, request: Record | None) -> tuple[list[Record], Record]:
    """The images to bring and the entries to offer: what the tags mean today, and what the site has pinned but lacks."""

    def choose(resolver: Resolver) -> list[Record]:
        images, problems = resolver.settle(lambda: _for_kinds(context, resolver, request["kinds"]) if request else stock(context, resolver))
        if errors(problems):
            raise Failure.of(errors(problems)[0])
        return images

    today = Resolver(context, {}, [])
    images = choose(today)
    if request and any(today.entries.get(name, {"digest": digest})["digest"] != digest for name, digest in request["pinned"].items()):
        try:
            images += choose(Resolver(context, {}, [], pinned=request["pinned"]))
        except Failure as failure:
            if failure.problem["code"] != "image_not_found":  # Upstreams delete what their tags have left behind.
                raise
    present = {(image["path"], image["digest"]) for image in request["present"]} if request else set()
    return [
        image for image in distinct(images) if (parse_reference(image["name"]).mirror_path, image["digest"]) not in present
    ], today.entries


def export(context: Context) -> Record:
    settings, folder = context.settings, _folder(context)
    settings.check_all()
    request = bundle_request.load(Path(settings["bundle_request"])) if settings["bundle_request"] else None
    images, entries = _select(context, request)
    if not all(image["digest"] for image in images):
        return {"changed": True, "msg": "Check mode cannot resolve the images until skopeo is installed."}
    table = bundles.contents(images, _registry_image(context, request), request["present"] if request else [])
    exists = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
    if exists and not ((folder / bundles.CONTENTS).exists() and bundles.open_verified(folder) == (table, entries)):
        raise Failure("bad_setting", f"{folder} already holds something else", "Set pytorch_bundle to a new folder, or delete that one.")
    if not exists and not context.check:
        _download(context, folder, table, entries)
    sizes = [{blob["digest"]: blob["size"] for blob in image["layers"]} for image in bundles.all_images(table)]
    rows = [
        (
            image["name"],
            image["platform"],
            image["digest"][7:19],
            size_text(sum(size.values())),
            size_text(sum(size.get(each, 0) for each in bundles.carried(image))),
        )
        for image, size in zip(bundles.all_images(table), sizes)
    ]
    lines = text.table(("IMAGE", "PLATFORM", "DIGEST", "SIZE", "IN THE BUNDLE"), rows) if rows else ["The site has every image already."]
    closing = "Check mode: nothing was written." if context.check else f"Bundle: {folder}"
    return {"changed": not exists, **conclude(context, [*lines, "", closing], {}, [])}


def _download(context: Context, folder: Path, table: Record, entries: Record) -> None:
    """Under another name until it is whole."""
    partial = folder.with_name(f".{folder.name}.partial")
    wanted = bundles.all_images(table)
    needed = {digest for image in wanted for digest in bundles.carried(image)}
    try:
        shutil.rmtree(partial, ignore_errors=True)
        fileio.make_folder(partial)
        context.follow(
            "_export",
            folder=str(partial),
            images=[
                {
                    **{key: image[key] for key in ("name", "digest", "layers")},
                    "sources": endpoints.upstreams(context, parse_reference(image["name"])),
                }
                for image in wanted
            ],
            leave_out=[layer["digest"] for image in wanted for layer in image["layers"] if layer["digest"] not in needed],
            timeout=context.settings["transfer_timeout"],
            retries=context.settings["retries"],
        )
        bundles.seal(partial, table, entries)
        partial.rename(folder)
    except OSError as error:
        raise Failure("bad_file", f"Cannot write {folder}: {error.strerror}", "Check the folder's owner and free space.") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def open_bundle(context: Context) -> Record:
    """All that can refuse a bundle happens here, before the registry is touched."""
    context.settings.check_all()
    folder = _folder(context)
    table, entries = bundles.open_verified(folder)
    locked, imported = lock_file.load(context.lock_path) or {}, lock_file.load(context.imported_path) or {}
    images: list[Record] = [{**image, "path": parse_reference(image["name"]).mirror_path} for image in table["images"]]
    donors: list[Record] = [{**donor, "config": None, "layers": []} for image in images for donor in image["donors"]]
    present = _in_registry(context, images + donors)["present"]
    lacking = [image for image in images if f"{image['path']}@{image['digest']}" not in present]
    for base in (f"{donor['path']}@{donor['digest']}" for image in lacking for donor in image["donors"]):
        if base not in present:
            remedy = "Check that the registry runs. Then import the earlier bundle first, or run survey.yml and export again."
            raise Failure("bad_bundle", f"The bundle builds on {base}, which the registry does not have", remedy)
    moved = lock_file.moved(locked, entries)
    waiting = [] if context.settings["update"] else moved
    address = endpoints.registry_address(context)
    begin(context, changing=True, without_nodes=True, images=images, registry={"address": address, "ready": True})
    context.share(
        pins={name: lock_file.merged(locked.get(name), entry) for name, entry in entries.items() if name not in waiting},
        offered={
            **imported,
            **{name: {**lock_file.merged(imported.get(name), entry), "previous": None} for name, entry in entries.items()},
        },
        waiting=waiting,
    )
    digests = {digest for image in [*lacking, *filter(None, [table["registry_image"]])] for digest in bundles.carried(image)}
    # Even a bundle that the registry holds whole is the source, so that the mirror stage never turns to an upstream.
    blobs = str(folder / "blobs/sha256")
    if digests and not context.check:
        blobs = context.upload([folder / blob_name(digest) for digest in sorted(digests)])
    context.share(bundle={"blobs": blobs, "uploaded": not blobs.startswith(str(folder)), "registry_image": table["registry_image"]})
    return {}


def close_bundle(context: Context) -> Record:
    shared = context.shared()
    if shared["bundle"]["uploaded"]:
        context.discard(shared["bundle"]["blobs"])
    if errors(shared["problems"]):
        context.share(pins={})
        return skipped("Not every image is in the registry.")
    notes = [problem("update_waiting", f"The bundle has a newer {name} than the lock file") for name in shared["waiting"]]
    context.share(problems=shared["problems"] + notes)
    return {"changed": lock_file.save(context.imported_path, shared["offered"], context.check)}
