"""The job scripts, the training example and the researchers' page. All pure."""

from __future__ import annotations

import dataclasses
import math

from ...module_utils._hub.lookup import newest
from ...module_utils._hub.records import HubContents, HubFile
from .._settings.groups import HubSettings, JobRequest
from . import releases
from .templates import FOLDER, as_files, template

# Scheduler -> its job scripts.
SCRIPTS = {"slurm": ["check.slurm", "train.slurm", "multinode.slurm"], "gridengine": ["check.sge", "train.sge"]}
EXAMPLE = "train_example.py"
KIBIBYTES = {"K": 1, "M": 1024, "G": 1024**2}


def _memory_for_each_slot(job: JobRequest) -> str:
    """Divide the job's memory, since Grid Engine multiplies a request by the slots."""
    number, unit = int(job.memory[:-1]), job.memory[-1]
    if number % job.slots == 0:
        return f"{number // job.slots}{unit}"
    return f"{math.ceil(number * KIBIBYTES[unit] / KIBIBYTES['M'] / job.slots)}M"


def guide_files(hub: HubContents, default: str, settings: HubSettings) -> list[HubFile]:
    """Return them for the hub as it will be. default is the line that a plain "module load pytorch" gives."""
    latest, job = newest(releases.offered(hub)), settings.job
    has_accelerators = any(build["vendor"] != "cpu" for build in latest[default]["builds"].values())
    schedulers = settings.schedulers or hub["schedulers"] or list(SCRIPTS)
    values = {
        "root": hub["root"],
        "job": {**dataclasses.asdict(job), "gpus": int(job.gpus or has_accelerators), "slot_memory": _memory_for_each_slot(job)},
        "schedulers": schedulers,
        "latest": latest,
        "default": default,
        "notes": settings.site_notes.strip(),
    }
    texts = {f"jobs/{name}": template(name).render(values) for scheduler in schedulers for name in SCRIPTS[scheduler]}
    texts[f"jobs/{EXAMPLE}"] = (FOLDER / EXAMPLE).read_text(encoding="utf-8")
    texts["README.md"] = template("README.md").render(values)
    return as_files(texts)
