"""A command sees the same folders, variables, devices and signals with every engine: as root, as a user, and under sudo."""

import contextlib
import json
import shlex

import pytest
from lab import cluster, daemon, hardware, hpc, machines, repositories, tools
from lab.site import Site, each
from lab.view_cases import CASES, HOLDER, once, python

ENGINES = ("nerdctl", "podman", "docker", "apptainer")
WITH_DAEMON_OR_ROOT = ENGINES[:3]
WAYS = {"root": ("root", "pytorch-run"), "user": ("researcher", "pytorch-run"), "sudo": ("researcher", "sudo pytorch-run")}
# nerdctl and podman are root's alone.
STARTS = [(engine, way) for engine in ENGINES for way in WAYS if way != "user" or engine in ("docker", "apptainer")]
SUDOERS = "%researcher ALL=(root) NOPASSWD: /usr/local/bin/pytorch-run, /usr/bin/pytorch-run\n"
COMPAT = "/usr/local/cuda/compat"
IMAGE = {
    "app/start": f'#!/bin/sh\nln -s lib.real {COMPAT}/lib 2>/dev/null\nexport STARTED=yes\nexec "$@"\n',
    f"{COMPAT[1:]}/lib.real/libcuda.so.1": "forward",
    "srv/tools/bin/own-tool": "#!/bin/sh\necho image\n",
}
# The host has its own of each folder that the image runs from.
HOST = """
mkdir -p /opt/conda/bin /opt/apps /srv/tools/bin /srv/sets /app /scratch/sets; ln -sfn scratch /work
printf '#!/bin/sh\\necho host\\n' | tee /opt/conda/bin/python3 /srv/tools/bin/own-tool >/app/start
chmod +x /opt/conda/bin/* /srv/tools/bin/* /app/start
echo apps >/opt/apps/note; echo sets >/srv/sets/note; echo scratch >/scratch/note; echo shared >/home/deploy/public; chmod 755 /home/deploy
"""
FRESH = """
pkill -KILL -u researcher || true
rm -rf /scratch/me /archive /tmp/case /var/tmp/case {~researcher,~root}/{ckpt,data,.cache,.local/share}
install -d -m 777 -o researcher /scratch/me /scratch/me/run /archive
"""
TRAIN = """
import os, torch

if __name__ == "__main__":
    model = torch.nn.Linear(4, 1)
    model.load_state_dict(torch.load(os.path.expanduser("~/.cache/models/base.pt")))
    state = torch.load("/scratch/me/last.pt") if os.path.exists("/scratch/me/last.pt") else {"epoch": 0, "model": model.state_dict()}
    model.load_state_dict(state["model"])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for batch in torch.utils.data.DataLoader(torch.load("/scratch/me/data.pt"), batch_size=8, num_workers=2):
        optimizer.zero_grad()
        (model(batch) - 1).square().mean().backward()
        optimizer.step()
    torch.save({"epoch": state["epoch"] + 1, "model": model.state_dict()}, "/scratch/me/last.pt")
    print(state["epoch"], (model(torch.load("/scratch/me/data.pt")) - 1).square().mean().item())
"""
PREPARE = """
import os, torch
os.makedirs(os.path.expanduser("~/.cache/models"))
torch.save(torch.nn.Linear(4, 1).state_dict(), os.path.expanduser("~/.cache/models/base.pt"))
torch.save(torch.randn(64, 4), "/scratch/me/data.pt")
"""
# Mounts a FUSE file system with these options, and becomes its server.
FUSE = """
import ctypes, os, sys
place, options, *server = sys.argv[1:]
os.dup2(os.open("/dev/fuse", os.O_RDWR), 9)
assert ctypes.CDLL(None).mount(b"lab", place.encode(), b"fuse", 0, f"fd=9,rootmode=40000,{options}".encode()) == 0
open("/run/fuse.pid", "w").write(str(os.getpid()))
os.execvp(server[0], server)
"""


def deploy(folder):
    """Four nodes with two simulated cards, one for each engine."""
    site = Site(folder, [], None)
    shares = [tools.from_conda("apptainer"), repositories.small_wheels()]

    def boot(engine):
        node = site.boot(f"view-{engine}", engine=engine if engine in WITH_DAEMON_OR_ROOT else None, shares=shares)
        hardware.plug(node, hardware.amd)
        node.sh(HOST + "chmod 666 /dev/kfd /dev/dri/*")
        node.write("/etc/sudoers.d/pytorch", SUDOERS, "440")
        return node

    site.head, site.nodes = site.boot("view-head", engine=None), each(boot, ENGINES)
    hpc.enable_apptainer(site.nodes[3])
    site.nodes[3].sh("touch /etc/localtime")  # which Apptainer insists on mounting
    site.nodes[2].sh("usermod -aG docker researcher")
    path = f"/srv/tools/bin:{cluster.images.PATH}"
    cluster.publish_python("lab/view:1", IMAGE, entrypoint=["/app/start"], env={"PATH": path, "PYTORCH_ROCM_ARCH": "gfx942"})
    site.variables.update(
        pytorch_images={"amd": "lab/view:1"},
        pytorch_verify_level="none",
        pytorch_binds=["/srv/debs:/data:ro", "/scratch/sets:ro"],
        pytorch_wheel_dir=str(repositories.small_wheels()),
        pytorch_hub=hpc.HUB,
        pytorch_builder="view-apptainer",
        pytorch_apptainer_build_args=hpc.QUICK_BUILD,
    )
    return site


