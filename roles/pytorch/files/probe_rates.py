"""How fast a device multiplies and copies."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import torch
from probe_device import Device
from probe_exact import Product, dense_operands, require_equal
from probe_host import turn
from probe_records import Record, Request

# Level -> (samples, seconds for each on an accelerator, and on a CPU).
# A CPU's sample outlasts the kernel's 100 ms quota period, so that throttling shows in every one.
SAMPLING = {"smoke": (7, 0.04, 0.12), "full": (9, 0.2, 0.2)}


def four_digits(rate: float) -> float:
    return float(f"{rate:.4g}")


def median_and_spread(samples: list[float]) -> tuple[float, float]:
    """Return the samples' median, and their interquartile range over that median."""
    low, median, high = statistics.quantiles(samples, n=4)
    return four_digits(median), round((high - low) / median, 4)


class Meter:
    """Times work in batches. A batch's results are kept, and checked while the clock is stopped."""

    def __init__(
        self,
        device: Device,
        level: str,
        work: Callable[[], torch.Tensor],
        amount: float,
        check: Callable[[list[torch.Tensor]], None] | None = None,
        largest_batch: int = 1000,
    ) -> None:
        """Warm up, and find how many calls make one wait for the device negligible. Each call of work does amount."""
        self.device, self.work, self.amount, self.check = device, work, amount, check
        self.samples, accelerator_seconds, cpu_seconds = SAMPLING[level]
        self.seconds = accelerator_seconds if device.api else cpu_seconds
        self.batch = 1
        self._time_batch()  # The first call loads libraries and compiles kernels.
        if not device.api:
            self.sample()
            return
        for _round in range(2):  # The first round waits after every call, and so underrates a fast device.
            calls_per_sample = self.sample() / amount * self.seconds
            self.batch = max(1, min(largest_batch, int(calls_per_sample / 4)))

    def _time_batch(self) -> float:
        start = time.perf_counter()
        results = self.device.run(self.work, self.batch)
        seconds = time.perf_counter() - start
        if self.check:
            self.check(results)
            self.device.synchronize()
        return seconds

    def sample(self) -> float:
        """Work for one sample's time, and return the amount per second."""
        calls, seconds = 0, 0.0
        while seconds < self.seconds:
            seconds += self._time_batch()
            calls += self.batch
        return calls * self.amount / seconds

    def measure(self) -> tuple[float, float]:
        """Return the samples' median and spread."""
        return median_and_spread([self.sample() for _sample in range(self.samples)])


def product_meter(product: Product, level: str) -> Meter:
    """Return a meter of TFLOP/s that checks every product."""
    return Meter(product.device, level, product.compute, product.teraflop, product.check, product.most_at_once())


def measure_matmul(device: Device, name: str, size: int, level: str) -> tuple[float, float]:
    """Return a number format's TFLOP/s and their spread."""
    return product_meter(Product(device, name, dense_operands(device, name, size)), level).measure()


def measure_bandwidth(device: Device, request: Request, record: Record) -> None:
    """Time and check copies of 256 MB, or less on a small card: more than any cache holds."""
    words = 1 << 26
    if device.api:  # A CPU's free memory comes and goes, and its rate must not change with that.
        words = min(words, device.free_bytes() // 32)
    host = torch.arange(words, dtype=torch.int32)
    source = host.to(device.where)
    target, gigabytes = torch.empty_like(source), host.numel() * 4 / 1e9
    meter = Meter(device, "full", lambda: target.copy_(source), 2 * gigabytes)  # one read and one write
    record["memory_gbps"], record["memory_spread"] = meter.measure()
    require_equal("a copy within the device's memory", target.cpu(), host)
    if device.api:
        pinned = host.pin_memory() if device.kind == "cuda" else host
        target.zero_()
        # Cards behind one switch share its lanes, so they take turns, and keep those short.
        with turn(request["turn_file"], longest_wait=min(60, request["timeout"] / 4)):
            meter = Meter(device, "smoke", lambda: target.copy_(pinned, non_blocking=True), gigabytes)
            record["host_to_device_gbps"], record["host_to_device_spread"] = meter.measure()
        require_equal("a copy from the host", target.cpu(), host)
