"""The first release, from git's history, and the small cluster on which tests let it write its files."""

import io
import json
import shutil
import subprocess
import tarfile

from . import cluster, images, tools
from .cache import CHECKOUT

COMMIT = "a1acbd31fe805771f4a070672408154c106fdaf6"
NAME = COMMIT[:7]
MISSING = f"this clone lacks commit {NAME}"
GIT = ["git", "-c", "safe.directory=*", "-C", str(CHECKOUT)]

IMAGE = "docker.io/lab/compat:1"
# The images hold two small files, so that a bundle of them can be committed. The node lends them a system and PyTorch.
LENT_FOLDERS = ("/bin", "/lib", "/lib64", "/usr", "/opt/conda")


def available():
    """Whether this clone has the release. A shallow clone or a copy of the tree does not."""
    argv = [*GIT, "cat-file", "-e", f"{COMMIT}^{{commit}}"]
    return subprocess.run(argv, capture_output=True, check=False, timeout=60).returncode == 0


def extract(folder):
    """Write the release's files into a folder and return it, for Site.use_collection()."""
    packed = subprocess.run([*GIT, "archive", COMMIT], stdout=subprocess.PIPE, check=True, timeout=60).stdout
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(folder)
    return folder


def boot_node(site):
    """Give the site one new node, on which the images of publish() run real PyTorch. Returns the node."""
    torch = tools.torch_environment()
    node = site.boot("compat", shares=[torch])
    node.sh(f"mkdir /opt/conda; mount --bind {torch} /opt/conda")
    site.nodes = [node]
    site.variables.update(
        pytorch_images={"cpu": IMAGE},
        pytorch_engine_args=[f"--volume={folder}:{folder}:ro" for folder in LENT_FOLDERS],
        pytorch_slow_history_shortfall=1,  # The stored rates may be another machine's.
    )
    return node


def use_plain_registry(site):
    """Give the site an empty registry of its own. Its address is fixed, so stored references to it stay true."""
    registry = site.registry(tls=False)
    site.head = None
    site.variables["pytorch_registry"] = {"address": f"http://{registry.address}:5000"}


def publish(version):
    """Move the upstream's tag to an image that has this number in /version. Returns its digest."""
    layers = [images.files_layer({"common": "in every version"}), images.files_layer({"version": str(version)})]
    return cluster.publish(IMAGE.removeprefix("docker.io/"), layers)[images.ARCH]


def export(site, name, request):
    """Export a bundle for a request, into the site's folder of that name."""
    site.play("bundle_export", pytorch_bundle=name, pytorch_bundle_request=str(request))


def deploy_and_update(site):
    """Deploy version 1, and update to version 2 by way of a bundle. Returns the two digests.

    The site's folder then has bundle-1, with all of version 1, and bundle-2, which lacks the layer that they share.
    """
    request = site.report / "request.json"
    first = publish(1)
    site.play("survey")
    export(site, "bundle-1", request)
    site.play(pytorch_verify_level="none")

    second = publish(2)
    site.play("survey")
    export(site, "bundle-2", request)
    site.play("bundle_import", pytorch_bundle="bundle-2")
    site.play(pytorch_update=True)
    return first, second


def store(site, folder):
    """Copy the files that deploy_and_update() left on the controller and the node into a folder."""
    for name in ("bundle-1", "bundle-2"):
        shutil.copytree(site.folder / name, folder / name)
    shutil.copytree(site.lock.parent, folder / "state", ignore=shutil.ignore_patterns("running"))
    (folder / "report").mkdir()
    for name in ("report.json", "request.json"):
        shutil.copyfile(site.report / name, folder / "report" / name)
    (folder / "node-state.json").write_text(site.nodes[0].sh("cat /var/lib/torchyard/state.json"))


def restore(site, folder):
    """Put back what store() copied. The node pulls the images that its state lists, so the registry must have them."""
    shutil.rmtree(site.lock.parent)
    shutil.copytree(folder / "state", site.lock.parent)
    shutil.copytree(folder / "report", site.report, dirs_exist_ok=True)
    node, text = site.nodes[0], (folder / "node-state.json").read_text()
    node.write("/var/lib/torchyard/state.json", text)
    state = json.loads(text)
    for image in state["images"].values():
        node.sh(f"nerdctl --insecure-registry pull --quiet {image['local_reference']}")
    node.sh(f"nerdctl tag {state['active']['image']['local_reference']} {IMAGE}")
