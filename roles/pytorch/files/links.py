"""Copies from each card of a node to each other one, one pair at a time. It checks the copies and measures their rate.

It takes the keys backend, timeout, variable, devices and env_together of the request in probe_records.py, and needs
the probe_*.py files beside it. Copies describes the result. A card is named by its place in the request's devices.
"""

from __future__ import annotations

import itertools
import json
import os
import statistics
import sys
import time
from typing import TYPE_CHECKING, NamedTuple, TypedDict

if __name__ == "__main__":
    sys.dont_write_bytecode = True  # A __pycache__ here would be a folder on the node that nobody owns.

from probe_host import load_torch
from probe_records import Fault, Record, Request, emit, failure
from probe_supervisor import Link, Worker, selection

if TYPE_CHECKING:
    import torch
    from probe_device import Device

WORDS = 1 << 26  # 256 MiB, so that starting a copy takes little of its time even over NVLink
SAMPLES, SAMPLE_SECONDS = 5, 0.02
PAIR_SECONDS = 1  # After this no further sample is begun, or a few very slow links would use up the timeout.
STUCK_SECONDS = 20
# Without NVSwitch a card can have eight peers (CUDA's programming guide), and torch keeps each until its process ends.
CARDS_IN_A_PROCESS = 8


class Pair(TypedDict, total=False):
    """The copies from one card to another."""

    source: int
    target: int
    peer_access: bool  # Without it, a copy goes through the host's memory.
    gbps: float
    wrong: str  # instead of a rate: the first element that differs


class Copies(Record, total=False):
    """The result line. A failure keeps the pairs from before it."""

    pairs: list[Pair]
    copying: Pair  # with an error: the one that was under way, if any


class Card(NamedTuple):
    number: int
    device: Device
    pattern: torch.Tensor  # the same on all cards
    landing: torch.Tensor  # for what other cards send


def synchronize(*cards: Card) -> None:
    for card in cards:
        if card.device.api:
            card.device.api.synchronize(card.device.where)


def time_copies(source: Card, target: Card, count: int) -> float:
    """Return the seconds that one copy takes. Every bit of the target is wrong at first, so a lost write shows."""
    target.landing.copy_(~target.pattern)
    synchronize(source, target)
    start = time.perf_counter()
    for _copy in range(count):
        target.landing.copy_(source.pattern, non_blocking=True)
    synchronize(source, target)
    seconds = time.perf_counter() - start
    if not target.landing.equal(target.pattern):  # The card has passed the probe, and so may compare.
        from probe_exact import require_equal

        require_equal("a copy", target.landing.cpu(), target.pattern.cpu())
        raise Fault("wrong_result", "a copy: it differed on the card, though not once the host had read it")
    return seconds / count


def describe(source: Card, target: Card) -> Pair:
    api = source.device.api
    peer_access = bool(api and api.can_device_access_peer(source.number, target.number))
    return {"source": source.number, "target": target.number, "peer_access": peer_access}


def measure(source: Card, target: Card, pair: Pair) -> None:
    try:
        time_copies(source, target, 1)  # At the first copy, torch turns peer access on where the cards can have it.
        give_up_at = time.monotonic() + PAIR_SECONDS
        count = max(1, min(200, int(SAMPLE_SECONDS / time_copies(source, target, 1))))
        samples = [time_copies(source, target, count)]
        while len(samples) < SAMPLES and time.monotonic() < give_up_at:
            samples.append(time_copies(source, target, count))
    except Fault as fault:
        pair["wrong"] = str(fault).partition(": ")[2]
    else:
        pair["gbps"] = float(f"{source.pattern.numel() * 4 / statistics.median(samples) / 1e9:.3g}")


def open_cards(backend: str, numbers: list[int]) -> dict[int, Card]:
    import torch
    from probe_device import Device

    devices = {number: Device(backend, number) for number in numbers}
    words = min(WORDS, *(device.free_bytes() // 32 for device in devices.values()))
    pattern = torch.randint(-(2**31), 2**31 - 1, (words,), dtype=torch.int32)
    return {
        number: Card(number, device, pattern.to(device.where), torch.empty(words, dtype=torch.int32, device=device.where))
        for number, device in devices.items()
    }


def work(request: Request, pairs: list[list[int]]) -> Copies:
    """Measure these pairs, and tell the supervisor before each where this process is."""
    supervisor, copies = Link(), Copies(pairs=[])
    supervisor.wait()
    try:
        with supervisor.importing():
            load_torch(request["backend"])
        cards = open_cards(request["backend"], sorted({number for pair in pairs for number in pair}))
        for source, target in pairs:
            copies["copying"] = describe(cards[source], cards[target])
            supervisor.report(copies)
            measure(cards[source], cards[target], copies["copying"])
            copies["pairs"].append(copies.pop("copying"))
    except Exception as error:
        copies["error"] = failure(error)
    return copies


def turns(count: int) -> list[list[tuple[int, int]]]:
    """Share out the ordered pairs of so many cards among processes, of which none has too many cards."""
    waiting = list(itertools.permutations(range(count), 2))
    if count <= CARDS_IN_A_PROCESS:
        return [waiting]
    size, shares = CARDS_IN_A_PROCESS // 2, []
    for blocks in itertools.combinations(range((count + size - 1) // size), 2):
        shares.append([pair for pair in waiting if all(number // size in blocks for number in pair)])
        waiting = [pair for pair in waiting if pair not in shares[-1]]
    return shares


def take_turn(request: Request, pairs: list[tuple[int, int]], seconds: float) -> Copies:
    env = {**selection(request, request["devices"]), **(request.get("env_together") or {})}
    worker = Worker([sys.executable, os.path.abspath(__file__), json.dumps(request), json.dumps(pairs)], env, seconds)
    worker.tell()  # It has nobody to wait for.
    progress, moved_at = worker.progress, time.monotonic()
    while (record := worker.result()) is None:
        if worker.progress != progress:
            progress, moved_at = worker.progress, time.monotonic()
        time.sleep(0.02)
    copies: Copies = {"pairs": [], **record}
    if "error" in copies and copies["error"]["code"] == "device_hung":
        copies["error"]["message"] = f"no end after {request['timeout']:g} s"
        if time.monotonic() - moved_at < min(STUCK_SECONDS, seconds / 3):  # The time ran out, which is not this pair's fault.
            copies.pop("copying", None)
    return copies


def supervise(request: Request) -> Copies:
    """Measure all pairs in processes of their own, so that one which hangs or crashes is named."""
    deadline = time.monotonic() + request["timeout"]
    done: list[Pair] = []
    for pairs in turns(len(request["devices"])):
        copies = take_turn(request, pairs, deadline - time.monotonic())
        done += copies["pairs"]
        if "error" in copies:
            copies["pairs"] = done
            return copies
    return {"pairs": done}


if __name__ == "__main__":
    asked: Request = json.loads(sys.argv[1])
    emit(work(asked, json.loads(sys.argv[2])) if sys.argv[2:] else supervise(asked))