def play(site, **variables):
    site.play("pytorch", "--limit=!view-apptainer", **variables)
    site.play("apptainer", "--limit=view-apptainer,view-head", **variables)


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    site = deploy(tmp_path_factory.mktemp("view"))
    try:
        play(site)
        yield site
    finally:
        site.close()


@pytest.fixture
def node(deployed, engine):
    machine = machines.Machine(f"view-{engine}")
    machine.sh(FRESH)
    return machine


def run(node, way, script):
    user, launcher = WAYS[way]
    return node.run(f"cd /scratch/me/run; RUN={shlex.quote(launcher)}; {script}", user, seconds=120)


def words(node, way, script):
    """The output of a script that must succeed. In the lab, the engines warn of cgroups on stderr."""
    done = run(node, way, f"exec 2>/dev/shm/stderr; set -e; {script}")
    print(node.sh("cat /dev/shm/stderr; rm /dev/shm/stderr"))
    assert done.rc == 0, done.text
    return done.text.split()


def wait_until_nothing_is_left(node, engine):
    containers = f"{engine} ps --all --quiet; {engine} volume ls --quiet" if engine != "apptainer" else "pgrep squashfuse"
    leftovers = f"{containers}; ls -d /run/torchyard-start-* /tmp/torchyard-start-* 2>/dev/null"
    daemon.wait_for("the container to be removed", lambda: node.run(leftovers).text == "", 20)


@pytest.mark.parametrize(("engine", "way"), STARTS)
@pytest.mark.parametrize("case", CASES)
def test_the_table(node, engine, way, case):
    script, expected = CASES[case]
    assert words(node, way, script) == expected.split()
    wait_until_nothing_is_left(node, engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_script_with_its_own_paths_trains_saves_and_resumes(node):
    node.write("/archive/train.py", TRAIN)
    script = f"cd; {python(PREPARE)}; $RUN python /archive/train.py; $RUN python /archive/train.py"
    first, loss, second, later_loss = words(node, "sudo", f"export PYTHONPATH={machines.LENT_TORCH}/lib/python3.11/site-packages; {script}")
    assert (first, second, float(later_loss) < float(loss)) == ("0", "1", True)
    assert node.sh("stat -c %U /scratch/me/last.pt ~researcher/.cache/models/base.pt").split() == ["researcher"] * 2


@pytest.mark.parametrize("engine", WITH_DAEMON_OR_ROOT)
def test_the_images_entrypoint_runs_and_can_set_up_forward_compatibility(node):
    assert words(node, "root", f"$RUN sh -c 'echo $STARTED; cat {COMPAT}/lib/libcuda.so.1'") == ["yes", "forward"]


@contextlib.contextmanager
def fuse_mount(node, place, options, server):
    node.sh(f"[ -e /dev/fuse ] || mknod -m 666 /dev/fuse c 10 229; mkdir {place}; rm -f /run/fuse.pid")
    node.sh(f"setsid python3 -c {shlex.quote(FUSE)} {place} {options} {server} &>/dev/null & {once('/run/fuse.pid')}")
    try:
        yield
    finally:
        node.sh(f"kill -KILL $(cat /run/fuse.pid); umount --lazy {place}; rmdir {place}")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("place", "is_named"), [("/nfs", True), ("/archive/nfs", False)])
def test_a_dead_mount_does_not_hang_the_start(node, place, is_named):
    with fuse_mount(node, place, "user_id=0,group_id=0,allow_other", "sleep 120"):
        done = run(node, "sudo", "$RUN echo started")
    assert (f"{place} is left out, since it gave no answer" in done.text, "started\n" in done.text) == (is_named, True), done.text


@pytest.mark.parametrize("engine", WITH_DAEMON_OR_ROOT)
def test_a_working_directory_that_keeps_root_out_works_under_sudo(node):
    """As NFS does with root_squash."""
    programs, ids = tools.from_conda("apptainer") / "bin", "user_id=$(id -u researcher),group_id=$(id -g researcher)"
    node.sh(f"{programs}/mksquashfs /srv/sets /archive/sets.squashfs -quiet")
    with fuse_mount(node, "/archive/closed", ids, f"{programs}/squashfuse -f /archive/sets.squashfs /dev/fd/9"):
        assert node.run("ls /archive/closed").rc != 0
        assert words(node, "sudo", "cd /archive/closed; $RUN cat note") == ["sets"]


@pytest.mark.parametrize("engine", ENGINES)
def test_what_the_host_mounts_later_arrives(node):
    node.sh("mkdir /archive/late")
    waiting = f"touch up; {once('/archive/late/there')}; ls /archive/late"
    script = f"$RUN sh -c {shlex.quote(waiting)} & {once('up')}; mount -t tmpfs tmpfs /archive/late; touch /archive/late/there; wait"
    assert words(node, "root", f"{script}; umount /archive/late") == ["there"]


