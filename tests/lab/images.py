"""Container images for the lab's upstream registry: layers built here, pushed with skopeo."""

import gzip
import hashlib
import io
import json
import os
import platform
import shutil
import tarfile
import tempfile
from pathlib import Path

from . import node_image, tools
from .cache import cached, sh

ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
CONDA_SUBDIR = {"amd64": "linux-64", "arm64": "linux-aarch64"}[ARCH]
PATH = "/opt/conda/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
OCI = "application/vnd.oci.image."


def _sha256(stream):
    digest = hashlib.sha256()
    while chunk := stream.read(1 << 20):
        digest.update(chunk)
    return f"sha256:{digest.hexdigest()}"


def _layer(name, recipe, write_tar):
    def build(folder):
        write_tar(folder / "layer.tar")
        with open(folder / "layer.tar", "rb") as stream:
            diff_id = _sha256(stream)
        sh("pigz", "--fast", "--no-name", folder / "layer.tar")
        with open(folder / "layer.tar.gz", "rb") as stream:
            (folder / "layer.json").write_text(json.dumps({"diff_id": diff_id, "digest": _sha256(stream)}))

    folder = cached(name, recipe, build)
    return {**json.loads((folder / "layer.json").read_text()), "path": folder / "layer.tar.gz"}


def base_layer():
    """glibc and BusyBox: enough to run a shell, or a conda environment."""
    script = (
        'mkdir -p "$1/tmp" "$1/root" "$1/usr/bin" && chmod 1777 "$1/tmp" && chroot "$1" /bin/busybox --install -s /usr/bin'
        ' && echo root:x:0:0::/root:/bin/sh >"$1/etc/passwd" && printf "root:x:0:\\nvideo:x:44:\\n" >"$1/etc/group"'
        ' && { [ -e "$1/bin/sh" ] || ln -s busybox "$1/bin/sh"; } && rm -rf "$1/usr/lib/"*/gconv'
    )
    return _layer("base-layer", script, lambda tar: sh(
        "mmdebstrap", "--variant=extract", "--include=libc6,busybox", f"--extract-hook={script}", "bookworm", tar))  # fmt: skip


def _conda_layer(name, specs, unused):
    def write_tar(tar):
        with tempfile.TemporaryDirectory(dir=tar.parent) as root:
            tools.conda_create(f"{root}/opt/conda", specs, "--relocate-prefix", "/opt/conda")
            sh("tar", "--create", "--file", tar, "--directory", root, *(f"--exclude={name}" for name in unused), "opt")

    return _layer(name, (specs, unused), write_tar)


def torch_layer():
    unused = ["include", "*.a", "share/doc", "share/man", "share/terminfo/[b-uw-z]", "sympy/*/tests"]
    return _conda_layer("torch-current-layer", tools.TORCH, unused)


def unpacked_torch():
    """The folder /opt/conda of torch_layer()."""
    layer = torch_layer()
    return cached("torch-unpacked", layer["digest"], lambda folder: sh("tar", "-xf", layer["path"], "-C", folder)) / "opt/conda"


def python_layer():
    """Python and pip where torch_layer() has them, and no PyTorch."""
    specs, unused = ["python=3.11", "pip"], ["include", "*.a", "share", "tcl8*", "tk8*", "idlelib"]
    return _conda_layer("python-layer", specs, unused)


def files_layer(files):
    """A small layer from {path: text or bytes}. A Path in their place makes a link to that."""
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            if isinstance(content, Path):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, str(content), b""
            data = content.encode() if isinstance(content, str) else content
            entry.size, entry.mode = len(data), 0o755
            archive.addfile(entry, io.BytesIO(data))
    packed = gzip.compress(plain.getvalue(), compresslevel=1, mtime=0)
    return {"diff_id": _sha256(io.BytesIO(plain.getvalue())), "digest": _sha256(io.BytesIO(packed)), "data": packed}


def noise_layer(folder, megabytes):
    """A layer that cannot be compressed, as real ones cannot be further. It is for copying, and holds no tar."""
    path = Path(tempfile.mkstemp(dir=folder)[1])
    script = 'head -c "$2" /dev/zero | openssl enc -aes-128-ctr -pbkdf2 -k "$1" | pigz -0 >"$1"'
    sh("bash", "-o", "pipefail", "-c", script, "bash", path, megabytes * 10**6)
    with open(path, "rb") as stream:
        digest = _sha256(stream)
    return {"diff_id": digest, "digest": digest, "path": path}


def random_layer(megabytes):
    """A new layer that cannot be compressed, and that engines can unpack."""
    return files_layer({"noise": os.urandom(megabytes * 10**6)})


def registry_layer():
    """Debian's Distribution binary, at the path that it has in the official image."""
    with tarfile.open(node_image.root_archive()) as archive:
        return files_layer({"bin/registry": archive.extractfile("." + node_image.REGISTRY_BINARY).read()})


def bash_files():
    """Debian's bash and its library, for publish_torch. The vendors' images have it, and the lab's base has only BusyBox."""
    with tarfile.open(node_image.root_archive()) as archive:
        paths = [path for path in archive.getnames() if path.endswith(("bin/bash", "/libtinfo.so.6"))]
        return {path.removeprefix("./"): archive.extractfile(path).read() for path in paths}


def _put(layout, media_type, document):
    data = json.dumps(document).encode()
    digest = _sha256(io.BytesIO(data))
    (layout / "blobs" / digest.replace(":", "/")).write_bytes(data)
    return {"mediaType": OCI + media_type, "digest": digest, "size": len(data)}


def _put_layer(layout, layer):
    blob = layout / "blobs" / layer["digest"].replace(":", "/")
    if not blob.exists():
        blob.symlink_to(layer["path"]) if "path" in layer else blob.write_bytes(layer["data"])
    return {"mediaType": OCI + "layer.v1.tar+gzip", "digest": layer["digest"], "size": blob.stat().st_size}


def push(destination, layers, *, options=(), env=None, entrypoint=None, cmd=("sh",), architectures=(ARCH,)):
    """Push an image, as an index if it has several architectures. Returns {architecture: manifest digest}."""
    layout = Path(tempfile.mkdtemp())
    try:
        (layout / "blobs/sha256").mkdir(parents=True)
        settings = {"Env": [f"{k}={v}" for k, v in {"PATH": PATH, **(env or {})}.items()], "Entrypoint": entrypoint, "Cmd": cmd}
        manifests = {}
        for arch in architectures:
            where = {"architecture": arch, "os": "linux"}
            rootfs = {"type": "layers", "diff_ids": [layer["diff_id"] for layer in layers]}
            config = _put(layout, "config.v1+json", {**where, "created": "2026-01-01T00:00:00Z", "config": settings, "rootfs": rootfs})
            manifest = {"schemaVersion": 2, "mediaType": OCI + "manifest.v1+json", "config": config,
                        "layers": [_put_layer(layout, layer) for layer in layers]}  # fmt: skip
            manifests[arch] = {**_put(layout, "manifest.v1+json", manifest), "platform": where}
        index = {"schemaVersion": 2, "mediaType": OCI + "index.v1+json", "manifests": list(manifests.values())}
        top = _put(layout, "index.v1+json", index) if len(manifests) > 1 else index["manifests"][0]
        (layout / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [top]}))
        (layout / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
        sh("skopeo", "--insecure-policy", "copy", "--all", "--quiet", *options, f"oci:{layout}", f"docker://{destination}")
        return {arch: manifest["digest"] for arch, manifest in manifests.items()}
    finally:
        shutil.rmtree(layout)
