"""`dynamic-neighbors`: neighbors chosen in two layers, by trust and capability that fade with time."""

import math
from decimal import Decimal
from hashlib import sha256
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from lately.events.histories import SECOND
from lately.kernels.rows import gather, row_sums
from lately.kernels.search import Search
from lately.kernels.search.formulas import PRE
from lately.kernels.top import best_first
from lately.kernels.trust import Faded, trust_sums
from lately.methods.neighborhood import RatingNeighborhood
from lately.model.data import Data
from lately.model.method import Method, Tune
from lately.model.queries import Queries
from lately.model.scorer import Neighbors, Scorer, Tables

MAX_WINDOWS = 10**7
_PHASES_TO_HORIZON = 40  # by then the rate of forgetting is exp(-40), which changes no float64


class DynamicNeighbors(Method, frozen=True):
    """Shortlist users by `pre`, keep the fittest, and add up their deviations with weight pre · fitness.

    pre        = |I_ue| / |I_u| · exp(|I_ue| / |I_e| - 1) · pcc(u, e)
    trust      = (C + 1) / (C + D + 2), from the faded agreement C and disagreement D on shared items
    capability = the faded count of e's other items, over the shortlist's largest plain count
    fitness    = (beta · trust + capability) / (beta + 1)
    """

    name: ClassVar[str] = "dynamic-neighbors"
    source: ClassVar[str] = "neighbors"

    k: Annotated[int, Tune(10, 200, log=True)] = Field(
        default=40, ge=1, le=10_000, description="Neighbors a user."
    )
    zeta: Annotated[float, Tune(1, 3)] = Field(
        default=1.4, ge=1, le=1000, description="The first layer keeps ⌊zeta · k⌋ users."
    )
    window: Annotated[float, Tune(3_600, 604_800, log=True)] = Field(
        default=54_000, gt=0, description="Length of a time window, in seconds."
    )
    instant_phase: float = Field(default=86_400, ge=0, description="Seconds in which nothing fades.")
    short_phase: float = Field(default=302_400, gt=0, description="Seconds of quick fading that follow.")
    lambda1: Annotated[float, Tune(0, 0.5)] = Field(
        default=0.071, ge=0, le=1, description="Rate of forgetting agreement."
    )
    lambda2: Annotated[float, Tune(0, 0.5)] = Field(
        default=0.068, ge=0, le=1, description="Rate of forgetting disagreement."
    )
    epsilon: Annotated[float, Tune(0, 0.5)] = Field(
        default=0.005, ge=0, le=1, description="Rate at which a neighbor's other items lose validity."
    )
    beta: Annotated[float, Tune(0.1, 20, log=True)] = Field(
        default=0.5, ge=0, description="Weight of trust against capability."
    )

    @model_validator(mode="after")
    def _has_few_enough_windows(self) -> Self:
        if self._horizon / self.window > MAX_WINDOWS:
            raise ValueError(f"the decay would take over {MAX_WINDOWS:,} windows; use a longer window")
        return self

    @property
    def needs_ratings(self) -> bool:
        return True

    @property
    def _horizon(self) -> float:
        """The age in seconds beyond which nothing fades further."""
        return _PHASES_TO_HORIZON * (self.instant_phase + self.short_phase)

    def rates(self) -> np.ndarray:
        """For each window from the newest, the share lost of agreement, disagreement and validity."""
        ages = np.arange(1, max(1, math.ceil(self._horizon / self.window)) + 1) * float(self.window)
        instant = self.instant_phase
        short = self.instant_phase + self.short_phase
        forgetting = np.exp(
            np.where(ages < short, -np.abs(2 * ages - (short + instant)) / self.short_phase, -ages / short)
        )
        invalidation = np.exp(1 - ages / instant) if instant else np.zeros(len(ages))
        rates = np.column_stack(
            [self.lambda1 * forgetting, self.lambda2 * forgetting, self.epsilon * invalidation]
        )
        return np.where(ages[:, None] < instant, 0.0, rates)

    def scorer(self, data: Data, tables: Tables) -> Scorer:
        return _Dynamic(self, data, tables)


class TwoLayers(RatingNeighborhood):
    """A shortlist by `formula`, of which the `k` fittest are the neighbors. A subclass gives `fitness`."""

    def __init__(
        self, data: Data, tables: Tables, formula: int, k: int, zeta: float, window: float, rates: np.ndarray
    ) -> None:
        super().__init__(data, tables, int(Decimal(str(zeta)) * k))  # in binary, 1.4 · 45 falls short of 63
        self.k = k
        self.search = Search(self.index(self.ballots.votes, "tiles of deviations"), formula)
        self.faded = _faded(data, window, rates)

    def fitness(self, trust: np.ndarray, capability: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def select(self, queries: Queries, users: np.ndarray, values: np.ndarray) -> Neighbors:
        data = self.data
        mine = queries.rated.pairs
        rows = mine.indptr, mine.items, mine.column("ratings")
        sums = trust_sums(self.faded, data.n_items, rows, users, data.stats.range)
        agreement, disagreement, validity, extra = sums
        trust = (agreement + 1) / (agreement + disagreement + 2)
        capability = validity / extra.max(axis=1, keepdims=True, initial=1)
        fitness = self.fitness(trust, capability)
        by_fitness = best_first(np.where(users < 0, -1, fitness), users)
        fittest = np.arange(len(users))[:, None], by_fitness[:, : self.k]
        columns = {
            "weight": values * fitness,
            "pre": values,
            "trust": trust,
            "capability": capability,
            "fitness": fitness,
        }
        return Neighbors(users[fittest], {name: column[fittest] for name, column in columns.items()})


def _faded(data: Data, window: float, rates: np.ndarray) -> Faded:
    # The paper's recursions over windows, unrolled: the share that a rating keeps in each.
    keep = np.vstack([np.ones(3), np.cumprod(1 - rates[:-1], axis=0)])
    pairs = data.pairs
    ages = data.stats.ages
    last = len(rates) - 1
    windows = data.per_pair(
        f"windows {window} {len(rates)}",
        lambda some: np.minimum(ages(some.times) / (window * SECOND), last).astype(np.min_scalar_type(last)),
    )
    [validities] = data.derive(
        f"validities {window} {sha256(keep[:, 2].tobytes()).hexdigest()}",
        lambda: [row_sums(pairs.indptr, gather(keep[:, 2].copy(), windows))],
    )
    return Faded(pairs.indptr, pairs.items, pairs.column("ratings"), windows, keep, validities)


class _Dynamic(TwoLayers):
    def __init__(self, method: DynamicNeighbors, data: Data, tables: Tables) -> None:
        super().__init__(data, tables, PRE, method.k, method.zeta, method.window, method.rates())
        self.beta = method.beta

    def fitness(self, trust: np.ndarray, capability: np.ndarray) -> np.ndarray:
        return np.asarray((self.beta * trust + capability) / (self.beta + 1))
