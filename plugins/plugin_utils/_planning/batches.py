"""Keeps the work of a play with serial linear. Each batch would otherwise read and write the whole fleet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

SMALL_PLAY = 100  # hosts; up to here, every batch reads and writes everything
MOST_REWRITES = 10


@dataclass(frozen=True)
class Batch:
    hosts: Sequence[str]
    play: Sequence[str]  # all of the play's hosts, in the order of their batches
    later: Sequence[str]  # those of them that are still to come

    @property
    def is_part_of_large_play(self) -> bool:
        return len(self.play) > SMALL_PLAY and len(self.hosts) < len(self.play) / 2

    def peers(self, inventory: Sequence[str]) -> Sequence[str]:
        """Return the hosts whose last results this batch is compared with: all, or in a large play those nearest to it."""
        if not self.is_part_of_large_play or self.hosts[0] not in inventory:
            return inventory
        start = max(0, inventory.index(self.hosts[0]) - SMALL_PLAY // 2)
        return inventory[start : start + len(self.hosts) + SMALL_PLAY]

    @property
    def is_due_to_report(self) -> bool:
        """Whether the report files are written after this batch: in a large play, after each tenth and at the end."""
        if not self.is_part_of_large_play or not self.later:
            return True
        start, end = self.play.index(self.hosts[0]), self.play.index(self.hosts[-1]) + 1
        return start * MOST_REWRITES // len(self.play) != end * MOST_REWRITES // len(self.play)
