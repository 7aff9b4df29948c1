"""The commands of the README, and those of the page on pytorch-run, as they are written. The lab only supplies the inventory."""

import shutil

from lab import guides, repositories
from lab.admin import Admin


def test_a_clone_and_an_installed_collection_deploy_and_the_launcher_runs(site, tmp_path_factory):
    site.nodes, admin = site.nodes[:2], Admin(site, tmp_path_factory.mktemp("admin"))
    with guides.following("README.md") as readme:
        targets, (check, deploy) = readme.block("make demo"), readme.block(" pytorch.yml ")
        installed, on_a_node = readme.block("collection install"), readme.block("pytorch-run python train.py")
    for target in targets:  # A real run would replace the lab that this test is in.
        admin.run(f"{target} --dry-run", folder=admin.clone)

    node = site.nodes[0]
    node.copy_in(repositories.small_wheels(), "/srv/wheels")
    site.variables["pytorch_wheel_dir"] = "/srv/wheels"
    (admin.clone / "inventory/hosts").write_text(site.write_inventory().read_text())
    assert "Check mode: nothing was changed" in admin.run(check, folder=admin.clone).text
    assert "2 pass" in admin.run(deploy, folder=admin.clone).text
    shutil.copytree(admin.clone / "inventory/.torchyard", site.lock.parent)
    assert "2 pass" in admin.run("\n".join(installed)).text

    node.write("/root/guide/train.py", "import os, torch; print('trained', torch.ones(2).sum().item(), os.environ.get('EPOCHS'))")
    on_a_node = on_a_node + guides.page("docs/reference/pytorch-run.md").block("EPOCHS=3")
    output = "".join(node.sh(f"cd /root/guide; timeout -s KILL 120 {command}") for command in on_a_node)
    print(output)
    assert all(words in output for words in ("trained 2.0 None", "trained 2.0 3", "cpu: PASS", "now finds these packages", "--pull=never"))
    node.sh("cd; pytorch-run python -c 'import matplotlib'; rm -r /root/guide /root/.local/share/torchyard /srv/wheels")
