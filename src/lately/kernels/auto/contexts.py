"""A user's situation, as the few numbers that the weight of every signal depends on."""

import math
from typing import NamedTuple

import numpy as np

from lately.kernels.auto.sequences import Latest
from lately.kernels.jit import inlined, lean_kernel

N_CONTEXTS = 7
CONSTANT, ACTIVITY, AWAY, LONG_GONE, PAUSE, FAME, STALENESS = range(N_CONTEXTS)
"""1; the length of the history; whether its user's visit is over; how long ago that was, for data like this;
the time between their last two events; how well known their latest items are; and how old those were then."""
CONTEXT_LIMIT = 2.5
"""Each is scaled to lie between 0 and this."""
LONG_GONE_UNIT = 3
"""`LONG_GONE` is ln(1 + absence / a brief absence) over this."""

_VISIT = 1800e6  # microseconds without an event, after which a user has half left
_SHORT_PAUSE = 10e6  # microseconds
_USUAL_PAUSE = 1 / 100  # in spans, for a history of one event
_BRIEF = 1 / 500  # in spans; shorter absences are all much alike
_YOUNG = 1 / 100  # in spans; younger items are all much alike
_DEPTH = 16  # the latest so many items
_USUAL_FAME = 1.5
_USUAL_STALENESS = 1.25
_USUAL_WEIGHT = 0.1  # of the usual values, which hold for a history that endorses nothing


class Present(NamedTuple):
    now: int
    span: int  # 0 in data without times
    fame: np.ndarray  # of each item; 0 for that of the average event
    ages: np.ndarray  # of each item, in spans


@lean_kernel
def fill_contexts(latest: Latest, decay: int, present: Present, out: np.ndarray) -> None:
    """Fill queries × contexts."""
    for query in range(len(out)):
        start = latest.indptr[query]
        size = latest.indptr[query + 1] - start
        absence = max(present.now - latest.times[start], 0) if size else 0
        pause = latest.times[start] - latest.times[start + 1] if size > 1 else _USUAL_PAUSE * present.span

        total = _USUAL_WEIGHT
        fame = _USUAL_WEIGHT * _USUAL_FAME
        staleness = _USUAL_WEIGHT * _USUAL_STALENESS
        for event in range(start, start + min(size, _DEPTH)):
            item = latest.items[event]
            weight = latest.weights[event, decay]
            age_then = max(present.ages[item] - _in_spans(present.now - latest.times[event], present), 0)
            total += weight
            fame += weight * (_USUAL_FAME + present.fame[item] / 2)
            staleness += weight * math.log1p(age_then / _YOUNG) / 2

        contexts = out[query]
        contexts[CONSTANT] = 1
        contexts[ACTIVITY] = math.log1p(size) / 3
        contexts[AWAY] = CONTEXT_LIMIT * absence / (absence + _VISIT)
        contexts[LONG_GONE] = math.log1p(min(_in_spans(absence, present), 1) / _BRIEF) / LONG_GONE_UNIT
        contexts[PAUSE] = math.log1p(pause / _SHORT_PAUSE) / 8
        contexts[FAME] = fame / total
        contexts[STALENESS] = staleness / total
        for at in range(N_CONTEXTS):
            contexts[at] = min(max(contexts[at], 0), CONTEXT_LIMIT)


@inlined
def _in_spans(duration: int, present: Present) -> float:
    """An event since the fit is as new as can be."""
    return max(duration, 0) / present.span if present.span else 0.0
