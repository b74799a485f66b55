"""Taking turns in an object store, with nothing but create-if-absent.

Claims form a chain. The claim after id X is one object, so one writer wins it. It lists staged
messages above X, which are then published in order; the last of them is marked as done, and
the next claim comes after that id. So messages appear in id order, and none is claimed twice.

A claim takes every message that is due, whoever staged it: no writer has to win one. Anyone may
carry out any claim, at any time. Waiting for its winner only saves requests. Claims are never
deleted, since a paused writer could win one again.
"""

from __future__ import annotations

import os
import random
import time
from functools import partial
from typing import NamedTuple

from ... import ids
from . import staging
from .bucket import Bucket
from .marks import CLAIM, DONE, Mark, Marks, look, parse
from .threads import together

_LARGEST_CLAIM = 1 << 20
_LONGEST_POLL = 0.4
_LEAST_PATIENCE, _MOST_PATIENCE = 0.4, 2.0


class Claim(NamedTuple):
    batch: list[Mark]
    last: str
    winner: bytes


class Claims:
    """One writer's part in the chain, during one say."""

    def __init__(self, bucket: Bucket, round_trip: float) -> None:
        self._bucket, self._round_trip = bucket, round_trip
        self._me = os.urandom(8).hex().encode()
        self._known: dict[str, Claim] = {}  # by the id that they come after
        self._help_at: dict[str, float] = {}
        self.at_hand: dict[str, bytes] = {}  # messages that need not be read, by name

    def settle(self, staged: Mark, marks: Marks) -> bool:
        """Return True once a staged message is published, or False once it never will be."""
        while True:
            if marks.floor >= staged.id:
                finished = marks.claim_below(staged.id)
            else:
                finished = self._advance(staged, marks)
            # A listing can miss a claim, so only one that spans the id decides.
            if finished and (claim := self._read(finished)).last >= staged.id:
                return any(mark.id == staged.id for mark in claim.batch)
            pause = min(self._round_trip * (2 + len(marks.waiting) / 2), _LONGEST_POLL)
            self._bucket.pause(pause * random.uniform(0.6, 1.4))
            began = time.monotonic()
            marks = look(self._bucket, staged.id)
            self._round_trip = min(self._round_trip, time.monotonic() - began)

    def _advance(self, staged: Mark, marks: Marks) -> Mark | None:
        """Carry out the claim after the floor and return it, unless it is left to another."""
        current = marks.claim_below(staged.id)
        if current and current.id == marks.floor:
            ours = self._has_stalled(marks)
        else:
            current = Mark(marks.floor, CLAIM)
            due = max(marks.due, staged.id)
            others = [mark for mark in marks.waiting if mark.id <= due and mark.id != staged.id]
            ours = self._win(current, sorted([staged, *others]))
        if not ours:
            return None
        together(
            partial(self._carry_out, self._read(current)),
            partial(staging.sweep, self._bucket, marks.leftovers),
        )
        return current

    def _win(self, place: Mark, batch: list[Mark]) -> bool:
        lines = [self._me, *(f"{mark.size} {mark.path}".encode() for mark in batch)]
        if self._bucket.create(place.path, b"\n".join(lines)):
            self._known[place.id] = Claim(batch, batch[-1].id, self._me)
        # If we lost, the winner may still be our own first try, whose reply was lost.
        return self._read(place).winner == self._me

    def _has_stalled(self, marks: Marks) -> bool:
        patience = _LEAST_PATIENCE + 3 * self._round_trip * len(marks.waiting)
        patience = min(patience, _MOST_PATIENCE) * random.uniform(1, 1.5)
        now = time.monotonic()
        return now > self._help_at.setdefault(marks.floor, now + patience)

    def _carry_out(self, claim: Claim) -> None:
        staging.publish(self._bucket, claim.batch, self.at_hand)
        together(
            partial(self._bucket.create, Mark(claim.last, DONE).path, b""),
            *(partial(staging.erase, self._bucket, mark) for mark in claim.batch),
        )

    def _read(self, place: Mark) -> Claim:
        if place.id not in self._known:
            data = self._bucket.read(place.path) if place.size <= _LARGEST_CLAIM else None
            self._known[place.id] = _decode(place.id, data or b"")
        return self._known[place.id]


def _decode(after: str, data: bytes) -> Claim:
    winner, *lines = data.split(b"\n")
    batch = []
    for line in lines:
        size, _, path = line.partition(b" ")
        if size.isdigit() and len(size) < 10:
            mark = parse(path.decode("ascii", "replace"), int(size))
            if mark and mark.holds_text and mark.id > after:
                batch.append(mark)
    batch.sort()
    # A damaged claim publishes nothing, and the chain goes on from the very next id.
    last = batch[-1].id if batch else ids.from_number(ids.to_number(after) + 1)
    return Claim(batch, last, winner)