@pytest.mark.parametrize("engine", WITH_DAEMON_OR_ROOT)
def test_a_job_whose_every_process_is_killed_leaves_no_container(node, engine):
    job = f"systemd-run --quiet --unit=job --collect --uid=researcher --same-dir sudo pytorch-run python -c {shlex.quote(HOLDER)}"
    assert words(node, "root", f"{job}; {once('up')}; systemctl kill --signal=KILL job; flock --wait 15 lock echo ended") == ["ended"]
    wait_until_nothing_is_left(node, engine)


@pytest.mark.parametrize("engine", WITH_DAEMON_OR_ROOT)
def test_under_sudo_nothing_of_the_callers_reaches_root(node, engine):
    node.sh("install -d -m 700 /scratch/private; mkdir -p /scratch/private/inner; echo secret >/scratch/private/inner/file")
    steering = "DOCKER_HOST=unix:///absent CONTAINERD_SNAPSHOTTER=absent CONTAINERS_CONF=/absent"
    assert words(node, "sudo", f"{steering} $RUN -e NVIDIA_VISIBLE_DEVICES=all sh -c 'echo $DOCKER_HOST'") == ["unix:///absent"]
    assert "--env=NVIDIA_VISIBLE_DEVICES=all" not in words(node, "sudo", "$RUN --dry-run -e NVIDIA_VISIBLE_DEVICES=all")
    assert "would hide /usr/bin" in run(node, "sudo", "ln -s /usr/bin bin; $RUN -B /archive:$PWD/bin true").text
    for start in ("PYTORCH_RUN_PACKAGES={0} $RUN", "HOME={0} $RUN", "TMPDIR={0} $RUN", "$RUN -B {0}:/in", "$RUN -B link:/in"):
        folder = "/scratch/private/inner"
        done = run(node, "sudo", f"ln -sfn {folder} link; {start.format(folder)} cat {folder}/file /in/file")
        assert (done.rc != 0, "secret" in done.text) == (True, False), done.text


@pytest.mark.parametrize("engine", WITH_DAEMON_OR_ROOT)
def test_under_sudo_a_folder_that_changes_after_its_check_is_still_the_one_that_is_mounted(node, engine):
    """The engine here waits before it mounts, so that the folder can be replaced in between."""
    node.sh("install -d -m 700 /scratch/private; mkdir -p /scratch/private/inner; echo secret >/scratch/private/inner/file")
    state = json.loads(node.sh("cat /var/lib/torchyard/state.json"))
    pause = f'case "$*" in *init.py*) touch /archive/checked; {once("/archive/replaced")};; esac'
    node.write("/usr/local/bin/slow-engine", f'#!/bin/bash\n{pause}\nexec {state["active"]["engine"]["path"]} "$@"\n', "755")
    node.sh("cp /var/lib/torchyard/state.json /root/state.json")
    state["active"]["engine"]["path"] = "/usr/local/bin/slow-engine"
    node.write("/var/lib/torchyard/state.json", json.dumps(state))
    replace = f"{once('/archive/checked')}; mv in moved; ln -s /scratch/private/inner in; touch /archive/replaced"
    try:
        assert words(node, "sudo", f"mkdir in; echo mine >in/file; $RUN -B in:/in cat /in/file & {replace}; wait") == ["mine"]
    finally:
        node.sh("mv /root/state.json /var/lib/torchyard/state.json")
    wait_until_nothing_is_left(node, engine)


@pytest.mark.parametrize("engine", WITH_DAEMON_OR_ROOT)
def test_the_output_goes_to_the_user_alone(node):
    assert words(node, "sudo", python("print('out' + 'put')")) == ["output"]
    assert "output\n" not in node.sh("journalctl --output=cat --since=-1min")


def test_a_site_can_keep_the_hosts_folders_out(deployed):
    play(deployed, pytorch_engine_args=["--contain"], pytorch_apptainer_args=["--contain"])
    script = "ls /archive /home/deploy /data/Packages; touch ~/kept /tmp/case; touch /home/researcher/lost || echo refused"
    try:
        for node in deployed.nodes:
            node.sh(FRESH)
            assert words(node, "sudo", f"$RUN sh -c {shlex.quote(script)}; ls; [ ! -e /tmp/case ]") == ["/data/Packages", "refused", "kept"]
    finally:
        play(deployed)


def test_docker_may_remap_its_users(deployed):
    node = deployed.nodes[2]
    config = json.loads(node.sh("cat /etc/docker/daemon.json"))
    try:
        node.write("/etc/docker/daemon.json", json.dumps({**config, "userns-remap": "default"}))
        node.sh(f"systemctl restart docker; {FRESH}")
        deployed.play("pytorch", "--limit=view-docker")
        assert words(node, "user", CASES["the home"][0]) == ["saved"]
    finally:
        node.write("/etc/docker/daemon.json", json.dumps(config))
        node.sh("systemctl restart docker")
