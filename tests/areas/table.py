"""The areas of the tests, and the code that each one covers. It imports nothing of the lab, so a workflow can ask it at once.

Usage: git diff --name-only BASE | python3 tests/areas/table.py     prints the areas that the changes touch, as JSON
       python3 tests/areas/table.py --all                           prints them all
"""

import json
import sys
from dataclasses import dataclass

NODES, CONTROLLER = "plugins/module_utils/", "plugins/plugin_utils/"
# A change in one of these can break any area.
EVERY_AREA = ("Makefile", "ansible.cfg", "tests/areas/", "tests/cluster/conftest.py", "tests/lab/", "tests/requirements.txt")


@dataclass(frozen=True)
class Area:
    about: str
    covers: str  # the beginnings of paths, separated by spaces


AREAS = {
    "molecule": Area(
        "Both molecule scenarios: three CPU nodes, and one simulated node of each vendor",
        f"extensions/ {NODES}_vendors/",
    ),
    "journeys": Area(
        "Every playbook, from the commands of the guide. `make test` runs it on every change.",
        "",
    ),
    "engines": Area(
        "nerdctl, podman and Docker, old and new, and the mending of damaged images",
        f"{NODES}_engines/ {NODES}_node/",
    ),
    "launcher": Area(
        "What a command of `pytorch-run` sees, with every engine",
        f"roles/pytorch/files/ {NODES}_engines/ {NODES}_launcher/ {NODES}_node/ {NODES}_system/ docs/reference/pytorch-run.md",
    ),
    "systems": Area(
        "Other operating systems, Pythons and versions of Ansible, and the ways to install the collection",
        f"README.md docs/molecule/ galaxy.yml inventory/ meta/ pytorch.yml {CONTROLLER}_ansible/ {NODES}_engines/ {NODES}_system/",
    ),
    "kubernetes": Area(
        "Pods, the node label and cordons, with a real kubelet",
        f"{NODES}_engines/ {NODES}_monitoring/ {NODES}_node/ {NODES}_system/",
    ),
    "registry": Area(
        "The registry's login, its replicas, and other people's registries",
        f"roles/pytorch_mirror/ roles/pytorch_registry/ {NODES}_registry/ docs/large-clusters.md docs/security.md docs/reference/omnia.md",
    ),
    "air-gap": Area(
        "Bundles of images and of environments",
        f"{CONTROLLER}_state/ {NODES}_hub/ {NODES}_registry/ docs/reference/environments.md",
    ),
    "versions": Area(
        "Several versions side by side",
        f"{CONTROLLER}_hub/ {CONTROLLER}_planning/ {CONTROLLER}_settings/",
    ),
    "researchers": Area(
        "The hub, its modules and its job scripts, with Slurm and Grid Engine",
        f"roles/pytorch/templates/ {CONTROLLER}_hub/ {NODES}_hub/ {NODES}_launcher/",
    ),
    "habits": Area(
        "What researchers do after `module load`: venvs, Jupyter, Lightning, signals, and the commands of their page",
        f"roles/pytorch/files/ roles/pytorch/templates/ {NODES}_launcher/",
    ),
    "builds": Area(
        "SIF files, site images and definitions",
        f"{NODES}_hub/",
    ),
    "environments": Area(
        "conda environments, venvs and their locks",
        f"{NODES}_hub/ docs/reference/environments.md",
    ),
    "verifying": Area(
        "The probe, the all-reduce, findings, hung nodes, simulated cards and NVIDIA's tools",
        f"roles/pytorch/files/ tools/ {CONTROLLER}_report/ {NODES}_health/ {NODES}_node/ {NODES}_vendors/ docs/verifying.md",
    ),
    "cuda": Area(
        "The probe, the all-reduce and the copies between cards, on a [simulation of CUDA](#the-simulation-of-cuda), which needs no lab",
        f"roles/pytorch/files/ {NODES}_node/allreduce.py {NODES}_node/links.py {NODES}_system/ {NODES}_vendors/",
    ),
    "upgrading": Area(
        "Canaries, rollback, prune, adopt, uninstall, shared registries and the files of earlier releases",
        f"roles/pytorch/tasks/ {CONTROLLER}_steps/ {CONTROLLER}_fleet/ {CONTROLLER}_planning/ {CONTROLLER}_state/"
        f" {NODES}_node/ tests/fixtures/",
    ),
    "deploying": Area(
        "The main job, bad input, faults in mid-run, and users' own plays",
        f"playbooks/ plugins/action/ plugins/doc_fragments/ plugins/filter/ plugins/lookup/ plugins/modules/ roles/ {CONTROLLER}"
        f" {NODES}_module.py {NODES}_problem_table.py {NODES}_problems.py {NODES}_types.py docs/own-plays.md",
    ),
    "histories": Area(
        "200 [random histories](#random-histories), which need no lab",
        f"plugins/action/ roles/pytorch/tasks/ tests/flow/"
        f" {CONTROLLER}_steps/ {CONTROLLER}_fleet/ {CONTROLLER}_planning/ {CONTROLLER}_state/",
    ),
}


def folder_of(name):
    """Where an area's lab tests are."""
    return f"tests/cluster/{name.replace('-', '_')}/"


def touched_by(paths):
    """The areas to run beside `make test`, which has the journeys."""
    beginnings = {name: (*area.covers.split(), folder_of(name), *EVERY_AREA) for name, area in AREAS.items() if name != "journeys"}
    return [name for name in beginnings if any(path.startswith(beginnings[name]) for path in paths)]


if __name__ == "__main__":
    print(json.dumps(list(AREAS) if sys.argv[1:] == ["--all"] else touched_by(sys.stdin.read().splitlines())))
