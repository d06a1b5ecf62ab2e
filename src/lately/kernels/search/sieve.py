"""The best candidates of a few queries, for sparse data, where most pairs that meet share too little.

A query's worst neighbor so far sets how much a tile's users must share with it. Each shared item adds its
part of that amount, rounded up, to a small integer: the user's tally. Only those whose tally fills get exact
sums. Where a formula only counts items, the tally is that sum.

A step is one item of the query with one of that item's users, and a turn is one query in one tile.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from lately.kernels.jit import inlined, kernel
from lately.kernels.machine import prefetch, signed, unsigned
from lately.kernels.search.formulas import (
    COUNTS,
    OFTEN_ONE,
    PRE,
    SINGLE,
    TIMED,
    WEIGHTED,
    Sums,
    closeness,
    least_overlap,
    may_reach,
    relation,
    value_at,
    weight_of,
)
from lately.kernels.search.heaps import Block, Heaps, offer, too_small
from lately.kernels.search.spans import Spans, add_item, claim_tile, empty_spans, empty_sums, fetch_span
from lately.kernels.search.tiles import PADDING, Tiles
from lately.kernels.vectors import load, smaller, store, zeros_for

_FULL = 1000  # a tally, or less where a long query could make it overflow
_TALLY_LIMIT = np.iinfo(np.uint16).max
_LANES = 16  # steps that are packed at once
_SPANS_AHEAD = 12  # that are on their way from memory
_ENTRIES_AHEAD = 64  # of each
_WIPED_A_STEP = 16  # tallies that are cleared in the time that it takes to retrace a step
_NEXT_TO_NOTHING = 1e-30


class _Room(NamedTuple):
    """What one thread works in."""

    # For each step of the turn, packed span after span:
    slots: np.ndarray
    parts: np.ndarray  # what it adds to its tally, for the WEIGHTED formulas
    # For each step that passed:
    steps: np.ndarray
    my_entries: np.ndarray
    their_entries: np.ndarray
    # For each slot of the tile:
    tallies: np.ndarray  # all 0 between turns
    numbers: np.ndarray  # among the turn's candidates, from 1; else 0
    # For each candidate's number:
    candidates: np.ndarray  # their slot
    sums: np.ndarray


class _Turn(NamedTuple):
    query: int
    size: float  # the query's number of items
    base: int  # the position of the tile's first user


def sieve(formula: int, tiles: Tiles, block: Block, heaps: Heaps, next_tile: np.ndarray) -> None:
    """Compare the block with each tile that no other thread has drawn from `next_tile`."""
    spans = empty_spans(tiles, block)
    width = tiles.width[0]
    most_steps = _most_steps(block.indptr, block.items, tiles.audiences, width) + PADDING
    room = _Room(
        slots=np.empty(most_steps, np.uint16),
        parts=np.empty(most_steps, np.uint16),
        steps=np.empty(most_steps, np.uint32),
        my_entries=np.empty(most_steps, np.uint32),
        their_entries=np.empty(most_steps, np.uint32),
        tallies=np.zeros(width, np.uint32 if formula in COUNTS else np.uint16),
        numbers=np.zeros(width, np.uint16),
        candidates=np.empty(width + 2, np.uint16),
        sums=empty_sums(formula, min(width, most_steps) + 2),
    )
    _siever(formula)(tiles, block, heaps, spans, room, next_tile)


@kernel
def _most_steps(indptr: np.ndarray, items: np.ndarray, audiences: np.ndarray, width: int) -> int:
    """The most that a turn of any of these queries can take."""
    most = 0
    for query in range(len(indptr) - 1):
        steps = 0
        for entry in range(indptr[query], indptr[query + 1]):
            steps += min(audiences[items[entry]], width)
        most = max(most, steps)
    return most


@cache
def _siever(formula: int) -> Callable[..., None]:
    """Compiled with `formula` as a constant, so that no inner loop tests it."""

    @kernel
    def sieve_tiles(
        tiles: Tiles, block: Block, heaps: Heaps, spans: Spans, room: _Room, next_tile: np.ndarray
    ) -> None:
        while True:
            base = claim_tile(tiles, block, spans, next_tile)
            if base < 0:
                return
            for query in range(len(block.own)):
                turn = _Turn(query, float(block.indptr[query + 1] - block.indptr[query]), base)
                n_spans = spans.indptr[query + 1] - spans.indptr[query]
                needed = _needed(formula, tiles, block, heaps, turn)
                if n_spans == 0 or (formula not in WEIGHTED and n_spans < needed):
                    continue
                if formula == PRE and too_small(tiles, heaps, query, turn.size, base):
                    continue
                full = min(_FULL, _TALLY_LIMIT // n_spans)
                n_steps = _pack(formula, tiles, block, spans, room, query, full / needed, full)
                if formula in COUNTS:
                    n_candidates = _count(tiles, room, turn, n_steps, int(needed))
                else:
                    n_passed = _tally(formula, room, n_steps, math.ceil(full / needed), full)
                    n_candidates = _locate(formula, tiles, spans, room, turn, n_passed)
                    _add_up(formula, tiles, block, room, n_passed)
                _offer_candidates(formula, tiles, block, heaps, room, turn, n_candidates)

    return sieve_tiles


@inlined
def _needed(formula: int, tiles: Tiles, block: Block, heaps: Heaps, turn: _Turn) -> float:
    """What the tile's users must share with the query. A sparse tile's first user is its smallest."""
    theirs = float(max(tiles.sizes[turn.base], 1))
    least = least_overlap(formula, turn.size, theirs, float(heaps.floors[turn.query]))
    if formula in WEIGHTED:
        return max(least, _NEXT_TO_NOTHING)
    return float(max(np.ceil(least), block.min_shared, 1.0))


@inlined
def _pack(
    formula: int, tiles: Tiles, block: Block, spans: Spans, room: _Room, query: int, scale: float, full: int
) -> int:
    """Copy the query's steps into one list, and return its length. Loops over short spans would stall."""
    n_steps = 0
    for span in range(unsigned(spans.indptr[query]), unsigned(spans.indptr[query + 1])):
        fetch_span(tiles, spans, span + unsigned(_SPANS_AHEAD), _ENTRIES_AHEAD, formula in WEIGHTED)
        entry = spans.entries[span]
        start = signed(spans.starts[span])
        length = signed(spans.stops[span]) - start
        a = value_at(formula, block.values, entry)
        weight = weight_of(formula, block.item_weights, block.items[entry])
        for at in range(0, length, _LANES):  # the next span overwrites what this writes past its end
            store(room.slots, n_steps + at, load(tiles.slots, start + at, zeros_for(tiles.slots, _LANES)))
            if formula in WEIGHTED:
                b = load(tiles.values, start + at, zeros_for(tiles.values, _LANES))
                parts = closeness(a, b, weight * scale, block.alpha) if formula in TIMED else b * b * scale
                store(room.parts, n_steps + at, smaller(parts + 1, full))
        n_steps += length
    return n_steps


