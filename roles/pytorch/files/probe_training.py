"""Trains a small transformer as users do: with attention, mixed precision and AdamW."""

from __future__ import annotations

import time
from typing import NamedTuple

import probe_attention
import torch
from probe_device import Device
from probe_exact import FORMATS, require_equal
from probe_host import GIB, scratch_file
from probe_rates import median_and_spread
from probe_records import Doubt, Fault, Record, Training, leave_out


class Size(NamedTuple):
    width: int
    layers: int
    context: int  # tokens in a sequence
    batch: int  # sequences in a step


# Smallest first. The last two take up to 3 and 20 GiB where attention has no fast kernel, and a third of that elsewhere.
SIZES = (Size(128, 2, 64, 8), Size(256, 4, 128, 16), Size(512, 4, 512, 16), Size(1024, 8, 512, 32))
VOCABULARY, HEAD_WIDTH = 256, 64
SAMPLES, STEPS_IN_SAMPLE = 9, 4  # One more sample comes first, to warm up.


def size_for(device: Device, may_fill: bool = True) -> int:
    """Choose a place in SIZES from what the device is, so that like devices do like work. may_fill allows the largest."""
    if not device.api:
        return 0 if torch.get_num_threads() < 16 else 1
    return sum(device.free_bytes() > gibibytes * GIB for gibibytes in ((1, 6, 30) if may_fill else (1, 6)))


def mixed_format(device: Device) -> str:
    """Return the device's best format of 16 bits, or float32 for a CPU that has none."""
    return next((name for name in device.formats() if name.endswith("16")), "float32")


