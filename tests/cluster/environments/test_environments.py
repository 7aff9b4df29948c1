"""Conda environments and venvs for a centre and in a home, with the real solvers and pip."""

import re

import pytest
from lab import guides, hardware, hpc, repositories, tiny_packages, tools
from lab.hpc import HUB, as_researcher, use
from lab.machines import LENT_TORCH
from lab.packaging import build_tarball

VERSIONS = "python -c 'import numpy, torch; print(numpy.__version__, torch.__version__)'"
# Describes itself as PyPI's only build does. test_environment_bundles.py checks that against the real one.
LIKE_PYPIS_TORCH = f"""
from types import SimpleNamespace
__version__, version = "{repositories.TORCH}+cu130", SimpleNamespace(cuda="13.0")
_C = SimpleNamespace(_cuda_getArchFlags=lambda: "sm_75 sm_80 sm_90")
"""


@pytest.fixture
def centre(tmp_path):
    site = hpc.centre(tmp_path, [repositories.conda_channel(with_cuda_files=True), tools.oldest_ansible()])
    yield site
    site.close()


def test_a_cuda_environment_is_built_without_a_gpu_and_never_passes_on_the_cpu(centre):
    centre.nodes = centre.nodes[:1]
    hardware.plug(centre.nodes[0], hardware.nvidia, driver="550.54.15")
    channel = str(repositories.conda_channel(with_cuda_files=True))
    centre.variables.update(pytorch_env_torch=repositories.CUDA_TORCH, pytorch_conda_channels=[channel])
    run = centre.play("python_env", fails=True)
    assert ("-cuda12" in run.nodes["c1"]["image"]["name"], set(run.codes("c1"))) == (True, {"device_not_visible", "torch_outdated"})
    assert re.search(
        r'"CUDA_VERSION": "12.*"TORCH_CUDA_ARCH_LIST": "[^"]*9\.0',
        centre.login.sh(f"du -sh {HUB}; cat {HUB}/envs/*/torchyard.json"),
        re.DOTALL,
    )
    assert centre.login.run(f"ls {HUB}/modulefiles").rc
    centre.login.sh(f"ls {HUB}/envs/*/bin/gcc {HUB}/envs/*/targets/*/include/cuda.h")  # which Triton needs


def test_the_manuals_command_builds_for_gpu_nodes_from_a_login_node_alone(centre, tmp_path):
    login, node = centre.login, centre.nodes[0]
    login.copy_in(build_tarball(tmp_path), "/srv/collection.tar.gz")
    guide, channel = guides.page("docs/reference/environments.md"), repositories.conda_channel(with_cuda_files=True)
    prepare = f"export PATH={tools.oldest_ansible()}/bin:$PATH LC_ALL=C.UTF-8; ansible-galaxy collection install /srv/collection.tar.gz"
    settings = f"-e pytorch_conda_channels={channel} -e pytorch_env_torch={repositories.CUDA_TORCH}"
    done = as_researcher(login, f"{prepare}; {guide.command('pytorch_env_build=')} {settings}")
    assert done.rc == 0, done.text

    hardware.plug(node, hardware.nvidia, driver="575.57.08")
    check = as_researcher(node, f"{guide.command('module use ~/')}; module load pytorch; pytorch-run --check")
    print(check.text)
    assert (check.rc, "granted: cuda:0, cuda:1" in check.text, "(CUDA 12." in check.text) == (1, True, True)  # The cards are simulated.


def at_home(centre, solver):
    centre.nodes = centre.nodes[:1]
    program = f"{tools.from_conda(solver)}/bin/{solver}"
    centre.variables.update(ansible_user="researcher", pytorch_hub="~/mine", pytorch_conda_program=program, pytorch_verify_user="")


def test_a_researcher_installs_in_their_home_with_mamba_and_can_compile(centre):
    """test_environment_bundles.py does it with conda."""
    at_home(centre, "mamba")
    assert centre.nodes[0].run("command -v g++").rc
    node = centre.play("python_env", pytorch_verify_level="full").nodes["c1"]
    assert (node["status"], node["devices"][0]["compiled"]) == ("pass", True)
    assert centre.play("python_env", pytorch_verify_level="none").changed == 0
    done = as_researcher(centre.nodes[0], "module use ~/mine/modulefiles; module load pytorch; python -c 'import sys; print(sys.prefix)'")
    assert done.text.startswith("/home/researcher/mine/envs/")
    assert as_researcher(centre.nodes[0], "module use ~/mine/modulefiles; module load pytorch; command -v g++ || command -v gcc").rc


@pytest.mark.parametrize("solver", ["conda", "mamba"])
def test_each_solver_chooses_the_cpu_build_and_says_what_it_cannot_find(centre, solver):
    at_home(centre, solver)
    assert "2.13.0-cpu_generic" in centre.play("python_env", "--check").text
    assert "9.9.9" in centre.play("python_env", fails=True, pytorch_env_torch="9.9.9").text.partition("Solving for")[2].partition(": ")[2]


@pytest.fixture
def wheels(centre):
    """A folder of wheels, from which the centre builds a venv."""
    centre.variables.update(pytorch_env_tool="pip", pytorch_wheel_dir="/shared/wheels")
    return centre.folder / "shared/wheels"


def test_a_pip_environment_passes(centre, wheels):
    """Its wheel only points to the PyTorch that every machine has. test_environment_bundles.py installs the real wheels."""
    tiny_packages.wheel(wheels, "torch", repositories.TORCH, text=f"{LENT_TORCH}/lib/python3.11/site-packages\n", file="lent.pth")
    tiny_packages.wheel(wheels, "numpy", "2.0", file="unused.py")
    tiny_packages.wheel(wheels, "extra", "1.0")
    run = centre.play("python_env")
    assert [(node["status"], node["engine"]) for node in run.nodes.values()] == [("pass", "pip")] * 2
    assert centre.play("python_env", pytorch_verify_level="none").changed == 0
    assert f"from versions: {repositories.TORCH}" in centre.play("python_env", fails=True, pytorch_env_torch="9.9.9").text
    assert repositories.TORCH in use(centre.nodes[0], f"pytorch-run --install extra; python -c 'import extra'; {VERSIONS}").splitlines()[-1]


def test_a_venv_that_does_not_fit_the_cards_is_refused(centre, wheels):
    tiny_packages.wheel(wheels, "torch", repositories.TORCH, text=LIKE_PYPIS_TORCH)
    tiny_packages.wheel(wheels, "numpy", "2.0")
    hardware.plug(centre.nodes[0], hardware.nvidia, model="v100")
    hardware.plug(centre.nodes[1], hardware.amd)
    run = centre.play("python_env", fails=True)
    assert (run.codes("c1"), run.codes("c2"), "is not a ROCm build" in run.text) == (["arch_unsupported"], ["wrong_build"], True)
