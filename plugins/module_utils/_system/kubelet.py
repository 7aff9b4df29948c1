"""Finds this node's kubelet, whether kubeadm, Kubespray, k3s or RKE2 set it up."""

from __future__ import annotations

import os

from .host import Host

# Sources: kubeadm's and Kubespray's kubelet.conf; the agent's folder in the source of k3s, which RKE2 shares.
KUBECONFIGS = (
    "/etc/kubernetes/kubelet.conf",
    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
    "/var/lib/kubelet/kubeconfig",
)
# k3s and RKE2 bring a containerd of their own, which one of these units starts.
RANCHER_SOCKET = "/run/k3s/containerd/containerd.sock"
RANCHER_UNITS = ("k3s", "k3s-agent", "rke2-server", "rke2-agent")


def flag(host: Host, name: str) -> str | None:
    """Return the value of one of the running kubelet's flags. None if it does not run, or lacks that flag."""
    for pid in host.names("/proc", "[0-9]+"):
        if host.read(f"/proc/{pid}/comm") != "kubelet":
            continue
        words = host.read(f"/proc/{pid}/cmdline").split("\0")
        for word, following in zip(words, [*words[1:], ""]):
            if word == name:
                return following
            if word.startswith(f"{name}="):
                return word.partition("=")[2]
    return None


def kubeconfig(host: Host) -> str | None:
    """Return the path of the kubelet's own credentials, even while it is stopped. None if this is no node of Kubernetes."""
    paths = (flag(host, "--kubeconfig"), *KUBECONFIGS)
    return next((path for path in paths if path and os.path.isfile(host.path(path))), None)


def rancher_unit(host: Host) -> str | None:
    """Return the unit of k3s or RKE2 that is enabled here, if any."""
    enabled = host.names("/etc/systemd/system/multi-user.target.wants")
    return next((unit for unit in RANCHER_UNITS if f"{unit}.service" in enabled), None)