class Block(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = probe_attention.fast if probe_attention.has_kernels() else probe_attention.plain
        self.before = torch.nn.Sequential(torch.nn.LayerNorm(width), torch.nn.Linear(width, 3 * width, bias=False))
        self.after = torch.nn.Linear(width, width)
        self.feed_forward = torch.nn.Sequential(
            torch.nn.LayerNorm(width), torch.nn.Linear(width, 4 * width), torch.nn.GELU(), torch.nn.Linear(4 * width, width)
        )

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        batch, context, _width = states.shape
        queries, keys, values = self.before(states).view(batch, context, 3, -1, HEAD_WIDTH).permute(2, 0, 3, 1, 4)
        states = states + self.after(self.attend(queries, keys, values, True).transpose(1, 2).flatten(2))
        return states + self.feed_forward(states)


def transformer(size: Size) -> torch.nn.Module:
    return torch.nn.Sequential(
        torch.nn.Embedding(VOCABULARY, size.width),
        *(Block(size.width) for _layer in range(size.layers)),
        torch.nn.LayerNorm(size.width),
        torch.nn.Linear(size.width, VOCABULARY),
    )


class Trainer:
    """Teaches a new model a fixed substitution of tokens, which it learns in a few steps."""

    def __init__(self, device: Device, size: Size, number_format: str) -> None:
        self.device, self.size, self.number_format = device, size, number_format
        torch.default_generator.manual_seed(0)
        self.model = transformer(size).to(device.where)
        self.substitution = torch.randperm(VOCABULARY)
        self.losses: list[float] = []

    def batch(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Draw tokens on the host, and return them on the device with their right answers."""
        tokens = torch.randint(VOCABULARY, (self.size.batch, self.size.context))
        return tokens.to(self.device.where), self.substitution[tokens].to(self.device.where)

    def loss(self, tokens: torch.Tensor, answers: torch.Tensor) -> torch.Tensor:
        is_mixed = self.number_format != "float32"
        with torch.autocast(self.device.where.type, FORMATS[self.number_format].dtype if is_mixed else None, enabled=is_mixed):
            scores = self.model(tokens)
        return torch.nn.functional.cross_entropy(scores.float().flatten(0, 1), answers.flatten())

    def train(self, ranks: int = 1) -> Training:
        """Take a fixed number of steps, and time them. ranks is how many processes take them together."""
        optimizer = torch.optim.AdamW(self.model.parameters(), lr=0.4 / self.size.width)
        new_scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler  # It moved in torch 2.3.
        scaler = new_scaler(init_scale=1024, enabled=self.number_format == "float16")
        losses, rates = [], []
        for _sample in range(1 + SAMPLES):
            batches = [self.batch() for _step in range(STEPS_IN_SAMPLE)]
            self.device.synchronize()
            start = time.perf_counter()
            for tokens, answers in batches:
                optimizer.zero_grad()
                loss = self.loss(tokens, answers)
                scaler.scale(loss).backward()
                self.device.step()
                scaler.step(optimizer)
                scaler.update()
                losses.append(loss.detach())
                self.device.step()
            self.device.synchronize()
            rates.append(ranks * STEPS_IN_SAMPLE * self.size.batch * self.size.context / (time.perf_counter() - start))
        self.losses = [loss.item() for loss in losses]
        rate, spread = median_and_spread(rates[1:])
        parameters = sum(each.numel() for each in self.model.parameters())
        return {"tokens_per_second": rate, "spread": spread, "parameters": parameters, "number_format": self.number_format}

    def has_learnt(self) -> bool:
        return self.losses[-1] < self.losses[0] / 4

    def loss_in_words(self) -> str:
        return f"the transformer's loss went from {self.losses[0]:.3g} to {self.losses[-1]:.3g}, but must fall to a quarter"


def check_optimiser(device: Device) -> None:
    """Compare three steps of AdamW with its formula in float64. A loss falls even if the steps are half wrong."""
    rate, (beta_1, beta_2), decay = 0.1, (0.9, 0.95), 0.1
    start = torch.randn(300, 301)
    weights = torch.nn.Parameter(start.clone().to(device.where))
    optimizer = torch.optim.AdamW([weights], lr=rate, betas=(beta_1, beta_2), eps=1e-8, weight_decay=decay)
    expected, mean, square = start.double(), torch.zeros(()), torch.zeros(())
    for step in (1, 2, 3):
        gradient = torch.randn(start.shape)
        weights.grad = gradient.clone().to(device.where)
        optimizer.step()
        device.step()
        mean = beta_1 * mean + (1 - beta_1) * gradient.double()
        square = beta_2 * square + (1 - beta_2) * gradient.double() ** 2
        expected = expected * (1 - rate * decay) - rate * mean / (1 - beta_1**step) / ((square / (1 - beta_2**step)).sqrt() + 1e-8)
    try:
        require_equal("the weights after three steps of the optimiser AdamW", weights.detach().cpu().double(), expected, rate / 1000)
    except Fault as fault:
        raise Doubt(str(fault)) from fault


def check_checkpoint(device: Device, model: torch.nn.Module) -> None:
    """Save a trained block, and load it into a new one. The whole model might not fit into the container's shared memory."""
    block = next(each for each in model.modules() if isinstance(each, Block))
    restored = Block(block.after.in_features).to(device.where)
    with scratch_file() as file:
        torch.save(block.state_dict(), file)
        file.seek(0)
        restored.load_state_dict(torch.load(file, map_location="cpu"))
    for name, weights in block.state_dict().items():
        require_equal(f"{name} of a reloaded checkpoint", restored.state_dict()[name].cpu(), weights.cpu())


def test_training(device: Device, record: Record, may_fill: bool = True) -> None:
    """Check attention and the optimiser alone, so that a fault in either is named. Then train with both."""
    probe_attention.check_attention(device, record)
    check_optimiser(device)
    trainer = Trainer(device, SIZES[size_for(device, may_fill)], mixed_format(device))
    if trainer.number_format == "float32":
        leave_out(record, "mixed precision", "this CPU, or this build of torch, has no bfloat16")
    training = trainer.train()
    if not trainer.has_learnt():
        raise Doubt(trainer.loss_in_words())
    record["training"], record["training_loss"] = training, [round(trainer.losses[0], 4), round(trainer.losses[-1], 4)]
    check_checkpoint(device, trainer.model)
    record["checkpoint"] = True
