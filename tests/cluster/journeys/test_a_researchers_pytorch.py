"""An admin offers a SIF and a conda environment with the commands of the guide, and a researcher computes with both."""

from lab import guides, repositories
from lab.admin import Admin
from lab.hpc import HUB, as_researcher, use

SCRIPT = "import os, torch; print(os.getuid() > 0, torch.ones(3).sum().item(), torch.__file__)"


def test_module_load_gives_a_sif_and_an_environment_until_they_are_uninstalled(centre, tmp_path_factory):
    centre.head = centre.boot("hub-head", engine=None)
    admin = Admin(centre, tmp_path_factory.mktemp("admin")).install()
    with guides.following("docs/researchers.md") as page:
        runs = [admin.run(command) for command in page.block("cluster.apptainer")]
    for run, engine in zip(runs, ("apptainer", "conda"), strict=True):
        assert [(node["status"], node["engine"], node["torch_version"]) for node in run.nodes.values()] == [
            ("pass", engine, repositories.TORCH)
        ] * 2

    (centre.folder / "home/train.py").write_text(SCRIPT)
    lmod, environment_modules = centre.nodes
    assert use(lmod, "python train.py").startswith("True 3.0 /opt/conda/")
    assert use(environment_modules, "python train.py", "pytorch/conda").startswith(f"True 3.0 {HUB}/envs/conda-")
    assert use(lmod, "pip install -q tabulate; python -c 'import tabulate; print(tabulate.__file__)'").count("/home/researcher/.local/")

    admin.run(guides.page("docs/upgrading.md").command("cluster.uninstall"))
    assert centre.login.sh(f"find {HUB} ! -type d ! -name '.torchyard-hub*'") == ""
    assert [as_researcher(node, "module load pytorch").rc != 0 for node in centre.nodes] == [True, True]
