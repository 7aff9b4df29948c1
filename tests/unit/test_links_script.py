"""links.py on real PyTorch. The cards are the CPU's memory, and a fault is put into the copy between two of them."""

import json
import shutil

import pytest
from lab import tools
from lab.cache import CHECKOUT

from plugins.module_utils._system import probing, process

# The last lines of a copy of probe_device.py. The fault is in copies to the second card.
FAULT = """
import json, os, time
Device.free_bytes = lambda self: 1 << 21
real_empty, real_copy, landings = torch.empty, torch.Tensor.copy_, []
cards = sorted({card for pair in json.loads(sys.argv[2]) for card in pair})
print(len(cards), file=open(os.environ["OPENED"], "a"))

def empty(*arguments, **options):
    landings.append(real_empty(*arguments, **options))
    return landings[-1]

def copy(target, source, non_blocking=False):
    if not (non_blocking and target is landings[1]):
        return real_copy(target, source)
    fault = os.environ["FAULT"]
    if fault == "crash":
        os.abort()
    if fault == "error":
        raise RuntimeError("CUDA error: uncorrectable NVLink error detected during the execution")
    time.sleep({"slow": 0.05, "hang": 1000}.get(fault, 0))
    if fault != "lost":
        real_copy(target, source)
    if fault == "bit":
        target[77] ^= 4

torch.empty, torch.Tensor.copy_ = empty, copy
"""


@pytest.fixture
def run(tmp_path):
    folder = shutil.copytree(CHECKOUT / "roles/pytorch/files", tmp_path / "files")
    with (folder / "probe_device.py").open("a") as file:
        file.write(FAULT)

    def with_fault(fault, cards=2, timeout=300, environment=tools.torch_environment):
        request = json.dumps({"backend": "cpu", "timeout": timeout, "devices": [{}] * cards})
        env = {"FAULT": fault, "OPENED": str(tmp_path / "opened"), "OMP_NUM_THREADS": "1"}
        (record,) = probing.parse(process.run([str(environment() / "bin/python"), str(folder / "links.py"), request], 600, env).stdout)
        return record, {(each["source"], each["target"]): each for each in record["pairs"]}

    return with_fault


@pytest.mark.parametrize("environment", [tools.torch_environment, tools.oldest_torch], ids=["current", "1.13"])
def test_each_direction_has_its_own_rate(run, environment):
    record, pairs = run("slow", environment=environment)
    assert (list(record), list(pairs), pairs[0, 1]["peer_access"]) == (["pairs"], [(0, 1), (1, 0)], False)
    assert pairs[0, 1]["gbps"] <= (1 << 18) / 0.05 / 1e9 < pairs[1, 0]["gbps"]


@pytest.mark.parametrize(("fault", "element"), [("bit", 77), ("lost", 0)])
def test_a_wrong_copy_is_found_and_the_other_pairs_are_still_measured(run, fault, element):
    _record, pairs = run(fault)
    assert (pairs[0, 1]["wrong"].startswith(f"element [{element}] is "), "gbps" in pairs[0, 1], "gbps" in pairs[1, 0]) == (
        True,
        False,
        True,
    )


@pytest.mark.parametrize(("fault", "words"), [("crash", "signal 6"), ("error", "NVLink error"), ("hang", "no end after 20 s")])
def test_the_pair_at_which_it_stops_is_named(run, fault, words):
    record, _pairs = run(fault, timeout=20 if fault == "hang" else 300, environment=tools.oldest_torch)
    assert (record["copying"], words in record["error"]["message"]) == ({"source": 0, "target": 1, "peer_access": False}, True)


def test_no_process_has_more_than_eight_of_ten_cards(run, tmp_path):
    record, pairs = run("none", cards=10, environment=tools.oldest_torch)
    assert (len(record["pairs"]), len(pairs), (tmp_path / "opened").read_text().split()) == (90, 90, ["8", "6", "6"])
