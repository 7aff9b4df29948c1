"""Applies the health rules to what was read of the cards. All pure."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .._problems import ERROR, OF_HEALTH, of_card, problem, subject_of
from .._system.kernel_log import Line
from .._types import Card, Problem
from .conditions import Reading
from .rules import ANY_CARD, LogRule, Rule, Signs

# A line of the log that only warns is forgotten after this long, since a reset of the card leaves no trace there.
WARNING_SECONDS = 24 * 3600
MOST_LINES = 12  # that are kept for each card


def card_name(card: Card) -> str:
    """Name a card as its vendor's support needs it: by PCI address, and by serial number and UUID where known."""
    serial = card.get("serial")
    known = [part for part in (serial and f"serial {serial}", card["uuid"]) if part]
    return f"{card['pci_address']} ({', '.join(known)})" if known else card["pci_address"]


def _signs_in_signals(rules: Sequence[Rule], card: Card, cards: list[Card]) -> Iterator[tuple[str, str]]:
    """Yield the code and the words of each rule that the card's signals meet."""
    signals = card.get("signals", {})
    alike = [other.get("signals", {}) for other in cards if other is not card and other["pci_id"] == card["pci_id"]]
    for rule in rules:
        if rule.signal not in signals:
            continue
        peers = [value for value in (other.get(rule.signal) for other in alike) if isinstance(value, int)]
        if rule.condition(Reading(signals[rule.signal], signals, peers)):
            yield rule.code, rule.words.format(value=signals[rule.signal], peer=max(peers, default=0))


def signs_in_log(rules: Sequence[LogRule], lines: list[Line]) -> Iterator[tuple[str, str]]:
    """Yield the code and the words of each rule that a line meets, unless that is over or too long ago."""
    for rule in rules:
        last = None
        for line in lines:
            if re.search(rule.pattern, line.text):
                last = line
            elif rule.ended_by and re.search(rule.ended_by, line.text):
                last = None
        if last and (last.age < WARNING_SECONDS or problem(rule.code, "")["severity"] == ERROR):
            yield rule.code, f"the kernel logged {rule.words} {last.age / 3600:.1f} hours ago"


def relevant_lines(signs: Signs, log: list[Line]) -> list[Line]:
    """Return what the vendor's driver has logged of faults since it was last loaded."""
    loaded, wanted = re.compile(signs.driver_loaded), re.compile(signs.of_interest)
    lines: list[Line] = []
    for line in log:
        if "]: segfault at " in line.text:  # It starts with a program's name, which any user can make look like a driver's.
            continue
        if loaded.match(line.text):
            lines = []
        elif wanted.match(line.text):
            lines.append(line)
    return lines


def keep_lines(card: Card, lines: list[Line]) -> None:
    if lines:
        card["log"] = [str(line) for line in lines[-MOST_LINES:]]


def judge_card(signs: Signs, card: Card, cards: list[Card], lines: list[Line]) -> list[Problem]:
    """Return a problem for each kind of sign that the card shows, and mark it unusable if any is an error.

    cards are all of the vendor's on the node, and lines those of the kernel's log that name this one.
    """
    shown: dict[str, list[str]] = {}
    for code, words in (*_signs_in_signals(signs.in_signals + ANY_CARD, card, cards), *signs_in_log(signs.in_log, lines)):
        shown.setdefault(code, []).append(words)
    problems = [of_card(card, problem(code, f"{card_name(card)}: {'; '.join(words)}")) for code, words in shown.items()]
    if any(each["severity"] == ERROR for each in problems):
        card["usable"] = False
    return problems


def without_repeats(problems: Sequence[Problem]) -> list[Problem]:
    """Keep the first of the problems that the cards' health has given each time that it was read."""
    kept: list[Problem] = []
    for each in problems:
        if each not in kept and not (each["code"] in OF_HEALTH and subject_of(each) in map(subject_of, kept)):
            kept.append(each)
    return kept
