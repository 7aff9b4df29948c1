"""Programs that Debian does not package, installed by name from conda-forge, Go and PyPI."""

import asyncio
import os
import re
import shutil

from .cache import CACHE, cached, sh

PROGRAMS = ("apptainer", "singularityce", "conda", "mamba", "crane")
TORCH = ["python=3.11", "pytorch=2.*=cpu_generic*", "nomkl", "numpy"]
NERDCTL_MODULES = {
    "2.0.3": "github.com/containerd/nerdctl/v2",
    "1.7.7": "github.com/containerd/nerdctl",
}


def micromamba():
    def build(folder):
        import rattler

        async def install():
            records = await rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=rattler.VirtualPackage.detect())
            await rattler.install(records, folder, show_progress=False)

        asyncio.run(asyncio.wait_for(install(), 1800))

    return shutil.which("micromamba") or cached("micromamba", 1, build) / "bin/micromamba"


def conda_create(prefix, specs, *options, env=None):
    return sh(micromamba(), "create", "--yes", "--no-rc", "--root-prefix", CACHE / "mamba", "--prefix", prefix,
              "--override-channels", "--channel", "conda-forge", *options, *specs, env=env)  # fmt: skip


def conda_env(name, specs, pip=()):
    def build(folder):
        conda_create(folder / "env", specs)
        if pip:
            sh(folder / "env/bin/python", "-m", "pip", "install", "--quiet", *pip)

    return cached(name, (specs, pip), build) / "env"


def go():
    found = shutil.which("go")
    version = found and re.search(r"go1\.(\d+)", sh(found, "version"))
    if version and int(version[1]) >= 23:
        return found
    return conda_env("go", ["go-nocgo>=1.23"]) / "bin/go"


def go_program(name, module, version, *flags):
    def build(folder):
        # Pinned in a go.mod, because "go install name@version" also wants the module's list of versions,
        # which not every Go proxy serves.
        (folder / "go.mod").write_text(f"module lab\n\ngo 1.23\n\nrequire {module} v{version}\n")
        sh(
            go(),
            "install",
            "-mod=mod",
            *flags,
            f"{module}/cmd/{name}",
            cwd=folder,
            env={**os.environ, "GOBIN": str(folder), "CGO_ENABLED": "0"},
        )

    return cached(f"{name}-{version}", module, build) / name


def nerdctl(version):
    module = NERDCTL_MODULES[version]  # nerdctl learns its own version from the linker
    return go_program("nerdctl", module, version, f"-ldflags=-s -w -X {module}/pkg/version.Version=v{version}")


def old_skopeo():
    """The version in Ubuntu 22.04."""
    tags = "containers_image_openpgp,exclude_graphdriver_btrfs,exclude_graphdriver_devicemapper"
    return go_program("skopeo", "github.com/containers/skopeo", "1.4.1", f"-tags={tags}")


def oldest_python():
    """The oldest that nodes may have."""
    return conda_env("python-3.9", ["python=3.9"])


def torch_environment():
    """A conda environment with the PyTorch of the lab's images."""
    return conda_env("torch", TORCH)


def oldest_ansible():
    """The oldest ansible-core that the collection supports, with a Python of its own so that it runs in a node too."""
    return conda_env("ansible-2.16", ["python=3.11", "pip"], pip=("ansible-core==2.16.*",))


def newest_ansible():
    """With the publishing checks, which need as new a Python."""
    return conda_env("ansible-newest", ["python=3.13", "pip"], pip=("ansible-core==2.22.*", "antsibull-docs", "galaxy-importer"))


def from_conda(package):
    """The environment that holds one of PROGRAMS."""
    return conda_env(package, [package])
