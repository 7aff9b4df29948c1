"""Trains a small model, saves checkpoints, and resumes from the last one. Under torchrun it trains on every rank.

A scheduler's USR1 makes it save and go on, and its TERM save and end.
"""

from __future__ import annotations

import argparse
import gc
import importlib
import importlib.util
import os
import signal
import sys

import torch
import torch.distributed


def choose_device() -> tuple[torch.device, str]:
    """The device of this process, and the library that joins such devices."""
    if torch.cuda.is_available():  # ROCm answers to "cuda" too.
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
        return torch.device("cuda"), "nccl"
    if importlib.util.find_spec("habana_frameworks"):
        os.environ.setdefault("PT_HPU_LAZY_MODE", "0")
        importlib.import_module("habana_frameworks.torch.distributed.hccl")
        return torch.device("hpu"), "hccl"
    return torch.device("cpu"), "gloo"


def save(path: str, state: dict[str, object]) -> None:
    """Through a second file, so that a job that is killed while saving leaves the last checkpoint whole."""
    torch.save(state, f"{path}.part")
    os.replace(f"{path}.part", path)


def agreed(received: list[int], device: torch.device, ranks: int) -> int:
    """Returns the highest signal that any rank has received since the last call, or 0, so that all act at the same step."""
    number = max([received.pop() for _each in range(len(received))], default=0)
    if ranks == 1:
        return number
    highest = torch.tensor([float(number)], device=device)
    torch.distributed.all_reduce(highest, torch.distributed.ReduceOp.MAX)
    return int(highest.item())


def train(options: argparse.Namespace, device: torch.device, rank: int, ranks: int) -> bool:
    """Builds the model, loads the checkpoint if there is one, and runs the remaining steps. Returns whether it ran them all."""
    received: list[int] = []
    for warning in (signal.SIGUSR1, signal.SIGTERM):
        signal.signal(warning, lambda number, _frame: received.append(number))
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1)).to(device)
    optimizer, done = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9), 0
    if os.path.exists(options.checkpoint):
        state = torch.load(options.checkpoint, map_location="cpu")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
    print(f"rank {rank} of {ranks} on {device}: " + (f"resuming after step {done}" if done else "starting"), flush=True)

    trained = model
    if ranks > 1:
        trained = torch.nn.parallel.DistributedDataParallel(model)
    for step in range(done + 1, options.steps + 1):
        # A batch depends only on its step and rank, so a resumed run sees the same data as an unbroken one.
        inputs = torch.randn(128, 64, generator=torch.Generator().manual_seed(step * ranks + rank)).to(device)
        loss = torch.nn.functional.mse_loss(trained(inputs), inputs[:, :4].sum(dim=1, keepdim=True).tanh())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        signalled = agreed(received, device, ranks)
        if rank == 0 and (signalled or step % options.save_every == 0 or step == options.steps):
            save(options.checkpoint, {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step})
            print(f"step {step}: loss {loss.item():.5f}, saved" + (f" on signal {signalled}" if signalled else ""), flush=True)
        if signalled == signal.SIGTERM:
            if ranks > 1:
                torch.distributed.barrier()  # A rank that ends early may get the whole job killed while the first still saves.
            return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", default="checkpoint.pt")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--save-every", type=int, default=200, metavar="STEPS")
    options = parser.parse_args()

    device, library = choose_device()
    rank, ranks = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    if ranks > 1:
        torch.distributed.init_process_group(library)
    is_done = train(options, device, rank, ranks)
    if ranks > 1:
        # Release the DistributedDataParallel wrapper and the last loss first: if they outlive the process group, the
        # process can hang as it ends. They are train()'s own variables, but a reference cycle may still hold them.
        gc.collect()
        torch.distributed.destroy_process_group()
    if not is_done:
        sys.exit(128 + signal.SIGTERM)


if __name__ == "__main__":
    main()
