"""Faults that are injected into real PyTorch from outside the probe.

SITECUSTOMIZE is the text of a sitecustomize.py. In a process that finds it on its path, the variable FAULT names the
faults, joined by "+" or ",". A name that is not listed here, such as "healthy", does nothing.

| FAULT | What goes wrong |
| --- | --- |
| hang, crash, no-torch, banner | The process sleeps, dies, has no torch, or floods its output |
| element, nan | Element [1020, 777] of every large product |
| mantissa-DTYPE-left, mantissa-DTYPE-right | That operand loses its last mantissa bit. DTYPE: float32, bfloat16, float16 |
| tf32 | float32 is multiplied as TF32 |
| rare | One element's last bit, in every thousandth product |
| timed | One element's last bit, in the fifth large product only |
| gradient, convolution | That result |
| cell-0, cell-1 | One bit of memory, 700 MiB into what is allocated, is stuck at 0 or 1 |
| hot-wrong, hot-slow, hot-crash | After 4 s of the same product: a wrong element, a 16th of the speed, death |
| sum | Rank 1's all-reduce |
| attention, attention-backward | One element of attention's output, or its queries' gradient, by a hundredth |
| attention-mask | Attention forgets the causal mask |
| attention-flash | Like attention, but only while the flash kernel alone is allowed |
| optimiser, optimiser-idle | AdamW's steps are a hundredth too long, or are not taken |
| learning | The training loss has no gradient |
| compiled, compiler-crash, compiler-off | One element of a compiled function's result; death in torch.compile; no compiling |
| rank-gradient | Rank 1's gradients are half too large, before they are averaged |
| rank-average | DistributedDataParallel gives rank 1 half too large an average |
| rank-late | One of rank 1's averaged gradients changes its sign, in the tenth step only |

These are no faults, but change the machine:

| FAULT | Effect |
| --- | --- |
| little-memory | Allocating fails beyond 1 GiB, which also shortens the sweep |
| has-bfloat16 | The CPU claims bfloat16, and multiplies it as such hardware does |
| no-compiler | CXX names a program that does not exist, which also spares the time for compiling |
| steady | Each large product takes a quarter of a second, so that other work on the host does not show in its rate |
| witness-NAME | Each large product appends NAME to the file that FAULT_LOG names |
"""

