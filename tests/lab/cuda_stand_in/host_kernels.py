"""Replaces torch's CUDA kernels with its CPU kernels, which can read a simulated card's memory.

They are replaced in the dispatcher, below autograd and autocast. A TorchDispatchMode would not reach the operators that NCCL's
process group calls, and torch.compile does not trace under one.
"""

import ctypes
import math
import warnings

import torch
from torch.utils._pytree import tree_leaves, tree_map

# These launch no kernel, so torch's own serve.
KEPT = {
    *("empty", "empty_strided", "resize_", "set_", "is_set_to", "record_stream", "_local_scalar_dense", "is_pinned", "_pin_memory"),
    *("view", "as_strided", "_reshape_alias", "unfold", "view_as_real", "view_as_complex", "_fused_sdp_choice"),
}
# These have one kernel for all devices, which would call CUDA itself.
ALSO_REPLACED = {"copy_", "convolution", "convolution_backward"}
# These take tensors from the host or another card.
MIXING = {"copy_", "index", "index_put_", "_index_put_impl_"}
PRODUCTS = {"mm", "bmm", "addmm", "baddbmm"}
SIXTEEN_BITS = (torch.float16, torch.bfloat16)
ATTENTION = tuple(f"_scaled_dot_product_{kernel}_attention" for kernel in ("flash", "efficient", "cudnn"))

LIBRARY = torch.library.Library("aten", "IMPL")
RUNTIME = ctypes.CDLL(None)
RUNTIME.stand_in_fault.restype = ctypes.c_char_p


def fault_of(card):
    return RUNTIME.stand_in_fault(card.index).decode()


def is_on_card(value):
    return isinstance(value, torch.Tensor) and value.is_cuda


def on_host(value):
    """Return a CPU tensor that shares a card's tensor's memory."""
    if isinstance(value, torch.Generator):  # A card's generator has no counterpart.
        return None
    if not is_on_card(value):
        return value
    if not value.numel():
        return torch.empty(value.shape, dtype=value.dtype)
    memory = value.untyped_storage()
    shared = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), torch.device("cpu"), memory.nbytes())
    return torch.empty(0, dtype=value.dtype).set_(shared, value.storage_offset(), value.shape, value.stride())


def to_card(value, card):
    if not isinstance(value, torch.Tensor):
        return value
    made = torch.empty_like(value, device=card)
    on_host(made).copy_(value)
    return made


def card_of(name, tensors):
    """Return the card that does the work. As in CUDA, only single numbers may come from the host."""
    places = list(dict.fromkeys(each.device for each in tensors if each.is_cuda or each.dim()))
    if len(places) > 1 and name not in MIXING:
        raise RuntimeError(f"Expected all tensors to be on the same device, but found at least two devices, {places[0]} and {places[1]}!")
    return next((place for place in places if place.type == "cuda"), None) or torch.device("cuda", torch.cuda.current_device())


def multiply(operator, *operands, **options):
    """Multiply as tensor cores do: with sums in float32, and in TF32 if that is allowed."""
    formats = {each.dtype for each in operands}
    if formats == {torch.float32} and torch.backends.cuda.matmul.allow_tf32:
        *added, left, right = operands
        operands = [*added, *((each.view(torch.int32) & -(1 << 13)).view(torch.float32) for each in (left, right))]
    if len(formats) > 1 or operands[0].dtype not in SIXTEEN_BITS or "out" in options:
        return operator(*operands, **options)
    return operator(*(each.float() for each in operands), **options).to(operands[0].dtype)


def attention_weights(given):
    queries, keys = given["query"].float(), given["key"].float()
    scale = given["scale"] or 1 / math.sqrt(queries.shape[-1])
    scores = queries @ keys.mT * scale
    if given.get("attn_bias") is not None or given["dropout_p"]:
        raise NotImplementedError("The stand-in's attention has no mask and no dropout")
    if given["is_causal"]:
        scores.masked_fill_(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -math.inf)
    return scores.softmax(-1), scale


def attend(given):
    return [(attention_weights(given)[0] @ given["value"].float()).to(given["query"].dtype)]


