"""Which hosts play which part."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

Groups = Mapping[str, Sequence[str]]
OMNIA_GROUPS = ("kube_control_plane", "kube_node", "slurm_node")


def node_groups(groups: Groups) -> list[str]:
    """A group that exists but is empty means no nodes, never all hosts."""
    return ["pytorch_nodes"] if "pytorch_nodes" in groups else [name for name in OMNIA_GROUPS if name in groups] or ["all"]


def nodes(groups: Groups) -> list[str]:
    return list(dict.fromkeys(host for group in node_groups(groups) for host in groups[group]))


def node_pattern(groups: Groups) -> str:
    return ":".join(node_groups(groups))


def builder(groups: Groups, named: str, working: Sequence[str]) -> str:
    """Where the hub is written: the named host, or Omnia's login node, or a node that works."""
    return named or next(iter([*groups.get("login", []), *working]))


def mirror_host(groups: Groups, site_registry: object = None) -> str:
    """Where skopeo runs: our registry's host, or the controller."""
    servers = groups.get("pytorch_registry_server")
    return servers[0] if servers and not site_registry else "localhost"
