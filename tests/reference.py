"""The methods in plain Python, written from the formulas, with the first paper's recursions spelled out."""

import math
from collections import defaultdict
from fractions import Fraction

import numpy as np


def ranked(values):
    """Keys by value rounded to float32, then by lowest id."""
    return sorted(values, key=lambda id_: (-np.float32(values[id_]), id_))


class Table:
    """From rows of user, item, rating and seconds."""

    def __init__(self, rows):
        self.of, self.users_of = defaultdict(dict), defaultdict(set)
        for user, item, rating, time in sorted(rows, key=lambda row: (row[3], row[2])):
            self.of[user][item] = rating, time
            self.users_of[item].add(user)
        pairs = [pair for items in self.of.values() for pair in items.values()]
        self.low, self.high = min(r for r, _ in pairs), max(r for r, _ in pairs)
        self.range = self.high - self.low
        self.times = sorted(time for _, time in pairs)
        self.now = self.times[-1]
        self.mean = {
            user: math.fsum(r for r, _ in items.values()) / len(items) for user, items in self.of.items()
        }

    def deviation(self, user, item):
        deviation = self.of[user][item][0] - self.mean[user]
        return 0 if abs(deviation) <= 1e-6 * self.range else deviation

    def overlaps(self, user):
        shared = defaultdict(list)
        for item in self.of[user]:
            for other in self.users_of[item] - {user}:
                shared[other].append(item)
        return shared

    def pcc(self, u, e, shared):
        a, b = [self.deviation(u, i) for i in shared], [self.deviation(e, i) for i in shared]
        norms = math.hypot(*a) * math.hypot(*b)
        return sum(x * y for x, y in zip(a, b, strict=True)) / norms if norms else 0

    def trending(self):
        half_life = (self.now - self.times[len(self.times) // 100]) / 32
        scores = dict.fromkeys(self.users_of, 0.0)
        for items in self.of.values():
            for item, (rating, time) in items.items():
                if rating >= self.low + 0.7 * self.range - 1e-9:
                    scores[item] += 2 ** ((time - self.now) / half_life) if half_life else 1
        return scores

    def sums(self, user, neighbors, vote):
        sums = defaultdict(float)
        for neighbor, (weight, *_) in neighbors.items():
            for item in self.of[neighbor].keys() - self.of[user].keys():
                sums[item] += weight * vote(neighbor, item)
        return {item: total for item, total in sums.items() if total > 1e-9}


class Dynamic:
    def __init__(self, table, settings):
        self.table, self.s = table, settings

    def neighbors(self, u):
        """Each neighbor's weight, pre, trust, capability and fitness, in order."""
        t, s = self.table, self.s
        overlaps, pre = t.overlaps(u), {}
        for e, shared in overlaps.items():
            if (pcc := t.pcc(u, e, shared)) > 1e-6 and len(shared) < len(t.of[e]):
                pre[e] = len(shared) / len(t.of[u]) * math.exp(len(shared) / len(t.of[e]) - 1) * pcc
        shortlist = ranked(pre)[: int(Fraction(str(s.zeta)) * s.k)]
        most_extra = max((len(t.of[e]) - len(overlaps[e]) for e in shortlist), default=0)
        found = {}
        for e in shortlist:
            gaps = {i: abs(t.of[e][i][0] - t.of[u][i][0]) / t.range for i in overlaps[e]}
            c = self.recur(
                e, {i: 1 - gap for i, gap in gaps.items()}, lambda x: self.forgetting(x, s.lambda1)
            )
            d = self.recur(e, gaps, lambda x: self.forgetting(x, s.lambda2))
            capability = (
                self.recur(e, dict.fromkeys(t.of[e].keys() - gaps, 1), self.invalidation) / most_extra
            )
            trust = (c + 1) / (c + d + 2)
            fitness = (s.beta * trust + capability) / (s.beta + 1)
            found[e] = pre[e] * fitness, pre[e], trust, capability, fitness
        return {e: found[e] for e in ranked({e: values[-1] for e, values in found.items()})[: s.k]}

    def recur(self, user, amounts, rate):
        s, by_window = self.s, defaultdict(float)
        last = math.ceil(40 * (s.instant_phase + s.short_phase) / s.window)
        for item, amount in amounts.items():
            by_window[min(last, int((self.table.now - self.table.of[user][item][1]) // s.window) + 1)] += (
                amount
            )
        total = 0
        for window in range(max(by_window), 0, -1):
            total = total * (1 - rate(window * s.window)) + by_window.get(window, 0)
        return total

    def forgetting(self, x, rate):
        instant, short = self.s.instant_phase, self.s.instant_phase + self.s.short_phase
        if x < instant:
            return 0
        return rate * math.exp(-abs(2 * x - short - instant) / (short - instant) if x < short else -x / short)

    def invalidation(self, x):
        instant = self.s.instant_phase
        return self.s.epsilon * math.exp(1 - x / instant) if 0 < instant <= x else 0

    def scores(self, u, neighbors):
        total = sum(weight for weight, *_ in neighbors.values())
        return {
            i: self.table.mean[u] + s / total
            for i, s in self.table.sums(u, neighbors, self.table.deviation).items()
        }

    def predict(self, u, item, neighbors):
        t = self.table
        raters = {e: values[0] for e, values in neighbors.items() if item in t.of[e]}
        shift = (
            sum(w * t.deviation(e, item) for e, w in raters.items()) / sum(raters.values()) if raters else 0
        )
        return min(max(t.mean[u] + shift, t.low), t.high)


class Timed:
    def __init__(self, table, settings):
        self.table, self.s = table, settings

    def neighbors(self, u):
        t, s, weights = self.table, self.s, {}
        for v, shared in t.overlaps(u).items():
            total = 0
            for i in shared:
                penalty = math.log(1 + len(t.users_of[i])) if s.popularity_penalty else 1
                total += 1 / (penalty * (1 + s.alpha * abs(t.of[u][i][1] - t.of[v][i][1]) / 86_400))
            mine, theirs = len(t.of[u]), len(t.of[v])
            weights[v] = total / (
                mine + theirs - len(shared) if s.normalize == "union" else math.sqrt(mine * theirs)
            )
        return {v: (weights[v],) for v in ranked(weights)[: s.k] if weights[v] > 1e-6}

    def scores(self, u, neighbors):
        def vote(v, item):
            rating, time = self.table.of[v][item]
            return (rating if self.s.use_ratings else 1) / (
                1 + self.s.beta * (self.table.now - time) / 86_400
            )

        return self.table.sums(u, neighbors, vote)