@inlined
def _count(tiles: Tiles, room: _Room, turn: _Turn, n_steps: int, needed: int) -> int:
    """Number the users who share enough items, with that count as their sum. Return how many they are."""
    steps = range(unsigned(n_steps))
    for step in steps:
        room.tallies[room.slots[step]] += 1
    number = unsigned(1)
    for step in steps:
        slot = room.slots[step]
        shared = room.tallies[slot]
        room.tallies[slot] = 0  # so only a user's first step can pass
        room.candidates[number] = slot  # both are overwritten if it does not
        room.sums[number] = shared
        number += unsigned(shared >= needed)
    for slot in room.candidates[1:number]:
        _fetch_user(tiles, turn.base + slot)
    return int(signed(number)) - 1


@inlined
def _tally(formula: int, room: _Room, n_steps: int, equal_part: int, full: int) -> int:
    """List the steps whose tallies fill, and return how many those are."""
    steps = range(unsigned(n_steps))
    for step in steps:
        room.tallies[room.slots[step]] += room.parts[step] if formula in WEIGHTED else equal_part
    n_passed = unsigned(0)
    for step in steps:
        room.steps[n_passed] = step  # and overwritten if it did not pass
        n_passed += unsigned(room.tallies[room.slots[step]] >= np.uint16(full))
    if n_steps * _WIPED_A_STEP > len(room.tallies):
        for slot in range(unsigned(len(room.tallies))):
            room.tallies[slot] = 0
    else:
        for step in steps:
            room.tallies[room.slots[step]] = 0
    return int(signed(n_passed))


