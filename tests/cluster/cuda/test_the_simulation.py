"""The simulation refuses what CUDA and NCCL refuse. Otherwise the other tests would pass on scripts that no card runs."""

import json

import pytest
from lab.cuda_nodes import OLD, Card, Node

# Runs each statement of its argument, and prints their errors.
TRY_EACH = """
import ctypes, json, sys, torch, torch.distributed as group

def on(card):
    return torch.ones(4, 4, device=card)

def reduce_with_communicator_of_card_0(tensor):
    class Id(ctypes.Structure):
        _fields_ = [("name", ctypes.c_char * 128)]

    nccl, name, communicator, address = ctypes.CDLL(None), Id(), ctypes.c_void_p(), ctypes.c_void_p(tensor.data_ptr())
    nccl.ncclGetUniqueId(ctypes.byref(name))
    nccl.ncclCommInitRank(ctypes.byref(communicator), 1, name, 0)
    if result := nccl.ncclAllReduce(address, address, ctypes.c_size_t(16), 7, 0, communicator, None):
        raise RuntimeError(f"ncclResult_t {result}")

group.init_process_group("nccl", store=group.HashStore(), rank=0, world_size=1)
errors = {}
for statement in json.loads(sys.argv[1]):
    try:
        exec(statement)
    except Exception as error:
        errors[statement] = str(error)
print("\\n" + json.dumps(errors))
"""
REFUSED = {
    "on(0) + on(1)": "on the same device",
    "on(0) @ on('cpu')": "on the same device",
    "torch.cat([on(0), on(1)])": "on the same device",
    "on(0).half() @ on(0)": "dtype",
    "on(0).numpy()": "Tensor.cpu()",
    "on(2)": "invalid device ordinal",
    "torch.cuda.set_device(2)": "invalid device ordinal",
    "torch.empty(1 << 30, device=0)": "CUDA out of memory",
    "torch.cuda._sleep(1); torch.cuda.check_error(ctypes.CDLL(None).cudaGetLastError())": "not supported",
    "group.all_reduce(on('cpu'))": "cpu",
    "reduce_with_communicator_of_card_0(on(1))": "ncclResult_t 4",
}
ACCEPTED = [
    "assert (on(1) * torch.tensor(2.0)).sum().item() == 32",
    "assert on(0).to(1).device == torch.device('cuda:1')",
    "assert [torch.cuda.get_device_name(each) for each in range(torch.cuda.device_count())] == ['third', 'first']",
    "assert on('cpu').pin_memory().is_pinned() and not on('cpu').is_pinned()",
    "group.all_reduce(on(0))",
    "reduce_with_communicator_of_card_0(on(0))",
]


def errors_of(node, statements, **env):
    outcome = node.run_python("-c", TRY_EACH, json.dumps(statements), **env)
    assert outcome.ok, outcome.output
    return json.loads(outcome.stdout.splitlines()[-1])


def test_it_refuses_what_a_card_would_and_nothing_else(version, fabric):
    node = Node(version, [Card("first"), Card("second"), Card("third")], fabric)
    errors = errors_of(node, [*ACCEPTED, *REFUSED], CUDA_VISIBLE_DEVICES=f"{node.units[2]['uuid']},0,7,1")
    assert list(errors) == list(REFUSED), errors
    assert {statement: errors[statement] for statement, words in REFUSED.items() if words not in errors[statement]} == {}


@pytest.mark.parametrize(("arguments", "uses_card_0"), [("", True), ("device_ids=[1]", False)])
def test_the_old_barrier_takes_its_card_from_the_rank_unless_it_is_told(fabric, arguments, uses_card_0):
    statements = [
        f"torch.cuda.set_device(1); group.barrier({arguments})",
        f"assert bool(torch.cuda.memory_reserved(0)) is {uses_card_0}",
    ]
    assert errors_of(Node(OLD, [Card(), Card()], fabric), statements) == {}
