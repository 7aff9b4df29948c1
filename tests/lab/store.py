"""Has the working tree deploy two small sites, and keeps what it stored there as the fixtures of its format.

Usage: make lab-prepare lab-up; tests/lab/run python -m lab.store NEW_FOLDER
"""

import contextlib
import functools
import gzip
import http.server
import shutil
import sys
import tarfile
import tempfile
import threading
import zipfile
from pathlib import Path

from . import cluster, fixtures, hpc, images, tiny_packages, tools
from .cache import CACHE, CHECKOUT
from .site import Site

STORAGE = "/var/lib/torchyard/registry"


def boot_lenders(site, *names):
    """Give the site new nodes, on which the images of publish() run real PyTorch."""
    torch = tools.torch_environment()
    site.nodes = [site.boot(name, shares=[torch]) for name in names]
    for node in site.nodes:
        node.sh(f"mkdir /opt/conda; mount --bind {torch} /opt/conda")
    site.variables.update(
        pytorch_engine_args=fixtures.LENT,
        pytorch_slow_history_shortfall=1,  # The stored rates may be another machine's.
    )


def publish(name, version):
    """Move an upstream tag to an image that has this version in /version. Returns its digest."""
    layers = [images.files_layer({"common": "in every version"}), images.files_layer({"version": str(version)})]
    return cluster.publish(name.removeprefix("docker.io/"), layers)[images.ARCH]


def carry(site, bundle, outside=None, **variables):
    """Bring the site what it asks for, in a bundle."""
    site.play("survey")
    request = str(site.report / "request.json")
    (outside or site).play("bundle_export", pytorch_bundle=str(bundle), pytorch_bundle_request=request, **variables)
    site.play("bundle_import", pytorch_bundle=str(bundle))


@contextlib.contextmanager
def served(folder):
    """Give a folder an address on loopback, so that no lock names its path."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def pack(machine, folder, archive):
    """Keep a machine's folder as an archive, which holds the links and the empty folders that git would not."""
    machine.sh(f"tar --create --sort=name --numeric-owner --file=/tmp/packed.tar --directory={folder} .")
    with tempfile.TemporaryFile() as stream:
        stream.writelines(machine.container.get_archive("/tmp/packed.tar")[0])
        stream.seek(0)
        with tarfile.open(fileobj=stream) as outer:
            archive.write_bytes(gzip.compress(outer.extractfile("packed.tar").read(), mtime=0))


def keep_controller_and_nodes(site, folder):
    shutil.copytree(site.lock.parent, folder / "state", ignore=shutil.ignore_patterns("running*"))
    (folder / "nodes").mkdir()
    for node in site.nodes:
        (folder / f"nodes/{node.name}.json").write_text(node.sh("cat /var/lib/torchyard/state.json"))


def keep_extras(site, folder):
    """Have a user install a package that has a command."""
    node, wheel = site.nodes[0], tiny_packages.wheel(site.folder, "extra", "1.0", text="def main(): print('extra ran')")
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("extra-1.0.dist-info/entry_points.txt", "[console_scripts]\nextra = extra:main\n")
    node.copy_in(wheel, f"/root/{wheel.name}")
    node.sh("cd; pytorch-run --install --no-index --no-compile --find-links=. extra")
    pack(node, "/root/.local/share/torchyard", folder / "extras.tar.gz")


def keep_hub(centre, folder):
    """SIF files and the launcher's code are large and are no stored data, so only their names are kept."""
    centre.login.sh(f"cd {hpc.HUB}; truncate --size=0 images/*.sif launcher/*/*.pyz; rm -r launcher/*/*.zip launcher/*/*/*")
    pack(centre.login, hpc.HUB, folder / "hub.tar.gz")
    keep_controller_and_nodes(centre, folder)


def site_with_containers(scratch, folder):
    """stable is the default, and was updated; a third image of it waits. The node held was rolled back. old is retired."""
    with contextlib.closing(Site(scratch, [], None)) as site:
        site.head = site.boot("keeper", engine=None)
        site.head.install("skopeo", "docker-registry")
        boot_lenders(site, "free", "held")
        versions = {name: {"images": {"cpu": f"docker.io/lab/{name}:1"}} for name in ("stable", "next", "old")}
        site.variables.update(pytorch_versions=versions, pytorch_default_version="stable")
        for name in versions:
            publish(f"lab/{name}:1", f"{name} 1")
        carry(site, folder / "bundle-1")
        site.play(pytorch_verify_level="none")
        publish("lab/stable:1", "stable 2")
        carry(site, folder / "bundle-2", pytorch_update=True)
        site.play(pytorch_update=True, pytorch_verify_level="none")
        site.play("rollback", "--limit=held", pytorch_rollback_versions="stable", pytorch_verify_level="none")
        del versions["old"]
        site.play()
        (folder / "report").mkdir()
        shutil.copy(site.report / "report.json", folder / "report")
        publish("lab/stable:1", "stable 3")
        carry(site, folder / "bundle-3", pytorch_update=True)
        shutil.copy(site.report / "request.json", folder / "report")
        keep_controller_and_nodes(site, folder)
        pack(site.head, STORAGE, folder / "registry.tar.gz")
        keep_extras(site, folder)


def site_with_a_hub(scratch, folder):
    """A SIF file that was updated, and a conda environment from a bundle. A second bundle, with a newer helper-lib, waits."""
    channel = tiny_packages.conda_channel(scratch / "channel")
    with contextlib.closing(hpc.centre(scratch)) as centre, served(channel) as address:
        outside = Site(scratch / "outside", [], None)
        outside.variables.update(pytorch_conda_program=str(tools.micromamba()), pytorch_conda_channels=[address])
        del centre.variables["pytorch_wheel_dir"]
        centre.variables.update(pytorch_conda_channels=["/shared/channel"], pytorch_engine="apptainer")
        for version in ("1", "2"):
            centre.use_tiny("lab/sif:1", files={"version": version})
            centre.play("apptainer", pytorch_update=True)
        centre.variables["pytorch_versions"] = {"solved": {"env_tool": "conda"}}
        carry(centre, scratch / "first", outside)
        centre.play("apptainer")
        tiny_packages.conda_package(channel, "helper-lib", "2.0")
        carry(centre, folder / "bundle", outside, pytorch_update=True)
        keep_hub(centre, folder)


def refuse_private_text(folder, scratch):
    """Exit if a file holds a private key or a path of the machine that wrote it."""
    for path in filter(Path.is_file, folder.rglob("*")):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for text in ("PRIVATE KEY", str(CHECKOUT), str(CACHE), str(scratch)):
            if text.encode() in content:
                sys.exit(f"{path.relative_to(folder)} holds {text!r}, so nothing was kept.")


def main(folder):
    with tempfile.TemporaryDirectory() as name:
        scratch, stored = Path(name), Path(name, "stored")
        site_with_containers(scratch / "containers", stored)
        site_with_a_hub(scratch / "centre", stored / "centre")
        refuse_private_text(stored, scratch)
        shutil.copytree(stored, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
