# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  engine:
    description:
      - The container engine.
      - V(auto) takes the one that the node's active image is in, and else the first container engine among the choices that works.
      - V(conda) and V(pip) stand for environments in O(hub), which run without a container.
    type: str
    default: auto
    choices: [auto, nerdctl, podman, docker, apptainer, conda, pip]
  containerd_namespace:
    description:
      - The namespace that nerdctl uses. If left out, nerdctl's own setting applies.
      - If it has none, a node of Kubernetes uses V(k8s.io), unless it has images of ours in another namespace already.
    type: str
  containerd_address:
    description: The path of containerd's socket. If left out, nerdctl's own setting applies, or that of k3s or RKE2 is found.
    type: str
  apptainer_program:
    description: The path of C(apptainer) or C(singularity), if it is not on E(PATH).
    type: str
  hub:
    description: The folder, shared by all nodes, that holds SIF files and environments. Other engines do not use it.
    type: str
    default: /opt/torchyard/hub
"""
