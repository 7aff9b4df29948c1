"""Programs that the lab does not expect on this machine, fetched by name from conda-forge, Go, PyPI and Debian."""

import asyncio
import os
import re
import shlex
import shutil

from .cache import CACHE, cached, sh
from .node_image import DEBIAN_RELEASE

PROGRAMS = ("apptainer", "singularityce", "conda", "mamba", "crane")
TORCH = ["python=3.11", "pytorch=2.*=cpu_generic*", "nomkl", "numpy"]
CURRENT_NERDCTL = "2.4.2"
CURRENT_CONTAINERD = "2.4.2"
CURRENT_DISTRIBUTION = "3.1.3"
KUBERNETES = "1.34"
NERDCTL_MODULES = {
    CURRENT_NERDCTL: "github.com/containerd/nerdctl/v2",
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


def go(oldest=23):
    """Return Go 1.<oldest> or later: this machine's if it is new enough, else conda-forge's."""
    found = shutil.which("go")
    version = found and re.search(r"go1\.(\d+)", sh(found, "version"))
    if version and int(version[1]) >= oldest:
        return found
    return conda_env("go", [f"go-nocgo>=1.{oldest}"]) / "bin/go"


def require_go_module(folder, module, version):
    """Make folder a Go module that requires another.

    "go install name@version" would need none, but it also wants the module's list of versions, which not every Go proxy serves.
    """
    (folder / "go.mod").write_text(f"module lab\n\ngo 1.23\n\nrequire {module} v{version}\n")


def go_program(name, module, version, *flags, cgo=False, oldest_go=23, unpublished=None):
    """Build one command of a Go module. unpublished is a module that it requires only for its tests and that no proxy serves."""

    def build(folder):
        require_go_module(folder, module, version)
        if unpublished:
            (folder / "empty").mkdir()
            (folder / "empty/go.mod").write_text(f"module {unpublished}\n")
            with open(folder / "go.mod", "a") as requirements:
                requirements.write(f"\nreplace {unpublished} v0.0.0 => ./empty\n")
        env = {**os.environ, "GOBIN": str(folder), "CGO_ENABLED": "0"}
        if cgo:
            env.update(CGO_ENABLED="1", CC="gcc")
        sh(go(oldest_go), "install", "-mod=mod", *flags, f"{module}/cmd/{name}", cwd=folder, env=env)

    return cached(f"{name}-{version}", module, build) / name


def debian_package(name):
    """Return a folder with the files of one package from the nodes' Debian release, non-free included, without its dependencies.

    mmdebstrap supplies an apt configuration of its own, so this machine's sources neither matter nor change.
    """

    def build(folder):
        download = f"cd {shlex.quote(str(folder))} && export APT_CONFIG=$MMDEBSTRAP_APT_CONFIG && apt-get update && apt-get download {name}"
        sh("mmdebstrap", "--variant=extract", "--components=main,non-free", "--skip=update", f"--setup-hook={download}",
           DEBIAN_RELEASE, "/dev/null")  # fmt: skip
        (archive,) = folder.glob("*.deb")
        sh("dpkg", "--extract", archive, folder / "files")
        archive.unlink()

    return cached(f"debian-{name}", DEBIAN_RELEASE, build) / "files"


def nerdctl(version):
    module = NERDCTL_MODULES[version]  # nerdctl learns its own version from the linker
    flags = f"-ldflags=-s -w -X {module}/pkg/version.Version=v{version}"
    if version == CURRENT_NERDCTL:
        return go_program("nerdctl", module, version, flags, oldest_go=26, unpublished="github.com/containerd/nerdctl/mod/tigron")
    return go_program("nerdctl", module, version, flags)


def current_containerd():
    """Return {name: path} of containerd's three programs."""
    module = "github.com/containerd/containerd/v2"
    flags = ["-tags=no_btrfs,no_devmapper,no_zfs", f"-ldflags=-s -w -X {module}/version.Version=v{CURRENT_CONTAINERD}"]
    names = ("containerd", "ctr", "containerd-shim-runc-v2")
    return {name: go_program(name, module, CURRENT_CONTAINERD, *flags, oldest_go=26) for name in names}


def current_distribution():
    module = "github.com/distribution/distribution/v3"
    return go_program("registry", module, CURRENT_DISTRIBUTION, "-ldflags=-s -w", oldest_go=26)


def kubernetes():
    """A conda environment with etcd, the API server, kubelet and kubectl."""
    return conda_env("kubernetes", [*(f"kubernetes-{part}={KUBERNETES}" for part in ("node", "server", "client")), "etcd"])


def python(version):
    """A conda environment with this Python alone."""
    return conda_env(f"python-{version}", [f"python={version}"])


def old_skopeo():
    """The version in Ubuntu 22.04."""
    tags = "containers_image_openpgp,exclude_graphdriver_btrfs,exclude_graphdriver_devicemapper"
    return go_program("skopeo", "github.com/containers/skopeo", "1.4.1", f"-tags={tags}")


def current_skopeo():
    return conda_env("skopeo", ["skopeo=1.22"]) / "bin/skopeo"


def oldest_python():
    """The oldest that nodes may have."""
    return python("3.9")


def torch_environment():
    """A conda environment with the PyTorch of the lab's images."""
    return conda_env("torch", TORCH)


def oldest_torch():
    """A conda environment with the oldest PyTorch that the probe supports."""
    return conda_env("torch-1.13", ["python=3.8", "pytorch-cpu=1.13", "numpy"])


def oldest_ansible():
    """The oldest ansible-core that the collection supports, with a Python of its own so that it runs in a node too."""
    return conda_env("ansible-2.16", ["python=3.11", "pip"], pip=("ansible-core==2.16.*",))


def newest_ansible():
    """With the publishing checks, which need as new a Python."""
    return conda_env("ansible-newest", ["python=3.13", "pip"], pip=("ansible-core==2.22.*", "antsibull-docs", "galaxy-importer"))


def from_conda(package):
    """The environment that holds one of PROGRAMS."""
    return conda_env(package, [package])