def attend_backward(given):
    weights, scale = attention_weights(given)
    upstream = next(iter(given.values())).float()
    of_weights = upstream @ given["value"].float().mT
    of_scores = weights * (of_weights - (of_weights * weights).sum(-1, keepdim=True)) * scale
    gradients = of_scores @ given["key"].float(), of_scores.mT @ given["query"].float(), weights.mT @ upstream
    return [each.to(given["query"].dtype) for each in gradients]


def unscale(given):
    for gradient in given["self"]:
        if not gradient.isfinite().all():
            given["found_inf"].fill_(1)
        gradient.mul_(given["inv_scale"].item())
    return []


def update_scale(given):
    scale, good_steps = given["self"], given["growth_tracker"]
    good_steps.add_(1)
    if given["found_inf"].item() or good_steps.item() == given["growth_interval"]:
        scale.mul_(given["scale_backoff_factor" if given["found_inf"].item() else "scale_growth_factor"])
        good_steps.zero_()
    return [scale]


# Operators that the CPU lacks, in one torch or in all. Each takes its arguments by name, and returns its first results.
FORMULAS = {
    **dict.fromkeys(ATTENTION, attend),
    **dict.fromkeys((f"{name}_backward" for name in ATTENTION), attend_backward),
    "_amp_foreach_non_finite_check_and_unscale_": unscale,
    "_amp_update_scale_": update_scale,
}


def by_name(schema, args, kwargs):
    defaults = {each.name: each.default_value for each in schema.arguments}
    return {**defaults, **dict(zip(defaults, args)), **kwargs}


def compute(name, operator, args, kwargs):
    if name in PRODUCTS:
        return multiply(operator, *args, **kwargs)
    if name not in FORMULAS:
        return operator(*args, **kwargs)
    schema = operator._schema
    results = FORMULAS[name](by_name(schema, args, kwargs))
    results += [torch.empty(0) if str(each.type) == "Tensor" else 0 for each in schema.returns[len(results) :]]
    return tuple(results) if len(results) > 1 else next(iter(results), None)


def spoil(name, tensors, result):
    """Make the first number of a result, or of what was changed in place, wrong. A card's fault "wrong-NAME" asks for that."""
    if name == "copy_" and not (tensors[1].is_cuda and tensors[0].device != tensors[1].device):
        return  # Only copies from another card go wrong.
    spoilt = on_host(tensors[0]) if result is None else tree_leaves(result)[0]
    spoilt[(0,) * spoilt.dim()] += 3


def kernel_for(name, operator):
    schema = operator._schema
    written = [each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write]

    def kernel(*args, **kwargs):
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        card = card_of(name, tensors)
        host_args, host_kwargs = tree_map(on_host, (args, kwargs))
        if "device" in host_kwargs:
            card, host_kwargs["device"] = host_kwargs["device"], "cpu"
        result = compute(name, operator, host_args, host_kwargs)
        if tensors and fault_of(card) == f"wrong-{name}":
            spoil(name, tensors, result)
        if not written or not schema.returns:
            return tree_map(lambda each: to_card(each, card), result)
        given, shared = by_name(schema, args, kwargs), by_name(schema, host_args, host_kwargs)
        for each in written:
            if not given[each].numel():  # An empty out= tensor grows.
                on_host(given[each].resize_(shared[each].shape)).copy_(shared[each])
        return given[written[0]] if len(schema.returns) == 1 else tuple(given[each] for each in written)

    return kernel


def lazy_kernel_for(name, overload):
    """Looking up all operators at once would add a second to each process."""
    made = []

    def kernel(*args, **kwargs):
        if not made:
            made.append(kernel_for(name, getattr(getattr(torch.ops.aten, name), overload or "default")))
        return made[0](*args, **kwargs)

    return kernel


def replace_kernels():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns that a kernel is replaced.
        for qualified in torch._C._dispatch_get_all_op_names():
            name, _dot, overload = qualified.removeprefix("aten::").partition(".")
            has_kernel = qualified.startswith("aten::") and torch._C._dispatch_has_kernel_for_dispatch_key(qualified, "CUDA")
            if (has_kernel and name not in KEPT) or (name in ALSO_REPLACED and not overload):
                LIBRARY.m.impl(qualified.removeprefix("aten::"), "CUDA", lazy_kernel_for(name, overload))
