"""Site images, definitions and conversions with the real Apptainer, and the faults of building."""

from lab import cluster, hardware, repositories, tools
from lab.hpc import HUB, use

VERSIONS = "python -c 'import numpy, torch; print(numpy.__version__, torch.__version__)'"


def test_a_site_image_adds_packages_to_its_base_and_keeps_its_torch(centre):
    centre.nodes = centre.nodes[:1]
    centre.variables["pytorch_site_image"] = {"conda": ["torchvision"], "pip": ["numexpr"]}
    run = centre.play("apptainer")
    assert (run.statuses, "pytorch/pytorch:latest (site image)" in run.text) == ({"c1": "pass"}, True)
    use(centre.nodes[0], "pytorch-run python -c 'import numexpr, torchvision'")
    assert centre.play("apptainer", pytorch_verify_level="none").changed == 0
    run = centre.play("apptainer", fails=True, pytorch_site_image={"pip": ["scipy==1.10.1"]})
    assert "cannot work with the image's numpy" in run.text
    assert centre.play("verify").statuses == {"c1": "pass"}


def test_a_site_image_gets_python_and_torch_in_one_solve_on_a_bare_base(centre):
    centre.nodes = centre.nodes[:1]
    cluster.publish_tiny("lab/bare:1")
    run = centre.play("apptainer", pytorch_images={"cpu": "lab/bare:1"}, pytorch_site_image={"conda": [f"pytorch={repositories.TORCH}"]})
    assert (run.statuses, run.nodes["c1"]["torch_file"].startswith("/opt/site/")) == ({"c1": "pass"}, True)


def test_a_definition_from_a_local_image_goes_to_a_canary_and_singularity_runs_it(centre):
    centre.use_lent_torch("lab/on-top:1")
    base = centre.play("apptainer").nodes["c1"]["image"]["local_reference"]
    definition = centre.folder / "On Top.def"
    harm = "%post\n mkdir /broken; echo 'import lost' >/broken/torch.py\n%environment\n export PYTHONPATH=/broken\n"
    definition.write_text(f"Bootstrap: localimage\nFrom: {base}\n{harm}")
    run = centre.play("apptainer", fails=True, pytorch_site_image={"definition": str(definition)})
    assert (run.codes("c1"), run.codes("c2")) == (["torch_broken"], ["rollout_held"])
    use(centre.nodes[0], f"pytorch-run {VERSIONS}")

    program = f"{tools.from_conda('singularityce')}/bin/singularity"
    assert centre.play("pytorch", "--limit=c1", pytorch_apptainer_program=program).statuses["c1"] == "pass"
    assert use(centre.nodes[0], "A=b pytorch-run -e A sh -c 'echo $A $SINGULARITY_NAME $APPTAINER_NAME'").split() == [
        "b",
        base.rpartition("/")[2],
    ]


def test_what_stands_in_a_conversions_way_is_named(centre):
    centre.login.sh("mkdir -p /small; mount -t tmpfs -o size=20m tmpfs /small")
    assert centre.play("apptainer", fails=True, pytorch_build_tmp="/small").codes("c1") == ["store_in_ram"]
    run = centre.play("apptainer", fails=True, pytorch_build_tmp="/small", pytorch_ignore_checks=["store_in_ram"])
    assert (run.codes("c1"), "in /small, which has 21.0 MB free" in run.text) == (["disk_full"], True)
    centre.use_tiny("lab/unshared:1")
    before = centre.login.sh("find /shared /var/tmp")
    assert centre.play("apptainer", "--check").changed
    assert centre.login.sh("find /shared /var/tmp") == before
    assert centre.play("apptainer", fails=True, pytorch_hub="/opt/local").codes("c1") == ["hub_unshared"]


def test_a_noexec_var_tmp_on_the_builder_needs_no_setting(centre):
    centre.nodes = centre.nodes[:1]
    centre.use_tiny("lab/noexec:1")
    centre.login.sh("mount --bind /var/tmp /var/tmp; mount -o remount,bind,noexec /var/tmp")
    assert "mounted noexec" in centre.play("apptainer", "--check", fails=True, pytorch_build_tmp="/var/tmp/builds").text
    assert centre.play("apptainer").codes("c1") == []


def test_a_simulated_gpu_node_starts_its_sif_and_the_probe_refuses_the_cpu(centre):
    hardware.plug(centre.nodes[0], hardware.nvidia)
    hardware.plug(centre.nodes[1], hardware.amd)
    centre.use_lent_torch("lab/for-cards:1", vendors=("nvidia", "amd"))
    run = centre.play("apptainer", fails=True)
    assert ["wrong_build" in run.codes(name) for name in ("c1", "c2")] == [True, True]
    assert len(centre.login.sh(f"ls {HUB}/images").split()) == 1


def test_a_site_registry_with_a_login_is_converted_from(centre):
    hashed = centre.login.sh(
        "python3 -W ignore -c \"import crypt; print(crypt.crypt('hunter2', crypt.mksalt(crypt.METHOD_BLOWFISH, rounds=16)))\""
    )
    registry = centre.registry(tls=False, htpasswd=f"me:{hashed.strip()}")
    centre.use_tiny("lab/private:1")
    run = centre.play("apptainer", pytorch_registry={"address": f"http://{registry.address}:5000", "username": "me", "password": "hunter2"})
    assert run.nodes["c1"]["image"]["local_reference"].startswith(f"{HUB}/images/lab-private_1_")
    assert centre.login.run(f"grep -rlE 'hunter2|bWU6aHVudGVyMg' {HUB} /var/tmp").rc == 1


def test_an_ordinary_user_builds_where_root_is_squashed(centre):
    cluster.publish_tiny("lab/squashed:1")
    (centre.folder / "squashed.def").write_text("Bootstrap: docker\nFrom: lab/squashed:1\n%post\n touch /built\n")
    (centre.folder / "host_vars").mkdir()
    (centre.folder / "host_vars/front.yml").write_text("ansible_become_user: deploy")
    # Without a range of ids, Apptainer maps the user to root for %post.
    centre.login.sh(f"install -d -o deploy {HUB}; sed -i /^deploy:/d /etc/subuid /etc/subgid")
    centre.play("apptainer", pytorch_site_image={"definition": "squashed.def"}, pytorch_verify_level="none")
    assert centre.login.sh(f"stat -c '%U %a' {HUB}/images/*.sif; find {HUB} ! -user deploy") == "deploy 644\n"
