"""Jobs that each take a slice of the fleet, at the same time."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from flow.harness import CPU_IMAGE, V2


def job(site, name, folder=None):
    """Return a controller of its own, as a job's container is. Without a folder, it shares the state and the report."""
    other = site.checkout(folder or site.folder.with_name(name))
    other.env["FLOW_HOSTNAME"] = name
    if not folder:
        other.group_vars["all"] = {"pytorch_state_dir": str(site.state_dir), "pytorch_report_dir": str(site.folder / "pytorch-report")}
    return other


def has_called(site, module):
    log = site.folder / "events.jsonl"
    return log.exists() and f'"module": "{module}"' in log.read_text()


def report_of(site):
    return json.loads((site.folder / "pytorch-report/report.json").read_text())["nodes"]


@pytest.mark.parametrize("shares_folders", [True, False])
def test_slices_deploy_side_by_side_and_keep_each_others_results(deployed, tmp_path, shares_folders):
    deployed.publish(CPU_IMAGE, 2)
    deployed.run("pytorch", "--limit=n1", pytorch_update=True)
    slow, quick, rival = (job(deployed, name, None if shares_folders else tmp_path / name) for name in ("slow", "quick", "rival"))
    deployed.change("n2", stalls_at="image_pull")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(slow.run, "pytorch", "--limit=n2", with_workers=True)
        try:
            while not has_called(slow, "image_pull") and not running.done():
                time.sleep(0.1)
            quick.run("pytorch", "--limit=n3")
            assert (deployed.running()["n3"], running.done()) == (V2, False)
            assert "already_running" in rival.run("pytorch", "--limit=n2", succeeds=False).output
            deployed.publish(CPU_IMAGE, 3)
            assert "already_running" in rival.run("pytorch", "--limit=n1", succeeds=False, pytorch_update=True).output
            if shares_folders:  # A job that is refused erases nothing either.
                assert report_of(deployed)["n3"]["active_digest"] == V2
        finally:
            deployed.change("n2", stalls_at=None)
        running.result()
    assert deployed.running() == dict.fromkeys(("n1", "n2", "n3"), V2)
    if shares_folders:
        found = {host: (entry["status"], entry["active_digest"]) for host, entry in report_of(deployed).items()}
        assert found == dict.fromkeys(("n1", "n2", "n3"), ("pass", V2))
    assert not list(deployed.folder.rglob("*.lease*")) + list(deployed.state_dir.glob("running*"))