@inlined
def _locate(formula: int, tiles: Tiles, spans: Spans, room: _Room, turn: _Turn, n_passed: int) -> int:
    """Find the entries of the steps that passed, number their users, and return how many those are.

    This also starts loading what comes next, which lies all over memory.
    """
    n_candidates = 0
    span = unsigned(spans.indptr[turn.query])
    shift = signed(spans.starts[span])  # from a step of this span to its entry in the tiles
    for passed in range(unsigned(n_passed)):
        step = room.steps[passed]
        while step + shift >= spans.stops[span]:
            shift += signed(spans.starts[span + unsigned(1)]) - signed(spans.stops[span])
            span += unsigned(1)
        room.my_entries[passed] = spans.entries[span]
        room.their_entries[passed] = step + shift
        slot = room.slots[step]
        prefetch(tiles.values, step + shift)
        _fetch_user(tiles, turn.base + slot)
        is_new = room.numbers[slot] == 0
        room.candidates[unsigned(n_candidates + 1)] = slot
        n_candidates += is_new
        room.numbers[slot] |= n_candidates & -signed(is_new)  # only if it is new, but without a branch
    return n_candidates


@inlined
def _fetch_user(tiles: Tiles, position: int) -> None:
    prefetch(tiles.sizes, position)
    prefetch(tiles.users, position)


@inlined
def _add_up(formula: int, tiles: Tiles, block: Block, room: _Room, n_passed: int) -> None:
    """Take the exact sums, in the order of items."""
    for passed in range(unsigned(n_passed)):
        number = room.numbers[room.slots[room.steps[passed]]]
        entry = room.my_entries[passed]
        a = value_at(formula, block.values, entry)
        b = value_at(formula, tiles.values, room.their_entries[passed])
        if formula in TIMED:
            weight = weight_of(formula, block.item_weights, block.items[entry])
            add_item(formula, room.sums, number, 1.0, closeness(a, b, weight, block.alpha))
        else:
            add_item(formula, room.sums, number, a, b)


@inlined
def _offer_candidates(
    formula: int, tiles: Tiles, block: Block, heaps: Heaps, room: _Room, turn: _Turn, n_candidates: int
) -> None:
    query = unsigned(turn.query)
    for number in range(unsigned(1), unsigned(n_candidates + 1)):
        sums = _take(formula, room.sums, number)
        slot = room.candidates[number]
        room.numbers[slot] = 0
        other = unsigned(turn.base + slot)
        if formula in OFTEN_ONE and tiles.users[other] > heaps.last_rows[query]:
            continue
        theirs = float(tiles.sizes[other])
        allowed = signed(other) != block.own[query] and sums[0] >= block.min_shared
        if allowed and may_reach(formula, sums, turn.size, theirs, heaps.floors[query]):
            offer(formula, heaps, query, tiles.users[other], relation(formula, sums, turn.size, theirs))


@inlined
def _take(formula: int, sums: np.ndarray, number: int) -> Sums:
    """One candidate's sums, which are cleared."""
    if formula in SINGLE:
        only = sums[number]
        sums[number] = 0
        return only, only, only, only
    four = sums[4 * signed(number) :]
    taken = four[0], four[1], four[2], four[3]
    store(four, 0, zeros_for(sums, 4))
    return taken
