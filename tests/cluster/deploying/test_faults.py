"""Each fault gives a clear error, loses nothing, and is gone on the next run."""

import base64
import contextlib
import os
import re
import signal
import threading
from pathlib import Path

import pytest
from lab import cluster, daemon, images
from lab.cache import sh
from lab.faulty import FaultyUpstream
from lab.site import active, reset


@pytest.fixture
def upstream(site):
    """One node that runs a first image. The tag has since moved to one with a large layer."""
    server = FaultyUpstream()
    site.nodes = site.nodes[:1]
    site.variables.update(pytorch_upstreams={"docker.io": {"address": f"http://{server.address}"}}, pytorch_retries=0)
    site.old = site.use_tiny("lab/faults:1", files={"data": os.urandom(9)})[images.ARCH]
    site.play()
    site.layer = images.files_layer({"data": os.urandom(8_000_000)})
    site.new = cluster.publish("lab/faults:1", [images.base_layer(), site.layer])[images.ARCH]
    site.variables["pytorch_update"] = True
    yield server
    server.close()


def intact(site):
    node = site.nodes[0]
    return (
        active(node) == site.old and site.old in site.lock.read_text() and node.run("nerdctl run --rm --net none lab/faults:1 true").rc == 0
    )


def converges(site, **variables):
    site.play(**variables)
    return active(site.nodes[0]) == site.new


def prints(process, pattern):
    """Reads on until the run prints this, ends, or is killed at its time limit."""
    return any(re.search(pattern, line) for line in process.stdout)


def test_upstream_answers_401_429_and_503(site, upstream):
    upstream.login = "me:right"
    assert site.play(fails=True).codes("node1") == ["registry_denied"]
    upstream.login, upstream.statuses = None, [429] * 50
    run = site.play(fails=True, pytorch_retries=3)
    assert (run.codes("node1"), "six hours" in run.text) == (["rate_limited"], True)
    assert len(upstream.statuses) >= 45  # only skopeo's own tries
    upstream.statuses = [503]
    assert site.play(fails=True).codes("node1") == ["registry_error"]
    assert intact(site)
    upstream.statuses = [503, 503]
    assert converges(site, pytorch_retries=2)


def test_the_registry_dies_in_mid_copy_and_in_mid_pull(site, upstream):
    upstream.resume.clear()
    process = site.start("pytorch", pytorch_progress_interval=1)
    assert upstream.stalled.wait(60)
    assert prints(process, r"Mirroring docker.io/lab/faults:1 \(1 of 1\): [\d.]+ MB of [\d.]+ MB")
    site.head.sh("systemctl kill --signal=KILL torchyard-registry-push; systemctl stop torchyard-registry-push")
    upstream.resume.set()
    assert site.finish(process, fails=True).codes("node1") == ["registry_unreachable"]
    assert intact(site)

    # The node's link goes dead after 4 MB, which holds the pull in the middle of the layer.
    after = "-m connbytes --connbytes 4000000: --connbytes-dir reply --connbytes-mode bytes"
    rule = f"INPUT -p tcp -s {site.head.address} --sport 5001 -m length --length 1000: {after} -j DROP"
    node = site.nodes[0]
    node.sh(f"iptables -A {rule}")
    try:
        process = site.start("pytorch", pytorch_progress_interval=1)
        fleet = r"0 of 1 nodes done, about [\d.]+ MB of [\d.]+ MB, .* left"
        assert prints(process, rf"{fleet}\. node1: Pulling docker.io/lab/faults:1: [\d.]+ MB of [\d.]+ MB downloaded")
        daemon.wait_for("the pull", lambda: node.run("find /var/lib/containerd/*content*/ingest -name data -size +500k | grep .").rc == 0)
        site.head.sh("systemctl kill --signal=KILL torchyard-registry; systemctl stop torchyard-registry")
    finally:
        node.sh(f"iptables -D {rule}")
    assert site.finish(process, fails=True).codes("node1") == ["registry_unreachable"]
    assert intact(site)
    assert converges(site)


def test_an_export_tells_its_progress(site, upstream):
    upstream.resume.clear()
    wanted = {"pytorch_mirror_vendors": ["cpu"], "pytorch_mirror_platforms": [f"linux/{images.ARCH}"]}
    process = site.start("bundle_export", pytorch_bundle="bundle", pytorch_progress_interval=1, **wanted)
    assert prints(process, r"Downloading docker.io/lab/faults:1 \(1 of 1\): [\d.]+ MB of [\d.]+ MB")
    upstream.resume.set()
    assert "Bundle: " in site.finish(process).output


