"""The training example that researchers copy, on real PyTorch with two ranks."""

import json
import os
import signal
import subprocess

from lab import tools
from lab.cache import CHECKOUT

EXAMPLE = CHECKOUT / "roles/pytorch/templates/train_example.py"
# Runs the example, and prints which wrappers and losses are alive when it destroys the process group.
WATCHER = """
import gc, json, os, runpy, sys, weakref
import torch, torch.distributed

gc.disable()  # A collection that happens to come in time must not make the test pass.
made = {"wrappers": [], "losses": []}
init, destroy = torch.distributed.init_process_group, torch.distributed.destroy_process_group

def watched(kind, make):
    def make_and_watch(*arguments, **options):
        result = make(*arguments, **options)
        made[kind].append(weakref.ref(result))
        return result
    return make_and_watch

def init_through_a_file(library):
    rank = int(os.environ["RANK"])
    init(library, init_method="file://" + os.path.abspath("rendezvous"), rank=rank, world_size=2)

def report_and_destroy():
    alive = {kind: [reference() is not None for reference in references] for kind, references in made.items()}
    print("ALIVE", json.dumps(alive), flush=True)
    destroy()

torch.nn.parallel.DistributedDataParallel = watched("wrappers", torch.nn.parallel.DistributedDataParallel)
torch.nn.functional.mse_loss = watched("losses", torch.nn.functional.mse_loss)
torch.distributed.init_process_group = init_through_a_file
torch.distributed.destroy_process_group = report_and_destroy
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def start_rank(rank, folder):
    argv = [tools.torch_environment() / "bin/python", "-c", WATCHER, EXAMPLE, "--steps=2"]
    env = {**os.environ, "RANK": str(rank), "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(argv, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_the_wrapper_and_the_losses_are_released_before_the_process_group(tmp_path):
    """A wrapper that outlives the group can deadlock with gloo's thread, and the job then never ends."""
    ranks = [start_rank(rank, tmp_path) for rank in range(2)]
    try:
        outputs = [process.communicate(timeout=120)[0] for process in ranks]
    finally:
        for process in ranks:
            process.kill()
    assert [process.returncode for process in ranks] == [0, 0], outputs
    assert "step 2: loss" in outputs[0]
    for output in outputs:
        alive = json.loads(output.partition("ALIVE ")[2].splitlines()[0])
        assert alive == {"wrappers": [False], "losses": [False, False]}


def test_it_saves_on_usr1_and_saves_and_ends_on_term(tmp_path):
    argv = [tools.torch_environment() / "bin/python", EXAMPLE, "--steps=999999999", "--save-every=999999999"]
    with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "starting" in process.stdout.readline()
            for number in (signal.SIGUSR1, signal.SIGTERM):
                process.send_signal(number)
                assert process.stdout.readline().endswith(f"saved on signal {int(number)}\n")
            assert (process.wait(120), (tmp_path / "checkpoint.pt").exists()) == (143, True)
        finally:
            process.kill()