SITECUSTOMIZE = '''
import os, re, signal, sys, time

FAULTS = set(re.split("[+,]", os.environ.get("FAULT", "")))
HEAT_SECONDS, HEAT_PRODUCTS = 4, 13  # No level times one product for so long and so often, however busy the host.
BAD_BYTE = 700 * 2**20 + 40
LARGE = 1000


def named(prefix):
    """Return the rest of the name of each fault that starts with prefix."""
    return [fault[len(prefix):] for fault in FAULTS if fault.startswith(prefix)]


def bits_of(tensor):
    return tensor.view(torch.int32 if tensor.element_size() == 4 else torch.int16)


def without_bits(tensor, count):
    return (bits_of(tensor) >> count << count).view(tensor.dtype)


def spoil_matmul():
    real = torch.matmul
    state = {"products": 0, "large": 0, "operand": None, "heat": 0.0, "repeats": 0}

    def multiply(a, b):
        if "has-bfloat16" in FAULTS and a.dtype == torch.bfloat16:
            return real(a.float(), b.float()).bfloat16()
        return real(a, b)

    def heat_up(a, product, seconds):
        if a is not state["operand"]:
            state.update(operand=a, heat=0.0, repeats=0)
        state["heat"] += seconds
        state["repeats"] += 1
        if state["heat"] < HEAT_SECONDS or state["repeats"] < HEAT_PRODUCTS:
            return
        if "hot-wrong" in FAULTS:
            bits_of(product)[1020, 777] ^= 1
        if "hot-slow" in FAULTS:
            time.sleep(15 * seconds)
        if "hot-crash" in FAULTS:
            os.kill(os.getpid(), signal.SIGSEGV)

    def matmul(a, b):
        if b.requires_grad:
            product = real(a, b)
            if "gradient" in FAULTS:
                product.register_hook(lambda gradient: gradient * 2)
            return product
        dtype = str(a.dtype).split(".")[1]
        left, right = a, b
        if "tf32" in FAULTS and dtype == "float32":
            left, right = without_bits(a, 13), without_bits(b, 13)
        if f"mantissa-{dtype}-left" in FAULTS:
            left = without_bits(a, 1)
        if f"mantissa-{dtype}-right" in FAULTS:
            right = without_bits(b, 1)
        started = time.perf_counter()
        product = multiply(left, right)
        state["products"] += 1
        if "rare" in FAULTS and state["products"] % 1000 == 0:
            bits_of(product)[100, 77] ^= 1
        if len(product) < LARGE:
            return product
        state["large"] += 1
        if "timed" in FAULTS and state["large"] == 5:
            bits_of(product)[1020, 777] ^= 1
        if "element" in FAULTS:
            product[1020, 777] += 1
        if "nan" in FAULTS:
            product[1020, 777] = float("nan")
        for name in named("witness-"):
            with open(os.environ["FAULT_LOG"], "a") as log:
                log.write(name + "\\n")
        if "steady" in FAULTS:
            time.sleep(max(0, started + 0.25 - time.perf_counter()))
        heat_up(a, product, time.perf_counter() - started)
        return product

    torch.matmul = matmul


def spoil_convolution():
    real = torch.nn.functional.conv2d

    def conv2d(*arguments):
        result = real(*arguments)
        result[1, 20, 7, 9] += 1
        return result

    torch.nn.functional.conv2d = conv2d


def spoil_memory():
    """Lay the large tensors from torch.empty end to end. The bad bit shows whenever bitwise_xor has written there."""
    real_empty, real_xor = torch.empty, torch.bitwise_xor
    state = {"bytes": 0, "tensor": None, "word": 0}

    def empty(*shape, **options):
        tensor = real_empty(*shape, **options)
        size = tensor.numel() * tensor.element_size()
        if size < 2**20:
            return tensor
        if "little-memory" in FAULTS and state["bytes"] + size > 2**30:
            raise RuntimeError("DefaultCPUAllocator: not enough memory")
        if state["bytes"] <= BAD_BYTE < state["bytes"] + size:
            state.update(tensor=tensor, word=(BAD_BYTE - state["bytes"]) // 4)
        state["bytes"] += size
        return tensor

    def bitwise_xor(a, b, out=None):
        result = real_xor(a, b, out=out)
        if result is state["tensor"] and "cell-0" in FAULTS:
            result[state["word"]] &= ~32
        if result is state["tensor"] and "cell-1" in FAULTS:
            result[state["word"]] |= 32
        return result

    torch.empty, torch.bitwise_xor = empty, bitwise_xor


def claim_bfloat16():
    import pathlib

    real = pathlib.Path.read_text

    def read_text(path, *arguments, **options):
        text = real(path, *arguments, **options)
        return text + " avx512_bf16" if str(path) == "/proc/cpuinfo" else text

    pathlib.Path.read_text = read_text


def spoil_all_reduce():
    import torch.distributed as group

    real = group.all_reduce

    def all_reduce(data):
        real(data)
        if len(data) > 100:
            data[-1] += 1

    group.all_reduce = all_reduce


def spoil_attention():
    real = torch.nn.functional.scaled_dot_product_attention

    def attention(queries, keys, values, is_causal):
        if "attention-backward" in FAULTS:
            queries = queries * 1
            queries.register_hook(lambda gradient: gradient * 1.01)
        result = real(queries, keys, values, is_causal=is_causal and "attention-mask" not in FAULTS)
        if "attention" in FAULTS or ("attention-flash" in FAULTS and not torch.backends.cuda.math_sdp_enabled()):
            result = result.clone()
            result[1, 1, 50, 7] += 0.01
        return result

    torch.nn.functional.scaled_dot_product_attention = attention


def spoil_optimiser():
    class AdamW(torch.optim.AdamW):
        steps = 0

        def __init__(self, parameters, lr, **options):
            super().__init__(parameters, lr=lr * 1.01 if "optimiser" in FAULTS else lr, **options)

        def step(self):
            self.steps += 1
            if "rank-late" in FAULTS and self.steps == 10:
                self.param_groups[0]["params"][3].grad.neg_()
            if "optimiser-idle" not in FAULTS:
                super().step()

    torch.optim.AdamW = AdamW


def spoil_loss():
    real = torch.nn.functional.cross_entropy

    def cross_entropy(scores, answers):
        scores.register_hook(lambda gradient: gradient * (0 if "learning" in FAULTS else 1.5))
        return real(scores, answers)

    torch.nn.functional.cross_entropy = cross_entropy


def spoil_averaging():
    import torch.distributed as group

    def average(_state, bucket):
        factor = (1.5 if group.get_rank() == 1 else 1) / group.get_world_size()
        return group.all_reduce(bucket.buffer(), async_op=True).get_future().then(lambda done: done.value()[0] * factor)

    class Parallel(torch.nn.parallel.DistributedDataParallel):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.register_comm_hook(None, average)

    torch.nn.parallel.DistributedDataParallel = Parallel


def spoil_compiler():
    """Give torch.compile a backend that does not compute what it is asked for."""
    real = torch.compile

    def backend(graph, _inputs):
        if "compiler-crash" in FAULTS:
            os.kill(os.getpid(), signal.SIGSEGV)

        def kernel(*inputs):
            results = graph(*inputs)
            results[0][77] += 1
            return results

        return kernel

    torch.compile = lambda function, **options: real(function, **{**options, "backend": backend})


IS_RANK_1 = os.environ.get("RANK") == "1"
if "no-compiler" in FAULTS:
    os.environ["CXX"] = "/nowhere/g++"
if "hang" in FAULTS:
    time.sleep(600)
if "crash" in FAULTS:
    os.kill(os.getpid(), signal.SIGSEGV)
if "no-torch" in FAULTS:
    sys.modules["torch"] = None
if "banner" in FAULTS:
    print("== CUDA ==\\nTORCHYARD-RESULT {}\\n" + "x" * 300000, end="")
if "has-bfloat16" in FAULTS:
    claim_bfloat16()
if (
    FAULTS & {"element", "nan", "tf32", "rare", "timed", "gradient", "has-bfloat16", "steady"}
    or named("mantissa-") or named("hot-") or named("witness-")
):
    import torch
    spoil_matmul()
if "convolution" in FAULTS:
    import torch
    spoil_convolution()
if "little-memory" in FAULTS or named("cell-"):
    import torch
    spoil_memory()
if "sum" in FAULTS and IS_RANK_1:
    spoil_all_reduce()
if named("attention"):
    import torch
    spoil_attention()
if named("optimiser") or ("rank-late" in FAULTS and IS_RANK_1):
    import torch
    spoil_optimiser()
if "learning" in FAULTS or ("rank-gradient" in FAULTS and IS_RANK_1):
    import torch
    spoil_loss()
if "rank-average" in FAULTS and "RANK" in os.environ:
    import torch
    spoil_averaging()
if "compiler-off" in FAULTS:
    os.environ["TORCHDYNAMO_DISABLE"] = "1"
elif named("compile"):
    import torch
    spoil_compiler()
'''
