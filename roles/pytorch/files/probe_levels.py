"""Which tests a level has, and their order.

What smoke does not need is imported where it is used, since each import is compiled afresh.
"""

from __future__ import annotations

import time

import probe_exact
import probe_rates
import torch
from probe_device import Device, computing_in
from probe_records import Record, Request


def formats_to_test(device: Device, level: str, size: int) -> list[str]:
    """Return all of the device's formats that torch really uses, or for smoke only float32 and the everyday one."""
    if level != "full":
        return [name for name in device.formats() if name in ("float32", device.everyday_format())]
    return [name for name in device.formats() if name != "tf32" or probe_exact.tf32_is_real(device, size)]


def test_matmuls(device: Device, level: str, record: Record) -> None:
    """Time each number format, and then check it while the device is warm."""
    size = record["matrix_size"] = device.matrix_size(level)
    record["matmul_tflops"], record["matmul_spread"] = {}, {}
    for name in formats_to_test(device, level, size):
        with computing_in(name):
            rate, spread = probe_rates.measure_matmul(device, name, size, level)
            probe_exact.check_products(device, name, size)
            probe_exact.check_repeats(device, name, level)
        record["matmul_tflops"][name], record["matmul_spread"][name] = rate, spread


def open_device(backend: str, record: Record) -> Device:
    """Acquire this process's device, and record which it is."""
    # All inputs are drawn on the host. torch.manual_seed would also seed every card that torch counts, visible or not.
    torch.default_generator.manual_seed(0)
    device = Device(backend)
    record["ran_on"] = device.describe()
    return device


def test_device(request: Request, record: Record) -> None:
    """Run the level's tests, and the burn-in if there is one. record is filled as they go."""
    started = time.perf_counter()
    device = open_device(request["backend"], record)
    test_matmuls(device, request["level"], record)
    probe_exact.check_backward(device)
    probe_exact.check_convolution(device)
    if request["level"] == "full":
        import probe_memory
        import probe_training

        probe_rates.measure_bandwidth(device, request, record)
        may_fill = request.get("sweep", True)
        probe_training.test_training(device, record, may_fill)
        if may_fill:
            record["memory_swept_mib"] = probe_memory.sweep(device, request["device_count"])
        device.release_cached_memory()
    record["seconds"] = round(time.perf_counter() - started, 2)
    if request.get("burn_in"):
        import probe_load

        probe_load.burn_in(device, request["burn_in"], record)
    if request["level"] == "full":
        import probe_compile

        probe_compile.try_compiling(device, record)


def load_neighbour(request: Request, record: Record) -> None:
    """Keep a device under load while others are tested."""
    import probe_load

    probe_load.work_until_stopped(open_device(request["backend"], record), record)
