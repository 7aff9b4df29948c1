"""The lab as a whole: an upstream registry, a head for Torchyard's registry, nodes, and their inventory."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from . import daemon, images, machines, node_image, tools
from .cache import CHECKOUT, SCRATCH, say

FOLDER = CHECKOUT / ".lab"
UPSTREAM = f"{machines.REGISTRY_ADDRESSES['upstream']}:5000"
UPSTREAM_HOSTS = ("docker.io", "nvcr.io", "vault.habana.ai", "ghcr.io")
# Every one holds the CPU build of PyTorch. Only the names and the environment are the vendors'.
STOCK = {
    "pytorch/pytorch:2.13.0-cuda12.6-cudnn9-runtime": {},
    "nvidia/pytorch:25.12-py3": {"CUDA_VERSION": "13.1.0.036", "TORCH_CUDA_ARCH_LIST": "7.5 8.0 8.6 9.0 10.0 12.0+PTX"},
    "rocm/pytorch:rocm7.2.4_ubuntu24.04_py3.12_pytorch_release_2.10.0": {"PYTORCH_ROCM_ARCH": "gfx908;gfx90a;gfx942"},
    "pytorch/pytorch:latest": {},
    "nvidia/pytorch:23.12-py3": {"CUDA_VERSION": "12.3.2.001", "TORCH_CUDA_ARCH_LIST": "6.0 7.0 7.5 8.0 8.6 9.0+PTX"},
    "rocm/pytorch:latest": {"PYTORCH_ROCM_ARCH": "gfx908;gfx90a;gfx942"},
    "gaudi-docker/1.19.0/ubuntu22.04/habanalabs/pytorch-installer-2.5.1:latest": {},
}


def build():
    """Build what the lab needs from the outside network. All of it is cached."""
    for version in ("1.7.7", "2.0.3"):
        tools.nerdctl(version)
    tools.oldest_python()
    machines.credentials()
    images.base_layer()
    images.unpacked_torch()
    node_image.root_archive()


def publish(name, layers, **image):
    """Put an image in the upstream registry. Returns {architecture: manifest digest}."""
    return images.push(f"{UPSTREAM}/{name}", layers, options=["--dest-cert-dir", machines.credentials() / "trust"], **image)


def publish_torch(name, files=None, **image):
    layers = [images.base_layer(), images.torch_layer(), images.files_layer({"etc/image": name, **(files or {})})]
    return publish(name, layers, cmd=["python3"], **image)


def publish_tiny(name, files=None, **image):
    """An image with a shell and no PyTorch, for tests that verify nothing."""
    return publish(name, [images.base_layer(), images.files_layer({"etc/image": name, **(files or {})})], **image)


def publish_lent_torch(name, folder=machines.LENT_TORCH):
    """A tiny image that links to a PyTorch of the node's. The site must bind that folder."""
    return publish_tiny(name, {"opt/conda": Path(folder)}, cmd=["python3"])


def publish_python(name, files=None, **image):
    """An image with Python and no PyTorch, for tests of pytorch-run."""
    layers = [images.base_layer(), images.python_layer(), images.files_layer({"etc/image": name, **(files or {})})]
    return publish(name, layers, cmd=["python3"], **image)


def _host(machine):
    """Some machines of every role run the modules on the oldest Python."""
    oldest = (
        {"ansible_python_interpreter": f"{machines.OLDEST_PYTHON}/bin/python3"} if machine.name in ("head", "node2", "front", "c2") else {}
    )
    return {"ansible_host": machine.address, **oldest, **({"ansible_user": machine.login} if machine.login else {})}


def upstreams():
    """pytorch_upstreams for a site in the lab."""
    return {host: {"address": UPSTREAM, "ca_file": str(machines.credentials() / "trust/ca.crt")} for host in UPSTREAM_HOSTS}


def lab_variables():
    """What any inventory needs in the lab."""
    return {
        "ansible_python_interpreter": "/usr/bin/python3",
        "ansible_ssh_private_key_file": str(machines.credentials() / "ssh_key"),
        "ansible_ssh_common_args": "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR",
        "pytorch_upstreams": upstreams(),
        # The nodes share this machine's cores with each other and with whatever else runs here.
        "pytorch_verify_concurrency": 1,
        "pytorch_slow_peer_shortfall": 0.95,
        "pytorch_slow_history_shortfall": 0.95,
    }


def write_inventory(path, nodes, head=None, variables=None, others=None):
    """nodes and head are Machines. others is more groups of them."""
    groups = {"kube_node": nodes, "pytorch_registry_server": [head] if head else [], **(others or {})}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump({"all": {
        "children": {group: {"hosts": {m.name: _host(m) for m in members}} for group, members in groups.items()},
        "vars": {"ansible_user": "root", **lab_variables(), **(variables or {})},
    }}, sort_keys=False))  # fmt: skip
    return path


def clear():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda container: container.remove(force=True, v=True), daemon.client().containers.list(all=True)))


def up(count):
    """Start a fresh cluster in place of any earlier one, and return its head and its nodes. node2 runs the older nerdctl."""
    clear()
    machines.create_network()
    say(f"starting upstream, head and {count} nodes")
    machines.start_registry("upstream")
    with ThreadPoolExecutor(4) as pool:
        head = pool.submit(machines.boot, "head", engine=None)
        nodes = [pool.submit(machines.boot, f"node{n}", nerdctl="1.7.7" if n == 2 else "2.0.3") for n in range(1, count + 1)]
        for name, env in STOCK.items():
            publish_torch(name, env=env)
    return head.result(), [node.result() for node in nodes]


def is_up(count):
    names = {container.name for container in daemon.client().containers.list(all=True)}
    return {"upstream", "head", f"node{count}"} <= names


def down():
    if daemon.pid():
        clear()
        daemon.stop()
    shutil.rmtree(SCRATCH, ignore_errors=True)
