"""Runs ansible-test sanity on the built collection, and imports the modules on the oldest Python that nodes may have."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import ansible_test
from lab import tools
from lab.cache import CACHE, sh
from lab.packaging import build_tarball

# ansible-test would download its pip bootstrap from a site that air-gapped builders lack. Python's own pip does the same job.
BOOTSTRAP = """
import ensurepip, glob, os, runpy, sys
folders = [os.path.join(os.path.dirname(ensurepip.__file__), "_bundled"), "/usr/share/python-wheels"]
wheel = [path for folder in folders for path in glob.glob(folder + "/pip-*.whl")][0]
sys.path.insert(0, wheel)
sys.argv[1:] = ["install", "--ignore-installed"] + [word for word in sys.argv[1:] if word not in ("--no-setuptools", "--no-wheel")]
runpy.run_module("pip", run_name="__main__")
"""


def main(*chosen):
    home = CACHE / "ansible-test"
    source = (Path(ansible_test.__file__).parent / "_internal/python_requirements.py").read_text()
    cache = home / ".ansible/test/cache"
    cache.mkdir(parents=True, exist_ok=True)
    version = source.partition("pip='")[2].partition("'")[0]
    (cache / f"get_pip_{version.replace('.', '_')}.py").write_text(BOOTSTRAP)
    oldest = tools.oldest_python()
    env = {
        **os.environ,
        "HOME": str(home),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), str(oldest / "bin"), "/usr/bin", "/bin"]),
    }
    with tempfile.TemporaryDirectory() as scratch:
        sh("ansible-galaxy", "collection", "install", build_tarball(Path(scratch)), env={**os.environ, "ANSIBLE_COLLECTIONS_PATH": scratch})
        here = f"{sys.version_info.major}.{sys.version_info.minor}"
        for options in (["--python", here, *chosen], ["--python", "3.9", "--test", "import", "--test", "compile"]):
            done = subprocess.run(
                ["ansible-test", "sanity", "--local", *options], cwd=f"{scratch}/ansible_collections/torchyard/cluster", env=env
            )
            if done.returncode:
                sys.exit(done.returncode)


main(*sys.argv[1:])