def test_a_second_run_is_refused_and_a_killed_one_leaves_no_obstacle(site, upstream):
    upstream.resume.clear()
    process = site.start("pytorch")
    assert upstream.stalled.wait(60)
    for playbook in ("pytorch", "prune"):
        assert f"Another run is changing this cluster: process {process.pid}" in site.play(playbook, fails=True).text
    os.killpg(process.pid, signal.SIGKILL)
    process.stdout.close()
    process.wait(30)
    assert intact(site)
    upstream.resume.set()
    assert converges(site)


def test_a_corrupt_blob_is_repaired_and_a_wiped_node_restored(site, upstream):
    assert converges(site)
    digest = site.layer["digest"][7:]
    blobs = "/var/lib/torchyard/registry/docker/registry/v2/blobs"
    site.head.sh(f"dd if=/dev/zero of={blobs}/sha256/{digest[:2]}/{digest}/data bs=1k seek=99 count=1 conv=notrunc")
    reset(site.nodes)
    site.nodes[0].sh("ctr leases create --id collect; ctr leases delete --sync collect")  # collects what reset() let go of
    assert digest not in site.nodes[0].sh("ctr content list -q")
    assert site.play(fails=True).codes("node1") == ["blob_corrupt"]
    assert converges(site)


def test_full_disks(site, upstream):
    site.head.sh("mkdir -p /small; mount -t tmpfs -o size=5m tmpfs /small")
    try:
        run = site.play(fails=True, pytorch_registry_storage="/small")
        assert (run.codes("node1"), "in the registry's /small" in run.text, intact(site)) == (["disk_full"], True, True)
        site.head.sh("mount -o remount,size=50m /small")
        assert converges(site, pytorch_registry_storage="/small")
    finally:
        site.head.sh("umount --lazy /small")

    # Here the check beforehand is overridden, so that the disk really fills during the pull.
    site.nodes = [node := site.boot("small")]
    node.sh("systemctl stop containerd; mount -t tmpfs -o size=12m tmpfs /var/lib/containerd; systemctl start containerd")
    site.variables["pytorch_ignore_checks"] = ["store_in_ram", "disk_full"]
    run = site.play(fails=True)
    assert (run.codes("small")[0], "no space left on device" in run.text) == ("disk_full", True)
    node.sh("mount -o remount,size=100m /var/lib/containerd")
    assert converges(site)


def test_secrets_from_a_vault_reach_no_output_process_list_journal_or_file(site, upstream):
    logins = {name: f"{name}:{os.urandom(8).hex()}" for name in ("upstream", "site", "proxy")}
    passwords = {name: login.partition(":")[2] for name, login in logins.items()}
    secrets = [*passwords.values(), *(base64.b64encode(login.encode()).decode() for login in logins.values())]
    hashed = site.head.sh(
        f"python3 -W ignore -c \"import crypt; print(crypt.crypt('{passwords['site']}', crypt.mksalt(crypt.METHOD_BLOWFISH, rounds=16)))\""
    )
    registry, upstream.login = site.registry(tls=False, htpasswd=f"site:{hashed.strip()}"), logins["upstream"]
    (site.folder / "key").write_text("open sesame")
    vault = ["--vault-password-file", site.folder / "key"]
    (site.folder / "group_vars").mkdir()
    encrypted = (
        sh("ansible-vault", "encrypt_string", *vault, "--stdin-name", f"vault_{name}", input=word) for name, word in passwords.items()
    )
    (site.folder / "group_vars/all.yml").write_text("\n".join(encrypted))
    site.variables.update(
        pytorch_registry={"address": f"http://{registry.address}:5000", "username": "site", "password": "{{ vault_site }}"},
        # Nothing listens on this port, so only the proxy can answer for it.
        pytorch_upstreams={
            "docker.io": {"address": f"http://{site.upstream.address}:5999", "username": "upstream", "password": "{{ vault_upstream }}"}
        },
        pytorch_proxy=f"http://proxy:{{{{ vault_proxy }}}}@{upstream.address}",
    )
    commands, done = set(), threading.Event()

    def watch():  # This machine's process list includes the nodes'.
        while not done.wait(0.005):
            for path in Path("/proc").glob("[0-9]*/cmdline"):
                with contextlib.suppress(OSError):
                    commands.add(path.read_text(errors="replace"))

    threading.Thread(target=watch, daemon=True).start()
    run = site.play("pytorch", "-vvv", *vault)
    done.set()
    assert active(site.nodes[0]) == site.new
    assert f"Basic {secrets[-1]}" in upstream.proxy_logins
    assert any("skopeo" in command for command in commands)
    stored = [path.read_text() for path in site.folder.rglob("*") if path.is_file()]
    seen = "".join([run.output, *commands, *stored, site.nodes[0].sh("journalctl -o verbose; grep -r '' /var/lib/torchyard")])
    assert [secret for secret in secrets if secret in seen] == []


def test_a_registry_whose_storage_was_wiped_is_filled_again(site, upstream):
    site.head.sh("rm -r /var/lib/torchyard/registry/docker")
    assert converges(site)
