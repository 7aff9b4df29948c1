"""The job scripts, the training example and the researchers' page. All pure."""

from __future__ import annotations

from ...module_utils._engines.apptainer import Apptainer
from ...module_utils._hub.lookup import newest
from ...module_utils._hub.records import HubContents, HubFile
from .._settings.groups import HubSettings
from . import job_options, releases
from .templates import FOLDER, as_files, template

# Scheduler -> its job scripts.
SCRIPTS = {"slurm": ["check.slurm", "train.slurm", "multinode.slurm"], "gridengine": ["check.sge", "train.sge"]}
EXAMPLE = "train_example.py"


def guide_files(hub: HubContents, default: str, settings: HubSettings) -> list[HubFile]:
    """Return them for the hub as it will be. default is the line that a plain "module load pytorch" gives."""
    latest, job = newest(releases.offered(hub)), settings.job
    has_accelerators = any(build["vendor"] != "cpu" for build in latest[default]["builds"].values())
    schedulers = settings.schedulers or hub["schedulers"] or list(SCRIPTS)
    gpus = int(job.gpus or has_accelerators)
    values = {
        "root": hub["root"],
        "module": hub["names"]["module"],
        "has_gpus": gpus > 0,
        "sbatch": job_options.for_slurm(job, gpus),
        "srun": job_options.for_slurm(job, min(gpus, 1)),
        "qsub": job_options.for_grid_engine(job, gpus),
        "qrsh": job_options.for_grid_engine(job, min(gpus, 1)),
        "schedulers": schedulers,
        "containing_flags": Apptainer.containing_flags,
        "latest": latest,
        "default": default,
        "notes": settings.site_notes.strip(),
    }
    texts = {f"jobs/{name}": template(name).render(values) for scheduler in schedulers for name in SCRIPTS[scheduler]}
    texts[f"jobs/{EXAMPLE}"] = (FOLDER / EXAMPLE).read_text(encoding="utf-8")
    texts["README.md"] = template("README.md").render(values)
    return as_files(texts)
