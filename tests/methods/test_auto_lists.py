"""`auto`'s shortcuts to a list change nothing in it."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import lately
from lately.kernels.auto.contexts import CONTEXT_LIMIT
from lately.methods.auto.shortlist import Shortlist

USERS = list(range(40))


def events(n_events, n_users, n_items):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "user": random.integers(n_users, size=n_events),
            "item": (n_items * random.random(n_events) ** 2).astype(int),
            "time": 1_600_000_000 + random.integers(10**7, size=n_events),
        }
    )


@pytest.fixture(scope="module")
def small():
    return lately.Auto(cuts=0).fit(events(2000, 40, 150))


@pytest.mark.parametrize("n_contexts", [1, 4, 9])
def test_no_item_that_is_left_out_lies_above_the_ceiling(n_contexts):
    random = np.random.default_rng(0)
    base = random.normal(0, [2, *[0.05] * (n_contexts - 1)], (8000, n_contexts)).astype(np.float32)
    shortlist = Shortlist([np.array([5, -1, 3], np.int32)], np.ones(len(base), bool), base)
    contexts = (CONTEXT_LIMIT * random.uniform(-0.5, 1.5, (300, n_contexts)).clip(0, 1)).astype(np.float32)
    contexts[:, 0] = 1
    highest = (contexts @ np.delete(base, shortlist.items, axis=0).T).max(axis=1)
    room = shortlist.ceilings(contexts) - highest
    assert room.min() > 0
    assert room.mean() < 1


@pytest.mark.parametrize("options", [{}, {"allow": range(0, 9000, 50)}])
def test_a_short_list_is_the_start_of_one_that_scores_every_item(options, monkeypatch):
    monkeypatch.setattr("lately.methods.auto.item_stats._MOST_ACTIVE", 100)
    model = lately.Auto(leading_items=50, factors=8, cuts=0).fit(events(20_000, 3000, 9000))
    assert len(model.scorer.blend.shortlist.items) < len(model.items) / 4
    in_full = model.recommend(USERS, n=300, **options)
    assert model.recommend(USERS, n=100, **options).equals(in_full.filter(pl.col("rank") <= 100))


def test_links_to_erased_items_leave_no_trace_in_later_lists(small):
    model = small.update(remove_items=[0, 1, 149])
    lists = model.recommend(USERS)
    assert not lists["item"].is_in([0, 1, 149]).any()
    assert lists.equals(pl.concat(model.recommend(user) for user in USERS))


def test_a_family_whose_weights_are_all_0_is_not_consulted(small):
    family = small.scorer.blend.contributors[0].family
    zeros = {
        f"auto.{term.name}.weight": 0 * small.tables[f"auto.{term.name}.weight"] for term in family.terms
    }
    scorer = lately.Auto().scorer(small.data, {**small.tables, **zeros})
    assert len(scorer.blend.contributors) == len(small.scorer.blend.contributors) - 1
    assert family not in [contributor.family for contributor in scorer.blend.contributors]


def test_refuses_a_lowest_weight_that_it_could_not_keep(monkeypatch):
    first, *others = lately.Auto.item_signals
    monkeypatch.setattr(lately.Auto, "item_signals", (replace(first, least=0), *others))
    with pytest.raises(ValueError, match="cannot have a `least`"):
        lately.Auto(cuts=0).fit(events(100, 10, 10))
