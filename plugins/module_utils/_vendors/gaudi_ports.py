"""Reads which of the ports that join a node's Gaudi cards are down, or keep going down."""

from __future__ import annotations

import re
import statistics
from collections import Counter
from collections.abc import Iterable

from .._health.judging import WARNING_SECONDS
from .._health.network import MOST_DROPS
from .._system.host import Host
from .._system.kernel_log import Line
from .._types import Card, Signals

PORTS = 24  # of a Gaudi 2 or 3
TO_EACH_CARD = 3  # ports, on a board with eight of them
# These lead out of the node, and often have no cable. On Gaudi 3 they differ from card to card.
EXTERNAL = {"gaudi2": {8, 22, 23}}


def parse_ports(text: str) -> dict[int, str]:
    """Read hl-smi -n link or -n ports, and return port -> its word in lower case, such as down or internal."""
    return {int(port): word.lower() for port, word in re.findall(r"^\s*port +([0-9]{1,3}):\s*(\w+)", text, re.MULTILINE | re.IGNORECASE)}


def _ask(host: Host, card: Card, topic: str) -> dict[int, str]:
    answer = host.tool("hl-smi", "-i", card["pci_address"], "-n", topic)
    return parse_ports(answer.stdout) if answer else {}


def _internal_ports_down(host: Host, card: Card) -> list[int]:
    down = {port for port, state in _ask(host, card, "link").items() if state == "down"} - EXTERNAL.get(card["arch"] or "", set())
    kinds = _ask(host, card, "ports") if down else {}
    return [port for port in down if kinds.get(port) == "internal"]


def _listed(ports: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(ports)))


def add_ports_down(host: Host, cards: list[Card]) -> None:
    """Add the signal ports_down. The ports to a card that is lost, or not in this machine, are down on all others, and do not count."""
    from concurrent.futures import ThreadPoolExecutor  # only here, since other vendors' nodes would pay for the import

    with ThreadPoolExecutor() as pool:
        of_cards = list(pool.map(lambda card: _internal_ports_down(host, card), cards))
    to_absent_cards = min(map(len, of_cards), default=0) // TO_EACH_CARD * TO_EACH_CARD
    for card, down in zip(cards, of_cards):
        if len(down) > to_absent_cards:
            card["signals"]["ports_down"] = _listed(down)


def flapping(card: Card, own_lines: list[Line], lines: list[Line]) -> Signals:
    """Return the signal ports_flapping, if a port went down too often within an hour.

    Drops that most of the card's ports share do not count, as at a job's start. Nor does one for each reset of any card.
    """
    drops: dict[float, Counter[int]] = {}  # by the hour of their age
    for line in own_lines:
        found = re.search(r"Card [0-9]+ Port ([0-9]{1,3}): link down$", line.text)
        if found and line.age < WARNING_SECONDS:
            drops.setdefault(line.age // 3600, Counter())[int(found[1])] += 1
    resets = Counter(line.age // 3600 for line in lines if "Going to reset device" in line.text) if drops else Counter()
    ports: set[int] = set()
    for hour, counts in drops.items():
        usual = max(statistics.median(counts[port] for port in range(PORTS)), resets[hour])
        ports |= {port for port, count in counts.items() if count - usual > MOST_DROPS}
    ports -= EXTERNAL.get(card["arch"] or "", set())
    return {"ports_flapping": _listed(ports)} if ports else {}
