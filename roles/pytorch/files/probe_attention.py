"""Compares each kernel of scaled dot-product attention with the plain formula, forward and backward."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator

import torch
from probe_device import Device
from probe_exact import FORMATS
from probe_records import Doubt, Record, leave_out

SHAPE = (2, 4, 320, 64)  # batch, heads, tokens, width. The tokens fill several of a kernel's tiles, and the last one in part.
RESULTS = ("output", "gradient of the queries", "gradient of the keys", "gradient of the values")
# Our name of a kernel -> its name in the switches of torch.backends.cuda, which count for the CPU too.
SWITCHES = {"flash": "flash", "efficient": "mem_efficient", "cudnn": "cudnn", "math": "math"}
FAST_KERNELS = {"cpu": ("flash",), "cuda": ("flash", "efficient", "cudnn"), "rocm": ("flash", "efficient")}
# How far a row may be from the exact one, as a share of its length plus the mean row's. Rounding reaches about a quarter of this.
ALLOWANCES = {"float32": 2**-14, "bfloat16": 2**-4, "float16": 2**-7}


def plain(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, is_causal: bool) -> torch.Tensor:
    """Compute attention by its definition."""
    scores = queries @ keys.transpose(-2, -1) / math.sqrt(queries.shape[-1])
    if is_causal:
        places = torch.arange(scores.shape[-1], device=scores.device)
        scores = scores.masked_fill(places[None, :] > places[:, None], -math.inf)
    return scores.softmax(dim=-1) @ values


def has_kernels() -> bool:
    """Tell whether torch is 2.0 or later."""
    return hasattr(torch.nn.functional, "scaled_dot_product_attention")


def fast(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, is_causal: bool) -> torch.Tensor:
    """Compute attention as users do."""
    return torch.nn.functional.scaled_dot_product_attention(queries, keys, values, is_causal=is_causal)


def _switch(allowed: dict[str, bool]) -> None:
    for name, is_allowed in allowed.items():
        getattr(torch.backends.cuda, f"enable_{name}_sdp")(is_allowed)


@contextlib.contextmanager
def _only(kernel: str) -> Iterator[None]:
    """Allow one kernel alone. torch's own context manager for that has changed its name and its arguments, and these have not."""
    known = [name for name in SWITCHES.values() if hasattr(torch.backends.cuda, f"{name}_sdp_enabled")]
    before = {name: getattr(torch.backends.cuda, f"{name}_sdp_enabled")() for name in known}
    _switch({name: name == SWITCHES[kernel] for name in known})
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch warns of each kernel that is turned off.
            yield
    finally:
        _switch(before)


def _results(attend: Callable[..., torch.Tensor], inputs: list[torch.Tensor], is_causal: bool) -> list[torch.Tensor]:
    """Return the RESULTS on the host. inputs are the queries, the keys, the values, and the output's gradient."""
    leaves = [each.clone().requires_grad_() for each in inputs[:3]]
    output = attend(*leaves, is_causal)
    output.backward(inputs[3])
    return [each.cpu().double() for each in (output.detach(), *(leaf.grad for leaf in leaves))]


class Case:
    """Inputs in one number format, and what the host makes of them in float64."""

    def __init__(self, device: Device, name: str, is_causal: bool) -> None:
        self.name, self.is_causal = name, is_causal
        on_host = [torch.randn(SHAPE).to(FORMATS[name].dtype) for _input in range(4)]
        self.inputs = [each.to(device.where) for each in on_host]
        self.expected = _results(plain, [each.double() for each in on_host], is_causal)

    def check(self, kernel: str) -> None:
        """Compute with whichever kernels are allowed, and require every row of every result to be near the host's."""
        for title, got, expected in zip(RESULTS, _results(fast, self.inputs, self.is_causal), self.expected):
            lengths = expected.norm(dim=-1)
            errors = (got - expected).norm(dim=-1) / (lengths + lengths.mean())
            wrong = ~(errors <= ALLOWANCES[self.name])
            if wrong.any():
                row = wrong.nonzero()[0].tolist()
                what = f"{self.name} attention with the {kernel} kernel{' and a causal mask' if self.is_causal else ''}"
                raise Doubt(f"{what}: row {row} of the {title} differs from the plain formula by {errors[tuple(row)]:.2%}")


def _refusal(kernel: str, cases: list[Case]) -> str | None:
    """Check one kernel in all the cases that it accepts. If it accepts none, return torch's words.

    Any error counts as a refusal, since each kernel has its own words. The default kernel is tried last, with no such excuse.
    """
    refusals = []
    for case in cases:
        try:
            with _only(kernel):
                case.check(kernel)
        except RuntimeError as error:
            refusals.append(str(error).partition("\n")[0])
    return refusals[0] if len(refusals) == len(cases) else None


def check_attention(device: Device, record: Record) -> None:
    """Check each fast kernel that this build has for the device, and then the one that torch chooses by itself."""
    if not has_kernels():
        leave_out(record, "attention kernels", f"torch {torch.__version__} has none, so the training uses the plain formula")
        return
    names = [name for name in device.formats() if name.endswith("16") or not device.api]
    cases = [Case(device, name, is_causal) for name in names for is_causal in (True, False)]
    if device.backend not in FAST_KERNELS:
        leave_out(record, "fast attention kernels", "torch offers no choice of them for this vendor")
    agreed = []
    for kernel in FAST_KERNELS.get(device.backend, ()):
        refusal = _refusal(kernel, cases)
        if refusal is None:
            agreed.append(kernel)
        else:
            leave_out(record, f"{kernel} attention", f"torch {torch.__version__} does not run it on this device: {refusal}")
    for case in cases:
        case.check("default")
    record["attention_kernels"] = [*agreed, "default"]
