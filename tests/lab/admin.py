"""An admin who has a fresh clone and the manual, and types its commands into a shell."""

import os
import subprocess

import yaml

from . import cluster, guides
from .packaging import commit_copy
from .site import PLAYBOOK_SECONDS, Run, reported_nodes, version_of


class Admin:
    """Works in the site's folder, with a home of their own and none of our ansible.cfg."""

    def __init__(self, site, home):
        self.site, self.clone = site, commit_copy(home / "clone")
        self.has_own_inventory = False
        # For the export, which names no inventory and must still stay in the lab.
        (home / "lab.yml").write_text(yaml.safe_dump({"all": {"vars": {"pytorch_upstreams": cluster.upstreams()}}}))
        self.env = {**os.environ, "HOME": str(home), "ANSIBLE_INVENTORY": str(home / "lab.yml")}
        del self.env["PYTHONPATH"]
        site.variables["ansible_pipelining"] = True  # as in the guide's inventory

    def install(self):
        """Install the collection as the README says."""
        self.run(guides.page("README.md").command("collection install git+file:///path/to/clone"))
        return self

    def run(self, command, fails=False, folder=None):
        """Run a command, and assert whether it fails."""
        if not self.has_own_inventory:
            self.site.write_inventory()
        folder = folder or self.site.folder
        report = folder / "pytorch-report/report.json"
        earlier_report = version_of(report)
        argv = ["/bin/bash", "-e", "-o", "pipefail", "-c", command.replace("/path/to/clone", str(self.clone))]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(argv, cwd=folder, env=self.env, timeout=PLAYBOOK_SECONDS, **options)
        print(f"$ {command}\n{done.stdout}")
        assert (done.returncode != 0) == fails, command
        assert "Traceback" not in done.stdout
        return Run(done.returncode, done.stdout, reported_nodes(report, earlier_report))
