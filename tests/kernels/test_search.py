"""The sieve rules out most pairs unseen. It must keep just those that ranking every pair would."""

import numpy as np
import pytest
from scipy.sparse import coo_array

from lately.kernels.rows import entries_of
from lately.kernels.search import Search, formulas
from lately.kernels.search.tiles import DENSE_TILE, build_tiles, indexed_rows

N_USERS = 40_000
N_ITEMS = 3000
K = 6
NAMES = [
    *("COSINE", "PRE", "TRUST_PRE", "MULTI_LEVEL", "MSD", "JMSD", "WEIGHTED_OVERLAP"),
    *("TIMED_UNION", "TIMED_OVERLAP", "OVERLAP", "JACCARD"),
]


def values_for(formula, size, random):
    """Few distinct ones, so that many pairs tie."""
    if formula in formulas.COUNTS:
        return np.empty(0)
    if formula in formulas.TIMED:
        return random.choice([0.0, 1, 30, 4000], size)
    return random.choice([0, 0.01, 0.5, 1] if formula in formulas.WEIGHTED else [-0.5, 0, 0.25, 0.5], size)


def long_tail(formula, random):
    sizes = np.minimum(random.lognormal(1, 1.3, N_USERS).astype(int), N_ITEMS)  # some have no item
    users = np.repeat(np.arange(N_USERS), sizes)
    items = (N_ITEMS * random.random(len(users)) ** 3).astype(int)
    had = coo_array((np.ones(len(users)), (users, items)), (N_USERS, N_ITEMS)).tocsr()
    return had.indptr.astype(np.int64), had.indices.astype(np.int32), values_for(formula, had.nnz, random)


def assert_best_of_every(search, queries, users, found):
    every = search.every(queries, users)
    best = np.argsort(-every.astype(np.float32), kind="stable")[:, :K]
    values = np.take_along_axis(every, best, axis=1)
    assert values.any()
    np.testing.assert_array_equal(found[1], values)
    np.testing.assert_array_equal(found[0], np.where(values > 0, best, -1))


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_sieve_keeps_the_best_of_all_pairs(name):
    formula = getattr(formulas, name)
    random = np.random.default_rng(formula)
    indptr, items, values = long_tail(formula, random)
    tiles = build_tiles(indptr, items, values, N_ITEMS)
    assert DENSE_TILE < tiles.width[0] < N_USERS / 2
    min_shared = 2 if formula == formulas.WEIGHTED_OVERLAP else 0
    search = Search(tiles, formula, min_shared, alpha=0.5, item_weights=random.uniform(0.1, 1.4, N_ITEMS))
    users = np.append(np.arange(100), np.diff(indptr).argsort()[-10:]).astype(np.int32)
    pointers, entries = entries_of(indptr, users)
    queries = pointers, items[entries], values[entries] if len(values) else values
    assert_best_of_every(search, queries, users, search.best(queries, users, K))
    if formula in (formulas.PRE, formulas.OVERLAP):
        assert_best_of_every(search, queries, users, [part[users] for part in search.best_for_all(K)])


@pytest.mark.parametrize("formula", [formulas.OVERLAP, formulas.COSINE])
@pytest.mark.parametrize("shared", [60_000, 2**16, 70_000])
def test_a_tally_does_not_overflow_for_a_pair_that_shares_very_many_items(shared, formula):
    n_loners = 1000  # with an item each, which makes the data sparse
    indptr = np.append([0, shared], 2 * shared + np.arange(n_loners + 1))
    items = np.concatenate([np.arange(shared), np.arange(shared + n_loners)]).astype(np.int32)
    values = np.ones(0 if formula in formulas.COUNTS else len(items))
    tiles = build_tiles(indptr, items, values, shared + n_loners)
    assert tiles.width[0] > DENSE_TILE
    found = Search(tiles, formula).best_for_all(1)
    assert found.rows[:3, 0].tolist() == [1, 0, -1]
    assert found.values[0, 0] == 1


@pytest.mark.parametrize("threads", ["1", "3"])
def test_tiles_hold_the_rows_that_they_were_built_from(monkeypatch, threads):
    monkeypatch.setenv("LATELY_THREADS", threads)
    rows = long_tail(formulas.COSINE, np.random.default_rng(0))
    tiles = build_tiles(*rows, N_ITEMS + 5)  # the last items have no users
    for held, given in zip(indexed_rows(tiles, tiles.users[:N_USERS]), rows, strict=True):
        np.testing.assert_array_equal(held, given)
