"""One rank's part in the tests that several devices take together: an all-reduce, and training."""

from __future__ import annotations

import datetime
import importlib
import os
import statistics
import time

import probe_training
import torch
import torch.distributed as group
from probe_device import Device
from probe_records import LIBRARIES, Doubt, Fault, Record, Request, Training

WORDS = 1 << 26  # in an all-reduce among cards
# How far two ranks' gradients for one batch may differ, as a share of their length. Kernels add in any order, in 16 bits.
GRADIENT_ALLOWANCE = 0.05


class Rank:
    """This process's place in the group. Each method must be called by all ranks, and tells them all the same."""

    def __init__(self, request: Request) -> None:
        self.request, self.index = request, int(os.environ["LOCAL_RANK"])
        self.device = Device(request["backend"], self.index)
        if request["backend"] == "hpu":
            importlib.import_module("habana_frameworks.torch.distributed.hccl")
        group.init_process_group(LIBRARIES[request["backend"]], timeout=datetime.timedelta(seconds=request["timeout"]))
        self.number, self.count = group.get_rank(), group.get_world_size()
        # Without this, barrier() in torch 2.2 takes the rank modulo the node's cards, which is wrong where nodes have unequal numbers.
        self.device_ids = [self.index] if self.device.kind == "cuda" else None

    def gather(self, number: int) -> list[int]:
        """Return each rank's small whole number."""
        numbers = torch.zeros(self.count)
        numbers[self.number] = number
        numbers = numbers.to(self.device.where)
        group.all_reduce(numbers)
        return [int(each) for each in numbers.cpu().tolist()]

    def those_with(self, fault: bool) -> list[int]:
        """Return the ranks that have a fault. This one is among them even if the all-reduce is wrong too."""
        return [rank for rank, has_it in enumerate(self.gather(fault)) if has_it or (fault and rank == self.number)]

    def named(self, ranks: list[int]) -> str:
        """Name ranks, each with its card if all are on this node."""
        devices = self.request["devices"]
        names = [f"{rank} ({devices[rank]['device']})" if len(devices) == self.count else str(rank) for rank in ranks]
        return f"rank {', '.join(names)}"

    def require_same(self, what: str, values: torch.Tensor, allowance: float) -> None:
        """Compare each rank's values with the first one's. Where all others differ from those, the first is the odd one."""
        first = values.clone()
        group.broadcast(first, 0)
        odd = self.those_with(not _are_near(values, first, allowance))
        if not odd:
            return
        if odd[0] == 0 or 1 < len(odd) == self.count - 1:
            odd = [0]
        others = [rank for rank in range(self.count) if rank not in odd]
        raise Doubt(f"{what} of {self.named(odd)} differ from those of {self.named(others)}")


def _are_near(values: torch.Tensor, others: torch.Tensor, allowance: float) -> bool:
    return bool((values - others).norm() <= allowance * others.norm()) if allowance else torch.equal(values, others)


def all_reduce(rank: Rank) -> float:
    """Time an all-reduce, and check its sum. Returns the bus bandwidth in GB/s, as nccl-tests defines it."""
    device = rank.device
    pattern = torch.arange(WORDS if device.api else WORDS // 16, dtype=torch.int32).remainder(7).add(1).float()
    seconds = []
    for _round in range(6):
        data = pattern.to(device.where) * (rank.number % 251 + 1)  # whole numbers, so the sum is exact in any order
        device.synchronize()
        group.barrier(device_ids=rank.device_ids)
        start = time.perf_counter()
        group.all_reduce(data)
        device.synchronize()
        seconds.append(time.perf_counter() - start)
    wrong = rank.those_with(not torch.equal(data.cpu(), pattern * sum(each % 251 + 1 for each in range(rank.count))))
    if wrong:
        raise Fault("wrong_result", f"the all-reduce gave a wrong sum on {rank.named(wrong)}")
    rate = pattern.numel() * 4 / statistics.median(seconds[1:]) * 2 * (rank.count - 1) / rank.count  # The first round connects.
    return float(f"{rate / 1e9:.3g}")


def _gradients(trainer: probe_training.Trainer, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
    trainer.model.zero_grad()
    (1024 * trainer.loss(*batch)).backward()  # scaled, as float16 needs
    trainer.device.step()
    return torch.cat([each.grad.flatten() for each in trainer.model.parameters()])


def train(rank: Rank) -> Training:
    """Train one model with DistributedDataParallel, at a size and in a format that all ranks have.

    Averaging would spread one rank's wrong gradients to all, and leave their weights alike. So all first take the same batch.
    """
    size = min(rank.gather(probe_training.size_for(rank.device)))
    own_format = probe_training.mixed_format(rank.device)
    number_format = "float16" if rank.those_with(own_format == "float16") else own_format
    trainer = probe_training.Trainer(rank.device, probe_training.SIZES[size], number_format)
    batch = trainer.batch()
    alone = _gradients(trainer, batch)
    rank.require_same("for the same batch, the gradients", alone, GRADIENT_ALLOWANCE)

    trainer.model = torch.nn.parallel.DistributedDataParallel(trainer.model, device_ids=rank.device_ids)
    wrong = rank.those_with(not _are_near(_gradients(trainer, batch), alone, GRADIENT_ALLOWANCE))
    if wrong:
        raise Doubt(f"averaging equal gradients gave other ones on {rank.named(wrong)}")

    torch.default_generator.manual_seed(1 + rank.number)  # From here on, each rank has its own batches.
    training = trainer.train(rank.count)
    weights = torch.cat([each.detach().flatten() for each in trainer.model.parameters()])
    rank.require_same("after training, the weights", weights, 0)
    stuck = rank.those_with(not trainer.has_learnt())
    if stuck:
        raise Doubt(f"in training together, the transformer's loss did not fall to a quarter on {rank.named(stuck)}")
    return training


def take_part(request: Request) -> Record:
    """Join the group, and run the tests that the request asks for."""
    rank = Rank(request)
    record: Record = {"ranks": rank.count, "library": LIBRARIES[request["backend"]], "bus_gbps": all_reduce(rank)}
    if request.get("train"):
        record["training"] = train(rank)
    group.destroy_process_group()
    return record
