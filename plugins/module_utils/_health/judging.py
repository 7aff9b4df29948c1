"""Applies the health rules to what was read of the cards. All pure."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._problems import ERROR, OF_HEALTH, of_card, problem, subject_of
from .._system.kernel_log import Line
from .._types import Card, Problem
from .conditions import Reading
from .rules import ANY_CARD, PART_OF, LogRule, Rule, Signs

# A line of the log that only warns is forgotten after this long, since a reset of the card leaves no trace there.
WARNING_SECONDS = 24 * 3600
MOST_LINES = 12  # that are kept for each card


class Sign(NamedTuple):
    """A rule that a card meets."""

    code: str
    words: str
    remedy: str
    follows: tuple[str, ...] = ()


def card_name(card: Card) -> str:
    """Name a card as its vendor's support needs it: by PCI address, and by serial number and UUID where known."""
    serial = card.get("serial")
    known = [part for part in (serial and f"serial {serial}", card["uuid"]) if part]
    return f"{card['pci_address']} ({', '.join(known)})" if known else card["pci_address"]


def _signs_in_signals(rules: Sequence[Rule], card: Card, cards: list[Card]) -> Iterator[Sign]:
    signals = card.get("signals", {})
    alike = [other.get("signals", {}) for other in cards if other is not card and other["pci_id"] == card["pci_id"]]
    for rule in rules:
        if rule.signal not in signals:
            continue
        peers = [value for value in (other.get(rule.signal) for other in alike) if isinstance(value, int)]
        if rule.condition(Reading(signals[rule.signal], signals, peers)):
            yield Sign(rule.code, rule.words.format(value=signals[rule.signal], peer=max(peers, default=0)), rule.remedy)


def _last_lines(rule: LogRule, lines: list[Line]) -> dict[str, Line]:
    """Return the rule's words -> the last line that gives them, unless it is over."""
    wanted, last = re.compile(rule.pattern), {}
    for line in lines:
        found = wanted.search(line.text)
        if found:
            last[rule.words.format(value=found[1] if wanted.groups else "")] = line
        elif last and rule.ended_by and re.search(rule.ended_by, line.text):
            last = {}
    return last


def signs_in_log(rules: Sequence[LogRule], lines: list[Line]) -> Iterator[Sign]:
    """Yield each rule that a line meets, unless that is over or too long ago."""
    for rule in rules if lines else ():
        for words, line in _last_lines(rule, lines).items():
            if line.age < WARNING_SECONDS or problem(rule.code, "")["severity"] == ERROR:
                yield Sign(rule.code, f"the kernel logged {words} {line.age / 3600:.1f} hours ago", rule.remedy, rule.follows)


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


def keep_lines(card: Card, signs: Signs, lines: list[Line]) -> None:
    """Keep a card's last lines. Those that meet a rule go first, since a flood of lesser ones often follows a fault."""
    lines = [line for line in lines if not re.match(signs.start.succeeded, line.text)]
    if len(lines) > MOST_LINES:
        telling = {line for rule in (*signs.in_log, *signs.start.causes) for line in _last_lines(rule, lines).values()}
        lines = sorted(sorted(lines, key=lambda line: line in telling)[-MOST_LINES:])
    if lines:
        card["log"] = [str(line) for line in lines]


def _by_cause(signs: list[Sign]) -> dict[str, list[Sign]]:
    """Return code -> the signs that its problem tells of, its own first."""
    shown = {sign.code for sign in signs}

    def whole_of(code: str, follows: tuple[str, ...] = ()) -> str:
        graver = [each for each in (*PART_OF.get(code, ()), *follows) if each in shown]
        return whole_of(graver[0]) if graver else code

    causes: dict[str, list[Sign]] = {}
    for sign in signs:
        causes.setdefault(whole_of(sign.code, sign.follows), []).append(sign)
    return {code: sorted(own, key=lambda sign: sign.code != code) for code, own in causes.items()}


def _remedy(code: str, signs: list[Sign]) -> str:
    usual = problem(code, "")["remedy"]
    return " ".join(dict.fromkeys(sign.remedy or usual for sign in signs if sign.remedy or sign.code == code))


def judge_card(signs: Signs, card: Card, cards: list[Card], lines: list[Line]) -> list[Problem]:
    """Return a problem for each cause of the signs that the card shows, and mark it unusable if any is an error.

    cards are all of the vendor's on the node, and lines those of the kernel's log that name this one.
    """
    shown = [*_signs_in_signals(signs.in_signals + ANY_CARD, card, cards), *signs_in_log(signs.in_log, lines)]
    problems = [
        of_card(card, problem(code, f"{card_name(card)}: {'; '.join(sign.words for sign in own)}", _remedy(code, own)))
        for code, own in _by_cause(shown).items()
    ]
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
